// Every reader passes over markers and aborted records, wherever maintenance has put them.
import { describe, expect } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { HOUR_MS } from "../../src/base/sizes.ts";
import { dumpSegment } from "../../src/inspect/dump.ts";
import { measureGroup } from "../../src/monitor/backlog.ts";
import { reportLag } from "../../src/monitor/lag-report.ts";
import { writeManifest, readManifest, Manifest } from "../../src/segments/manifest.ts";
import { ADOPTING } from "../support/adoption.js";
import { TestMember } from "../support/groups.js";
import { fetchAsKafka } from "../support/kafka-transactions.js";
import { createTopic, maintain, problemsIn, runMaintenance, segmentsOf, TINY } from "../support/maintenance.js";
import { startProducer, valuesAsKafka } from "../support/transactions.js";
import { fetchPage, produce, readAll, readValues, scenario, valuesOf } from "../support/world.js";

/** Offsets 0 to 6: a record and its marker, two aborted records and theirs, and then one more aborted and its marker. */
async function endingInMarkers(world, config) {
  const process = await createTopic(world, config);
  const producer = await startProducer(world);
  await producer.run(true, "t", ["kept"]);
  await producer.run(false, "t", ["dropped 1", "dropped 2"]);
  await producer.run(false, "t", ["dropped 3"]);
  return { process, producer };
}

scenario("lag is zero once the last record is committed, and leaves out an open transaction", async (world, time) => {
  const { process, producer } = await endingInMarkers(world);
  const lags = async () => [(await process.groups.describe("g")).lag, (await measureGroup(process, "t", "g")).lag];
  await process.groups.commit("g", [{ topic: "t", partition: 0, offset: 0 }]);
  expect(await lags()).toEqual([1, 1]);
  await process.groups.commit("g", [{ topic: "t", partition: 0, offset: 1 }]);
  await producer.send("t", ["open"]);
  await time.sleep(3000);
  expect([await lags(), (await reportLag(process)).oldestTransactionMs]).toEqual([[0, 0], 3000]);
  await producer.commit();
  expect([await lags(), (await reportLag(process)).oldestTransactionMs]).toEqual([[7, 7], 0]);
});

scenario("a reader that starts at the latest gets the whole of a transaction that is open", async (world) => {
  const { process, producer } = await endingInMarkers(world);
  await producer.send("t", ["open 1"]);
  const member = new TestMember(world, { autoOffsetReset: "latest" });
  await process.queues.put("q", { topic: "t", from: "latest" });
  expect(await fetchPage(process, "t", { start: "latest" })).toMatchObject({ nextOffset: 7, highWatermark: 7 });
  expect(await fetchPage(process, "t", { start: 8 })).toMatchObject({ records: [], nextOffset: 8 });
  expect(await member.poll()).toEqual([]);
  const polling = member.poll({ waitMs: 10_000 });
  await producer.run(true, "t", ["open 2"]);
  expect([await polling, (await process.queues.describe("q")).counts.ready]).toEqual([["open 1", "open 2"], 2]);
});

scenario("a search, and a lookup by time, find only committed records", async (world, time) => {
  const { process, producer } = await endingInMarkers(world);
  await time.sleep(1000);
  const timestamp = time.nowMs();
  await producer.run(false, "t", ["dropped 4"]);
  await producer.run(true, "t", [{ value: "kept too", timestamp }]);
  await time.sleep(1000);
  await producer.send("t", ["open"]);
  // The second round is after sealing.
  for (let round = 0; round < 2; round++) {
    const { found, next } = await process.searcher.search({ topic: "t", start: "earliest", maxRecords: 10 });
    expect([valuesOf(found.map(({ record }) => record)), next]).toEqual([["kept", "kept too"], undefined]);
    const offsetAt = async (...args) => (await process.fetcher.offsets("t", 0, ...args)).found?.offset;
    const uncommitted = { readsUncommitted: true };
    expect([await offsetAt(timestamp), await offsetAt(timestamp + 1), await offsetAt("newest", uncommitted)]).toEqual([
      9,
      undefined,
      11,
    ]);
    await maintain(world);
  }
});

scenario("a queue delivers committed records, and counts no marker as lost", async (world) => {
  const process = await createTopic(world);
  await process.queues.put("q", { topic: "t" });
  const producer = await startProducer(world);
  const counts = async () => (await process.queues.describe("q")).counts;
  await producer.run(true, "t", ["one", "two"]);
  await producer.run(false, "t", ["dropped"]);
  await producer.send("t", ["three"]);
  expect(await counts()).toMatchObject({ ready: 2, lost: 0 });
  await producer.commit();
  const { messages } = await process.messages.receive("q", { maxMessages: 10, maxBytes: 1000, waitMs: 0 });
  expect(valuesOf(messages.map(({ record }) => record))).toEqual(["one", "two", "three"]);
  await process.messages.settle(
    "q",
    messages.map(({ receipt }) => receipt),
    { action: "ack" },
  );
  await producer.run(true, "t", ["unscanned"]);
  await producer.run(false, "t", ["dropped"]);
  await process.topics.deleteRecords("t", 0, "latest");
  expect(await counts()).toMatchObject({ ready: 0, lost: 1 });
});

scenario("a queue counts no marker as lost that compaction has removed", async (world) => {
  const process = await createTopic(world, { "cleanup.policy": "compact" });
  await process.queues.put("q", { topic: "t" });
  const producer = await startProducer(world);
  for (const key of ["a", "b", "c"]) await producer.run(key !== "b", "t", [{ key, value: key }]);
  const scanless = world.process();
  scanless.intercept(/put entries\/queue-/, () => Promise.reject(new Error("Down.")), Infinity);
  for (let count = 0; count < 2; count++) await runMaintenance(scanless).catch(() => undefined);
  expect(world.paths.compacted).toBeGreaterThan(0);
  expect((await process.queues.describe("q")).counts).toMatchObject({ ready: 2, lost: 0 });
});

scenario("a dead letter behind an open transaction is not written twice", async (world) => {
  const process = await createTopic(world);
  await process.queues.put("q", { topic: "t", deadLetterTopic: "dead" });
  const producer = await startProducer(world);
  await producer.send("dead", ["open"]);
  await produce(process, "t", ["job"]);
  const { messages } = await process.messages.receive("q", { maxMessages: 1, maxBytes: 1000, waitMs: 0 });
  // It fails after writing the dead letter, as it tells the queue so.
  const failing = world.process();
  let puts = 0;
  failing.intercept(
    /put entries\/queue-/,
    (proceed) => (++puts < 3 ? proceed() : Promise.reject(new Error("Gone."))),
    Infinity,
  );
  await failing.messages.settle("q", [messages[0].receipt], { action: "reject" }).catch(() => undefined);
  await world.process().queues.describe("q");
  await producer.abort();
  expect([await readValues(process, "dead"), world.paths.dead_letters_found_written]).toEqual([["job"], 1]);
});

describe.each([
  ["copied and merged", TINY, 10, "merged"],
  ["adopted and paged", ADOPTING, 5000, "manifest_paged"],
])("when records are %s", (_, options, valueBytes, path) => {
  scenario("a transaction that is aborted long after it was sealed stays hidden", async (world) => {
    const process = await createTopic(world, {}, {}, options);
    const [long, short] = [
      await startProducer(world, { options, timeoutMs: 900_000 }),
      await startProducer(world, { options, transactionalId: "q" }),
    ];
    const expected = [];
    for (const serial of upTo(24)) {
      const value = `${serial}`.padEnd(valueBytes);
      if (serial % 5 === 0 && serial < 20) await long.send("t", ["long".padEnd(valueBytes)]);
      if (serial === 20) await long.abort();
      await short.run(serial % 3 > 0, "t", [value]);
      if (serial % 3 > 0) expected.push(value);
      await maintain(world, options, { waitForTrim: false });
    }
    const check = async (values) => {
      for (const maxBytes of [1, 1 << 20])
        expect(await valuesAsKafka(world.process(options), "t", { maxBytes })).toEqual(values);
      expect([await readValues(world.process(options), "t"), await problemsIn(world)]).toEqual([values, []]);
    };
    expect(world.paths[path]).toBeGreaterThan(0);
    await check(expected);
    const [, , , fourth] = await readAll(process, "t");
    await process.topics.deleteRecords("t", 0, fourth.offset);
    await maintain(world, options);
    await check(expected.slice(3));
  });
});

const keyed = (key, value) => [{ key, value }];

scenario("compaction stops at the stable offset, and an aborted record supersedes nothing", async (world) => {
  const process = await createTopic(world, { "cleanup.policy": "compact" });
  const producer = await startProducer(world);
  await producer.run(true, "t", keyed("a", "superseded"));
  await producer.run(true, "t", keyed("a", "kept"));
  await producer.run(false, "t", keyed("a", "aborted"));
  await producer.send("t", keyed("a", "open"));
  await produce(process, "t", [...keyed("b", "old"), ...keyed("b", "new")]);
  const stored = async () => {
    await maintain(world);
    const { records } = await fetchAsKafka(world.process(), {
      topic: "t",
      partition: 0,
      offset: 0,
      readsUncommitted: true,
    });
    return [valuesOf(records), (await segmentsOf(world, "t")).reduce((count, { batchCount }) => count + batchCount, 0)];
  };
  expect(await stored()).toEqual([["kept", "open", "old", "new"], 3]);
  expect((await maintain(world)).compactions).toBe(0);
  await producer.abort();
  expect(await stored()).toEqual([["kept", "new"], 2]);
  expect([await valuesAsKafka(world.process(), "t"), await problemsIn(world)]).toEqual([["kept", "new"], []]);
});

scenario("a fetch that compaction overtakes does not make the client drop later records", async (world, time) => {
  const options = { pageBytes: 512, readAhead: false, retries: { objectDeadlineMs: HOUR_MS } };
  const process = await createTopic(world, { "segment.bytes": 1024 });
  const producer = await startProducer(world);
  await producer.send("t", keyed("a", "aborted".padEnd(1000)));
  await maintain(world);
  await produce(process, "t", keyed("b", "plain".padEnd(1000)));
  await maintain(world);
  await producer.abort();
  await producer.run(true, "t", keyed("a", "committed"));
  await maintain(world);
  const reader = world.process(options);
  const [, second] = await segmentsOf(world, "t");
  reader.intercept(new RegExp(`objects.get ${second.object}`), async (proceed) => {
    await process.topics.change("t", { config: { "cleanup.policy": "compact" } });
    await time.sleep(2000);
    await maintain(world);
    await reader.fetcher.offsets("t", 0);
    return proceed();
  });
  expect((await valuesAsKafka(reader, "t")).map((value) => value.trim())).toEqual(["plain", "committed"]);
  expect(world.paths.compacted).toBe(1);
});

scenario("dump shows markers and aborted ranges, and verify misses neither", async (world) => {
  const { process, producer } = await endingInMarkers(world);
  await maintain(world);
  const [segment] = await segmentsOf(world, "t");
  const lines = [];
  for await (const some of dumpSegment(process.context, segment, false)) lines.push(...some.lines);
  const { id } = producer.producer;
  expect(lines).toEqual(expect.arrayContaining(["  Aborted transactions", `    producer ${id}  offsets 2 to 4`]));
  expect(lines.flatMap((line) => /(\w+ marker|transaction) of producer/.exec(line)?.[1] ?? [])).toEqual(
    ["commit", "abort", "abort"].flatMap((end) => ["transaction", `${end} marker`]),
  );

  const lane = process.lanes.of(await process.topics.require("t"), 0);
  await lane.catchUp();
  const { cleaning } = await readManifest(process.context, lane.state.manifest);
  await writeManifest(process.context, lane.state.manifest, new Manifest([{ ...segment, abortedFrom: 5 }], cleaning));
  expect(await problemsIn(world)).toEqual([expect.stringContaining("do not match its batches")]);
});
