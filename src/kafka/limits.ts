import { MIB, MINUTE_MS } from "../base/sizes.ts";

export interface KafkaLimits {
  maxFrameBytes: number;
  maxConnections: number;
  /** Longer than Java's nine minutes, so that the client is the one that closes. */
  idleMs: number;
}

export const DEFAULT_KAFKA_LIMITS: KafkaLimits = {
  maxFrameBytes: 32 * MIB,
  maxConnections: 10_000,
  idleMs: 10 * MINUTE_MS,
};

/** A fetch that asks for more is capped at this. */
export const MAX_FETCH_BYTES = 16 * MIB;
export const MAX_FETCH_WAIT_MS = MINUTE_MS;
/** Limits requests in which each name, of a few bytes, asks for a whole list of settings. */
export const MAX_RESOURCES = 20_000;
export const MAX_SHARE_FETCH_RECORDS = 5000;
