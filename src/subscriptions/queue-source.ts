import { BucketlogError, hasCode } from "../base/errors.ts";
import { SECOND_MS, sum } from "../base/sizes.ts";
import { STORED } from "../base/stored-names.ts";
import { quote } from "../base/text.ts";
import type { ClaimCommand, DispatchState } from "../journal/claims.ts";
import type { AnyJournal } from "../journal/kind.ts";
import type { Lane } from "../lane/lanes.ts";
import { MAX_IN_FLIGHT, type QueueCommand, type QueueOutcome } from "../queues/commands.ts";
import type { OpenQueue } from "../queues/open-queue.ts";
import { unscannedIn } from "../queues/queue-scanner.ts";
import { hasTimedOutMessages, nextChangeMs, readyMessagesOf } from "../queues/ready-messages.ts";
import type { Delivered } from "../queues/receiver.ts";
import type { InFlight } from "../queues/state.ts";
import { MessageDelivery } from "./message-delivery.ts";
import type { DispatchSource, Holder, Pending } from "./source.ts";
import type { QueueSubscription } from "./subscription.ts";
import type { DispatchTuning } from "./tuning.ts";

/** A backlog up to this long is scanned in the entry that takes the claim. */
const MAX_SCANNED_WITH_CLAIM = 100;

/** Whoever put the subscription was allowed to read only the topic that the queue had then. */
export function queueBlockedBecause({ settings }: OpenQueue, { queue, topics }: QueueSubscription): string | undefined {
  if (topics.includes(settings.topic)) return undefined;
  return `Queue ${quote(queue)} has been created again on another topic. Put the subscription again to accept that.`;
}

/** A queue, as a dispatcher's source. It receives and settles as any worker does, so it can share the queue with others. */
export class QueueSource implements DispatchSource {
  readonly maxUnderWay = Infinity;
  /** The messages that were received with the claim, until `start` takes them. */
  private begun: InFlight[] = [];
  /** The serials of the messages that are being delivered. */
  private readonly held = new Set<number>();
  private receivesUnderWay = 0;
  private deliveriesUnderWay = 0;
  private deadLettersDueMs = 0;

  constructor(
    private readonly queue: OpenQueue,
    private readonly subscription: QueueSubscription,
    private readonly tuning: DispatchTuning,
  ) {}

  get dispatch(): DispatchState | undefined {
    return this.queue.state.dispatch;
  }

  get blockedBecause(): string | undefined {
    return queueBlockedBecause(this.queue, this.subscription);
  }

  get lacksTopic(): boolean {
    return this.lanes().length === 0;
  }

  journals(): AnyJournal[] {
    return [this.queue.journal, ...this.lanes()];
  }

  lanes(): Lane[] {
    return this.queue.scanner.ownLanes();
  }

  readLanes(): Promise<void> {
    return this.queue.scanner.refreshSources();
  }

  catchUp(): Promise<void> {
    return this.queue.journal.catchUp();
  }

  pending(): Pending {
    const { queue, subscription } = this;
    const [{ state }, nowMs] = [queue, queue.nowMs()];
    const changeMs = nextChangeMs(state);
    const deadLettersMs = state.awaitingDeadLetter.length > 0 ? this.deadLettersDueMs : Infinity;
    const nextMs = Math.min(...[changeMs, deadLettersMs].filter((timeMs) => timeMs > nowMs));
    if (this.begun.length > 0) return { now: "urgent", nextMs };
    if (this.receivesUnderWay === 0 && (hasTimedOutMessages(state, nowMs) || deadLettersMs <= nowMs))
      return { now: "urgent", nextMs };
    const count = this.availableCount();
    if (count > 0 && state.inFlight.size + state.awaitingDeadLetter.length >= MAX_IN_FLIGHT)
      return { now: "nothing", nextMs: Math.min(nextMs, nowMs + this.tuning.blockedRetryMs) };
    return { now: count >= subscription.batchSize ? "urgent" : count > 0 ? "partial" : "nothing", nextMs };
  }

  async append(command: ClaimCommand, firstBatch?: { maxBytes: number }): Promise<boolean> {
    const first =
      command.kind === "claim" && firstBatch ? await this.firstReceive(command.id, firstBatch.maxBytes) : [];
    const outcomes = await this.queue.appendAll([command, ...first]);
    if (first.length > 0) this.begun = outcomes.at(-1)?.received ?? [];
    return outcomes[0]?.kind === "done";
  }

  async renew(hold: ClaimCommand): Promise<boolean> {
    return (await this.appendWithExtension([hold])).at(-1)?.kind === "done";
  }

  async abandon(): Promise<void> {
    const serials = this.begun.splice(0).map(({ serial }) => serial);
    if (serials.length > 0) await this.queue.appendAll([{ kind: "settle", action: "return", serials }]);
  }

  start(holder: Holder, includesPartial: boolean): Promise<void> | undefined {
    const { now } = this.pending();
    if (now === "nothing" || (now === "partial" && !includesPartial)) return undefined;
    this.deliveriesUnderWay++;
    return this.receiveAndDeliver(holder).finally(() => this.deliveriesUnderWay--);
  }

  private async receiveAndDeliver(holder: Holder): Promise<void> {
    const { queue } = this;
    const received = await this.receive(holder);
    for (const { serial } of received) this.held.add(serial);
    try {
      const settlements = await new MessageDelivery(queue, this.subscription, holder).run(received);
      if (settlements.length === 0) return;
      const isIdle = this.deliveriesUnderWay === 1 && this.pending().now === "nothing";
      const hold = await holder.nextCommand(isIdle || !holder.mayCall());
      const settle = (): Promise<unknown> => this.appendWithExtension([...settlements, hold()], received);
      // A message that stays in flight loses an attempt, even if it was accepted. Settling it twice is harmless.
      await settle().catch((error: unknown) => {
        if (!hasCode(error, "outcome_unknown") && !hasCode(error, "storage_unavailable")) throw error;
        return settle();
      });
    } finally {
      for (const { serial } of received) this.held.delete(serial);
    }
    await this.writeDeadLetters(holder);
  }

  /** A queue has no partitions to hold up one by one, so a failure to read it delays the whole subscription. */
  private async receive(holder: Holder): Promise<Delivered[]> {
    const { queue, subscription, tuning } = this;
    const { maxBytes } = holder;
    const maxMessages = holder.isCautious ? 1 : subscription.batchSize;
    const request = { maxMessages, maxBytes, waitMs: 0, visibilityTimeoutMs: tuning.claimMs };
    const begun = this.begun.splice(0);
    // The messages that were received with the claim are no longer among the ready ones.
    const share = begun.length > 0 ? 0 : 1;
    this.receivesUnderWay += share;
    try {
      if (begun.length > 0) return await queue.receiver.read(begun, request);
      if (hasTimedOutMessages(queue.state, queue.nowMs())) await queue.append({ kind: "tick" });
      await this.writeDeadLetters(holder);
      return this.lacksTopic ? [] : (await queue.receiver.receive(request)).messages;
    } catch (error) {
      if (!(error instanceof BucketlogError)) throw error;
      holder.backOff(`Queue ${quote(subscription.queue)} cannot be read. ${error.message}`);
      return [];
    } finally {
      this.receivesUnderWay -= share;
    }
  }

  /** A dead-letter topic that cannot be written delays nothing else: the messages wait in the journal. */
  private async writeDeadLetters(holder: Holder): Promise<void> {
    const { queue } = this;
    if (this.deadLettersDueMs > queue.nowMs()) return;
    try {
      await queue.deadLetters.write();
    } catch (error) {
      if (!(error instanceof BucketlogError)) throw error;
      this.deadLettersDueMs = queue.nowMs() + (error.retriable ? SECOND_MS : this.tuning.blockedRetryMs);
      holder.noteError(`The dead letters could not be written yet. ${error.message}`);
    }
  }

  /** How many messages may be ready beyond those that the receives under way will get. Counting stops at a batch. */
  private availableCount(): number {
    const { queue, subscription } = this;
    if (this.lacksTopic) return 0;
    const claimed = this.receivesUnderWay * subscription.batchSize;
    const { ready, toLoad } = readyMessagesOf(queue.state, claimed + subscription.batchSize, queue.nowMs());
    return ready + (toLoad?.spill.count ?? 0) + (queue.scanner.isFull() ? 0 : this.unscannedCount()) - claimed;
  }

  /** It includes dead letters that have been redriven. */
  private unscannedCount(): number {
    return sum(this.queue.scanner.backlogs(), unscannedIn);
  }

  /** The commands that scan and receive, if one entry can do both. Any other case is left to an ordinary receive. */
  private async firstReceive(claimId: string, maxBytes: number): Promise<QueueCommand[]> {
    const { queue, subscription, tuning } = this;
    const { scanner, spiller } = queue;
    if (this.unscannedCount() > MAX_SCANNED_WITH_CLAIM || scanner.isFull()) return [];
    if (!(await spiller.spillAsNeeded(() => true))) return [];
    const backlogs = scanner.backlogs();
    const scan = await scanner.nextScan().catch(() => undefined);
    // A record that has not been scanned might have a higher priority.
    const isComplete = backlogs.every(
      ({ source, partition, end }) =>
        source.number === scan?.source &&
        scan.parts.some(([scanned, , through]) => scanned === partition && through >= end),
    );
    if (!isComplete) return [];
    const limits = { maxMessages: subscription.batchSize, maxBytes, visibilityTimeoutMs: tuning.claimMs };
    return [...(scan ? [scan] : []), { kind: STORED.receive, ...limits, claimId }];
  }

  /** Every entry of the holder's also extends the messages that have used a third of their time, since it renews the claim. */
  private appendWithExtension(commands: QueueCommand[], settled: readonly Delivered[] = []): Promise<QueueOutcome[]> {
    const { queue, tuning } = this;
    for (const { serial } of settled) this.held.delete(serial);
    const soonMs = queue.nowMs() + (2 * tuning.claimMs) / 3;
    const serials = [...this.held].filter(
      (serial) => (queue.state.inFlight.get(serial)?.untilMs ?? Infinity) <= soonMs,
    );
    const extension = { kind: "settle", action: "extend", serials, visibilityTimeoutMs: tuning.claimMs } as const;
    return queue.appendAll(serials.length > 0 ? [extension, ...commands] : commands);
  }
}
