// What `LogReader` reads from, and what it reads into.

import { totalSizeBytes } from "../base/sizes.ts";
import type { Lane } from "../lane/lanes.ts";
import { endOf, partitionOf, sealedOffsetOf, stableOffsetOf } from "../lane/state.ts";
import type { Batch } from "../records/batch.ts";
import type { AbortedRanges } from "../records/markers.ts";

/** A partition that is being read, and the next offset to read. */
export interface Source {
  readonly lane: Lane;
  readonly partition: number;
  offset: number;
  /** Reads past the stable offset, and takes aborted records like any others. */
  readonly readsUncommitted?: boolean;
}

/** Where reading stops, as far as this process knows. */
export function readableEndOf({ lane: { state }, partition, readsUncommitted }: Omit<Source, "offset">): number {
  return readsUncommitted ? partitionOf(state, partition).endOffset : stableOffsetOf(state, partition);
}

/** Whether there is nothing to read, as far as this process knows. A closed lane is never at its end: reading it throws. */
export function isAtEnd(source: Source): boolean {
  const { lane, partition, offset } = source;
  const { endOffset } = partitionOf(lane.state, partition);
  return partition < lane.state.partitionCount && offset <= endOffset && offset >= readableEndOf(source);
}

export function isInSegments({ lane, partition, offset }: Source): boolean {
  return offset < sealedOffsetOf(partitionOf(lane.state, partition));
}

/** A lane's state does not say how large its segments are, so there is no bound on what is unread in those. */
export function maxUnreadBytesOf(source: Source): number {
  if (isInSegments(source)) return Infinity;
  const { runs } = partitionOf(source.lane.state, source.partition);
  return totalSizeBytes(runs.slice(runs.findLastIndex((run) => endOf(run) <= source.offset) + 1));
}

/** Takes the batches that are read from one partition, either as they are or decoded. */
export interface Page extends Source {
  readonly isEmpty: boolean;
  readonly isFull: boolean;
  /** How much the next read from storage should ask for. */
  readonly wantedBytes: number;
  /** Moves the offset past what it takes. False if it had no room for all of the batches. */
  add(batches: readonly Batch[], aborted: AbortedRanges): Promise<boolean>;
}

/** How an answer gets at storage. */
export interface PageReader {
  /**
   * Adds to the page until it is full, the partition ends, or more would be slow to get. It returns true if the page is
   * full. A failure after the page has taken something counts as full, and is left for the next read to report.
   */
  fill(page: Page): Promise<boolean>;
  /** Starts loading about this much into the cache, for a later request. */
  prefetch(source: Source, sizeBytes: number): void;
}

/** All that one request has read. It decides how its room is shared among the partitions. */
export interface Answer<One extends Source> {
  /** Nothing more can be added. */
  isFull: boolean;
  /** It is full, or holds the minimum that the request waits for. */
  readonly isComplete: boolean;
  /** The memory that it takes until it has been sent. */
  readonly memoryBytes: number;
  /** The memory that it could come to take, were it to read from these sources. */
  wantedMemoryBytes(sources: readonly One[]): number;
  /** Reads from the sources, within the memory granted, and moves their offsets past what it keeps. */
  collect(sources: readonly One[], grantedBytes: number, reader: PageReader): Promise<void>;
}
