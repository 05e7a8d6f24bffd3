import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { OFFLINE_AWS_ENV } from "./aws-env.js";
import { until } from "./wait.js";

export const PROGRAM = join(import.meta.dirname, "../../dist/bucketlog.js");

const running = new Set();
process.once("exit", () => running.forEach((child) => child.kill("SIGKILL")));

/** Starts the built program. `ended` gives its exit code and all that it printed. */
export function launch(args, { env = {}, shell, program = PROGRAM } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("BUCKETLOG_"));
  const options = { env: { ...Object.fromEntries(inherited), ...OFFLINE_AWS_ENV, ...env } };
  const command = [process.execPath, program, ...args];
  // With `shell`, "$@" in that script is the program and its arguments.
  const child = shell
    ? spawn("bash", ["-c", shell, "bash", ...command], options)
    : spawn(command[0], command.slice(1), options);
  running.add(child);
  const stdout = [];
  const stderr = [];
  child.stdout.on("data", (chunk) => stdout.push(chunk));
  child.stderr.on("data", (chunk) => stderr.push(chunk));
  child.stdin.on("error", () => undefined);
  const printed = () => {
    const bytes = Buffer.concat(stdout);
    return { bytes, stdout: bytes.toString(), stderr: Buffer.concat(stderr).toString() };
  };
  const ended = once(child, "close").then(([code]) => (running.delete(child), { code, ...printed() }));
  return { child, printed, ended, stop: (signal = "SIGTERM") => (child.kill(signal), ended) };
}

export function run(args, { input = "", ...options } = {}) {
  const { child, ended } = launch(args, options);
  child.stdin.end(input);
  return ended;
}

export async function startServer(flags, options) {
  const server = launch(
    ["serve", ...(flags.includes("--port") ? [] : ["--port", "0"]), "--kafka-port", "0", ...flags],
    options,
  );
  const hasEnded = () => server.child.exitCode !== null;
  const listening = () => /listening on (\S+)\n/.exec(server.printed().stdout)?.[1];
  await until("the server to listen", () => listening() ?? hasEnded());
  if (!listening()) throw new Error(`The server did not start: ${(await server.ended).stderr}`);
  const [broker, mqttUrl, amqpUrl] = [/bootstrap from (\S+)\n/, / (mqtts?:\S+)\n/, / (amqps?:\S+)\n/].map(
    (pattern) => pattern.exec(server.printed().stdout)?.[1],
  );
  return { ...server, url: listening(), broker, mqttUrl, amqpUrl };
}

export async function stopAll() {
  await Promise.all([...running].map((child) => (child.kill("SIGKILL"), once(child, "close"))));
}

/** A server's log. It throws, with the line, if one is not JSON. */
export function logLinesOf(stderr) {
  return stderr
    .split("\n")
    .filter(Boolean)
    .map((line) => {
      try {
        return JSON.parse(line);
      } catch {
        throw new Error(`A line of the log is not JSON: ${line}`);
      }
    });
}
