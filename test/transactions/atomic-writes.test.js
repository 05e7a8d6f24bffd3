// Transactions that are a single request.
import { expect, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { upTo } from "../../src/base/collections.ts";
import { HOUR_MS, MINUTE_MS } from "../../src/base/sizes.ts";
import { keyBoundFor } from "../../src/transactions/atomic-request.ts";
import { committedIn, fill, TestMember } from "../support/groups.js";
import { maintain, problemsIn } from "../support/maintenance.js";
import { adminOf, startProducer, transact, valuesAsKafka } from "../support/transactions.js";
import { failureOf, fetchPage, produce, readValues, scenario, throttled, timeout } from "../support/world.js";

const POOL_PUT = /metadata.put entries\/transaction-/;
const BOTH = [
  ["a", ["a1", "a2"]],
  ["b", ["b1"]],
];

async function withTopics(world, options) {
  const process = world.process(options);
  for (const name of ["a", "b", "t"]) await process.topics.create({ name });
  return process;
}

const seenIn = async (world) => [await readValues(world.process(), "a"), await readValues(world.process(), "b")];

/** Holds the process's nth put that matches, and all its later ones, until the function that it returns is called. */
function freezeAt(process, pattern, count) {
  const [frozen, woken] = [deferred(), deferred()];
  let puts = 0;
  const hold = (proceed) => (++puts < count ? proceed() : (frozen.resolve(), woken.promise.then(proceed)));
  process.intercept(pattern, hold, Infinity);
  return { frozen: frozen.promise, wake: woken.resolve };
}

const PATIENT = { retries: { metadataDeadlineMs: HOUR_MS } };

scenario("all its writes are seen, and each partition's marker takes an offset", async (world) => {
  const process = await withTopics(world);
  expect(await transact(process, [...BOTH, ["a", ["a3"]]])).toEqual([
    { results: [0, 1].map((offset) => ({ partition: 0, offset })), endOffsets: [{ partition: 0, endOffset: 4 }] },
    { results: [{ partition: 0, offset: 0 }], endOffsets: [{ partition: 0, endOffset: 2 }] },
    { results: [{ partition: 0, offset: 2 }], endOffsets: [{ partition: 0, endOffset: 4 }] },
  ]);
  expect(await seenIn(world)).toEqual([["a1", "a2", "a3"], ["b1"]]);
  expect(await fetchPage(process, "a", { maxRecords: 3 })).toMatchObject({ nextOffset: 4, highWatermark: 4 });
  expect(await transact(process, [["a", ["a4"], { expectedOffset: 4 }]])).toMatchObject([{ results: [{ offset: 4 }] }]);
});

scenario("a warm one takes two entries of its own, and two in each lane", async (world) => {
  const process = await withTopics(world);
  const fields = (serial) => ({ idempotencyKey: `key ${serial}` });
  for (const serial of upTo(200)) await transact(process, BOTH, fields(serial));
  process.calls.length = 0;
  await transact(process, BOTH, fields(200));
  expect([process.count(POOL_PUT), process.count(/metadata.put/), process.count(/objects/)]).toEqual([2, 6, 0]);
});

scenario("a refusal that can be foreseen adds nothing to any partition", async (world) => {
  const process = await withTopics(world);
  await produce(world.process(), "b", ["first"]);
  for (const [write, code, detail] of [
    [["b", ["x"], { expectedOffset: 5 }], "offset_conflict", /^writes\[1\]\.expectedOffset: partition 0 ends at 1/],
    [["b", [{ value: "x", partition: 3 }]], "invalid_request", /^writes\[1\]\.records\[0\]\.partition: 3 does not/],
    [["b", ["x".repeat(2e6)]], "too_large", /^writes\[1\]\.records\[0\]: it takes/],
    [["none", ["x"]], "topic_not_found", /^writes\[1\]: /],
    [["a", ["x"], { expectedOffset: 0 }], "invalid_request", /^writes\[1\]\.expectedOffset: an earlier write/],
  ]) {
    const error = await failureOf(transact(process, [BOTH[0], write]));
    expect([error.code, error.message]).toEqual([code, expect.stringMatching(detail)]);
  }
  expect((await process.fetcher.offsets("a", 0)).latest).toBe(0);
});

scenario("a conflict that only the lane finds aborts the rest", async (world) => {
  const process = await withTopics(world, PATIENT);
  const { frozen, wake } = freezeAt(process, POOL_PUT, 1);
  const refused = failureOf(transact(process, [BOTH[0], ["b", ["b1"], { expectedOffset: 0 }]]));
  await frozen;
  await produce(world.process(), "b", ["other"]);
  wake();
  expect(await refused).toMatchObject({ code: "offset_conflict", fields: { topic: "b", endOffset: 1 } });
  expect(await seenIn(world)).toEqual([[], ["other"]]);
  expect(await process.fetcher.offsets("a", 0)).toMatchObject({ latest: 3, stable: 3, recordsEnd: 0 });
});

scenario("an end offset never passes another writer's record", async (world) => {
  const process = await withTopics(world, PATIENT);
  const { frozen, wake } = freezeAt(process, POOL_PUT, 2);
  const writing = transact(process, [["a", ["mine"]]]);
  await frozen;
  await produce(world.process(), "a", ["theirs"]);
  wake();
  const [{ endOffsets }] = await writing;
  const next = transact(process, [["a", ["next"], { expectedOffset: endOffsets[0].endOffset }]]);
  expect(await failureOf(next)).toMatchObject({ code: "offset_conflict", fields: { endOffset: 3 } });
});

scenario(
  "a retry with its key gets the first answer, for an hour, and no other request may use the key",
  async (world, time) => {
    await withTopics(world);
    const keyed = [[["a", ["a1"], { expectedOffset: 0 }]], { idempotencyKey: "k" }];
    const first = await transact(world.process(), ...keyed);
    await time.sleep(59 * MINUTE_MS);
    await maintain(world);
    expect(await transact(world.process(), ...keyed)).toEqual(first);
    expect((await failureOf(transact(world.process(), BOTH, keyed[1]))).code).toBe("idempotency_key_reused");
    expect(await seenIn(world)).toEqual([["a1"], []]);
    await time.sleep(2 * MINUTE_MS);
    await transact(world.process(), BOTH, keyed[1]);
    expect(await seenIn(world)).toEqual([["a1", "a1", "a2"], ["b1"]]);
  },
);

scenario("a retry takes over from an attempt that has frozen, which then commits nothing", async (world) => {
  const process = await withTopics(world, PATIENT);
  const { frozen, wake } = freezeAt(process, POOL_PUT, 2);
  const first = failureOf(transact(process, BOTH, { idempotencyKey: "k" }));
  await frozen;
  await transact(world.process(), BOTH, { idempotencyKey: "k" });
  wake();
  expect(await first).toMatchObject({ code: "outcome_unknown", retriable: true });
  expect([await seenIn(world), await valuesAsKafka(world.process(), "a")]).toEqual([
    [["a1", "a2"], ["b1"]],
    ["a1", "a2"],
  ]);
});

scenario("a waiting reader aborts one whose process froze, at its deadline", async (world, time) => {
  const process = await withTopics(world, PATIENT);
  const { frozen, wake } = freezeAt(process, POOL_PUT, 2);
  const late = failureOf(transact(process, BOTH));
  await frozen;
  await produce(world.process(), "a", ["behind it"]);
  const startedMs = time.nowMs();
  const { records } = await fetchPage(world.process(), "a", { start: 0, waitMs: MINUTE_MS });
  expect([records.map(({ offset }) => offset), Math.round((time.nowMs() - startedMs) / 1000)]).toEqual([[2], 15]);
  wake();
  expect(await late).toMatchObject({ code: "request_expired" });
  expect(await seenIn(world)).toEqual([["behind it"], []]);
});

scenario("maintenance finishes one that was decided, and given to only some of its lanes", async (world, time) => {
  const process = await withTopics(world);
  const laneOfB = new RegExp(`metadata.put entries/${(await process.topics.require("b")).id}`);
  let puts = 0;
  process.intercept(laneOfB, (proceed) => (puts++ === 0 ? proceed() : Promise.reject(timeout())), Infinity);
  expect(await failureOf(transact(process, BOTH))).toMatchObject({ code: "outcome_unknown", retriable: false });
  expect(await seenIn(world)).toEqual([["a1", "a2"], []]);
  await maintain(world);
  expect([await seenIn(world), await problemsIn(world)]).toEqual([[["a1", "a2"], ["b1"]], []]);
  await time.sleep(10 * MINUTE_MS);
  await maintain(world);
  expect([...(await process.context.due.readDue()).keys()].join()).not.toContain("transaction");
});

scenario("transactions that are open together have different producer ids", async (world) => {
  const process = await withTopics(world);
  const values = upTo(300).map(String);
  const writeTo = (value) => [
    ["a", [value]],
    ["b", [value], { expectedOffset: value % 2 === 0 ? undefined : 0 }],
  ];
  const outcomes = await Promise.allSettled(values.map((value) => transact(process, writeTo(value))));
  const committed = values.filter((_, index) => outcomes[index].status === "fulfilled");
  expect(committed.length).toBeLessThanOrEqual(151);
  expect((await valuesAsKafka(process, "a")).sort()).toEqual(committed.sort());
});

scenario("a lane that cannot be written holds up only the transactions that need it", async (world, time) => {
  const process = await withTopics(world);
  let isDown = true;
  const laneOfB = new RegExp(`metadata.put entries/${(await process.topics.require("b")).id}`);
  process.intercept(laneOfB, (proceed) => (isDown ? Promise.reject(throttled()) : proceed()), Infinity);
  const failMany = (count) => Promise.all(upTo(count).map(() => failureOf(transact(process, [BOTH[1], ["t", ["x"]]]))));
  await failMany(2400);
  const startedMs = time.nowMs();
  await transact(process, [["t", ["kept"]]]);
  expect(time.nowMs() - startedMs).toBeLessThan(200);

  const { latest } = await process.fetcher.offsets("t", 0);
  await failMany(100);
  expect((await process.fetcher.offsets("t", 0)).latest, "no more of them are begun").toBe(latest);
  isDown = false;
  await transact(process, BOTH);
  expect(await seenIn(world)).toEqual([["a1", "a2"], ["b1"]]);
});

scenario("a damaged journal fails only the requests whose keys it holds, and names the remedy", async (world) => {
  await withTopics(world);
  const keyed = () => transact(world.process(), [BOTH[1]], { idempotencyKey: "k" });
  await keyed();
  const [{ value }] = world.items(/^entries\/transaction-/);
  value[value.length - 3] ^= 1;
  const [, name] = /transactions abort (__http-\d+)/.exec((await failureOf(keyed())).message);
  const process = world.process();
  for (let count = 0; count < 150; count++) await transact(process, [["a", ["x"]]]);
  await adminOf(process).abort(name);
  await keyed();
  expect((await seenIn(world)).map(({ length }) => length)).toEqual([150, 2]);
});

test("fewer keys are remembered where their transactions have many partitions", () => {
  const boundWith = (remembered, own) => {
    const value = ["hash", 0, [[remembered, upTo(remembered).map((partition) => [partition, 0])]]];
    const keys = { entries: new Map(upTo(remembered && 3).map((key) => [key, { value }])) };
    return keyBoundFor({ keys }, { topics: [{ partitions: upTo(own) }] }, [2000, HOUR_MS]);
  };
  expect([boundWith(0, 999), boundWith(2, 999), boundWith(999, 2), boundWith(800, 999)]).toEqual(
    [2000, 2000, 2000, 40].map((maxCount) => [maxCount, HOUR_MS]),
  );
});

scenario("it goes to the topic that has the name now", async (world) => {
  const process = await withTopics(world);
  await transact(process, BOTH);
  await world.process().topics.delete("b");
  await world.process().topics.create({ name: "b" });
  await transact(process, BOTH);
  expect(await seenIn(world)).toEqual([["a1", "a2", "a1", "a2"], ["b1"]]);
});

scenario(
  "before an upgrade it says which command to run",
  async (world) => {
    const error = await failureOf(transact(await withTopics(world), BOTH));
    expect(error.message).toMatch(/needs format level 6.*bucketlog upgrade/);
  },
  { level: 5 },
);

async function withMember(world, fields) {
  const process = await withTopics(world);
  await fill(process, [0], 6);
  const member = new TestMember(world, { maxRecords: 2, ...fields });
  const commit = (cursor, values = ["out"]) =>
    transact(world.process(), [["a", values]], { commit: { group: "g", cursor } });
  const poll = async (pollFields) => (await member.poll(pollFields), member.cursor);
  return { member, commit, poll };
}

scenario("a cursor commits once, even if its poll is repeated", async (world) => {
  const { member, commit, poll } = await withMember(world);
  const first = await poll();
  await commit(first);
  const second = await poll();
  await commit(second);
  for (const stale of [first, second, await poll({ cursor: first })])
    expect(await failureOf(commit(stale))).toMatchObject({
      code: "offset_conflict",
      fields: { topic: "t", partition: 0 },
    });
  expect([await committedIn(world), await readValues(world.process(), "a")]).toEqual([[4], ["out", "out"]]);
  await member.leave();
  expect((await failureOf(commit(member.cursor))).code).toBe("member_fenced");
});

scenario("a cursor commits once, even if it follows a poll with no records", async (world) => {
  const { commit, poll } = await withMember(world, { maxRecords: 6 });
  const cursor = await poll().then(() => poll());
  await commit(cursor);
  expect((await failureOf(commit(cursor))).message).toMatch(/a transaction has committed this cursor/);
  for (let count = 0; count < 10; count++) await poll();
  await commit(await poll());
  expect(await readValues(world.process(), "a")).toEqual(["out", "out"]);
});

scenario("of two runs of polls from one cursor, only one commits, however they overlap", async (world) => {
  const { commit, poll } = await withMember(world);
  const saved = await poll();
  const pollToEnd = async (cursor) => {
    for (let count = 0; count < 6; count++) cursor = await poll({ cursor });
    return cursor;
  };
  const [first, overlapping] = [await pollToEnd(saved), await pollToEnd(saved)];
  await commit(first);
  for (const cursor of [overlapping, await pollToEnd(overlapping), await pollToEnd(saved)])
    expect((await failureOf(commit(cursor))).code).toBe("offset_conflict");
  expect(await readValues(world.process(), "a")).toEqual(["out"]);
});

scenario("polls may be committed in turn after they were all made, or together", async (world) => {
  const { commit, poll } = await withMember(world, { maxRecords: 1 });
  for (const cursor of [await poll(), await poll()]) await commit(cursor);
  await poll();
  await commit(await poll());
  expect(await committedIn(world)).toEqual([4]);
});

scenario("a seek back may be committed, once", async (world) => {
  const { commit, poll } = await withMember(world, { maxRecords: 4 });
  const first = await poll();
  await commit(first);
  const seeking = { cursor: first, maxRecords: 1, seeks: [{ topic: "t", partition: 0, to: 1 }] };
  await commit(await poll(seeking));
  expect(await committedIn(world)).toEqual([2]);
  expect((await failureOf(commit(await poll(seeking)))).code).toBe("offset_conflict");
});

scenario("a commit needs no writes", async (world) => {
  const { poll } = await withMember(world);
  expect(await transact(world.process(), [], { commit: { group: "g", cursor: await poll() } })).toEqual([]);
  expect(await committedIn(world)).toEqual([2]);
  expect((await failureOf(transact(world.process(), []))).message).toMatch(/^writes: there must be at least one/);
});

scenario("a pending offset is not given to a new owner, reset or deleted until its end", async (world) => {
  const { member, poll } = await withMember(world);
  const process = world.process(PATIENT);
  const { frozen, wake } = freezeAt(process, POOL_PUT, 2);
  const writing = transact(process, [["a", ["out"]]], { commit: { group: "g", cursor: await poll() } });
  await frozen;
  await member.leave();
  const { groups } = world.process();
  for (const change of [groups.reset("g", { to: "latest" }), groups.delete("g")].map(failureOf))
    expect(await change).toMatchObject({ code: "group_active", message: expect.stringContaining("open transaction") });
  const next = new TestMember(world, { maxRecords: 2 });
  expect([await next.poll(), next.owned, next.last.pending]).toEqual([[], [], 1]);
  const waiting = next.poll({ waitMs: 10_000 });
  wake();
  await writing;
  expect(await waiting).toEqual(["0.2", "0.3"]);
});

scenario("an HTTP member waits for a Kafka producer's pending offsets too", async (world) => {
  await withTopics(world);
  await fill(world.process(), [0], 2);
  const producer = await startProducer(world);
  await producer.sendOffsets("g", [{ topic: "t", partition: 0, offset: 1 }]);
  const member = new TestMember(world);
  expect(await member.poll()).toEqual([]);
  await producer.commit();
  expect(await member.poll()).toEqual(["0.1"]);
});
