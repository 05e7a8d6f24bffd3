import { BucketlogError, orIf } from "../base/errors.ts";
import { type Lane, openPartition } from "../lane/lanes.ts";
import { endOf } from "../lane/state.ts";
import type { LogRecord } from "../records/record.ts";
import { type Manifest, withManifest } from "../segments/manifest.ts";
import { decodeStored } from "../segments/stored-batch.ts";
import type { Context } from "../storage/context.ts";
import { readableEndOf, type Source } from "./answer.ts";
import { SCAN_PAGE_BYTES } from "./record-page.ts";
import type { StoredBatches } from "./stored-batches.ts";

const MAX_ATTEMPTS = 5;

/** The first record, in order of offset, whose timestamp is at or after the one given. */
export async function firstAtOrAfter(
  stored: StoredBatches,
  reading: Omit<Source, "offset">,
  timestamp: number,
): Promise<LogRecord | undefined> {
  const { lane, partition } = reading;
  openPartition(lane, partition);
  const endOffset = readableEndOf(reading);
  for (let offset = 0; (offset = await stored.skipOlder(lane, partition, offset, timestamp)) < endOffset;) {
    // If the partition's start has moved past the offset, the search goes on from the new start.
    const step = await stored
      .read({ offset, ...reading }, SCAN_PAGE_BYTES)
      .catch(orIf("offset_out_of_range", undefined));
    for (const batch of step?.batches.filter(({ maxTimestamp }) => maxTimestamp >= timestamp) ?? []) {
      if (batch.isControl || step?.aborted.of(batch)) continue;
      const records = await decodeStored(batch, lane.id, partition);
      const found = records.find((record) => record.offset >= offset && record.timestamp >= timestamp);
      if (found) return found;
    }
    offset = step?.nextOffset ?? offset;
  }
  return undefined;
}

/** The first of the partition's records that have its largest timestamp, whether or not it is committed. */
export async function newestRecord(
  context: Context,
  stored: StoredBatches,
  lane: Lane,
  partition: number,
): Promise<LogRecord | undefined> {
  const reading = { lane, partition, readsUncommitted: true };
  const removals = (): string => `${openPartition(lane, partition).startOffset} ${lane.state.manifest}`;
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const [before, { atLeast, atMost }] = await withManifest(
      context,
      lane,
      (manifest) => [removals(), boundsOf(lane, manifest, partition)] as const,
    );
    let found = await firstAtOrAfter(stored, reading, atMost);
    if (found) return found;
    for (let [low, high] = [atLeast, atMost - 1]; low <= high;) {
      const middle = Math.floor((low + high) / 2);
      const later = await firstAtOrAfter(stored, reading, middle);
      if (later) [found, low] = [later, later.timestamp + 1];
      else high = middle - 1;
    }
    if (found !== undefined || removals() === before) return found;
  }
  throw new BucketlogError("overloaded", "The records keep being removed while they are searched. Try again.");
}

/** The segment or run in which the partition starts may owe its largest timestamp to a record that has been removed. */
function boundsOf(lane: Lane, manifest: Manifest, partition: number): { atLeast: number; atMost: number } {
  const { runs, startOffset } = openPartition(lane, partition);
  const parts = [...manifest.of(partition), ...runs.map((run) => ({ ...run, endOffset: endOf(run) }))];
  const largestOf = (some: typeof parts): number => some.reduce((max, part) => Math.max(max, part.maxTimestamp), 0);
  return {
    atLeast: largestOf(parts.filter(({ baseOffset }) => baseOffset >= startOffset)),
    atMost: largestOf(parts.filter(({ endOffset }) => endOffset > startOffset)),
  };
}
