import { expect, test, vi } from "vitest";
import { wrap } from "../../src/base/envelope.ts";
import { Readiness } from "../../src/monitor/readiness.ts";
import { StorageError } from "../../src/storage/storage-error.ts";
import { newApp } from "../support/app.js";
import { WRITES } from "../support/maintenance.js";
import { failureOf, produce, scenario, throttled } from "../support/world.js";

test("readiness follows storage and stopping, and liveness does not", async () => {
  const stopping = new AbortController();
  const { get, process, world } = newApp({ stopping: stopping.signal });
  const statuses = async () => [(await get("/health")).status, (await get("/ready")).status];
  const mend = process.intercept(/objects.get/, () => Promise.reject(new Error(throttled().message)), Infinity);
  expect([await statuses(), await statuses(), process.count(/probe|cluster defaults/)]).toEqual([
    [200, 503],
    [200, 503],
    2,
  ]);
  expect([(await get("/ready")).text.includes("throttled"), world.warnings[0]]).toEqual([false, throttled().message]);
  mend();
  vi.setSystemTime(Date.now() + 5000);
  expect(await statuses().finally(vi.useRealTimers)).toEqual([200, 200]);
  stopping.abort();
  expect(await statuses()).toEqual([200, 503]);
});

test("every answer has a request id, which is the caller's only if that is plain", async () => {
  const { get } = newApp();
  const { headers, body } = await get("/v1/topics/none", { "x-request-id": "mine-1" });
  expect([headers.get("x-request-id"), body.requestId]).toEqual(["mine-1", "mine-1"]);
  expect((await get("/health", { "x-request-id": 'a "b"' })).headers.get("x-request-id")).toMatch(/^[\da-f]{32}$/);
});

test("the meter counts each storage request, and a repeated produce once", async () => {
  const { produce, readAll, process } = newApp();
  for (let attempt = 0; attempt < 2; attempt++)
    await produce("t", [{ value: "x".repeat(5000) }, { value: "y" }], "", { "idempotency-key": "k" });
  await readAll("t");
  const { counts } = process.context.meter;
  expect(counts).toMatchObject({
    recordsIn: 2,
    bytesOut: counts.bytesIn,
    puts: process.count(/objects.put/),
    tableReads: process.count(/metadata.(get|range)/),
    tableWrites: process.count(/metadata.(put|increment)/),
  });
  expect(counts.bytesIn).toBeGreaterThan(5000);
});

scenario("a store that hangs is not ready, and that is said before a probe would give up", async (world, time) => {
  const process = world.process();
  process.intercept(/objects.get/, () => new Promise(() => undefined), Infinity);
  const startMs = time.nowMs();
  expect([(await failureOf(new Readiness(process.context).check())).code, time.nowMs() - startMs]).toEqual([
    "storage_unavailable",
    2000,
  ]);
});

for (const store of ["objects", "metadata"]) {
  scenario(
    `after the ${store} store refuses a write, the server is not ready until one succeeds`,
    async (world, time) => {
      const process = world.process();
      await process.topics.create({ name: "t" });
      const readiness = new Readiness(process.context);
      const isReady = () =>
        time.sleep(5000).then(() =>
          readiness.check().then(
            () => true,
            () => false,
          ),
        );
      const writesBefore = process.count(WRITES);
      expect([await isReady(), process.count(WRITES)]).toEqual([true, writesBefore]);

      const denied = () => Promise.reject(new StorageError("rejected", "Access denied."));
      const allow = process.intercept(new RegExp(`^${store}.put`), denied, Infinity);
      await failureOf(produce(process, "t", ["x".repeat(10_000)]));
      expect([await isReady(), await isReady(), world.warnings.at(-1)]).toEqual([false, false, "Access denied."]);
      allow();
      expect([await isReady(), world.keys(/probe/), world.items(/probe/)]).toEqual([true, [], []]);
    },
  );
}

scenario("a server is not ready once the cluster has a format level that it does not know", async (world) => {
  const item = { space: "cluster", name: "defaults" };
  const value = wrap("defaults", { level: 1000, config: {} }, undefined, 2);
  await world.metadata.put(item, { version: "newer", value }, (await world.metadata.get(item))?.version ?? null);
  expect((await failureOf(new Readiness(world.process().context).check())).code).toBe("storage_unavailable");
  expect(world.warnings).toEqual([expect.stringContaining("format level 1000")]);
});
