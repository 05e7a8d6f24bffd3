import { STATUS_CODES } from "node:http";
import { z } from "@hono/zod-openapi";
import { BucketlogError, type ErrorCode, withoutMessage } from "../base/errors.ts";
import type { Observer } from "../base/observer.ts";

const STATUS_BY_CODE: Record<ErrorCode, number> = {
  invalid_request: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  topic_not_found: 404,
  partition_not_found: 404,
  group_not_found: 404,
  queue_not_found: 404,
  subscription_not_found: 404,
  transaction_not_found: 404,
  key_not_found: 404,
  method_not_allowed: 405,
  group_active: 409,
  member_fenced: 409,
  receipt_stale: 409,
  topic_exists: 409,
  queue_exists: 409,
  offset_conflict: 409,
  out_of_sequence: 409,
  producer_fenced: 409,
  too_large: 413,
  offset_out_of_range: 416,
  idempotency_key_reused: 422,
  data_damaged: 500,
  format_too_new: 500,
  internal_error: 500,
  overloaded: 503,
  request_expired: 503,
  storage_unavailable: 503,
  outcome_unknown: 504,
};

export const problemSchema = z
  .looseObject({
    type: z.string(),
    title: z.string(),
    status: z.int(),
    code: z.enum(Object.keys(STATUS_BY_CODE)),
    detail: z.string().describe("The cause and the remedy."),
    retriable: z.boolean().describe("Whether sending the same request again is safe and may succeed."),
    requestId: z.string().optional().describe("Also in X-Request-Id, and in the log."),
  })
  .openapi("Problem", { description: "A write that fails with any code but outcome_unknown is never stored." });

export type Problem = z.infer<typeof problemSchema>;

/** Converts an error to an RFC 9457 problem document. Errors that an operator must act on are also logged. */
export function toProblem(thrown: unknown, observer: Observer, requestId?: string): Problem {
  const error =
    thrown instanceof BucketlogError
      ? thrown
      : new BucketlogError("internal_error", "Bucketlog has met a bug. The server's log has the details.");
  const { code, message: detail, retriable, fields } = error;
  const status = STATUS_BY_CODE[code];
  if (error !== thrown) observer.warn(`Unexpected error: ${withoutMessage(thrown)}`, requestId);
  else if (status >= 500 && code !== "overloaded") observer.warn(detail, requestId);
  return {
    type: "about:blank",
    title: STATUS_CODES[status] ?? "Error",
    status,
    code,
    detail,
    retriable,
    requestId,
    ...fields,
  };
}

export function problemResponse(problem: Problem, extraHeaders: Record<string, string> = {}): Response {
  const headers = {
    "content-type": "application/problem+json",
    ...(problem.retriable && { "retry-after": "1" }),
    ...(problem.code === "unauthenticated" && { "www-authenticate": "Bearer" }),
    ...extraHeaders,
  };
  return new Response(JSON.stringify(problem), { status: problem.status, headers });
}
