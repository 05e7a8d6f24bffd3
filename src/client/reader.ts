import { decodeRecords, type ReadingOptions, type StoredRecord } from "./records.ts";
import { readingQueryOf } from "./serializers.ts";
import { fetchOnce } from "./fetch-request.ts";
import { type Abortable, type FetchAnswer, type Start, startOnWire } from "./api-types.ts";
import type { Transport } from "./transport.ts";

const WAIT_MS = 10_000;

export interface ReaderOptions<Value = string, Key = string> extends ReadingOptions<Value, Key>, Abortable {
  /** 0 by default. If omitted when the topic has more partitions, the reader warns that it does not read them. */
  partition?: number;
  /** `earliest` by default. */
  from?: Start;
  /** An earlier reader's `topicId`, when `from` is its `nextOffset`. Reading fails if another topic now has the name. */
  topicId?: string;
  /** Stop at the end of the partition as it was at the start, rather than wait for more. */
  untilEnd?: boolean;
  /** Only records with this key, which is text. */
  onlyKey?: string;
  /** For each request. */
  maxRecords?: number;
  maxBytes?: number;
}

/** Reads one partition in order, with no group and nothing stored. Aborting its signal ends it without an error. */
export class Reader<Value = string, Key = string> implements AsyncIterable<StoredRecord<Value, Key>> {
  /** The offset to resume from. It advances when the loop asks for more. After `untilEnd`, it is the partition's end. */
  nextOffset: number | undefined;
  /** The id of the topic that `nextOffset` is in. Reading fails if that topic is deleted, even if it is recreated. */
  topicId: string | undefined;
  private hasWarned = false;

  /** @internal */
  constructor(
    private readonly transport: Transport,
    private readonly topic: string,
    private readonly options: ReaderOptions<Value, Key>,
  ) {
    this.topicId = options.topicId;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<StoredRecord<Value, Key>, void> {
    for await (const records of this.batches()) {
      for (const record of records) {
        yield record;
        this.nextOffset = record.offset + 1;
        if (this.options.signal?.aborted) return;
      }
    }
  }

  /** Yields the records of one request at a time. No batch is empty. */
  async *batches(): AsyncGenerator<StoredRecord<Value, Key>[], void> {
    const { untilEnd, signal } = this.options;
    for (let end: number | undefined; ;) {
      const page = await this.fetch().catch((error: unknown) => {
        if (!signal?.aborted) throw error;
      });
      if (!page) return;
      this.topicId ??= page.topicId;
      this.warnOfOtherPartitions(page);
      const last = (end ??= untilEnd ? page.highWatermark : Infinity);
      const { records, failure } = await decodeRecords(
        page.records.filter(({ offset }) => offset < last),
        this.options,
      );
      const nextOffset = failure ? Number(failure.problem.offset) : Math.min(page.nextOffset, end);
      this.nextOffset = records[0]?.offset ?? nextOffset;
      if (records.length > 0) yield records;
      this.nextOffset = nextOffset;
      if (failure) throw failure;
      if (nextOffset >= end) return;
    }
  }

  private fetch(): Promise<FetchAnswer> {
    const { partition = 0, from = "earliest", untilEnd, onlyKey: key, maxRecords, maxBytes, signal } = this.options;
    const start = startOnWire(this.nextOffset ?? from);
    // Resolve "latest" or a time without waiting, so that a retry cannot resolve it to a later offset.
    const waitMs = untilEnd || this.nextOffset === undefined ? 0 : WAIT_MS;
    const query = { ...(typeof start === "object" ? start : { offset: start }), key, maxRecords, maxBytes, waitMs };
    return fetchOnce(this.transport, this.topic, partition, {
      ...query,
      ...readingQueryOf(this.options),
      topicId: this.topicId,
      signal,
    });
  }

  private warnOfOtherPartitions({ partitionCount = 1 }: FetchAnswer): void {
    if (this.hasWarned || partitionCount === 1 || this.options.partition !== undefined) return;
    this.hasWarned = true;
    // eslint-disable-next-line no-console -- The client has no log of its own, and an error would stop programs that work.
    console.warn(
      `Bucketlog: topic "${this.topic}" has ${partitionCount} partitions, and this reader reads only partition 0. ` +
        "Give each reader its partition, or use a consumer to read them all.",
    );
  }
}
