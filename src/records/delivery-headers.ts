import { DAY_MS } from "../base/sizes.ts";
import { MAX_TIMESTAMP, type RecordHeader } from "./record.ts";

export const MAX_PRIORITY = 9;
export const MAX_DELAY_MS = 3650 * DAY_MS;

/** The headers that tell a queue when to deliver a record. Each holds a whole number in decimal digits. */
const HEADERS = {
  delayMs: { name: "bucketlog-delay-ms", min: 0, max: MAX_DELAY_MS },
  ttlMs: { name: "bucketlog-ttl-ms", min: 1, max: MAX_DELAY_MS },
  priority: { name: "bucketlog-priority", min: 0, max: MAX_PRIORITY },
  /** Replaces the record's timestamp as the time from which the delay and the time to live count. */
  sentAtMs: { name: "bucketlog-sent-at", min: 0, max: MAX_TIMESTAMP },
} as const;

type Field = keyof typeof HEADERS;
export type Delivery = Partial<Record<Field, number>>;

export const DELIVERY_HEADER_NAMES = Object.fromEntries(
  Object.entries(HEADERS).map(([field, { name }]) => [field, name]),
) as Record<Field, string>;

const FIELDS = (Object.keys(HEADERS) as Field[]).map((field) => ({ field, key: Buffer.from(HEADERS[field].name) }));

/** Parses the delivery headers. The last of a repeated header wins. An invalid one is reported and ignored. */
export function deliveryOf(headers: readonly RecordHeader[], onInvalid?: (problem: string) => void): Delivery {
  const delivery: Delivery = {};
  for (const header of headers) {
    const field = FIELDS.find(({ key }) => isSameName(key, header.key))?.field;
    if (!field) continue;
    const { name, min, max } = HEADERS[field];
    const text = header.value?.toString("latin1", 0, 20) ?? "";
    if (/^\d{1,16}$/.test(text) && Number(text) >= min && Number(text) <= max) delivery[field] = Number(text);
    else onInvalid?.(`${name} must be a whole number from ${min} to ${max}, in decimal digits.`);
  }
  return delivery;
}

export function withDelivery(headers: readonly RecordHeader[], delivery: Delivery): readonly RecordHeader[] {
  // A forwarded record may carry an old sent-at header. A new delay or time to live must not count from it.
  const isTimed = (delivery.delayMs ?? delivery.ttlMs) !== undefined;
  let all = isTimed ? headers.filter(({ key }) => key.toString("latin1") !== HEADERS.sentAtMs.name) : headers;
  for (const { field, key } of FIELDS) {
    if (delivery[field] !== undefined) all = [...all, { key, value: Buffer.from(String(delivery[field])) }];
  }
  return all;
}

/** Adds the sent-at header, for a record whose producer-set timestamp would make its delay end early or late. */
export function withSentAt(headers: readonly RecordHeader[], nowMs: number): readonly RecordHeader[] {
  const { delayMs, ttlMs, sentAtMs } = deliveryOf(headers);
  const isNeeded = sentAtMs === undefined && (delayMs ?? ttlMs) !== undefined;
  return isNeeded ? withDelivery(headers, { sentAtMs: nowMs }) : headers;
}

/** Most headers differ in their length, or just after `bucketlog-`, and testing that is much quicker than comparing. */
function isSameName(own: Buffer, other: Buffer): boolean {
  return own.length === other.length && own[10] === other[10] && own.equals(other);
}
