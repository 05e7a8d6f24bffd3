// Follows a page of the manual as a reader would.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished } from "vitest";
import { until } from "./wait.js";

export const ROOT = join(import.meta.dirname, "../..");

/** A page's code blocks. A program has the `file` that its first line names, and a command the `output` that follows it. */
export function stepsOf(page) {
  const steps = [];
  for (const [, language, code] of readFileSync(join(ROOT, "docs", page), "utf8").matchAll(
    /^```(\w*)\n([^]*?)^```/gm,
  )) {
    const file = /^(?:\/\/|#) ([\w.-]+)\n/.exec(code)?.[1];
    if (language === "text") steps.at(-1).output = code;
    else if (language === "sh" || file) steps.push({ code, file });
    else throw new Error(`A block of ${page} is neither a command nor a named file: ${code}`);
  }
  return steps;
}

/** `rewrite` changes each step's code, as for a free port. A server is left running until the test ends. */
export async function follow(steps, { cwd, env, rewrite = (code) => code }) {
  for (const { file, output, ...step } of steps) {
    const code = rewrite(step.code);
    if (file) writeFileSync(join(cwd, file), code);
    else if (code.includes("bucketlog serve")) await serve(code, cwd, env);
    else {
      const { stdout } = await promisify(execFile)("bash", ["-eo", "pipefail", "-c", code], {
        cwd,
        env,
        timeout: 500_000,
        maxBuffer: 1 << 26,
      });
      if (output !== undefined) expect(stdout, code).toBe(output);
    }
  }
}

/** Resolves with the server's URL. It is stopped when the test ends. */
export async function serve(script, cwd, env) {
  const child = spawn("bash", ["-ec", script], { cwd, env, detached: true });
  const closed = once(child, "close");
  onTestFinished(() => (child.exitCode ?? process.kill(-child.pid, "SIGTERM"), closed));
  let printed = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (printed += chunk));
  await until("the server", () => /listening on/.test(printed) || child.exitCode !== null, 400_000);
  expect(printed).toMatch(/listening on/);
  return /listening on (\S+)/.exec(printed)[1];
}

/** Makes it as if these packages of the checkout were installed in the folder. */
export function linkPackages(folder, names) {
  mkdirSync(join(folder, "node_modules/.bin"), { recursive: true });
  for (const name of names) {
    const source = name === "bucketlog" ? ROOT : join(ROOT, "node_modules", name);
    if (existsSync(join(folder, "node_modules", name))) continue;
    symlinkSync(source, join(folder, "node_modules", name));
    for (const [program, path] of Object.entries(
      JSON.parse(readFileSync(join(source, "package.json"), "utf8")).bin ?? {},
    ))
      symlinkSync(join(source, path), join(folder, "node_modules/.bin", program));
  }
}
