import { BucketlogClientError } from "./errors.ts";
import { topicPath } from "./url-paths.ts";
import type { Placement } from "./api-types.ts";
import { writingQueryOf } from "./serializers.ts";
import type { Call, Transport } from "./transport.ts";

/** Compressing a smaller body would cost more than it saves. */
const MIN_COMPRESSED_LENGTH = 1024;
/** A function URL decodes a body as text unless its content type is binary. Every release reads this type as JSON. */
const GZIP_HEADERS = { "content-encoding": "gzip", "content-type": "application/octet-stream" };

export interface SendingOptions {
  /** Compresses requests to the server. The topic's `compression.type` decides how records are stored. */
  compression?: "gzip" | "none";
  /** For records with neither a key nor a partition. */
  partitioner?: "sticky" | "round-robin";
}

export interface AppendOptions {
  /** Append only if the partition ends here. Otherwise the error is `offset_conflict`. */
  expectedOffset?: number;
  /** Makes it safe for your code to repeat the call. The client's own retries are safe without a key. */
  idempotencyKey?: string;
  signal?: AbortSignal;
}

/** Stores encoded records with one request, which is retried under one idempotency key. */
export async function append(
  transport: Transport,
  topic: string,
  records: readonly string[],
  options: SendingOptions & AppendOptions & Parameters<typeof writingQueryOf>[0],
): Promise<Placement[]> {
  const body = `{${recordFields(records, options.expectedOffset)}}`;
  const path = `${topicPath(topic)}/records`;
  return (await sendRecords<{ results: Placement[] }>(transport, path, body, options, writingQueryOf(options))).results;
}

/** As JSON, without the braces. */
export function recordFields(records: readonly string[], expectedOffset: number | undefined): string {
  const condition = expectedOffset === undefined ? "" : `,"expectedOffset":${JSON.stringify(expectedOffset)}`;
  return `"records":[${records.join()}]${condition}`;
}

/** Sends a body of records, and retries it under one idempotency key. */
export async function sendRecords<Answer>(
  transport: Transport,
  path: string,
  body: string,
  { compression, partitioner, idempotencyKey = randomId(), signal }: SendingOptions & AppendOptions,
  query?: Call["query"],
): Promise<Answer> {
  const gzipped = compression === "gzip" && body.length >= MIN_COMPRESSED_LENGTH;
  return transport.send<Answer>({
    method: "POST",
    path,
    query: { ...query, partitioner },
    headers: { "idempotency-key": idempotencyKey, ...(gzipped && GZIP_HEADERS) },
    body: gzipped
      ? await new Response(new Blob([body]).stream().pipeThrough(new CompressionStream("gzip"))).arrayBuffer()
      : body,
    idempotent: true,
    signal,
  });
}

/** Browsers have `randomUUID` only on secure pages. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** If a request was refused because of one record, returns that record's index and what is wrong with it. */
export function refusedRecordOf(error: unknown): { index: number; problem: string } | undefined {
  if (!(error instanceof BucketlogClientError)) return undefined;
  const { problem, message } = error as BucketlogClientError;
  const [prefix, index] = /^records\[(\d+)\]\.?/.exec(String(problem.field)) ?? [];
  // Strip the `records[N]` prefix: the record's index in this request would mean nothing to the caller.
  return prefix ? { index: Number(index), problem: message.replace(prefix, "").replace(/^: /, "") } : undefined;
}
