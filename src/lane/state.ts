import { groupBy } from "../base/collections.ts";
import { totalSizeBytes } from "../base/sizes.ts";
import type { IdleHint, RunOutcome } from "./commands.ts";
import { isFlushKey } from "./flush-keys.ts";
import { emptyMemory, type RetryMemory } from "./retry-memory.ts";

/** Committed bytes that are not yet in a segment: part of an entry's payload, or of an intake or flush object. */
export interface Slice {
  entryNumber: number;
  source: { entryId: string } | { key: string; checksum: number };
  position: number;
  sizeBytes: number;
  timeMs: number;
  leaderEpoch: number;
}

/** A batch run: contiguous batches of one partition in a slice. Their base offsets are filled in when they are read. */
export interface BatchRun {
  slice: Slice;
  /** Within the slice. */
  position: number;
  sizeBytes: number;
  baseOffset: number;
  recordCount: number;
  batchCount: number;
  maxTimestamp: number;
}

export interface PlacedRun {
  partition: number;
  run: BatchRun;
}

export interface PartitionState {
  startOffset: number;
  endOffset: number;
  /** Without gaps, up to `endOffset`. Everything before them is in segments. */
  runs: BatchRun[];
}

/** `runs` is null while the key is only reserved. */
export type KeyRecord = [bodyHash: string, partitionCount: number, firstArrivalMs: number, runs: RunOutcome[] | null];

export type SequenceRecord = [firstSequence: number, recordCount: number, baseOffset: number];
export type ProducerRecord = [id: number, epoch: number, recent: SequenceRecord[]];

export interface LaneState {
  /** The topic's, not only this lane's. It is 0 until the lane is opened. */
  partitionCount: number;
  closed: boolean;
  /** Only the partitions that have been written to. */
  partitions: Map<number, PartitionState>;
  /** In the order of their commits. */
  slices: Slice[];
  intakeFloor: number;
  /** The last entry that had a payload. Once it is trimmed, no record's bytes are in the table. */
  lastInlineEntry: number;
  /** The id of the leader's lease. */
  leader: string | null;
  leaderEpoch: number;
  /** Rises with every swap and change of leader. An object named for an earlier one can no longer be introduced. */
  revision: number;
  /** The object that lists the lane's segments, if it has any. */
  manifest: string | null;
  idleHint: IdleHint | undefined;
  keys: RetryMemory<KeyRecord>;
  /** By producer and partition. */
  producers: RetryMemory<ProducerRecord>;
  /** Ids are issued in rising order, so a producer above this has certainly not been forgotten. */
  highestForgottenProducer: number;
}

export function emptyLane(): LaneState {
  return {
    partitionCount: 0,
    closed: false,
    partitions: new Map(),
    slices: [],
    intakeFloor: 0,
    lastInlineEntry: 0,
    leader: null,
    leaderEpoch: 0,
    revision: 0,
    manifest: null,
    idleHint: undefined,
    keys: emptyMemory(),
    producers: emptyMemory(),
    highestForgottenProducer: -1,
  };
}

/** A partition that has never been written to is not kept in the state, so changes to the result may be lost. */
export function partitionOf(state: LaneState, partition: number): PartitionState {
  return state.partitions.get(partition) ?? { startOffset: 0, endOffset: 0, runs: [] };
}

export function endOf(run: BatchRun): number {
  return run.baseOffset + run.recordCount;
}

/** Where the segments end and the batch runs begin. */
export function sealedOffsetOf({ runs, endOffset }: PartitionState): number {
  return runs[0]?.baseOffset ?? endOffset;
}

export function unsealedBytesOf({ slices }: LaneState): number {
  return totalSizeBytes(slices);
}

/** The key of the slice's object, if that is a flush object. */
export function flushKeyOf({ source }: Slice): string | undefined {
  return "key" in source && isFlushKey(source.key) ? source.key : undefined;
}

export function runsBySlice(partitions: readonly { partition: number; runs: BatchRun[] }[]): Map<Slice, PlacedRun[]> {
  const all = partitions.flatMap(({ partition, runs }) => runs.map((run) => ({ partition, run })));
  return groupBy(all, ({ run }) => run.slice);
}

export function oldestInlineEntry(state: LaneState): number | undefined {
  return state.slices.find(({ source }) => "entryId" in source)?.entryNumber;
}

/** Whether records that have been removed still lie in entries or intake objects. */
export function hasRemovedRuns(state: LaneState): boolean {
  return [...state.partitions.values()].some((log) => log.startOffset > sealedOffsetOf(log));
}
