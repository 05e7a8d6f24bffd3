import { isUtf8 } from "node:buffer";
import { BucketlogError, invalid } from "../base/errors.ts";
import { JsonError, JsonScanner } from "../base/json-scanner.ts";
import { MAX_RECORDS_PER_PRODUCE } from "./limits.ts";

export const JSON_LINES_TYPE = "application/x-ndjson";
const JSON_LINES_TYPES = /^\s*(?:application|text)\/(?:x-)?(?:ndjson|jsonl|jsonlines|json-lines)\s*(?:;|$)/i;
const LINE_FEED = 0x0a;
const CARRIAGE_RETURN = 0x0d;
const UTF8_BOM = Buffer.from("\ufeff");

export interface ParsedBody {
  value: unknown;
  /** For JSON Lines, the line number of each record. */
  lines?: number[];
}

/**
 * Any content type but JSON Lines is read as JSON, so that a plain `curl -d` works. A body that carries records keeps
 * their keys and values as `RawJson`. With `mayBeLines`, it may be JSON Lines of records in place of `{"records":[...]}`.
 */
export function parseBody(
  bytes: Buffer,
  contentType: string | undefined,
  mayBeLines: boolean,
  carriesRecords = mayBeLines,
): ParsedBody {
  checkIsText(bytes);
  const start = bytes.subarray(0, UTF8_BOM.length).equals(UTF8_BOM) ? UTF8_BOM.length : 0;
  const scanner = new JsonScanner(bytes, (name) => carriesRecords && (name === "value" || name === "key"));
  const asLines = mayBeLines && JSON_LINES_TYPES.test(contentType ?? "");
  try {
    return asLines ? parseLines(scanner, bytes, start) : { value: scanner.parse(start) };
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    const where = `at ${describePosition(bytes, error.position)}, ${error.message}.`;
    if (error.kind === "over_limit")
      throw new BucketlogError("too_large", `body: ${where}`, { fields: { field: "body" } });
    const looksLikeLines = mayBeLines && !asLines && error.kind === "trailing_text";
    const hint = looksLikeLines
      ? ` For JSON Lines, send Content-Type: ${JSON_LINES_TYPE}, and with curl use --data-binary.`
      : "";
    throw invalid("body", `it is not valid JSON: ${where}${hint}`);
  }
}

function parseLines(scanner: JsonScanner, bytes: Buffer, firstStart: number): ParsedBody {
  const records: unknown[] = [];
  const lines: number[] = [];
  const ending = bytes.includes(LINE_FEED) ? LINE_FEED : CARRIAGE_RETURN;
  // One record beyond the limit is enough for the route to refuse the request.
  for (let start = firstStart, line = 1; start < bytes.length && records.length <= MAX_RECORDS_PER_PRODUCE; line++) {
    let first = start;
    while (bytes[first] === 0x20 || bytes[first] === 0x09 || (bytes[first] === CARRIAGE_RETURN && ending === LINE_FEED))
      first++;
    const found = bytes[first] === ending ? first : bytes.indexOf(ending, first);
    const end = found === -1 ? bytes.length : found;
    if (bytes[first] === 0x5b)
      throw invalid("body", `line ${line} begins an array, and JSON Lines has one record on each line.`);
    if (first < end) {
      records.push(scanner.parse(first, end));
      lines.push(line);
    }
    start = end + 1;
  }
  return { value: { records }, lines };
}

function checkIsText(bytes: Buffer): void {
  if (bytes.length === 0) throw invalid("body", "it is empty, and must be a JSON object.");
  const firstTwo = bytes.toString("hex", 0, 2);
  if (firstTwo === "1f8b") throw invalid("body", "it is gzipped. Say so with Content-Encoding: gzip.");
  if (/^(?:fffe|feff|00..|..00)$/.test(firstTwo)) throw invalid("body", "it is UTF-16 or UTF-32. Send it as UTF-8.");
  if (isUtf8(bytes)) return;
  const reencoded = Buffer.from(bytes.toString());
  const position = bytes.findIndex((byte, index) => byte !== reencoded[index]);
  const where = describePosition(bytes, position === -1 ? bytes.length : position);
  throw invalid("body", `it is not valid UTF-8 at ${where}. Send binary data as base64, with ?encoding=base64.`);
}

function describePosition(bytes: Buffer, position: number): string {
  let line = 1;
  let lineStart = 0;
  for (let at = 0; at < position; at++) {
    if (bytes[at] !== LINE_FEED) continue;
    line++;
    lineStart = at + 1;
  }
  return `line ${line}, byte ${position - lineStart + 1}`;
}
