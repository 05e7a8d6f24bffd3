import { UNKNOWN_ID } from "./session.js";

const [TOPIC, BROKER, GROUP, TimeoutMillis] = [2, 4, 32, 10_000];
/** Those that consoles, Connect and Streams look for, and that are the same for any single broker. */
const BROKER_SETTINGS = [
  "auto.create.topics.enable",
  "compression.type",
  "default.replication.factor",
  "delete.topic.enable",
  "group.consumer.assignors",
  "group.consumer.session.timeout.ms",
  "group.share.delivery.count.limit",
  "log.cleaner.enable",
  "log.cleanup.policy",
  "log.message.timestamp.type",
  "log.retention.hours",
  "message.max.bytes",
  "min.insync.replicas",
  "num.partitions",
  "offset.metadata.max.bytes",
  "transaction.max.timeout.ms",
  "unclean.leader.election.enable",
];
const GROUP_SETTINGS = [
  "consumer.session.timeout.ms",
  "consumer.heartbeat.interval.ms",
  "share.auto.offset.reset",
  "share.record.lock.duration.ms",
  "share.delivery.count.limit",
];
const configsOf = (settings) => Object.entries(settings).map(([Name, Value]) => ({ Name, Value }));

export async function adminScript(session) {
  const [Topic, other, missing] = ["admin", "other", "missing"].map((stem) => session.name(stem));
  await session.ask("versions", "ApiVersions", { ClientSoftwareName: "test", ClientSoftwareVersion: "1" });
  await session.ask("the cluster", "DescribeCluster", {});
  await session.ask("with operations", "DescribeCluster", { IncludeClusterAuthorizedOperations: true });
  await session.ask("any", "DescribeClientQuotas", { Components: [{ EntityType: "user", MatchType: 2 }] });
  await session.ask("a stranger", "DescribeUserScramCredentials", { Users: [{ Name: "stranger" }] });
  await session.ask("clients' metrics", "ListConfigResources", { ResourceTypes: [16] });
  await session.ask("an unknown type", "ListConfigResources", { ResourceTypes: [99] });
  await session.ask("any", "ListPartitionReassignments", { TimeoutMillis });

  const create = (label, fields, ValidateOnly = false) =>
    session.ask(label, "CreateTopics", {
      Topics: [{ Topic: other, NumPartitions: 1, ReplicationFactor: 1, ...fields }],
      TimeoutMillis,
      ValidateOnly,
    });
  await create("a topic", { Topic, NumPartitions: 2, Configs: configsOf({ "retention.ms": "5000000" }) });
  await create("the same again", { Topic });
  await create("no partitions", { NumPartitions: 0 });
  await create("no replicas", { ReplicationFactor: 0 });
  await create("three replicas", { Topic: session.name("replicated"), ReplicationFactor: 3 });
  await create("the defaults", { Topic: session.name("defaults"), NumPartitions: -1, ReplicationFactor: -1 });
  for (const name of ["", "..", "a b", "x".repeat(250)])
    await create(`the name "${name.slice(0, 5)}"`, { Topic: name });
  await create("an unknown setting", { Configs: configsOf({ nope: "1" }) });
  await create("a bad value", { Configs: configsOf({ "retention.ms": "soon" }) });
  await create("a null value", { Topic: session.name("null"), Configs: configsOf({ "retention.ms": null }) });
  const twice = { Topic: session.name("twice"), NumPartitions: 1, ReplicationFactor: 1 };
  await session.ask("one name twice", "CreateTopics", { Topics: [twice, twice], TimeoutMillis });
  if (session.versionOf("CreateTopics") >= 1) await create("only validated", {}, true);
  await session.settle();

  const grow = (label, Count, { name = Topic, ValidateOnly = false } = {}) =>
    session.ask(label, "CreatePartitions", { Topics: [{ Topic: name, Count }], TimeoutMillis, ValidateOnly });
  await grow("only validated", 9, { ValidateOnly: true });
  await grow("more", 3);
  await grow("as many", 3);
  await grow("fewer", 1);
  await grow("no such topic", 3, { name: missing });
  await session.settle();
  const describe = (label, name) => session.ask(label, "Metadata", { Topics: [{ Topic: name }] });
  await describe("a topic", Topic);
  const withOperations = { IncludeClusterAuthorizedOperations: true, IncludeTopicAuthorizedOperations: true };
  await session.ask("with operations", "Metadata", { Topics: [{ Topic }], ...withOperations });
  await describe("no such topic", other);
  await describe("a bad name", "a b");
  if (session.versionOf("Metadata") >= 1) await session.ask("no topics", "Metadata", { Topics: [] });
  if (session.versionOf("Metadata") >= 12) {
    await session.ask("an id", "Metadata", { Topics: [{ TopicID: await session.idOf(Topic) }] });
    await session.ask("an unknown id", "Metadata", { Topics: [{ TopicID: UNKNOWN_ID }] });
  }

  const resource = (fields, ResourceName = Topic) => ({
    Resources: [{ ResourceType: TOPIC, ResourceName, ...fields }],
  });
  const ConfigNames = ["retention.ms", "cleanup.policy", "segment.ms", "nope"];
  async function read(label, name) {
    await session.settle();
    await session.ask(label, "DescribeConfigs", resource({ ConfigNames }, name));
  }
  const replace = (label, settings, name) =>
    session.ask(label, "AlterConfigs", resource({ Configs: configsOf(settings) }, name));
  const change = (label, Op, Name, Value, name) =>
    session.ask(label, "IncrementalAlterConfigs", resource({ Configs: [{ Name, Op, Value }] }, name));
  await read("as created");
  await session.ask("no such topic", "DescribeConfigs", resource({}, missing));
  await replace("a setting", { "segment.ms": "70000" });
  await replace("a bad value", { "segment.ms": "soon" });
  await replace("no such topic", {}, missing);
  await change("append", 2, "cleanup.policy", "compact");
  await change("set", 0, "retention.ms", "-1");
  await read("after changes");
  await change("subtract", 3, "cleanup.policy", "delete");
  await change("delete", 1, "segment.ms", null);
  await change("append to a number", 2, "retention.ms", "1");
  await change("set to null", 0, "retention.ms", null);
  await change("an unknown setting", 0, "nope", "1");
  await change("no such topic", 0, "retention.ms", "1", missing);
  await read("after more changes");

  const [{ NodeID }] = (await session.send("Metadata", { Topics: [] }, 9)).Brokers;
  const ofBroker = await session.ask(
    "a broker's",
    "DescribeConfigs",
    resource({ ResourceType: BROKER, ConfigNames: BROKER_SETTINGS }, `${NodeID}`),
  );
  ofBroker.Resources[0] = Object.fromEntries(ofBroker.Resources[0].Configs.map(({ Name, Value }) => [Name, Value]));

  const ofGroup = (fields) => resource({ ResourceType: GROUP, ...fields }, session.name("configured"));
  const changeGroup = (label, Name, Value, Op = 0) =>
    session.ask(`a group, ${label}`, "IncrementalAlterConfigs", ofGroup({ Configs: [{ Name, Op, Value }] }));
  await changeGroup("a session", "consumer.session.timeout.ms", "50000");
  await changeGroup("a lock", "share.record.lock.duration.ms", "20000");
  await changeGroup("a duration", "share.auto.offset.reset", "by_duration:P1DT1.5S");
  await changeGroup("a bad duration", "share.auto.offset.reset", "by_duration:PT");
  await changeGroup("a short session", "share.session.timeout.ms", "6000");
  await changeGroup("uncommitted reads", "share.isolation.level", "read_uncommitted");
  await changeGroup("an unknown setting", "nope", "1");
  await changeGroup("a deletion", "share.record.lock.duration.ms", null, 1);
  await session.settle();
  await session.ask("a group's", "DescribeConfigs", ofGroup({ ConfigNames: GROUP_SETTINGS }));

  const remove = (label, name, Topics = [{ Topic: name }]) =>
    session.ask(label, "DeleteTopics", { TopicNames: [name], Topics, TimeoutMillis });
  if (session.versionOf("DeleteTopics") >= 6) {
    const TopicID = await session.idOf(session.name("defaults"));
    await remove("a name and an id", "", [{ Topic, TopicID }]);
    await remove("neither", "", [{}]);
    await remove("by id", "", [{ TopicID }]);
    await remove("an unknown id", "", [{ TopicID: UNKNOWN_ID }]);
  }
  await remove("a topic", Topic);
  await remove("no such topic", missing);
  await session.settle();
  await describe("a deleted topic", Topic);
}
