import { setMaxListeners } from "node:events";
import { mapLimited } from "../base/async.ts";
import { MIB, SECOND_MS } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { Admin } from "../client/admin.ts";
import { BucketlogClientError } from "../client/errors.ts";
import { checkSameTopic, fetchOnce } from "../client/fetch-request.ts";
import type { FetchAnswer, PartitionDescription, WireRecord } from "../client/api-types.ts";
import { readingQueryOf } from "../client/serializers.ts";
import type { Transport } from "../client/transport.ts";
import { pause } from "../client/timers-and-signals.ts";
import { CommandFailed } from "./exit-codes.ts";
import type { From } from "./flags.ts";

const WAIT_MS = 10 * SECOND_MS;
/** Each long poll uses a connection, so a topic with more partitions than this is polled on a timer instead. */
const MAX_LONG_POLLS = 64;
const POLL_INTERVAL_MS = 500;
const PARALLEL_LOOKUPS = 8;

export interface ConsumeOptions {
  topic: string;
  partition?: number;
  from: From;
  exitAtEnd?: boolean;
  value?: { schema: object };
}

/** Reads a topic's partitions round-robin, without a group. Records keep their order within each partition. */
export class TopicConsumer {
  /** The partitions being read, as last described. */
  private ranges: PartitionDescription[] = [];
  /** "earliest" is not resolved to an offset until the first read, since retention could delete that offset. */
  private readonly positions = new Map<number, number | "earliest">();
  private readonly longPolls = new Map<number, Promise<unknown>>();
  private readonly ended = new AbortController();
  private topicId: string | undefined;

  constructor(
    private readonly transport: Transport,
    private readonly options: ConsumeOptions,
  ) {
    setMaxListeners(0, this.ended.signal);
  }

  /** How many offsets lie between the positions and the ends last seen. */
  get remaining(): number {
    return this.ranges.reduce((total, range) => total + Math.max(0, this.lagOf(range)), 0);
  }

  async *records(): AsyncGenerator<WireRecord[]> {
    try {
      await this.describe();
      await mapLimited(this.ranges, PARALLEL_LOOKUPS, async (range) => {
        this.positions.set(range.partition, await this.startOf(range));
      });
      for (;;) {
        for (const range of this.ranges) if (this.lagOf(range) > 0) yield await this.read(range);
        if (this.options.exitAtEnd) {
          if (this.remaining === 0) return;
        } else {
          if (this.remaining === 0) await this.waitForRecords();
          await this.describe();
        }
      }
    } finally {
      this.ended.abort();
    }
  }

  private async describe(): Promise<void> {
    const { topic: name, partition } = this.options;
    const topic = await new Admin(this.transport).describeTopic(name);
    checkSameTopic(name, (this.topicId ??= topic.id), topic.id);
    this.ranges = topic.partitions.filter((range) => partition === undefined || range.partition === partition);
    if (this.ranges.length === 0) {
      throw new CommandFailed(
        `Topic ${quote(name)} has no partition ${partition}: its last is ${topic.partitionCount - 1}.`,
      );
    }
  }

  private async startOf({ partition, earliest, latest }: PartitionDescription): Promise<number | "earliest"> {
    const { from } = this.options;
    if (typeof from === "string") return from === "latest" ? latest : from;
    if ("timestamp" in from) {
      return (await new Admin(this.transport).offsets(this.options.topic, partition, from)).offset ?? latest;
    }
    if (from.offset >= earliest && from.offset <= latest) return from.offset;
    const choice = this.ranges.length > 1 ? " Choose one partition with --partition." : "";
    throw new CommandFailed(
      `--from ${from.offset} is out of range: partition ${partition} can be read from ${earliest} to ${latest}.${choice}`,
    );
  }

  private async read({ partition, latest }: PartitionDescription): Promise<WireRecord[]> {
    const { records, nextOffset } = await this.fetch(partition, { maxRecords: 10_000, maxBytes: 2 * MIB });
    this.positions.set(partition, nextOffset);
    return this.options.exitAtEnd ? records.filter(({ offset }) => offset < latest) : records;
  }

  /** The long polls only signal that records have arrived. Unfinished polls are reused by the next wait. */
  private async waitForRecords(): Promise<void> {
    if (this.ranges.length > MAX_LONG_POLLS) return pause(POLL_INTERVAL_MS);
    for (const { partition } of this.ranges) {
      if (this.longPolls.has(partition)) continue;
      const poll = this.fetch(partition, { maxRecords: 1, waitMs: WAIT_MS })
        // If the error persists, the read that follows gets it too, and reports it.
        .catch((error: unknown) =>
          error instanceof BucketlogClientError ? pause(POLL_INTERVAL_MS, this.ended.signal) : undefined,
        )
        .finally(() => this.longPolls.delete(partition));
      this.longPolls.set(partition, poll);
    }
    await Promise.race(this.longPolls.values());
  }

  private fetch(partition: number, limits: Record<string, number>): Promise<FetchAnswer> {
    const query = { offset: this.positions.get(partition) ?? "earliest", ...limits };
    return fetchOnce(this.transport, this.options.topic, partition, {
      ...query,
      ...readingQueryOf(this.options),
      topicId: this.topicId,
      signal: this.ended.signal,
    });
  }

  private lagOf({ partition, earliest, latest }: PartitionDescription): number {
    const position = this.positions.get(partition);
    return latest - (typeof position === "number" ? position : earliest);
  }
}
