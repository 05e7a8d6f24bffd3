// What admin tools and consoles ask for, topic ids, and the second listener.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { apiTable } from "../../scripts/kafka-api-table.js";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { encodeBatch } from "../../src/records/encode-batch.ts";
import { batchOf } from "../support/frames.js";
import { errorsIn, newClient } from "../support/kafka-client.js";
import { newBroker } from "../support/kafka.js";
import { readValues, toRecord, World } from "../support/world.js";

async function connected(options) {
  const broker = await newBroker(options);
  return { ...broker, ...(await newClient(broker.server.port, { clientId: "billing-2" })) };
}

test("the manual's table of APIs is the one that scripts/kafka-api-table.js prints", () => {
  expect(readFileSync(new URL("../../docs/kafka.md", import.meta.url), "utf8")).toContain(`\n\n${apiTable()}\n\n`);
});

test("log directories have each partition's size", async () => {
  const { ask, http } = await connected();
  await http.post("/v1/topics", { name: "t", partitions: 2 });
  await http.produce("t", [{ partition: 1, value: "v".repeat(1000) }]);
  const [{ topics }] = (await ask("DescribeLogDirs")).directories;
  expect(topics).toMatchObject([{ name: "t", partitions: [{ sizeBytes: 0 }, { partition: 1, sizeBytes: 1070 }] }]);
});

test("a broker has the settings that tools look for, and a partition as many replicas as its topic asks for", async () => {
  const { ask, http } = await connected({ processOptions: { autoCreateTopics: true } });
  const keys = [
    "default.replication.factor",
    "min.insync.replicas",
    "delete.topic.enable",
    "auto.create.topics.enable",
  ];
  const [{ configs }] = (await ask("DescribeConfigs", { resources: [{ type: 4, name: "1", keys }] })).resources;
  expect(keys.map((key) => configs.find(({ name }) => name === key).value)).toEqual(["1", "1", "true", "true"]);
  await http.post("/v1/topics", { name: "a", config: { "min.insync.replicas": 2 } });
  await http.post("/v1/topics", { name: "b", replicationFactor: 3 });
  await http.post("/v1/topics", { name: "c", replicationFactor: 30_000 });
  expect((await ask("Metadata")).topics.map(({ partitions }) => partitions[0].inSyncReplicas.length)).toEqual([
    2, 3, 16,
  ]);
});

test("a refused batch names each record that is at fault", async () => {
  const { ask, process } = await connected();
  const { id } = await process.topics.create({ name: "t", config: { "cleanup.policy": "compact" } });
  const records = ["k", null, "k", null].map((key, offset) =>
    toRecord({ key, value: "v", offset, timestamp: Date.now() }),
  );
  const answer = await ask("Produce", {
    acks: -1,
    topics: [{ id, partitions: [{ records: encodeBatch(records).bytes }] }],
  });
  const message = expect.stringContaining("every record needs a key");
  expect(answer.topics[0].partitions).toMatchObject([
    {
      errorCode: 87,
      recordErrors: [
        { index: 1, message },
        { index: 3, message },
      ],
    },
  ]);
});

test("a member's id begins with its client id", async () => {
  const { ask } = await connected();
  const joined = await ask("JoinGroup", {
    group: "g",
    sessionTimeoutMs: 10_000,
    protocolType: "consumer",
    protocols: [{ name: "range" }],
  });
  expect(joined.memberId).toMatch(/^billing-2-[\da-f]{32}$/);
});

test("an id finds its topic through any server, and never a later topic of that name", async () => {
  const { ask, world, process } = await connected();
  const { topics } = world.process();
  const { id } = await topics.create({ name: "t" });
  const write = { acks: -1, topics: [{ id, partitions: [{ records: batchOf(["v"]) }] }] };
  const read = { topics: [{ id, partitions: [{ leaderEpoch: -1, maxBytes: 1000 }] }], maxBytes: 1000 };
  expect([errorsIn(await ask("Produce", write)), errorsIn(await ask("Fetch", read))]).toEqual([[], []]);
  await process.topics.delete("t");
  await topics.create({ name: "t" });
  for (const [api, request] of [
    ["Produce", write],
    ["Fetch", read],
    ["DeleteTopics", { topics: [{ id }] }],
    ["OffsetCommit", { group: "g", ...read }],
  ])
    expect(errorsIn(await ask(api, request)), api).toEqual(["UNKNOWN_TOPIC_ID"]);
  expect(await readValues(process, "t")).toEqual([]);
});

test("unknown ids do not make a server list the topics again and again", async () => {
  const { ask, process } = await connected();
  for (let serial = 10; serial < 30; serial++)
    expect(errorsIn(await ask("Metadata", { topics: [{ id: `${serial}`.repeat(16) }] }))).toEqual(["UNKNOWN_TOPIC_ID"]);
  expect(process.count(/metadata.range topics/)).toBe(1);
});

test("a cluster that has not been upgraded does not offer the newer groups, and says what to run", async () => {
  const { ask } = await connected({ world: new World(systemRuntime, undefined, 6) });
  const offered = (await ask("ApiVersions")).apiKeys.map(({ key }) => key);
  expect([68, 76, 78, 11].filter((key) => offered.includes(key))).toEqual([11]);
  const answer = await ask("ShareGroupHeartbeat", { group: "g", memberId: "m", names: ["t"] });
  expect(answer.errorMessage).toMatch(/needs format level 7.*bucketlog upgrade/);
});

test("each listener's clients are told its own addresses, and of no server that lacks it", async () => {
  const world = new World(systemRuntime);
  const external = (host) => ({ port: 0, advertised: { host, port: 19_092 } });
  const brokers = [];
  for (const [name, second] of [["a", external("outside-a")], ["b", external("outside-b")], ["c"]]) {
    brokers.push(await newBroker({ world, advertised: { host: name, port: 9092 }, external: second }));
    await world.process().leases.renew({ id: name, role: "server", name, kafka: brokers.at(-1).server.advertised });
  }
  await world.process().topics.create({ name: "t", partitions: 12, lanes: 12 });
  const [inside, outside] = await Promise.all(
    [brokers[0].server.port, brokers[0].server.externalPort].map((port) => newClient(port)),
  );
  const [within, without] = [await inside.ask("Metadata"), await outside.ask("Metadata")];
  const addressesIn = (answer) => answer.brokers.map(({ host, port }) => `${host}:${port}`).sort();
  expect([addressesIn(within), addressesIn(without)]).toEqual([
    ["a:9092", "b:9092", "c:9092"],
    ["outside-a:19092", "outside-b:19092"],
  ]);
  const idsOutside = without.brokers.map(({ nodeId }) => nodeId);
  expect(within.brokers.filter(({ host }) => host !== "c").map(({ nodeId }) => nodeId)).toEqual(idsOutside);
  expect(new Set(without.topics[0].partitions.map(({ leaderId }) => leaderId))).toEqual(new Set(idsOutside));
  expect((await outside.ask("FindCoordinator", { keys: ["g"] })).coordinators[0].host).toMatch(/^outside-/);
});
