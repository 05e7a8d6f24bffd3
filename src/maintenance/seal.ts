import { countThatFit, inGroupsUpTo } from "../base/collections.ts";
import { required } from "../base/errors.ts";
import { Pacer } from "../base/pacer.ts";
import { isOlderThan } from "../base/runtime.ts";
import { sum } from "../base/sizes.ts";
import { batchesOfRun, readSlices } from "../lane/read-slices.ts";
import { endOf, flushKeyOf, hasRemovedRuns, type Slice, unsealedBytesOf } from "../lane/state.ts";
import { type Batch, copyingWorkNs } from "../records/batch.ts";
import type { Extent } from "../segments/segment.ts";
import type { SegmentDraft } from "../segments/write-segments.ts";
import type { Settings } from "../topics/settings.ts";
import { adopt, type PartitionRuns, planAdoption } from "./adopt.ts";
import { joinExtents, type Layout } from "./lane-layout.ts";
import type { Swap } from "./manifest-swap.ts";

/** A backlog is taken this many times `sealSlices` at once, or `sealBytes` if it is adopted. */
const BACKLOG_FACTOR = 10;

export interface SealPlan {
  slices: Slice[];
  partitions: PartitionRuns[];
  /** Those of the slices whose objects stay, as segments. */
  adopting: Set<Slice>;
}

/** How long a lane's oldest record may wait to be sealed. */
export function maxUnsealedAgeMs(settings: Settings): number {
  const maxLagMs = settings["cleanup.policy"].compact ? settings["max.compaction.lag.ms"] : Infinity;
  return Math.min(settings["segment.ms"], maxLagMs);
}

export function isSealDue(
  { state, settings, tuning, nowMs }: Omit<Layout, "manifest">,
  maxIntakeAgeMs: number,
): boolean {
  const { slices } = state;
  const [oldest] = slices;
  if (!oldest) return false;
  const oldestIntake = slices.find(({ source }) => "key" in source);
  return (
    isOlderThan(nowMs, oldest.timeMs, maxUnsealedAgeMs(settings)) ||
    (oldestIntake !== undefined && isOlderThan(nowMs, oldestIntake.timeMs, maxIntakeAgeMs)) ||
    slices.length >= tuning.sealSlices ||
    unsealedBytesOf(state) >= tuning.sealBytes ||
    // Sealing is how the bytes of removed records leave entries and intake objects.
    hasRemovedRuns(state)
  );
}

/** The oldest slices, of those committed up to `throughEntry`, and the runs in them that are still wanted. */
export function planSeal(layout: Layout, throughEntry: number): SealPlan | undefined {
  const { state, tuning } = layout;
  const slices = state.slices
    .slice(0, BACKLOG_FACTOR * tuning.sealSlices)
    .filter((slice) => slice.entryNumber <= throughEntry);
  if (slices.length === 0) return undefined;
  if (slices.some(flushKeyOf)) {
    // What is adopted is not held in memory, so one swap can take more of it.
    const large = planFor(layout, slices, BACKLOG_FACTOR * tuning.sealBytes);
    if (copiedBytesOf(large) <= tuning.sealBytes) return large;
  }
  return planFor(layout, slices, tuning.sealBytes);
}

export function copiedBytesOf({ slices, adopting }: SealPlan): number {
  return sum(slices, (slice) => (adopting.has(slice) ? 0 : slice.sizeBytes));
}

function planFor({ state, settings }: Layout, waiting: readonly Slice[], maxBytes: number): SealPlan {
  const slices = waiting.slice(
    0,
    countThatFit(waiting, maxBytes, ({ sizeBytes }) => sizeBytes),
  );
  const taken = new Set(slices);
  const partitions = Array.from(state.partitions, ([partition, { startOffset, runs, transactional }]) => ({
    partition,
    startOffset,
    aborted: [...(transactional?.aborted ?? [])],
    runs: runs.filter((run) => taken.has(run.slice) && endOf(run) > startOffset),
  })).sort((left, right) => left.partition - right.partition);
  return { slices, partitions, adopting: planAdoption(slices, partitions, settings) };
}

/** Adopts the flush objects that it can, and copies the other records from entries and intake objects into segments. */
export async function seal(swap: Swap, { slices, partitions, adopting }: SealPlan): Promise<void> {
  const { context } = swap;
  const copied = slices.filter((slice) => !adopting.has(slice));
  const adopted = await adopt(context, adopting, partitions);
  // A flush object is committed once, so when its one slice has been sealed nothing can come to refer to it.
  const replaced = new Set(copied.flatMap((slice) => flushKeyOf(slice) ?? []));
  const drafts = await draftsOf(swap, copied, partitions);
  await swap.commit({ drafts, listed: adopted, replaced, sealedSlices: slices.length });
  context.observer.count("sealed");
  if (adopting.size > 0) context.observer.count("flush_adopted");
}

async function draftsOf(swap: Swap, slices: Slice[], partitions: PartitionRuns[]): Promise<SegmentDraft[]> {
  const wanted = new Set(partitions.flatMap(({ runs }) => runs.map((run) => run.slice)));
  // Kept in the cache, these would evict what readers at the end are about to ask for.
  const bytes = await readSlices(
    swap.context,
    swap.lane,
    slices.filter((slice) => wanted.has(slice)),
    "loadWithoutCaching",
  );

  const pacer = new Pacer(swap.context.runtime);
  const drafts: SegmentDraft[] = [];
  for (const { partition, startOffset, runs, aborted } of partitions) {
    const byMarker = new Map(aborted.map((range) => [range[2], range]));
    const segments: { extent: Extent; batches: Batch[] }[] = [];
    for (const run of runs) {
      const { timeMs } = run.slice;
      const sliceBytes = bytes.get(run.slice);
      for (const batch of sliceBytes ? batchesOfRun(run, sliceBytes, startOffset) : []) {
        const abortCount = Number(byMarker.has(run.baseOffset));
        const extent = { logBytes: batch.bytes.length, firstAppendMs: timeMs, lastAppendMs: timeMs, abortCount };
        const last = segments.at(-1);
        // A segment cannot reach across one that is adopted.
        const isNext = last?.batches.at(-1)?.endOffset === batch.baseOffset;
        const joined = isNext && joinExtents(swap.settings, last.extent, extent);
        if (joined) {
          last.extent = joined;
          last.batches.push(batch.stamped());
        } else {
          segments.push({ extent, batches: [batch.stamped()] });
        }
        await pacer.spend(copyingWorkNs(batch));
      }
    }
    for (const { extent, batches } of segments) {
      drafts.push({
        ...extent,
        partition,
        baseOffset: required(batches[0], "a batch").baseOffset,
        endOffset: required(batches.at(-1), "a batch").endOffset,
        aborted: extent.abortCount
          ? batches.map(({ baseOffset }) => byMarker.get(baseOffset)).filter((range) => range !== undefined)
          : [],
        batchCount: batches.length,
        batches: () => inGroupsUpTo(swap.tuning.windowBytes, batches, (batch) => batch.bytes.length),
      });
    }
  }
  return drafts;
}
