import { execFile, spawn, spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterEach, beforeEach, expect, test } from "vitest";
import { apiAt } from "../support/api.js";
import { scratchFolder } from "../support/folders.js";
import { startServer, stopAll } from "../support/program.js";
import { until } from "../support/wait.js";

const ROOT = join(import.meta.dirname, "../..");
const LAST_LINES = {
  "compacted-state.js": '[["apple",35],["plum",20]]',
  "event-sourcing.js": "3 of 5 withdrawals were allowed. The balance is 10.",
  "job-worker.js": "4 sent and 1 dead.",
  "replay.js": "Replayed: 2h 1h",
  "workers.js": "Handled 300 orders. The lag is 0.",
};

let env;
beforeEach(async () => {
  env = { ...process.env, BUCKETLOG_URL: (await startServer(["--data-dir", scratchFolder()])).url };
});
afterEach(stopAll);

test.each(readdirSync(join(ROOT, "examples")).filter((name) => name.endsWith(".js")))("%s", async (name) => {
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [join(ROOT, "examples", name)], {
    env,
    timeout: 50_000,
  });
  expect([stdout.trim().split("\n").at(-1), stderr]).toEqual([LAST_LINES[name], ""]);
});

test("the loop in docs/groups.md prints each record once, and commits", async () => {
  for (const tool of ["curl", "jq"]) expect(spawnSync(tool, ["--version"]).status, `This test needs ${tool}.`).toBe(0);
  const [, script] = /```sh\n([^]*?)```/.exec(readFileSync(join(ROOT, "docs/groups.md"), "utf8"));
  expect(script.trim().split("\n").length).toBeLessThan(10);
  const api = apiAt(env.BUCKETLOG_URL);
  await api.produce("orders", [{ value: 'a "b" \\n $HOME' }]);

  // It ends by itself when the server stops.
  const loop = spawn("sh", ["-c", script], { env });
  let printed = "";
  loop.stdout.on("data", (chunk) => (printed += chunk));
  await until("the first record", () => printed);
  await api.produce("orders", [{ value: "second" }]);
  await until("the commit", async () => (await api.get("/v1/groups/billing")).body.partitions[0].committed === 2);
  await until("the second record", () => printed.includes("second"));
  expect(printed).toBe('a "b" \\n $HOME\nsecond\n');
});

test("the runbook has a section for each alarm of the construct", () => {
  const source = readFileSync(join(ROOT, "infra/monitoring.ts"), "utf8");
  const ids = source.match(/(?<=alarm\(\s*")\w+/g);
  const headings = readFileSync(join(ROOT, "docs/runbook.md"), "utf8")
    .match(/(?<=^### ).*/gm)
    .flatMap((line) => line.split(", "));
  expect([ids.length > 5, ids.filter((id) => !headings.includes(id))]).toEqual([true, []]);
});
