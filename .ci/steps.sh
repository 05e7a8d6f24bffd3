# Sourced by .ci/run and .ci/install.

# Prints a command's output in one piece when it ends, so that commands that run together do not mix theirs.
step() {
  local began=$SECONDS status=0 log
  log=$(mktemp)
  bash -c "$1" >"$log" 2>&1 || status=$?
  printf '\n== %s\n%s\n== exit %d after %d s: %s\n' "$1" "$(cat "$log")" "$status" $((SECONDS - began)) "$1"
  rm "$log"
  # xargs would start no more commands after a status of 255.
  [ "$status" = 0 ]
}
export -f step

# run_steps COUNT COMMAND...   Runs all the commands in order, COUNT at a time, and fails if any of them did.
run_steps() {
  printf '%s\0' "${@:2}" | xargs -0 -n 1 -P "$1" bash -c 'step "$1"' step
}
