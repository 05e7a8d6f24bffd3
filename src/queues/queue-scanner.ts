import { coalesce } from "../base/async.ts";
import { rotated } from "../base/collections.ts";
import { KIB, MIB, sum } from "../base/sizes.ts";
import { STORED } from "../base/stored-names.ts";
import { TRANSACTION_LEVEL } from "../journal/participant.ts";
import { type Lane, LaneClosed, laneIdsOf } from "../lane/lanes.ts";
import { partitionOf, recordsEndOf, stableOffsetOf } from "../lane/state.ts";
import { deliveryOf } from "../records/delivery-headers.ts";
import { contentBytes, type LogRecord } from "../records/record.ts";
import { KAFKA_GROUPS_LEVEL } from "../storage/cluster-format.ts";
import { asSource, type ScanCommand, type ScannedSpan, type ScanPart } from "./commands.ts";
import { deadLetterHeaderOf } from "./dead-letter-format.ts";
import type { Queue } from "./queue.ts";
import { originalOf } from "./read-messages.ts";
import { NEVER } from "./spans.ts";
import type { Spiller } from "./spiller.ts";
import { hasRedriveToScan, sourceOf, type SourceTopic, spillsOf } from "./state.ts";

const MAX_PARTITIONS_PER_STEP = 256;

const MAX_BYTES_PER_STEP = 64 * MIB;
/** Each record counts for this much in `MAX_BYTES_PER_STEP`, in addition to its contents. */
const RECORD_OVERHEAD_BYTES = 256;
/** Larger records share a span only with those of similar size, so that a receive can bound its bytes. */
const SMALL_RECORD_BYTES = 4 * KIB;

/** A partition that has grown or shrunk since it was scanned. */
interface Backlog {
  source: SourceTopic;
  lane: Lane;
  partition: number;
  start: number;
  from: number;
  end: number;
}

/** Reads each new record once, and appends a `scan` command that adds it to a priority band. */
export class QueueScanner {
  private readonly step = coalesce(() => this.scanSome());
  /** Each source's lanes, by topic id. The process's cache could replace a lane with one that has read nothing. */
  private readonly lanes = new Map<string, Lane[]>();
  private firstIndex = 0;
  private hasWarned = false;

  constructor(
    private readonly queue: Queue,
    private readonly spiller: Spiller,
  ) {}

  /** Scans every record produced before the call. Returns false if the time ran out first. */
  async catchUp(isOver: () => boolean): Promise<boolean> {
    const { queue } = this;
    await this.refreshSources();
    const goals = this.backlogs();
    const isReached = ({ source, partition, start, end }: Backlog): boolean => {
      const now = sourceOf(queue.state, source.number);
      return !now || ((now.scanned[partition] ?? 0) >= end && (now.starts[partition] ?? 0) >= start);
    };
    while (await this.spiller.spillAsNeeded(isOver)) {
      if (goals.every(isReached) || this.isFull()) return true;
      if (isOver()) break;
      await this.step();
      await this.forgetDeleted();
    }
    return false;
  }

  /** The lanes of the queue's own topic. Empty if that has been deleted. */
  ownLanes(): Lane[] {
    return this.queue.state.sources.flatMap((source) => (source.until ? [] : this.lanesOf(source)));
  }

  /** How many records of the queue's own topic are still to be scanned, as far as this process knows. */
  unscanned(): number {
    return sum(this.backlogs(), (backlog) => (backlog.source.until ? 0 : unscannedIn(backlog)));
  }

  private lanesOf(source: SourceTopic): Lane[] {
    const lanes = this.lanes.get(source.id) ?? laneIdsOf(source).map((laneId) => this.queue.services.lanes.get(laneId));
    this.lanes.set(source.id, lanes);
    return lanes;
  }

  /** Lanes show new partitions and deletion before the catalogue, which is read only to find a re-created topic. */
  async refreshSources({ includeAll = false } = {}): Promise<void> {
    const { queue } = this;
    const needsReading = (source: SourceTopic): boolean => includeAll || !source.until || hasRedriveToScan(source);
    const lanes = queue.state.sources.filter(needsReading).flatMap((source) => this.lanesOf(source));
    await queue.services.reader.catchUpLanes(lanes);
    await this.forgetDeleted();
    const topic = this.ownLanes().length === 0 && (await queue.services.topics.find(queue.settings.topic));
    if (!topic) return;
    await queue.append({ kind: STORED.addSource, source: asSource(topic) });
    await queue.services.reader.catchUpLanes(this.ownLanes());
  }

  private async forgetDeleted(): Promise<void> {
    for (const source of [...this.queue.state.sources]) {
      if (!this.lanesOf(source).some(({ state }) => state.closed)) continue;
      await this.queue.append({ kind: "forget", source: source.number });
      if (!source.until)
        this.queue.warn("has had its topic deleted. Any messages that it had yet to scan are lost, and not counted.");
    }
    const { sources } = this.queue.state;
    for (const topicId of this.lanes.keys()) if (!sources.some(({ id }) => id === topicId)) this.lanes.delete(topicId);
  }

  isFull(): boolean {
    const isFull = spillsOf(this.queue.state).length >= this.queue.services.tuning.maxSpills;
    if (isFull && !this.hasWarned)
      this.queue.warn("has so many messages waiting that it scans no more until some are delivered.");
    return (this.hasWarned = isFull);
  }

  backlogs(): Backlog[] {
    const backlogs: Backlog[] = [];
    for (const source of this.queue.state.sources) {
      for (const lane of this.lanesOf(source)) {
        for (const [partition, { startOffset: start }] of lane.state.partitions) {
          const from = Math.max(start, source.scanned[partition] ?? 0);
          const end = Math.max(
            from,
            source.until ? (source.until[partition] ?? 0) : stableOffsetOf(lane.state, partition),
          );
          if (end > from || start > (source.starts[partition] ?? 0))
            backlogs.push({ source, lane, partition, start, from, end });
        }
      }
    }
    return backlogs;
  }

  private async scanSome(): Promise<void> {
    const scan = await this.nextScan();
    if (scan) await this.queue.append(scan);
  }

  /** Reads some of the backlog. It rotates through the partitions, so that busy ones cannot starve the rest. */
  async nextScan(): Promise<ScanCommand | undefined> {
    const { queue } = this;
    const all = rotated(this.backlogs(), this.firstIndex);
    const source = all[0]?.source;
    if (!source) return undefined;
    const { resetAt } = source;
    const ranges = all
      .filter((backlog) => backlog.source === source)
      .slice(0, MAX_PARTITIONS_PER_STEP)
      .map((backlog) => ({
        ...backlog,
        offset: backlog.from,
        found: [] as ScannedSpan[],
        scannedBytes: 0,
      }));
    this.firstIndex += ranges.length;
    const maxSpans = Math.ceil((4 * queue.services.tuning.chunkSpans) / ranges.length);
    const visit = (stored: LogRecord, range: (typeof ranges)[number]): boolean => {
      const record = originalOf(queue, source, range.partition, stored)?.record;
      const one = record && toScannedSpan(record, stored.offset, !source.until, queue.nowMs());
      if (one && !tryToExtend(range.found.at(-1), one)) {
        if (range.found.length >= maxSpans) return false;
        range.found.push(one);
      }
      range.scannedBytes += RECORD_OVERHEAD_BYTES + contentBytes(stored);
      return true;
    };
    try {
      await queue.services.reader.scan(ranges, visit, {
        // Markers and aborted records are not visited, and so count by their offsets.
        isDone: ({ scannedBytes, from, offset }) =>
          Math.max(scannedBytes, (offset - from) * RECORD_OVERHEAD_BYTES) >= MAX_BYTES_PER_STEP / ranges.length,
        // Records that retention removes during this scan are left to the next scan, which counts them as lost.
        stopsAtRemoved: true,
      });
    } catch (error) {
      if (error instanceof LaneClosed) return undefined;
      throw error;
    }
    const parts = ranges.map(({ lane, partition, start, offset, found }): ScanPart => {
      const { transactional } = partitionOf(lane.state, partition);
      if (!transactional) return [partition, start, offset, found];
      return [partition, start, offset, found, Math.min(start, transactional.recordsEnd)];
    });
    if (parts.some(([, , , , lostBelow]) => lostBelow !== undefined))
      await queue.services.context.format.catchUpTo(TRANSACTION_LEVEL);
    if (resetAt === undefined) return { kind: "scan", source: source.number, parts };
    await queue.services.context.format.catchUpTo(KAFKA_GROUPS_LEVEL);
    return { kind: "scan", source: source.number, parts, resetAt };
  }
}

/** At most how many messages the backlog holds. */
export function unscannedIn({ lane, partition, from, end }: Backlog): number {
  return Math.max(0, Math.min(end, recordsEndOf(lane.state, partition)) - from);
}

/** `mayWait` is false for a redriven message, whose delay is over. A record without a timestamp counts from now. */
export function toScannedSpan(record: LogRecord, offset: number, mayWait: boolean, nowMs: number): ScannedSpan {
  const timestampMs = record.timestamp < 0 ? nowMs : record.timestamp;
  const { delayMs, ttlMs, priority = 0, sentAtMs = timestampMs } = deliveryOf(record.headers);
  // A dead letter's delay and time to live were meant for the queue in which it failed.
  if (record.headers.length > 0 && deadLetterHeaderOf(record, "id") !== undefined)
    return [priority, 0, offset, 1, NEVER, contentBytes(record)];
  const dueMs = delayMs && mayWait ? sentAtMs + delayMs : 0;
  return [priority, dueMs, offset, 1, ttlMs === undefined ? NEVER : sentAtMs + ttlMs, contentBytes(record)];
}

/** Adds the message to the span and returns true, if it has the next offset and is like the span's messages. */
function tryToExtend(
  span: ScannedSpan | undefined,
  [priority, dueMs, offset, , expiresMs, sizeBytes]: ScannedSpan,
): boolean {
  if (span?.[0] !== priority || span[1] !== dueMs || span[2] + span[3] !== offset || span[4] !== expiresMs)
    return false;
  if (sizeClassOf(span[5]) !== sizeClassOf(sizeBytes)) return false;
  span[3]++;
  span[5] = Math.max(span[5], sizeBytes);
  return true;
}

function sizeClassOf(sizeBytes: number): number {
  return sizeBytes <= SMALL_RECORD_BYTES ? 0 : Math.ceil(Math.log2(sizeBytes / SMALL_RECORD_BYTES) / 2);
}
