import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from "../base/sizes.ts";
import type { MemoryBound } from "../lane/commands.ts";

/**
 * A process spreads its requests over the whole pool, and so comes back to each journal seldom. It writes to one without
 * reading it first for this many times as long as to other journals. That must stay below their `trimDelayMs`.
 */
export const TRANSACTION_FRESHNESS = 5;

export const DEFAULT_TRANSACTION_TUNING = {
  /** How long a transaction over HTTP may stay open. If its process dies, readers of its partitions wait this long. */
  requestTimeoutMs: 15 * SECOND_MS,
  /** The idempotency keys that each journal of the pool remembers. */
  keyMemory: [2000, HOUR_MS, 2 * MINUTE_MS, 50_000] as MemoryBound,
  /** How many producers' ends a lane or a group always remembers. */
  keptEnds: 500,
  /** A Kafka producer's transactional id is deleted once it has not been used for this long, as in Kafka. */
  idExpiryMs: 7 * DAY_MS,
};

export type TransactionTuning = typeof DEFAULT_TRANSACTION_TUNING;
