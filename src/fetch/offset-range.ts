import type { Lane } from "../lane/lanes.ts";
import { partitionOf, recordsEndOf, stableOffsetOf } from "../lane/state.ts";

export interface OffsetRange {
  earliest: number;
  /** The offset that the next record will get. */
  latest: number;
  /** Where the oldest open transaction begins, or else `latest`. */
  stable: number;
  /** From here to `stable` there are only markers and aborted records. */
  recordsEnd: number;
}

export function offsetRangeOf({ state }: Lane, partition: number): OffsetRange {
  const { startOffset: earliest, endOffset: latest } = partitionOf(state, partition);
  return { earliest, latest, stable: stableOffsetOf(state, partition), recordsEnd: recordsEndOf(state, partition) };
}

/** How far behind a reader at this position is. Markers and aborted records count only if a record follows them. */
export function lagOf({ earliest, recordsEnd }: OffsetRange, position: number): number {
  return Math.max(0, recordsEnd - Math.max(earliest, position));
}
