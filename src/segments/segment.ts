import { sortable } from "../base/text.ts";
import { parseFlushKey } from "../lane/flush-keys.ts";

export const SEGMENT_PREFIX = "log/segments/";

/** What decides whether neighbouring batches may share a segment. */
export interface Extent {
  logBytes: number;
  /** When the first and the last of its records were committed. */
  firstAppendMs: number;
  lastAppendMs: number;
  /** How many abort markers it has. Absent if there are none. */
  abortCount?: number;
}

/**
 * Consecutive batches of one partition, followed by a footer that holds their indexes. Several can share an object.
 * From level 5 a manifest lists two more kinds, which have no footer: see `adopted` and `page`.
 */
export interface Segment extends Extent {
  partition: number;
  /** It holds every record of the partition from here up to `endOffset` that has not been removed. */
  baseOffset: number;
  endOffset: number;
  object: string;
  position: number;
  footerBytes: number;
  batchCount: number;
  maxTimestamp: number;
  /** With abort markers: the lowest first offset of their transactions, which its footer lists. */
  abortedFrom?: number;
  /** It is one block of a flush object. Its batches do not carry their offsets. */
  adopted?: { checksum: number; leaderEpoch: number };
  /** It stands for consecutive segments, which its object lists. That object is a page of the manifest. */
  page?: PageSummary;
}

/** What retention drops whole. */
export interface RetentionUnit {
  endOffset: number;
  logBytes: number;
  agesFromMs: number;
}

export type NumberRange = [lowest: number, highest: number];

/** What maintenance needs to know of the segments that a page holds, however deep, without reading it. */
export interface PageSummary {
  /** 1 for a page that lists no pages, and otherwise one more than theirs. */
  height: number;
  /** The first of these segments, and when the youngest of them began to age. */
  first: RetentionUnit;
  agesFromMs: number;
  /** Of the keys of all objects under the page, by which garbage collection knows where to look. */
  revisions: NumberRange | null;
  generations: NumberRange | null;
}

/** Whether it was written as a segment, with a footer. */
export function isPlain({ adopted, page }: Segment): boolean {
  return !adopted && !page;
}

export type SegmentRange = Pick<Segment, "partition" | "baseOffset" | "endOffset">;

export function storedBytes(segment: Segment): number {
  return segment.logBytes + segment.footerBytes;
}

export function describeObject({ object }: Pick<Segment, "object">): string {
  return `Object ${object}`;
}

/** An object's key names a revision of its lane. Only a swap at that revision can add the object to the lane. */
export function laneObjectKey(laneId: string, content: ObjectContent, revision: number, uniqueId: string): string {
  const stem = typeof content === "string" ? content : `${content.partition}-${sortable(content.baseOffset)}`;
  return `${SEGMENT_PREFIX}${laneId}/${stem}.${revision}.${uniqueId}`;
}

export type ObjectContent = "manifest" | "page" | "shared" | Pick<Segment, "partition" | "baseOffset">;

export function parseLaneObjectKey(key: string): { ownerId: string; revision: number } | undefined {
  const pattern = /^log\/segments\/([\w-]+)\/(?:manifest|page|shared|\d+-\d{16})\.(\d+)\.[\da-f]{32}$/;
  const [, ownerId, revision] = pattern.exec(key) ?? [];
  return ownerId === undefined ? undefined : { ownerId, revision: Number(revision) };
}

/** Names a segment's bytes in the cache. */
export function segmentKey({ object, position }: Segment): string {
  return `${object}@${position}`;
}

/** The lane that alone can refer to a segment object, a manifest, a page or a flush object. */
export function laneIdIn(key: string): string | undefined {
  return parseLaneObjectKey(key)?.ownerId ?? parseFlushKey(key)?.laneId;
}
