import { describe, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { MAX_MEMBERS } from "../../src/groups/commands.ts";
import {
  ACTIVE,
  DONE,
  GroupTranscript,
  join,
  LATE,
  learn,
  leave,
  offsetsInT,
  refused,
  reset,
  STALE,
} from "../support/group-transcript.js";

const offering = (...names) => ({ protocols: names.map((name) => [name, "bytes"]) });
const ONE = { instanceId: "one" };
const enter = (id, fields) => ({
  kind: "classic-join",
  isNew: true,
  protocolType: "consumer",
  member: { id, ...offering("range"), ...fields },
});
const rejoin = (id, fields) => ({ ...enter(id, fields), isNew: false });
const claimOf = (memberId, generation, instanceId = null) => ({ memberId, generation, instanceId });
const assign = (claim, assignments = { a: "A", b: "B" }) => ({
  kind: "classic-assign",
  claim,
  assignments: Object.entries(assignments),
});
const timeout = (generation, phase) => ({ kind: "classic-timeout", generation, phase });
const commit = (claim, offset = 5) => ({ kind: "classic-commit", claim, topics: offsetsInT([0, offset]) });

/** The generation and phase, and each member: "*" leads, "?" is awaited, and its assignment follows "=". */
function summaryOf({ state: { classic } }) {
  const members = classic.members.map(
    ({ id, isReady, assignment }) =>
      `${id === classic.leaderId ? "*" : ""}${id}${classic.phase === "joining" && !isReady ? "?" : ""}${assignment && `=${assignment}`}`,
  );
  return [classic.generation, classic.phase, ...members].join(" ");
}

/** Each step is a command that is done, and the summary after it. */
function expectSteps(group, ...steps) {
  const found = steps.map(([command]) => {
    expect(group.apply(command)).toEqual(DONE);
    return [command, summaryOf(group)];
  });
  expect(found).toEqual(steps);
}

const assigning = () => new GroupTranscript(learn("t", 1), enter("a", ONE), enter("b"), rejoin("a", ONE));

function stable() {
  const group = assigning();
  group.apply(assign(claimOf("a", 2)));
  return group;
}

const expectRefusal = (group, command, reason) => group.expectNoEffect(command, refused(reason), ["epoch"]);

test("a generation begins when every member has joined, and is stable once its leader has assigned", () => {
  const group = new GroupTranscript();
  expectSteps(
    group,
    [enter("a"), "1 assigning *a"],
    [assign(claimOf("a", 1)), "1 stable *a=A"],
    [enter("b"), "1 joining *a?=A b"],
    [enter("c"), "1 joining *a?=A b c"],
    [rejoin("a"), "2 assigning *a b c"],
    [assign(claimOf("b", 2)), "2 assigning *a b c"],
    [assign(claimOf("a", 2)), "2 stable *a=A b=B c"],
    [assign(claimOf("a", 2), { a: "again" }), "2 stable *a=A b=B c"],
    [leave("a"), "2 joining b?=B c?"],
    [rejoin("c"), "2 joining b?=B c"],
    [leave("b", "stranger"), "3 assigning *c"],
    [leave("c"), "4 stable"],
  );
  expect(group.snapshot()).toMatchObject({
    epoch: 12,
    classic: { leaderId: "", protocol: "", protocolType: "consumer" },
  });
});

test("a member keeps the time of its first join, and a phase the time at which it began", () => {
  const group = new GroupTranscript(enter("a", ONE));
  const times = () => [
    group.state.classic.phaseSinceMs,
    ...group.state.classic.members.map(({ joinedAtMs }) => joinedAtMs),
  ];
  group.at(2000).apply(enter("b"));
  group.at(3000).apply(rejoin("b"));
  expect(times()).toEqual([2000, 1000, 2000]);
  group.at(4000).apply(enter("c", ONE));
  expect([times(), summaryOf(group)]).toEqual([[4000, 4000, 2000], "2 assigning *c b"]);
});

describe("a member that joins again", () => {
  const changed = { protocols: [["range", "other bytes"]] };

  test.each([
    ["a follower, unchanged", stable, rejoin("b"), "2 stable *a=A b=B"],
    ["a follower with new bytes", stable, rejoin("b", changed), "2 joining *a?=A b=B"],
    ["the leader", stable, rejoin("a", ONE), "2 joining *a=A b?=B"],
    ["a restarted leader, even with new bytes", stable, enter("c", { ...ONE, ...changed }), "2 stable *c=A b=B"],
    [
      "a restarted leader with new protocols",
      stable,
      enter("c", { ...ONE, ...offering("x", "range") }),
      "2 joining *c=A b?=B",
    ],
    ["the leader, before it has assigned", assigning, rejoin("a", ONE), "2 assigning *a b"],
    ["a restarted leader, before it has assigned", assigning, enter("c", ONE), "2 joining *c b?"],
  ])("as %s", (_, start, command, summary) => expectSteps(start(), [command, summary]));

  test("alone can change the type of protocol, in a new generation", () => {
    const group = new GroupTranscript(enter("a"));
    expectSteps(group, [{ ...rejoin("a"), protocolType: "connect" }, "2 assigning *a"]);
    expect(group.state.classic.protocolType).toBe("connect");
  });

  test("with a basis is refused if it has joined since, and a restart if another has", () => {
    const group = stable();
    const [again, restart] = [rejoin("b"), enter("c", ONE)].map((command) => group.decide(command));
    expect(group.apply(group.decide(rejoin("b"), { arrivalMs: 7 }))).toEqual(DONE);
    expect(group.state.classic.members.map(({ setBy }) => setBy)).toEqual([undefined, { arrivalMs: 7 }]);
    group.expectNoEffect(again, LATE);
    group.apply(enter("d", ONE));
    group.expectNoEffect(restart, LATE);
    group.apply(group.decide(rejoin("d", ONE), { arrivalMs: 8 }));
    const departed = ["b", "d"].map((id) => group.apply(leave(id)) && group.state.departedArrivalMs);
    expect(departed).toEqual([undefined, 8]);
  });
});

test("the protocol is the favourite among those that all offer, and a tie goes to the first member's order", () => {
  function chosen(first, ...others) {
    const joins = others.map((names, index) => enter(`${index}`, offering(...names)));
    return new GroupTranscript(enter("a", offering(...first)), ...joins, rejoin("a", offering(...first))).state.classic
      .protocol;
  }
  expect([
    chosen("xy", "yx"),
    chosen("xy", "yx", "yx"),
    chosen("zxy", "wyx", "wyx"),
    chosen("zx", "zx", "x"),
    chosen("xyz", "yxz", "zyx", "yz x"),
  ]).toEqual([..."xyyxy"]);
});

test("a join is refused for a stranger, a replaced instance, or protocols that the others lack", () => {
  const group = stable();
  expectRefusal(group, rejoin("stranger"), "unknown_member");
  expectRefusal(group, rejoin("b", { instanceId: "two" }), "unknown_member");
  expectRefusal(group, rejoin("b", ONE), "fenced_instance");
  expectRefusal(group, enter("c", offering("other")), "inconsistent_protocol");
  expectRefusal(group, { ...enter("c"), protocolType: "connect" }, "inconsistent_protocol");
});

test("a group has at most 1,000 members, and those can join again", () => {
  const group = new GroupTranscript(enter("a"));
  const { members } = group.state.classic;
  members.push(...upTo(MAX_MEMBERS - 2).map((index) => ({ ...members[0], id: `${index}` })));
  const outcomes = [enter("last"), enter("more"), rejoin("last")].map((command) => group.applyUnchecked(command));
  expect(outcomes).toEqual([DONE, { kind: "full", of: "members" }, DONE]);
});

test("an assignment or a commit must be from a member of this generation", () => {
  const group = stable();
  for (const make of [assign, commit]) {
    expectRefusal(group, make(claimOf("stranger", 2)), "unknown_member");
    expectRefusal(group, make(claimOf("", -1)), "unknown_member");
    expectRefusal(group, make(claimOf("b", 2, "one")), "fenced_instance");
    expectRefusal(group, make(claimOf("a", 1, "one")), "illegal_generation");
  }
});

test("a timeout removes those that its phase waits for, unless that phase is over", () => {
  const group = assigning();
  for (const command of [timeout(1, "assigning"), timeout(2, "joining")])
    group.expectNoEffect(command, STALE, ["epoch"]);
  expectSteps(
    group,
    [timeout(2, "assigning"), "2 joining b?"],
    [enter("c"), "2 joining b? c"],
    [timeout(2, "joining"), "3 assigning *c"],
    [assign(claimOf("c", 3)), "3 stable *c"],
    [timeout(3, "stable"), "3 stable *c"],
  );
});

test("members commit in any phase but assigning, and others while there are no members", () => {
  const group = assigning();
  expectRefusal(group, commit(claimOf("b", 2)), "rebalancing");
  const offsetAfter = (...commands) => commands.map((command) => group.apply(command)) && group.offsets()[0];
  expect(offsetAfter(assign(claimOf("a", 2)), commit(claimOf("b", 2), 9))).toBe(9);
  expect(offsetAfter(leave("a"), commit(claimOf("b", 2), 4))).toBe(4);
  expect(offsetAfter(leave("b"), commit(claimOf("", -1), 6))).toBe(6);
  expectRefusal(group, commit(claimOf("", 0)), "unknown_member");
  group.expectNoEffect({ ...commit(claimOf("", -1)), topics: [{ name: "t", id: "OLD", offsets: [[0, 1]] }] }, STALE);
});

test("with a basis, a commit is refused after another, and a deletion of offsets after a new generation", () => {
  const group = stable();
  const [first, second] = [100, 200].map((offset) => group.decide(commit(claimOf("b", 2), offset)));
  expect([group.apply(second), group.slots()[0].setBy]).toEqual([DONE, { arrivalMs: 999 }]);
  group.expectNoEffect(first, LATE);
  const removal = group.decide(reset([0, -1]));
  group.apply(leave("a", "b"));
  group.expectNoEffect(removal, LATE);
});

test("Kafka members keep out HTTP members, resets and deletion, but not the removal of offsets", () => {
  const group = stable();
  expectRefusal(group, join("http"), "mixed");
  const withRemovals = { kind: "reset", topics: [...offsetsInT([0, -1]), ...offsetsInT([0, -1], [0, 0])] };
  for (const command of [withRemovals, { kind: "close" }]) group.expectNoEffect(command, ACTIVE);
  expect(group.apply(reset([0, -1]))).toEqual(DONE);
});

test("HTTP members keep out Kafka members, and commits to their own topics", () => {
  const group = new GroupTranscript(learn("t", 1), join("http", ["u"]));
  const outsider = commit(claimOf("", -1));
  expectRefusal(group, enter("a"), "mixed");
  expectRefusal(group, { ...outsider, topics: [...outsider.topics, { name: "u", id: "U", offsets: [] }] }, "mixed");
  expect([group.apply(outsider), group.offsets()]).toEqual([DONE, [5]]);
});
