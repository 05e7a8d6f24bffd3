import { encodeAssignment, encodeSubscription } from "../../../src/groups/classic/consumer-protocol.ts";
import { until } from "../../support/wait.js";
import { base64 } from "./session.js";

/** KIP-848. The range assignor is used where there are several members, since it leaves no choice. */
export async function consumerGroupScript(session) {
  const [Topic, Group, missing] = ["assigned", "new", "missing"].map((stem) => session.name(stem));
  await session.createTopic(Topic, 2);
  const joining = {
    MemberEpoch: 0,
    RebalanceTimeoutMillis: 30_000,
    SubscribedTopicNames: [Topic],
    ServerAssignor: "range",
    Topics: [],
  };
  const join = (label, MemberID, fields) =>
    session.ask(label, "ConsumerGroupHeartbeat", { Group, MemberID, ...joining, ...fields });
  const as = ({ MemberID, MemberEpoch }, fields) => ({ Group, MemberID, MemberEpoch, ...fields });
  const beat = (label, member, fields) => session.ask(label, "ConsumerGroupHeartbeat", as(member, fields));
  const having = (...Partitions) => ({ Topics: [{ Topic, Partitions }] });
  const describe = (label, name = Group) =>
    session.ask(label, "ConsumerGroupDescribe", { Groups: [name], IncludeAuthorizedOperations: true });
  const hasEpochs = ["OffsetCommit", "OffsetFetch"].every((api) => session.versionOf(api) >= 9);
  async function useOffsets(label, { MemberID, MemberEpoch }, Partition = 0) {
    if (!hasEpochs) return;
    const Topics = [{ Topic, Partitions: [{ Partition, Offset: 5, LeaderEpoch: -1 }] }];
    await session.ask(`KIP-848, ${label}`, "OffsetCommit", { Group, MemberID, Generation: MemberEpoch, Topics });
    const asker = MemberID === "" ? {} : { MemberID, MemberEpoch };
    await session.ask(`KIP-848, ${label}`, "OffsetFetch", {
      Groups: [{ Group, ...asker, Topics: [{ Topic, Partitions: [0] }] }],
    });
  }
  const stranger = { MemberID: "stranger", MemberEpoch: 1 };

  await describe("no such group");
  await beat("no such group", stranger);
  await beat("leaving no such group", { ...stranger, MemberEpoch: -1 });
  await join("an unknown assignor", "a", { ServerAssignor: "nope" });
  await join("no id", "", { Group: session.name("anonymous") });
  const first = await join("the first member", "a", { RackID: "rack" });
  await beat("it has its partitions", first, having(0, 1));
  await beat("nothing new", first);
  await beat("everything again", first, { ...joining, ...having(0, 1), MemberEpoch: first.MemberEpoch });
  await beat("a stranger", stranger);
  await beat("an epoch to come", { ...first, MemberEpoch: 1000 });
  await describe("stable");
  await session.ask("KIP-848 (new)", "ListGroups", {});
  await session.ask("KIP-848", "DescribeGroups", { Groups: [Group] });
  await session.ask("KIP-848", "ShareGroupDescribe", { GroupIDs: [Group] });
  await useOffsets("a member", first);
  await useOffsets("an epoch to come", { ...first, MemberEpoch: 1000 });
  await useOffsets("a stranger", stranger);
  await useOffsets("an outsider", { MemberID: "", MemberEpoch: -1 });
  await session.ask("KIP-848, with members", "DeleteGroups", { Groups: [Group] });
  await session.ask("KIP-848, while it is subscribed", "OffsetDelete", {
    Group,
    Topics: [{ Topic, Partitions: [{ Partition: 0 }] }],
  });

  let second = await join("the second member", "b");
  await beat("told to give one up", first);
  await describe("while one is given up");
  await beat("waiting for it", second);
  await useOffsets("while it gives one up", first, 1);
  const later = await beat("it has given one up", first, having(0));
  await useOffsets("an earlier epoch, in a partition that it kept", first);
  await useOffsets("an earlier epoch, in one that it gave up", first, 1);
  await beat("the epoch before, after a lost answer", first, having(0));
  second = await beat("the second gets it", second);
  await describe("two members");
  await beat("leaving", later, { MemberEpoch: -1 });
  second = await beat("the one that is left", second);
  await beat("another subscription", second, { SubscribedTopicNames: [missing] });
  await beat("leaving last", second, { MemberEpoch: -1 });
  await describe("empty");
  await session.ask("KIP-848, empty (new)", "ListGroups", {});
  await session.ask("KIP-848, empty", "DeleteGroups", { Groups: [Group] });

  const fixed = { Group: session.name("new-static"), InstanceID: "one" };
  const before = await join("a static member", "a", fixed);
  await join("its instance id, while it runs", "b", fixed);
  await beat("its instance id, from another", { ...before, MemberID: "b" }, fixed);
  await beat("a static member stops", before, { ...fixed, MemberEpoch: -2 });
  await describe("a static member that has stopped", fixed.Group);
  await join("a static member, restarted", "b", fixed);
  await beat("a replaced instance", before, fixed);

  if (session.versionOf("ConsumerGroupHeartbeat") >= 1) {
    const byPattern = { Group: session.name("pattern"), SubscribedTopicNames: [] };
    await join("a bad pattern", "a", { ...byPattern, SubscribedTopicRegex: "(?=a)" });
    const request = {
      ...joining,
      ...byPattern,
      MemberID: "a",
      SubscribedTopicRegex: `as+igned-${session.suffix}|read`,
    };
    await untilAssigned(session, request);
    await describe("a pattern", byPattern.Group);
  }
  await rollingScript(session, Topic, joining);
}

/** Apache Kafka resolves a pattern in the background. */
async function untilAssigned(session, request) {
  let answer = await session.send("ConsumerGroupHeartbeat", request);
  await until("an assignment", async () => {
    const { Group, MemberID } = request;
    if (answer.Assignment?.Topics?.length > 0) return true;
    answer = await session.send("ConsumerGroupHeartbeat", { Group, MemberID, MemberEpoch: answer.MemberEpoch });
  });
}

/** A classic group gains a KIP-848 member, and loses it again. */
async function rollingScript(session, Topic, joining) {
  const Group = session.name("rolled");
  const Protocols = [{ Name: "range", Metadata: base64(encodeSubscription([Topic])) }];
  const classic = {
    Group,
    SessionTimeoutMillis: 30_000,
    RebalanceTimeoutMillis: 30_000,
    ProtocolType: "consumer",
    Protocols,
  };
  const first = await session.send("JoinGroup", classic);
  let { MemberID, Generation } = first;
  if (first.ErrorCode !== 0) ({ MemberID, Generation } = await session.send("JoinGroup", { ...classic, MemberID }));
  const own = () => ({ Group, MemberID, Generation });
  const sync = (label, ...partitions) => {
    const MemberAssignment = base64(encodeAssignment(partitions.map((partition) => ({ topic: Topic, partition }))));
    const GroupAssignment = partitions.length > 0 ? [{ MemberID, MemberAssignment }] : [];
    return session.ask(`rolling, ${label}`, "SyncGroup", {
      ...own(),
      ProtocolType: "consumer",
      Protocol: "range",
      GroupAssignment,
    });
  };
  async function rejoin(label) {
    const joined = await session.ask(`rolling, ${label}`, "JoinGroup", { ...classic, MemberID });
    [Generation, joined.Generation] = [joined.Generation, Math.sign(joined.Generation)];
  }
  const beat = (label) => session.ask(`rolling, ${label}`, "Heartbeat", own());
  const describe = (label) => session.ask(`rolling, ${label}`, "ConsumerGroupDescribe", { Groups: [Group] });

  await sync("classic", 0, 1);
  await describe("classic");
  // Its id sorts after the classic member's, which begins with the client id.
  const newer = await session.ask("rolling, into a classic group", "ConsumerGroupHeartbeat", {
    Group,
    MemberID: "z",
    ...joining,
  });
  await describe("converted");
  await beat("told to join");
  await rejoin("converted");
  await sync("converted");
  await beat("settled");
  const next = { Group, MemberID: "z", MemberEpoch: newer.MemberEpoch };
  await session.ask("rolling, it gets its partition", "ConsumerGroupHeartbeat", next);
  await session.ask("rolling, another type", "JoinGroup", { ...classic, MemberID, ProtocolType: "connect" });
  await session.ask("rolling, it leaves", "ConsumerGroupHeartbeat", { ...next, MemberEpoch: -1 });
  await describe("converted back");
  await beat("converted back");
  await rejoin("converted back");
}
