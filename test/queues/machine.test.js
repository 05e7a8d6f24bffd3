import { describe, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { MAX_IN_FLIGHT, MAX_SOURCES } from "../../src/queues/commands.ts";
import { queueMachine, settingsFingerprint } from "../../src/queues/machine.ts";
import { compare, NEVER, sortKeyOf } from "../../src/queues/spans.ts";
import { hasRedriveToScan, spillsOf } from "../../src/queues/state.ts";
import {
  configure,
  DONE,
  found,
  QueueTranscript,
  REFUSED,
  scan,
  SETTINGS,
  settle,
  sourceNamed,
  receive,
} from "../support/queue-transcript.js";

const [CLOSE, TICK, LATE] = [{ kind: "close" }, { kind: "tick" }, { kind: "late" }];
const SETTLED = { kind: "done", stale: [] };
const follow = (name, until, id) => ({ kind: "follow", source: sourceNamed(name, id), until });
const withFound = (...spans) => new QueueTranscript(configure(), scan(spans));
/** Its messages are in flight until 1500, under serials from 2. */
const withInFlight = (count, settings) => new QueueTranscript(configure(settings), scan([found(0, count)]), receive());

describe("a queue", () => {
  test("has a snapshot in the stored shape", () => {
    const lines = [9, 8, 7, 6, 5, 4, 3, 2, 1, 0].flatMap((priority) =>
      [true, false].map((isTimed) => ({ priority, isTimed, hot: [], spills: [] })),
    );
    const totals = { acknowledged: 0, expired: 0, lost: 0, dead: 0, redriven: 0 };
    const empty = {
      closed: false,
      sources: [],
      lines,
      holds: [],
      nextLapseMs: NEVER,
      serial: 0,
      revision: 0,
      dying: [],
      planNumber: 0,
      totals,
    };
    const queue = new QueueTranscript();
    expect(queue.snapshot()).toEqual(empty);
    queue.apply(configure({}, { from: { 4: 5 }, ends: { 4: 6 } }));
    queue.apply(scan([found(5, 3, { expiresMs: 9000 })], { partition: 4 }));
    const message = {
      source: 1,
      partition: 4,
      offset: 5,
      expiresMs: 9000,
      sizeBytes: 10,
      priority: 0,
      attempts: 1,
      serial: 2,
      untilMs: 1500,
    };
    expect(queue.apply(receive(1))).toEqual({ kind: "done", received: [message] });
    expect(queue.snapshot()).toEqual({
      ...empty,
      settings: SETTINGS,
      sources: [{ ...sourceNamed("t"), number: 1, scanned: { 4: 8 }, starts: {}, wholeFrom: { 4: 6 } }],
      lines: lines.with(19, { ...lines[19], hot: [[2, 2, 1, 4, 6, 2, 9000, 0, 10]] }),
      holds: [message],
      nextLapseMs: 1500,
      serial: 2,
    });
    expect(queueMachine.oldestEntryInUse(queue.state)).toBeUndefined();
  });

  test("accepts nothing until it is configured, and then never another topic", () => {
    const queue = new QueueTranscript();
    for (const command of [receive(), CLOSE]) queue.expectNoEffect(command, REFUSED);
    expect(queue.apply(configure())).toEqual({ kind: "created" });
    queue.expectNoEffect(configure({ topic: "u" }), REFUSED);
    expect(queue.apply(configure({ maxAttempts: 9 }, { from: { 0: 5 } }))).toEqual(DONE);
    expect([queue.state.settings.maxAttempts, queue.state.sources.map(({ scanned }) => scanned)]).toEqual([9, [{}]]);
  });

  test("is closed for good, once its dead letters are written", () => {
    const queue = withInFlight(2);
    queue.apply(settle("reject", [2]));
    queue.expectNoEffect(CLOSE, REFUSED);
    queue.apply({ kind: "buried", planNumber: 0, count: 1 });
    expect([queueMachine.finalOutcome(queue.state), queue.apply(CLOSE)]).toEqual([undefined, DONE]);
    expect(queue.snapshot()).toEqual({ ...new QueueTranscript().snapshot(), closed: true, settings: SETTINGS });
    queue.expectNoEffect(configure(), { kind: "closed" });
    expect(queueMachine.finalOutcome(queue.state)).toEqual({ kind: "closed" });
  });

  test("is not changed or closed on a basis from before it was last configured", () => {
    const queue = new QueueTranscript();
    const decide = (command, arrivalMs) => ({
      ...command,
      basis: { arrivalMs, fingerprint: settingsFingerprint(queue.state) },
    });
    const rival = decide(configure({ maxAttempts: 1 }), 1);
    queue.apply(decide(configure(), 2));
    expect(queue.state.configuredAtMs).toBe(2);
    queue.expectNoEffect(rival, LATE);
    const [change, same, close] = [configure({ maxAttempts: 1 }), configure(), CLOSE].map((command) =>
      decide(command, 3),
    );
    expect([queue.apply(decide(configure(), 4)), queue.state.configuredAtMs]).toEqual([DONE, 4]);
    for (const command of [change, close]) queue.expectNoEffect(command, LATE);
    queue.expectNoEffect(same, DONE);
    expect([queue.apply(configure()), queue.state.configuredAtMs, queue.apply(decide(CLOSE, 5))]).toEqual([
      DONE,
      undefined,
      DONE,
    ]);
    expect([queueMachine.level, [CLOSE, { ...CLOSE, basis: undefined }, close].map(queueMachine.levelOf)]).toEqual([
      9,
      [1, 1, 2],
    ]);
  });
});

describe("a source", () => {
  test("is followed under a new number once its predecessor is forgotten, whose messages are lost", () => {
    const queue = withFound(found(0, 3));
    queue.apply(receive(1));
    queue.expectNoEffect(follow("t"), DONE);
    queue.expectNoEffect(follow("t", undefined, "NEW"), REFUSED);
    queue.expectNoEffect({ kind: "forget", source: 9 }, DONE);
    expect(queue.apply({ kind: "forget", source: 1 })).toEqual({ ...DONE, lost: 2 });
    queue.expectNoEffect(scan([found(3, 1)]), REFUSED);
    expect([queue.apply(settle("release", [2])), queue.totals()]).toEqual([{ ...SETTLED, lost: 1 }, { lost: 3 }]);
    expect(queue.apply(follow("t", undefined, "NEW"))).toEqual(DONE);
    expect(queue.state.sources).toEqual([{ ...sourceNamed("t", "NEW"), number: 3, scanned: {}, starts: {} }]);
  });

  test("of dead letters is scanned up to bounds that only rise, and its gaps are no loss", () => {
    const queue = new QueueTranscript(configure(), follow("dead", { 0: 5, 1: 2 }));
    expect(queue.apply(follow("dead", { 0: 9, 1: 1 }))).toEqual(DONE);
    expect([queue.state.sources[1].until, queue.state.sources.map(hasRedriveToScan)]).toEqual([
      { 0: 9, 1: 2 },
      [false, true],
    ]);
    for (const count of [1, 2]) queue.apply(scan([found(7, count)], { source: 2, start: 3 }));
    expect([queue.waiting(), queue.totals(), hasRedriveToScan(queue.state.sources[1])]).toEqual([
      "7+1 8+1",
      { redriven: 2 },
      true,
    ]);
    queue.apply(scan([], { source: 2, partition: 1, through: 2 }));
    expect(hasRedriveToScan(queue.state.sources[1])).toBe(false);
  });

  test("of dead letters is one of at most 16, which does not keep out the queue's own", () => {
    const queue = new QueueTranscript(configure());
    for (const index of upTo(MAX_SOURCES)) expect(queue.applyUnchecked(follow(`d${index}`, {}))).toEqual(DONE);
    queue.expectNoEffect(follow("more", {}), REFUSED);
    expect([follow("d0", { 0: 1 }), { kind: "forget", source: 1 }, follow("t")].map((one) => queue.apply(one))).toEqual(
      [DONE, DONE, DONE],
    );
  });
});

describe("a scan", () => {
  test("adds only what earlier ones have not", () => {
    const queue = withFound(found(0, 3));
    queue.expectNoEffect(scan([found(0, 2)]), DONE);
    expect([queue.apply(scan([found(0, 1), found(1, 4)])), queue.waiting()]).toEqual([DONE, "0+3 3+2"]);
  });

  test("counts as lost what was removed before it, within it, and under waiting messages", () => {
    const queue = withFound(found(0, 4));
    expect([queue.apply(scan([], { start: 1, through: 4 })), queue.waiting()]).toEqual([{ ...DONE, lost: 1 }, "1+3"]);
    expect(queue.apply(scan([found(7, 1), found(10, 2)], { start: 6, through: 13 }))).toEqual({
      ...DONE,
      lost: 3 + 2 + 4,
    });
    queue.expectNoEffect(scan([], { start: 2, through: 4 }), DONE);
    expect([queue.waiting(), queue.state.sources[0].starts]).toEqual(["7+1 10+2", { 0: 6 }]);
  });

  test("does not count a gap that may be older than the queue", () => {
    const queue = new QueueTranscript(configure({}, { ends: { 0: 5 } }));
    expect(queue.apply(scan([found(1, 1), found(4, 2), found(7, 1)]))).toEqual({ ...DONE, lost: 1 });
  });

  test("drops what has expired, or will have by the time that it is due", () => {
    const times = [
      { expiresMs: 1000 },
      { expiresMs: 1001 },
      { dueMs: 2000, expiresMs: 2000 },
      { dueMs: 2000, expiresMs: 2001 },
    ];
    const queue = withFound(...times.map((fields, index) => found(2 * index, 2, fields)));
    expect([queue.waiting(), queue.totals()]).toEqual(["6+2@2000 2+2", { expired: 4 }]);
    queue.at(1001).expectNoEffect(scan([], { through: 8 }), DONE);
    expect([queue.apply(TICK), queue.waiting(), queue.totals()]).toEqual([DONE, "6+2@2000", { expired: 6 }]);
  });

  test("does not take a plain message's rank for a time", () => {
    const queue = new QueueTranscript(configure());
    queue.entryNumber = 5000;
    queue.apply(scan([found(0, 1, { expiresMs: 2000 })]));
    expect(queue.receive()).toEqual([0]);
  });
});

describe("a receive", () => {
  test("goes by priority, then returns what is due in order of time, then the rest", () => {
    const fields = [{}, { dueMs: 1000 }, { dueMs: 900 }, { dueMs: 1001 }, { priority: 9 }, { priority: 4, dueMs: 950 }];
    const queue = withFound(...fields.map((one, offset) => found(offset, 1, one)));
    expect([queue.receive(), queue.at(1001).receive(), queue.waiting()]).toEqual([[4, 5, 2, 1, 0], [3], ""]);
  });

  test("keeps to its count and its bytes, but always gets one", () => {
    const queue = withFound(found(0, 9));
    const receives = [[2], [9, { maxBytes: 0 }], [9, { maxBytes: 20 }], [9, { maxBytes: 19 }]];
    expect([receives.map((args) => queue.receive(...args)), queue.waiting()]).toEqual([
      [[0, 1], [2], [3, 4], [5]],
      "6+3",
    ]);
    expect(queue.apply(receive(1, { maxBytes: 0 })).kind).toBe("done");
  });

  test("passes over what has expired", () => {
    const queue = withFound(found(0, 2, { expiresMs: 1100 }), found(2, 1));
    expect([queue.at(1100).receive(), queue.totals()]).toEqual([[2], { expired: 2 }]);
  });

  test("leaves at most 20,000 in flight or awaiting dead-lettering", () => {
    const queue = withFound(found(0, 9));
    const countOf = (maxMessages) => queue.applyUnchecked(receive(maxMessages)).received.length;
    queue.state.awaitingDeadLetter.length = MAX_IN_FLIGHT - 5;
    expect([countOf(3), countOf(9), countOf(9)]).toEqual([3, 2, 0]);
  });
});

describe("a message in flight", () => {
  test("is settled once", () => {
    const queue = withInFlight(3);
    expect(queue.apply(settle("ack", [2, 9, 2]))).toEqual({ kind: "done", stale: [9, 2] });
    expect(queue.apply(settle("lose", [3]))).toEqual({ ...SETTLED, lost: 1 });
    expect([queue.totals(), [...queue.state.inFlight.keys()]]).toEqual([{ acknowledged: 1, lost: 1 }, [4]]);
  });

  test("that is released comes back after a backoff that doubles up to its cap, and is dead after its last attempt", () => {
    const queue = withInFlight(1, { maxAttempts: 4, maxBackoffMs: 300 });
    const waits = [2, 3, 4, 5].map((serial) => {
      queue.apply(settle("release", [serial]));
      const waiting = queue.waiting();
      queue.at(1000 * serial).receive();
      return waiting;
    });
    expect([waits, queue.totals()]).toEqual([["0+1@1100", "0+1@2200", "0+1@3300", ""], { dead: 1 }]);
    expect(queue.state.awaitingDeadLetter).toMatchObject([{ serial: 5, attempts: 4, reason: "released" }]);
  });

  test("that is released with a delay, or returned, keeps its priority, and only the first costs an attempt", () => {
    const queue = withFound(found(0, 3, { priority: 5 }), found(3, 1, { priority: 4 }));
    queue.receive(3);
    for (const command of [
      settle("release", [2], { delayMs: 7 }),
      settle("release", [3], { delayMs: 0 }),
      settle("return", [4]),
    ])
      queue.apply(command);
    expect(queue.waiting()).toBe("2+1@0 1+1@1000 0+1@1007 3+1");
    expect(queue.apply(receive()).received.map(({ attempts }) => attempts)).toEqual([1, 2, 1]);
  });

  test("ends at its time, before the command of that entry, and its backoff counts from then", () => {
    const queue = withFound(found(0, 3));
    for (const visibilityTimeoutMs of [700, 200, 900]) queue.receive(1, { visibilityTimeoutMs });
    queue.at(1199).expectNoEffect(TICK, DONE);
    expect(queue.at(1200).apply(settle("ack", [3]))).toEqual({ kind: "done", stale: [3] });
    expect([queue.waiting(), queue.state.nextTimeoutMs]).toEqual(["1+1@1300", 1700]);
    queue.at(5000).apply(TICK);
    expect([queue.waiting(), queue.state.nextTimeoutMs]).toEqual(["1+1@1300 0+1@1800 2+1@2000", NEVER]);
  });

  test("is extended from the entry's time", () => {
    const queue = withInFlight(2);
    const ends = () => [
      queue.state.nextTimeoutMs,
      ...[2, 3].map((serial) => queue.state.inFlight.get(serial)?.untilMs),
    ];
    expect([queue.at(1400).apply(settle("extend", [2])), ends()]).toEqual([SETTLED, [1500, 1900, 1500]]);
    queue.apply(settle("ack", [3]));
    queue.apply(settle("extend", [2], { visibilityTimeoutMs: 300 }));
    expect(ends()).toEqual([1700, 1700, undefined]);
  });

  test("is not shortened on a basis from before it was extended", () => {
    const queue = withInFlight(2);
    const extend = (visibilityTimeoutMs, endsMs = [1500, 1500, 1500]) =>
      settle("extend", [9, 2, 3], { visibilityTimeoutMs, basis: { arrivalMs: 7, endsMs } });
    const extended = { kind: "done", stale: [9] };
    queue.apply(settle("extend", [3], { visibilityTimeoutMs: 900 }));
    for (const command of [extend(899), extend(undefined)]) queue.expectNoEffect(command, LATE);
    expect([queue.apply(extend(900)), queue.apply(extend(100, [0, 1900, 1900]))]).toEqual([extended, extended]);
    expect(queue.state.inFlight.get(3)).toMatchObject({ untilMs: 1100, extendedAtMs: 7 });
    queue.apply(extend(900, [0, 1100, 1100]));
    expect(queue.apply({ ...extend(100), action: "ack" })).toEqual(extended);
  });
});

describe("dead letters", () => {
  test("wait in the order of their deaths, or are only counted if there is no topic for them", () => {
    const [kept, discarded] = ["dead", null].map((deadLetterTopic) =>
      withInFlight(2, { deadLetterTopic, maxAttempts: 1 }),
    );
    for (const queue of [kept, discarded]) {
      queue.apply(settle("reject", [3], { reason: "why" }));
      queue.at(1500).apply(TICK);
      expect(queue.totals()).toEqual({ dead: 2 });
    }
    expect(kept.state.awaitingDeadLetter).toMatchObject([
      { offset: 1, reason: "rejected", detail: "why" },
      { offset: 0, reason: "timed_out" },
    ]);
    expect(discarded.state.awaitingDeadLetter).toEqual([]);
  });

  test("are planned and dropped only under the current plan number", () => {
    const queue = withInFlight(3);
    queue.apply(settle("reject", [2, 3, 4]));
    const plan = { kind: "plan", planNumber: 0, plan: { count: 2, offset: 7 } };
    const buried = { kind: "buried", planNumber: 1, count: 2 };
    queue.expectNoEffect(buried, REFUSED);
    expect([queue.apply(plan), queue.state.plan]).toEqual([DONE, plan.plan]);
    queue.expectNoEffect(plan, REFUSED);
    expect(queue.apply(buried)).toEqual(DONE);
    expect([
      queue.state.plan,
      queue.state.planNumber,
      queue.state.awaitingDeadLetter.map(({ serial }) => serial),
    ]).toEqual([undefined, 2, [4]]);
  });
});

describe("spills", () => {
  const line = 19;
  const placeAt = (offset) => ({ rank: 2, source: 1, partition: 0, offset });
  const rowAt = (offset) => [2, 1, 0, offset, 2, NEVER, 0, 10];
  const spillOf = (key, offset, rowCount) => ({
    key,
    rowCount,
    nextRow: 0,
    head: placeAt(offset),
    lastRank: 2,
    count: 2 * rowCount,
  });
  const spill = (revision, ...args) => ({
    kind: "spill",
    revision,
    line,
    spill: spillOf(...args),
    of: { entryNumber: 2 },
  });
  const load = (key, fromRow, offsets, next) => ({
    kind: "load",
    line,
    key,
    fromRow,
    rows: offsets.map(rowAt),
    head: next && placeAt(next),
  });
  const filled = () => withFound(...[0, 2, 4, 6].map((offset) => found(offset, 2)));

  test("replace the spans from their head on that were there when they were made", () => {
    const queue = filled();
    queue.apply(scan([found(8, 1)]));
    expect([queue.apply(spill(0, "a", 4, 2)), queue.waiting()]).toEqual([DONE, "0+2 2+2 8+1"]);
    expect([queue.state.revision, spillsOf(queue.state)]).toEqual([1, [spillOf("a", 4, 2)]]);
  });

  test("are refused once the revision has been fenced, or some of their messages have been received", () => {
    const queue = filled();
    expect([queue.apply({ kind: "fence", revision: 0 }), queue.state.revision]).toEqual([DONE, 1]);
    queue.expectNoEffect({ kind: "fence", revision: 0 }, DONE);
    queue.expectNoEffect(spill(0, "a", 4, 2), REFUSED);
    queue.receive(5);
    queue.expectNoEffect(spill(1, "a", 4, 2), REFUSED);
  });

  test("stop a receive until they are loaded, a part at a time", () => {
    const queue = withFound(...[0, 2, 4, 6].map((offset) => found(offset, 2, { priority: 1 })), found(8, 1));
    queue.apply({ ...spill(0, "a", 2, 3), line: 17 });
    expect(queue.receive()).toEqual([0, 1]);
    const loadHere = (...args) => ({ ...load(...args), line: 17 });
    for (const command of [loadHere("b", 0, [2], 4), loadHere("a", 1, [4], 6)]) queue.expectNoEffect(command, REFUSED);
    expect(queue.apply(loadHere("a", 0, [2, 4], 6))).toEqual(DONE);
    expect([spillsOf(queue.state), queue.receive()]).toEqual([
      [{ ...spillOf("a", 6, 3), nextRow: 2, count: 2 }],
      [2, 3, 4, 5],
    ]);
    queue.apply(loadHere("a", 2, [6]));
    expect([spillsOf(queue.state), queue.receive()]).toEqual([[], [6, 7, 8]]);
  });

  test("are merged only if none has been loaded from since", () => {
    const queue = filled();
    for (const [revision, key] of [..."abc"].entries()) queue.apply(spill(revision, key, 6 - 2 * revision, 1));
    const merge = (...spills) => ({ ...spill(3, "merged", 4, 2), of: { spills } });
    for (const command of [merge(["a", 0], ["b", 1]), merge(["a", 0], ["gone", 0])])
      queue.expectNoEffect(command, REFUSED);
    const keys = () => spillsOf(queue.state).map(({ key }) => key);
    expect([queue.apply(merge(["a", 0], ["b", 0])), keys(), queue.state.revision]).toEqual([DONE, ["c", "merged"], 4]);
    queue.apply(load("c", 0, [2]));
    expect([keys(), queue.waiting()]).toEqual([["merged"], "0+2 2+2"]);
  });

  test("and spans are ordered by rank, source, partition and offset", () => {
    const places = [
      [1, 2, 2, 2],
      [2, 1, 2, 2],
      [2, 2, 1, 2],
      [2, 2, 2, 1],
      [2, 2, 2, 2],
    ].map(([rank, source, partition, offset]) => ({ rank, source, partition, offset }));
    for (const [left, one] of places.entries())
      expect(places.map((other) => Math.sign(compare(one, other)))).toEqual(
        upTo(5).map((right) => Math.sign(left - right)),
      );
    expect(sortKeyOf({ ...places[0], count: 3 })).toEqual(places[0]);
  });
});
