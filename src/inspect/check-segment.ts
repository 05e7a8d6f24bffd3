import { isDeepStrictEqual } from "node:util";
import { upTo } from "../base/collections.ts";
import { envelopeSize } from "../base/envelope.ts";
import { damaged } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import { MissingData } from "../journal/missing-data.ts";
import { blockOf, type FlushBlock, indexIn } from "../lane/flush-objects.ts";
import type { Batch } from "../records/batch.ts";
import { decodeBatch } from "../records/decode-batch.ts";
import { type AbortedRange, isAbortMarker } from "../records/markers.ts";
import { MalformedBatch } from "../records/record.ts";
import { type ByteSource, placeAdopted, readAdopted } from "../segments/read-blocks.ts";
import { abortSummaryOf, IndexBuilder } from "../segments/segment-index.ts";
import type { SegmentScanner } from "../segments/segment-scanner.ts";
import { describeObject, type Segment } from "../segments/segment.ts";
import type { Context } from "../storage/context.ts";

/** Follows one partition's records in order, and throws at the first that is out of place. */
export class OffsetCheck {
  records = 0;
  private readonly abortMarkers: [producerId: number, offset: number][] = [];

  constructor(
    private readonly what: string,
    private readonly partition: number,
    private nextOffset: number,
    /** Compaction leaves gaps below this, and nothing else leaves any. */
    private readonly gapsBelow: number,
  ) {}

  async add(batch: Batch): Promise<void> {
    try {
      if (!batch.isIntact) throw new MalformedBatch("a batch's checksum does not match");
      if (batch.isControl) this.addMarker(batch);
      for (const { offset, timestamp } of await decodeBatch(batch)) {
        this.expectAt(offset);
        if (offset >= batch.endOffset || timestamp > batch.maxTimestamp) {
          throw new MalformedBatch("a record lies outside its batch's offsets or times");
        }
        this.nextOffset = offset + 1;
        this.records++;
      }
    } catch (error) {
      throw error instanceof MalformedBatch ? this.fault(error.message) : error;
    }
  }

  expectAt(offset: number): void {
    if (offset < this.nextOffset) throw this.fault(`offset ${offset} is out of order`);
    if (offset > this.nextOffset && offset > this.gapsBelow) throw this.fault(`offsets up to ${offset} are missing`);
  }

  /** Readers drop records by these ranges alone, so each abort marker must have one, and nothing else may. */
  expectAborted(ranges: readonly AbortedRange[]): void {
    const listed = ranges.map(([producerId, , markerOffset]) => [producerId, markerOffset]);
    if (isDeepStrictEqual(listed, this.abortMarkers) && ranges.every(([, first, marker]) => first < marker)) return;
    throw this.fault("its list of aborted transactions does not match its markers");
  }

  private addMarker(batch: Batch): void {
    this.expectAt(batch.baseOffset);
    this.nextOffset = batch.baseOffset + 1;
    if (isAbortMarker(batch)) this.abortMarkers.push([batch.producerId, batch.baseOffset]);
  }

  private fault(problem: string): Error {
    return damaged(this.what, `at offset ${this.nextOffset} of partition ${this.partition}, ${problem}`);
  }
}

/** Reads a segment whole, builds its indexes again, and holds both against its footer and the manifest. */
export async function checkSegment(
  scanner: SegmentScanner,
  segment: Segment,
  gapsBelow: number,
  onBytes: (count: number) => void,
): Promise<number> {
  const what = describeObject(segment);
  const index = await scanner.index(segment);
  const rebuilt = new IndexBuilder(0, 0);
  const offsets = new OffsetCheck(what, segment.partition, segment.baseOffset, gapsBelow);
  for await (const batches of scanner.batches(segment)) {
    for (const batch of batches) {
      rebuilt.add(batch, rebuilt.logBytes === index.block(rebuilt.blocks.length).position);
      await offsets.add(batch);
      onBytes(batch.bytes.length);
    }
  }
  offsets.expectAt(segment.endOffset);
  offsets.expectAborted(index.aborted);

  const { abortCount, abortedFrom } = abortSummaryOf(index.aborted);
  const stored = [
    upTo(index.blockCount).map((number) => index.block(number)),
    index.times,
    segment.batchCount,
    segment.maxTimestamp,
    segment.abortCount,
    segment.abortedFrom,
  ];
  const found = [rebuilt.blocks, rebuilt.times, rebuilt.batchCount, rebuilt.maxTimestamp, abortCount, abortedFrom];
  if (!isDeepStrictEqual(found, stored)) {
    throw damaged(
      what,
      `the indexes of partition ${segment.partition} at offset ${segment.baseOffset} do not match its batches`,
    );
  }
  return offsets.records;
}

/** Reads a flush object whole, and holds its blocks against its index and the manifest. It returns the count of records. */
export async function checkAdoptedObject(
  { objects }: Context,
  key: string,
  segments: readonly Segment[],
): Promise<number> {
  const what = `Object ${key}`;
  const whole = await objects.get(key);
  if (!whole) throw new MissingData(what);
  const index = indexIn(whole, key);
  const source: ByteSource = {
    get: (_, range) => Promise.resolve(range && whole.subarray(range.position, range.position + range.sizeBytes)),
  };
  const found: FlushBlock[] = [];
  for (const segment of segments) {
    const batches = await readAdopted(source, segment);
    const offsets = new OffsetCheck(what, segment.partition, segment.baseOffset, 0);
    for (const batch of placeAdopted(segment, batches)) await offsets.add(batch);
    offsets.expectAt(segment.endOffset);
    found.push(blockOf(segment.partition, batches));
  }
  const listed = segments.map(({ partition, logBytes, baseOffset, endOffset, batchCount, maxTimestamp, adopted }) => [
    partition,
    logBytes,
    endOffset - baseOffset,
    batchCount,
    maxTimestamp,
    adopted?.checksum,
  ]);
  const sizeBytes = envelopeSize(whole, what) + sum(segments, ({ logBytes }) => logBytes);
  if (!isDeepStrictEqual([found, found, sizeBytes], [index, listed, whole.length]))
    throw damaged(what, "its blocks do not match its index and the manifest");
  return sum(found, ([, , recordCount]) => recordCount);
}
