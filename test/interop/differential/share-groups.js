import { splitBatches } from "../../../src/records/batch.ts";
import { RecordCursor } from "../../../src/records/decode-batch.ts";
import { batchOf } from "../../support/frames.js";
import { until } from "../../support/wait.js";
import { base64 } from "./session.js";

const [ACCEPT, RELEASE, REJECT, RENEW] = [1, 2, 3, 4];
const GROUP_RESOURCE = 32;

export async function shareGroupScript(session) {
  const [Topic, GroupID, missing] = ["shared", "sharing", "missing"].map((stem) => session.name(stem));
  const Configs = [{ Name: "share.auto.offset.reset", Op: 0, Value: "earliest" }];
  await session.send(
    "IncrementalAlterConfigs",
    { Resources: [{ ResourceType: GROUP_RESOURCE, ResourceName: GroupID, Configs }] },
    1,
  );
  await session.createTopic(Topic, 1);
  const Records = base64(batchOf(["a", "b", "c", "d", "e"]));
  await session.send("Produce", { Acks: -1, TimeoutMillis: 10_000, Topics: [{ Topic, Partitions: [{ Records }] }] }, 9);

  const beat = (label, fields) => session.ask(label, "ShareGroupHeartbeat", { GroupID, MemberID: "a", ...fields });
  const describe = (label) =>
    session.ask(label, "ShareGroupDescribe", { GroupIDs: [GroupID], IncludeAuthorizedOperations: true });
  const offsets = (label, Topics = null) =>
    session.ask(label, "DescribeShareGroupOffsets", { Groups: [{ GroupID, Topics }] });
  const move = (label, Topics = [{ Topic, Partitions: [{ Partition: 0, StartOffset: 3 }] }], name = GroupID) =>
    session.ask(label, "AlterShareGroupOffsets", { GroupID: name, Topics });
  const forget = (label, name = Topic) =>
    session.ask(label, "DeleteShareGroupOffsets", { GroupID, Topics: [{ Topic: name }] });

  await describe("no such group");
  await offsets("no such group");
  await forget("no such group");
  await beat("no such group", { MemberEpoch: 1 });
  // Apache Kafka assigns a topic only once it has stored its state, in the background.
  let joined = await session.send("ShareGroupHeartbeat", { GroupID, MemberID: "a", SubscribedTopicNames: [Topic] });
  await until(
    "an assignment",
    async () => {
      if (joined.Assignment?.TopicPartitions?.length > 0) return true;
      joined = await session.send("ShareGroupHeartbeat", { GroupID, MemberID: "a", MemberEpoch: joined.MemberEpoch });
    },
    60_000,
  );
  session.answers.set("ShareGroupHeartbeat: joined", { body: joined });
  const { MemberEpoch } = joined;
  await beat("nothing new", { MemberEpoch });
  await beat("an epoch to come", { MemberEpoch: 1000 });
  await beat("a stranger", { MemberID: "stranger", MemberEpoch });
  await describe("stable");
  await session.ask("share (sharing)", "ListGroups", {});
  await session.ask("a share group", "DescribeGroups", { Groups: [GroupID] });
  await session.ask("a share group", "ConsumerGroupDescribe", { Groups: [GroupID] });
  const consumer = {
    Group: GroupID,
    MemberID: "a",
    RebalanceTimeoutMillis: 1000,
    SubscribedTopicNames: [Topic],
    Topics: [],
  };
  await session.ask("a share group", "ConsumerGroupHeartbeat", consumer);
  const Protocols = [{ Name: "range", Metadata: "" }];
  await session.ask("a share group", "JoinGroup", {
    Group: GroupID,
    SessionTimeoutMillis: 30_000,
    ProtocolType: "consumer",
    Protocols,
  });
  await session.ask("a share group", "OffsetCommit", {
    Group: GroupID,
    Topics: [{ Topic, Partitions: [{ Offset: 1 }] }],
  });

  await session.onOneConnection(() => fetchScript(session, { GroupID, MemberID: "a" }, Topic));
  await move("with members");
  await forget("with members");
  await session.ask("a share group with members", "DeleteGroups", { Groups: [GroupID] });
  await beat("leaving", { MemberEpoch: -1 });
  await describe("empty");
  await offsets("after the fetches");
  await offsets("one partition", [{ Topic, Partitions: [0] }]);
  await offsets("no such topic", [{ Topic: missing, Partitions: [0] }]);
  await move("an offset");
  await offsets("after a move");
  await move("no such topic", [{ Topic: missing, Partitions: [{ Partition: 0, StartOffset: 0 }] }]);
  await move("no such partition", [{ Topic, Partitions: [{ Partition: 7, StartOffset: 0 }] }]);
  await move("a new group", undefined, session.name("sharing-later"));
  await forget("no such topic", missing);
  await forget("a topic");
  await forget("the same again");
  await offsets("after a deletion");
  await session.ask("an empty share group", "DeleteGroups", { Groups: [GroupID] });
  await describe("deleted");
}

async function fetchScript(session, member, Topic) {
  let nextEpoch = 0;
  const settling = (...batches) => {
    const AcknowledgementBatches = batches.map(([FirstOffset, LastOffset, ...AcknowledgeTypes]) => ({
      FirstOffset,
      LastOffset,
      AcknowledgeTypes,
    }));
    return { Topics: [{ Topic, Partitions: [{ Partition: 0, AcknowledgementBatches }] }] };
  };
  const limits = { MaxWaitMillis: 50, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 100, BatchSize: 100 };
  const numbered = (fields) => ({ ...member, ShareSessionEpoch: fields?.ShareSessionEpoch ?? nextEpoch++, ...fields });
  const acknowledge = (label, fields) => session.ask(label, "ShareAcknowledge", numbered(fields));
  async function fetch(label, fields) {
    const answer = await session.ask(label, "ShareFetch", numbered({ ...limits, ...fields }));
    for (const partition of answer.Topics?.flatMap(({ Partitions }) => Partitions) ?? []) {
      partition.Records = await acquiredValuesOf(partition);
      // Each server joins neighbouring ranges in its own way.
      partition.AcquiredRecords = undefined;
    }
  }

  await fetch("no session", { ShareSessionEpoch: 3 });
  await acknowledge("no session", { ShareSessionEpoch: 3 });
  await acknowledge("opening a session", { ShareSessionEpoch: 0 });
  await fetch("acknowledging in a new session", { ShareSessionEpoch: 0, ...settling([0, 0, ACCEPT]) });
  await fetch("everything", { ...settling(), MaxWaitMillis: 10_000 });
  await fetch("a wrong epoch", { ShareSessionEpoch: 9 });
  await fetch("nothing more");
  await acknowledge("each type", settling([0, 2, ACCEPT, RELEASE, REJECT]));
  await acknowledge("one that is settled", settling([0, 0, ACCEPT]));
  await acknowledge("one that does not exist", settling([9, 9, ACCEPT]));
  await acknowledge("offsets that fall", settling([4, 4, ACCEPT], [3, 3, ACCEPT]));
  await acknowledge("too few types", settling([1, 4, ACCEPT, ACCEPT]));
  await acknowledge("an unknown type", settling([3, 3, 9]));
  await acknowledge("a renewal that is not marked", settling([3, 3, RENEW]));
  await acknowledge("a renewal", { IsRenewAck: true, ...settling([3, 3, RENEW]) });
  await fetch("the one that was released", { MaxWaitMillis: 10_000 });
  await fetch("accepting one, and releasing another", {
    ...settling([1, 1, ACCEPT], [3, 3, RELEASE]),
    MaxWaitMillis: 10_000,
  });
  if (session.versionOf("ShareFetch") >= 2)
    await fetch("a renewal that also fetches", { IsRenewAck: true, ShareSessionEpoch: nextEpoch });
  await acknowledge("closing", { ShareSessionEpoch: -1 });
  await acknowledge("after closing", { ShareSessionEpoch: 1 });
  nextEpoch = 0;
  await fetch("what the closed session had", { ...settling(), MaxWaitMillis: 10_000 });
  await fetch("no such topic", { Topics: [{ Topic: session.name("missing"), Partitions: [{ Partition: 0 }] }] });
  await acknowledge("closing, with an acknowledgement", { ShareSessionEpoch: -1, ...settling([3, 3, ACCEPT]) });
}

/** The records that a client would hand on. Apache Kafka also sends the rest of their batches. */
async function acquiredValuesOf({ Records, AcquiredRecords }) {
  const values = [];
  for (const batch of splitBatches(Buffer.from(Records ?? "", "base64"))) {
    const cursor = await RecordCursor.open(batch);
    for (let record; (record = cursor.next());) {
      const range = AcquiredRecords?.find(
        ({ FirstOffset, LastOffset }) => FirstOffset <= record.offset && record.offset <= LastOffset,
      );
      if (range) values.push(`${record.value} at ${record.offset}, delivery ${range.DeliveryCount}`);
    }
  }
  return values.join("; ");
}
