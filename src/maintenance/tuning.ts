import { KIB, MIB, MINUTE_MS, SECOND_MS } from "../base/sizes.ts";

/** None of these bears on safety, and processes need not agree on them. */
export const DEFAULT_MAINTENANCE_TUNING = {
  /** A lane is sealed once this much is waiting, and one seal copies no more, since it holds that in memory. */
  sealBytes: 32 * MIB,
  /** Shared by the lanes that are maintained at once. A seal takes what it copies, and any other copying `sealBytes`. */
  maxCopyingBytes: Infinity,
  /** A lane is also sealed once this many slices are waiting, since each is part of the lane's state in every process. */
  sealSlices: 2000,
  /** An intake object lasts until its last lane is sealed, so no topic's `segment.ms` keeps one longer than this. */
  maxIntakeAgeMs: 5 * MINUTE_MS,
  /** A segment of this size, or of half its topic's `segment.bytes`, has an object to itself, unless it is tiny. */
  ownObjectBytes: 8 * MIB,
  /** Tiny segments share objects only with each other, so that merging them never moves much else. */
  tinySegmentBytes: 256 * KIB,
  maxSharedObjectBytes: 32 * MIB,
  /** How many neighbouring segments, or small objects, make a merge worth while. */
  mergeCount: 8,
  /** A lane that has taken this much in the last ten seconds puts off its merges. */
  burstBytes: 100 * MIB,
  /** How many objects a page of a manifest lists, and how many of a partition's last segments stay out of pages. */
  objectsPerPage: 32,
  unpagedSegments: 64,
  /** About how much one swap copies. */
  maxSwapBytes: 256 * MIB,
  /** Maintenance reads objects in windows of this size, and streams those that it writes if they are four times it. */
  windowBytes: 4 * MIB,
  /** The keys that one pass of compaction can hold, at 48 bytes each or less. */
  maxCompactionKeys: 786_432,
  /** Bounds the dirty bytes that one pass reads to find them. */
  maxCompactionBytes: 1024 * MIB,
  /** A partition up to this size is compacted whatever its `min.cleanable.dirty.ratio`. */
  alwaysCompactBytes: 4 * MIB,
  /** A server leaves an intake object that nothing refers to for this long, since its commit may be under way. */
  intakeGraceMs: 10 * SECOND_MS,
  /** The share of maintenance runs that search the journals which were emptied long ago for stray entries. */
  revisitDeletedChance: 0.004,
};

export type MaintenanceTuning = typeof DEFAULT_MAINTENANCE_TUNING;
