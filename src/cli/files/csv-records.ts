import { messageOf } from "../../base/errors.ts";
import { quote } from "../../base/text.ts";
import { MAX_TIMESTAMP } from "../../records/record.ts";
import type { Shape } from "../../schemas/shape.ts";
import { CommandFailed, EXIT } from "../exit-codes.ts";
import { parseTime } from "../flags.ts";
import { type CsvFlags, readCsv } from "./csv.ts";
import { type FileRecord, problemAt } from "./file-record.ts";

const RECORDS_AT_ONCE = 100;
const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?$/i;
/** Any time after March 1973. Fewer digits are more likely to be seconds, or a date without its hyphens. */
const MILLISECONDS = /^\d{12,13}$/;

export interface CsvRecordFlags extends CsvFlags {
  keyColumn?: string;
  timestampColumn?: string;
}

/** Each row becomes a JSON object. Its cells stay text, exactly as they are, unless a schema's `shape` gives them types. */
export async function* readCsvRecords(
  path: string,
  flags: CsvRecordFlags,
  shape?: Shape,
): AsyncGenerator<FileRecord[]> {
  const { names, rows } = await readCsv(path, flags);
  const [keyAt = -1, timeAt = -1] = [flags.keyColumn, flags.timestampColumn].map((name) => {
    if (name === undefined || names.includes(name)) return name === undefined ? undefined : names.indexOf(name);
    throw new CommandFailed(
      `There is no column ${quote(name)}. The columns are ${quote(names.join(", "))}.`,
      EXIT.usage,
    );
  });
  const kinds = new Map(shape?.kind === "struct" ? shape.fields.map((field) => [field.name, field.shape.kind]) : []);
  // A column that only gives the record its key or its time need not be in the schema.
  const columns = [...names.entries()].filter(
    ([at, name]) => !shape || kinds.has(name) || (at !== keyAt && at !== timeAt),
  );
  let records: FileRecord[] = [];
  for await (const { line, cells } of rows) {
    const place = `Line ${line}`;
    const fields = columns.flatMap(([at, name]) => {
      const json = cellJson(cells[at] ?? "", kinds.get(name) ?? "string");
      return json === undefined ? [] : `${JSON.stringify(name)}:${json}`;
    });
    const [key, time] = [cells[keyAt], cells[timeAt]];
    const timestamp = time === undefined ? undefined : timeOf(time.trim(), place);
    records.push({
      place,
      key: key ? Buffer.from(key) : null,
      value: Buffer.from(`{${fields.join()}}`),
      headers: [],
      timestamp,
    });
    if (records.length < RECORDS_AT_ONCE) continue;
    yield records;
    records = [];
  }
  yield records;
}

/** An empty cell that is not text is left out. One that does not look like its type stays text, and the schema then says what is wrong. */
function cellJson(cell: string, kind: Shape["kind"]): string | undefined {
  const text = cell.trim();
  if (kind === "string") return JSON.stringify(cell);
  if (text === "") return undefined;
  if (kind === "boolean" && /^(?:true|false)$/i.test(text)) return text.toLowerCase();
  if (["list", "map", "struct"].includes(kind) && isJson(text)) return text;
  return kind !== "binary" && NUMBER.test(text) ? text : JSON.stringify(text);
}

function isJson(text: string): boolean {
  try {
    return JSON.parse(text) !== undefined;
  } catch {
    return false;
  }
}

function timeOf(text: string, place: string): number {
  try {
    const timeMs = MILLISECONDS.test(text) ? Number(text) : parseTime(text)?.timeMs;
    if (timeMs !== undefined && timeMs <= MAX_TIMESTAMP && !/^(?:0|1[0-8]|19[0-6])\d*-/.test(text)) return timeMs;
  } catch (error) {
    throw problemAt(place, `${quote(text)}: ${messageOf(error)}`);
  }
  throw problemAt(
    place,
    `${quote(text)} is not a time since 1970. Write it as 2026-01-31T09:00:00Z, 2026-01-31, or in milliseconds.`,
  );
}
