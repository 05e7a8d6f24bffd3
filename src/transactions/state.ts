// The state of a transactional id's journal. A checkpoint stores these shapes: docs/format.md describes them.
import type { TransactionRef } from "../journal/participant.ts";
import { laneIdOf } from "../lane/lanes.ts";
import {
  emptyMemory,
  restoreMemory,
  type RetryMemory,
  type RetryMemorySnapshot,
  snapshotMemory,
} from "../lane/retry-memory.ts";
import type { BaseOffsets } from "../produce/planned-write.ts";

export interface ProducerEpoch {
  id: number;
  epoch: number;
}

export interface TopicPartitions {
  name: string;
  id: string;
  laneCount: number;
  /** Naming one partition names its whole lane. */
  partitions: number[];
}

export interface Participants {
  topics: TopicPartitions[];
  groups: { name: string; id: string }[];
}

export interface RequestKey {
  hash: string;
  bodyHash: string;
  arrivalMs: number;
}

export interface Transaction extends Omit<TransactionRef, "owner">, Participants {
  startedAtMs: number;
  /** Of the request that began it. */
  arrivalMs?: number;
  decision?: "commit" | "abort";
  key?: RequestKey;
}

/** The partitions of a write's records follow from the request and the count. */
export type WriteResult = [partitionCount: number, baseOffsets: BaseOffsets];
export type KeyedResult = [bodyHash: string, arrivalMs: number, results: WriteResult[]];

export interface KafkaProducer extends ProducerEpoch {
  timeoutMs: number;
  /** Of the request that started this instance. */
  arrivalMs: number;
  /** What the same instance had before its epoch was raised. It is kept until the next transaction, for retries. */
  previous?: ProducerEpoch;
  /** How its last transaction ended. `forced` is an abort that it did not ask for. */
  lastEnd?: "commit" | "abort" | "forced";
}

export interface TransactionalIdState {
  closed: boolean;
  /** Of the last transaction to begin. */
  serial: number;
  /** How many `init` commands have taken effect. */
  inits: number;
  usedAtMs: number;
  /** Those that are not known to be finished, oldest first. A Kafka producer has at most one. */
  transactions: Transaction[];
  producer?: KafkaProducer;
  /** In a journal of the pool. */
  firstProducerId?: number;
  keys: RetryMemory<KeyedResult>;
}

export function emptyTransactionalId(): TransactionalIdState {
  return { closed: false, serial: 0, inits: 0, usedAtMs: 0, transactions: [], keys: emptyMemory() };
}

export function isSameEpoch(left: ProducerEpoch | undefined, right: ProducerEpoch): boolean {
  return left?.id === right.id && left.epoch === right.epoch;
}

export function transactionIn(state: TransactionalIdState, serial: number): Transaction | undefined {
  return state.transactions.find((transaction) => transaction.serial === serial);
}

export function laneIdsIn(topic: TopicPartitions): string[] {
  return [...new Set(topic.partitions.map((partition) => laneIdOf(topic, partition)))];
}

type Snapshot = Omit<TransactionalIdState, "keys"> & { keys: RetryMemorySnapshot<KeyedResult> };

export function snapshotTransactionalId(state: TransactionalIdState): Snapshot {
  return { ...state, keys: snapshotMemory(state.keys) };
}

export function restoreTransactionalId(stored: unknown): TransactionalIdState {
  const snapshot = stored as Snapshot;
  return { ...snapshot, keys: restoreMemory(snapshot.keys) };
}
