import { createHash } from "node:crypto";
import type { KeyClaim } from "../lane/commands.ts";
import type { ProduceRequest } from "./request.ts";

/** What a request's idempotency key decides. All of it is the same on every process, and for ever. */
export interface KeyedRequest {
  hash: string;
  bodyHash: string;
  /** Chooses the key's primary lane, and the partitions of records that have no partition and no key. */
  rotation: number;
}

export function hashKeyedRequest(request: ProduceRequest, key: string): KeyedRequest {
  return { bodyHash: hashBody(request), ...hashKey(key) };
}

export function hashKey(key: string): Omit<KeyedRequest, "bodyHash"> {
  const digest = createHash("sha256").update(key).digest();
  return { hash: digest.toString("base64url", 0, 16), rotation: digest.readUInt32BE(16) };
}

export function primaryClaim({ hash, bodyHash }: KeyedRequest, partitionCount: number): KeyClaim {
  return { hash, bodyHash, partitionCount };
}

/**
 * Only the primary lane judges whether a key has been reused. The others may forget at another pace, so their hash
 * covers the body and the partition count as well, and can never match a different request.
 */
export function secondaryClaim({ hash, bodyHash }: KeyedRequest, partitionCount: number): KeyClaim {
  const digest = createHash("sha256").update(`${hash} ${bodyHash} ${partitionCount}`).digest();
  return { hash: digest.toString("base64url", 0, 16), bodyHash: "", partitionCount };
}

/** Covers what the request means, not how it was spelled or compressed. */
export function hashBody({ records, partitioner = "sticky", expectedOffset, schema }: ProduceRequest): string {
  const hash = createHash("sha256").update(`${partitioner} ${expectedOffset ?? ""}\n`);
  if (schema) hash.update(JSON.stringify([schema.id, schema.subject, schema.messageType]));
  for (const { partition, timestamp, key, value, headers } of records) {
    const fields = [key, value, ...headers.flatMap((header) => [header.key, header.value])];
    hash.update(`${partition ?? ""} ${timestamp ?? ""} ${fields.map((field) => field?.length ?? -1).join()}\n`);
    for (const field of fields) if (field) hash.update(field);
  }
  return hash.digest().toString("base64url", 0, 12);
}
