import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { afterEach, expect, test } from "vitest";
import { apiAt } from "../support/api.js";
import { scratchFolder } from "../support/folders.js";
import { logLinesOf, startServer, stopAll } from "../support/program.js";
import { until } from "../support/wait.js";

const DISK_BYTES = 4 * 2 ** 20;

afterEach(stopAll);

test("a server whose disk fills up is not ready, keeps its log whole, and recovers by itself", async ({ skip }) => {
  const folder = scratchFolder();
  // The small disk is mounted in a namespace of the server's own, and goes when the server does.
  const mount = `mount -t tmpfs -o size=${DISK_BYTES} tmpfs ${folder}`;
  skip(spawnSync("unshare", ["-rm", "sh", "-c", mount]).status !== 0, "this user may not make a mount namespace");
  const server = await startServer(["--data-dir", folder], {
    shell: `exec unshare -rm sh -c '${mount} && exec "$@"' sh "$@"`,
  });
  const api = apiAt(server.url);
  const readyBecomes = (status) =>
    until(`/ready to be ${status}`, async () => (await api.get("/ready")).status === status, 20_000);
  const produce = () => api.produce("t", [{ value: randomBytes(1500).toString("hex") }]);
  let answer = await produce();
  await readyBecomes(200);

  const filler = `/proc/${server.child.pid}/root${folder}/filler`;
  expect(() => writeFileSync(filler, Buffer.alloc(DISK_BYTES))).toThrow(/ENOSPC/);
  await readyBecomes(503);
  let stored = 0;
  for (; answer.status === 200 && stored < 500; stored++) answer = await produce();
  expect(answer.body).toMatchObject({ status: 503, detail: expect.stringMatching(/disk .* is full/) });
  expect([(await api.get("/health")).status, (await api.readAll("t")).length]).toEqual([200, stored]);

  rmSync(filler);
  await readyBecomes(200);
  expect((await produce()).body.results).toEqual([{ partition: 0, offset: stored }]);
  const { code, stderr } = await server.stop();
  expect([code, logLinesOf(stderr)[0].message]).toEqual([0, expect.stringMatching(/disk .* is full/)]);
});
