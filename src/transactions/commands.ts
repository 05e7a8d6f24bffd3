// The commands of a transactional id's journal, and their outcomes. The commands are stored: docs/format.md describes them.
import type { MemoryBound } from "../lane/commands.ts";
import type { KeyedResult, Participants, ProducerEpoch, RequestKey, Transaction, WriteResult } from "./state.ts";

// `apply` enforces these, so they are part of the stored format.
export const MAX_TRANSACTION_PARTITIONS = 20_000;
export const MAX_TRANSACTION_TOPICS = 1000;
export const MAX_TRANSACTION_GROUPS = 100;
/** In one journal of the pool. */
export const MAX_UNFINISHED = 1000;
/** An epoch is 16 bits on the wire. After this one, the producer gets a new id. */
export const MAX_EPOCH = 32_766;

/** Starts a new instance of a Kafka producer, or gives the present one a new epoch. It aborts an undecided transaction. */
export interface InitCommand {
  kind: "init";
  /** The state's `inits`, as it was read. */
  inits: number;
  /** Given by an instance that goes on. */
  from?: ProducerEpoch;
  /** Needed if there is no producer id yet, or its epochs have run out. */
  newId?: number;
  timeoutMs: number;
  arrivalMs: number;
}

/** Names participants of a Kafka producer's transaction, and begins that transaction if this is its first. */
export interface AddCommand extends Participants {
  kind: "add";
  producer: ProducerEpoch;
  serial: number;
  arrivalMs: number;
}

/** Begins a transaction in a journal of the pool. */
export interface BeginCommand extends Participants {
  kind: "begin";
  /** Needed until the journal has a range of producer ids. */
  firstProducerId?: number;
  timeoutMs: number;
  key?: RequestKey & { bound: MemoryBound };
}

export interface DecideCommand {
  kind: "decide";
  serial: number;
  isCommit: boolean;
  /** Also raises the producer's epoch. `isForced` means that the producer did not ask for this end. */
  raise?: { newId?: number; isForced?: boolean };
  /** To be remembered under the transaction's key, if it commits. */
  results?: WriteResult[];
}

export type TransactionCommand =
  | InitCommand
  | AddCommand
  | BeginCommand
  | DecideCommand
  /** Every participant has the ends of these transactions. */
  | { kind: "finish"; serials: number[] }
  /** The id has expired, unless it has been used since its state had these values. */
  | { kind: "close"; serial?: number; inits?: number };

export type TransactionOutcome =
  | { kind: "done" }
  | { kind: "closed" }
  /** What the command was decided on has changed. */
  | { kind: "stale" }
  | { kind: "started"; producer: ProducerEpoch }
  | { kind: "open"; transaction: Transaction }
  /** `isNew` is false if an earlier entry made the decision. */
  | { kind: "decided"; transaction: Transaction; isNew: boolean; producer: ProducerEpoch | undefined }
  | { kind: "full"; of: "partitions" | "topics" | "groups" | "transactions" | "keys" }
  /** Another attempt with the key is unfinished, or has committed. */
  | { kind: "key_known"; committed: KeyedResult | undefined }
  /** The request is so old that its first attempt may have been forgotten. */
  | { kind: "expired" };
