import { inGroupsUpTo } from "../base/collections.ts";
import { BucketlogError, damaged, required } from "../base/errors.ts";
import { MIB, sum } from "../base/sizes.ts";
import { MissingData } from "../journal/missing-data.ts";
import { isFlushKey } from "../lane/flush-keys.ts";
import { readIntakeLanes } from "../lane/intake-objects.ts";
import { type Lane, partitionNotOpened } from "../lane/lanes.ts";
import { batchesOfRun, readSlices } from "../lane/read-slices.ts";
import { endOf, flushKeyOf, type PlacedRun, runsBySlice, type Slice } from "../lane/state.ts";
import { type Manifest, readManifest, withManifest } from "../segments/manifest.ts";
import { SegmentScanner } from "../segments/segment-scanner.ts";
import { type Segment, storedBytes } from "../segments/segment.ts";
import type { Context } from "../storage/context.ts";
import type { Topic } from "../topics/topic.ts";
import { checkPage, checkRanges, gapsBelowIn } from "./check-manifest.ts";
import { checkAdoptedObject, checkSegment, OffsetCheck } from "./check-segment.ts";

const WINDOW_BYTES = 4 * MIB;
/** A lane whose objects are replaced while it is being checked is read again, up to this many times. */
const MAX_PASSES = 5;

/** Reads all that one lane refers to, and adds it to the counts. */
export class LaneCheck {
  private readonly checked = new Set<string>();
  /** Something that is missing in one pass has been replaced, unless the lane still refers to it in the next. */
  private readonly gone = new Set<string>();
  private readonly scanner: SegmentScanner;
  private needsAnotherPass = true;

  constructor(
    private readonly context: Context,
    private readonly lane: Lane,
    private readonly counts: Record<"segments" | "records" | "bytes", number>,
    private readonly onProblem: (error: unknown) => void,
  ) {
    this.scanner = new SegmentScanner(context, WINDOW_BYTES);
  }

  async run(topic: Topic): Promise<void> {
    const { context, lane } = this;
    for (let pass = 0; this.needsAnotherPass; pass++) {
      if (pass === MAX_PASSES) {
        const detail = `Topic ${topic.name}: it is rewritten faster than it can be checked. Try again later.`;
        throw new BucketlogError("overloaded", detail);
      }
      this.needsAnotherPass = false;
      await lane.catchUp();
      if (lane.state.closed) return;
      if (lane.state.partitionCount < topic.partitionCount) throw partitionNotOpened(lane, topic.partitionCount - 1);
      const { manifest, slices, runs } = await withManifest(context, lane, (manifest) => {
        checkRanges(lane, manifest);
        const partitions = Array.from(lane.state.partitions, ([partition, { runs }]) => ({ partition, runs }));
        return { manifest, slices: [...lane.state.slices], runs: runsBySlice(partitions) };
      });
      await this.checkListed(manifest, manifest);
      await this.checkSlices(slices, runs);
    }
  }

  /** `listing` is the manifest, or one of its pages. */
  private async checkListed(listing: Manifest, manifest: Manifest): Promise<void> {
    for (const [key, segments] of listing.byObject) {
      if (!segments[0]?.page) {
        await this.once(key, () => this.checkObject(manifest, key, segments));
        continue;
      }
      // Every pass reads the pages, to reach whatever an earlier one found missing.
      await this.attempt(key, async () => {
        const page = await readManifest(this.context, key, "loadWithoutCaching");
        checkPage(segments, page, manifest);
        await this.checkListed(page, manifest);
      });
    }
  }

  private async checkObject(manifest: Manifest, key: string, segments: readonly Segment[]): Promise<void> {
    const { counts, scanner } = this;
    if (isFlushKey(key)) {
      counts.records += await checkAdoptedObject(this.context, key, segments);
      counts.bytes += sum(segments, storedBytes);
      counts.segments += segments.length;
      return;
    }
    for (const segment of segments) {
      const gapsBelow = gapsBelowIn(manifest, segment.partition);
      counts.records += await checkSegment(scanner, segment, gapsBelow, (count) => (counts.bytes += count));
      counts.segments++;
    }
    const padding = await scanner.get(key, { position: sum(segments, storedBytes), sizeBytes: WINDOW_BYTES });
    if (padding.some((byte) => byte !== 0))
      throw damaged(`Object ${key}`, "what follows its last segment is not zeros");
  }

  private async checkSlices(slices: Slice[], runs: Map<Slice, PlacedRun[]>): Promise<void> {
    for (const group of inGroupsUpTo(MIB, slices, ({ sizeBytes }) => sizeBytes)) {
      // Only to read ahead: each slice is then judged alone.
      await readSlices(this.context, this.lane, group).catch(() => undefined);
      for (const slice of group) {
        const name = `${slice.entryNumber} ${JSON.stringify(slice.source)} ${slice.position}`;
        await this.once(name, () => this.checkSlice(slice, runs.get(slice) ?? []));
      }
    }
  }

  private async checkSlice(slice: Slice, runs: PlacedRun[]): Promise<void> {
    const { context, lane, counts } = this;
    const { source } = slice;
    const bytes = required((await readSlices(context, lane, [slice])).get(slice), "a slice");
    const what = "key" in source ? `Object ${source.key}` : lane.describeEntry(slice.entryNumber);
    if ("key" in source && !flushKeyOf(slice)) {
      const listed = await readIntakeLanes(context, source.key);
      if (!listed) throw new MissingData(what);
      if (!listed.some(({ laneId }) => laneId === lane.id))
        throw damaged(what, `it does not list lane ${lane.id}, which refers to it`);
    }
    for (const { partition, run } of runs) {
      const offsets = new OffsetCheck(what, partition, run.baseOffset, 0);
      for (const batch of batchesOfRun(run, bytes, 0)) await offsets.add(batch);
      offsets.expectAt(endOf(run));
      counts.records += offsets.records;
    }
    counts.bytes += bytes.sizeBytes;
  }

  private async once(name: string, check: () => Promise<void>): Promise<void> {
    if (!this.checked.has(name) && (await this.attempt(name, check))) this.checked.add(name);
  }

  /** False if the next pass must tell whether what was missing is lost. */
  private async attempt(name: string, check: () => Promise<void>): Promise<boolean> {
    try {
      await check();
    } catch (error) {
      if (error instanceof MissingData && !this.gone.has(name)) {
        this.gone.add(name);
        this.needsAnotherPass = true;
        return false;
      }
      this.onProblem(error);
    }
    return true;
  }
}
