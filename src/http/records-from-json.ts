import { z } from "@hono/zod-openapi";
import { invalid } from "../base/errors.ts";
import type { RawJson } from "../base/json-scanner.ts";
import type { NewRecord } from "../produce/request.ts";
import { MAX_DELAY_MS, MAX_PRIORITY, withDelivery } from "../records/delivery-headers.ts";
import { MAX_TIMESTAMP, type RecordHeader } from "../records/record.ts";
import { type Encoding, usesSchemas } from "./request-schemas.ts";
import { base64Marks } from "./wire-schemas.ts";

/** The body parser leaves every field named `key` or `value` as the raw JSON that was sent. */
const payload = (description: string) =>
  z
    .custom<RawJson>((value) => value !== undefined)
    .openapi({
      description,
      type: ["string", "number", "boolean", "object", "array", "null"],
    });

export const newRecord = z
  .strictObject({
    key: payload("Chooses the partition, unless one is given.").optional(),
    value: payload("Null is a tombstone."),
    partition: z.int().min(0).optional(),
    timestamp: z.int().min(0).max(MAX_TIMESTAMP).optional().describe("Milliseconds since 1970."),
    delayMs: z.int().min(0).max(MAX_DELAY_MS).optional().describe("Queues wait this long to deliver it."),
    ttlMs: z.int().min(1).max(MAX_DELAY_MS).optional().describe("Queues do not deliver it after this long."),
    priority: z.int().min(0).max(MAX_PRIORITY).optional().describe("In a queue, higher goes first."),
    headers: z
      .array(
        z.strictObject({
          key: payload("The header's name.").openapi({ type: "string" }),
          value: payload("May be null."),
          ...base64Marks,
        }),
      )
      .optional(),
    ...base64Marks,
  })
  .openapi("NewRecord");

type SentRecord = z.output<typeof newRecord>;

const NO_HEADERS: readonly RecordHeader[] = [];

export function toNewRecord(sent: SentRecord, index: number, encoding: Encoding): NewRecord {
  const field = `records[${index}]`;
  // Only a record's value is ever JSON, and a header's key is always text.
  const besideValue = encoding === "base64" ? encoding : "text";
  if (usesSchemas(encoding) && sent.valueEncoding)
    throw invalid(
      `${field}.valueEncoding`,
      `with encoding=${encoding} each value is JSON. Send bytes in a request of their own.`,
    );
  const headers = sent.headers?.map((header, headerIndex): RecordHeader => {
    const headerField = `${field}.headers[${headerIndex}]`;
    const key = header.key.isString ? toBytes(header.key, header.keyEncoding ?? "text", headerField, "key") : null;
    if (!key) throw invalid(`${headerField}.key`, "it must be a string.");
    return { key, value: toBytes(header.value, header.valueEncoding ?? besideValue, headerField, "value") };
  });
  return {
    key: toBytes(sent.key, sent.keyEncoding ?? besideValue, field, "key"),
    value: toBytes(sent.value, sent.valueEncoding ?? encoding, field, "value"),
    headers: withDelivery(headers ?? NO_HEADERS, sent),
    partition: sent.partition,
    timestamp: sent.timestamp,
  };
}

function toBytes(raw: RawJson | undefined, encoding: Encoding, owner: string, name: string): Buffer | null {
  if (!raw || raw.isNull) return null;
  if (encoding === "json" || encoding === "schema") return raw.bytes;
  const text = raw.asText();
  if (encoding === "base64") return fromBase64(raw.isString ? text?.toString("latin1") : undefined, `${owner}.${name}`);
  if (text) return text;
  throw invalid(`${owner}.${name}`, "it holds half of a surrogate pair, which is not text. Send its bytes as base64.");
}

/** Node's decoder skips invalid characters, so this accepts only text that encodes back to itself. */
export function fromBase64(text: string | undefined, field: string): Buffer {
  const bytes = Buffer.from(text ?? "", "base64");
  if (bytes.toString("base64") === text) return bytes;
  throw invalid(field, 'it must be a base64 string: A-Z, a-z, 0-9, "+" and "/", padded with "=", and no spaces.');
}
