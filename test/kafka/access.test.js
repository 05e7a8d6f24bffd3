// Walks every API with no key, with a key for other things, and with the cluster's administrator.
import { expect, test } from "vitest";
import { APIS } from "../../src/kafka/apis/index.ts";
import { allow } from "../suites/access.js";
import { batchOf } from "../support/frames.js";
import { errorsIn, newClient } from "../support/kafka-client.js";
import { newBroker } from "../support/kafka.js";
import { produce } from "../support/world.js";

const PUBLIC = ["ApiVersions", "SaslHandshake", "SaslAuthenticate"];
/** Any key may call these, and sees only what it has a permission on. */
const FILTERED = ["ListGroups", "ListTransactions", "DescribeCluster", "ListPartitionReassignments"];

/** Each asks about the topic `secret-topic`, the group `secret-group`, the transactional id `secret-id` or the cluster. */
function requestsFor(id) {
  const [name, group, transactionalId] = ["secret-topic", "secret-group", "secret-id"];
  const topics = [{ name, id, partitions: [{ partition: 0, records: batchOf(["v"]), maxBytes: 1000 }] }];
  const numbered = [{ name, id, partitions: [0] }];
  const member = { group, memberId: "m", generation: -1 };
  const anyAcl = { resourceType: 1, patternType: 1, operation: 1, permissionType: 1 };
  const resources = [2, 4, 32].map((type) => ({ type, name: { 2: name, 4: "1", 32: group }[type] }));
  return {
    Produce: { acks: -1, topics },
    Fetch: { topics, maxBytes: 1000 },
    ListOffsets: { topics },
    Metadata: { topics: [{ name, id }] },
    OffsetCommit: { ...member, topics },
    OffsetFetch: { group, topics: numbered, groups: [{ group, topics: numbered }] },
    FindCoordinator: { key: group, keys: [group] },
    JoinGroup: member,
    Heartbeat: member,
    LeaveGroup: { ...member, members: [member] },
    SyncGroup: member,
    DescribeGroups: { groups: [group] },
    CreateTopics: { topics: [{ name, partitionCount: 1, replicationFactor: 1 }] },
    DeleteRecords: { topics },
    InitProducerId: { transactionalId, timeoutMs: 1000 },
    OffsetForLeaderEpoch: { topics },
    AddPartitionsToTxn: { transactionalId, topics: numbered, transactions: [{ transactionalId, topics: numbered }] },
    AddOffsetsToTxn: { transactionalId, group },
    EndTxn: { transactionalId },
    TxnOffsetCommit: { transactionalId, group, topics },
    DescribeAcls: anyAcl,
    CreateAcls: { acls: [{ ...anyAcl, principal: "User:x" }] },
    DeleteAcls: { filters: [{ ...anyAcl, name: "nothing" }] },
    DescribeConfigs: { resources },
    AlterConfigs: { resources, validateOnly: true },
    IncrementalAlterConfigs: { resources, validateOnly: true },
    DescribeLogDirs: {},
    CreatePartitions: { topics: [{ name, count: 1 }] },
    DeleteGroups: { groups: [group] },
    OffsetDelete: { group, topics },
    DescribeClientQuotas: {},
    DescribeUserScramCredentials: {},
    DescribeProducers: { topics: numbered },
    DescribeTransactions: { ids: [transactionalId] },
    ConsumerGroupHeartbeat: { ...member, epoch: 1, names: [name] },
    ConsumerGroupDescribe: { groups: [group] },
    ListConfigResources: {},
    ShareGroupHeartbeat: { ...member, epoch: 1, names: [name] },
    ShareGroupDescribe: { groups: [group] },
    ShareFetch: { ...member, topics, maxRecords: 1 },
    ShareAcknowledge: { ...member, epoch: 1, topics },
    DescribeShareGroupOffsets: { groups: [{ group, topics: numbered }] },
    AlterShareGroupOffsets: { group, topics },
    DeleteShareGroupOffsets: { group, topics },
    DeleteTopics: { names: [name], topics: [{ id }] },
  };
}

async function closedBroker() {
  const broker = await newBroker();
  const { keys, topics, groups } = broker.process;
  const keyWith = async (...permissions) => (await keys.create({ name: "k", permissions: permissions.map(allow) })).key;
  const adminKey = await keyWith("admin:cluster");
  const { id } = await topics.create({ name: "secret-topic" });
  await produce(broker.process, "secret-topic", ["secret-value"]);
  await groups.commit("secret-group", [{ topic: "secret-topic", partition: 0, offset: 0 }]);
  const connect = (key) => newClient(broker.server.port, { key });
  return { ...broker, connect, keyWith, adminKey, id, requests: requestsFor(id) };
}

const guarded = APIS.filter(({ name }) => !PUBLIC.includes(name));
const isRefusal = (error) => error.endsWith("AUTHORIZATION_FAILED");

test("with no key, every API but those for logging in closes the connection", async () => {
  const { connect, requests } = await closedBroker();
  for (const { name } of guarded) expect(await (await connect()).ask(name, requests[name]), name).toBeUndefined();
});

test("a key for other things is refused by every API, in its oldest and newest version, and changes nothing", async () => {
  const { connect, keyWith, requests, process } = await closedBroker();
  const client = await connect(
    await keyWith(...["topic", "group", "queue", "transaction"].map((kind) => `admin:${kind}:other`)),
  );
  // The first of these stores the key's last use, and the cluster's id.
  await client.ask("DescribeCluster");
  await process.context.background.drain();
  const writesBefore = process.count(/\.(?:put|delete) /);
  for (const { name, versions } of guarded) {
    for (const version of versions) {
      const answer = await client.ask(name, requests[name], version);
      if (FILTERED.includes(name)) expect(JSON.stringify(answer), name).not.toContain("secret");
      // These versions have no field for the error, and clients take an empty answer for one.
      else if (name === "DescribeLogDirs" && version < 3) expect(answer.directories).toEqual([]);
      else expect(new Set(errorsIn(answer).map(isRefusal)), `${name} ${version}`).toEqual(new Set([true]));
    }
  }
  expect(process.count(/\.(?:put|delete) /)).toBe(writesBefore);
});

test("the same requests are not refused to the cluster's administrator", async () => {
  const { connect, adminKey, requests, world } = await closedBroker();
  const client = await connect(adminKey);
  for (const [name, request] of Object.entries(requests))
    expect(errorsIn(await client.ask(name, request)).filter(isRefusal), name).toEqual([]);
  expect(world.warnings.filter((warning) => warning.includes("Unexpected"))).toEqual([]);
});

test("a key for the group but not the topic gets none of the topic, and an id does not reveal its name", async () => {
  const { connect, keyWith, requests, id } = await closedBroker();
  const client = await connect(await keyWith("admin:group:*", "admin:queue:*"));
  const byId = { ...requests, Metadata: { topics: [{ id }] } };
  for (const name of ["Metadata", "Produce", "Fetch", "OffsetCommit", "OffsetFetch", "DeleteTopics", "ShareFetch"]) {
    const answer = await client.ask(name, byId[name]);
    expect([errorsIn(answer), JSON.stringify(answer).includes("secret-topic")], name).toEqual([
      ["TOPIC_AUTHORIZATION_FAILED"],
      false,
    ]);
  }
  for (const name of [
    "ConsumerGroupHeartbeat",
    "ShareGroupHeartbeat",
    "DescribeShareGroupOffsets",
    "AlterShareGroupOffsets",
  ]) {
    const request = { ...requests[name], group: "new" };
    expect(errorsIn(await client.ask(name, request)), name).toEqual(["TOPIC_AUTHORIZATION_FAILED"]);
  }
  const joining = { group: "new-by-pattern", memberId: "m", rebalanceTimeoutMs: 1000, pattern: ".*", owned: [] };
  expect(await client.ask("ConsumerGroupHeartbeat", joining)).toMatchObject({
    errorCode: 0,
    assignment: { topics: [] },
  });
});
