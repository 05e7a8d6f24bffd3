#!/usr/bin/env bash
# Installs into .tools/ what `npm run test:interop` drives, and builds its Java and Go programs.
# It needs Java 17, Maven, Go, Python with venv, a C compiler for Qpid Proton, and micromamba.
# With "bench", it installs only what the benchmarks need.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools

install_java() {
  if ! cmp -s test/interop/java/pom.xml "$tools/kafka/pom.xml"; then
    rm -rf "$tools/kafka"
    MAVEN_OPTS="${MAVEN_OPTS:-} -XX:TieredStopAtLevel=1" mvn --quiet --batch-mode -f test/interop/java/pom.xml \
      dependency:copy-dependencies -DoutputDirectory="$tools/kafka/lib"
    cp test/interop/java/pom.xml "$tools/kafka/"
  fi
  javac -J-XX:TieredStopAtLevel=1 -Xlint:all,-path,-processing,-classfile -Werror -cp "$tools/kafka/lib/*" \
    -d "$tools/kafka/classes" test/interop/java/*.java
}

install_kcat_and_python() {
  if [ ! -x "$tools/kcat/bin/kcat" ] && ! command -v kcat >/dev/null; then
    micromamba create --yes --quiet --prefix "$tools/kcat" --override-channels --channel conda-forge kafkacat
  fi
  scripts/install-python-packages.sh "$tools/kafka-python" -r test/interop/python/requirements.txt
  scripts/install-python-packages.sh "$tools/table-readers" -r test/interop/python/table-requirements.txt
  scripts/install-python-packages.sh "$tools/messaging" -r test/interop/python/messaging-requirements.txt
  "$tools/kafka-python/bin/ruff" check --quiet --no-cache test/interop/python
}

install_mosquitto() {
  [ -x "$tools/mosquitto/sbin/mosquitto" ] ||
    micromamba create --yes --quiet --prefix "$tools/mosquitto" --override-channels --channel conda-forge mosquitto
}

install_node_clients() {
  [ -d "$tools/platformatic/node_modules/@platformatic/kafka" ] ||
    npm install --silent --prefix "$tools/platformatic" --no-package-lock --ignore-scripts @platformatic/kafka@1.35
  [ -d "$tools/schemaregistry/node_modules/@confluentinc/schemaregistry" ] ||
    npm install --silent --prefix "$tools/schemaregistry" --no-package-lock --ignore-scripts @confluentinc/schemaregistry@1.10
}

install_go() {
  cd test/interop/go
  [ -z "$(gofmt -l .)" ] || { echo "Run gofmt in test/interop/go." >&2 && exit 1; }
  # A new machine compiles the standard library too. That is quicker without C, inlining or debugging information.
  export CGO_ENABLED=0 GOGC=400
  local quick=(-gcflags='all=-l -dwarf=false' -ldflags='-s -w')
  go vet "${quick[@]}" .
  go build "${quick[@]}" -o "$tools/go/clients" .
  go test "${quick[@]}" -c -vet=off -o "$tools/go/kgo.test" github.com/twmb/franz-go/pkg/kgo
}

if [ "${1:-}" = bench ]; then
  install_java
  install_mosquitto
  install_go
  exit
fi

# Go compiles while the others wait for their registries.
install_go &
compiling=$!
trap wait EXIT
install_java
install_mosquitto
install_kcat_and_python
install_node_clients
wait "$compiling"
