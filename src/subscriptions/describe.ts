import { omit } from "../base/collections.ts";
import { BucketlogError, hasCode, orIf } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { describe as describeGroup } from "../groups/describe.ts";
import type { Group } from "../groups/group.ts";
import { sessionsOf, slotOf } from "../groups/state.ts";
import type { DispatchState } from "../journal/claims.ts";
import { outageEndMs } from "./due-times.ts";
import { rivalOf } from "./open-source.ts";
import { queueBlockedBecause } from "./queue-source.ts";
import { retryTimeOf } from "./retries.ts";
import type { SubscriptionServices } from "./services.ts";
import type {
  GroupSubscription,
  QueueSubscription,
  Subscription,
  SubscriptionSettings,
  SubscriptionSource,
  TargetAddress,
} from "./subscription.ts";
import { groupHasMembers } from "./topic-source.ts";

const MAX_RETRIES_SHOWN = 100;

/**
 * The first that applies. `blocked` needs someone to act, `unreachable` is an outage of the target, and `retrying` has a
 * partition that a failure holds up.
 */
export const SUBSCRIPTION_STATES = ["paused", "blocked", "unreachable", "retrying", "active"] as const;

export interface PartitionRetry {
  topic: string;
  partition: number;
  offset: number;
  attempts: number;
  error: string;
  since: number;
  nextAttemptAt: number;
}

export type SubscriptionDescription = SubscriptionSettings &
  SubscriptionSource & {
    name: string;
    topics: readonly string[];
    target: TargetAddress;
    createdAt: number;
    state: (typeof SUBSCRIPTION_STATES)[number];
    /** Why it is not active. It is null for one that is, or that a user has paused. */
    stateReason: string | null;
    /** Since when the target has been unreachable, or the partition that has been held up longest has been. */
    stuckSince: number | null;
    /** The records beyond the group's offsets, before filtering, or the queue's ready and in-flight messages. */
    lag: number;
    /** It stays after the cause has passed. */
    lastError: { message: string; at: number } | null;
    /** The partitions that are held up, those held longest first, up to 100. */
    retries: PartitionRetry[];
    /** When the last secret that was replaced stops signing. */
    previousSecretUntil: number | null;
  };

interface Progress {
  lag: number;
  dispatch?: DispatchState | undefined;
  blockedBecause?: string | undefined;
  retries?: PartitionRetry[];
}

/** It holds no secret. With `mustSucceed`, a source that cannot be read shows as `blocked`. */
export async function describeSubscription(
  services: SubscriptionServices,
  subscription: Subscription,
  { mustSucceed = false } = {},
): Promise<SubscriptionDescription> {
  const { id, createdAtMs, pausedBecause, secrets, ...rest } = subscription;
  const shown = omit(rest, "revision", "changedAtMs");
  const progress = await progressOf(services, subscription).catch((error: unknown): Progress => {
    if (!mustSucceed || !(error instanceof BucketlogError)) throw error;
    return { lag: 0, blockedBecause: `Its progress cannot be read. ${error.message}` };
  });
  const { lag, dispatch, blockedBecause, retries = [] } = progress;
  const { outage: lastOutage, lastError } = dispatch?.status?.subscriptionId === id ? dispatch.status : {};
  // An outage ends only when a batch gets through, and there may be none left to send.
  const outage = lag > 0 ? lastOutage : undefined;
  const reasons = {
    paused: subscription.paused ? (pausedBecause ?? null) : undefined,
    blocked: blockedBecause,
    unreachable: outage && lastError?.message,
    retrying: retries[0]?.error,
    active: null,
  };
  const state = SUBSCRIPTION_STATES.find((one) => reasons[one] !== undefined) ?? "active";
  const sinceMs = Math.min(outage?.sinceMs ?? Infinity, retries[0]?.since ?? Infinity);
  const previousUntilMs = Math.max(0, ...secrets.map(({ untilMs = 0 }) => untilMs));
  return {
    ...shown,
    createdAt: createdAtMs,
    state,
    stateReason: reasons[state] ?? null,
    stuckSince: sinceMs === Infinity ? null : sinceMs,
    lag,
    lastError: lastError ? { message: lastError.message, at: lastError.atMs } : null,
    retries: retries.slice(0, MAX_RETRIES_SHOWN),
    previousSecretUntil: previousUntilMs > services.context.runtime.nowMs() ? previousUntilMs : null,
  };
}

export function sourceIsTaken(source: SubscriptionSource, rival: string): string {
  const what = "queue" in source ? `queue ${quote(source.queue)}` : `group ${quote(source.group)}`;
  return `Subscription ${quote(rival)} reads ${what}, and two would each get only some of the records.`;
}

async function progressOf(services: SubscriptionServices, subscription: Subscription): Promise<Progress> {
  const progress = await ("queue" in subscription ? inQueue(services, subscription) : inGroup(services, subscription));
  const rival = await rivalOf(services, subscription, progress.dispatch);
  return rival === undefined ? progress : { ...progress, blockedBecause: sourceIsTaken(subscription, rival) };
}

async function inGroup(services: SubscriptionServices, subscription: GroupSubscription): Promise<Progress> {
  const read = async (group: Group): Promise<Progress> => {
    const { lag, partitions } = await describeGroup(group, (topic) => subscription.topics.includes(topic));
    const retries = partitions.flatMap(({ topic, partition, position, lag: behind }): PartitionRetry[] => {
      const retry = slotOf(group.state, { topic, partition })?.retry;
      if (!retry?.error || !behind || position === null) return [];
      const { attempts, error, sinceMs: since } = retry;
      const nowMs = services.context.runtime.nowMs();
      const outageEndsMs = outageEndMs(subscription, group.state.dispatch?.status, nowMs);
      const nextAttemptAt = Math.max(retryTimeOf(subscription, retry, nowMs), outageEndsMs, nowMs);
      return [{ topic, partition, offset: position, attempts, error, since, nextAttemptAt }];
    });
    const unread = subscription.topics.filter((name) => !partitions.some(({ topic }) => topic === name));
    const hasMembers = sessionsOf(group.state).length > 0;
    return {
      lag,
      dispatch: group.state.dispatch,
      blockedBecause: hasMembers ? groupHasMembers(subscription) : await problemWithAny(services, unread),
      retries: retries.sort((left, right) => left.since - right.since),
    };
  };
  return services.directories.groups.using(subscription.group, read).catch(orIf("group_not_found", { lag: 0 }));
}

async function inQueue(services: SubscriptionServices, subscription: QueueSubscription): Promise<Progress> {
  const read = async (): Promise<Progress> => {
    const { counts, topic } = await services.queues.describe(subscription.queue);
    return services.directories.queues.using(subscription.queue, async (queue) => ({
      lag: counts.ready + counts.inFlight,
      dispatch: queue.state.dispatch,
      blockedBecause: queueBlockedBecause(queue, subscription) ?? (await problemWithAny(services, [topic])),
    }));
  };
  const blockedBecause = `There is no queue ${quote(subscription.queue)}. Create it, or delete the subscription.`;
  return read().catch(orIf("queue_not_found", { lag: 0, blockedBecause }));
}

async function problemWithAny(
  { fetcher }: SubscriptionServices,
  topics: readonly string[],
): Promise<string | undefined> {
  for (const name of topics) {
    try {
      await fetcher.describe(name);
    } catch (error) {
      if (hasCode(error, "topic_not_found") || hasCode(error, "data_damaged")) return error.message;
      throw error;
    }
  }
  return undefined;
}
