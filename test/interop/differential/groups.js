import { encodeAssignment, encodeSubscription } from "../../../src/groups/classic/consumer-protocol.ts";
import { until } from "../../support/wait.js";
import { base64 } from "./session.js";

const MEMBER_ID_REQUIRED = 79;

export async function groupScript(session) {
  const [Topic, Group, missing] = ["read", "group", "missing"].map((stem) => session.name(stem));
  await session.createTopic(Topic, 2);
  await session.ask("a group", "FindCoordinator", { CoordinatorKey: Group, CoordinatorKeys: [Group] });

  const offering = (...names) => names.map((Name) => ({ Name, Metadata: base64(encodeSubscription([Topic])) }));
  const joining = (fields) => ({
    Group,
    SessionTimeoutMillis: 30_000,
    RebalanceTimeoutMillis: 30_000,
    ProtocolType: "consumer",
    Protocols: offering("range", "other"),
    ...fields,
  });
  /** As a client does it, which is again with the id that it is given, if it is told to. */
  async function join(label, fields) {
    const first = await session.ask(label, "JoinGroup", joining(fields));
    if (first.ErrorCode !== MEMBER_ID_REQUIRED) return first;
    session.answers.delete(`JoinGroup: ${label}`);
    return session.ask(label, "JoinGroup", joining({ ...fields, MemberID: first.MemberID }));
  }
  const as = ({ MemberID, Generation }, fields) => ({ Group, MemberID, Generation, ...fields });
  const given = (MemberID, ...partitions) => ({
    MemberID,
    MemberAssignment: base64(encodeAssignment(partitions.map((partition) => ({ topic: Topic, partition })))),
  });
  const sync = (label, member, fields) =>
    session.ask(label, "SyncGroup", as(member, { ProtocolType: "consumer", Protocol: "range", ...fields }));
  const beat = (label, member, fields) => session.ask(label, "Heartbeat", as(member, fields));
  const leave = (label, { MemberID }, fields) =>
    session.ask(label, "LeaveGroup", { Group, MemberID, Members: [{ MemberID }], ...fields });
  const commit = (label, member, partition, { name = Topic, ...fields } = {}) =>
    session.ask(
      label,
      "OffsetCommit",
      as(member, { Topics: [{ Topic: name, Partitions: [{ Offset: 5, ...partition }] }], ...fields }),
    );
  const describe = (label, name = Group) => session.ask(label, "DescribeGroups", { Groups: [name] });
  function committed(label, Topics = [{ Topic, Partitions: [0, 1] }], name = Group) {
    return session.ask(label, "OffsetFetch", { Group: name, Topics, Groups: [{ Group: name, Topics }] });
  }
  const forget = (label, name = Group) =>
    session.ask(label, "OffsetDelete", { Group: name, Topics: [{ Topic, Partitions: [{ Partition: 0 }] }] });
  const stranger = { MemberID: "stranger", Generation: 1 };
  const outsider = { MemberID: "", Generation: -1 };

  await committed("no such group");
  await describe("no such group");
  await beat("no such group", stranger);
  await sync("no such group", stranger);
  await leave("no such group", stranger);
  await commit("no such group", stranger);
  await forget("no such group");
  await session.ask("no such group", "DeleteGroups", { Groups: [Group] });
  await join("an unknown id in no such group", { MemberID: "stranger" });
  await join("no name", { Group: "" });
  await join("a tiny session", { SessionTimeoutMillis: 1 });
  await join("no protocols", { Group: missing, Protocols: [] });
  await session.ask("without an id", "JoinGroup", joining({ Group: session.name("first-try") }));
  await join("a session of two seconds", { Group: session.name("brief"), SessionTimeoutMillis: 2000 });

  let first = await join("the first member");
  session.answers.set("JoinGroup: the id's beginning", { body: { Beginning: first.MemberID.slice(0, 6) } });
  await describe("before the assignment");
  await commit("before the assignment", first);
  await beat("before the assignment", first);
  await sync("the leader", first, { GroupAssignment: [given(first.MemberID, 0, 1)] });
  await sync("again", first);
  await sync("a wrong generation", first, { Generation: 9 });
  await sync("a wrong protocol", first, { Protocol: "other" });
  await describe("stable");
  await session.ask("with operations", "DescribeGroups", { Groups: [Group], IncludeAuthorizedOperations: true });
  await beat("stable", first);
  await beat("a wrong generation", first, { Generation: 9 });
  await beat("a stranger", stranger);
  await join("another protocol type", { ProtocolType: "connect" });
  await join("no shared protocol", { Protocols: offering("unheard-of") });
  await join("an unknown id", { MemberID: "stranger" });
  await commit("beyond the end, with metadata", first, { Metadata: "note é" });
  await commit("a wrong generation", first, {}, { Generation: 9 });
  await commit("a stranger", stranger);
  await commit("an outsider, while there are members", outsider);
  await commit("no such topic", first, {}, { name: missing });
  await commit("no such partition", first, { Partition: 2 });
  await commit("long metadata", first, { Metadata: "x".repeat(5000) });
  await committed("one of two");
  await committed("no such topic", [{ Topic: missing, Partitions: [0] }]);
  if (session.versionOf("OffsetFetch") >= 2) await committed("all", null);
  await forget("while it is subscribed");
  await session.ask("with members", "DeleteGroups", { Groups: [Group] });
  await session.ask("stable ones", "ListGroups", { StatesFilter: ["stable"], TypesFilter: ["classic"] });

  const secondJoining = join("the second member");
  await until("the rebalance", async () => (await session.send("Heartbeat", as(first))).ErrorCode === 27);
  await describe("while members join");
  await sync("while members join", first);
  await commit("while members join, with a leader epoch", first, { Partition: 1, LeaderEpoch: 0 });
  first = await join("the first member again", { MemberID: first.MemberID });
  const second = await secondJoining;
  const secondSyncing = sync("a follower", second);
  await sync("the leader of two", first, { GroupAssignment: [given(first.MemberID, 0), given(second.MemberID, 1)] });
  await secondSyncing;
  await join("a follower again, unchanged", { MemberID: second.MemberID });
  await leave("a stranger", stranger);
  await leave("the leader", first);
  await beat("after the leader left", second);
  await leave("the last member", second);
  await describe("empty");
  await committed("with a leader epoch");
  await commit("an outsider", outsider, { Offset: 0 });
  await commit("a negative offset", outsider, { Partition: 1, Offset: -1 });
  await forget("when it is empty");
  await committed("after a deletion");
  await session.ask("empty", "DeleteGroups", { Groups: [Group] });
  await committed("a deleted group");

  const nameless = { Group: "" };
  await session.ask("no name", "FindCoordinator", { CoordinatorKey: "", CoordinatorKeys: [""] });
  await committed("no name, before a commit", undefined, "");
  await commit("no name", outsider, {}, nameless);
  await commit("no name, from a stranger", stranger, {}, nameless);
  await committed("no name", undefined, "");
  await describe("no name", "");
  await beat("no name", stranger, nameless);
  await sync("no name", stranger, nameless);
  await leave("no name", stranger, nameless);
  await forget("no name", "");
  await session.ask("no name", "DeleteGroups", { Groups: [""] });
  await committed("no name, after its deletion", undefined, "");

  const odd = { Group: session.name("odd é/%:* ") };
  const Partitions = [9, 4].map((Offset) => ({ Partition: 0, Offset }));
  await commit("an odd name, and one partition twice", outsider, {}, { ...odd, Topics: [{ Topic, Partitions }] });
  await committed("an odd name", undefined, odd.Group);
  await commit("an outsider with an id", { ...outsider, MemberID: "stranger" }, { Offset: 6, Metadata: "" }, odd);
  await commit("a generation without an id", { ...outsider, Generation: 0 }, { Offset: 7 }, odd);
  await commit("no topics", outsider, {}, { ...odd, Topics: [] });
  await commit("a negative partition", outsider, { Partition: -1 }, odd);
  await commit("a topic name that cannot exist", outsider, {}, { ...odd, name: "no such/name" });
  await committed(
    "odd topics and partitions",
    [
      { Topic, Partitions: [-1, 0, 7] },
      { Topic: "no such/name", Partitions: [0] },
    ],
    odd.Group,
  );
  await committed("no topics", [], odd.Group);
  await session.ask("odd topics and partitions", "OffsetDelete", {
    ...odd,
    Topics: [Topic, missing, "no such/name"].map((name) => ({
      Topic: name,
      Partitions: [{ Partition: 1 }, { Partition: 7 }],
    })),
  });
  await session.ask("no groups", "DescribeGroups", { Groups: [] });
  await session.ask("no groups", "DeleteGroups", { Groups: [] });
  await join("no time to rebalance", { Group: session.name("hasty"), RebalanceTimeoutMillis: 0 });
  const unusual = { Group: session.name("unusual") };
  const lone = await join("bytes that are no subscription", {
    ...unusual,
    Protocols: [{ Name: "range", Metadata: base64("?") }],
  });
  await sync("an assignment for nobody", lone, { ...unusual, GroupAssignment: [given("stranger", 0)] });
  await commit("a partition that it was not given", lone, {}, unusual);
  await leave("an unusual member", lone, unusual);

  if (
    ["SyncGroup", "Heartbeat", "LeaveGroup"].some((api) => session.versionOf(api) < 3) ||
    session.versionOf("JoinGroup") < 5
  )
    return;
  const fixed = { Group: session.name("static"), InstanceID: "one" };
  const before = await join("a static member", fixed);
  await sync("a static member", before, { ...fixed, GroupAssignment: [given(before.MemberID, 0, 1)] });
  const after = await join("a static member, restarted", fixed);
  await sync("a static member, restarted", after, fixed);
  await beat("a replaced instance", before, fixed);
  await leave("by instance", {}, { Group: fixed.Group, Members: [{ InstanceID: "one" }, { InstanceID: "two" }] });
}
