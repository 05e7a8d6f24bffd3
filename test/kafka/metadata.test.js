import { expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { Leadership } from "../../src/cluster/leadership.ts";
import { fetchAnswer, fetchRequest, int32, request, text } from "../support/frames.js";
import { newBroker, openWire } from "../support/kafka.js";
import { until } from "../support/wait.js";
import { produce, World } from "../support/world.js";

const namesOf = (count) => upTo(count).map((serial) => `t${serial}`);
const metadataRequest = (names) =>
  request(3, 7, 1, int32(names?.length ?? -1), ...(names ?? []).map(text), Buffer.of(0));

/** Two servers that hold leases, of which the first is real. */
async function twoServers(topicCount) {
  const broker = await newBroker();
  const { process, server } = broker;
  for (const name of namesOf(topicCount)) await process.topics.create({ name });
  const holders = [server.advertised, { host: "127.0.0.1", port: 1 }].map((kafka, index) => ({
    id: `lease-${index}`,
    role: "server",
    name: `server-${index}`,
    kafka,
    startedAtMs: 0,
  }));
  for (const holder of holders) await process.leases.renew(holder);
  return { ...broker, holders };
}

test.each([
  ["all topics", () => undefined],
  ["many that it names", namesOf],
  ["many that do not exist", (count) => namesOf(count).map((name) => `no-${name}`)],
  ["one", () => ["t0"]],
])("Metadata for %s makes as many requests with 120 topics as with 40, and reads no lane", async (_, asked) => {
  const counts = [];
  for (const topicCount of [40, 120]) {
    const { process, server } = await twoServers(topicCount);
    const wire = await openWire(server.port);
    process.calls.length = 0;
    wire.send(metadataRequest(asked(topicCount)));
    expect(String(await wire.next())).toContain(asked(topicCount)?.at(-1) ?? `t${topicCount - 1}`);
    expect(process.count(/entries|roots/)).toBe(0);
    counts.push(process.calls.length);
  }
  expect(counts[1]).toBe(counts[0]);
  expect(counts[1]).toBeLessThan(15);
});

test("Metadata names the servers that take the lanes, however many topics are asked for", async () => {
  const { process, holders, admin } = await twoServers(20);
  for (const holder of holders) await new Leadership(process, holder).reconcile();
  const client = await admin();
  const ports = new Map((await client.describeCluster()).brokers.map(({ nodeId, port }) => [nodeId, port]));
  const { topics } = await client.fetchTopicMetadata({ topics: namesOf(20) });
  for (const { name, partitions } of topics) {
    const [{ leader }] = (await process.fetcher.describe(name)).partitions;
    expect(ports.get(partitions[0].leader)).toBe(holders.find(({ id }) => id === leader).kafka.port);
  }
  expect(topics).toHaveLength(20);
});

test("a topic made again has a higher leader epoch, and until the upgrade the epoch is the lane's", async () => {
  async function epochsAt(level) {
    let aheadMs = 0;
    const world = new World({ ...systemRuntime, nowMs: () => Date.now() + aheadMs }, undefined, level);
    const { process, server } = await newBroker({ world });
    const wire = await openWire(server.port);
    const epochs = [];
    for (; aheadMs <= 1000; aheadMs += 1000) {
      await process.topics.create({ name: "t" });
      wire.send(metadataRequest(["t"]));
      const answer = await wire.next();
      epochs.push(answer.readInt32BE(answer.length - 24));
      await process.topics.delete("t");
    }
    return epochs;
  }
  const [first, second] = await epochsAt(2);
  expect(second).toBeGreaterThan(first);
  expect(await epochsAt(1)).toEqual([0, 0]);
});

async function replace(process, values) {
  await process.topics.delete("t");
  await process.topics.create({ name: "t" });
  await produce(process, "t", values);
}

test("a connection that goes on at its old offset in a topic made again is told once that it is out of range", async () => {
  const { process, server } = await newBroker();
  await process.topics.create({ name: "t" });
  await produce(process, "t", namesOf(2));
  const wire = await openWire(server.port);
  const errorAt = async (offset) => (wire.send(fetchRequest(1, "t", offset)), fetchAnswer(await wire.next()).error);
  await errorAt(0);
  await replace(process, namesOf(3));
  expect([await errorAt(2), await errorAt(2)]).toEqual([1, 0]);
  // It has found its place in the new topic by itself.
  await replace(process, namesOf(9));
  expect(await errorAt(7)).toBe(0);
});

test("kafkajs reads the whole of a topic that was made again between two of its fetches", async () => {
  const { process, member } = await newBroker();
  await process.topics.create({ name: "t" });
  await produce(process, "t", ["old", "old"]);
  const { batchFetcher } = process;
  const fetch = batchFetcher.fetch.bind(batchFetcher);
  let replaced;
  batchFetcher.fetch = async (sources, limits) => {
    if (sources[0]?.offset === 2) await (replaced ??= replace(process, namesOf(5)));
    return fetch(sources, limits);
  };
  const seen = await member("g", "t");
  await until("the last record", () => seen.values.includes("t4"));
  expect([...new Set(seen.values)]).toEqual(["old", ...namesOf(5)]);
});
