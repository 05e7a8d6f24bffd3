import { DAY_MS } from "../../src/base/sizes.ts";
import { topicKinds } from "../history/topics.js";

/** The most likely that each fault is, for each storage call. */
const FAULT_CEILINGS = {
  slow: 0.03,
  throttled: 0.08,
  failed: 0.04,
  succeeded_but_failed: 0.06,
  landed_late: 0.03,
  landed_after_all: 0.01,
  hung: 0.01,
  torn_range: 0.5,
  short_page: 0.2,
  partial_delete: 0.4,
  freeze: 0.015,
  crash: 0.003,
};
const DISTURBANCES = ["outage", "week_passed", "clock_skewed", "clock_jumped", "clean_stop"];

const GENTLE_FAULTS = ["torn_range", "short_page", "partial_delete", "freeze", "week_passed", "clean_stop"];
/** What may befall one zone of a fast intake: it is down for a while, comes back empty, or is down to the end. */
const ZONE_FAULTS = ["zone_down", "zone_emptied", "zone_lost"];
export const FAULTS = [
  ...Object.keys(FAULT_CEILINGS),
  ...DISTURBANCES,
  "handler_frozen_between_requests",
  "upgraded",
  "process_kept_to_level_1",
  "index_alone_checked",
  ...ZONE_FAULTS,
  "process_draining",
];

/**
 * What one seed's run is made of. Each run leaves out many of the faults and workloads, and has its own thresholds:
 * some bugs show only when other trouble is absent.
 */
export function planRun(dice) {
  const { pick, chance, below, between } = dice;
  const keyWindow = { count: pick([2, 6, 10_000, 10_000]), ms: pick([3000, 1000 * DAY_MS]) };
  const kinds = topicKinds(dice, {
    retentionMs: 1500,
    segmentMs: pick([1, 400, 3000]),
    segmentBytes: pick([1024, 4000]),
    largeBytes: 400,
    keyWindow,
  });
  const chosen = [pick(kinds), ...kinds.filter(() => chance(0.15))];
  const producerWindow = chance(0.3) ? { count: pick([1, 2, 2, 3]), ms: DAY_MS } : { count: 10_000, ms: 1000 * DAY_MS };

  const retryDeadlineMs = pick([0, 0, 60_000]);
  // Without these faults nothing should get past the index of due work, and so the run is held to that.
  const isGentle = chance(0.15);
  const rateOf = (fault, most) => (chance(0.55) && (!isGentle || GENTLE_FAULTS.includes(fault)) ? between(0, most) : 0);
  return {
    durationMs: 6000,
    isGentle,
    /** When the cluster is upgraded from level 1, which may be never. Undefined if it begins at the newest level. */
    upgradeAtMs: !isGentle && chance(0.3) ? between(0, 7000) : undefined,
    fastIntake: chance(0.3) && {
      fault: isGentle ? undefined : pick([undefined, ...ZONE_FAULTS, ...ZONE_FAULTS]),
      zone: below(2),
      /** Whether the zone leaves requests unanswered while it is down, or refuses them. */
      hangs: chance(0.5),
      drainingShare: pick([0, 0, 0.3]),
      tuning: { deadlineMs: 150, firstAvoidMs: 50, maxAvoidMs: 400 },
    },
    hasOddTimes: chance(0.4),
    pauseMs: pick([150, 400, 400, 800]),
    servers: pick([0, 1, 2, 3]),
    handlers: 1 + below(4),
    groupMembers: pick([0, 0, 2, 3]),
    ...(chance(0.3) && { hasKafkaGroups: true, clusterConfig: { "group.initial.rebalance.delay.ms": "0" } }),
    sessionTimeoutMs: pick([1200, 3000]),
    queue: chance(0.25) && {
      workers: pick([1, 2, 3, 3, 5, 20]),
      partitions: pick([1, 1, 3]),
      redrives: chance(0.3),
      settings: { visibilityTimeoutMs: pick([400, 1200]), maxAttempts: pick([1, 2, 3]), backoffMs: pick([0, 200]) },
    },
    topics: Object.fromEntries(chosen),
    producerWindow: { kind: "producers", ...producerWindow },
    faultRates: Object.fromEntries(Object.entries(FAULT_CEILINGS).map(([fault, most]) => [fault, rateOf(fault, most)])),
    disturbances: DISTURBANCES.filter(
      (name) => (!isGentle || GENTLE_FAULTS.includes(name)) && chance(name.startsWith("clock") ? 0.2 : 0.5),
    ),
    options: {
      cacheBytes: pick([3000, 1 << 20]),
      pageBytes: 512,
      catalogueCacheMs: pick([100, 1000]),
      retries: {
        attempts: pick([2, 4]),
        firstBackoffMs: 10,
        maxBackoffMs: 80,
        metadataDeadlineMs: 300,
        objectDeadlineMs: 2000,
        minLimitedUploadBytes: pick([0, 1000]),
      },
      journal: {
        checkpointEntries: pick([2, 5, 12]),
        inlineCheckpointBytes: pick([0, 700, 3500]),
        trimDelayMs: pick([20, 300, 1000]),
        freshMs: pick([100, 500]),
        ticketWindow: pick([3, 16]),
        gapWaitMs: 40,
        deleteBurstUnits: pick([2, 500]),
        deleteUnitsPerSecond: 100,
        minPollMs: 60,
        maxPollMs: 200,
        cachedLanes: pick([1, 2, 4096, 4096]),
        cachedGroupsOrQueues: pick([1, 1024]),
      },
      produce: {
        lingerMs: 15,
        maxFlushBytes: 2000,
        adoptable: pick([
          { sliceBytes: 1, runBytes: 1, blockBytes: 200 },
          { sliceBytes: 1, runBytes: 1, blockBytes: 2000 },
          { sliceBytes: 300, runBytes: 150, blockBytes: 500 },
          { sliceBytes: Infinity, runBytes: Infinity, blockBytes: 500 },
        ]),
        maxInlineBytes: pick([0, 400, 400, 4000]),
        producerMemory: [producerWindow.count, producerWindow.ms],
        retryDeadlineMs: { keys: retryDeadlineMs, producers: retryDeadlineMs },
      },
      maintenance: {
        sealBytes: 3000,
        maxCopyingBytes: 4000,
        sealSlices: pick([3, 10]),
        maxIntakeAgeMs: 1000,
        ownObjectBytes: 1500,
        tinySegmentBytes: 500,
        maxSharedObjectBytes: 3000,
        mergeCount: pick([2, 3]),
        maxSwapBytes: pick([500, 5000]),
        windowBytes: pick([400, 4000]),
        maxCompactionKeys: pick([3, 100]),
        maxCompactionBytes: 4000,
        alwaysCompactBytes: Infinity,
        intakeGraceMs: pick([0, 300]),
        revisitDeletedChance: 1,
        objectsPerPage: pick([2, 3, 32]),
        unpagedSegments: pick([1, 4]),
      },
      queues: {
        chunkSpans: pick([1, 1, 2]),
        mergeCount: 2,
        maxSpillSpans: 16,
        maxDeadLettersPerWrite: 3,
        effortMs: 2000,
      },
      cluster: {
        renewMs: 1000,
        leaseMs: 2200,
        tickMs: 250,
        pollMs: 700,
        recheckedLanes: 4,
        ...((isGentle || chance(0.3)) && {
          smallClusterJournals: -1,
          sweepJournals: 2,
          sweepIntervalMs: isGentle ? 1000 * DAY_MS : 2000,
        }),
      },
    },
  };
}
