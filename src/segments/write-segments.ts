import { Pacer, WORK_NS } from "../base/pacer.ts";
import { KIB, sum, totalLength } from "../base/sizes.ts";
import { type Batch, copyingWorkNs } from "../records/batch.ts";
import type { AbortedRange } from "../records/markers.ts";
import type { Context } from "../storage/context.ts";
import { abortSummaryOf, IndexBuilder } from "./segment-index.ts";
import type { Segment } from "./segment.ts";

const MIN_CHUNK_BYTES = 8 * KIB;

/** A segment that is yet to be written. Its size is known, so that it can be streamed in one PUT. */
export interface SegmentDraft extends Omit<Segment, "object" | "position" | "footerBytes" | "maxTimestamp"> {
  /** The aborted transactions whose markers it holds. */
  aborted?: readonly AbortedRange[];
  /** May be called again for a retry, and yields the same batches each time. */
  batches(): Iterable<Batch[]> | AsyncIterable<Batch[]>;
}

export interface ObjectOptions {
  laneId: string;
  indexIntervalBytes: number;
  /** A larger object is streamed. */
  maxBufferedObjectBytes: number;
}

/** Writes the drafts, end to end, as one object. */
export async function writeSegments(
  context: Context,
  key: string,
  drafts: readonly SegmentDraft[],
  { laneId, indexIntervalBytes, maxBufferedObjectBytes }: ObjectOptions,
): Promise<Segment[]> {
  const builderFor = (draft: SegmentDraft): IndexBuilder =>
    new IndexBuilder(indexIntervalBytes, draft.logBytes, draft.aborted);
  const maxBytes = sum(
    drafts,
    (draft) => draft.logBytes + builderFor(draft).maxFooterBytes(draft.logBytes, draft.batchCount),
  );
  const pacer = new Pacer(context.runtime);
  let written: Segment[] = [];

  async function* chunks(padded: boolean): AsyncGenerator<Buffer> {
    const segments: Segment[] = [];
    let position = 0;
    for (const draft of drafts) {
      const builder = builderFor(draft);
      for await (const batches of draft.batches()) {
        for (const batch of batches) {
          builder.add(batch);
          await pacer.spend(copyingWorkNs(batch));
        }
        yield* joined(batches.map((batch) => batch.bytes));
      }
      const { partition, baseOffset, endOffset, logBytes, batchCount, firstAppendMs, lastAppendMs } = draft;
      if (builder.logBytes !== logBytes || builder.batchCount !== batchCount) {
        throw new Error(`Invariant broken: a segment of ${key} is not the size that was planned`);
      }
      const range = { partition, baseOffset, endOffset };
      const footer = builder.footer(laneId, range);
      const place = { object: key, position, logBytes, footerBytes: footer.length };
      const { maxTimestamp } = builder;
      segments.push({
        ...range,
        ...place,
        batchCount,
        maxTimestamp,
        firstAppendMs,
        lastAppendMs,
        ...abortSummaryOf(draft.aborted ?? []),
      });
      position += logBytes + footer.length;
      if (segments.length === drafts.length) written = segments;
      await pacer.spend(WORK_NS.segment);
      yield footer;
    }
    // A streamed PUT must say its size first, and a footer's is known only to within a few entries.
    if (padded && position < maxBytes) yield Buffer.alloc(maxBytes - position);
  }

  if (maxBytes > maxBufferedObjectBytes) {
    context.observer.count("segment_streamed");
    await context.objects.put(key, { sizeBytes: maxBytes, open: () => chunks(true) });
  } else {
    const buffered: Buffer[] = [];
    for await (const chunk of chunks(false)) buffered.push(chunk);
    await context.objects.put(key, buffered);
  }
  if (written.length !== drafts.length) throw new Error(`Invariant broken: ${key} was stored without being read`);
  return written;
}

/** The same bytes in few chunks. It copies only when that saves handling many small ones. */
function joined(parts: Buffer[]): Buffer[] {
  const sizeBytes = totalLength(parts);
  const [first] = parts;
  let end = first?.byteOffset;
  const areAdjacent = parts.every(
    (part) => part.buffer === first?.buffer && part.byteOffset === end && (end += part.length),
  );
  if (first && areAdjacent) return [Buffer.from(first.buffer, first.byteOffset, sizeBytes)];
  return sizeBytes >= MIN_CHUNK_BYTES * parts.length ? parts : [Buffer.concat(parts, sizeBytes)];
}
