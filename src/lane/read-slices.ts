import { mapLimited } from "../base/async.ts";
import type { CacheUse } from "../base/byte-cache.ts";
import { checksum } from "../base/checksum.ts";
import { damaged } from "../base/errors.ts";
import { MissingData } from "../journal/missing-data.ts";
import { type Batch, placeBatches } from "../records/batch.ts";
import { encodeMarker } from "../records/markers.ts";
import type { Context } from "../storage/context.ts";
import { isFlushKey } from "./flush-keys.ts";
import { readFlush } from "./flush-objects.ts";
import { intakeCacheKey } from "./intake-objects.ts";
import type { Lane } from "./lanes.ts";
import { SliceBytes } from "./slice-bytes.ts";
import type { BatchRun, Slice } from "./state.ts";

const PARALLEL_GETS = 32;

type IntakeSource = Extract<Slice["source"], { key: string }>;

/** Reads and verifies some of a lane's slices, which must be in commit order. */
export async function readSlices(
  context: Context,
  lane: Lane,
  slices: readonly Slice[],
  use: CacheUse = "load",
): Promise<Map<Slice, SliceBytes>> {
  const found = new Map<Slice, SliceBytes>();
  const lastInline = slices.findLast(({ source }) => "entryId" in source)?.entryNumber ?? 0;
  // One at a time, since each miss reads ahead for those that follow.
  for (const slice of slices) {
    if ("marker" in slice.source)
      found.set(slice, new SliceBytes([encodeMarker(slice.source.marker, Math.floor(slice.timeMs)).bytes]));
    if (!("entryId" in slice.source)) continue;
    const payload = await lane.payloadOf(slice.entryNumber, slice.source.entryId, lastInline);
    if (!payload) throw new MissingData(lane.describeEntry(slice.entryNumber));
    found.set(slice, new SliceBytes([payload.subarray(slice.position, slice.position + slice.sizeBytes)]));
  }
  // The newest first, while they are still in the cache.
  await mapLimited(slices.toReversed(), PARALLEL_GETS, async (slice) => {
    if ("key" in slice.source) found.set(slice, await readIntakeSlice(context, slice, slice.source, use));
  });
  return found;
}

async function readIntakeSlice(
  context: Context,
  { position, sizeBytes }: Slice,
  source: IntakeSource,
  use: CacheUse,
): Promise<SliceBytes> {
  const { key } = source;
  if (isFlushKey(key))
    return (await context.cache[use](key, () => readFlush(context, { ...source, position }, sizeBytes))).bytes;
  return context.cache[use](intakeCacheKey(key, position), async () => {
    const bytes = await context.objects.get(key, { position, sizeBytes });
    if (!bytes) throw new MissingData(`Object ${key}`);
    if (bytes.length !== sizeBytes || checksum(bytes) !== source.checksum) {
      throw damaged(`Object ${key}`, `the checksum of its ${sizeBytes} bytes at ${position} does not match`);
    }
    return new SliceBytes([bytes]);
  });
}

/** The batch run's batches that end after `fromOffset`. They are views on the slice, and not copies. */
export function batchesOfRun(run: BatchRun, slice: SliceBytes, fromOffset: number): Batch[] {
  const batches = placeBatches(slice.batchesAt(run.position, run.sizeBytes), run.baseOffset, run.slice.leaderEpoch);
  return run.baseOffset >= fromOffset ? batches : batches.filter(({ endOffset }) => endOffset > fromOffset);
}
