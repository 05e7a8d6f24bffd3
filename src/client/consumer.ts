import { type BatchHandler, ConsumerLoop } from "./consumer-loop.ts";
import { type Deadline, type DrainResult, drainUntil } from "./drain.ts";
import { BucketlogClientError } from "./errors.ts";
import type { ReadingOptions, StoredRecord } from "./records.ts";
import { notRunning, ConsumerSession, type SessionOptions } from "./consumer-session.ts";
import { type Abortable, keyOf, type OffsetCommit, type Start, type TopicPartition } from "./api-types.ts";
import type { Transport } from "./transport.ts";

export interface ConsumerOptions<Value = string, Key = string> extends SessionOptions, ReadingOptions<Value, Key> {
  /** Aborting it is the same as calling `stop`. */
  signal?: AbortSignal;
}

/** A member of a consumer group. It joins when one of its loops begins, and commits and leaves when that ends. */
export class Consumer<Value = string, Key = string> implements AsyncIterable<StoredRecord<Value, Key>> {
  private running: ConsumerLoop<Value, Key> | undefined;
  private readonly paused = new Map<string, TopicPartition>();

  /** @internal */
  constructor(
    private readonly transport: Transport,
    private readonly options: ConsumerOptions<Value, Key>,
  ) {}

  /** The partitions that are assigned to this consumer. */
  get assignment(): TopicPartition[] {
    return this.running?.session.tracker.assignment ?? [];
  }

  /**
   * A record counts as processed when the loop asks for the next one. So if the loop throws or breaks at a record, that
   * record is delivered again. To end after a record, call `stop`.
   */
  async *[Symbol.asyncIterator](): AsyncGenerator<StoredRecord<Value, Key>, void> {
    const loop = this.begin(this.options);
    try {
      yield* loop.eachRecord();
    } finally {
      this.running = undefined;
    }
  }

  /** Passes each poll's records to `handler` until stopped. If `handler` throws, leaves the group and rethrows. */
  async run(handler: BatchHandler<Value, Key>): Promise<void> {
    await this.begin(this.options)
      .eachBatch(handler)
      .finally(() => (this.running = undefined));
  }

  /**
   * For a worker that lives for one invocation: processes batches, committing each, until it has caught up or the time
   * is up, and then leaves. A handler that is still running `reserveMs` (1,000) before the deadline is abandoned.
   */
  async drain(handler: BatchHandler<Value, Key>, deadline: Deadline, { reserveMs = 1000 } = {}): Promise<DrainResult> {
    return drainUntil(deadline, reserveMs, ({ timeUp, cutOff }) => {
      const autoCommit = this.options.autoCommit === false ? false : { intervalMs: 0 };
      const loop = this.begin({ ...this.options, autoCommit }, timeUp, cutOff);
      const ended = loop.eachBatch(handler).finally(() => (this.running = undefined));
      return { membership: loop.session.membership, ended: ended.then(() => loop.result) };
    });
  }

  /** Ends the loop after the current record or batch. The loop then commits and leaves, so await the loop. */
  stop(): void {
    this.running?.stopping.abort();
  }

  /**
   * Commits the offsets given, or else all that has been processed. Within a loop or a handler, that includes the
   * current record, or the current batch unless the handler has called `done`. Throws `member_fenced` if a partition
   * has been lost.
   */
  async commit(offsets?: readonly OffsetCommit[], { signal }: Abortable = {}): Promise<void> {
    if (!this.running) throw notRunning();
    if (!offsets) this.running.markCurrent?.();
    await this.running.session.commit(offsets, signal);
  }

  /** The partition's next record will be the one at `to`. Commits follow the seek, so they can move backwards. */
  seek(at: TopicPartition, to: Start): void {
    if (!this.running?.session.tracker.seek(at, to)) {
      const detail = `The consumer does not own partition ${at.partition} of "${at.topic}". Seek in onAssigned.`;
      throw new BucketlogClientError("not_assigned", detail);
    }
    this.running.session.interrupt();
  }

  /** Stops delivering records from these partitions (by default, all) until `resume`. They stay assigned. */
  pause(partitions: readonly TopicPartition[] = this.assignment): void {
    for (const { topic, partition } of partitions) this.paused.set(keyOf({ topic, partition }), { topic, partition });
    this.running?.session.interrupt();
  }

  resume(partitions: readonly TopicPartition[] = [...this.paused.values()]): void {
    for (const one of partitions) this.paused.delete(keyOf(one));
    this.running?.session.interrupt();
  }

  private begin(
    options: ConsumerOptions<Value, Key>,
    timeUp?: AbortSignal,
    cutOff?: AbortSignal,
  ): ConsumerLoop<Value, Key> {
    if (this.running)
      throw new BucketlogClientError(
        "wrong_usage",
        "This consumer is running already. Make another for a second member.",
      );
    return (this.running = new ConsumerLoop(
      new ConsumerSession(this.transport, options, cutOff),
      options,
      this.paused,
      timeUp,
    ));
  }
}
