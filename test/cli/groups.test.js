import { afterEach, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { scratchFolder } from "../support/folders.js";
import { launch, run, startServer, stopAll } from "../support/program.js";
import { until } from "../support/wait.js";

afterEach(stopAll);

async function serverWith(lines) {
  const env = { BUCKETLOG_URL: (await startServer(["--data-dir", scratchFolder()])).url };
  const bucketlog = (command, options) => run(command.split(" "), { env, ...options });
  await bucketlog("produce t", { input: lines.join("\n") });
  return {
    env,
    bucketlog,
    describeGroup: async () => JSON.parse((await bucketlog("groups describe g --json")).stdout),
  };
}

test("consume --group commits what it printed, leaves on Ctrl-C, and can be reset and deleted", async () => {
  const { env, bucketlog, describeGroup } = await serverWith(["a", "b", "c"]);
  expect(await bucketlog("consume t --group g --max-records 1")).toMatchObject({ code: 0, stdout: "a\n", stderr: "" });
  const following = launch(["consume", "t", "--group", "g"], { env });
  await until("the records", () => following.printed().stdout === "b\nc\n");
  expect(await bucketlog("groups reset g --to earliest")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("has members"),
  });
  expect(await following.stop("SIGINT")).toMatchObject({ code: 130, stderr: "" });
  expect(await describeGroup()).toMatchObject({ memberCount: 0, lag: 0 });

  expect((await bucketlog("groups reset g --to 0 --dry-run")).stdout).toMatch(/t +0 +3 +0\nThis was a dry run/);
  await bucketlog("groups reset g --shift -1");
  expect((await bucketlog("groups describe g")).stdout).toMatch(/lag of 1 record\.[^]*t +0 +2 +3 +1 +none/);
  expect(await bucketlog("consume t --group g --exit-at-end")).toMatchObject({ code: 0, stdout: "c\n" });
  expect((await bucketlog("groups")).stdout).toMatch(/g +empty +0 +t/);
  expect([(await bucketlog("groups delete g")).code, (await bucketlog("groups delete g")).code]).toEqual([0, 1]);
  for (const wrong of ["consume t --group g --from 5", "consume t --group g --partition 0", "groups reset g"])
    expect((await bucketlog(wrong)).code).toBe(2);
});

test("when its pipe closes, it leaves without committing what it could not print", async () => {
  const { bucketlog, describeGroup } = await serverWith(upTo(2000).map((index) => `${index}`.padEnd(500)));
  expect(await bucketlog("consume t --group g", { shell: 'set -o pipefail; "$@" | head -c 1' })).toMatchObject({
    code: 0,
    stdout: "0",
    stderr: "",
  });
  expect(await describeGroup()).toMatchObject({ memberCount: 0, lag: 2000 });
});
