import { unlessEmpty } from "../base/collections.ts";
import { BucketlogError, hasCode } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import { requireSubscribe } from "./access.ts";
import type { Owner } from "./inbox.ts";
import type { Qos } from "./message.ts";
import type { Outbox } from "./outbox.ts";
import type { ServerParts } from "./server-parts.ts";
import type { ShareMember } from "./share-reader.ts";
import { isShared, parseFilter } from "./shares.ts";
import type {
  Position,
  RetainedRange,
  SessionProgress,
  StoredSubscription,
  SubscriptionOptions,
} from "./stored-session.ts";
import { placeKeyOf, type Subscription } from "./subscription-index.ts";

export interface SubscriptionRequest extends SubscriptionOptions {
  filter: string;
  sendRetained: "always" | "if new" | "never";
}

/** One session's subscriptions, and its place among the server's readers. Its caller makes one call at a time. */
export class SessionSubscriptions {
  private readonly byFilter = new Map<string, Subscription>();
  private readonly memberships = new Map<string, ShareMember>();
  private isAttached = false;
  /** Those that are not with a reader: all of them until it has resumed, and then those of topics that are not routed here. */
  private positions: Position[];

  constructor(
    private readonly parts: ServerParts,
    private readonly owner: Owner & { readonly id: string },
    private readonly outbox: Outbox,
    stored: SessionProgress,
  ) {
    for (const { starts, ...subscription } of stored.subscriptions)
      this.byFilter.set(subscription.filter, { ...subscription, subscriber: outbox, starts: new Map(starts) });
    this.positions = stored.positions;
  }

  /** Goes on from where the session's last connection had got to. */
  async resume(): Promise<void> {
    const { parts, outbox } = this;
    const own = this.unshared();
    if (own.length > 0) {
      const ends = await this.ends();
      const missedAnything = own.some(({ qos }) => qos > 0);
      const starts = ends.map((end) => {
        const saved = missedAnything ? this.positions.find(({ topic }) => topic === end.topic) : undefined;
        if (saved?.topicId !== end.topicId) return saved ?? end;
        // After a restore from a backup, the log can end before the session's offsets.
        return {
          ...saved,
          offsets: saved.offsets.map((offset, partition) => Math.min(offset, end.offsets[partition] ?? 0)),
        };
      });
      this.attach(starts);
      for (const [key, offset] of this.endsAhead(ends)) outbox.resumedAt.set(key, offset);
      for (const subscription of own) {
        parts.index.add(subscription);
        if (subscription.retained) outbox.awaitingRetained.add(subscription);
      }
    }
    for (const subscription of this.byFilter.values()) if (isShared(subscription.filter)) await this.join(subscription);
  }

  /** For each request, the QoS that is granted or the refusal. The outbox must be paused until the client has been told. */
  async subscribe(requests: readonly SubscriptionRequest[]): Promise<(Qos | BucketlogError)[]> {
    const { parts, owner } = this;
    if (!owner.login.isCurrent) await owner.login.confirm();
    const own = requests.filter(({ filter }) => !isShared(filter));
    // In this order: a message is retained before it is in the log, so none can fall between the two.
    const ends = own.length > 0 ? await this.ends() : [];
    const retained = own.some(({ sendRetained }) => sendRetained !== "never")
      ? await parts.retained.currentRange()
      : undefined;

    const results = requests.map((request) => this.refusalOf(request) ?? this.add(request, ends, retained));
    const joining = [...this.byFilter.values()].filter(
      ({ filter }) => isShared(filter) && !this.memberships.has(filter),
    );
    // The session names a share before the share names it, so that whoever ends the session leaves all of its shares.
    if (owner.isPersistent || requests.length > own.length) await owner.save();
    for (const subscription of joining) {
      const refusal = await this.join(subscription).catch(asRefusal);
      if (!refusal) continue;
      this.byFilter.delete(subscription.filter);
      owner.saveSoon();
      for (const [index, { filter }] of requests.entries())
        if (filter === subscription.filter) results[index] = refusal;
    }
    return results;
  }

  /** Says which of them there were. */
  async unsubscribe(filters: readonly string[]): Promise<boolean[]> {
    const { parts, owner } = this;
    const existed: boolean[] = [];
    for (const filter of filters) {
      const subscription = this.byFilter.get(filter);
      existed.push(subscription !== undefined);
      if (!subscription) continue;
      this.stopDelivering(subscription);
      if (isShared(filter)) await parts.shares.leave(filter, owner.id);
      this.byFilter.delete(filter);
    }
    if (this.unshared().length === 0) {
      this.detach();
      this.positions = [];
    }
    if (existed.includes(true) && (owner.isPersistent || filters.some(isShared))) await owner.save();
    return existed;
  }

  /** Take the last snapshot first. */
  close(): void {
    for (const subscription of this.byFilter.values()) this.stopDelivering(subscription);
    this.detach();
  }

  snapshot(): Pick<SessionProgress, "subscriptions" | "positions"> {
    const positions = this.currentPositions();
    const subscriptions = Array.from(this.byFilter.values(), (subscription): StoredSubscription => {
      const { filter, qos, noLocal, retainAsPublished, id, retained, starts } = subscription;
      if (this.isAttached && starts.size > 0) dropPassed(starts, positions);
      return { filter, qos, noLocal, retainAsPublished, id, retained, starts: unlessEmpty([...starts]) };
    });
    return { subscriptions, positions };
  }

  private refusalOf({ filter: given }: SubscriptionRequest): BucketlogError | undefined {
    const { routes, tuning } = this.parts.services;
    try {
      const { filter, shareName } = parseFilter(given);
      requireSubscribe(this.owner.login.grants, routes, filter, shareName);
    } catch (error) {
      if (error instanceof BucketlogError) return error;
      throw error;
    }
    if (this.byFilter.has(given)) return undefined;
    const { inSession } = tuning.maxShares;
    if (isShared(given) && [...this.byFilter.keys()].filter(isShared).length >= inSession)
      return new BucketlogError("too_large", `A session may have ${inSession} shared subscriptions.`);
    const { count, sizeBytes } = tuning.maxSubscriptions;
    if (this.byFilter.size >= count || sum([...this.byFilter.keys(), given], ({ length }) => length) > sizeBytes)
      return new BucketlogError(
        "too_large",
        `A session may have ${count} subscriptions, whose filters have ${sizeBytes} characters in all.`,
      );
    if (this.parts.index.levels < tuning.maxLevels) return undefined;
    return new BucketlogError(
      "too_large",
      `This server's topic filters have their limit of ${tuning.maxLevels} distinct levels.`,
    );
  }

  /** A subscription that replaces one with the same filter goes on from where that is. */
  private add(request: SubscriptionRequest, ends: Position[], retained: RetainedRange | undefined): Qos {
    const { parts, outbox } = this;
    const { filter, sendRetained, ...options } = request;
    const earlier = this.byFilter.get(filter);
    const subscription = Object.assign(
      earlier ?? { filter, subscriber: outbox, starts: new Map<string, number>() },
      options,
    ) as Subscription;
    this.byFilter.set(filter, subscription);
    // A queue delivers at least once, so QoS 2 would promise more than a share can keep.
    if (isShared(filter)) return (subscription.qos = Math.min(1, options.qos) as Qos);
    if (!earlier) {
      if (!this.isAttached) this.attach(ends);
      for (const [key, offset] of this.endsAhead(ends)) subscription.starts.set(key, offset);
      parts.index.add(subscription);
    }
    if (retained && (sendRetained === "always" || (sendRetained === "if new" && !earlier))) {
      subscription.retained = { ...retained };
      outbox.awaitingRetained.add(subscription);
    }
    return options.qos;
  }

  private async join(subscription: Subscription): Promise<undefined> {
    const { services, store, shares, shareReaders } = this.parts;
    const { owner, outbox } = this;
    const { topics } = services.routes;
    for (const name of topics) await store.ensure({ name });
    const share = await shares.join(subscription.filter, [owner.id], topics, services.tuning.maxShares);
    const member = { sessionId: owner.id, login: owner.login, subscription, outbox };
    this.memberships.set(subscription.filter, member);
    shareReaders.add(share, member);
    return undefined;
  }

  private stopDelivering(subscription: Subscription): void {
    const member = this.memberships.get(subscription.filter);
    if (member) this.parts.shareReaders.delete(subscription.filter, member);
    this.memberships.delete(subscription.filter);
    this.parts.index.delete(subscription);
    this.outbox.awaitingRetained.delete(subscription);
  }

  private unshared(): Subscription[] {
    return [...this.byFilter.values()].filter(({ filter }) => !isShared(filter));
  }

  private ends(): Promise<Position[]> {
    return Promise.all(Array.from(this.parts.readers.values(), (reader) => reader.end()));
  }

  private attach(positions: readonly Position[]): void {
    const { readers } = this.parts;
    for (const position of positions) readers.get(position.topic)?.attach(this.outbox, position);
    this.positions = this.positions.filter(({ topic }) => !readers.has(topic));
    this.isAttached = true;
  }

  private detach(): void {
    for (const reader of this.parts.readers.values()) reader.detach(this.outbox);
    this.isAttached = false;
  }

  private currentPositions(): Position[] {
    if (!this.isAttached) return this.positions;
    const positions = Array.from(this.parts.readers.values(), (reader) => reader.positionOf(this.outbox));
    for (const { topicId, partition, offset } of this.outbox.firstUnsent()) {
      const position = positions.find((one) => one.topicId === topicId);
      if (position) position.offsets[partition] = offset;
    }
    return [...positions, ...this.positions];
  }

  /** Those of the ends that the session has yet to reach, by topic id and partition. */
  private endsAhead(ends: readonly Position[]): Map<string, number> {
    const ahead = offsetsByPlace(ends);
    dropPassed(ahead, this.currentPositions());
    return ahead;
  }
}

function offsetsByPlace(positions: readonly Position[]): Map<string, number> {
  return new Map(
    positions.flatMap(({ topicId, offsets }) =>
      offsets.map((offset, partition) => [placeKeyOf(topicId, partition), offset] as const),
    ),
  );
}

function dropPassed(starts: Map<string, number>, positions: readonly Position[]): void {
  const reached = offsetsByPlace(positions);
  for (const [key, offset] of starts) if ((reached.get(key) ?? Infinity) >= offset) starts.delete(key);
}

function asRefusal(error: unknown): BucketlogError {
  if (hasCode(error, "too_large")) return error;
  throw error;
}
