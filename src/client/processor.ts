import type { PollAnswer } from "./api-types.ts";
import { type Deadline, DRAIN_WAIT_MS, type DrainResult, type DrainSignals, drainUntil } from "./drain.ts";
import { BucketlogClientError, checkAtLeast, hasCode } from "./errors.ts";
import { GroupMembership, isFenced, type MembershipOptions } from "./group-membership.ts";
import type { SendingOptions } from "./produce-request.ts";
import { decodeRecords, type ReadingOptions, type StoredRecord } from "./records.ts";
import { onAbort, pause, untilAborted } from "./timers-and-signals.ts";
import { transact, type TransactionResult, type TransactionWrite } from "./transaction.ts";
import type { Transport } from "./transport.ts";

/** After this many refused transactions in a row, the last refusal is thrown. */
const MAX_REFUSALS = 20;
const BACKOFF_STEP_MS = 50;

export interface ProcessorOptions<Value = string, Key = string>
  extends MembershipOptions, ReadingOptions<Value, Key>, SendingOptions {
  /** How long a poll waits for records. 10,000 by default. */
  waitMs?: number;
  /** Heartbeats stop once a batch has taken this long, so that others take over. 300,000 by default. */
  maxProcessingMs?: number;
  /** Called once a batch's writes and offsets are committed. */
  onCommitted?: (result: TransactionResult) => unknown;
  /** Called when a batch was not seen to commit. Reading goes on from the group's offsets, whether it did or not. */
  onRefused?: (error: BucketlogClientError) => unknown;
  /** Aborting it is the same as calling `stop`. */
  signal?: AbortSignal;
}

/** Returns what to write for these records. It may be called again with the same records, so it should have no other effect. */
export type Transform<Value = string, Key = string> = (
  records: StoredRecord<Value, Key>[],
) => readonly TransactionWrite[] | Promise<readonly TransactionWrite[]>;

/** A member of a group that commits each poll's offsets in one transaction with what it writes. So each is written once. */
export class Processor<Value = string, Key = string> {
  private stopping: AbortController | undefined;

  /** @internal */
  constructor(
    private readonly transport: Transport,
    private readonly options: ProcessorOptions<Value, Key>,
  ) {
    checkAtLeast(0, { waitMs: options.waitMs, maxProcessingMs: options.maxProcessingMs });
  }

  /** Goes on until stopped. If `transform` throws, it leaves the group and rethrows. */
  async run(transform: Transform<Value, Key>): Promise<void> {
    await this.begin(transform).ended;
  }

  /**
   * For a worker that lives for one invocation: goes on until it has caught up or the time is up, and then leaves. A batch
   * that is still being transformed `reserveMs` (1,000) before the deadline is abandoned.
   */
  async drain(transform: Transform<Value, Key>, deadline: Deadline, { reserveMs = 1000 } = {}): Promise<DrainResult> {
    return drainUntil(deadline, reserveMs, (signals) => this.begin(transform, signals));
  }

  /** Ends `run` or `drain` once the batch under way has been committed. */
  stop(): void {
    this.stopping?.abort();
  }

  private begin(transform: Transform<Value, Key>, drain?: DrainSignals) {
    if (this.stopping)
      throw new BucketlogClientError(
        "wrong_usage",
        "This processor is running already. Make another for a second member.",
      );
    const stopping = (this.stopping = new AbortController());
    const listeners = [this.options.signal, drain?.timeUp].map((signal) => onAbort(signal, () => stopping.abort()));
    const session = new ProcessorSession(this.transport, this.options, stopping.signal, drain);
    const { membership } = session;
    const ended = session.run(transform).finally(async () => {
      for (const stopListening of listeners) stopListening();
      await membership.leave(drain?.cutOff);
      this.stopping = undefined;
    });
    return { membership, ended };
  }
}

/** A processor from joining to leaving. */
class ProcessorSession<Value, Key> {
  readonly membership: GroupMembership;
  private busySinceMs: number | undefined;
  private refusals = 0;
  private committedPosition: string | undefined;

  constructor(
    private readonly transport: Transport,
    private readonly options: ProcessorOptions<Value, Key>,
    private readonly stopped: AbortSignal,
    /** Set only for a drain, which also ends when it has caught up. */
    private readonly drain: DrainSignals | undefined,
  ) {
    const { maxProcessingMs = 300_000 } = options;
    // The transaction itself finds out whether the member still has its partitions.
    this.membership = new GroupMembership(transport, options, {
      isStuck: () => Date.now() - (this.busySinceMs ?? Infinity) > maxProcessingMs,
      onFenced: () => undefined,
      onRebalancing: () => undefined,
    });
  }

  async run(transform: Transform<Value, Key>): Promise<DrainResult> {
    const result = { records: 0, caughtUp: false };
    for (let waitMs = 0; !this.stopped.aborted && !result.caughtUp;) {
      const answer = await this.poll(waitMs);
      if (!answer) break;
      waitMs = this.drain ? (answer.pending > 0 ? DRAIN_WAIT_MS : 0) : (this.options.waitMs ?? 10_000);
      if (!(await this.commit(answer, transform))) continue;
      result.records += answer.records.length;
      const isAtEnd = answer.assignment.every(({ nextOffset, highWatermark }) => nextOffset >= highWatermark);
      result.caughtUp = this.drain !== undefined && answer.pending === 0 && isAtEnd;
    }
    return result;
  }

  /** Undefined if it was stopped. A join is not abandoned, since only its answer has the cursor with which to leave. */
  private async poll(waitMs: number): Promise<PollAnswer | undefined> {
    const { membership, stopped } = this;
    try {
      return await (membership.hasJoined
        ? membership.poll({ waitMs }, { signal: stopped })
        : membership.poll({ waitMs: 0 }, { giveUp: stopped, signal: this.drain?.cutOff }));
    } catch (error) {
      if (stopped.aborted && error !== this.drain?.cutOff.reason) return undefined;
      throw error;
    }
  }

  /** False if the batch was not seen to commit. */
  private async commit(
    { records, cursor, assignment }: PollAnswer,
    transform: Transform<Value, Key>,
  ): Promise<boolean> {
    const { group, compression, partitioner, onCommitted, onRefused } = this.options;
    const offsets = assignment.map(({ topic, partition, nextOffset: offset }) => ({ topic, partition, offset }));
    const position = JSON.stringify(offsets);
    if (records.length === 0 && (offsets.length === 0 || position === this.committedPosition)) return true;
    const writes = records.length > 0 ? await this.writesFor(records, transform) : [];
    if (!writes) return false;
    const signal = this.drain?.cutOff;
    let result: TransactionResult | undefined;
    try {
      // A poll with no records may have passed aborted ones, which retention must not find uncommitted.
      if (records.length === 0) await this.membership.commit(offsets, signal);
      else
        result = await transact(this.transport, {
          writes,
          commit: { group, cursor },
          compression,
          partitioner,
          signal,
        });
    } catch (error) {
      const mayGoOn = isFenced(error) || hasCode(error, "offset_conflict") || hasCode(error, "outcome_unknown");
      if (!mayGoOn || ++this.refusals >= MAX_REFUSALS) throw error;
      // A member that is still in the group takes its own place. One that has been replaced must hear so from its poll.
      if (!isFenced(error) || (hasCode(error, "member_fenced") && error.problem.lost.length > 0))
        this.membership.startAgain();
      await onRefused?.(error as BucketlogClientError);
      await pause(BACKOFF_STEP_MS * this.refusals * Math.random(), this.stopped);
      return false;
    }
    this.refusals = 0;
    this.committedPosition = position;
    if (result) await onCommitted?.(result);
    return true;
  }

  /** Undefined if a drain's time ran out. */
  private async writesFor(
    polled: PollAnswer["records"],
    transform: Transform<Value, Key>,
  ): Promise<TransactionWrite[] | undefined> {
    const timeUp = this.drain?.timeUp;
    this.busySinceMs = Date.now();
    try {
      const { records, failure } = await decodeRecords(polled, this.options);
      if (failure) throw failure;
      const writes: unknown = records.length > 0 ? await untilAborted(Promise.resolve(transform(records)), timeUp) : [];
      if (Array.isArray(writes)) return (writes as TransactionWrite[]).filter((write) => write.records.length > 0);
      throw new BucketlogClientError("wrong_usage", "A transform must return a list of writes, which may be empty.");
    } catch (error) {
      if (timeUp?.aborted && error === timeUp.reason) return undefined;
      throw error;
    } finally {
      this.busySinceMs = undefined;
    }
  }
}
