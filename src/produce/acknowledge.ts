import { BucketlogError, hasCode, messageOf, overloaded, required } from "../base/errors.ts";
import { TransactionRefused } from "../journal/participant.ts";
import type { Refusal } from "../lane/commands.ts";
import { type Lane, LaneClosed, partitionNotOpened } from "../lane/lanes.ts";
import { type Topic, topicNotFound } from "../topics/topic.ts";
import type { Placement, ProduceRequest } from "./request.ts";

/** For each partition of a request, the base offset of its records or why they have none. */
export type PartitionResults = Map<number, number | Error>;

/** Returns each record's partition and offset if all were stored. Otherwise throws, with each record's outcome. */
export function acknowledge(
  request: ProduceRequest,
  topic: Topic,
  partitions: readonly number[],
  results: PartitionResults,
): Placement[] {
  const failures = [...results.values()].filter((result) => result instanceof Error);
  const unknownOutcome = failures.find((error) => hasCode(error, "outcome_unknown"));
  const [firstFailure] = failures;
  if (firstFailure && !unknownOutcome && failures.length === results.size) throw firstFailure;

  const nextOffsets = new Map(results);
  const placed = partitions.map((partition) => {
    const result = required(nextOffsets.get(partition), "a partition's result");
    if (typeof result !== "number") return { partition, error: result };
    nextOffsets.set(partition, result + 1);
    return { partition, offset: result };
  });
  if (!firstFailure) return placed as Placement[];

  const publicError = (error: Error): Error => (error instanceof LaneClosed ? topicNotFound(topic.name) : error);
  const outcomes = placed.map(({ partition, offset, error }) => {
    if (!error) return { partition, offset, outcome: "stored" };
    if (hasCode(error, "outcome_unknown")) return { partition, outcome: "unknown" };
    const shown = publicError(error);
    return { partition, outcome: "refused", code: shown instanceof BucketlogError ? shown.code : "internal_error" };
  });
  const safeToRepeat = request.idempotencyKey !== undefined || request.producer !== undefined;
  const retriable = safeToRepeat && failures.every((error) => error instanceof BucketlogError && error.retriable);
  const cause = unknownOutcome?.message ?? `Only some records were stored. ${messageOf(publicError(firstFailure))}`;
  const remedy = retriable ? "Send the same request again." : 'See "results" before sending any of them again.';
  throw new BucketlogError("outcome_unknown", `${cause} ${remedy}`, { retriable, fields: { results: outcomes } });
}

export function refusalError(refusal: Refusal, lane: Lane, partition: number): Error {
  switch (refusal.reason) {
    case "no_partition":
      return partitionNotOpened(lane, partition);
    case "offset_conflict":
      return new BucketlogError(
        "offset_conflict",
        `expectedOffset: partition ${partition} ends at ${refusal.endOffset}. Read what is new, then decide again.`,
        { fields: { partition, endOffset: refusal.endOffset } },
      );
    case "memory_full":
      return overloaded(
        `The lane of partition ${partition} is remembering as many recent requests and producers as it can, in order ` +
          "to recognise their retries. Try again shortly. Send fewer, larger requests, or use a topic with more lanes.",
      );
    case "transaction_ended":
    case "transaction_forgotten":
    case "too_many_transactions":
      return new TransactionRefused(refusal.reason);
    case "key_reused":
      return new BucketlogError(
        "idempotency_key_reused",
        "Idempotency-Key: it has been used on this topic for a different request. Use a new key for each request.",
      );
    case "expired":
      return new BucketlogError(
        "request_expired",
        "The request waited so long that it can no longer be told from a retry of an older one. Send it again.",
      );
    case "out_of_sequence":
      return new BucketlogError(
        "out_of_sequence",
        `producer.sequences: partition ${partition} expects sequence ${refusal.expectedSequence} next.`,
        { fields: { partition, expectedSequence: refusal.expectedSequence } },
      );
    case "fenced":
      return new BucketlogError(
        "producer_fenced",
        `producer.epoch: partition ${partition} has seen epoch ${refusal.epoch}, so a newer instance has taken over.`,
        { fields: { partition, epoch: refusal.epoch } },
      );
  }
}
