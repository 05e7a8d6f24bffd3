import { checksum } from "../base/checksum.ts";
import { quote } from "../base/text.ts";
import type { NewRecord } from "../produce/request.ts";
import { type Delivery, MAX_DELAY_MS, MAX_PRIORITY, withDelivery } from "../records/delivery-headers.ts";
import { headerOf, type RecordHeader } from "../records/record.ts";
import { AmqpError } from "./errors.ts";
import {
  AMQP_HEADERS,
  DEFAULT_PRIORITY,
  defaultTypeOf,
  headerValueOf,
  isMappedHeader,
  jsonOf,
  type Layout,
  PROPERTY_HEADERS,
  PROPERTY_INDEX,
} from "./layout.ts";
import { Fields } from "./read-values.ts";
import { readSections, type Section } from "./sections.ts";
import { composite, pairsOf, type TypeName, type Value } from "./types.ts";

const NO_FIELDS = new Fields(composite("header"));
/** Qpid JMS, Azure's clients and Artemis's each have their own. */
const DELAY_ANNOTATIONS = new Map([
  ["x-opt-delivery-time", "time"],
  ["x-opt-scheduled-enqueue-time", "time"],
  ["x-opt-delivery-delay", "delay"],
]);

/** Throws an `AmqpError` for a message that cannot be a record. Delivery annotations are for one hop, and are dropped. */
export function recordOf(message: Buffer, nowMs: number): NewRecord {
  const { byName, body } = readSections(message);
  const header = byName.header ? new Fields(byName.header.item) : NO_FIELDS;
  const properties = byName.properties ? new Fields(byName.properties.item) : NO_FIELDS;
  const headers: RecordHeader[] = [];
  const types = new Map<string, TypeName>();
  const add = (name: string, item: Value, usualType?: TypeName): void => {
    const value = headerValueOf(item);
    if (value === undefined || item.descriptor)
      throw invalidField(`The property ${quote(name)} must have a simple value`);
    headers.push({ key: Buffer.from(name), value });
    if (item.type !== (usualType ?? defaultTypeOf(value))) types.set(name, item.type);
  };

  for (const [{ value: name }, item] of pairsIn(byName["application-properties"])) {
    if (typeof name !== "string") throw invalidField("An application property's name must be a string");
    if (isMappedHeader(name)) throw invalidField(`The name ${quote(name)} is reserved. Use the message's own field`);
    add(name, item);
  }
  for (const [index, property] of PROPERTY_HEADERS.entries()) {
    const item = properties.any(index);
    if (item && property) add(property[0], item, property[1]);
  }
  const { value, kind, encoded } = bodyOf(body);
  const kept = { annotations: byName["message-annotations"]?.encoded, body: encoded, footer: byName.footer?.encoded };
  for (const [part, bytes] of Object.entries(kept))
    if (bytes) headers.push(headerOf(AMQP_HEADERS[part as keyof typeof kept], bytes.toString("base64")));

  const subject = properties.optional(PROPERTY_INDEX.subject, "string");
  const key = subject ?? properties.optional(PROPERTY_INDEX.groupId, "string");
  const [priority = DEFAULT_PRIORITY, ttlMs] = [header.optional(1, "ubyte"), header.optional(2, "uint")];
  const expiresAtMs = Number(properties.optional(PROPERTY_INDEX.absoluteExpiryTime, "timestamp") ?? 0);
  const delivery: Delivery = {
    priority: Math.min(MAX_PRIORITY, priority),
    delayMs: delayMsOf(byName["message-annotations"], nowMs),
  };
  // For both, 0 is how some clients say "never".
  if (ttlMs) delivery.ttlMs = ttlMs;
  else if (expiresAtMs > 0) delivery.ttlMs = Math.min(MAX_DELAY_MS, Math.max(1, expiresAtMs - nowMs));

  const layout: Layout = {
    body: kind,
    types: types.size > 0 ? Object.fromEntries(types) : undefined,
    durable: header.optional(0, "boolean") || undefined,
    priority: priority > MAX_PRIORITY ? priority : undefined,
    noTtl: (!ttlMs && expiresAtMs > 0) || undefined,
    noSubject: key !== subject || undefined,
  };
  headers.push(headerOf(AMQP_HEADERS.layout, JSON.stringify(layout)));
  return { key: key === undefined ? null : Buffer.from(key), value, headers: withDelivery(headers, delivery) };
}

function bodyOf(sections: readonly Section[]): { value: Buffer | null; kind?: Layout["body"]; encoded?: Buffer } {
  const item = sections[0]?.item;
  if (!item) return { value: null, kind: "none" };
  if (item.descriptor === "data") {
    const parts = sections.map((section) => section.item.value as Buffer);
    return parts.length === 1
      ? { value: item.value as Buffer }
      : { value: Buffer.concat(parts), kind: parts.map(({ length }) => length) };
  }
  const isPlain = item.descriptor === "amqp-value" && !item.isDescribedTwice;
  if (isPlain && item.type === "null") return { value: null };
  if (isPlain && item.type === "binary") return { value: item.value, kind: "binary" };
  if (isPlain && item.type === "string") return { value: Buffer.from(item.value), kind: "string" };
  const whole: Value =
    sections.length === 1
      ? item
      : { type: "list", value: sections.flatMap((section) => section.item.value as Value[]) };
  const value = Buffer.from(jsonOf(whole));
  return { value, kind: { checksum: checksum(value) }, encoded: Buffer.concat(sections.map(({ encoded }) => encoded)) };
}

function delayMsOf(annotations: Section | undefined, nowMs: number): number | undefined {
  for (const [key, { value }] of pairsIn(annotations)) {
    const kind = typeof key.value === "string" ? DELAY_ANNOTATIONS.get(key.value) : undefined;
    if (kind === undefined) continue;
    if (typeof value !== "number" && typeof value !== "bigint")
      throw invalidField(`${key.value as string} must be a number of milliseconds`);
    const delayMs = Math.ceil(Number(value) - (kind === "time" ? nowMs : 0));
    if (delayMs > 0) return delayMs;
  }
  return undefined;
}

function pairsIn(section: Section | undefined): [Value, Value][] {
  return section?.item.type === "map" ? pairsOf(section.item.value) : [];
}

function invalidField(problem: string): AmqpError {
  return new AmqpError("amqp:invalid-field", `${problem}.`);
}
