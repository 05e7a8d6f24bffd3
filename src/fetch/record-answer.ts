import { mapLimited } from "../base/async.ts";
import { isRecent, type Runtime } from "../base/runtime.ts";
import { sum } from "../base/sizes.ts";
import { contentBytes, type LogRecord } from "../records/record.ts";
import { contentBytesWithin, memoryBytesOf, wantedMemoryBytesOf } from "./answer-memory.ts";
import { type Answer, isAtEnd, isInSegments, maxUnreadBytesOf, type PageReader, type Source } from "./answer.ts";
import { type PageLimits, RecordPage } from "./record-page.ts";

/** This many partitions share what room is left. Smaller shares would read a page of storage for a record or two. */
const PARTITIONS_AT_ONCE = 16;
/** Partitions that have not been sealed share their lane's slices, which are read whole, so more of those go together. */
const MAX_SHARING_SLICES = 128;
/**
 * Collecting ends once it is past both `reads` and `timeMs`. Reads from the cache are quick, and each further request costs
 * reads of the table. An answer that is half full does not wait for storage again, since the last of its room would take as long.
 */
const ENOUGH = { reads: 256, timeMs: 100, halfFullMs: 20 };
/** A reader is behind if the partitions that it reads together could fill this share of an answer. */
const BEHIND_SHARE = 1 / 8;
/** A page ends at the first record that does not fit, so it reads a little more than it takes. */
const PREFETCH_MARGIN = 1.25;

export interface RecordLimits extends PageLimits {
  /** The request waits for this many bytes, or for any record at all if it is 1 or less. */
  minBytes: number;
  /** Called for each record before it is added. Return false to end the answer before that record. */
  hasRoomFor?: (record: LogRecord) => boolean;
  /** Called first with the records that `hasRoomFor` is about to get. */
  prepare?: ((records: readonly LogRecord[]) => Promise<void>) | undefined;
}

/** Records from any number of partitions, which get equal shares of the room. Earlier sources are served first. */
export class RecordAnswer<One extends Source> implements Answer<One> {
  readonly recordsBySource = new Map<One, LogRecord[]>();
  count = 0;
  isFull = false;
  private sizeBytes = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly limits: RecordLimits,
  ) {}

  get isComplete(): boolean {
    const { minBytes } = this.limits;
    return this.isFull || (this.count > 0 && (minBytes <= 1 || this.sizeBytes >= minBytes));
  }

  get memoryBytes(): number {
    return memoryBytesOf(this.count, this.sizeBytes);
  }

  wantedMemoryBytes(): number {
    return wantedMemoryBytesOf(this.limits.maxRecords, this.limits.maxBytes);
  }

  async collect(sources: readonly One[], grantedBytes: number, reader: PageReader): Promise<void> {
    const { maxRecords, key, skips } = this.limits;
    const maxBytes = contentBytesWithin(grantedBytes, this.limits.maxBytes);
    const waiting = [...sources];
    const startedMs = this.runtime.nowMs();
    for (let [reads, isLoadingNext] = [0, false]; waiting.length > 0 && !this.isFull;) {
      if (reads >= ENOUGH.reads && !isRecent(this.runtime, startedMs, ENOUGH.timeMs)) return;
      const isHalfFull = 2 * this.count >= maxRecords || 2 * this.sizeBytes >= maxBytes;
      if (reads > 0 && isHalfFull && (isLoadingNext || !isRecent(this.runtime, startedMs, ENOUGH.halfFullMs))) return;
      const sharing = waiting.splice(0, countSharing(waiting, maxRecords - this.count));
      // A reader that is this far behind would otherwise wait for storage in every request, and might never catch up.
      isLoadingNext = waiting.length > 0 && sum(sharing, maxUnreadBytesOf) >= BEHIND_SHARE * maxBytes;
      if (isLoadingNext) prefetchNext(waiting, { maxRecords, maxBytes }, reader);
      reads += sharing.length;
      const share = {
        maxRecords: Math.floor((maxRecords - this.count) / sharing.length),
        maxBytes: Math.floor((maxBytes - this.sizeBytes) / sharing.length),
      };
      const filled = await mapLimited(sharing, sharing.length, async (source) => {
        const page = new RecordPage(source, { ...share, key, skips });
        return { source, page, hasUsedShare: await reader.fill(page) };
      }).catch((error: unknown) => {
        // The records in hand are sent, and the next request meets the failure.
        if (this.count === 0) throw error;
        this.isFull = true;
        return [];
      });
      for (const { source, page, hasUsedShare } of filled) {
        if (this.limits.prepare) await this.limits.prepare(page.records);
        this.add(source, page, maxBytes);
        if (!hasUsedShare || isAtEnd(source)) continue;
        // It gets a share of the room that the others have left, unless it has just had all of that.
        if (sharing.length + waiting.length > 1) waiting.push(source);
        else this.isFull = true;
      }
    }
  }

  /** A page takes its first record whatever its size, so the limit on bytes is enforced here. */
  private add(source: One, page: RecordPage, maxBytes: number): void {
    for (const record of page.records) {
      const sizeBytes = contentBytes(record);
      this.isFull ||= this.count > 0 && this.sizeBytes + sizeBytes > maxBytes;
      this.isFull ||= this.limits.hasRoomFor?.(record) === false;
      if (this.isFull) return;
      const records = this.recordsBySource.get(source);
      if (records) records.push(record);
      else this.recordsBySource.set(source, [record]);
      source.offset = record.offset + 1;
      this.sizeBytes += sizeBytes;
      this.isFull = ++this.count >= this.limits.maxRecords;
    }
    source.offset = page.offset;
  }
}

/** How many of the first of these are read together. */
function countSharing(waiting: readonly Source[], maxRecords: number): number {
  const sharesSlices = (one?: Source, next?: Source): boolean =>
    one !== undefined && one.lane === next?.lane && !isInSegments(one) && !isInSegments(next);
  let count = Math.min(PARTITIONS_AT_ONCE, waiting.length);
  while (count < MAX_SHARING_SLICES && sharesSlices(waiting[count - 1], waiting[count])) count++;
  return Math.min(count, maxRecords);
}

/** Loads what the next request will begin with. */
function prefetchNext(waiting: readonly Source[], { maxRecords, maxBytes }: PageLimits, reader: PageReader): void {
  const next = waiting.slice(0, countSharing(waiting, maxRecords));
  for (const source of next) reader.prefetch(source, (PREFETCH_MARGIN * maxBytes) / next.length);
}
