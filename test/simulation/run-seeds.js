import { RARE_DISPATCH_PATHS, RARE_PATHS, RARE_TRANSACTION_PATHS } from "../../src/base/observer.ts";
import { GROUP_EVENTS, planKafkaGroups } from "./kafka-groups/plan.js";
import { simulateKafkaGroups } from "./kafka-groups/simulate.js";
import { FAULTS, planRun } from "./plan.js";
import { simulate } from "./simulate.js";
import { DISPATCH_FAULTS, planSubscriptions } from "./subscriptions/plan.js";
import { simulateSubscriptions } from "./subscriptions/simulate.js";
import { PATHS_WITH_MARKERS, planTransactions, TRANSACTION_FAULTS } from "./transactions/plan.js";
import { simulateTransactions } from "./transactions/simulate.js";

/** The kinds of run. `counted` is everything whose count is reported, and must not stay at zero. */
export const SIMULATIONS = {
  log: {
    plan: planRun,
    simulate,
    counted: [...RARE_PATHS, ...FAULTS, "records_stored", "records_refused", "records_unknown"],
  },
  subscriptions: {
    plan: planSubscriptions,
    simulate: simulateSubscriptions,
    counted: [...RARE_DISPATCH_PATHS, ...DISPATCH_FAULTS],
  },
  transactions: {
    plan: planTransactions,
    simulate: simulateTransactions,
    counted: [...RARE_TRANSACTION_PATHS, ...PATHS_WITH_MARKERS, ...TRANSACTION_FAULTS],
  },
  "kafka-groups": { plan: planKafkaGroups, simulate: simulateKafkaGroups, counted: GROUP_EVENTS },
};

export function addCounts(totals, counts) {
  for (const [name, count] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + count;
  return totals;
}

/** Runs seeds in turn. A promise that the product leaves rejected and unhandled fails the seed that was running. */
export async function* runSeeds(seeds, { of = "log", log } = {}) {
  const unhandled = [];
  const onUnhandled = (error) => unhandled.push(["unhandled rejection", error?.stack ?? String(error)]);
  process.on("unhandledRejection", onUnhandled);
  try {
    for (const seed of seeds) {
      const result = await SIMULATIONS[of].simulate(seed, log);
      yield { seed, ...result, violations: [...result.violations, ...unhandled.splice(0)] };
    }
  } finally {
    process.off("unhandledRejection", onUnhandled);
  }
}
