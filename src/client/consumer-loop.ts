import { DRAIN_WAIT_MS } from "./drain.ts";
import { PolledBatch, type RecordPosition } from "./polled-batch.ts";
import { decodeRecords, type ReadingOptions, type StoredRecord } from "./records.ts";
import type { ConsumerSession } from "./consumer-session.ts";
import { keyOf, type PollAnswer, type TopicPartition } from "./api-types.ts";
import { onAbort, untilAborted } from "./timers-and-signals.ts";

export interface Batch {
  /** Aborts when the consumer loses its partitions or a drain runs out of time. Then only `done` marks records. */
  signal: AbortSignal;
  /** Marks a record, and those before it in its partition, as processed. Returning marks them all. */
  done: (record: RecordPosition) => void;
}

/** Receives records from several partitions. Each partition's records are in order. */
export type BatchHandler<Value = string, Key = string> = (records: StoredRecord<Value, Key>[], batch: Batch) => unknown;

/** Passes polled records to the application, one by one or in batches, and tracks which have been processed. */
export class ConsumerLoop<Value, Key> {
  readonly stopping = new AbortController();
  readonly result = { records: 0, caughtUp: false };
  /** Marks the record or batch that the application is working on as processed. */
  markCurrent: (() => void) | undefined;

  constructor(
    readonly session: ConsumerSession,
    private readonly options: ReadingOptions<Value, Key> & { signal?: AbortSignal },
    private readonly paused: ReadonlyMap<string, TopicPartition>,
    /** Set only for a drain, which also ends when it has caught up. */
    private readonly timeUp?: AbortSignal,
  ) {}

  async *eachRecord(): AsyncGenerator<StoredRecord<Value, Key>, void> {
    const { session } = this;
    for await (const { records, polled } of this.polledBatches()) {
      // Once a record is withheld, so are its partition's later ones, even if the partition is resumed meanwhile.
      const withheld = new Set<string>();
      for (const record of records) {
        if (!this.mayDeliver(record) || session.isRebalanceDue) withheld.add(keyOf(record));
        if (withheld.has(keyOf(record))) continue;
        const { topic, partition, offset } = record;
        const mark = (): void => polled.done({ topic, partition, offset });
        this.setCurrent(mark);
        try {
          yield record;
        } finally {
          this.setCurrent(undefined);
        }
        mark();
        if (session.isCommitDue) await session.commitIfDue();
      }
    }
  }

  async eachBatch(handler: BatchHandler<Value, Key>): Promise<void> {
    for await (const { records: all, polled } of this.polledBatches()) {
      const records = all.filter((record) => this.mayDeliver(record));
      if (records.length === 0) continue;
      const lasts = new Map(records.map((record) => [keyOf(record), { ...record }]));
      const mark = (): void => lasts.forEach((record) => polled.done(record));
      const batch = new AbortController();
      const listeners = [this.session.fenced.signal, this.timeUp].map((signal) => onAbort(signal, () => batch.abort()));
      let marksItsOwn = false;
      const done = (record: RecordPosition): void => {
        marksItsOwn = true;
        polled.done(record);
        this.session.commitInBackgroundIfDue();
      };
      this.setCurrent(() => {
        if (!marksItsOwn && !batch.signal.aborted) mark();
      });
      try {
        const handling = handler(records, { signal: batch.signal, done });
        await untilAborted(Promise.resolve(handling), this.timeUp);
        // A handler that returns after the abort may not have processed every record.
        if (!batch.signal.aborted) mark();
      } catch (error) {
        if (!batch.signal.aborted) throw error;
      } finally {
        this.setCurrent(undefined);
        for (const stopListening of listeners) stopListening();
      }
    }
  }

  private async *polledBatches(): AsyncGenerator<{ records: StoredRecord<Value, Key>[]; polled: PolledBatch }, void> {
    const { session, stopping, result } = this;
    const listeners = [this.options.signal, this.timeUp].map((signal) => onAbort(signal, () => stopping.abort()));
    let hasFailed = false;
    try {
      for (let waitMs = this.timeUp ? 0 : Infinity; !stopping.signal.aborted && !result.caughtUp;) {
        const answer = await session.poll(this.paused, waitMs, stopping.signal);
        if (!answer) continue;
        const { records, failure } = await decodeRecords(answer.records, this.options);
        const polled = new PolledBatch(session.tracker, answer, records, !failure);
        try {
          yield { records, polled };
        } finally {
          polled.close();
          result.records += polled.doneCount;
        }
        if (failure) throw failure;
        if (!this.timeUp) continue;
        result.caughtUp = this.hasCaughtUp(answer);
        waitMs = answer.pending > 0 ? DRAIN_WAIT_MS : 0;
      }
    } catch (error) {
      hasFailed = true;
      throw error;
    } finally {
      for (const stopListening of listeners) stopListening();
      // An error while leaving must not hide the first error, which is the cause.
      await (hasFailed ? session.end().catch(() => undefined) : session.end());
    }
  }

  private mayDeliver(record: RecordPosition): boolean {
    const { tracker, fenced } = this.session;
    return (
      tracker.isCurrent(record) &&
      !fenced.signal.aborted &&
      !this.stopping.signal.aborted &&
      !this.paused.has(keyOf(record))
    );
  }

  private setCurrent(mark: (() => void) | undefined): void {
    this.markCurrent = mark;
    this.session.busySinceMs = mark && Date.now();
  }

  private hasCaughtUp({ assignment, pending }: PollAnswer): boolean {
    const isAtEnd = (assigned: (typeof assignment)[number]): boolean =>
      this.paused.has(keyOf(assigned)) ||
      (this.session.tracker.isCurrent(assigned) && assigned.nextOffset >= assigned.highWatermark);
    return pending === 0 && assignment.every(isAtEnd);
  }
}
