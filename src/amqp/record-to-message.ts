// Any producer can write any headers. So whatever of them does not make sense is passed over, and every record makes a
// message that is well formed.
import { isUtf8 } from "node:buffer";
import { checksum } from "../base/checksum.ts";
import { sum } from "../base/sizes.ts";
import { deliveryOf } from "../records/delivery-headers.ts";
import { OWN_HEADERS } from "../records/message-headers.ts";
import { contentBytes, type LogRecord } from "../records/record.ts";
import { AmqpError } from "./errors.ts";
import {
  AMQP_HEADERS,
  defaultTypeOf,
  isMappedHeader,
  type Layout,
  PROPERTY_HEADERS,
  PROPERTY_INDEX,
  valueOfHeader,
} from "./layout.ts";
import { readSections, type Sections } from "./sections.ts";
import { binary, boolean, composite, map, NULL, string, type TypeName, ubyte, uint, type Value } from "./types.ts";
import { ValueWriter } from "./write-values.ts";

/** The application property that has a key which is not text, and so cannot be the subject. */
const BINARY_KEY = "bucketlog-key";
const MQTT_CLIENT_ID = `${OWN_HEADERS.mqtt}client-id`;
const MAX_UINT = 0xffff_ffff;

type Headers = ReadonlyMap<string, Buffer | null>;

/** `attempt` is 1 for a message's first delivery. With `nowMs`, its time to live is what is left of it. */
export function messageOf(record: LogRecord, attempt: number, nowMs?: number): Buffer {
  const headers: Headers = new Map(record.headers.map(({ key, value }) => [key.toString(), value]));
  const layout = layoutIn(headers);
  const typed = (name: string, usualType?: TypeName): Value | undefined => {
    const bytes = headers.get(name);
    if (bytes === undefined) return undefined;
    const given = layout?.types && Object.hasOwn(layout.types, name) ? layout.types[name] : undefined;
    return (given ? valueOfHeader(bytes, given) : undefined) ?? valueOfHeader(bytes, usualType ?? defaultTypeOf(bytes));
  };

  const properties = PROPERTY_HEADERS.map((property) => property && typed(...property));
  const shown = [...headers.keys()].filter(
    (name) => !isMappedHeader(name) && (name === MQTT_CLIENT_ID || !name.startsWith(OWN_HEADERS.mqtt)),
  );
  const application = new Map(shown.map((name) => [name, typed(name) ?? NULL]));
  const { key } = record;
  if (key && !isUtf8(key)) application.set(BINARY_KEY, binary(key));
  else if (key && !layout?.noSubject) properties[PROPERTY_INDEX.subject] = string(key.toString());
  if (!layout && record.timestamp >= 0)
    properties[PROPERTY_INDEX.creationTime] = { type: "timestamp", value: BigInt(record.timestamp) };

  const writer = new ValueWriter(contentBytes(record) + 64).write(headerSectionOf(record, layout, attempt, nowMs));
  const annotations = keptIn(headers, AMQP_HEADERS.annotations)?.byName["message-annotations"];
  if (annotations) writer.raw(annotations.encoded);
  if (properties.some(Boolean)) writer.write(composite("properties", properties));
  if (application.size > 0)
    writer.write({
      descriptor: "application-properties",
      ...map(Array.from(application, ([name, item]) => [string(name), item])),
    });
  for (const section of bodyOf(record.value, layout?.body, headers)) {
    if (Buffer.isBuffer(section)) writer.raw(section);
    else writer.write(section);
  }
  const footer = keptIn(headers, AMQP_HEADERS.footer)?.byName.footer;
  return (footer ? writer.raw(footer.encoded) : writer).bytes;
}

function headerSectionOf(
  { headers, timestamp }: LogRecord,
  layout: Layout | undefined,
  attempt: number,
  nowMs?: number,
): Value {
  const { priority = 0, ttlMs, sentAtMs = timestamp } = deliveryOf(headers);
  const ageMs = nowMs === undefined || sentAtMs < 0 ? 0 : Math.max(0, nowMs - sentAtMs);
  const given = layout?.priority;
  return composite("header", [
    boolean(!layout || layout.durable === true),
    ubyte(typeof given === "number" && given === (given & 0xff) ? given : priority),
    ttlMs === undefined || layout?.noTtl ? undefined : uint(Math.min(MAX_UINT, Math.max(1, ttlMs - ageMs))),
    boolean(attempt === 1),
    uint(attempt - 1),
  ]);
}

/** The sections, some of which may be encoded already. */
function bodyOf(value: Buffer | null, kind: Layout["body"], headers: Headers): (Value | Buffer)[] {
  if (!value) return kind === "none" ? [] : [{ descriptor: "amqp-value", ...NULL }];
  if (kind === "binary") return [{ descriptor: "amqp-value", ...binary(value) }];
  if (kind === "string" && isUtf8(value)) return [{ descriptor: "amqp-value", ...string(value.toString()) }];

  // A processor may have copied the headers to a record with another value.
  const isEncoded = kind && typeof kind === "object" && "checksum" in kind && kind.checksum === checksum(value);
  const body = isEncoded ? keptIn(headers, AMQP_HEADERS.body)?.body : undefined;
  if (body?.length) return body.map(({ encoded }) => encoded);
  const areSizes =
    Array.isArray(kind) &&
    kind.length > 0 &&
    kind.every((size) => Number.isInteger(size) && size >= 0) &&
    sum(kind, Number) === value.length;
  let end = 0;
  return (areSizes ? kind : [value.length]).map((size) => ({
    descriptor: "data",
    ...binary(value.subarray(end, (end += size))),
  }));
}

function layoutIn(headers: Headers): Layout | undefined {
  const text = headers.get(AMQP_HEADERS.layout)?.toString();
  try {
    return text?.startsWith("{") ? (JSON.parse(text) as Layout) : undefined;
  } catch {
    return undefined;
  }
}

function keptIn(headers: Headers, name: string): Sections | undefined {
  const text = headers.get(name)?.toString();
  try {
    return text ? readSections(Buffer.from(text, "base64")) : undefined;
  } catch (error) {
    if (error instanceof AmqpError) return undefined;
    throw error;
  }
}
