import { mapLimited } from "../base/async.ts";
import { orIf, unlessDamaged } from "../base/errors.ts";
import type { Bucketlog } from "../bucketlog.ts";
import type { QueueDescription } from "../queues/admin.ts";
import type { Subscription } from "../subscriptions/subscription.ts";
import { TransactionAdmin } from "../transactions/admin.ts";
import { measureSubscription, type SubscriptionBacklog } from "./backlog.ts";

/** Of groups, and again of queues. Only those that have been active lately are read one by one. */
export const MAX_IN_LAG_REPORT = 10_000;

/** The most subscriptions that one report reads one by one. */
const MAX_SUBSCRIPTIONS_READ = 1000;
const PARALLEL_READS = 8;

export type SubscriptionLag = { name: string } & Pick<SubscriptionBacklog, "state" | "lag" | "stuckMs">;

export interface LagReport {
  groups: { name: string; lag: number; memberCount: number }[];
  queues: QueueDescription[];
  /** 0 if none is open. Readers of its partitions can be behind by this long. */
  oldestTransactionMs: number;
  /** False if there are more than it has looked at, or some could not be read. */
  isComplete: boolean;
}

/** How far behind the cluster's groups and queues are. It is the same from any process. */
export async function reportLag({ groups, queues, transactions, context }: Bucketlog): Promise<LagReport> {
  const [ofGroups, ofQueues, open] = await Promise.all([
    groups.listWithLag(MAX_IN_LAG_REPORT),
    queues.list(MAX_IN_LAG_REPORT),
    new TransactionAdmin(transactions).listOpen(),
  ]);
  const hasAllTransactions = open.isComplete && open.damaged.length === 0;
  return {
    groups: ofGroups.groups.map(({ name, lag, memberCount }) => ({ name, lag, memberCount })),
    queues: ofQueues.queues,
    oldestTransactionMs: Math.max(0, context.runtime.nowMs() - (open.transactions[0]?.startedAt ?? Infinity)),
    isComplete:
      hasAllTransactions && (ofGroups.next ?? ofQueues.next ?? ofGroups.damaged ?? ofQueues.damaged) === undefined,
  };
}

/**
 * Adds the subscriptions to a report: those stuck longest first, then the blocked, then those furthest behind. One whose
 * group or queue the report shows to be idle costs no read of its own.
 */
export async function reportSubscriptions(
  bucketlog: Bucketlog,
  report: LagReport,
): Promise<{ subscriptions: SubscriptionLag[]; isComplete: boolean }> {
  const all = await bucketlog.subscriptions.all();
  if (all.length === 0) return { subscriptions: [], isComplete: report.isComplete };
  const isIdle = await idleTestFor(bucketlog, report);
  const idle = all.filter(isIdle).map(({ name, paused }): SubscriptionLag => {
    return { name, state: paused ? "paused" : "active", lag: 0, stuckMs: 0 };
  });
  const toRead = all.filter((one) => !isIdle(one)).slice(0, MAX_SUBSCRIPTIONS_READ);
  const read = await mapLimited(toRead, PARALLEL_READS, async (subscription): Promise<SubscriptionLag[]> => {
    const found = await measureSubscription(bucketlog, subscription).catch(orIf("data_damaged", undefined));
    return found ? [{ name: subscription.name, state: found.state, lag: found.lag, stuckMs: found.stuckMs }] : [];
  });
  const blocked = ({ state }: SubscriptionLag): number => Number(state === "blocked");
  const subscriptions = [...read.flat(), ...idle].sort(
    (left, right) => right.stuckMs - left.stuckMs || blocked(right) - blocked(left) || right.lag - left.lag,
  );
  return { subscriptions, isComplete: report.isComplete && subscriptions.length === all.length };
}

/** Tells whether a subscription has nothing waiting, and nothing that would block it. */
async function idleTestFor({ catalogue }: Bucketlog, report: LagReport): Promise<(one: Subscription) => boolean> {
  const topics = new Set<string>();
  for await (const { name, read } of catalogue.list()) if (unlessDamaged(read)?.status === "active") topics.add(name);
  const groups = new Map(report.groups.map((group) => [group.name, group]));
  const queues = new Map(report.queues.map((queue) => [queue.name, queue]));
  return (subscription) => {
    if (!subscription.topics.every((name) => topics.has(name))) return false;
    if ("group" in subscription) {
      const group = groups.get(subscription.group);
      return group?.lag === 0 && group.memberCount === 0;
    }
    const queue = queues.get(subscription.queue);
    return queue?.counts.ready === 0 && queue.counts.inFlight === 0 && subscription.topics.includes(queue.topic);
  };
}
