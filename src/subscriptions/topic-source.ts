import { quote } from "../base/text.ts";
import type { GroupCommand } from "../groups/commands.ts";
import type { Group } from "../groups/group.ts";
import { keyOf, sessionsOf } from "../groups/state.ts";
import type { ClaimCommand, DispatchState } from "../journal/claims.ts";
import { JournalClosed } from "../journal/directory.ts";
import type { AnyJournal } from "../journal/kind.ts";
import type { Lane } from "../lane/lanes.ts";
import { stableOffsetOf } from "../lane/state.ts";
import { matcherOf } from "./filter.ts";
import { type PartitionContext, PartitionDelivery } from "./partition-delivery.ts";
import { retryTimeOf, type Step } from "./retries.ts";
import type { SubscriptionServices } from "./services.ts";
import type { DispatchSource, Holder, Pending } from "./source.ts";
import { type Backlog, SubscribedTopics } from "./subscribed-topics.ts";
import type { GroupSubscription } from "./subscription.ts";
import type { DispatchTuning } from "./tuning.ts";

/** A group on some topics, as a dispatcher's source. It chooses which partition goes next. */
export class TopicSource implements DispatchSource, PartitionContext {
  readonly matches: PartitionContext["matches"];
  private readonly topics: SubscribedTopics;
  private readonly underWay = new Set<string>();

  constructor(
    readonly services: SubscriptionServices,
    readonly group: Group,
    readonly subscription: GroupSubscription,
    readonly tuning: DispatchTuning,
  ) {
    this.topics = new SubscribedTopics(group, subscription);
    this.matches = subscription.filter && matcherOf(subscription.filter);
  }

  get dispatch(): DispatchState | undefined {
    return this.group.state.dispatch;
  }

  get blockedBecause(): string | undefined {
    return sessionsOf(this.group.state).length > 0 ? groupHasMembers(this.subscription) : undefined;
  }

  get lacksTopic(): boolean {
    return !this.topics.areAllFound;
  }

  get maxUnderWay(): number {
    return Math.max(1, this.topics.partitionCount);
  }

  journals(): AnyJournal[] {
    return [this.group.journal, ...this.lanes()];
  }

  lanes(): Lane[] {
    return this.topics.lanes();
  }

  readLanes(): Promise<void> {
    return this.topics.catchUp();
  }

  async catchUp(): Promise<void> {
    await this.group.journal.catchUp();
    if (this.group.state.closed) throw new JournalClosed();
  }

  pending(): Pending {
    const pending: Pending = { now: "nothing", nextMs: Infinity };
    for (const backlog of this.idleBacklogs()) {
      const readiness = this.readinessOf(backlog);
      if (readiness === "urgent") return { now: readiness, nextMs: Infinity };
      if (readiness === "partial") pending.now = readiness;
      else pending.nextMs = Math.min(pending.nextMs, readiness);
    }
    return pending;
  }

  async append(command: ClaimCommand): Promise<boolean> {
    return (await this.group.append(command)).kind === "done";
  }

  renew(hold: ClaimCommand): Promise<boolean> {
    return this.append(hold);
  }

  abandon(): Promise<void> {
    return Promise.resolve();
  }

  /** The partition whose position moved longest ago goes first, so that none is starved, however short each run is. */
  start(holder: Holder, includesPartial: boolean): Promise<void> | undefined {
    const movedAtMs = ({ slot }: Backlog): number =>
      Math.max(slot.committed?.timeMs ?? 0, slot.retry?.notBeforeMs ?? 0);
    let chosen: Backlog | undefined;
    for (const backlog of this.idleBacklogs()) {
      const readiness = this.readinessOf(backlog);
      const isReady = readiness === "urgent" || (readiness === "partial" && includesPartial);
      if (isReady && (!chosen || movedAtMs(backlog) < movedAtMs(chosen))) chosen = backlog;
    }
    if (!chosen) return undefined;
    const key = keyFor(chosen);
    this.underWay.add(key);
    return new PartitionDelivery(this, holder, chosen).run().finally(() => this.underWay.delete(key));
  }

  async advance(holder: Holder, backlog: Backlog, step: Step, isFinal: boolean): Promise<boolean> {
    const { topic, lane, partition, from } = backlog;
    const goesOnAtOnce = step.to < stableOffsetOf(lane.state, partition) && (step.retry?.notBeforeMs ?? 0) === 0;
    const isLast =
      isFinal && (!holder.mayCall() || (!goesOnAtOnce && this.underWay.size === 1 && this.pending().now === "nothing"));
    const hold = await holder.nextCommand(isLast);
    const advance: GroupCommand = {
      kind: "advance",
      claimId: holder.claimId,
      name: topic.name,
      id: topic.id,
      partition,
      from,
      ...step,
    };
    const [outcome] = await this.group.journal.appendAll([advance, hold()]);
    if (outcome?.kind === "closed") throw new JournalClosed();
    return outcome?.kind === "done";
  }

  private *idleBacklogs(): Generator<Backlog> {
    for (const backlog of this.topics.backlogs()) if (!this.underWay.has(keyFor(backlog))) yield backlog;
  }

  /** A number is the time before which it must not be tried. */
  private readinessOf({ slot, from, endOffset }: Backlog): "urgent" | "partial" | number {
    const nowMs = this.services.context.runtime.nowMs();
    const retryMs = retryTimeOf(this.subscription, slot.retry, nowMs);
    if (retryMs > nowMs) return retryMs;
    return slot.retry || endOffset - from >= this.subscription.batchSize ? "urgent" : "partial";
  }
}

export function groupHasMembers({ group }: GroupSubscription): string {
  return `Group ${quote(group)} has members. Nothing is delivered until they have left.`;
}

function keyFor({ topic, partition }: Backlog): string {
  return keyOf({ topic: topic.name, partition });
}
