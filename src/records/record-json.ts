import { isUtf8 } from "node:buffer";
import type { LogRecord } from "./record.ts";

type Rendering = "text" | "json" | "base64" | "marked base64";

/** A whole record as JSON text. `content` is the result of `contentJson`. */
export function placedJson(
  topic: string,
  partition: number,
  { offset, timestamp }: LogRecord,
  content: string,
): string {
  return `{"topic":${JSON.stringify(topic)},"partition":${partition},"offset":${offset},"timestamp":${timestamp},${content}}`;
}

/**
 * A record's key, value and headers as JSON fields, built by hand so that a JSON value is sent exactly as stored.
 * `valueFields` takes the value's place.
 */
export function contentJson(record: LogRecord, rendering: Rendering, valueFields?: string): string {
  const besideValue = rendering === "json" ? "text" : rendering;
  const ofHeaderKeys = rendering === "marked base64" ? rendering : "text";
  const headers = record.headers.map(
    ({ key, value }) => `{${fieldJson("key", key, ofHeaderKeys)},${fieldJson("value", value, besideValue)}}`,
  );
  return `${fieldJson("key", record.key, besideValue)},${valueFields ?? fieldJson("value", record.value, rendering)},"headers":[${headers.join()}]`;
}

/** Bytes that do not fit the encoding are sent as base64, with a field that marks them as such. */
function fieldJson(name: string, bytes: Buffer | null, encoding: Rendering): string {
  if (!bytes) return `"${name}":null`;
  if (encoding === "base64") return `"${name}":"${bytes.toString("base64")}"`;
  if (encoding !== "marked base64" && isUtf8(bytes)) {
    const text = bytes.toString();
    if (encoding === "text") return `"${name}":${JSON.stringify(text)}`;
    if (isJsonButNotNull(text)) return `"${name}":${text}`;
  }
  return `"${name}":"${bytes.toString("base64")}","${name}Encoding":"base64"`;
}

/** The four bytes `null` would otherwise read as a tombstone. */
function isJsonButNotNull(text: string): boolean {
  try {
    return JSON.parse(text) !== null;
  } catch {
    return false;
  }
}
