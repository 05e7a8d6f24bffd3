// How a record's headers keep a message's sections. These names are stored, and docs/amqp.md lists them.
import { isUtf8 } from "node:buffer";
import { asUuid } from "../base/text.ts";
import { DELIVERY_HEADER_NAMES } from "../records/delivery-headers.ts";
import { MESSAGE_HEADERS, OWN_HEADERS } from "../records/message-headers.ts";
import { FIXED_TYPES, NULL, pairsOf, type TypeName, type Value } from "./types.ts";

export const AMQP_HEADERS = {
  layout: `${OWN_HEADERS.amqp}layout`,
  // These three hold their sections as they were encoded, in base64.
  annotations: `${OWN_HEADERS.amqp}annotations`,
  body: `${OWN_HEADERS.amqp}body`,
  footer: `${OWN_HEADERS.amqp}footer`,
};

/** AMQP's default. A queue's own is 0, but a sender that asks for 3 must come after one that asks for nothing. */
export const DEFAULT_PRIORITY = 4;

/** What the record's key, value and other headers leave unsaid. Every record from AMQP has one, as JSON. */
export interface Layout {
  /** By default one data section, or a null value for a record without one. A list has the sizes of data sections. */
  body?: "string" | "binary" | "none" | number[] | { checksum: number } | undefined;
  /** By header, for those whose type is not their default. */
  types?: Record<string, TypeName> | undefined;
  durable?: true | undefined;
  /** If it is above the queue's highest. */
  priority?: number | undefined;
  /** The time to live came from the absolute expiry time. */
  noTtl?: true | undefined;
  /** The key is the group id. */
  noSubject?: true | undefined;
}

/** The fields of the properties section, in order: each one's header, and its type if that is always the same. */
export const PROPERTY_HEADERS: readonly (readonly [header: string, type?: TypeName] | undefined)[] = [
  [`${OWN_HEADERS.amqp}message-id`],
  [`${OWN_HEADERS.amqp}user-id`, "binary"],
  [`${OWN_HEADERS.amqp}to`, "string"],
  // The subject is the key.
  undefined,
  [MESSAGE_HEADERS.replyTo, "string"],
  [MESSAGE_HEADERS.correlationId],
  [MESSAGE_HEADERS.contentType, "symbol"],
  [`${OWN_HEADERS.amqp}content-encoding`, "symbol"],
  [`${OWN_HEADERS.amqp}absolute-expiry-time`, "timestamp"],
  [`${OWN_HEADERS.amqp}creation-time`, "timestamp"],
  [`${OWN_HEADERS.amqp}group-id`, "string"],
  [`${OWN_HEADERS.amqp}group-sequence`, "uint"],
  [`${OWN_HEADERS.amqp}reply-to-group-id`, "string"],
];
export const PROPERTY_INDEX = { subject: 3, absoluteExpiryTime: 8, creationTime: 9, groupId: 10 } as const;

const MAPPED_HEADERS = new Set<string>([...Object.values(MESSAGE_HEADERS), ...Object.values(DELIVERY_HEADER_NAMES)]);

/** Whether a header stands for something other than an application property. */
export function isMappedHeader(name: string): boolean {
  return name.startsWith(OWN_HEADERS.amqp) || MAPPED_HEADERS.has(name);
}

/** A header's value: text, but for binary and null. Undefined for a list, a map or an array. */
export function headerValueOf(item: Value): Buffer | null | undefined {
  if (item.type === "null" || item.type === "binary") return item.value;
  const text = textOf(item);
  return text === undefined ? undefined : Buffer.from(text);
}

/** The type that a header has unless the layout says otherwise. */
export function defaultTypeOf(bytes: Buffer | null): TypeName {
  return bytes === null ? "null" : isUtf8(bytes) ? "string" : "binary";
}

/** Undefined if the bytes are not of that type, as when another producer has changed the header. */
export function valueOfHeader(bytes: Buffer | null, type: TypeName): Value | undefined {
  if (!bytes) return NULL;
  if (type === "binary") return { type, value: bytes };
  if (!isUtf8(bytes)) return undefined;
  const text = bytes.toString();
  const item = parse(text, type);
  return item && textOf(item) === text ? item : undefined;
}

/** For a body that is neither text nor bytes. Binary is base64, and large integers keep all their digits. */
export function jsonOf(item: Value): string {
  switch (item.type) {
    case "null":
      return "null";
    case "list":
    case "array":
      return `[${item.value.map(jsonOf).join()}]`;
    case "map":
      return `{${pairsOf(item.value)
        .map(([key, value]) => `${JSON.stringify(textOf(key) ?? key.type)}:${jsonOf(value)}`)
        .join()}}`;
    default: {
      const text = textOf(item) ?? "";
      const isNumber = typeof item.value === "bigint" || (Number.isFinite(item.value) && item.type !== "char");
      return isNumber || item.type === "boolean" ? text : JSON.stringify(text);
    }
  }
}

function textOf({ type, value }: Value): string | undefined {
  if (Buffer.isBuffer(value))
    return type === "uuid" ? asUuid(value.toString("hex")) : value.toString(type === "binary" ? "base64" : "hex");
  if (typeof value === "object") return undefined;
  if (type === "char") return String.fromCodePoint(value);
  if (type !== "float" && type !== "double") return String(value);
  // The shortest digits that give the same 32 bits, so that 0.1 is not shown as 0.10000000149.
  const short = type === "float" ? Number(value.toPrecision(7)) : value;
  return Object.is(value, -0) ? "-0" : String(Math.fround(short) === value ? short : value);
}

function parse(text: string, type: TypeName): Value | undefined {
  switch (type) {
    case "string":
      return { type, value: text };
    case "symbol":
      return Buffer.byteLength(text) === text.length ? { type, value: text } : undefined;
    case "boolean":
      return { type, value: text === "true" };
    case "char":
      return { type, value: text.codePointAt(0) ?? 0 };
    case "float":
      return { type, value: Math.fround(Number(text)) };
    case "double":
      return { type, value: Number(text) };
    case "uuid":
    case "decimal32":
    case "decimal64":
    case "decimal128": {
      const value = Buffer.from(text.replaceAll("-", ""), "hex");
      return value.length === FIXED_TYPES[type][1] ? { type, value } : undefined;
    }
    case "ubyte":
    case "ushort":
    case "uint":
    case "byte":
    case "short":
    case "int":
      return { type, value: Number(integerOf(text, type)) };
    case "ulong":
    case "long":
    case "timestamp":
      return { type, value: integerOf(text, type) };
    default:
      return undefined;
  }
}

/** A number that the type cannot hold comes out as another, and so does text that is no number. */
function integerOf(text: string, type: keyof typeof FIXED_TYPES): bigint {
  const value = /^-?\d{1,20}$/.test(text) ? BigInt(text) : 0n;
  return BigInt[type.startsWith("u") ? "asUintN" : "asIntN"](8 * FIXED_TYPES[type][1], value);
}
