import { required } from "../base/errors.ts";
import { type Batch, splitBatches } from "../records/batch.ts";
import type { AbortedRange } from "../records/markers.ts";
import { abortedInSegments, neighboursFrom, segmentsFrom } from "../segments/manifest-pages.ts";
import { type Manifest, readManifest } from "../segments/manifest.ts";
import { checkBlocks, readBlocks, readIndex, readPart } from "../segments/read-blocks.ts";
import { type BlockRange, SegmentIndex } from "../segments/segment-index.ts";
import { type Segment, segmentKey, storedBytes } from "../segments/segment.ts";
import type { Context } from "../storage/context.ts";
import { AdoptedReader } from "./adopted-reader.ts";
import { type Load, ReadAhead } from "./read-ahead.ts";

/** In a partition with more pages than this, a fetch that has some records does not wait for more from storage. */
const SMALL_PARTITION_PAGES = 16;

export interface BatchStep {
  /** In order. The first may begin before the offset asked for. They must not be changed. */
  batches: Batch[];
  /** Where the next step starts. It is above the offset asked for, unless that was the end of the partition. */
  nextOffset: number;
  /** True when the next step would wait for storage, so a reader that has some records should answer with those. */
  pause?: boolean;
}

interface StepUnderWay {
  loading: Promise<Batch[]>;
  firstOffset: number;
  /** Where it ends, and anywhere else that a reader who goes on in order may begin its next step. */
  continuesAt: [nextOffset: number, ...others: number[]];
}

interface OpenSegment {
  index: SegmentIndex;
  /** A segment of one page comes whole, in the same GET as its index. */
  log?: Buffer;
  byteLength: number;
}

/** Reads segments for fetches, a page at a time and through the cache. A cold read takes the index and one page. */
export class SegmentReader {
  private readonly readAhead: ReadAhead | undefined;
  private readonly adopted: AdoptedReader;

  constructor(
    private readonly context: Context,
    private readonly pageBytes: number,
    readsAhead: boolean,
  ) {
    this.readAhead = readsAhead ? new ReadAhead(context, pageBytes) : undefined;
    this.adopted = new AdoptedReader(context);
  }

  /**
   * The rest of the page that holds the offset, or up to about a page of adopted segments. Undefined if no segment holds
   * anything from there on.
   */
  async read(
    { laneId, manifest, partition }: { laneId: string; manifest: Manifest; partition: number },
    offset: number,
    wantedBytes: number,
  ): Promise<BatchStep | undefined> {
    const all = manifest.of(partition);
    const found = await neighboursFrom(all, offset, (key) => readManifest(this.context, key));
    if (!found) return undefined;
    const { segments, index } = found;
    const segment = required(segments[index], "a segment");
    const { loading, firstOffset, continuesAt } = segment.adopted
      ? this.beginAdopted(AdoptedReader.stepFrom(segments, index, Math.min(wantedBytes, this.pageBytes)))
      : await this.beginPage(segment, offset);
    const [nextOffset] = continuesAt;
    // Compaction may have left a gap before the segment.
    const follows = firstOffset === segment.baseOffset ? (segments[index - 1]?.endOffset ?? firstOffset) : firstOffset;
    this.readAhead?.note(`${laneId}/${partition}`, follows, continuesAt, this.loadsFrom(all, nextOffset));

    const batches = (await loading).filter((batch) => batch.endOffset > offset);
    const isSmall = manifest.logBytesOf(partition) <= SMALL_PARTITION_PAGES * this.pageBytes;
    const pause = this.readAhead !== undefined && !isSmall && !(await this.isAtHand(all, nextOffset));
    return { batches, nextOffset, pause };
  }

  abortedIn(segments: readonly Segment[], offsets: { from: number; end: number }): Promise<AbortedRange[]> {
    return abortedInSegments(this.context, segments, offsets, async (segment) => (await this.open(segment)).index);
  }

  /** The first offset of the first block that holds a timestamp this late. */
  async offsetNear(segment: Segment, timestamp: number): Promise<number> {
    if (segment.adopted) return segment.baseOffset;
    const { index } = await this.open(segment);
    return index.block(index.blockForTime(timestamp)).baseOffset;
  }

  private async beginPage(segment: Segment, offset: number): Promise<StepUnderWay> {
    const open = await this.open(segment);
    const { index } = open;
    const page = index.pageOf(index.blockForOffset(offset), this.pageBytes);
    return {
      loading: this.page(open, page).then(splitBatches),
      firstOffset: page.first === 0 ? segment.baseOffset : index.block(page.first).baseOffset,
      continuesAt: [index.block(page.end).baseOffset],
    };
  }

  /** The last of several may be more than the reader has room for, and then its next step begins with that one. */
  private beginAdopted(segments: Segment[]): StepUnderWay {
    const last = required(segments.at(-1), "a segment");
    return {
      loading: this.adopted.read(segments),
      firstOffset: required(segments[0], "a segment").baseOffset,
      continuesAt: segments.length > 1 ? [last.endOffset, last.baseOffset] : [last.endOffset],
    };
  }

  /** Whether a step from the offset would begin without waiting for storage. */
  private async isAtHand(all: readonly Segment[], offset: number): Promise<boolean> {
    const { cache } = this.context;
    const found = await neighboursFrom(all, offset, (key) => cache.peekUnused<Manifest>(key));
    const segment = found?.segments[found.index];
    if (!segment) return false;
    if (segment.adopted) return this.adopted.isAtHand(segment);
    const index = cache.peekUnused<OpenSegment>(segmentKey(segment))?.index;
    return cache.has(this.pageKey(segment, index?.blockForOffset(offset) ?? 0));
  }

  /** What follows a step that ends at the offset, a page or an adopted segment at a time. */
  private async *loadsFrom(all: readonly Segment[], offset: number): AsyncGenerator<Load> {
    const { pageBytes } = this;
    for await (const segment of segmentsFrom(this.context, all, offset)) {
      if (segment.adopted) {
        yield {
          sizeBytes: segment.logBytes,
          load: this.adopted.isAtHand(segment) ? undefined : () => this.adopted.load(segment),
        };
      } else if (this.isOnePage(segment)) {
        yield { sizeBytes: pageBytes, load: () => this.open(segment) };
      } else {
        const open = await this.open(segment);
        for (let first = open.index.blockForOffset(offset); first < open.index.blockCount;) {
          const page = open.index.pageOf(first, pageBytes);
          yield { sizeBytes: pageBytes, load: () => this.page(open, page) };
          first = page.end;
        }
      }
    }
  }

  private open(segment: Segment): Promise<OpenSegment> {
    const { cache, objects } = this.context;
    return cache.load(segmentKey(segment), async (): Promise<OpenSegment> => {
      if (!this.isOnePage(segment))
        return { index: await readIndex(objects, segment), byteLength: segment.footerBytes };
      const bytes = await readPart(objects, segment, { position: 0, sizeBytes: storedBytes(segment) });
      const index = new SegmentIndex(segment, bytes.subarray(segment.logBytes));
      const log = bytes.subarray(0, segment.logBytes);
      checkBlocks(index, { first: 0, end: index.blockCount }, log);
      return { index, log, byteLength: bytes.length };
    });
  }

  private page({ index, log }: OpenSegment, page: BlockRange): Promise<Buffer> {
    if (log) return Promise.resolve(log);
    const { cache, objects } = this.context;
    return cache.load(this.pageKey(index.segment, page.first), () => readBlocks(objects, index, page));
  }

  private pageKey(segment: Segment, firstBlock: number): string {
    return this.isOnePage(segment) ? segmentKey(segment) : `${segmentKey(segment)}#${firstBlock}`;
  }

  private isOnePage(segment: Segment): boolean {
    return segment.logBytes <= this.pageBytes;
  }
}
