// test/release has the upgrade beside a running older release.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { NEWEST_LEVEL } from "../../src/storage/cluster-format.ts";
import { scratchFolder } from "../support/folders.js";
import { run } from "../support/program.js";

test("upgrade raises the format level once, and a dry run changes nothing", async () => {
  const folder = scratchFolder();
  cpSync(join(import.meta.dirname, "../fixtures/data-1/folder"), folder, { recursive: true });
  async function printed(...flags) {
    const { code, stdout, stderr } = await run(["upgrade", "--data-dir", folder, ...flags]);
    expect([code, stderr]).toEqual([0, ""]);
    return stdout;
  }
  expect(await printed("--dry-run")).toBe(
    `Would raise the cluster from format level 1 to ${NEWEST_LEVEL}. Nothing was changed.\n`,
  );
  expect(JSON.parse(await printed("--json"))).toEqual({ from: 1, to: NEWEST_LEVEL, olderProcesses: [], raised: true });
  expect(await printed()).toBe(`The cluster is at format level ${NEWEST_LEVEL}, which is the newest.\n`);
});

test("upgrade does not take a mistyped folder for a new cluster", async () => {
  expect(await run(["upgrade", "--data-dir", join(scratchFolder(), "absent")])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("There is no data folder"),
  });
});
