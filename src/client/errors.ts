import type { TopicPartition } from "./api-types.ts";

/** The extra fields of `problem` for each code that has any. */
interface ProblemFields {
  invalid_request: { field?: string };
  too_large: { field?: string };
  offset_out_of_range: Partial<TopicPartition> & { earliest?: number; latest?: number };
  offset_conflict: { partition: number; endOffset: number };
  member_fenced: { lost: TopicPartition[] };
  receipt_stale: { stale: string[] };
  outcome_unknown: { results?: { outcome: "stored" | "refused" | "unknown"; partition?: number; offset?: number }[] };
  data_damaged: { damaged: string };
  /** A serializer could not read a record. Its own error is the `cause`. */
  unreadable_record: TopicPartition & { offset: number };
}

/** A newer server may return codes that are not listed here. */
export type ErrorCode =
  | keyof ProblemFields
  | "unauthenticated"
  | "forbidden"
  | "not_found"
  | "method_not_allowed"
  | "topic_not_found"
  | "partition_not_found"
  | "group_not_found"
  | "queue_not_found"
  | "subscription_not_found"
  | "transaction_not_found"
  | "key_not_found"
  | "topic_exists"
  | "queue_exists"
  | "group_active"
  | "idempotency_key_reused"
  | "out_of_sequence"
  | "producer_fenced"
  | "request_expired"
  | "overloaded"
  | "storage_unavailable"
  | "format_too_new"
  | "internal_error"
  // The rest come from the client itself.
  | "unreachable"
  | "no_answer"
  | "not_bucketlog"
  | "buffer_full"
  | "not_assigned"
  | "wrong_usage";

/** An error from the server, or a failure to get an answer from it. */
export class BucketlogClientError<Code extends ErrorCode = ErrorCode> extends Error {
  override readonly name = "BucketlogClientError";
  /** The server's whole RFC 9457 problem document, with any extra fields. */
  readonly problem: Record<string, unknown> & (Code extends keyof ProblemFields ? ProblemFields[Code] : unknown);

  constructor(
    /** A write that got no answer is `outcome_unknown`. */
    readonly code: Code,
    detail: string,
    readonly retriable = false,
    problem: Record<string, unknown> = {},
    options?: { cause: unknown },
  ) {
    super(detail, options);
    this.problem = problem as typeof this.problem;
  }

  /** True when a write that failed this way may have been stored all the same. */
  get inDoubt(): boolean {
    return this.code === "outcome_unknown";
  }
}

/** Narrows an error to a code, and its `problem` to that code's fields. */
export function hasCode<Code extends ErrorCode>(error: unknown, code: Code): error is BucketlogClientError<Code> {
  return error instanceof BucketlogClientError && error.code === code;
}

/** Validates numeric options, since a bad value would otherwise show only as a hang or a busy loop. */
export function checkAtLeast(min: number, options: Record<string, number | undefined>): void {
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined || (typeof value === "number" && value >= min)) continue;
    throw new BucketlogClientError("wrong_usage", `${name} must be a number of at least ${min}.`);
  }
}
