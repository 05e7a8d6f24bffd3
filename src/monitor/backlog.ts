// How much work waits for one group, queue or subscription, and for how long. Alarms are set on these.
import { lazily } from "../base/async.ts";
import { orIf } from "../base/errors.ts";
import type { Bucketlog } from "../bucketlog.ts";
import { lagOf } from "../fetch/offset-range.ts";
import { describeSubscription, type SubscriptionDescription } from "../subscriptions/describe.ts";
import { type Subscription, subscriptionNotFound } from "../subscriptions/subscription.ts";

export interface GroupBacklog {
  lag: number;
  /** Of the oldest record that the group has not committed. It costs a read of each partition that lags. */
  oldestAgeMs(): Promise<number>;
}

export interface QueueBacklog {
  ready: number;
  oldestAgeMs: number;
  deadLetters: number;
}

export interface SubscriptionBacklog {
  state: SubscriptionDescription["state"];
  lag: number;
  /** Of the oldest record that it has yet to deliver. It costs a read of each partition that lags. */
  oldestAgeMs(): Promise<number>;
  /** How long it has been failing, unreachable, blocked, or paused by anything but a user. Otherwise it is 0. */
  stuckMs: number;
}

/** A group that has never read a partition lags by all of it, so that a consumer which never starts is noticed. */
export async function measureGroup(bucketlog: Bucketlog, topicName: string, group: string): Promise<GroupBacklog> {
  const { groups, fetcher } = bucketlog;
  // The group is read before the topic's end offsets, so that lag is never negative.
  const described = await groups.describe(group).catch(orIf("group_not_found", undefined));
  const positions = new Map(
    described?.partitions.flatMap(({ topic, partition, position }) =>
      topic === topicName && position !== null ? [[partition, position]] : [],
    ),
  );
  const { topic, partitions } = await fetcher.describe(topicName);
  const behind = partitions
    .map((range, partition) => {
      const offset = Math.max(range.earliest, positions.get(partition) ?? 0);
      return { partition, offset, lag: lagOf(range, offset) };
    })
    .filter(({ lag }) => lag > 0);
  return {
    lag: behind.reduce((total, { lag }) => total + lag, 0),
    oldestAgeMs: async () => ageMsOf(bucketlog, await fetcher.oldestTimestampFrom(topic, behind)),
  };
}

export async function measureQueue(bucketlog: Bucketlog, name: string): Promise<QueueBacklog> {
  const { counts, oldestMs } = await bucketlog.queues.measure(name);
  return { ready: counts.ready, oldestAgeMs: ageMsOf(bucketlog, oldestMs), deadLetters: counts.dead };
}

/** Throws `subscription_not_found` if there is none of this name. */
export async function subscriptionBacklog(bucketlog: Bucketlog, name: string): Promise<SubscriptionBacklog> {
  const subscription = await bucketlog.subscriptions.read(name);
  if (!subscription) throw subscriptionNotFound(name);
  return measureSubscription(bucketlog, subscription);
}

export async function measureSubscription(
  bucketlog: Bucketlog,
  subscription: Subscription,
): Promise<SubscriptionBacklog> {
  const { state, stateReason, stuckSince, lag } = await describeSubscription(bucketlog, subscription);
  const oldestAgeMs = lazily(() => oldestAgeMsOf(bucketlog, subscription));
  if (state === "paused" && stateReason === null) return { state, lag, oldestAgeMs, stuckMs: 0 };
  // Nothing records when it became blocked or was paused for it, so that is taken to be when work began to wait.
  const haltedMs = state === "blocked" || state === "paused" ? await oldestAgeMs() : 0;
  return { state, lag, oldestAgeMs, stuckMs: Math.max(haltedMs, ageMsOf(bucketlog, stuckSince ?? undefined)) };
}

/** A topic or a queue that has been deleted has nothing waiting. */
async function oldestAgeMsOf(bucketlog: Bucketlog, subscription: Subscription): Promise<number> {
  if ("queue" in subscription) {
    const backlog = await measureQueue(bucketlog, subscription.queue).catch(orIf("queue_not_found", undefined));
    return backlog?.oldestAgeMs ?? 0;
  }
  let oldestMs = 0;
  for (const topic of subscription.topics) {
    const backlog = await measureGroup(bucketlog, topic, subscription.group).catch(orIf("topic_not_found", undefined));
    oldestMs = Math.max(oldestMs, (await backlog?.oldestAgeMs()) ?? 0);
  }
  return oldestMs;
}

/** A producer may set a timestamp in the future. */
function ageMsOf({ context }: Bucketlog, sinceMs: number | undefined): number {
  return sinceMs === undefined ? 0 : Math.max(0, context.runtime.nowMs() - sinceMs);
}
