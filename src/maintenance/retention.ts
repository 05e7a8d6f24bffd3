import { sum } from "../base/sizes.ts";
import { endOf, partitionOf } from "../lane/state.ts";
import type { RetentionUnit, Segment } from "../segments/segment.ts";
import type { Layout } from "./lane-layout.ts";

/**
 * The new start offset of each partition that retention has something to take from. As in Kafka, it takes whole
 * segments from the front: while the newest record in one is too old, or the rest would still fill `retention.bytes`.
 * Runs that are not yet sealed count as segments.
 */
export function planExpiry(layout: Layout): [partition: number, startOffset: number][] {
  const { state, settings, nowMs } = layout;
  if (!settings["cleanup.policy"].delete) return [];
  const cutoff = nowMs - settings["retention.ms"];
  return [...state.partitions].flatMap(([partition, { startOffset }]) => {
    const units = unitsOf(layout, partition);
    let keptBytes = sum(units, ({ logBytes }) => logBytes);
    let start = startOffset;
    for (const { endOffset, logBytes, agesFromMs } of units) {
      if (endOffset > (layout.heldFrom?.(partition) ?? Infinity)) break;
      if (agesFromMs >= cutoff && keptBytes - logBytes < settings["retention.bytes"]) break;
      keptBytes -= logBytes;
      start = endOffset;
    }
    return start > startOffset ? [[partition, start] as [number, number]] : [];
  });
}

/** When retention by time will next take something. */
export function nextExpiryMs(layout: Layout): number {
  const { state, settings } = layout;
  if (!settings["cleanup.policy"].delete) return Infinity;
  const firsts = Array.from(
    state.partitions.keys(),
    (partition) => unitsOf(layout, partition)[0]?.agesFromMs ?? Infinity,
  );
  return Math.min(...firsts) + settings["retention.ms"] + 1;
}

/** No record is younger than its commit, so that one with a timestamp from the future does not keep those behind it. */
function agingStartOf(
  { maxTimestamp, firstAppendMs, lastAppendMs }: Pick<Segment, "maxTimestamp" | "firstAppendMs" | "lastAppendMs">,
  { agedFromArrivalAfterMs }: Layout,
): number {
  // The first release could rewrite records that have no timestamps without the time of their arrival.
  if (maxTimestamp < 0) return lastAppendMs;
  return firstAppendMs >= agedFromArrivalAfterMs ? Math.min(maxTimestamp, lastAppendMs) : maxTimestamp;
}

type Aging = Pick<Segment, "endOffset" | "logBytes" | "maxTimestamp" | "firstAppendMs" | "lastAppendMs" | "page">;

/** A page counts as its first segment and then the rest. So it is opened as soon as anything in it has expired. */
export function unitsOfSegment(segment: Aging, layout: Layout): [RetentionUnit, ...RetentionUnit[]] {
  const { endOffset, logBytes, page } = segment;
  if (!page) return [{ endOffset, logBytes, agesFromMs: agingStartOf(segment, layout) }];
  const { first, agesFromMs } = page;
  return first.endOffset === endOffset
    ? [first]
    : [first, { endOffset, logBytes: logBytes - first.logBytes, agesFromMs }];
}

/** The partition's segments and unsealed runs that still hold records, oldest first. */
function unitsOf(layout: Layout, partition: number): RetentionUnit[] {
  const { startOffset, runs } = partitionOf(layout.state, partition);
  const unsealed = runs.map((run) => ({
    endOffset: endOf(run),
    logBytes: run.sizeBytes,
    maxTimestamp: run.maxTimestamp,
    firstAppendMs: run.slice.timeMs,
    lastAppendMs: run.slice.timeMs,
  }));
  return [...layout.manifest.of(partition), ...unsealed]
    .flatMap((segment) => unitsOfSegment(segment, layout))
    .filter(({ endOffset }) => endOffset > startOffset);
}
