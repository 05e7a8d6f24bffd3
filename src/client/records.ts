import { BucketlogClientError } from "./errors.ts";
import { bytes, type Serializer, type Serializers, text } from "./serializers.ts";
import type { TopicPartition, WireRecord } from "./api-types.ts";

/** `String.fromCharCode` takes each byte as an argument, and the number of arguments is limited. */
const BASE64_CHUNK_BYTES = 8192;
const TEXT = text();

/** A field is a string if its bytes are valid UTF-8. */
export interface Header {
  key: string | Uint8Array;
  value: string | Uint8Array | null;
}

export interface NewRecord<Value = string, Key = string> {
  /** Chooses the partition, unless one is given. */
  key?: Key | null;
  /** Null is a tombstone. */
  value: Value | null;
  partition?: number;
  /** Milliseconds since 1970. */
  timestamp?: number;
  /** Queues wait this long after the record is stored before they deliver it. */
  delayMs?: number;
  /** Queues do not deliver the record once this long has passed since it was stored. */
  ttlMs?: number;
  /** From 0 to 9. In a queue, higher goes first. */
  priority?: number;
  /** Use a list to keep the order of headers, or to repeat a key. */
  headers?: readonly Header[] | ReadonlyMap<string, Header["value"]> | Readonly<Record<string, Header["value"]>>;
}

export interface StoredRecord<Value = string, Key = string> extends TopicPartition {
  offset: number;
  timestamp: number;
  key: Key | null;
  /** Null is a tombstone. */
  value: Value | null;
  headers: Header[];
}

export interface ReadingOptions<Value, Key> extends Serializers<Value, Key> {
  /**
   * Called with each record that a serializer cannot read, which is then skipped. Without this option, reading stops at
   * such a record with `unreadable_record`.
   */
  onUnreadable?: (record: StoredRecord<Uint8Array, Uint8Array>, cause: unknown) => unknown;
}

/** A record as the JSON that the server takes. */
export function encodeRecord<Value, Key>(record: NewRecord<Value, Key>, serializers: Serializers<Value, Key>): string {
  const { key, value, partition, timestamp, delayMs, ttlMs, priority, headers } = record;
  if (value === undefined)
    throw new BucketlogClientError("wrong_usage", "A record needs a value, or null for a tombstone.");
  if (serializers.key?.schema)
    throw new BucketlogClientError("wrong_usage", "The schema serializer is only for values.");
  const listed = headers && listOf(headers);
  return JSON.stringify({
    ...(key !== undefined &&
      key !== null &&
      toWire("key", (serializers.key ?? (TEXT as Serializer<Key>)).serialize(key))),
    ...(value === null
      ? { value }
      : toWire("value", (serializers.value ?? (TEXT as Serializer<Value>)).serialize(value))),
    partition,
    timestamp,
    delayMs,
    ttlMs,
    priority,
    headers: listed?.map((header) => ({ ...toWire("key", header.key), ...toWire("value", header.value) })),
  });
}

function listOf(headers: NonNullable<NewRecord["headers"]>): readonly Header[] {
  if (Array.isArray(headers)) return headers as readonly Header[];
  const entries =
    Symbol.iterator in headers
      ? (headers as Iterable<[string, Header["value"]]>)
      : Object.entries<Header["value"]>(headers);
  return Array.from(entries, ([key, value]) => ({ key, value }));
}

function toWire(name: "key" | "value", field: string | Uint8Array | null): Record<string, string | null> {
  if (field === null || typeof field === "string") return { [name]: field };
  if (!ArrayBuffer.isView(field)) {
    throw new BucketlogClientError(
      "wrong_usage",
      `A record's or header's ${name} must come to a string or a Uint8Array.`,
    );
  }
  let binary = "";
  for (let at = 0; at < field.length; at += BASE64_CHUNK_BYTES)
    binary += String.fromCharCode(...field.subarray(at, at + BASE64_CHUNK_BYTES));
  return { [name]: btoa(binary), [`${name}Encoding`]: "base64" };
}

/** Returns the records before the first unreadable one, and its error. With `onUnreadable`, skips it instead. */
export async function decodeRecords<Value, Key>(
  wire: readonly WireRecord[],
  options: ReadingOptions<Value, Key>,
): Promise<{ records: StoredRecord<Value, Key>[]; failure?: BucketlogClientError }> {
  const records: StoredRecord<Value, Key>[] = [];
  for (const record of wire) {
    try {
      records.push(decodeRecord(record, options));
    } catch (cause) {
      if (!options.onUnreadable) return { records, failure: unreadable(record, cause) };
      await options.onUnreadable(decodeRecord(record, { key: bytes(), value: bytes() }), cause);
    }
  }
  return { records };
}

export function decodeRecord<Value, Key>(
  record: WireRecord,
  serializers: Serializers<Value, Key>,
): StoredRecord<Value, Key> {
  const { topic, partition, offset, timestamp, schemaError } = record;
  if (schemaError !== undefined && serializers.value?.schema)
    throw new TypeError(`Its schema cannot read it: ${schemaError}`);
  return {
    topic,
    partition,
    offset,
    timestamp,
    key: deserialize(fromWire(record.key, record.keyEncoding), serializers.key),
    value: deserialize(fromWire(record.value, record.valueEncoding), serializers.value),
    headers: record.headers.map((header) => ({
      key: fromWire(header.key, header.keyEncoding) ?? "",
      value: fromWire(header.value, header.valueEncoding),
    })),
  };
}

export function fromWire(field: string | null | undefined, encoding: "base64" | undefined): string | Uint8Array | null {
  if (field === undefined || field === null || !encoding) return field ?? null;
  const binary = atob(field);
  const stored = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) stored[at] = binary.charCodeAt(at);
  return stored;
}

function deserialize<Value>(field: string | Uint8Array | null, serializer = TEXT as Serializer<Value>): Value | null {
  if (field === null) return null;
  if (typeof field !== "string") return serializer.deserialize(field);
  return serializer.deserializeText
    ? serializer.deserializeText(field)
    : serializer.deserialize(new TextEncoder().encode(field));
}

/** The cause may quote the record, so it stays out of the message. */
function unreadable({ topic, partition, offset }: WireRecord, cause: unknown): BucketlogClientError {
  const detail =
    `The serializer cannot read the record at offset ${offset} of partition ${partition} of "${topic}". ` +
    "Choose another, or give onUnreadable to pass over such records.";
  return new BucketlogClientError("unreadable_record", detail, false, { topic, partition, offset }, { cause });
}
