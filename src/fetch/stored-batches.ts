import { countThatFit, firstIndexWhere } from "../base/collections.ts";
import { required } from "../base/errors.ts";
import { MIB, sum } from "../base/sizes.ts";
import { retryIfMissing } from "../journal/missing-data.ts";
import { checkInRange, type Lane, openPartition } from "../lane/lanes.ts";
import { batchesOfRun, readSlices } from "../lane/read-slices.ts";
import { type BatchRun, endOf, sealedOffsetOf } from "../lane/state.ts";
import { AbortedRanges, overlapping } from "../records/markers.ts";
import { segmentsFrom } from "../segments/manifest-pages.ts";
import { readManifest } from "../segments/manifest.ts";
import type { Segment } from "../segments/segment.ts";
import type { Context } from "../storage/context.ts";
import { readableEndOf, type Source } from "./answer.ts";
import { type BatchStep, SegmentReader } from "./segment-reader.ts";

/** A slice is read whole, with its other partitions, so one step is bounded by those bytes too. */
const MAX_SLICE_BYTES_PER_STEP = 16 * MIB;
const MAX_RUNS_PER_STEP = 1000;
const MAX_PREFETCHES = 256;
/** In a smaller cache, what is loaded for the next request would evict what this one is reading. */
const MIN_PAGES_TO_PREFETCH = 64;

export interface ReadStep extends BatchStep {
  /** Those that have any of the batches. There are none for a reader of uncommitted records. */
  aborted: AbortedRanges;
}

/** Finds and reads a partition's batches, as of the lane's state. The caller decides when the lane catches up. */
export class StoredBatches {
  private readonly segments: SegmentReader;
  private readonly mayPrefetch: boolean;
  private prefetchesUnderWay = 0;

  constructor(
    private readonly context: Context,
    pageBytes: number,
    readsAhead: boolean,
  ) {
    this.segments = new SegmentReader(context, pageBytes, readsAhead);
    this.mayPrefetch = readsAhead && context.cache.limitBytes >= MIN_PAGES_TO_PREFETCH * pageBytes;
  }

  /** Some batches from the offset on, often fewer than there are. Where compaction has left a gap there may be none. */
  async read(source: Source, wantedBytes: number): Promise<ReadStep> {
    const step = await retryIfMissing(this.context, source.lane, () => this.readVisible(source, wantedBytes));
    this.context.meter.counts.bytesOut += sizeOf(step);
    return step;
  }

  /** Loads about this much from `offset` on into the cache. Whoever then reads it meets any failure. */
  prefetch(lane: Lane, partition: number, offset: number, wantedBytes: number): void {
    if (!this.mayPrefetch || this.prefetchesUnderWay >= MAX_PREFETCHES) return;
    const load = async (): Promise<void> => {
      const { endOffset } = openPartition(lane, partition);
      for (let [next, leftBytes] = [offset, wantedBytes]; leftBytes > 0 && next < endOffset;) {
        const step = await this.readStep(lane, partition, next, leftBytes);
        [next, leftBytes] = [step.nextOffset, leftBytes - sizeOf(step)];
      }
    };
    this.prefetchesUnderWay++;
    const loading = load().catch(() => undefined);
    this.context.background.run(
      "Reading ahead",
      loading.finally(() => this.prefetchesUnderWay--),
    );
  }

  /** An offset, from `fromOffset` on, before which no record has a timestamp of `timestamp` or later. */
  skipOlder(lane: Lane, partition: number, fromOffset: number, timestamp: number): Promise<number> {
    return retryIfMissing(this.context, lane, async () => {
      const log = openPartition(lane, partition);
      const from = Math.max(fromOffset, log.startOffset);
      const run = log.runs.find((candidate) => endOf(candidate) > from && candidate.maxTimestamp >= timestamp);
      const inRuns = run?.baseOffset ?? log.endOffset;
      const manifest = await readManifest(this.context, from < sealedOffsetOf(log) ? lane.state.manifest : null);
      const isLateEnough = ({ maxTimestamp }: Segment): boolean => maxTimestamp >= timestamp;
      const { value: segment } = await segmentsFrom(this.context, manifest.of(partition), from, isLateEnough).next();
      return Math.max(from, segment ? await this.segments.offsetNear(segment, timestamp) : inRuns);
    });
  }

  /**
   * The batches and the aborted ranges are of one state of the lane. From two, compaction could have removed an aborted
   * transaction in between, and its records would pass for committed ones.
   */
  private async readVisible(source: Source, wantedBytes: number): Promise<ReadStep> {
    const { lane, partition, offset: from } = source;
    const log = openPartition(lane, partition);
    const reading = this.readStep(lane, partition, from, wantedBytes);
    if (!log.transactional || source.readsUncommitted) {
      const { batches, nextOffset, pause } = await reading;
      return { batches, nextOffset, pause, aborted: AbortedRanges.NONE };
    }
    const stableOffset = readableEndOf(source);
    const unsealed = overlapping(log.transactional.aborted, from, stableOffset);
    const manifestKey = from < Math.min(log.transactional.abortedEnd, sealedOffsetOf(log)) ? lane.state.manifest : null;
    const { batches, nextOffset, pause } = await reading;
    const end = Math.max(from, Math.min(nextOffset, stableOffset));
    const manifest = await readManifest(this.context, manifestKey);
    const sealed = await this.segments.abortedIn(manifest.of(partition), { from, end });
    const aborted = new AbortedRanges([...sealed, ...unsealed]);
    return { batches: batches.filter(({ baseOffset }) => baseOffset < stableOffset), nextOffset: end, pause, aborted };
  }

  private async readStep(lane: Lane, partition: number, offset: number, wantedBytes: number): Promise<BatchStep> {
    const log = openPartition(lane, partition);
    checkInRange(log, partition, offset);
    const sealedOffset = sealedOffsetOf(log);
    if (offset >= sealedOffset) return this.readRuns(lane, log.runs, offset, wantedBytes);
    const manifest = await readManifest(this.context, lane.state.manifest);
    const step = await this.segments.read({ laneId: lane.id, manifest, partition }, offset, wantedBytes);
    return step ?? { batches: [], nextOffset: sealedOffset };
  }

  private async readRuns(lane: Lane, all: BatchRun[], offset: number, wantedBytes: number): Promise<BatchStep> {
    const first = firstIndexWhere(all.length, (index) => endOf(required(all[index], "a run")) > offset);
    const runs = all.slice(first, first + MAX_RUNS_PER_STEP);
    runs.length = countThatFit(runs, wantedBytes, (run) => run.sizeBytes);
    runs.length = countThatFit(runs, MAX_SLICE_BYTES_PER_STEP, (run) => run.slice.sizeBytes);
    const slices = await readSlices(this.context, lane, [...new Set(runs.map((run) => run.slice))]);

    const step: BatchStep = { batches: [], nextOffset: offset };
    let sizeBytes = 0;
    for (const run of runs) {
      for (const batch of batchesOfRun(run, required(slices.get(run.slice), "a slice"), offset)) {
        step.batches.push(batch);
        step.nextOffset = batch.endOffset;
        if ((sizeBytes += batch.bytes.length) >= wantedBytes) return step;
      }
    }
    return step;
  }
}

function sizeOf({ batches }: BatchStep): number {
  return sum(batches, ({ bytes }) => bytes.length);
}
