import { MIB, MINUTE_MS } from "../base/sizes.ts";

/** As sent, and again after decompression. */
export const MAX_BODY_BYTES = 16 * MIB;
export const MAX_RECORDS_PER_PRODUCE = 50_000;
export const MAX_IDEMPOTENCY_KEY_LENGTH = 255;

// A fetch that asks for more is capped and not refused, since a client must be ready for a shorter page anyway.
export const MAX_FETCH_RECORDS = 10_000;
export const MAX_FETCH_BYTES = 8 * MIB;
export const MAX_WAIT_MS = MINUTE_MS;

export const DEFAULT_FETCH_RECORDS = 1000;
export const DEFAULT_FETCH_BYTES = MIB;
export const DEFAULT_SEARCH_RECORDS = 100;
export const MAX_TOPICS_PER_PAGE = 1000;
export const DEFAULT_POLL_RECORDS = 500;
export const MAX_GROUPS_PER_PAGE = 100;
export const MAX_QUEUES_PER_PAGE = 100;
export const MAX_SUBSCRIPTIONS_PER_PAGE = 100;
export const MAX_SESSIONS_PER_PAGE = 500;
export const MAX_TRANSACTIONS_LISTED = 1000;
export const DEFAULT_MESSAGES = 10;
/** The most messages in one receive, and the most receipts in one request. */
export const MAX_MESSAGES = 1000;
export const MAX_KEYS_PER_PAGE = 100;
export const MAX_ROLES_PER_PAGE = 20;
export const MAX_TOPICS_PER_MEMBER = 100;

type FetchLimits = Record<"maxRecords" | "maxBytes" | "minBytes" | "waitMs", number>;

export function fetchLimits(asked: Partial<FetchLimits>): FetchLimits {
  return {
    maxRecords: Math.min(asked.maxRecords ?? DEFAULT_FETCH_RECORDS, MAX_FETCH_RECORDS),
    maxBytes: Math.min(asked.maxBytes ?? DEFAULT_FETCH_BYTES, MAX_FETCH_BYTES),
    minBytes: asked.minBytes ?? 1,
    waitMs: Math.min(asked.waitMs ?? 0, MAX_WAIT_MS),
  };
}
