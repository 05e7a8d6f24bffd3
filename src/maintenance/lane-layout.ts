import { DAY_MS } from "../base/sizes.ts";
import type { LaneState } from "../lane/state.ts";
import type { Manifest } from "../segments/manifest.ts";
import type { Extent } from "../segments/segment.ts";
import type { Settings } from "../topics/settings.ts";
import type { MaintenanceTuning } from "./tuning.ts";

/** Retention drops whole segments, so none may hold more than about this share of what it keeps. */
const SHARE_OF_RETENTION_MS = 1 / 8;
const SHARE_OF_RETENTION_BYTES = 1 / 4;
/** So that retention has whole segments to drop, should it be shortened later. */
const MAX_MERGED_SPAN_MS = 7 * DAY_MS;
const MIN_SEGMENT_BYTES = 1024;
/** So that a footer is always one modest read. */
const MAX_ABORTS_PER_SEGMENT = 20_000;

/** All that is needed to decide what is due in a lane. Use it before the next `await`: the state changes in place. */
export interface Layout {
  state: LaneState;
  manifest: Manifest;
  settings: Settings;
  tuning: MaintenanceTuning;
  nowMs: number;
  /** Records that arrived before this go by their own timestamps alone, as they did when they were accepted. */
  agedFromArrivalAfterMs: number;
  /** Retention and compaction leave a partition's records from this offset on, which the topic's table has yet to read. */
  heldFrom?: ((partition: number) => number) | undefined;
  /** Objects that have been found unreadable, which plans must leave out. */
  damaged?: ReadonlySet<string>;
}

/** The size and time span of both together, or undefined if the topic's settings do not let them be one segment. */
export function joinExtents(settings: Settings, left: Extent, right: Extent): Extent | undefined {
  const expires = settings["cleanup.policy"].delete;
  const keptBytes = expires ? settings["retention.bytes"] : Infinity;
  const keptMs = expires ? settings["retention.ms"] : Infinity;
  const maxBytes = Math.max(
    MIN_SEGMENT_BYTES,
    Math.min(settings["segment.bytes"], keptBytes * SHARE_OF_RETENTION_BYTES),
  );
  const maxSpanMs = Math.max(settings["segment.ms"], Math.min(MAX_MERGED_SPAN_MS, keptMs * SHARE_OF_RETENTION_MS));
  const abortCount = (left.abortCount ?? 0) + (right.abortCount ?? 0);
  if (abortCount > MAX_ABORTS_PER_SEGMENT) return undefined;
  const joined = {
    logBytes: left.logBytes + right.logBytes,
    firstAppendMs: Math.min(left.firstAppendMs, right.firstAppendMs),
    lastAppendMs: Math.max(left.lastAppendMs, right.lastAppendMs),
    abortCount: abortCount || undefined,
  };
  return joined.logBytes <= maxBytes && joined.lastAppendMs - joined.firstAppendMs <= maxSpanMs ? joined : undefined;
}

export function extentOf({ logBytes, firstAppendMs, lastAppendMs, abortCount }: Extent): Extent {
  return { logBytes, firstAppendMs, lastAppendMs, abortCount };
}
