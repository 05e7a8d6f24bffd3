import { HOUR_MS, MIB, MINUTE_MS } from "../base/sizes.ts";

/** Sizes are of rows before they are encoded and compressed. */
export const DEFAULT_TABLE_TUNING = {
  /** Encoding one blocks the process, for some tens of milliseconds. */
  rowGroupBytes: 2 * MIB,
  /** The files that are being written hold this much between them, at most. */
  fileBytes: 64 * MIB,
  /** A backlog is published after this many files or this long, so that a crash undoes little. */
  commitFiles: 64,
  commitIntervalMs: MINUTE_MS,
  /** A server's other maintenance waits for a visit. */
  maxVisitMs: 4 * MINUTE_MS,
  smallFileBytes: 16 * MIB,
  mergeCount: 8,
  /** A day that has had no new file for this long has all its small files merged. */
  quietMs: HOUR_MS,
  /** Only the files of the last manifest can be merged. This many at a time leave it, once no merge will take them. */
  manifestFiles: 256,
  /** Beyond this, the oldest leave it all the same, since every commit writes it again. */
  maxMergeableFiles: 20_000,
  /** What a snapshot has replaced is kept this long, or until there are this many later snapshots or replaced objects. */
  keepMs: HOUR_MS,
  maxSnapshots: 100,
  maxReplacedObjects: 1500,
};

export type TableTuning = typeof DEFAULT_TABLE_TUNING;
