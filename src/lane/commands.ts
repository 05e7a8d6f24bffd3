// A lane's commands and their outcomes. These shapes are stored: docs/format.md describes them.

import { STORED } from "../base/stored-names.ts";
import type { EndCommand, TransactionClaim, TransactionRefusal } from "../journal/participant.ts";

/** `flags` is always 0. */
export type ProducerHeader = [id: number, epoch: number, firstSequence: number, flags: number];

/** A batch run: one request's batches for one partition, which are contiguous and stored together or not at all. */
export type RunHeader = [
  partition: number,
  recordCount: number,
  batchCount: number,
  sizeBytes: number,
  maxTimestamp: number,
  producer?: ProducerHeader,
];

export interface KeyClaim {
  hash: string;
  bodyHash: string;
  /** The topic's partition count when the request's partitions were chosen. */
  partitionCount: number;
  /** Level 5. The request has no records yet: the next with this key, body and partition count adds them. */
  reserves?: true;
}

export interface RequestHeader {
  runs: RunHeader[];
  /** Present with a key or a producer. */
  arrivalMs?: number;
  key?: KeyClaim;
  /** For a request of one batch run. */
  expectedOffset?: number;
  /** Level 6. */
  transaction?: TransactionClaim;
}

export interface IntakePlace {
  key: string;
  generation: number;
  position: number;
  checksum: number;
}

/**
 * A lane's part of one flush: the bytes of these requests' batch runs, in order. Without `intake` they are inline. In a
 * flush object, from level 5, they are in order of partition first.
 */
export interface SliceHeader {
  intake?: IntakePlace;
  requests: RequestHeader[];
}

/**
 * From level 2, nothing younger than `protectedMs` is forgotten to keep to `maxCount`, and a request that would take the
 * memory beyond `hardMaxCount` is refused.
 */
export type MemoryBound = [maxCount: number, windowMs: number, protectedMs?: number, hardMaxCount?: number];

export interface RetryBounds {
  keys: MemoryBound;
  producers: MemoryBound;
}

export interface AppendCommand {
  kind: "append";
  slices: SliceHeader[];
  /** Present when any request has a key or a producer. */
  bounds?: RetryBounds;
}

/** What maintenance knew of a manifest when it wrote it. */
export interface IdleHint {
  /** The checksum of the keys of the manifest and its objects. */
  objects: number;
  /** While the settings and start offsets have the checksum `given`, the manifest needs no work before `untilMs`. */
  quiet?: { given: number; untilMs: number };
}

export type LaneCommand =
  | AppendCommand
  /** Level 6. Adds a marker to each partition that the transaction wrote to. */
  | EndCommand
  /** Tells the lane its topic's partition count, which only rises. */
  | { kind: "open"; partitionCount: number; producersThrough?: number }
  /** The topic is deleted. Nothing after this has any effect. */
  | { kind: "close" }
  /** No intake object of a lower generation may be introduced from here on. */
  | { kind: "floor"; generation: number }
  /** Names the next leader, or none, if the epoch is still this one. */
  | { kind: "lead"; epoch: number; leader: string | null }
  /** Raises start offsets. Retention passes its leader's epoch; a user's deletion needs none. */
  | { kind: "truncate"; starts: [partition: number, startOffset: number][]; epoch?: number }
  /** Replaces the manifest, which now also holds the first `sealedSlices` slices, if nothing has changed meanwhile. */
  | {
      kind: "swap";
      epoch: number;
      revision: number;
      manifest: string | null;
      sealedSlices: number;
      [STORED.idleHint]?: IdleHint;
    }
  /** Ends this revision, so that objects uploaded for it and not yet swapped in never can be. */
  | { kind: "fence"; revision: number }
  /** Does nothing but raise the lane to level 5, so that its manifest may have pages. */
  | { kind: "allow-pages" };

export type Refusal =
  | { reason: "no_partition" }
  | { reason: "offset_conflict"; endOffset: number }
  | { reason: "key_reused" }
  | { reason: "expired" }
  | { reason: "memory_full" }
  | { reason: TransactionRefusal }
  | { reason: "out_of_sequence"; expectedSequence: number }
  | { reason: "fenced"; epoch: number };

export type RunOutcome = [partition: number, result: number | Refusal];

export interface RequestOutcome {
  /** Each batch run's base offset, or why it was refused. For a repeated key, these are the first request's results. */
  runs: RunOutcome[];
  /** Set when the request was refused whole. */
  refusal?: Refusal;
  /** Set when the request repeats an earlier one with the same idempotency key. */
  first?: { partitionCount: number; arrivalMs: number };
  /** Set when the key is only reserved, so that this lane's part of the records is still to be sent. */
  isReserved?: true;
  /** Set when this request has added the records of a key that was reserved. */
  completes?: true;
}

export type LaneOutcome =
  | { kind: "done" }
  | { kind: "closed" }
  | { kind: "below_floor" }
  /** The epoch or the revision has moved on. */
  | { kind: "stale" }
  /** One for each request, in the order of the slices. */
  | { kind: "appended"; requests: RequestOutcome[] };
