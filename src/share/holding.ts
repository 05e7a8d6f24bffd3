import { type Deferred, deferred } from "../base/async.ts";
import { required } from "../base/errors.ts";
import { JournalClosed } from "../journal/directory.ts";
import type { QueueCommand, QueueOutcome, SettleCommand, Settlement } from "../queues/commands.ts";
import type { OpenQueue } from "../queues/open-queue.ts";

export type Verdict = "accept" | "release" | "reject" | "renew";

const SETTLEMENTS: Record<Verdict, Settlement> = {
  accept: { action: "ack" },
  release: { action: "release" },
  reject: { action: "reject" },
  renew: { action: "extend" },
};

export interface Acknowledgement {
  partition: number;
  /** A run is read only as far as the first offset that the member does not hold, so it may be of any length. */
  runs: { firstOffset: number; lastOffset: number; verdict: Verdict }[];
}

/** The deliveries from one queue that a member has yet to settle. */
export class Holding {
  /** Serials, by partition and offset. */
  private readonly serials = new Map<number, Map<number, number>>();
  private postponed: { command: SettleCommand; outcome: Deferred<QueueOutcome> }[] = [];

  constructor(public queue: OpenQueue) {}

  /** False if the member still holds another delivery at that offset, which a redrive can cause. */
  add(partition: number, offset: number, serial: number): boolean {
    let own = this.serials.get(partition);
    if (!own) this.serials.set(partition, (own = new Map<number, number>()));
    const earlier = own.get(offset) ?? serial;
    if (earlier !== serial && this.queue.journal.state.inFlight.has(earlier)) return false;
    own.set(offset, serial);
    return true;
  }

  /** Keeps what is held within the queue's limit on messages in flight, though the member never settles any. */
  forgetEnded(): void {
    const { inFlight } = this.queue.journal.state;
    for (const own of this.serials.values())
      for (const [offset, serial] of own) if (!inFlight.has(serial)) own.delete(offset);
  }

  /**
   * Returns the partitions of which some offset was no longer the member's. As in Kafka, it settles none of theirs if it
   * can tell. Accepts wait for `append` or `flush`, so that they can share an entry with the next receive.
   */
  acknowledge(acknowledgements: readonly Acknowledgement[]): {
    stored: Promise<unknown>;
    refused: Promise<Set<number>>;
  } {
    const refused = new Set<number>();
    const outcomes: Promise<unknown>[] = [];
    const immediate: Promise<unknown>[] = [];
    for (const acknowledgement of acknowledgements) {
      const { partition } = acknowledgement;
      const byVerdict = this.take(acknowledgement);
      if (!byVerdict) refused.add(partition);
      for (const [verdict, serials] of byVerdict ?? []) {
        const outcome = this.settle(SETTLEMENTS[verdict], serials, verdict === "accept");
        outcomes.push(outcome.then((stale) => stale.length > 0 && refused.add(partition)));
        if (verdict !== "accept") immediate.push(outcome);
      }
    }
    return { stored: Promise.allSettled(immediate), refused: Promise.all(outcomes).then(() => refused) };
  }

  /** Appends the command in one entry with the accepts that are waiting. */
  async append(command: QueueCommand): Promise<QueueOutcome> {
    return required((await this.appendPostponed([command])).at(-1), "an outcome");
  }

  /** It never fails: each accept's own outcome does. */
  async flush(): Promise<void> {
    if (this.postponed.length > 0) await this.appendPostponed([]).catch(() => undefined);
  }

  async releaseAll(): Promise<void> {
    await this.flush();
    this.forgetEnded();
    await this.settle(
      { action: "release", delayMs: 0 },
      [...this.serials.values()].flatMap((own) => [...own.values()]),
    );
  }

  /** Returns the serials that were no longer in flight. */
  async settle(settlement: Settlement, serials: number[], isPostponed = false): Promise<number[]> {
    if (serials.length === 0) return [];
    const command: SettleCommand = { kind: "settle", serials: [], runs: runsOf(serials), ...settlement };
    const outcome = deferred<QueueOutcome>();
    if (isPostponed) this.postponed.push({ command, outcome });
    try {
      const { stale = [] } = await (isPostponed ? outcome.promise : this.queue.append(command));
      if (settlement.action === "reject" || settlement.action === "release") await this.queue.deadLetters.writeIfAble();
      return stale;
    } catch (error) {
      if (error instanceof JournalClosed) return serials;
      throw error;
    }
  }

  /** The serials for each verdict. Undefined if some offset is not held. */
  private take({ partition, runs }: Acknowledgement): Map<Verdict, number[]> | undefined {
    const [own, byVerdict] = [this.serials.get(partition), new Map<Verdict, number[]>()];
    for (const { firstOffset, lastOffset, verdict } of runs) {
      const serials = byVerdict.get(verdict) ?? [];
      byVerdict.set(verdict, serials);
      for (let offset = firstOffset; offset <= lastOffset; offset++) {
        const serial = own?.get(offset);
        if (serial === undefined) return undefined;
        serials.push(serial);
      }
    }
    return byVerdict;
  }

  private async appendPostponed(more: QueueCommand[]): Promise<QueueOutcome[]> {
    const { postponed } = this;
    this.postponed = [];
    const appending = this.queue.appendAll([...postponed.map(({ command }) => command), ...more]);
    for (const [index, { outcome }] of postponed.entries())
      appending.then((all) => outcome.resolve(required(all[index], "an outcome")), outcome.reject);
    return appending;
  }
}

function runsOf(serials: readonly number[]): NonNullable<SettleCommand["runs"]> {
  const runs: [first: number, count: number][] = [];
  for (const serial of serials) {
    const last = runs.at(-1);
    if (last && last[0] + last[1] === serial) last[1]++;
    else runs.push([serial, 1]);
  }
  return runs;
}
