import { mapLimited } from "../base/async.ts";
import { upTo } from "../base/collections.ts";
import { hasCode, required } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import { TimeLimit } from "../base/time-limit.ts";
import { checkInRange, type Lane, laneIdsOf, type Lanes, openPartition, PARALLEL_LANES } from "../lane/lanes.ts";
import { endOf, partitionOf, stableOffsetOf } from "../lane/state.ts";
import type { LogRecord } from "../records/record.ts";
import { withManifest } from "../segments/manifest.ts";
import type { Context } from "../storage/context.ts";
import { type Topic, topicNotFound, topicReplaced } from "../topics/topic.ts";
import type { Topics } from "../topics/topics.ts";
import type { Budgeted } from "./answer-memory.ts";
import { isAtEnd, readableEndOf } from "./answer.ts";
import { firstAtOrAfter, newestRecord } from "./find-by-time.ts";
import type { LogReader } from "./log-reader.ts";
import { type OffsetRange, offsetRangeOf } from "./offset-range.ts";
import { oldestTimestampFrom } from "./oldest-record.ts";
import { RecordAnswer, type RecordLimits } from "./record-answer.ts";

export type Start = number | "earliest" | "latest" | { timestamp: number };

export interface FetchRequest extends Pick<RecordLimits, "maxRecords" | "maxBytes" | "minBytes" | "key">, Budgeted {
  topic: string;
  /** Makes the fetch fail, rather than read a successor, if the topic has been deleted and made again. */
  topicId?: string;
  partition: number;
  start: Start;
  waitMs: number;
}

export interface FetchResult {
  topicId: string;
  partitionCount: number;
  records: LogRecord[];
  nextOffset: number;
  highWatermark: number;
}

export interface PartitionDescription extends OffsetRange {
  /** The id of the lease that last led the partition's lane. It may have expired. */
  leader: string | null;
  leaderEpoch: number;
}

/** Reads by topic name. Every call sees all that was acknowledged, through any process, before it began. */
export class Fetcher {
  constructor(
    private readonly context: Context,
    private readonly topics: Topics,
    private readonly lanes: Lanes,
    private readonly reader: LogReader,
  ) {}

  async fetch(request: FetchRequest): Promise<FetchResult> {
    const { partition, start, waitMs } = request;
    const wait = new TimeLimit(this.context.runtime, waitMs, request.signal);
    let { topicId } = request;
    const fetchFrom = async (topic: Topic): Promise<FetchResult> => {
      const lane = this.lanes.of(topic, partition);
      if (waitMs > 0 && typeof start === "number" && (topicId ?? topic.id) === topic.id) {
        // A wait that has begun belongs to this topic, even if that turns out to have been deleted meanwhile.
        if (await this.reader.catchUp([{ lane, partition, offset: start }], wait)) topicId = topic.id;
      } else {
        await lane.catchUp();
      }
      openPartition(lane, partition);
      // Offsets mean nothing in another topic of the same name.
      if ((topicId ??= topic.id) !== topic.id) throw topicReplaced(topic.name);

      const { records, nextOffset } = await this.read(lane, request, wait);
      openPartition(lane, partition);
      const highWatermark = Math.max(nextOffset, stableOffsetOf(lane.state, partition));
      return { records, nextOffset, highWatermark, topicId, partitionCount: topic.partitionCount };
    };
    return this.topics.using(request.topic, partition, fetchFrom).finally(wait.end);
  }

  /** `found` is the first record at or after the timestamp, if one is given and there is such a record. */
  offsets(
    name: string,
    partition: number,
    timestamp?: number | "newest",
    { readsUncommitted = false } = {},
  ): Promise<OffsetRange & { topic: Topic; found?: LogRecord }> {
    return this.topics.using(name, partition, async (topic) => {
      const { stored } = this.reader;
      const lane = this.lanes.of(topic, partition);
      await this.reader.catchUpLanes([lane]);
      const reading = { lane, partition, readsUncommitted };
      let found: LogRecord | undefined;
      if (timestamp === "newest") found = await newestRecord(this.context, stored, lane, partition);
      else if (timestamp !== undefined) found = await firstAtOrAfter(stored, reading, timestamp);
      openPartition(lane, partition);
      if (found && found.offset >= readableEndOf(reading)) found = undefined;
      return { topic, found, ...offsetRangeOf(lane, partition) };
    });
  }

  /** The topic as the catalogue has it now, with the offsets of each partition. */
  async describe(name: string): Promise<{ topic: Topic; partitions: PartitionDescription[] }> {
    return this.topics.following(name, await this.topics.find(name), async (topic) => {
      if (!topic) throw topicNotFound(name);
      const lanes = laneIdsOf(topic).map((laneId) => this.lanes.get(laneId));
      await this.reader.catchUpLanes(lanes);
      const partitions = upTo(topic.partitionCount).map((partition) => {
        const lane = required(lanes[partition % lanes.length], "a lane");
        openPartition(lane, partition);
        return { leader: lane.state.leader, leaderEpoch: lane.state.leaderEpoch, ...offsetRangeOf(lane, partition) };
      });
      return { topic, partitions };
    });
  }

  /** The least timestamp among the first records at or after these offsets, as of the lanes' states. */
  oldestTimestampFrom(
    topic: Topic,
    starts: readonly { partition: number; offset: number }[],
  ): Promise<number | undefined> {
    const sources = starts.map((start) => ({ ...start, lane: this.lanes.of(topic, start.partition) }));
    return oldestTimestampFrom(this.reader, sources);
  }

  /** The bytes of each partition's batches, as of the lanes' states. It loads their manifests. */
  sizesOf(topic: Topic): Promise<number[]> {
    return mapLimited(upTo(topic.partitionCount), PARALLEL_LANES, async (partition) => {
      const lane = this.lanes.of(topic, partition);
      if (lane.position === 0) await lane.catchUp();
      return withManifest(this.context, lane, (manifest) => {
        const { runs, startOffset } = partitionOf(lane.state, partition);
        const segments = manifest.of(partition).filter(({ endOffset }) => endOffset > startOffset);
        return (
          sum(segments, ({ logBytes }) => logBytes) + sum(runs, (run) => (endOf(run) > startOffset ? run.sizeBytes : 0))
        );
      });
    });
  }

  private async read(
    lane: Lane,
    request: FetchRequest,
    wait: TimeLimit,
  ): Promise<Pick<FetchResult, "records" | "nextOffset">> {
    const { partition, start } = request;
    for (;;) {
      const offset = await this.resolve(lane, partition, start);
      const source = { lane, partition, offset };
      const hadRecords = !isAtEnd(source);
      // A start at a time that no record has reached waits at the end, and passes over older records that arrive there.
      let isTooEarly = typeof start === "object";
      const skips =
        typeof start === "object"
          ? (record: LogRecord) => (isTooEarly &&= record.timestamp < start.timestamp)
          : undefined;
      const answer = new RecordAnswer(this.context.runtime, { ...request, skips });
      try {
        checkInRange(openPartition(lane, partition), partition, offset);
        await this.reader.read([source], answer, { ...request, wait });
        return { records: answer.recordsBySource.get(source) ?? [], nextOffset: source.offset };
      } catch (error) {
        // A start that is not an offset is found again if retention passed it before the first read.
        const mayResolveAgain = typeof start !== "number" && hadRecords && source.offset === offset;
        if (!mayResolveAgain || !hasCode(error, "offset_out_of_range")) throw error;
      }
    }
  }

  /** The offset that a start stands for, as of the lane's state. */
  async resolve(lane: Lane, partition: number, start: Start): Promise<number> {
    const { startOffset } = openPartition(lane, partition);
    const stableOffset = stableOffsetOf(lane.state, partition);
    if (typeof start === "number") return start;
    if (start === "earliest") return startOffset;
    if (start === "latest") return stableOffset;
    return (await firstAtOrAfter(this.reader.stored, { lane, partition }, start.timestamp))?.offset ?? stableOffset;
  }
}
