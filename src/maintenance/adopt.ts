// Sealing adopts a flush object by listing its blocks in the manifest as segments, so that no record is written again.

import { mapLimited } from "../base/async.ts";
import { groupBy } from "../base/collections.ts";
import { damaged, required } from "../base/errors.ts";
import { totalSizeBytes } from "../base/sizes.ts";
import { readFlushBlocks } from "../lane/flush-objects.ts";
import { type BatchRun, endOf, flushKeyOf, runsBySlice, type Slice } from "../lane/state.ts";
import type { AbortedRange } from "../records/markers.ts";
import type { Segment } from "../segments/segment.ts";
import type { Context } from "../storage/context.ts";
import type { Settings } from "../topics/settings.ts";

const PARALLEL_GETS = 16;

export interface PartitionRuns {
  partition: number;
  startOffset: number;
  runs: BatchRun[];
  aborted: readonly AbortedRange[];
}

/**
 * The flush objects among these slices that hold nothing but wanted records: no request in them was refused or repeated,
 * and no record has been removed. None is adopted unless they are most of the bytes, since they would keep the small
 * segments between them from ever being merged.
 */
export function planAdoption(
  slices: readonly Slice[],
  partitions: readonly PartitionRuns[],
  settings: Settings,
): Set<Slice> {
  if (settings["cleanup.policy"].compact) return new Set();
  const whole = partitions.flatMap(({ runs, startOffset }) =>
    runs.filter(({ baseOffset }) => baseOffset >= startOffset),
  );
  const bySlice = groupBy(whole, ({ slice }) => slice);
  const adoptable = slices.filter(
    (slice) => flushKeyOf(slice) && totalSizeBytes(bySlice.get(slice) ?? []) === slice.sizeBytes,
  );
  return new Set(2 * totalSizeBytes(adoptable) >= totalSizeBytes(slices) ? adoptable : []);
}

/** One segment for each block. Only the objects' indexes are read. */
export async function adopt(
  context: Context,
  slices: ReadonlySet<Slice>,
  partitions: readonly PartitionRuns[],
): Promise<Segment[]> {
  const bySlice = runsBySlice(partitions);
  const adopted = await mapLimited([...slices], PARALLEL_GETS, (slice) => {
    const runs = required(bySlice.get(slice), "a slice's runs");
    return segmentsOf(context, slice, new Map(runs.map(({ partition, run }) => [partition, run])));
  });
  return adopted.flat();
}

/** Each partition has one run, since all of its batches lie together and were accepted. */
async function segmentsOf(context: Context, slice: Slice, runs: ReadonlyMap<number, BatchRun>): Promise<Segment[]> {
  const { source, timeMs, leaderEpoch } = slice;
  if (!("key" in source)) return [];
  const blocks = await readFlushBlocks(context, { ...source, position: slice.position });
  const ends = new Map(Array.from(runs, ([partition, run]) => [partition, run.baseOffset]));
  let end = slice.position;
  const segments = blocks.map(([partition, logBytes, recordCount, batchCount, maxTimestamp, checksum]): Segment => {
    const baseOffset = ends.get(partition) ?? NaN;
    ends.set(partition, baseOffset + recordCount);
    return {
      partition,
      baseOffset,
      endOffset: baseOffset + recordCount,
      object: source.key,
      position: (end += logBytes) - logBytes,
      logBytes,
      footerBytes: 0,
      batchCount,
      maxTimestamp,
      firstAppendMs: timeMs,
      lastAppendMs: timeMs,
      adopted: { checksum, leaderEpoch },
    };
  });
  const isAsCommitted = ([partition, endOffset]: [number, number]): boolean => {
    const run = runs.get(partition);
    return run !== undefined && endOf(run) === endOffset;
  };
  if ([...ends].every(isAsCommitted)) return segments;
  throw damaged(`Object ${source.key}`, "its index lists other records than were committed");
}
