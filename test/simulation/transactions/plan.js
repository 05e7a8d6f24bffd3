import { DAY_MS } from "../../../src/base/sizes.ts";
import { planRun } from "../plan.js";

export const TRANSACTION_FAULTS = [
  ...["crash", "freeze", "landed_late", "landed_after_all", "clock_skewed", "week_passed"],
  ...["request_delayed", "producer_replaced", "cursor_used_again", "operator_aborted", "records_deleted"],
];
/** The paths of maintenance that aborted ranges must survive. */
export const PATHS_WITH_MARKERS = ["sealed", "flush_adopted", "merged", "manifest_paged", "segment_cut", "compacted"];

/** What one seed's run of transactions is made of. The stores' faults and thresholds are those of any other run. */
export function planTransactions(dice) {
  const { pick, chance, between } = dice;
  const base = planRun(dice);
  const workloads = ["requests", "producers", "processors", "copier"].filter(() => chance(0.4));
  const partitions = pick([1, 1, 3]);
  return {
    ...base,
    fastIntake: false,
    upgradeAtMs: undefined,
    durationMs: 4000,
    pauseMs: pick([60, 200, 500]),
    workloads: workloads.length > 0 ? workloads : [pick(["requests", "producers"])],
    partitions,
    lanes: Math.min(partitions, pick([1, 2])),
    segmentMs: pick([1, 400]),
    /** Every transaction of a request or a producer also writes to the topic `whole`, which shows whether it committed. */
    otherTopics: ["cut", "compacted"].filter(() => chance(0.6)),
    usesKip890: chance(0.6),
    timeoutMs: pick([300, 1500, 60_000]),
    hasQueue: chance(0.25),
    checksStorage: chance(0.3),
    faultRates: {
      ...(chance(0.2) ? {} : base.faultRates),
      request_delayed: chance(0.6) ? between(0, 0.3) : 0,
      producer_replaced: chance(0.6) ? 0.5 : 0,
      cursor_used_again: chance(0.6) ? 0.3 : 0,
      operator_aborted: chance(0.3) ? 0.5 : 0,
      records_deleted: chance(0.5) ? 0.5 : 0,
    },
    options: {
      ...base.options,
      // Without these, a retry that came too late would rightly be stored again.
      produce: { ...base.options.produce, producerMemory: [10_000, 1000 * DAY_MS] },
      transactions: {
        keyMemory: [10_000, 1000 * DAY_MS],
        requestTimeoutMs: pick([300, 1500]),
        keptEnds: pick([1, 1, 500]),
        idExpiryMs: pick([1500, 7 * DAY_MS]),
      },
    },
  };
}
