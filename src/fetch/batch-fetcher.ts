import { mapLimited } from "../base/async.ts";
import { BucketlogError } from "../base/errors.ts";
import { isRecent } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { TimeLimit } from "../base/time-limit.ts";
import { type Lane, type Lanes, openPartition } from "../lane/lanes.ts";
import type { AbortedRange } from "../records/markers.ts";
import type { Context } from "../storage/context.ts";
import type { Topic } from "../topics/topic.ts";
import type { Topics } from "../topics/topics.ts";
import type { Budgeted } from "./answer-memory.ts";
import { isAtEnd, isInSegments, type Source } from "./answer.ts";
import { BatchAnswer, BatchPage } from "./batch-answer.ts";
import type { LogReader } from "./log-reader.ts";
import { type OffsetRange, offsetRangeOf } from "./offset-range.ts";

const PARALLEL_LOOKUPS = 32;
const REPLAY_FRESH_MS = SECOND_MS;

export interface BatchSource {
  topic: string;
  partition: number;
  offset: number;
  maxBytes: number;
  /** Whether the reader goes on from where its last fetch of this topic ended. */
  continues?: (topic: Topic) => boolean;
  /** Throws if the offset is not one of the topic that now has the name. */
  checkTopic?: (topic: Topic) => void;
}

export interface BatchLimits extends Budgeted {
  maxBytes: number;
  minBytes: number;
  waitMs: number;
  readsUncommitted?: boolean;
  /** Throws if the caller may not read the topic. */
  check?: (topic: string) => void;
  /** The epoch that the batches are to carry, if not their own. */
  leaderEpochOf?: (topic: Topic) => number | undefined;
}

export interface FetchedBatches extends Pick<BatchPage, "batches" | "nextOffset" | "error">, Partial<OffsetRange> {
  topic?: Topic;
  aborted?: AbortedRange[];
}

/** Fetches for Kafka's clients: whole batches, from many partitions that are named by topic. */
export class BatchFetcher {
  constructor(
    private readonly context: Context,
    private readonly topics: Topics,
    private readonly lanes: Lanes,
    private readonly reader: LogReader,
  ) {}

  async fetch(sources: readonly BatchSource[], limits: BatchLimits): Promise<Map<BatchSource, FetchedBatches>> {
    const wait = new TimeLimit(this.context.runtime, limits.waitMs, limits.signal);
    const answer = new BatchAnswer(limits);
    const catchUps = new Map((await this.waitIfAtEnd(sources, limits, wait)).map((lane) => [lane, Promise.resolve()]));
    const opened = await mapLimited(sources, PARALLEL_LOOKUPS, async (source) => {
      try {
        limits.check?.(source.topic);
        const { topic, lane } = await this.open(source, catchUps);
        const { partition, offset, maxBytes } = source;
        const page = new BatchPage(
          answer,
          lane,
          partition,
          offset,
          maxBytes,
          limits.readsUncommitted === true,
          limits.leaderEpochOf?.(topic),
        );
        return { source, topic, page };
      } catch (error) {
        return { source, error };
      }
    });
    const pages = opened.flatMap(({ page }) => page ?? []);
    answer.isFull = pages.length === 0 || pages.length < sources.length;
    try {
      await this.reader.read(pages, answer, { ...limits, wait });
      // Nobody is told that a partition ends where it did a moment ago.
      await this.reader.catchUp(pages.filter((page) => !catchUps.has(page.lane) && isAtEnd(page)));
    } catch (error) {
      // Storage failed during the wait. The next fetch starts by catching up, and so reports that for each partition.
      if (!(error instanceof BucketlogError)) throw error;
    } finally {
      wait.end();
    }

    return new Map(
      opened.map(({ source, topic, page, error }): [BatchSource, FetchedBatches] => {
        if (!page) return [source, { batches: [], nextOffset: source.offset, error }];
        const { batches, nextOffset } = page;
        const { earliest, latest, stable } = offsetRangeOf(page.lane, source.partition);
        const aborted = [...page.aborted.values()];
        const range = { earliest, latest: Math.max(latest, nextOffset), stable };
        return [source, { batches, nextOffset, topic, aborted, error: page.error, ...range }];
      }),
    );
  }

  /** Returns the lanes that it has caught up. Whatever fails here is met again, and reported, for each partition. */
  private async waitIfAtEnd(sources: readonly BatchSource[], limits: BatchLimits, wait: TimeLimit): Promise<Lane[]> {
    if (limits.waitMs <= 0 || limits.minBytes <= 0 || sources.length === 0) return [];
    const atEnd: Source[] = [];
    try {
      for (const { topic: name, partition, offset } of sources) {
        limits.check?.(name);
        const topic = await this.topics.lookUp(name, partition);
        const source = topic &&
          partition >= 0 && {
            lane: this.lanes.of(topic, partition),
            partition,
            offset,
            readsUncommitted: limits.readsUncommitted,
          };
        if (!source || !isAtEnd(source)) return [];
        atEnd.push(source);
      }
      await this.reader.catchUp(atEnd, wait);
      return atEnd.map(({ lane }) => lane);
    } catch {
      return [];
    }
  }

  /** A reader that is working through segments gets the same records whatever has been appended in the last second. */
  private isReplaying({ continues, partition, offset }: BatchSource, topic: Topic, lane: Lane): boolean {
    const isFresh = isRecent(this.context.runtime, lane.currentAtMs, REPLAY_FRESH_MS);
    return isFresh && isInSegments({ lane, partition, offset }) && continues?.(topic) === true;
  }

  /** Each lane catches up once, however many of its partitions are asked for, but after the catalogue has shown each. */
  private open(source: BatchSource, catchUps: Map<Lane, Promise<void>>): Promise<{ topic: Topic; lane: Lane }> {
    const { partition } = source;
    return this.topics.using(source.topic, partition, async (topic) => {
      const lane = this.lanes.of(topic, partition);
      if (!catchUps.has(lane) && !this.isReplaying(source, topic, lane)) catchUps.set(lane, lane.catchUp());
      await catchUps.get(lane);
      if (partition >= lane.state.partitionCount) await lane.catchUp();
      openPartition(lane, partition);
      source.checkTopic?.(topic);
      return { topic, lane };
    });
  }
}
