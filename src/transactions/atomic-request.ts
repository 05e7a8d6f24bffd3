// A transaction that is a single request: its shape, its limits, its idempotency key and its answer.
import { createHash } from "node:crypto";
import { groupBy } from "../base/collections.ts";
import { BucketlogError, invalid, required } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import type { MemoryBound } from "../lane/commands.ts";
import { choosePartitions } from "../produce/choose-partitions.ts";
import { hashBody, hashKey, type KeyedRequest } from "../produce/idempotency-key.ts";
import type { PlannedWrite } from "../produce/planned-write.ts";
import type { Placement, ProduceRequest } from "../produce/request.ts";
import type { Participants, TransactionalIdState, WriteResult } from "./state.ts";

export const MAX_WRITES = 100;
/** Each is remembered with the request's idempotency key. */
export const MAX_REQUEST_PARTITIONS = 1000;

/** Where keys are remembered with more partitions than this on average, fewer of them are. */
const PARTITIONS_PER_KEY = 16;

export type AtomicWrite = Omit<ProduceRequest, "idempotencyKey" | "producer" | "copyInto">;

export interface AtomicRequest {
  writes: readonly AtomicWrite[];
  commit?: { group: string; cursor: string };
  idempotencyKey?: string;
}

export interface AtomicResult {
  results: Placement[];
  /** Where each partition ends after the transaction's marker, unless another write has come in between. */
  endOffsets: { partition: number; endOffset: number }[];
}

export function hashRequest({ writes, commit }: AtomicRequest, key: string): KeyedRequest {
  const meaning = [writes.map((write) => [write.topic, hashBody(write)]), commit?.group, commit?.cursor];
  const bodyHash = createHash("sha256").update(JSON.stringify(meaning)).digest().toString("base64url", 0, 12);
  return { bodyHash, ...hashKey(key) };
}

/** Keeps a journal's memory of keys to about the same size, however many partitions their transactions have. */
export function keyBoundFor({ keys }: TransactionalIdState, { topics }: Participants, usual: MemoryBound): MemoryBound {
  if (sum(topics, ({ partitions }) => partitions.length) <= PARTITIONS_PER_KEY) return usual;
  const total = sum(keys.entries.values(), ({ value: [, , results] }) => sum(results, ([, offsets]) => offsets.length));
  const [maxCount, ...rest] = usual;
  return [Math.ceil(maxCount * Math.min(1, (PARTITIONS_PER_KEY * keys.entries.size) / total || 1)), ...rest];
}

export function checkPlans(writes: readonly AtomicWrite[], plans: readonly PlannedWrite[]): void {
  const written = new Set<string>();
  let count = 0;
  plans.forEach(({ topic, partitions }, index) => {
    for (const partition of new Set(partitions)) {
      const name = `${topic.id}/${partition}`;
      if (written.has(name) && writes[index]?.expectedOffset !== undefined)
        throw invalid(
          `writes[${index}].expectedOffset`,
          "an earlier write goes to its partition, so it could not hold.",
        );
      written.add(name);
      count++;
    }
  });
  if (count <= MAX_REQUEST_PARTITIONS) return;
  const detail = `writes: their records go to more than ${MAX_REQUEST_PARTITIONS} partitions in all. Split the transaction.`;
  throw new BucketlogError("too_large", detail, { fields: { field: "writes" } });
}

/** It depends only on the request and on what is remembered with its key, so a retry gets the same answer. */
export function answerOf(
  writes: readonly AtomicWrite[],
  stored: readonly WriteResult[],
  rotation: number,
): AtomicResult[] {
  const placed = writes.map((write, index) => {
    const [partitionCount, baseOffsets] = required(stored[index], "a write's result");
    const next = new Map(baseOffsets);
    const results = choosePartitions(write, partitionCount, rotation).map((partition) => {
      const offset = required(next.get(partition), "a partition's offset");
      next.set(partition, offset + 1);
      return { partition, offset };
    });
    return { topic: write.topic, results, next };
  });
  const byTopic = groupBy(placed, ({ topic }) => topic);
  return placed.map(({ topic, results, next }) => {
    const markerOffsetIn = (partition: number): number =>
      Math.max(...(byTopic.get(topic) ?? []).map((write) => write.next.get(partition) ?? 0));
    const partitions = [...next.keys()].sort((left, right) => left - right);
    return {
      results,
      endOffsets: partitions.map((partition) => ({ partition, endOffset: markerOffsetIn(partition) + 1 })),
    };
  });
}

/** Makes an error that names a field of a produce request name it within this write. */
export function withinWrite(error: unknown, index: number, topic: string): unknown {
  if (!(error instanceof BucketlogError) || error.retriable) return error;
  const { code, message, fields } = error;
  const isAboutField = /^(?:records|expectedOffset)/.test(message);
  const field = typeof fields.field === "string" && {
    field: `writes[${index}].${isAboutField ? fields.field : "topic"}`,
  };
  return new BucketlogError(code, `writes[${index}]${isAboutField ? "." : ": "}${message}`, {
    fields: { ...fields, ...field, topic },
  });
}
