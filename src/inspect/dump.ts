import { isUtf8 } from "node:buffer";
import { upTo } from "../base/collections.ts";
import { BucketlogError } from "../base/errors.ts";
import { MIB } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { laneIdsOf, type Lanes } from "../lane/lanes.ts";
import { ATTRIBUTE, type Batch } from "../records/batch.ts";
import { CODEC_NAMES } from "../records/codec.ts";
import { isAbortMarker } from "../records/markers.ts";
import { type LogRecord, MAX_TIMESTAMP } from "../records/record.ts";
import { mayList, numbersOf, segmentsFrom } from "../segments/manifest-pages.ts";
import { withManifest } from "../segments/manifest.ts";
import type { SegmentIndex } from "../segments/segment-index.ts";
import { SegmentScanner } from "../segments/segment-scanner.ts";
import { laneIdIn, type Segment } from "../segments/segment.ts";
import { decodeStored } from "../segments/stored-batch.ts";
import type { Context } from "../storage/context.ts";
import type { Topics } from "../topics/topics.ts";

const WINDOW_BYTES = 4 * MIB;
const MAX_SHOWN_BINARY_BYTES = 32;

export interface SegmentChoice {
  /** A topic's name, or the key or path of a segment object. */
  target: string;
  partition?: number;
  offset?: number;
}

export async function findSegments(
  { context, topics, lanes }: { context: Context; topics: Topics; lanes: Lanes },
  { target, partition, offset }: SegmentChoice,
): Promise<Segment[]> {
  const key = target.includes("/")
    ? (/log\/(?:segments|flushes\/[^/]*)\/[^/]*\/[^/]*$/.exec(target)?.[0] ?? target)
    : undefined;
  const ownLane = key === undefined ? undefined : laneIdIn(key);
  if (key !== undefined && ownLane === undefined) {
    const remedy = "those are under log/segments/ and log/flushes/";
    throw new BucketlogError("not_found", `${quote(target)} is not a segment object: ${remedy}.`);
  }
  if (key !== undefined && /\/(?:manifest|page)\./.test(key))
    throw new BucketlogError("not_found", `${quote(target)} lists segments, and holds none. Give its topic instead.`);
  const isChosen = (segment: Segment): boolean =>
    (partition ?? segment.partition) === segment.partition &&
    (offset === undefined || (segment.baseOffset <= offset && offset < segment.endOffset)) &&
    (key === undefined || (segment.page ? mayList(segment.page, numbersOf(key)) : key === segment.object));
  const found: Segment[] = [];
  for (const laneId of ownLane === undefined ? laneIdsOf(await topics.require(target)) : [ownLane]) {
    const lane = lanes.get(laneId);
    await lane.catchUp();
    for (const listed of (await withManifest(context, lane, (manifest) => manifest)).byPartition.values())
      for await (const segment of segmentsFrom(context, listed, 0, isChosen)) found.push(segment);
  }
  return found.sort((left, right) => left.partition - right.partition);
}

/** A segment, its indexes and its batches as lines for a person, some at a time, with the bytes that those covered. */
export async function* dumpSegment(
  context: Context,
  segment: Segment,
  withRecords: boolean,
): AsyncGenerator<{ lines: string[]; sizeBytes: number }> {
  const scanner = new SegmentScanner(context, WINDOW_BYTES);
  const { partition, baseOffset, endOffset, object, logBytes, adopted } = segment;
  const heading = [
    `Segment of partition ${partition}, offsets ${baseOffset} to ${endOffset - 1}`,
    `  In ${object}, from byte ${segment.position}`,
    `  ${logBytes} bytes of batches, committed from ${showTime(segment.firstAppendMs)} to ${showTime(segment.lastAppendMs)}`,
  ];
  const indexLines = adopted
    ? [`  Adopted where it was flushed, as one block with checksum ${showChecksum(adopted.checksum)}`]
    : showIndexes(await scanner.index(segment));
  yield { lines: [...heading, ...indexLines, "  Batches"], sizeBytes: 0 };

  let position = 0;
  for await (const batches of scanner.batches(segment)) {
    const start = position;
    const lines: string[] = [];
    for (const batch of batches) {
      lines.push(showBatch(batch, position) + showTransaction(batch));
      position += batch.bytes.length;
      if (!withRecords) continue;
      for (const record of await decodeStored(batch, laneIdIn(object) ?? "", partition)) lines.push(showRecord(record));
    }
    yield { lines, sizeBytes: position - start };
  }
}

function showIndexes(index: SegmentIndex): string[] {
  const blockLines = upTo(index.blockCount).map((number) => {
    const { baseOffset, position, checksum } = index.block(number);
    return `    offset ${baseOffset}  position ${position}  checksum ${showChecksum(checksum)}`;
  });
  const timeLines = index.times.map(
    ({ timestamp, block }) => `    ${showTime(timestamp)}  offset ${index.block(block).baseOffset}`,
  );
  const abortLines = index.aborted.map(
    ([producerId, firstOffset, markerOffset]) =>
      `    producer ${producerId}  offsets ${firstOffset} to ${markerOffset}`,
  );
  const aborts = abortLines.length > 0 ? ["  Aborted transactions", ...abortLines] : [];
  return ["  Offset index", ...blockLines, "  Time index", ...timeLines, ...aborts];
}

function showChecksum(checksum: number): string {
  return checksum.toString(16).padStart(8, "0");
}

function showBatch(batch: Batch, position: number): string {
  const codec = CODEC_NAMES[(batch.attributes & ATTRIBUTE.codec) - 1] ?? "uncompressed";
  return (
    `    offsets ${batch.baseOffset} to ${batch.endOffset - 1}  records ${batch.recordCount}  position ${position}  ` +
    `bytes ${batch.bytes.length}  ${codec}  epoch ${batch.leaderEpoch}  latest ${showTime(batch.maxTimestamp)}`
  );
}

function showTransaction(batch: Batch): string {
  if (!batch.isTransactional) return "";
  const what = batch.isControl ? `${isAbortMarker(batch) ? "abort" : "commit"} marker` : "transaction";
  return `  ${what} of producer ${batch.producerId}`;
}

function showRecord({ offset, timestamp, key, value, headers }: LogRecord): string {
  const shownHeaders = headers.map((header) => `  ${showBytes(header.key)}=${showBytes(header.value)}`).join("");
  return `      ${offset}  ${showTime(timestamp)}  key ${showBytes(key)}  value ${showBytes(value)}${shownHeaders}`;
}

function showBytes(bytes: Buffer | null): string {
  if (!bytes) return "null";
  if (isUtf8(bytes)) return quote(bytes.toString());
  return `0x${bytes.toString("hex", 0, MAX_SHOWN_BINARY_BYTES)}${bytes.length > MAX_SHOWN_BINARY_BYTES ? "…" : ""}`;
}

function showTime(timeMs: number): string {
  // eslint-disable-next-line no-restricted-globals -- this formats a given time, and reads no clock
  return timeMs >= 0 && timeMs <= MAX_TIMESTAMP ? new Date(timeMs).toISOString() : String(timeMs);
}
