import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { verdictOn } from "../../src/groups/apply-offsets.ts";
import { MAX_GROUP_METADATA_LENGTH, MAX_GROUP_PARTITIONS, MAX_MEMBERS } from "../../src/groups/commands.ts";
import { groupMachine } from "../../src/groups/machine.ts";
import { keyOf } from "../../src/groups/state.ts";
import { ACTIVE, DONE, GroupTranscript, join, LATE, learn, leave, reset, STALE } from "../support/group-transcript.js";
import { seededRandom } from "../support/virtual-time.js";

const fenced = (...partitions) => ({
  kind: "fenced",
  lost: partitions.map((partition) => ({ topic: "t", partition })),
});
const subscribe = (memberId, topics) => ({ kind: "subscribe", memberId, topics, sessionTimeoutMs: 7000 });
const release = (memberId, ...held) => ({ kind: "release", memberId, held: held.map((one) => ["t", ...one]) });
const forget = (id = "T") => ({ kind: "forget", name: "t", id });
const CLOSE = { kind: "close" };
const UNOWNED = { epoch: 0, serial: 0, rewoundAt: 0 };

test("a snapshot has the stored shape", () => {
  const classic = {
    generation: 0,
    phase: "stable",
    phaseSinceMs: 0,
    protocolType: "",
    protocol: "",
    leaderId: "",
    members: [],
  };
  const group = new GroupTranscript();
  expect(group.snapshot()).toEqual({ closed: false, epoch: 0, members: [], topics: [], classic });
  group.apply(learn("t", 1, { starts: [[0, 4]] }));
  group.apply(join("a", ["t"], { instanceId: "one" }));
  expect(group.snapshot()).toEqual({
    closed: false,
    epoch: 2,
    members: [{ id: "a", instanceId: "one", topics: ["t"], sessionTimeoutMs: 5000, joinedAtMs: 1000 }],
    topics: [
      { name: "t", id: "T", laneCount: 1, slots: [{ ...UNOWNED, epoch: 2, start: 4, owner: "a", target: "a" }] },
    ],
    classic,
  });
  expect([groupMachine.oldestEntryInUse(group.state), keyOf({ topic: "t", partition: 3 })]).toEqual([undefined, "t/3"]);
});

test("only a basis or a sequence needs level 2", () => {
  const commands = [
    CLOSE,
    { ...CLOSE, basis: undefined },
    { kind: "commit" },
    { kind: "leave", sequence: 1 },
    { ...CLOSE, basis: {} },
    { kind: "commit", sequence: 0 },
  ];
  expect([groupMachine.level, commands.map(groupMachine.levelOf)]).toEqual([7, [1, 1, 1, 1, 2, 2]]);
});

describe("topics", () => {
  test("gain partitions and never lose them, and only a partition without a position takes a start", () => {
    const group = new GroupTranscript(learn("t", 3, { starts: [[0, 5]] }), reset([1, 0]));
    expect(group.apply(learn("t", 4, { starts: upTo(5).map((partition) => [partition, 9]) }))).toEqual(DONE);
    group.apply(learn("t", 1));
    expect(group.slots().map(({ start }) => start)).toEqual([5, undefined, 9, 9]);
  });

  test("are replaced, afresh, only by a command that names the old id", () => {
    const group = new GroupTranscript(learn("t", 2), reset([0, 5]));
    for (const replaces of [null, "other"]) group.expectNoEffect(learn("t", 1, { id: "NEW", replaces }), STALE);
    group.expectNoEffect(learn("u", 1, { replaces: "T" }), STALE);
    expect(group.apply(learn("t", 1, { id: "NEW", replaces: "T", laneCount: 3 }))).toEqual(DONE);
    expect(group.snapshot().topics).toEqual([{ name: "t", id: "NEW", laneCount: 3, slots: [UNOWNED] }]);
  });

  test("are forgotten by id, once no member subscribes to them or owns a partition", () => {
    const group = new GroupTranscript(learn("t", 2), join("a"), join("b", ["u"]), join("c"));
    group.expectNoEffect(forget("other"), STALE);
    group.expectNoEffect(forget(), ACTIVE);
    group.apply(leave("c"));
    group.apply(subscribe("a", []));
    group.apply(release("a", [0, 2]));
    group.expectNoEffect(forget(), ACTIVE);
    group.apply(release("a", [1, 2]));
    expect([group.apply(forget()), group.snapshot().topics]).toEqual([DONE, []]);
    group.expectNoEffect(forget(), STALE);
  });

  test("have at most 20,000 partitions between them", () => {
    const group = new GroupTranscript();
    const commands = [learn("t", MAX_GROUP_PARTITIONS - 2), learn("u", 3), learn("u", 1), learn("u", 2), learn("u", 3)];
    const full = { kind: "full", of: "partitions" };
    expect(commands.map((command) => group.applyUnchecked(command))).toEqual([DONE, full, DONE, DONE, full]);
  });

  test("skip only positions that are below the earliest offset", () => {
    const group = new GroupTranscript(learn("t", 4), reset([0, 4], [1, 5]));
    const skip = {
      kind: "skip",
      name: "t",
      id: "T",
      skips: [
        [0, 5, 9],
        [1, 5, 9],
        [2, 1, 9],
        [3, 0, 9],
        [4, 5, 9],
      ],
    };
    group.expectNoEffect({ ...skip, id: "other" }, STALE);
    group.expectNoEffect({ ...skip, name: "u" }, STALE);
    expect([group.apply(skip), group.slots().map(({ start }) => start)]).toEqual([DONE, [9, undefined, 9, undefined]]);
    group.expectNoEffect({ ...skip, skips: [[0, 6, 20]] }, DONE);
  });
});

describe("members", () => {
  test("get a partition only when its owner releases it, at the epoch of its ownership", () => {
    const group = new GroupTranscript(learn("t", 2), join("a"), join("b"));
    expect(group.owners()).toBe("a a>b");
    for (const command of [release("a", [0, 2]), release("a", [1, 1]), release("b", [1, 2]), release("a", [2, 2])])
      group.expectNoEffect(command, DONE, ["epoch"]);
    group.expectNoEffect({ ...release("a"), held: [["u", 0, 2]] }, DONE, ["epoch"]);
    expect([group.apply(release("a", [1, 2])), group.owners()]).toEqual([DONE, "a b"]);
    expect(group.slots().map(({ epoch }) => epoch)).toEqual([2, 9]);
  });

  test("hand over at once when they leave, and leaving again changes nothing", () => {
    const group = new GroupTranscript(learn("t", 2), join("a"), join("b"));
    expect([group.apply(leave("a", "stranger")), group.owners()]).toEqual([DONE, "b b"]);
    group.expectNoEffect(leave("a"), DONE);
    expect([group.apply(leave("b")), group.owners()]).toEqual([DONE, "- -"]);
  });

  test("change their subscription", () => {
    const group = new GroupTranscript(learn("t", 1), learn("u", 1), join("a"));
    group.expectNoEffect(subscribe("stranger", ["u"]), fenced());
    expect([group.apply(subscribe("a", ["u"])), group.owners(), group.owners("u")]).toEqual([DONE, "a>-", "a"]);
    expect(group.snapshot().members).toEqual([{ id: "a", topics: ["u"], sessionTimeoutMs: 7000, joinedAtMs: 1000 }]);
    expect([group.apply(subscribe("a", ["t"])), group.owners()]).toEqual([DONE, "a"]);
  });

  test("take over the partitions of the one with their instance id, but not back from it", () => {
    const group = new GroupTranscript(learn("t", 3), join("a", ["t"], { instanceId: "one" }), join("b"), join("c"));
    expect(group.owners()).toBe("a a>c a>b");
    expect([group.apply(join("d", ["t"], { instanceId: "one" })), group.owners()]).toEqual([DONE, "d c b"]);
    group.expectNoEffect(join("e", ["t"], { instanceId: "one", follows: "a" }), fenced());
  });

  test("keep the place of the one that they replace, even when another would be the lightest", () => {
    const group = new GroupTranscript(learn("t", 1), join("a", ["t"], { instanceId: "one" }), join("b"));
    expect([group.apply(join("c", ["t"], { instanceId: "one" })), group.owners()]).toEqual([DONE, "c"]);
  });

  test("replace the one that follows the same member", () => {
    const group = new GroupTranscript(join("b", [], { follows: "a" }), join("c", [], { follows: "x" }));
    expect(group.apply(join("d", [], { follows: "a" }))).toEqual(DONE);
    expect([...group.state.members.keys()]).toEqual(["c", "d"]);
  });

  test("are at most 1,000, but one of them can be replaced", () => {
    const group = new GroupTranscript();
    for (const id of upTo(MAX_MEMBERS - 1).map(String)) group.state.members.set(id, join(id, []).member);
    const commands = [join("last", [], { instanceId: "one" }), join("more"), join("again", [], { instanceId: "one" })];
    expect(commands.map((command) => group.applyUnchecked(command))).toEqual([
      DONE,
      { kind: "full", of: "members" },
      DONE,
    ]);
  });
});

describe("assignment", () => {
  const targetsIn = (group, name) =>
    group
      .slots(name)
      .map(({ target }) => target)
      .join("");

  test("gives a tie to the member that joined first", () => {
    expect(new GroupTranscript(join("a"), join("b"), join("c"), learn("t", 5)).owners()).toBe("a b c a b");
  });

  test("spreads each topic where the totals allow it", () => {
    const both = ["t", "u"];
    const group = new GroupTranscript(learn("t", 2), learn("u", 2), join("a", both), join("b", both));
    expect([group.owners("t"), group.owners("u")]).toEqual(["a a>b", "a a>b"]);
    const later = new GroupTranscript(join("a", both), join("b", both), learn("t", 1), learn("u", 3));
    expect([later.owners("t"), later.owners("u")]).toEqual(["a", "b a b"]);
  });

  test("places first the topics that have the fewest readers", () => {
    const both = ["t", "u"];
    const group = new GroupTranscript(learn("t", 1), learn("u", 1), join("x", both), join("a", both), join("b", ["t"]));
    group.apply(subscribe("x", []));
    expect([targetsIn(group, "t"), targetsIn(group, "u")]).toEqual(["b", "a"]);
  });

  test("moves what a member has only been promised before what it owns", () => {
    const group = new GroupTranscript(learn("t", 6), join("a"), join("b"), release("a", [5, 2]), join("c"));
    expect(group.owners()).toBe("a a a>c a>b a>c b");
  });

  test("leaves a partition with its owner when the member that it was meant for goes", () => {
    const group = new GroupTranscript(learn("t", 3), join("a"), join("b"), join("c"), leave("b"));
    expect(group.owners()).toBe("a a>c a");
  });

  test("makes the same choices for ever, since they are part of the stored format", () => {
    const random = seededRandom(1);
    const some = (values) => values.filter(() => random() < 0.6);
    const group = new GroupTranscript();
    const topics = ["t", "u", "v"];
    const seen = createHash("sha256");
    for (const step of upTo(600)) {
      const [id, name] = ["abcdef"[Math.floor(6 * random())], topics[step % 3]];
      const held = group.state.topics.get(name)?.slots.map(({ epoch }, partition) => [name, partition, epoch]) ?? [];
      const choices = [
        learn(name, 1 + Math.floor((random() * step) / 50)),
        group.state.members.has(id) ? leave(id) : join(id, some(topics)),
        subscribe(id, some(topics)),
        { ...release(id), held: some(held) },
      ];
      group.applyUnchecked(choices[Math.floor(4 * random())]);
      seen.update(
        Array.from(group.state.topics.values(), ({ slots }) =>
          slots.map(({ owner, target }) => [owner, target]),
        ).join(),
      );
    }
    expect(seen.digest("hex").slice(0, 16)).toBe("bcd77106f7ae211d");
  });
});

describe("a member's commit", () => {
  const commit = (serial, offset, rewind = 0, sequence) => ({
    kind: "commit",
    memberId: "a",
    serial,
    sequence,
    offsets: [["t", 0, 2, offset, rewind]],
  });
  const owning = () => new GroupTranscript(learn("t", 2, { starts: [[0, 3]] }), join("a"));
  /** Each step is a command, and the offset, serial, rewoundAt and sequence that the slot then has. */
  function expectSteps(...steps) {
    const group = owning();
    const found = steps.map(([command]) => {
      expect(group.apply(command)).toEqual(DONE);
      const [{ committed, serial, rewoundAt, sequence }] = group.slots();
      return [command, [committed?.offset, serial, rewoundAt, sequence].join(" ").trim()];
    });
    expect(found).toEqual(steps);
  }

  test("stores the offset, its metadata and the time, and removes the start", () => {
    const group = owning();
    group.at(2000).apply({
      ...commit(1),
      offsets: [
        ["t", 0, 2, 3, 0, "note"],
        ["t", 1, 2, 0, 0],
      ],
    });
    const held = { epoch: 2, serial: 1, rewoundAt: 0, owner: "a", target: "a" };
    expect(group.slots()).toEqual([
      { ...held, committed: { offset: 3, metadata: "note", timeMs: 2000 } },
      { ...held, committed: { offset: 0, timeMs: 2000 } },
    ]);
  });

  test("stores nothing unless the member owns every partition at that epoch", () => {
    const group = owning();
    group.expectNoEffect(
      {
        ...commit(1),
        offsets: [
          ["t", 0, 2, 5, 0],
          ["t", 1, 1, 5, 0],
          ["t", 2, 2, 5, 0],
        ],
      },
      fenced(1, 2),
    );
    group.expectNoEffect({ ...commit(1, 5), memberId: "b" }, fenced(0));
    group.expectNoEffect({ ...commit(1), memberId: "b", offsets: [] }, fenced());
  });

  test("goes back only for a rewind that is newer than every commit, and not on for one from before that", () =>
    expectSteps(
      [commit(1, 2), "0 0"],
      [commit(2, 6), "6 2 0"],
      [commit(3, 5), "6 2 0"],
      [commit(1, 7), "7 2 0"],
      [commit(3, 1, 2), "7 2 0"],
      [commit(4, 1, 3), "1 4 3"],
      [commit(2, 9), "1 4 3"],
      [commit(3, 2, 3), "2 4 3"],
    ));

  test("at level 2 is ordered by its cursor, and then by its sequence", () =>
    expectSteps(
      [commit(1, 5, 1, 50), "5 51 51 50"],
      [commit(1, 9, 1, 49), "5 51 51 50"],
      [commit(1, 4, 1, 50), "5 51 51 50"],
      [commit(1, 6, 1, 50), "6 51 51 50"],
      [commit(1, 4, 1, 51), "4 52 52 51"],
      [commit(1, 7, 0, 0), "4 52 52 51"],
      [commit(1, 7, 0, 51), "7 52 52 51"],
      [commit(2, 8, 0, 0), "8 2 1 0"],
      [commit(1, 4, 1, 52), "8 2 1 0"],
      [commit(3, 2, 3, 0), "2 3 3 0"],
      [commit(2, 9, 0, 0), "2 3 3 0"],
      [commit(3, 1, 3, 9), "1 12 12 9"],
      [commit(4, 0, 4, 1), "0 5 5 1"],
    ));

  test("is compared by sums with a commit of the other level", () =>
    expectSteps(
      [commit(51, 5, 51), "5 51 51"],
      [commit(2, 6, 0, 0), "5 51 51"],
      [commit(1, 4, 1, 50), "5 51 51"],
      [commit(1, 4, 1, 51), "4 52 52 51"],
      [commit(51, 9, 51), "4 52 52 51"],
      [commit(53, 2, 53), "2 53 53"],
    ));

  test("has a verdict that says why it would be ignored", () => {
    const slot = { start: 5, serial: 13, rewoundAt: 12, sequence: 10 };
    const verdicts = [
      [4, 0, 4, 4],
      [3, 0, 4, 0],
      [1, 0, 5, 0],
      [3, 9, 5, 3],
      [2, 9, 5, 2],
      [3, 10, 5, 0],
    ].map(([serial, sequence, offset, rewind]) => verdictOn(slot, { serial, sequence }, offset, rewind));
    expect(verdicts).toEqual(["rewind", "behind", "superseded", "superseded", "advance", "advance"]);
  });

  test("means nothing to the next owner's order", () => {
    const group = owning();
    for (const command of [commit(7, 5, 7, 50), join("b"), leave("a")]) group.apply(command);
    expect(group.slots()[0]).toEqual({
      ...UNOWNED,
      epoch: 4,
      owner: "b",
      target: "b",
      committed: { offset: 5, timeMs: 1000 },
    });
  });

  test("and a reset keep the group's metadata within its limit", () => {
    const group = new GroupTranscript(learn("u", 2), join("a"), learn("t", 1));
    const inU = (partition, length) => ({
      kind: "reset",
      topics: [{ name: "u", id: "U", offsets: [[partition, 1, "x".repeat(length)]] }],
    });
    const inT = (...metadata) => ({ ...commit(1), offsets: [["t", 0, 3, 5, 0, ...metadata]] });
    const full = { kind: "full", of: "metadata" };
    group.state.topics.get("u").slots[0].committed = { offset: 1, metadata: { length: MAX_GROUP_METADATA_LENGTH - 3 } };
    const commands = [inT("abcd"), inT("ab"), inU(1, 2), inU(1, 1), inT("abc"), inT("cd"), inT(), inU(1, 3), inT()];
    expect(commands.map((command) => group.applyUnchecked(command))).toEqual([
      full,
      DONE,
      full,
      DONE,
      full,
      DONE,
      DONE,
      DONE,
      DONE,
    ]);
  });
});

describe("a reset", () => {
  test("sets and removes offsets, and their starts", () => {
    const group = new GroupTranscript(learn("t", 2, { starts: [[0, 3]] }), reset([1, 5]), join("a", ["u"]));
    expect(group.at(2000).apply(reset([0, 0, "note"], [1, -1]))).toEqual(DONE);
    expect(group.slots()).toEqual([{ ...UNOWNED, committed: { offset: 0, metadata: "note", timeMs: 2000 } }, UNOWNED]);
  });

  test("stores nothing if any of its topics is in use, replaced or too small", () => {
    const group = new GroupTranscript(learn("t", 1));
    const beside = (topic) => ({ kind: "reset", topics: [...reset([0, 5]).topics, { offsets: [[0, 5]], ...topic }] });
    for (const command of [reset([0, 5], [1, 5]), beside({ name: "t", id: "OLD" }), beside({ name: "u", id: "U" })])
      group.expectNoEffect(command, STALE);
    group.apply(join("a", ["u"]));
    group.expectNoEffect(beside({ name: "u", id: "U" }), ACTIVE);
  });
});

test("a group without members is closed for good", () => {
  const group = new GroupTranscript(learn("t", 1), join("a"));
  group.expectNoEffect(CLOSE, ACTIVE);
  group.apply(leave("a"));
  expect([groupMachine.finalOutcome(group.state), group.apply(CLOSE)]).toEqual([undefined, DONE]);
  expect(group.snapshot()).toEqual({ ...new GroupTranscript().snapshot(), closed: true });
  group.expectNoEffect(join("b"), { kind: "closed" });
  expect(groupMachine.finalOutcome(group.state)).toEqual({ kind: "closed" });
});

describe("a command with a basis", () => {
  const asOne = (id) => join(id, [], { instanceId: "one" });
  const started = () => new GroupTranscript(learn("t", 2), reset([0, 1]));

  test.each([
    ["a reset", [], reset([0, 5]), [reset([1, 7])], reset([0, 2])],
    ["a reset", [], reset([0, 5]), [learn("t", 3)], reset([0, 1])],
    ["a static join", [asOne("a")], asOne("b"), [join("x", [])], asOne("c")],
    ["a first static join", [], asOne("b"), [join("x", [], { instanceId: "two" })], asOne("c")],
    ["a rejoin", [], join("b", [], { follows: "a" }), [join("x", [])], join("c", [], { follows: "a" })],
    ["a subscription", [asOne("a")], subscribe("a", ["u"]), [join("x", [])], subscribe("a", [])],
    ["a deletion", [], CLOSE, [leave("stranger")], reset([1, 0])],
    ["a deletion", [], CLOSE, [], learn("t", 2)],
  ])("is refused once what it names has changed, and not before: %s", (_, before, command, unrelated, related) => {
    const [quiet, changed] = [started(), started()];
    for (const group of [quiet, changed]) for (const one of before) group.apply(one);
    const decided = quiet.decide(command);
    for (const one of unrelated) quiet.at(2000).apply(one);
    expect(quiet.apply(decided)).toEqual(DONE);
    changed.at(2000).apply(related);
    changed.expectNoEffect(decided, LATE);
  });

  test("leaves its arrival with what it changes, until a command without one changes that", () => {
    const group = started();
    const arrival = { arrivalMs: 7, connectionId: "c" };
    const arrivals = () => [group.slots()[0].setBy, group.snapshot().members[0]?.setBy];
    for (const command of [reset([0, -1]), asOne("a")]) group.apply(group.decide(command, arrival));
    expect(arrivals()).toEqual([arrival, arrival]);
    group.apply(group.decide(subscribe("a", [])));
    expect(arrivals()).toEqual([arrival, { arrivalMs: 999 }]);
    for (const command of [reset([0, 1]), subscribe("a", [])]) group.apply(command);
    expect(arrivals()).toEqual([undefined, undefined]);
  });

  test("is refused for a free instance id once a member with a later arrival has gone", () => {
    const group = started();
    const decided = group.decide(asOne("late"));
    const departed = [
      [join("a", []), 9],
      [asOne("b"), 7],
      [asOne("c"), 5],
      [asOne("d"), 8],
    ].map(([command, arrivalMs]) => {
      group.apply(group.decide(command, { arrivalMs }));
      group.apply(leave(command.member.id));
      return group.state.departedArrivalMs;
    });
    expect(departed).toEqual([undefined, 7, 7, 8]);
    group.expectNoEffect(decided, LATE);
  });

  test("has the fingerprint that the stored format gives it", () => {
    const digest = createHash("sha256").update("[[0],[1,1000,null,null]]").digest("hex");
    expect(started().decide(reset([0, 5])).basis.fingerprint).toBe(digest.slice(0, 16));
  });
});
