import { expect, vi } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { DAY_MS, HOUR_MS } from "../../src/base/sizes.ts";
import { hashKeyedRequest } from "../../src/produce/idempotency-key.ts";
import { newMember } from "../support/classic.js";
import { committedIn, fill, TestMember } from "../support/groups.js";
import { createTopic, maintain } from "../support/maintenance.js";
import { newQueue } from "../support/queues.js";
import { failureOf, fetchPage, produce, scenario, valuesOf } from "../support/world.js";

// What seeds have found, each reduced to its cause. A seed itself gives another history once the code changes.

/** The lane keeps to its count of keys however young they are, as at level 1. */
const FORGETS_AT_ONCE = { produce: { retryDeadlineMs: { keys: 0, producers: 0 } } };

const skewed = (time, skewMs) => ({ ...time, nowMs: () => time.nowMs() + skewMs });

scenario("a keyed request is stored though a wrong clock has moved one lane's memory ahead", async (world, time) => {
  const ahead = world.process(FORGETS_AT_ONCE, skewed(time, 30 * DAY_MS));
  await ahead.topics.create({ name: "t", partitions: 2, lanes: 2, config: { "idempotency.window.keys": "1" } });
  const topic = await ahead.topics.require("t");
  const hasForgotten = (partition) => ahead.lanes.of(topic, partition).state.keys.forgottenThroughMs > 0;
  for (const index of upTo(100)
    .filter((one) => homeOf(`early${one}`) === 0)
    .slice(0, 2)) {
    await produce(ahead, "t", [{ partition: 0, value: "x" }], { idempotencyKey: `early${index}` });
  }
  expect([0, 1].map(hasForgotten)).toEqual([true, false]);

  const idempotencyKey = upTo(100)
    .map(String)
    .find((key) => homeOf(key) === 1);
  const records = [0, 1].map((partition) => ({ partition, value: "y" }));
  expect(await produce(world.process(), "t", records, { idempotencyKey })).toEqual([
    { partition: 0, offset: 2 },
    { partition: 1, offset: 0 },
  ]);
});

scenario(
  "a keyed request is stored after a wrong clock, though the process keeps no lane in memory",
  async (world, time) => {
    const ahead = world.process(FORGETS_AT_ONCE, skewed(time, 30 * DAY_MS));
    await ahead.topics.create({ name: "t", partitions: 2, lanes: 2, config: { "idempotency.window.keys": "1" } });
    const records = [0, 1].map((partition) => ({ partition, value: "x" }));
    for (const idempotencyKey of ["a", "b"]) await produce(ahead, "t", records, { idempotencyKey });
    const forgetful = world.process({ journal: { cachedLanes: 1 } });
    expect(await produce(forgetful, "t", records, { idempotencyKey: "c" })).toMatchObject([
      { offset: 2 },
      { offset: 2 },
    ]);
    const atHome = [{ partition: homeOf("d"), value: "x" }];
    expect(await produce(world.process(), "t", atHome, { idempotencyKey: "d" })).toMatchObject([{ offset: 3 }]);
  },
);

function homeOf(key) {
  return hashKeyedRequest({ records: [] }, key).rotation % 2;
}

scenario("a fetch from a time never begins with an older record that was committed meanwhile", async (world, time) => {
  const process = world.process();
  await process.topics.create({ name: "t" });
  const fetching = fetchPage(process, "t", { start: { timestamp: 2000 }, waitMs: 1000 });
  await time.sleep(10);
  await produce(
    process,
    "t",
    [1000, 2000, 1500].map((timestamp) => ({ timestamp, value: `${timestamp}` })),
  );
  expect(valuesOf((await fetching).records)).toEqual(["2000", "1500"]);
});

scenario("a lease from a clock far ahead does not look live for all that time", async (world, time) => {
  await world.process({}, skewed(time, HOUR_MS)).leases.renew({ id: "a", role: "server", name: "a", startedAtMs: 0 });
  await time.sleep(60_000);
  expect(await world.process().leases.live()).toEqual([]);
});

scenario(
  "a stray in a deleted topic's journal is collected, however long its writer was frozen",
  async (world, time) => {
    const options = { maintenance: { revisitDeletedChance: 1 } };
    const process = await createTopic(world);
    const [space] = [...world.metadata.spaces.keys()].filter((name) => name.startsWith("entries/"));
    const [stray] = world.items(/entries/);
    await process.topics.delete("t");
    for (const days of [1, 100, 1000]) await time.sleep(days * DAY_MS).then(() => maintain(world, options));
    await world.metadata.put({ space, name: stray.name }, stray, null);
    await maintain(world, options);
    expect(world.items(/entries/)).toEqual([]);
  },
);

scenario("a retry that stalls for a moment, while its key is forgotten, is refused", async (world, time) => {
  const process = await createTopic(world, { "idempotency.window.keys": 2 }, {}, FORGETS_AT_ONCE);
  await produce(process, "t", ["x"], { idempotencyKey: "k" });
  const lookUp = process.topics.lookUp.bind(process.topics);
  vi.spyOn(process.topics, "lookUp").mockImplementationOnce((name) => time.sleep(1500).then(() => lookUp(name)));
  const retrying = failureOf(produce(process, "t", ["x"], { idempotencyKey: "k" }));
  for (const idempotencyKey of ["a", "b", "c"]) await produce(process, "t", ["y"], { idempotencyKey });
  expect((await retrying).code).toBe("request_expired");
});

scenario(
  "a queue is described though urgent messages come due while it loads others",
  async (world, time) => {
    const queue = await newQueue(world, { options: { queues: { chunkSpans: 1 } } });
    const sentAtMs = time.nowMs();
    await queue.send([
      ...upTo(40).map((serial) => ({ value: "stale", delayMs: 5000 + serial, ttlMs: 6000 })),
      { value: "urgent", priority: 9, delayMs: 10_000 },
    ]);
    expect(await queue.counts()).toEqual({ delayed: 41 });
    const loadsBefore = world.paths.spill_loaded ?? 0;
    await time.sleep(sentAtMs + 9800 - time.nowMs());
    expect(await queue.counts()).not.toHaveProperty("delayed");
    expect(world.paths.spill_loaded).toBeGreaterThan(loadsBefore);
    expect(await queue.take()).toEqual(["urgent"]);
  },
  { latencyMs: () => 5 },
);

scenario("the newest record is found though a newer one in its batch has been deleted", async (world, time) => {
  const process = await createTopic(world);
  await produce(
    process,
    "t",
    [900, 100, 700, 300, 700].map((laterMs) => ({ value: "v", timestamp: time.nowMs() + laterMs })),
  );
  await produce(process, "t", ["v"]);
  const newest = async () => (await process.fetcher.offsets("t", 0, "newest")).found?.offset;
  const found = [];
  for (const before of [0, 1, 3, 5, 6]) found.push(await process.topics.deleteRecords("t", 0, before).then(newest));
  expect(found).toEqual([0, 2, 4, 5, undefined]);
});

scenario(
  "a process whose clock is behind refuses a member's leave once, and takes its retry",
  async (world, time) => {
    const member = newMember(world);
    const joinedAtMs = time.nowMs();
    await member.join();
    // By its clock the leave arrives 1 ms before the join did, and the join's time has passed once it has read the group.
    const { coordinator } = world.process({}, skewed(time, joinedAtMs - 1 - time.nowMs()));
    expect((await failureOf(coordinator.leave("g", member))).code).toBe("request_expired");
    await coordinator.leave("g", member);
    expect((await coordinator.describe("g")).members).toEqual([]);
  },
  { latencyMs: () => 5 },
);

scenario("autoCommit commits a member's other topics when one is replaced just before its entry", async (world) => {
  const other = world.process();
  for (const name of ["t", "u"]) await other.topics.create({ name });
  for (const topic of ["t", "u"]) await fill(other, [0], 2, { topic });
  const process = world.process();
  const member = new TestMember(world, { process, topics: ["t", "u"], autoCommit: true });
  await member.poll();
  process.intercept(/metadata.put entries\/group-/, async (proceed) => {
    await other.topics.delete("u");
    await other.topics.create({ name: "u" });
    await new TestMember(world, { topics: ["u"] }).poll();
    return proceed();
  });
  await member.poll();
  expect(await committedIn(world)).toEqual([2, null]);
});
