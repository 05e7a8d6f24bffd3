// Makes sound requests odd, one field at a time. None of them changes what another is answered.
const TimeoutMillis = 10_000;
const ODD_VALUES = { number: [-3, -1, 0, 100], string: ["", "no such/name"], boolean: [true] };
/** Timeouts, which only make a broker give up sooner, and the flag that keeps a request from changing anything. */
const KEPT = /^(?:TimeoutMillis|ValidateOnly)$/;

/** `Group` is a name that no other request uses. */
const soundRequests = (Topic, Group) => ({
  Metadata: { Topics: [{ Topic }] },
  Fetch: {
    MaxWaitMillis: 0,
    MinBytes: 0,
    MaxBytes: 1000,
    IsolationLevel: 0,
    SessionEpoch: -1,
    Topics: [{ Topic, Partitions: [{ Partition: 0, FetchOffset: 0, PartitionMaxBytes: 1000 }] }],
  },
  ListOffsets: { IsolationLevel: 0, Topics: [{ Topic, Partitions: [{ Partition: 0, Timestamp: -1 }] }], TimeoutMillis },
  OffsetForLeaderEpoch: { Topics: [{ Topic, Partitions: [{ Partition: 0, LeaderEpoch: 0 }] }] },
  DescribeProducers: { Topics: [{ Topic, Partitions: [0] }] },
  DescribeLogDirs: { Topics: [{ Topic, Partitions: [0] }] },
  DescribeCluster: { EndpointType: 1, IncludeFencedBrokers: false },
  FindCoordinator: { CoordinatorKey: Group, CoordinatorKeys: [Group], CoordinatorType: 0 },
  OffsetCommit: {
    Group,
    Generation: -1,
    MemberID: "",
    Topics: [{ Topic, Partitions: [{ Partition: 0, Offset: 0, Metadata: "m" }] }],
  },
  OffsetFetch: {
    Group,
    Topics: [{ Topic, Partitions: [0] }],
    Groups: [{ Group, Topics: [{ Topic, Partitions: [0] }] }],
  },
  ListGroups: { StatesFilter: ["Dead"], TypesFilter: ["share"] },
  ConsumerGroupHeartbeat: {
    Group,
    MemberID: "a",
    MemberEpoch: 0,
    InstanceID: "i",
    RackID: "r",
    RebalanceTimeoutMillis: 1000,
    SubscribedTopicNames: [Topic],
    ServerAssignor: "uniform",
    Topics: [],
  },
  ConsumerGroupDescribe: { Groups: [Group] },
  ShareGroupHeartbeat: {
    GroupID: Group,
    MemberID: "a",
    MemberEpoch: 0,
    RackID: "r",
    SubscribedTopicNames: ["unshared"],
  },
  ShareGroupDescribe: { GroupIDs: [Group] },
  ShareAcknowledge: { GroupID: Group, MemberID: "a", ShareSessionEpoch: 1 },
  DescribeShareGroupOffsets: { Groups: [{ GroupID: Group, Topics: [{ Topic, Partitions: [0] }] }] },
  DeleteShareGroupOffsets: { GroupID: Group, Topics: [{ Topic }] },
  DescribeTransactions: { TransactionalIDs: [Group] },
  ListTransactions: {
    StateFilters: ["Dead"],
    ProducerIDFilters: [1],
    DurationFilterMillis: -1,
    TransactionalIDPattern: "x",
  },
  CreateTopics: {
    Topics: [{ Topic: Group, NumPartitions: 1, ReplicationFactor: 1, Configs: [{ Name: "retention.ms", Value: "1" }] }],
    TimeoutMillis,
    ValidateOnly: true,
  },
  CreatePartitions: { Topics: [{ Topic, Count: 5 }], TimeoutMillis, ValidateOnly: true },
  DescribeConfigs: { Resources: [{ ResourceType: 2, ResourceName: Topic, ConfigNames: ["retention.ms"] }] },
  IncrementalAlterConfigs: {
    Resources: [{ ResourceType: 2, ResourceName: Topic, Configs: [{ Name: "retention.ms", Op: 0, Value: "1" }] }],
    ValidateOnly: true,
  },
  ListConfigResources: { ResourceTypes: [16] },
  DescribeAcls: {
    ResourceType: 1,
    ResourceName: "x",
    ResourcePatternType: 1,
    Principal: "User:x",
    Host: "*",
    Operation: 1,
    PermissionType: 1,
  },
});

/** Each change is a path and the value to put there. */
function changesTo(value, path = []) {
  if (KEPT.test(path.at(-1))) return [];
  if (typeof value !== "object")
    return ODD_VALUES[typeof value].filter((odd) => odd !== value).map((odd) => [path, odd]);
  const within = Object.entries(value).flatMap(([name, inner]) => changesTo(inner, [...path, name]));
  return Array.isArray(value) && value.length > 0 ? [[path, "none"], [path, "twice"], ...within] : within;
}

/** The changes that can be made to each API's request. */
export const CHANGES = Object.fromEntries(
  Object.entries(soundRequests("t", "g")).map(([api, sound]) => [api, changesTo(sound)]),
);

// Apache Kafka takes half a minute to answer for a partition that does not exist.
CHANGES.DescribeShareGroupOffsets = CHANGES.DescribeShareGroupOffsets.filter(([, odd]) => odd !== 100);

export const describeChanges = (changes) =>
  changes.map(([path, odd]) => `${path.join(".")}=${JSON.stringify(odd)}`).join(" ");

export function oddRequest(api, changes, Topic, Group) {
  const request = structuredClone(soundRequests(Topic, Group)[api]);
  for (const [path, odd] of changes) {
    const [parent, name] = [path.slice(0, -1).reduce((inner, step) => inner?.[step], request), path.at(-1)];
    if (parent?.[name] === undefined) continue;
    parent[name] = odd === "none" ? [] : odd === "twice" ? [parent[name], structuredClone(parent[name])].flat() : odd;
    if (/^Group(?:ID)?$/.test(name) && odd) parent[name] = `${odd} ${Group}`;
  }
  return request;
}

/** The distinct errors in an answer, since a broker may answer a repeated item once or twice. */
export function errorsIn(answer) {
  if (answer.IsClosed) return "closed";
  const codes = Array.from(JSON.stringify(answer).matchAll(/"ErrorCode":(-?[1-9]\d*)/g), ([, code]) => code);
  return [...new Set(codes)].sort().join() || "none";
}
