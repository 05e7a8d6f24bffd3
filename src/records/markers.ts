// What transactions add to a partition, in Kafka's format.
import { firstIndexWhere, groupBy } from "../base/collections.ts";
import { required } from "../base/errors.ts";
import { ATTRIBUTE, type Batch } from "./batch.ts";
import { encodeBatch } from "./encode-batch.ts";

export const MARKER_BYTES = 78;
/** The type is followed by the value, with its length, and a count of headers. */
const MARKER_TYPE_FROM_END = 9;

export type Marker = [producerId: number, epoch: number, isCommit: boolean];

/** A transaction that was aborted. It has every transactional batch of its producer between these two, inclusive. */
export type AbortedRange = [producerId: number, firstOffset: number, markerOffset: number];

/** The key is a version and a type, and the value a version and a coordinator's epoch. All but the type are 0. */
export function encodeMarker([id, epoch, isCommit]: Marker, timestamp: number): Batch {
  const record = {
    offset: 0,
    timestamp,
    key: Buffer.of(0, 0, 0, Number(isCommit)),
    value: Buffer.alloc(6),
    headers: [],
  };
  const flags = ATTRIBUTE.transactional | ATTRIBUTE.control;
  return encodeBatch([record], { producer: { id, epoch, sequence: -1 }, flags });
}

export function isAbortMarker(batch: Batch): boolean {
  return batch.isControl && batch.bytes.at(-MARKER_TYPE_FROM_END) === 0;
}

/** Finds the aborted transaction, if any, that a batch belongs to. */
export class AbortedRanges {
  static readonly NONE = new AbortedRanges([]);
  private readonly byProducer: Map<number, AbortedRange[]>;

  /** In order of their markers. */
  constructor(ranges: readonly AbortedRange[]) {
    this.byProducer = groupBy(ranges, ([producerId]) => producerId);
  }

  of(batch: Batch): AbortedRange | undefined {
    const own = this.byProducer.size > 0 && batch.isTransactional && this.byProducer.get(batch.producerId);
    if (!own) return undefined;
    const { baseOffset } = batch;
    const range = own[firstIndexWhere(own.length, (index) => required(own[index], "a range")[2] >= baseOffset)];
    return range && range[1] <= baseOffset ? range : undefined;
  }
}

/** Those that have a batch or their marker in the offsets from `from` up to `end`. */
export function overlapping(ranges: readonly AbortedRange[], from: number, end: number): AbortedRange[] {
  return ranges.filter(([, firstOffset, markerOffset]) => markerOffset >= from && firstOffset < end);
}
