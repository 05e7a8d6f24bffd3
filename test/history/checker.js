import { checkClassicGroups } from "./check-classic.js";
import { checkGroups } from "./check-groups.js";
import { checkQueues } from "./check-queues.js";
import { checkReads, checkSurvivors } from "./check-reads.js";
import { checkWrites } from "./check-writes.js";
import { Placements } from "./placements.js";

/**
 * Holds a history against the promises, and lists each violation as `[kind, detail]`. It knows nothing of the product's
 * insides. The history must end with `final` reads of every partition, from the earliest record to the last.
 *
 * `topics` says by name what each may do: `keepsAll`, `compacts`, `tombstoneMs`, `retentionMs` and `isReplaced`.
 * `skewMs` gives how far the clocks were ever out, each way.
 */
export function checkHistory(history, topics, skewMs = { low: 0, high: 0 }) {
  const placements = new Placements(history);
  const finalReads = history.reads.filter((read) => read.final && !read.error);
  return [
    ...checkWrites(history, placements, topics, { clocksAgree: skewMs.low === skewMs.high }),
    ...checkReads(history, placements, topics, skewMs),
    ...checkGroups(history, placements, topics),
    ...checkClassicGroups(history, topics, skewMs),
    ...checkQueues(history, skewMs),
    ...checkSurvivors(finalReads, placements, topics),
  ];
}
