import { groupBy } from "../base/collections.ts";
import { totalSizeBytes } from "../base/sizes.ts";
import type { ParticipantState, TransactionRef } from "../journal/participant.ts";
import type { AbortedRange, Marker } from "../records/markers.ts";
import type { IdleHint, RunOutcome } from "./commands.ts";
import { isFlushKey } from "./flush-keys.ts";
import { emptyMemory, type RetryMemory } from "./retry-memory.ts";

/**
 * Committed bytes that are not yet in a segment: part of an entry's payload, or of an intake or flush object. A marker is
 * a slice too, whose bytes are made when they are read, and shared by all its partitions.
 */
export interface Slice {
  entryNumber: number;
  source: { entryId: string } | { key: string; checksum: number } | { marker: Marker };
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
  /** Absent until a transaction writes to the partition. */
  transactional?: TransactionalPartition;
}

export interface TransactionalPartition {
  /** One past the last record that is committed, or was written outside a transaction. */
  recordsEnd: number;
  /** One past the last abort marker, or 0. */
  abortedEnd: number;
  /** The aborted transactions whose markers are not yet sealed. The rest are in the segments that hold their markers. */
  aborted: AbortedRange[];
}

export interface OpenInLane extends TransactionRef {
  partitions: [partition: number, firstOffset: number, endOffset: number][];
}

/** `runs` is null while the key is only reserved. */
export type KeyRecord = [bodyHash: string, partitionCount: number, firstArrivalMs: number, runs: RunOutcome[] | null];

export type SequenceRecord = [firstSequence: number, recordCount: number, baseOffset: number];
export type ProducerRecord = [id: number, epoch: number, recent: SequenceRecord[]];

export interface LaneState extends ParticipantState<OpenInLane> {
  /** The topic's, not only this lane's. It is 0 until the lane is opened. */
  partitionCount: number;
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

/** Every transaction that wrote before this offset has ended. Readers of committed records stop here. */
export function stableOffsetOf(state: LaneState, partition: number): number {
  const { startOffset, endOffset, transactional } = partitionOf(state, partition);
  if (!transactional) return endOffset;
  return Math.max(startOffset, firstOpenOffsetsOf(state)?.get(partition) ?? endOffset);
}

/** An end replaces the list of open transactions, and so drops what is kept here. */
const FIRST_OPEN_OFFSETS = new WeakMap<readonly OpenInLane[], Map<number, number>>();

/** By partition. Whoever adds a partition to an open transaction must add it here too. */
export function firstOpenOffsetsOf({ transactions }: LaneState): Map<number, number> | undefined {
  if (!transactions) return undefined;
  let offsets = FIRST_OPEN_OFFSETS.get(transactions.open);
  if (offsets) return offsets;
  FIRST_OPEN_OFFSETS.set(transactions.open, (offsets = new Map<number, number>()));
  for (const { partitions } of transactions.open)
    for (const [partition, offset] of partitions)
      offsets.set(partition, Math.min(offset, offsets.get(partition) ?? offset));
  return offsets;
}

/** A reader of committed records that has reached this offset has nothing left to read, though markers may follow. */
export function recordsEndOf(state: LaneState, partition: number): number {
  const { startOffset, transactional } = partitionOf(state, partition);
  return Math.max(startOffset, Math.min(stableOffsetOf(state, partition), transactional?.recordsEnd ?? Infinity));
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
