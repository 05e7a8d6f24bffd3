import { countThatFit } from "../base/collections.ts";
import { required } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import { partitionOf } from "../lane/state.ts";
import type { Batch } from "../records/batch.ts";
import { RecordCursor, recordWorkNs } from "../records/decode-batch.ts";
import { AbortedRanges, overlapping } from "../records/markers.ts";
import type { LogRecord } from "../records/record.ts";
import { abortedInSegments } from "../segments/manifest-pages.ts";
import type { Cleaning } from "../segments/manifest.ts";
import type { SegmentScanner } from "../segments/segment-scanner.ts";
import type { Segment } from "../segments/segment.ts";
import { reportingDamage } from "../segments/stored-batch.ts";
import { KeyMap } from "./compaction-key-map.ts";
import type { Swap } from "./manifest-swap.ts";
import {
  cleaningOf,
  compactableEndOf,
  compactionTimeOf,
  expiredTombstonesBelow,
  isTooYoung,
  withTombstoneTime,
} from "./plan-compaction.ts";
import { Rewrite, type SegmentPart } from "./rewrite-segments.ts";

interface Pass extends NonNullable<Cleaning["pass"]>, Pick<Cleaning, "youngTimestamp" | "unfinished"> {
  before: Cleaning;
  sawTombstone: boolean;
}

/**
 * One pass over some of a lane's partitions. It maps the keys of as much of their dirty records as fits, then rewrites
 * their segments without the records that those supersede, a swap at a time. Each swap records how far it got, so
 * another process can go on from there. A partition with more keys than fit takes several passes.
 *
 * A pass stops at the stable offset. It removes aborted records and all markers too. It goes in order of offset, so an
 * abort marker outlasts its records.
 */
export class Compaction {
  private readonly passes = new Map<number, Pass>();
  private mappedBytes = 0;

  private constructor(
    private readonly scanner: SegmentScanner,
    private readonly keys: KeyMap,
    private readonly nowMs: number,
  ) {}

  static async begin(
    swap: Swap,
    scanner: SegmentScanner,
    partitions: number[],
    nowMs: number,
    isOver: () => boolean,
  ): Promise<Compaction> {
    const { manifest, tuning } = swap;
    const dirtyOffsets = sum(partitions, (partition) =>
      Math.max(0, (manifest.of(partition).at(-1)?.endOffset ?? 0) - cleaningOf(manifest, partition).cleanOffset),
    );
    const compaction = new Compaction(scanner, new KeyMap(Math.min(dirtyOffsets, tuning.maxCompactionKeys)), nowMs);
    for (const partition of partitions) {
      if ((await compaction.mapKeys(swap, partition, isOver)).unfinished) break;
    }
    return compaction;
  }

  get isDone(): boolean {
    return this.passes.size === 0;
  }

  async step(swap: Swap): Promise<void> {
    const { manifest, tuning, context } = swap;
    const isLeft = (segment: Segment): boolean => {
      const pass = this.passes.get(segment.partition);
      return pass !== undefined && segment.endOffset > pass.doneThrough && segment.baseOffset < pass.end;
    };
    const segments = manifest.segments.filter(isLeft);
    const taken = segments.splice(
      0,
      countThatFit(segments, tuning.maxSwapBytes, ({ logBytes }) => logBytes),
    );

    const rewrite = new Rewrite(swap, this.scanner);
    const measured = new Map<Segment, SegmentPart>();
    for (const segment of taken) {
      const pass = required(this.passes.get(segment.partition), "a pass");
      const keeps = (record: LogRecord): boolean => this.keeps(segment.partition, pass, record);
      const aborted = await this.abortedIn(swap, segment);
      const dropsWhole = (batch: Batch): boolean => aborted.of(batch) !== undefined;
      const part = await rewrite.measure(segment, { below: pass.end, keeps, dropsWhole });
      if (part) measured.set(segment, part);
      pass.doneThrough = segment.endOffset;
    }

    const unfinished = new Set(segments.map(({ partition }) => partition));
    const cleaning = Array.from(this.passes, ([partition, pass]): [number, Cleaning] => {
      if (!unfinished.has(partition)) return [partition, this.finish(swap, partition, pass)];
      const { end, doneThrough, dropTombstonesBelow } = pass;
      const gapsBelow = Math.max(pass.before.gapsBelow, end);
      return [partition, { ...pass.before, gapsBelow, pass: { end, doneThrough, dropTombstonesBelow } }];
    });
    const replaced = new Set([...measured.keys()].map(({ object }) => object));
    await swap.commit({ drafts: await rewrite.drafts(replaced, measured), replaced, cleaning });
    if (replaced.size > 0) context.observer.count("compacted");
  }

  /** If another swap has come since this one's manifest, some may be missed, and this one will be refused. */
  private async abortedIn({ context, lane, manifest }: Swap, segment: Segment): Promise<AbortedRanges> {
    const { partition, baseOffset: from, endOffset: end } = segment;
    const { transactional } = partitionOf(lane.state, partition);
    if (!transactional || transactional.abortedEnd <= from) return AbortedRanges.NONE;
    const unsealed = overlapping(transactional.aborted, from, end);
    const indexOf = (holder: Segment) => this.scanner.index(holder);
    const sealed = await abortedInSegments(context, manifest.of(partition), { from, end }, indexOf);
    return new AbortedRanges([...sealed, ...unsealed]);
  }

  /** A record without a key dates from before the topic was compacted, and nothing can supersede it. */
  private keeps(partition: number, pass: Pass, { key, value, offset }: LogRecord): boolean {
    if (!key) return true;
    if (value === null && offset < pass.dropTombstonesBelow) return false;
    return this.keys.get(partition, key) <= offset;
  }

  private finish({ context, settings }: Swap, partition: number, pass: Pass): Cleaning {
    this.passes.delete(partition);
    const { end, dropTombstonesBelow, youngTimestamp, unfinished } = pass;
    if (dropTombstonesBelow > 0) context.observer.count("tombstones_dropped");
    const left = pass.before.tombstones.filter(([offset]) => offset > dropTombstonesBelow);
    const tombstones = pass.sawTombstone ? withTombstoneTime(left, end, context.runtime.nowMs(), settings) : left;
    return {
      cleanOffset: end,
      gapsBelow: Math.max(pass.before.gapsBelow, end),
      tombstones,
      youngTimestamp,
      unfinished,
    };
  }

  /** A pass that is resumed may end earlier than it was planned to, but never later, since its first part is done. */
  private async mapKeys(swap: Swap, partition: number, isOver: () => boolean): Promise<Pass> {
    const { manifest, settings, context, lane } = swap;
    const before = cleaningOf(manifest, partition);
    const segments = manifest.of(partition);
    const pass: Pass = {
      end: Math.max(
        before.cleanOffset,
        Math.min(
          segments.at(-1)?.endOffset ?? 0,
          compactableEndOf({ state: lane.state, heldFrom: swap.heldFrom }, partition),
        ),
      ),
      doneThrough: 0,
      dropTombstonesBelow: expiredTombstonesBelow(before, settings, this.nowMs),
      ...before.pass,
      before,
      sawTombstone: false,
    };
    this.passes.set(partition, pass);
    if (before.pass) context.observer.count("compaction_resumed");
    const dirty = segments.filter(
      ({ baseOffset, endOffset }) => endOffset > before.cleanOffset && baseOffset < pass.end,
    );
    Object.assign(pass, await this.mapDirty(swap, dirty, pass, isOver));
    // What made the earlier process stop where it did is not known.
    if (before.pass && pass.youngTimestamp === undefined) pass.unfinished = true;
    return pass;
  }

  /** Returns where the mapping stopped and why, if that was before the pass's end. */
  private async mapDirty(swap: Swap, dirty: Segment[], pass: Pass, isOver: () => boolean): Promise<Partial<Pass>> {
    const { cleanOffset } = pass.before;
    for (const segment of dirty) {
      const aborted = await this.abortedIn(swap, segment);
      for await (const batches of this.scanner.batches(segment, cleanOffset)) {
        for (const batch of batches.filter(
          ({ baseOffset, endOffset }) => endOffset > cleanOffset && baseOffset < pass.end,
        )) {
          const end = Math.max(cleanOffset, batch.baseOffset);
          const youngTimestamp = compactionTimeOf(batch, segment);
          if (isTooYoung(youngTimestamp, swap.settings, this.nowMs)) return { end, youngTimestamp };
          if (this.mappedBytes >= swap.tuning.maxCompactionBytes || (this.mappedBytes > 0 && isOver()))
            return { end, unfinished: true };
          this.mappedBytes += batch.bytes.length;
          if (batch.isControl || aborted.of(batch)) continue;

          const unmapped = await reportingDamage(batch, swap.lane.id, segment.partition, () =>
            this.mapBatch(batch, segment.partition, pass),
          );
          if (unmapped === undefined) continue;
          swap.context.observer.count("key_map_filled");
          return { end: unmapped, unfinished: true };
        }
      }
    }
    return {};
  }

  /** Returns the offset of the first record for whose key the map had no room, if there was one. */
  private async mapBatch(batch: Batch, partition: number, pass: Pass): Promise<number | undefined> {
    const cursor = await RecordCursor.open(batch);
    for (let start = 0, record; (record = cursor.next()); start = cursor.position) {
      await this.scanner.pacer.spend(recordWorkNs(batch, cursor.position - start));
      const { key, value, offset } = record;
      if (!key || offset < pass.before.cleanOffset || offset >= pass.end) continue;
      if (!this.keys.set(partition, key, offset)) return offset;
      pass.sawTombstone ||= value === null;
    }
    return undefined;
  }
}
