import { isUtf8 } from "node:buffer";
import { JsonError, JsonScanner, RawJson } from "../base/json-scanner.ts";
import { quote } from "../base/text.ts";
import type { Pair } from "./flags.ts";
import { type Line, LineError } from "./lines.ts";

/** JSON escaping can turn one byte into six, so a longer line is sent as base64, which always fits a request. */
const MAX_TEXT_BYTES = 1_000_000;

export interface RecordFlags {
  keySeparator?: Buffer;
  keyField?: string;
  partition?: number;
  header?: Pair[];
  delayMs?: number;
  ttlMs?: number;
  priority?: number;
  skipBlank?: boolean;
  schema?: boolean;
}

/** Returns a function that converts a line to a record as JSON text, or to undefined if the line is skipped. */
export function recordMaker(flags: RecordFlags): (line: Line) => string | undefined {
  const { keySeparator, keyField, partition, delayMs, ttlMs, priority } = flags;
  const headers = flags.header?.map(([key, value]) => ({ key, value }));
  const sharedFields = JSON.stringify({ partition, delayMs, ttlMs, priority, headers }).slice(1, -1);
  const end = sharedFields ? `,${sharedFields}}` : "}";
  // A blank line has no key and is not JSON, so the key flags skip it.
  const skipsBlank =
    flags.skipBlank === true || flags.schema === true || keySeparator !== undefined || keyField !== undefined;

  const valueField = (bytes: Buffer): string =>
    flags.schema ? `"value":${JSON.stringify(bytes.toString())}` : field("value", bytes);

  return (line) => {
    const { bytes } = line;
    const at = keySeparator ? bytes.indexOf(keySeparator) : -1;
    if (skipsBlank && at === -1 && bytes.every((byte) => byte === 0x20 || byte === 0x09)) return undefined;
    if (flags.schema && !isUtf8(bytes)) throw new LineError(line.number, "it is not valid UTF-8, so it is not JSON.");
    if (keyField !== undefined) return `{${field("key", keyIn(line, keyField))},${valueField(bytes)}${end}`;
    if (!keySeparator) return `{${valueField(bytes)}${end}`;
    if (at === -1) throw new LineError(line.number, `it has no ${quote(keySeparator.toString())} to end its key.`);
    return `{${field("key", bytes.subarray(0, at))},${valueField(bytes.subarray(at + keySeparator.length))}${end}`;
  };
}

/** Bytes that are not UTF-8 are sent as base64, so they are stored unchanged. */
function field(name: string, bytes: Buffer): string {
  if (bytes.length <= MAX_TEXT_BYTES && isUtf8(bytes)) return `"${name}":${JSON.stringify(bytes.toString())}`;
  return `"${name}":"${bytes.toString("base64")}","${name}Encoding":"base64"`;
}

/** The key field's text if it is a string, or else its JSON as written, so that a long number keeps its digits. */
function keyIn({ number, bytes }: Line, path: string): Buffer {
  if (!isUtf8(bytes)) throw new LineError(number, "it is not valid UTF-8, so it is not JSON. Save the file as UTF-8.");
  if (/^\s*\[/.test(bytes.toString("latin1", 0, 100))) {
    throw new LineError(
      number,
      "it begins a JSON array. --key-field needs one object on each line, as `jq -c '.[]'` gives.",
    );
  }
  let found: RawJson | undefined;
  try {
    found = lookUp(bytes, path);
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    throw new LineError(number, `it is not valid JSON: ${error.message}. --key-field needs one object on each line.`);
  }
  if (!found || found.isNull) throw new LineError(number, `it has no value for the key field ${quote(path)}.`);
  const key = found.asText();
  if (!key) throw new LineError(number, `its field ${quote(path)} holds half of a surrogate pair, which is not text.`);
  return key;
}

/** A dot in the path selects a nested field, unless a field has the whole path as its name. */
function lookUp(json: Buffer, path: string): RawJson | undefined {
  const parsed = new JsonScanner(json, () => true).parse();
  const fieldNamed = (name: string): RawJson | undefined => {
    const value = (parsed as Record<string, unknown> | null)?.[name];
    return value instanceof RawJson ? value : undefined;
  };
  const dot = path.indexOf(".");
  const outer = dot === -1 ? undefined : fieldNamed(path.slice(0, dot));
  return fieldNamed(path) ?? (outer && lookUp(outer.bytes, path.slice(dot + 1)));
}
