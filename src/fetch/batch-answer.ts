import { mapLimited } from "../base/async.ts";
import { MIB, sum } from "../base/sizes.ts";
import type { Lane } from "../lane/lanes.ts";
import type { Batch } from "../records/batch.ts";
import type { AbortedRange, AbortedRanges } from "../records/markers.ts";
import { decodeStored } from "../segments/stored-batch.ts";
import { type Answer, maxUnreadBytesOf, type Page, type PageReader, readableEndOf } from "./answer.ts";
import { BorrowedBytes } from "./borrowed-bytes.ts";

const PARALLEL_PARTITIONS = 8;
/** The first batch is taken whatever its size, so a fetch reserves at least this. */
const MIN_RESERVED_BYTES = MIB;

/**
 * Whole batches as they are stored, by Kafka's rules: each partition takes up to its own limit until the answer's is
 * reached, and the first takes one batch whatever its size. A partition fails alone, and its failure ends the wait.
 */
export class BatchAnswer implements Answer<BatchPage> {
  isFull = false;
  memoryBytes = 0;
  /** The request's limit, or the memory that was granted if that is less. */
  maxBytes = 0;
  /** The page whose first batch is taken whatever its size. */
  firstPage: BatchPage | undefined;
  readonly borrowed = new BorrowedBytes();

  constructor(private readonly limits: { minBytes: number; maxBytes: number }) {}

  get isComplete(): boolean {
    return this.isFull || this.memoryBytes >= this.limits.minBytes;
  }

  wantedMemoryBytes(pages: readonly BatchPage[]): number {
    const unreadBytes = sum(pages, (page) => Math.min(maxUnreadBytesOf(page), Math.max(1, page.maxBytes)));
    // Offsets beyond the end get only an error, which must not wait for memory.
    if (unreadBytes === 0) return 0;
    return Math.max(MIN_RESERVED_BYTES, Math.min(this.limits.maxBytes, this.memoryBytes + unreadBytes));
  }

  async collect(pages: readonly BatchPage[], grantedBytes: number, reader: PageReader): Promise<void> {
    this.maxBytes = Math.min(this.limits.maxBytes, grantedBytes);
    this.firstPage = this.memoryBytes === 0 ? pages[0] : undefined;
    await mapLimited(pages, PARALLEL_PARTITIONS, async (page) => {
      const endOffset = readableEndOf(page);
      await reader.fill(page).catch((error: unknown) => (page.error = error));
      const hasReachedEnd = page.error === undefined && page.offset >= endOffset && !page.lane.state.closed;
      if (hasReachedEnd && page.isEmpty) page.nextOffset = page.offset;
      // The client must hear at once of a failure, of a gap, and of records for which there was no room or time.
      this.isFull ||= !hasReachedEnd || page.isEmpty;
    });
    this.borrowed.copySparse(pages.map(({ batches }) => batches));
  }
}

/** One partition's part of a `BatchAnswer`. */
export class BatchPage implements Page {
  /** Their bytes, in parts. The first batch may begin before the offset that was asked for. */
  readonly batches: Buffer[] = [];
  /** Where they end. If there are none and it has moved, compaction has removed all the rest of the partition. */
  nextOffset: number;
  error: unknown;
  /** The aborted transactions that have any of the batches, by their markers' offsets. The client drops their records. */
  readonly aborted = new Map<number, AbortedRange>();
  /** Those of the markers' offsets that the page has yet to reach. */
  private readonly awaitedMarkers = new Set<number>();
  private sizeBytes = 0;

  constructor(
    private readonly answer: BatchAnswer,
    readonly lane: Lane,
    readonly partition: number,
    public offset: number,
    readonly maxBytes: number,
    readonly readsUncommitted: boolean,
    /** What the batches are to carry in place of their own. */
    private readonly leaderEpoch?: number,
  ) {
    this.nextOffset = offset;
  }

  get isEmpty(): boolean {
    return this.batches.length === 0;
  }

  get isFull(): boolean {
    return !this.hasRoomFor(1);
  }

  get wantedBytes(): number {
    return Math.max(1, Math.min(this.maxBytes - this.sizeBytes, this.answer.maxBytes - this.answer.memoryBytes));
  }

  async add(batches: readonly Batch[], aborted: AbortedRanges): Promise<boolean> {
    const { answer } = this;
    const wanted = batches[0] && (await this.hasNoWantedRecord(batches[0])) ? batches.slice(1) : batches;
    return wanted.every((batch) => {
      const sizeBytes = batch.bytes.length;
      if (!this.hasRoomFor(sizeBytes) || !this.noteAborted(batch, aborted.of(batch))) return false;
      const [head, rest] = batch.inParts(this.leaderEpoch);
      this.batches.push(head, answer.borrowed.borrow(rest, 2 * answer.maxBytes));
      this.offset = this.nextOffset = batch.endOffset;
      this.sizeBytes += sizeBytes;
      answer.memoryBytes += sizeBytes;
      return true;
    });
  }

  /**
   * False if compaction has removed an abort marker since the page took some of its transaction. Without the marker, the
   * client would drop that producer's later records too, so the page must end here.
   */
  private noteAborted(batch: Batch, range: AbortedRange | undefined): boolean {
    if (!range && this.awaitedMarkers.size === 0) return true;
    const { baseOffset } = batch;
    for (const markerOffset of this.awaitedMarkers) if (markerOffset < baseOffset) return false;
    if (!range) return true;
    const [, , markerOffset] = range;
    this.aborted.set(markerOffset, range);
    if (markerOffset === baseOffset) this.awaitedMarkers.delete(markerOffset);
    else this.awaitedMarkers.add(markerOffset);
    return true;
  }

  private hasRoomFor(sizeBytes: number): boolean {
    const { answer } = this;
    if (this.isEmpty && answer.firstPage === this) return true;
    return this.sizeBytes + sizeBytes <= this.maxBytes && answer.memoryBytes + sizeBytes <= answer.maxBytes;
  }

  /** Whether compaction has removed the batch's records from the offset on. Some clients would ask for it for ever. */
  private async hasNoWantedRecord(batch: Batch): Promise<boolean> {
    if (batch.baseOffset >= this.offset || batch.recordCount === batch.endOffset - batch.baseOffset) return false;
    return (await decodeStored(batch, this.lane.id, this.partition)).every(({ offset }) => offset < this.offset);
  }
}
