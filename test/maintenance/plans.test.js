// What maintenance decides to do, given a lane's state and manifest. Nothing here touches storage.
import { describe, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { DAY_MS } from "../../src/base/sizes.ts";
import { emptyLane } from "../../src/lane/state.ts";
import { planExpiry } from "../../src/maintenance/retention.ts";
import { extentOf, joinExtents } from "../../src/maintenance/lane-layout.ts";
import { nextWorkMsOf } from "../../src/maintenance/next-work.ts";
import { expiredTombstonesBelow, planCompaction, withTombstoneTime } from "../../src/maintenance/plan-compaction.ts";
import { planCuts, planMerges } from "../../src/maintenance/plan-merges.ts";
import { areAllInUse, isIdleByHint, idleHintAfter } from "../../src/maintenance/idle-hint.ts";
import { DEFAULT_MAINTENANCE_TUNING } from "../../src/maintenance/tuning.ts";
import { Manifest } from "../../src/segments/manifest.ts";
import { parseSettings } from "../../src/topics/settings.ts";

const NOW = 100_000;
const TUNING = { ...DEFAULT_MAINTENANCE_TUNING, mergeCount: 4, tinySegmentBytes: 50, alwaysCompactBytes: 100 };
const COMPACT = { "cleanup.policy": "compact" };
const settingsOf = (config) =>
  parseSettings(Object.fromEntries(Object.entries(config).map(([name, value]) => [name, `${value}`])));

/** Each segment and then each run holds ten offsets of its partition. `atMs` is its commit, and by default its timestamp. */
function layoutOf({ segments = [], runs = [], starts = {}, cleaning = {}, config = {}, tuning, ...rest }) {
  const state = emptyLane();
  const take = (partition) => {
    if (!state.partitions.has(partition))
      state.partitions.set(partition, { startOffset: starts[partition] ?? 0, endOffset: 0, runs: [] });
    return (state.partitions.get(partition).endOffset += 10) - 10;
  };
  const sealed = segments.map(({ partition = 0, atMs = NOW, ...fields }, index) => {
    const baseOffset = take(partition);
    const times = { firstAppendMs: atMs, lastAppendMs: atMs, maxTimestamp: atMs };
    return {
      partition,
      baseOffset,
      endOffset: baseOffset + 10,
      object: `o${index}`,
      logBytes: 100,
      footerBytes: 0,
      ...times,
      ...fields,
    };
  });
  for (const { atMs = NOW, source = { entryId: "e" }, ...fields } of runs) {
    const [slice, baseOffset] = [{ timeMs: atMs, source, sizeBytes: 100 }, take(0)];
    state.slices.push(slice);
    state.partitions
      .get(0)
      .runs.push({ slice, baseOffset, recordCount: 10, sizeBytes: 100, maxTimestamp: atMs, ...fields });
  }
  const cleanings = Object.entries(cleaning).map(([partition, own]) => [
    +partition,
    { cleanOffset: 0, gapsBelow: 0, tombstones: [], ...own },
  ]);
  const manifest = new Manifest(sealed, new Map(cleanings));
  return {
    state,
    manifest,
    settings: settingsOf(config),
    tuning: { ...TUNING, ...tuning },
    nowMs: NOW,
    agedFromArrivalAfterMs: 0,
    ...rest,
  };
}

const aged = (...agesMs) => agesMs.map((ageMs) => ({ atMs: NOW - ageMs }));
const sized = (...sizes) => sizes.map((logBytes) => ({ logBytes }));
const objectsIn = (plan) => plan && [...plan].join(" ");

describe("retention", () => {
  const SECOND = { "retention.ms": 1000 };
  const future = { atMs: NOW - 2000, maxTimestamp: NOW + DAY_MS };
  test.each([
    ["takes whole segments while they are too old", { segments: aged(1002, 1001, 1000), config: SECOND }, [[0, 20]]],
    ["stops at the first that is not", { segments: aged(1000, 5000), config: SECOND }, []],
    ["counts runs as segments", { segments: aged(2000), runs: aged(1001, 1000), config: SECOND }, [[0, 20]]],
    ["goes by an old timestamp", { runs: [{ maxTimestamp: 5 }], config: SECOND }, [[0, 10]]],
    [
      "goes by the commit of a future record",
      { segments: [future], config: SECOND, agedFromArrivalAfterMs: future.atMs },
      [[0, 10]],
    ],
    [
      "but not of one from before the upgrade",
      { segments: [future], config: SECOND, agedFromArrivalAfterMs: future.atMs + 1 },
      [],
    ],
    ["goes by the commit of a segment with no timestamps", { segments: [{ maxTimestamp: -1 }], config: SECOND }, []],
    ["but not for one whose timestamp is 0", { segments: [{ maxTimestamp: 0 }], config: SECOND }, [[0, 10]]],
    ["passes over what has been removed", { segments: aged(0, 2000), starts: { 0: 10 }, config: SECOND }, [[0, 20]]],
    [
      "keeps at least retention.bytes",
      { segments: sized(100, 100, 100), runs: [{}], config: { "retention.bytes": 200 } },
      [[0, 20]],
    ],
    [
      "takes nothing from a topic that is only compacted",
      { segments: aged(5000), config: { ...SECOND, ...COMPACT } },
      [],
    ],
  ])("%s", (_, given, expected) => expect(planExpiry(layoutOf(given))).toEqual(expected));
});

describe("segments are joined", () => {
  const extent = (logBytes, firstAppendMs, lastAppendMs = firstAppendMs) => ({ logBytes, firstAppendMs, lastAppendMs });
  test.each([
    ["segment.bytes", { "segment.bytes": 5000 }, 5000],
    ["a quarter of retention.bytes", { "retention.bytes": 8000 }, 2000],
    ["1 KiB, however little is kept", { "retention.bytes": 8 }, 1024],
    ["segment.bytes, if nothing expires", { "retention.bytes": 8, "segment.bytes": 5000, ...COMPACT }, 5000],
  ])("up to %s", (_, config, maxBytes) => {
    const join = (bytes) => joinExtents(settingsOf(config), extent(1, 3, 4), extent(bytes - 1, 1, 2));
    expect([join(maxBytes), join(maxBytes + 1)]).toEqual([extent(maxBytes, 1, 4), undefined]);
  });

  test.each([
    ["segment.ms", { "segment.ms": 5000, "retention.ms": 8000 }, 5000],
    ["an eighth of retention.ms", { "segment.ms": 1, "retention.ms": 8000 }, 1000],
    ["a week, if nothing expires", { "segment.ms": 1, "retention.ms": 8000, ...COMPACT }, 7 * DAY_MS],
  ])("across %s", (_, config, maxMs) => {
    const join = (spanMs) => joinExtents(settingsOf(config), extent(1, 10), extent(1, 10 + spanMs));
    expect([extentOf({ ...join(maxMs), other: 1 }), join(maxMs + 1)]).toEqual([extent(2, 10, 10 + maxMs), undefined]);
  });

  test("up to 20,000 aborted transactions", () => {
    const withAborts = (abortCount) => ({ ...extent(1, 1), abortCount });
    const join = (count) => joinExtents(settingsOf({}), withAborts(1), withAborts(count - 1));
    expect([join(20_000).abortCount, join(20_001)]).toEqual([20_000, undefined]);
  });
});

describe("cutting", () => {
  const shared = (object, ...partitions) => partitions.map((partition) => ({ object, partition }));
  test.each([
    ["has nothing to do at the start of a segment", { segments: sized(1, 1) }, undefined],
    ["drops what needs no copying first", { segments: sized(1, 1, 1), starts: { 0: 25 } }, "o0 o1"],
    ["rewrites a segment that is partly removed", { segments: sized(1, 1), starts: { 0: 5 } }, "o0"],
    [
      "copies an object that another partition still needs",
      { segments: [...shared("s", 0, 1), { partition: 2 }], starts: { 0: 10, 2: 10 } },
      "o2",
    ],
    [
      "works round damage",
      { segments: [{}, { partition: 1 }], starts: { 0: 5, 1: 5 }, damaged: new Set(["o0"]) },
      "o1",
    ],
    [
      "drops a damaged segment that is wholly removed",
      { segments: [{}], starts: { 0: 10 }, damaged: new Set(["o0"]) },
      "o0",
    ],
    [
      "copies about maxSwapBytes, counting each object once and only what is kept",
      {
        segments: [...shared("s", 0, 1, 2), ...[3, 4].map((partition) => ({ partition }))],
        starts: { 0: 10, 1: 5, 3: 5, 4: 5 },
        tuning: { maxSwapBytes: 300 },
      },
      "s o3",
    ],
  ])("%s", (_, given, expected) => expect(objectsIn(planCuts(layoutOf(given)))).toBe(expected));
});

describe("merging", () => {
  const inTurn = (...sizes) => sizes.map((logBytes, partition) => ({ logBytes, partition }));
  test.each([
    ["waits for mergeCount segments", { segments: sized(100, 100, 100) }, undefined],
    ["takes them if the largest doubles", { segments: sized(300, 100, 100, 100) }, "o0 o1 o2 o3"],
    ["but not otherwise", { segments: sized(301, 100, 100, 100) }, undefined],
    ["passes over a large one", { segments: sized(9000, 100, 100, 100, 100) }, "o1 o2 o3 o4"],
    [
      "takes a tiny result whatever it grows by",
      { segments: sized(46, 1, 1, 1).map((one) => ({ ...one, footerBytes: 50 })) },
      "o0 o1 o2 o3",
    ],
    [
      "but not one that is just too large",
      { segments: sized(47, 1, 1, 1).map((one) => ({ ...one, footerBytes: 50 })) },
      undefined,
    ],
    [
      "needs a growth of four at most",
      { segments: sized(300, ...Array(9).fill(100)), tuning: { mergeCount: 10 } },
      upTo(10)
        .map((one) => `o${one}`)
        .join(" "),
    ],
    [
      "stops at segment.bytes",
      { segments: sized(300, 300, 300, 300, 300), config: { "segment.bytes": 1200 } },
      "o0 o1 o2 o3",
    ],
    ["gathers small objects of different partitions", { segments: inTurn(49, 49, 50, 49, 49) }, "o0 o1 o3 o4"],
    ["once there are mergeCount of them", { segments: inTurn(49, 49, 50, 49) }, undefined],
    ["works round damage", { segments: sized(100, 100, 100, 100), damaged: new Set(["o2"]) }, undefined],
  ])("%s", (_, given, expected) => expect(objectsIn(planMerges(layoutOf(given)))).toBe(expected));

  test("looks at eight times mergeCount segments at once", () => {
    const plans = [sized(...Array(40).fill(100)), inTurn(...Array(40).fill(1))].map((segments) =>
      planMerges(layoutOf({ segments, tuning: { maxSwapBytes: 1 } })),
    );
    expect(plans.map(({ size }) => size)).toEqual([32, 32]);
  });
});

describe("compaction is due", () => {
  const lag = { "min.compaction.lag.ms": 1000 };
  const afterOne = (fields) => ({ 0: { cleanOffset: 10, ...fields } });
  test.each([
    ["never without the policy", { segments: [{}], config: { "cleanup.policy": "delete" } }, false],
    ["not when all is clean", { segments: [{}], cleaning: afterOne() }, false],
    ["for any dirt in a small partition", { segments: sized(99, 1), cleaning: afterOne() }, true],
    ["not in a larger one", { segments: sized(100, 1), cleaning: afterOne() }, false],
    ["at the dirty ratio", { segments: sized(100, 100), cleaning: afterOne() }, true],
    ["not below it", { segments: sized(101, 100), cleaning: afterOne() }, false],
    [
      "counting young segments on neither side",
      { segments: [...aged(5000, 1000), { logBytes: 900 }], cleaning: afterOne(), config: lag },
      true,
    ],
    [
      "not for young ones alone",
      { segments: aged(5000, 999), cleaning: afterOne(), config: { ...lag, "min.cleanable.dirty.ratio": 0 } },
      false,
    ],
    [
      "not by their weight",
      { segments: [{ logBytes: 101 }, ...aged(1000, 0)], cleaning: afterOne(), config: lag },
      false,
    ],
    [
      "for a future record, by its commit",
      { segments: [{}, { atMs: NOW - 1000, maxTimestamp: 2 * NOW }], cleaning: afterOne(), config: lag },
      true,
    ],
    [
      "not for a new segment with no timestamps",
      { segments: [{}, { maxTimestamp: -1 }], cleaning: afterOne(), config: lag },
      false,
    ],
    [
      "for a new one whose records are old",
      { segments: [{}, { maxTimestamp: 0 }], cleaning: afterOne(), config: lag },
      true,
    ],
    [
      "not in a small partition that waits at a young batch",
      { segments: sized(1, 1), cleaning: afterOne({ youngTimestamp: NOW }), config: lag },
      false,
    ],
    ["for a future record at once, with no lag", { segments: [{}, { atMs: 2 * NOW }], cleaning: afterOne() }, true],
    [
      "not while it waits at a young batch",
      { segments: [{}, {}], cleaning: afterOne({ youngTimestamp: NOW - 999 }), config: lag },
      false,
    ],
    [
      "at max.compaction.lag.ms",
      { segments: [{ logBytes: 900 }, ...aged(1000)], cleaning: afterOne(), config: { "max.compaction.lag.ms": 1000 } },
      true,
    ],
    [
      "not before",
      { segments: [{ logBytes: 900 }, ...aged(999)], cleaning: afterOne(), config: { "max.compaction.lag.ms": 1000 } },
      false,
    ],
    ["after a pass that had no room", { segments: sized(900, 1), cleaning: afterOne({ unfinished: true }) }, true],
    [
      "for old tombstones",
      {
        segments: [{}],
        cleaning: afterOne({ tombstones: [[5, NOW - 1000]] }),
        config: { "delete.retention.ms": 1000 },
      },
      true,
    ],
    ["not in a partition with damage", { segments: [{}, {}], damaged: new Set(["o1"]) }, false],
  ])("%s", (_, given, isDue) => {
    expect(planCompaction(layoutOf({ ...given, config: { ...COMPACT, ...given.config } }))).toEqual(isDue ? [0] : []);
  });

  test("first where a pass is under way", () => {
    const segments = upTo(3).map((partition) => ({ partition }));
    expect(
      planCompaction(layoutOf({ segments, cleaning: { 1: { cleanOffset: 10, pass: {} } }, config: COMPACT })),
    ).toEqual([1, 0, 2]);
  });
});

describe("tombstones", () => {
  const settings = settingsOf({ "delete.retention.ms": 1600 });

  test("go in the order of their marks, each after delete.retention.ms", () => {
    const tombstones = [
      [5, 0],
      [9, 100],
      [12, 0],
    ];
    expect([1599, 1600, 1700].map((nowMs) => expiredTombstonesBelow({ tombstones }, settings, nowMs))).toEqual([
      0, 5, 12,
    ]);
  });

  test("share the later of two close marks, and have at most 32", () => {
    const added = (marks, nowMs) => withTombstoneTime(marks, 9, nowMs, settings);
    expect([
      added([], 7),
      added([[5, 100]], 199),
      added([[5, 100]], 200),
      added(
        [
          [1, 0],
          [5, 300],
        ],
        100,
      ),
    ]).toEqual([
      [[9, 7]],
      [[9, 199]],
      [
        [5, 100],
        [9, 200],
      ],
      [
        [1, 0],
        [9, 300],
      ],
    ]);
    expect([31, 32].map((count) => added(Array(count).fill([1, 0]), 900).length)).toEqual([32, 32]);
  });
});

describe("a lane's next work", () => {
  const forever = { "retention.ms": -1, "segment.ms": 5000 };
  const intake = { source: { key: "k" } };
  const compacted = (cleaning, config, segments = sized(900, 1)) => ({
    segments,
    cleaning: { 0: { cleanOffset: 10, ...cleaning } },
    config: { ...COMPACT, ...config },
  });
  test.each([
    ["is never, if it is empty", {}, Infinity],
    ["or keeps all that it has sealed", { segments: [{}], config: { "min.compaction.lag.ms": 5 } }, Infinity],
    [
      "or is clean, and does not expire",
      compacted({ cleanOffset: 20 }, { "retention.ms": 5, "min.compaction.lag.ms": 5, "max.compaction.lag.ms": 9 }),
      Infinity,
    ],

    ["is sealing at segment.ms", { runs: aged(1000, 0), config: { "max.compaction.lag.ms": 2000 } }, NOW + 4000],
    ["or when an intake object is old", { runs: [...aged(1000), intake] }, NOW + 3000],
    ["or at max.compaction.lag.ms", { runs: [{}], config: { ...COMPACT, "max.compaction.lag.ms": 2000 } }, NOW + 2000],
    [
      "is the first expiry of any partition",
      {
        segments: [...aged(100, 900), { partition: 1, atMs: NOW - 300 }, { partition: 2 }],
        config: { "retention.ms": 1000 },
      },
      NOW + 701,
    ],
    [
      "is the first tombstones' time",
      compacted(
        {
          tombstones: [
            [1, NOW - 10],
            [2, NOW],
          ],
        },
        { "delete.retention.ms": 50 },
      ),
      NOW + 40,
    ],
    ["is max.compaction.lag.ms of the oldest dirt", compacted({}, { "max.compaction.lag.ms": 70 }), NOW + 70],
    [
      "is when a young batch is old enough",
      compacted({ youngTimestamp: NOW - 30 }, { "min.compaction.lag.ms": 80 }),
      NOW + 50,
    ],
    ["or a young segment", compacted({}, { "min.compaction.lag.ms": 80 }), NOW + 80],
    ["is now for sealing", { runs: aged(5000) }, 0],
    ["for expiry", { segments: sized(100, 100), config: { "retention.bytes": 100 } }, 0],
    ["for compaction", { segments: [{}], config: COMPACT }, 0],
    ["for cutting", { segments: [{}], starts: { 0: 5 } }, 0],
    ["for merging", { segments: sized(100, 100, 100, 100) }, 0],
  ])("%s", (_, given, expected) => {
    expect(nextWorkMsOf(layoutOf({ ...given, config: { ...forever, ...given.config } }), 3000)).toBe(expected);
  });
});

test("a partition that has lost all its records does not hide the next expiry of another", () => {
  const layout = layoutOf({ segments: aged(100), config: { "retention.ms": 1000 } });
  layout.state.partitions.set(1, { startOffset: 5, endOffset: 5, runs: [] });
  expect(nextWorkMsOf(layout, 3000)).toBe(NOW + 901);
});

describe("the note that a swap leaves", () => {
  function noted(given) {
    const layout = layoutOf({ ...given, config: { "retention.ms": 1000, ...given.config } });
    layout.state.idleHint = idleHintAfter(layout, "manifest");
    return {
      ...layout,
      isRestingAt: (nowMs, settings = layout.settings) => isIdleByHint(layout.state, settings, nowMs),
    };
  }

  test("holds until the oldest segment expires, or anything that it was decided on changes", () => {
    const { state, isRestingAt } = noted({
      segments: [...aged(100), { partition: 1, atMs: NOW - 300 }, { partition: 2 }],
    });
    expect([
      isRestingAt(NOW + 699),
      isRestingAt(NOW + 700),
      isRestingAt(NOW, settingsOf({ "retention.ms": 999 })),
    ]).toEqual([true, false, false]);
    state.partitions.get(1).startOffset++;
    expect([isRestingAt(NOW), isIdleByHint(emptyLane(), settingsOf({}), NOW)]).toEqual([false, false]);
  });

  test.each([
    ["anything is unsealed", { runs: [{}] }, false],
    ["the topic is compacted", { config: COMPACT }, false],
    [
      "one partition is over retention.bytes",
      { segments: [...sized(100, 200), { partition: 1 }], config: { "retention.bytes": 200 } },
      false,
    ],
    ["none is", { segments: sized(100, 199), config: { "retention.bytes": 200 } }, true],
    ["there is something to cut", { segments: [{}], starts: { 0: 5 } }, false],
    ["or to merge", { segments: sized(100, 100, 100, 100) }, false],
  ])("when %s", (_, given, isQuiet) => expect(noted(given).isRestingAt(NOW)).toBe(isQuiet));

  test.each([{}, COMPACT])("knows just the objects in use, in any order (%o)", (config) => {
    const { state } = noted({ segments: sized(1, 1), config });
    const listings = [
      ["o1", "manifest", "o0"],
      ["o0", "o1"],
      ["o0", "o1", "manifest", "orphan"],
    ];
    expect([...listings.map((keys) => areAllInUse(state, keys)), areAllInUse(emptyLane(), [])]).toEqual([
      true,
      false,
      false,
      false,
    ]);
    expect(areAllInUse({ idleHint: idleHintAfter(layoutOf({}), null) }, [])).toBe(true);
  });
});
