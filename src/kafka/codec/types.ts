import { NO_BYTES } from "../../base/envelope.ts";
import { totalLength } from "../../base/sizes.ts";
import { type FrameReader, FrameWriter, MalformedFrame } from "./bytes.ts";

/** One of the protocol's types. `fallback` is read for a field that a version lacks, and written for one left out. */
export interface Type<Value, Given = Value> {
  fallback: Value;
  tag?: number;
  read(reader: FrameReader): Value;
  write(writer: FrameWriter, value: Given): void;
}

/** A type with a length prefix, which can therefore be null. */
interface Sized<Value, Given = Value> extends Type<Value, Given> {
  lengthBytes: 2 | 4;
  readBody(reader: FrameReader, length: number): Value;
}

export type Fields = Record<string, Type<unknown, never>>;
export type Read<Of extends Fields> = { [Name in keyof Of]: Of[Name]["fallback"] };
export type Written<Of extends Fields> = { [Name in keyof Of]?: Parameters<Of[Name]["write"]>[1] };

const int = (sizeBytes: 1 | 2 | 4 | 8): Type<number> => ({
  fallback: 0,
  read: (reader) => reader.int(sizeBytes),
  write: (writer, value) => writer.int(sizeBytes, value),
});

export const int8 = int(1);
export const int16 = int(2);
export const int32 = int(4);
/** Exact up to 2^53. */
export const int64 = int(8);

export const bool: Type<boolean> = {
  fallback: false,
  read: (reader) => reader.int(1) !== 0,
  write: (writer, value) => writer.int(1, Number(value)),
};

/** As 32 hexadecimal digits. */
export const uuid: Type<string> = {
  fallback: "0".repeat(32),
  read: (reader) => reader.take(16).toString("hex"),
  write: (writer, value) => writer.put(Buffer.from(value, "hex")),
};

function sized<Value, Given>(type: Omit<Sized<Value, Given>, "read">): Sized<Value, Given> {
  const read = (reader: FrameReader): Value => {
    const length = reader.length(type.lengthBytes);
    if (length === -1) throw new MalformedFrame("a field that may not be null is");
    return type.readBody(reader, length);
  };
  return { ...type, read };
}

const MAX_STRING_BYTES = 32_767;

export const string = sized<string, string>({
  fallback: "",
  lengthBytes: 2,
  readBody(reader, length) {
    if (length > MAX_STRING_BYTES) throw new MalformedFrame("a string is too long");
    return reader.take(length).toString();
  },
  write(writer, value) {
    // Invalid UTF-8 grows when it is decoded, so a string that is echoed from the request can exceed the limit.
    const encoded = Buffer.from(value).subarray(0, MAX_STRING_BYTES);
    writer.length(2, encoded.length);
    writer.put(encoded);
  },
});

/** Can be written from a list of buffers, to avoid joining them. */
export const bytes = sized<Buffer, Buffer | readonly Buffer[]>({
  fallback: NO_BYTES,
  lengthBytes: 4,
  readBody: (reader, length) => reader.take(length),
  write(writer, value) {
    const pieces = Buffer.isBuffer(value) ? [value] : value;
    writer.length(4, totalLength(pieces));
    for (const piece of pieces) writer.put(piece);
  },
});

export function array<Value, Given>(element: Type<Value, Given>): Sized<Value[], readonly Given[]> {
  return sized({
    fallback: [] as Value[],
    lengthBytes: 4,
    readBody(reader, length) {
      reader.countElements(length);
      return Array.from({ length }, () => element.read(reader));
    },
    write(writer, values: readonly Given[]) {
      writer.length(4, values.length);
      for (const value of values) element.write(writer, value);
    },
  });
}

/** A field that follows the others in a flexible version, if it is given. It is never read. */
export function tagged<Value, Given>(tag: number, type: Type<Value, Given>): Type<Value, Given> {
  return { ...type, tag };
}

export function struct<Of extends Fields>(fields: Of): Type<Read<Of>, Written<Of>> {
  const all = Object.entries(fields) as [string, Type<unknown>][];
  const entries = all.filter(([, { tag }]) => tag === undefined);
  const taggedEntries = all.filter(([, { tag }]) => tag !== undefined);
  return {
    fallback: Object.fromEntries(entries.map(([name, type]) => [name, type.fallback])) as Read<Of>,
    read(reader) {
      const value: Record<string, unknown> = {};
      for (const [name, type] of entries) value[name] = type.read(reader);
      reader.skipTags();
      return value as Read<Of>;
    },
    write(writer, value: Record<string, unknown>) {
      for (const [name, type] of entries) type.write(writer, value[name] === undefined ? type.fallback : value[name]);
      if (taggedEntries.length === 0) writer.noTags();
      else if (writer.flexible) writeTags(writer, taggedEntries, value);
    },
  };
}

function writeTags(writer: FrameWriter, fields: [string, Type<unknown>][], value: Record<string, unknown>): void {
  const given = fields.filter(([name]) => value[name] !== undefined);
  writer.unsignedVarint(given.length);
  for (const [name, type] of given) {
    const inner = Object.assign(new FrameWriter(), { version: writer.version, flexible: true });
    type.write(inner, value[name]);
    const written = Buffer.concat(inner.finish());
    writer.unsignedVarint(type.tag ?? 0);
    writer.unsignedVarint(written.length);
    writer.put(written);
  }
}

/** An array of structs. */
export function list<Of extends Fields>(fields: Of): Sized<Read<Of>[], readonly Written<Of>[]> {
  return array(struct(fields));
}

export function atMost<Value, Given>(max: number, type: Sized<Value, Given>): Sized<Value, Given> {
  return sized({
    ...type,
    readBody(reader, length) {
      if (length > max) throw new MalformedFrame(`it names ${length} things, and the limit is ${max}`);
      return type.readBody(reader, length);
    },
  });
}

export function nullable<Value, Given>(type: Sized<Value, Given>): Type<Value | null, Given | null> {
  return {
    fallback: null,
    read(reader) {
      const length = reader.length(type.lengthBytes);
      return length === -1 ? null : type.readBody(reader, length);
    },
    write: (writer, value) => (value === null ? writer.length(type.lengthBytes, -1) : type.write(writer, value)),
  };
}

export const maybeString = nullable(string);

/** A struct that can be null. Unlike an array or a string, it has a byte of its own that says so. */
export function maybeStruct<Of extends Fields>(fields: Of): Type<Read<Of> | null, Written<Of> | null> {
  const type = struct(fields);
  return {
    fallback: null,
    read: (reader) => (reader.int(1) < 0 ? null : type.read(reader)),
    write(writer, value) {
      writer.int(1, value ? 1 : -1);
      if (value) type.write(writer, value);
    },
  };
}

export function orElse<Value, Given>(type: Type<Value, Given>, fallback: Value): Type<Value, Given> {
  return { ...type, fallback };
}

/** A field that only these versions have. */
export function between<Value, Given>(first: number, last: number, type: Type<Value, Given>): Type<Value, Given> {
  const has = ({ version }: { version: number }): boolean => version >= first && version <= last;
  return {
    fallback: type.fallback,
    read: (reader) => (has(reader) ? type.read(reader) : type.fallback),
    write: (writer, value) => (has(writer) ? type.write(writer, value) : undefined),
  };
}

export function since<Value, Given>(first: number, type: Type<Value, Given>): Type<Value, Given> {
  return between(first, Infinity, type);
}

/** -1 is how the protocol says that there is none. */
export const int32OrNone = orElse(int32, -1);
export const int64OrNone = orElse(int64, -1);
/** Authorized operations, as a bit for each. This value says that they were not asked for. */
export const operations = orElse(int32, -(2 ** 31));
