import { BucketlogClientError, checkAtLeast, type ErrorCode } from "./errors.ts";
import { after, onAbort, pause } from "./timers-and-signals.ts";

const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 2000;
const NEVER_CONNECTED = new Set(["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"]);
const REGISTRY_CODES: Partial<Record<number, ErrorCode>> = {
  401: "unauthenticated",
  403: "forbidden",
  404: "not_found",
};

export interface ClientOptions {
  url: string | URL;
  /** An API key. */
  key?: string;
  /** The ARN or name of a Secrets Manager secret that holds the API key. It is used if there is no `key`. */
  keySecret?: string;
  /** Signs each request for a function URL that uses IAM, with the usual AWS credentials. */
  iamAuth?: boolean;
  /** The header for the key. Choose `x-api-key` when your own `fetch` uses `authorization`. */
  keyHeader?: "authorization" | "x-api-key";
  /** How long a call goes on retrying after its first failure. 30,000 by default. */
  retryMs?: number;
  /** How long one request waits for its answer, beyond any time that it asks the server to wait. 60,000 by default. */
  timeoutMs?: number;
  /** Replaces the global `fetch`, for example to trace requests. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface Call {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | number | undefined>;
  headers?: Record<string, string>;
  /** JSON, perhaps compressed. */
  body?: string | ArrayBuffer;
  /** How long the request asks the server to wait, as in a long poll. */
  waitMs?: number;
  /** Whether a write may be sent again when its outcome is unknown. */
  idempotent?: boolean;
  /** Throw the last attempt's error, even if an earlier attempt's outcome is unknown. */
  ignoreEarlierOutcomes?: boolean;
  /** Called with each error that will be retried. */
  onRetry?: (error: BucketlogClientError) => void;
  /** Ends the retries, but not an attempt that is under way. */
  giveUp?: AbortSignal;
  signal?: AbortSignal;
}

/** Sends calls with `fetch` alone, and retries those that it safely can. */
export class Transport {
  /** Until the server has responded once, a failed connection more likely means a wrong address than a restart. */
  private hasAnswered = false;

  constructor(private readonly options: ClientOptions) {
    const { url, key, retryMs, timeoutMs } = options;
    checkAtLeast(0, { retryMs, timeoutMs });
    if (!/^https?:\/\/[^/]/i.test(String(url)))
      throw new BucketlogClientError("wrong_usage", "url must begin with http:// or https://.");
    // `fetch` would refuse it with an error that repeats the key.
    if (key && !/^[\x21-\x7e]+$/.test(key))
      throw new BucketlogClientError("wrong_usage", "The key holds a space or a character that no API key has.");
  }

  async send<Answer>(call: Call): Promise<Answer> {
    let deadlineMs: number | undefined;
    let unknownOutcome: BucketlogClientError | undefined;
    for (let backoffMs = FIRST_BACKOFF_MS; ; backoffMs = Math.min(2 * backoffMs, MAX_BACKOFF_MS)) {
      try {
        return await this.sendOnce<Answer>(call);
      } catch (error) {
        if (!(error instanceof BucketlogClientError)) throw error;
        deadlineMs ??= Date.now() + (this.options.retryMs ?? 30_000);
        if (error.inDoubt && !call.ignoreEarlierOutcomes) unknownOutcome = error as BucketlogClientError;
        const safe = call.idempotent === true || !error.inDoubt;
        const worthIt = error.retriable && (this.hasAnswered || error.code !== "unreachable");
        // A later refusal does not prove that an earlier attempt failed, so an unknown outcome takes precedence.
        if (!safe || !worthIt || Date.now() + backoffMs > deadlineMs) throw unknownOutcome ?? error;
        call.onRetry?.(error as BucketlogClientError);
        await pause((backoffMs * (1 + Math.random())) / 2, call.giveUp ?? call.signal);
        if (call.giveUp?.aborted) throw unknownOutcome ?? error;
      }
    }
  }

  /** For the requests of consumers and queue workers, which are always safe to retry. */
  post<Answer>(path: string, body: object, call: Partial<Call>): Promise<Answer> {
    return this.send({
      method: "POST",
      path,
      body: JSON.stringify(body),
      idempotent: true,
      ignoreEarlierOutcomes: true,
      ...call,
    });
  }

  private async sendOnce<Answer>(call: Call): Promise<Answer> {
    const { method, path, query = {}, headers, body, waitMs = 0, signal } = call;
    const { url: base, key, keyHeader, timeoutMs = 60_000, fetch: send = fetch } = this.options;
    const url = new URL(String(base).replace(/\/+$/, "") + path);
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) url.searchParams.set(name, String(value));

    const attempt = new AbortController();
    const abort = (): void => attempt.abort();
    const cleanUps = [after(timeoutMs + waitMs, abort), onAbort(signal, abort)];
    let response: Response;
    let text: string;
    try {
      signal?.throwIfAborted();
      response = await send(url.href, {
        method,
        body,
        signal: attempt.signal,
        headers: {
          ...(body !== undefined && { "content-type": "application/json" }),
          ...(key && (keyHeader === "x-api-key" ? { "x-api-key": key } : { authorization: `Bearer ${key}` })),
          ...headers,
        },
      });
      text = await response.text();
    } catch (error) {
      signal?.throwIfAborted();
      throw error instanceof BucketlogClientError ? error : networkError(error, url.origin, method);
    } finally {
      for (const cleanUp of cleanUps) cleanUp();
    }
    this.hasAnswered = true;
    return readAnswer(response, text, url.origin, method) as Answer;
  }
}

function readAnswer(response: Response, text: string, origin: string, method: Call["method"]): unknown {
  if (response.status === 204) return undefined;
  const answer = parseObject(text);
  if (answer && response.ok) return answer;
  if (typeof answer?.code === "string" && typeof answer.detail === "string") {
    throw new BucketlogClientError(answer.code as ErrorCode, answer.detail, answer.retriable === true, answer);
  }
  // The schema registry has answers of its own form.
  if (response.ok && /^\d+$/.test(text)) return Number(text);
  if (typeof answer?.error_code === "number" && typeof answer.message === "string") {
    const code =
      REGISTRY_CODES[response.status] ?? (response.status >= 500 ? "storage_unavailable" : "invalid_request");
    throw new BucketlogClientError(code, answer.message, response.status >= 503, answer);
  }
  const detail = `${origin} answered with status ${response.status}, and not as Bucketlog does. Check the URL.`;
  // A proxy in front of the server can fail after passing the request on.
  if (response.status >= 500) throw unanswered(detail, method);
  // Lambda and proxies return these statuses before the request reaches Bucketlog.
  if (response.status === 429) throw new BucketlogClientError("overloaded", `${origin} is throttling requests.`, true);
  if (response.status === 413)
    throw new BucketlogClientError("too_large", `${origin} takes no request this large. Split it up.`);
  if (response.status === 403)
    throw new BucketlogClientError("forbidden", `${origin} refused the request. Does it need signing for IAM?`);
  throw new BucketlogClientError("not_bucketlog", detail);
}

function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null ? (value as Record<string, unknown>) : undefined;
  } catch {
    return undefined;
  }
}

function networkError(error: unknown, origin: string, method: Call["method"]): BucketlogClientError {
  const { cause, message } = error as Error & { cause?: { code?: string; message?: string } };
  const reason = cause?.code ?? cause?.message ?? message;
  if (NEVER_CONNECTED.has(reason) || reason === "bad port") {
    return new BucketlogClientError("unreachable", `Cannot reach ${origin} (${reason}). Is the server running?`, true);
  }
  return unanswered(`No answer came from ${origin} (${reason}).`, method);
}

function unanswered(detail: string, method: Call["method"]): BucketlogClientError {
  return new BucketlogClientError(method === "GET" ? "no_answer" : "outcome_unknown", detail, true);
}
