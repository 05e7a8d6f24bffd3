import { groupNeighbours } from "../base/collections.ts";
import { required } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import { partitionOf } from "../lane/state.ts";
import type { Batch } from "../records/batch.ts";
import { type AbortedRange, overlapping } from "../records/markers.ts";
import type { LogRecord } from "../records/record.ts";
import { retainRecords } from "../records/retain-records.ts";
import type { SegmentScanner } from "../segments/segment-scanner.ts";
import type { Extent, Segment } from "../segments/segment.ts";
import { reportingDamage } from "../segments/stored-batch.ts";
import type { SegmentDraft } from "../segments/write-segments.ts";
import { extentOf, joinExtents } from "./lane-layout.ts";
import type { Swap } from "./manifest-swap.ts";

/**
 * Which records stay. No marker under `below` does, so the filter must also drop every aborted batch there. The functions
 * are called only for offsets under `below`, and must return the same each time.
 */
export interface RecordFilter {
  below: number;
  keeps(record: LogRecord): boolean;
  dropsWhole?(batch: Batch): boolean;
}

/** What will be copied of one segment. */
export interface SegmentPart extends Extent {
  segment: Segment;
  baseOffset: number;
  batchCount: number;
  filter?: RecordFilter;
}

/** Copies segments into new ones: without what has been removed, and joined to their neighbours where they can be. */
export class Rewrite {
  constructor(
    private readonly swap: Swap,
    private readonly scanner: SegmentScanner,
  ) {}

  /** Reads the segment to learn what the filter leaves of it. Undefined if it leaves everything. */
  async measure(segment: Segment, filter: RecordFilter): Promise<SegmentPart | undefined> {
    const part: SegmentPart = { ...wholeOf(segment), logBytes: 0, batchCount: 0, filter };
    let removed = 0;
    const counting: RecordFilter = { ...filter, keeps: (record) => filter.keeps(record) || (removed++, false) };
    for await (const batches of this.batchesOf({ ...part, filter: counting })) {
      part.logBytes += sum(batches, ({ bytes }) => bytes.length);
      part.batchCount += batches.length;
    }
    return removed > 0 || part.batchCount < segment.batchCount ? part : undefined;
  }

  /** Drafts that take the place of every segment in these objects. `measured` has those that a filter changes. */
  async drafts(
    objects: ReadonlySet<string>,
    measured: ReadonlyMap<Segment, SegmentPart> = new Map(),
  ): Promise<SegmentDraft[]> {
    const drafts: SegmentDraft[] = [];
    for (const segments of this.swap.manifest.byPartition.values()) {
      let neighbours: SegmentPart[] = [];
      const flush = async (): Promise<void> => {
        const joined = groupNeighbours(neighbours, extentOf, (extent, next) =>
          joinExtents(this.swap.settings, extent, next),
        );
        for (const { summary, elements } of joined) drafts.push(await this.draftOf(summary, elements));
        neighbours = [];
      };
      for (const segment of segments) {
        if (!objects.has(segment.object)) {
          if (neighbours.length > 0) await flush();
          continue;
        }
        const part = measured.get(segment) ?? (await this.fromStart(segment));
        if (part.batchCount > 0) neighbours.push(part);
      }
      await flush();
    }
    return drafts;
  }

  private async fromStart(segment: Segment): Promise<SegmentPart> {
    const { startOffset } = partitionOf(this.swap.lane.state, segment.partition);
    if (startOffset <= segment.baseOffset) return wholeOf(segment);
    if (startOffset >= segment.endOffset) return { ...wholeOf(segment), batchCount: 0 };
    this.swap.context.observer.count("segment_cut");
    const part = await this.measure(segment, { below: startOffset, keeps: () => false });
    return { ...(part ?? wholeOf(segment)), baseOffset: startOffset };
  }

  private async draftOf(extent: Extent, parts: SegmentPart[]): Promise<SegmentDraft> {
    const { segment, baseOffset } = required(parts[0], "a part");
    const aborted: AbortedRange[][] = [];
    for (const { segment: holder, filter } of parts.filter((part) => part.segment.abortCount))
      aborted.push(overlapping((await this.scanner.index(holder)).aborted, filter?.below ?? 0, Infinity));
    const batchesOf = (part: SegmentPart): AsyncGenerator<Batch[]> => this.batchesOf(part);
    return {
      ...extent,
      partition: segment.partition,
      baseOffset,
      aborted: aborted.flat(),
      endOffset: required(parts.at(-1), "a part").segment.endOffset,
      batchCount: sum(parts, ({ batchCount }) => batchCount),
      async *batches() {
        for (const part of parts) yield* batchesOf(part);
      },
    };
  }

  private async *batchesOf({ segment, filter }: SegmentPart): AsyncGenerator<Batch[]> {
    for await (const batches of this.scanner.batches(segment)) {
      const kept: Batch[] = [];
      for (const batch of batches) {
        const left = filter && batch.baseOffset < filter.below ? await this.filtered(batch, segment, filter) : batch;
        if (left) kept.push(left);
      }
      yield kept;
    }
  }

  private filtered(batch: Batch, { partition }: Segment, filter: RecordFilter): Promise<Batch | undefined> {
    if (batch.isControl || filter.dropsWhole?.(batch)) return Promise.resolve(undefined);
    const keeps = (record: LogRecord): boolean => record.offset >= filter.below || filter.keeps(record);
    return reportingDamage(batch, this.swap.lane.id, partition, () => retainRecords(batch, keeps, this.scanner.pacer));
  }
}

function wholeOf(segment: Segment): SegmentPart {
  return { ...extentOf(segment), segment, baseOffset: segment.baseOffset, batchCount: segment.batchCount };
}
