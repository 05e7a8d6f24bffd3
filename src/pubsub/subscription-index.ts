import type { StoredMessage } from "./message.ts";
import type { StoredSubscription } from "./stored-session.ts";
import { TopicTree } from "./topic-tree.ts";

/** What the readers of topics hand messages to. */
export interface Subscriber {
  readonly clientId: string;
  /** Whether it would take a page of the records that it is behind by. It wakes the readers when that becomes true. */
  readonly canCatchUp: boolean;
  /** False if it has no room, and must be offered the message again later. */
  offer(message: StoredMessage, matching: readonly Subscription[]): boolean;
}

export interface Subscription extends Omit<StoredSubscription, "starts"> {
  readonly subscriber: Subscriber;
  readonly starts: Map<string, number>;
}

/** The key of `starts`. */
export function placeKeyOf(topicId: string, partition: number): string {
  return `${topicId}/${partition}`;
}

/** All the subscriptions of one server that are not shared, by their filters. */
export class SubscriptionIndex {
  private readonly tree = new TopicTree<Set<Subscription>>();

  get levels(): number {
    return this.tree.levels;
  }

  add(subscription: Subscription): void {
    this.tree.set(
      subscription.filter,
      (this.tree.get(subscription.filter) ?? new Set<Subscription>()).add(subscription),
    );
  }

  delete(subscription: Subscription): void {
    const others = this.tree.get(subscription.filter);
    if (others?.delete(subscription) && others.size === 0) this.tree.delete(subscription.filter);
  }

  /** Only the subscribers that `isWanted` accepts. */
  matching(name: string, isWanted: (subscriber: Subscriber) => boolean): Map<Subscriber, Subscription[]> {
    const found = new Map<Subscriber, Subscription[]>();
    for (const subscriptions of this.tree.filtersMatching(name)) {
      for (const subscription of subscriptions) {
        if (!isWanted(subscription.subscriber)) continue;
        const own = found.get(subscription.subscriber);
        if (own) own.push(subscription);
        else found.set(subscription.subscriber, [subscription]);
      }
    }
    return found;
  }
}
