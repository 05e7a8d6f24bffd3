import { sum } from "../base/sizes.ts";
import { stableOffsetOf } from "../lane/state.ts";
import type { Cleaning, Manifest } from "../segments/manifest.ts";
import type { Segment } from "../segments/segment.ts";
import type { Settings } from "../topics/settings.ts";
import type { Layout } from "./lane-layout.ts";

/** Tombstones that were cleaned at about the same time share one recorded time, and so can be kept longer by this share. */
const TIMES_PER_RETENTION = 16;
const MAX_TOMBSTONE_TIMES = 2 * TIMES_PER_RETENTION;

export function cleaningOf(manifest: Manifest, partition: number): Cleaning {
  return manifest.cleaning.get(partition) ?? { cleanOffset: 0, gapsBelow: 0, tombstones: [] };
}

/** The partitions that are due, those with a pass under way first. One waits until its pages have been opened. */
export function planCompaction(layout: Layout): number[] {
  const { manifest, settings, damaged } = layout;
  if (!settings["cleanup.policy"].compact) return [];
  const underWay = (partition: number): number => Number(cleaningOf(manifest, partition).pass !== undefined);
  return [...manifest.byPartition.keys()]
    .filter(
      (partition) =>
        isDue(layout, partition) && !manifest.of(partition).some(({ object, page }) => page ?? damaged?.has(object)),
    )
    .sort((left, right) => underWay(right) - underWay(left));
}

/** When the passing of time may next make a partition due. */
export function nextCompactionMs({ manifest, settings, nowMs }: Layout): number {
  if (!settings["cleanup.policy"].compact) return Infinity;
  const lagMs = settings["min.compaction.lag.ms"];
  const timesOf = (partition: number): number[] => {
    const { cleanOffset, youngTimestamp = Infinity, tombstones } = cleaningOf(manifest, partition);
    const dirty = manifest.of(partition).filter(({ endOffset }) => endOffset > cleanOffset);
    return [
      (tombstones[0]?.[1] ?? Infinity) + settings["delete.retention.ms"],
      (dirty[0]?.firstAppendMs ?? Infinity) + settings["max.compaction.lag.ms"],
      youngTimestamp + lagMs,
      ...dirty.map((segment) => compactionTimeOf(segment, segment) + lagMs),
    ];
  };
  const times = [...manifest.byPartition.keys()].flatMap(timesOf);
  return times.reduce((first, timeMs) => (timeMs > nowMs ? Math.min(first, timeMs) : first), Infinity);
}

/** Compaction stops before an open transaction, and before what the topic's table has yet to read. */
export function compactableEndOf({ state, heldFrom }: Pick<Layout, "state" | "heldFrom">, partition: number): number {
  return Math.min(stableOffsetOf(state, partition), heldFrom?.(partition) ?? Infinity);
}

function isDue(layout: Layout, partition: number): boolean {
  const { manifest, settings, tuning, nowMs } = layout;
  const cleaning = cleaningOf(manifest, partition);
  if (cleaning.pass || expiredTombstonesBelow(cleaning, settings, nowMs) > 0) return true;
  const compactableEnd = compactableEndOf(layout, partition);
  const dirty = manifest
    .of(partition)
    .filter(
      ({ baseOffset, endOffset }) => Math.min(endOffset, compactableEnd) > Math.max(baseOffset, cleaning.cleanOffset),
    );
  const [oldest] = dirty;
  if (!oldest || isTooYoung(cleaning.youngTimestamp ?? -Infinity, settings, nowMs)) return false;
  const totalBytes = manifest.logBytesOf(partition);
  // As in Kafka, what is too young to compact counts on neither side of the ratio.
  const firstYoung = dirty.findIndex((segment) => isTooYoung(compactionTimeOf(segment, segment), settings, nowMs));
  const dirtyBytes = sum(dirty, ({ logBytes }) => logBytes);
  const youngBytes = firstYoung === -1 ? 0 : sum(dirty.slice(firstYoung), ({ logBytes }) => logBytes);
  return (
    cleaning.unfinished === true ||
    totalBytes <= tuning.alwaysCompactBytes ||
    (dirtyBytes > youngBytes &&
      dirtyBytes - youngBytes >= (totalBytes - youngBytes) * settings["min.cleanable.dirty.ratio"]) ||
    nowMs - oldest.firstAppendMs >= settings["max.compaction.lag.ms"]
  );
}

/** No record is younger than its commit, so that a timestamp from the future cannot stop compaction. */
export function compactionTimeOf({ maxTimestamp }: { maxTimestamp: number }, { lastAppendMs }: Segment): number {
  return maxTimestamp < 0 ? lastAppendMs : Math.min(maxTimestamp, lastAppendMs);
}

export function isTooYoung(timestamp: number, settings: Settings, nowMs: number): boolean {
  const lagMs = settings["min.compaction.lag.ms"];
  return lagMs > 0 && timestamp > nowMs - lagMs;
}

/** As in Kafka, a tombstone's time runs from the pass that removed the records before it. */
export function expiredTombstonesBelow({ tombstones }: Cleaning, settings: Settings, nowMs: number): number {
  let below = 0;
  for (const [offset, sinceMs] of tombstones) {
    if (nowMs - sinceMs < settings["delete.retention.ms"]) break;
    below = offset;
  }
  return below;
}

/** A recorded time is only ever replaced by a later one, so no tombstone is removed early. */
export function withTombstoneTime(
  times: Cleaning["tombstones"],
  offset: number,
  nowMs: number,
  settings: Settings,
): Cleaning["tombstones"] {
  const periodOf = (timeMs: number): number =>
    Math.floor((timeMs * TIMES_PER_RETENTION) / settings["delete.retention.ms"]);
  const last = times.at(-1);
  const sinceMs = Math.max(nowMs, last?.[1] ?? 0);
  const earlier =
    last && (periodOf(last[1]) === periodOf(sinceMs) || times.length >= MAX_TOMBSTONE_TIMES)
      ? times.slice(0, -1)
      : times;
  return [...earlier, [offset, sinceMs]];
}
