import { quote } from "../../base/text.ts";
import type { Shape } from "../../schemas/shape.ts";
import { CommandFailed, EXIT } from "../exit-codes.ts";
import { cellJson, timeOf } from "./csv-cells.ts";
import { type CsvFlags, readCsv } from "./csv.ts";
import type { FileRecord } from "./file-record.ts";

const RECORDS_AT_ONCE = 100;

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
    if (name === undefined) return undefined;
    const found = matching(name, names);
    if (found !== undefined) return names.indexOf(found);
    throw new CommandFailed(
      `There is no column ${quote(name)}. The columns are ${quote(names.join(", "))}.`,
      EXIT.usage,
    );
  });
  const kinds = new Map(shape?.kind === "struct" ? shape.fields.map((field) => [field.name, field.shape.kind]) : []);
  // A column that only gives the record its key or its time need not be in the schema.
  const columns = [...names.map((name) => matching(name, [...kinds.keys()], names) ?? name).entries()].filter(
    ([at, name]) => !shape || kinds.has(name) || (at !== keyAt && at !== timeAt),
  );
  let records: FileRecord[] = [];
  for await (const { line, cells } of rows) {
    const place = `Line ${line}`;
    const fields = columns.flatMap(([at, name]) => {
      const json = cellJson(cells[at] ?? "", kinds.get(name) ?? "string", () => `${place}, column ${quote(name)}`);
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

/** The name itself, or else the only choice that differs from it in case alone, unless one of its `siblings` does too. */
function matching(name: string, choices: string[], siblings: string[] = []): string | undefined {
  if (choices.includes(name)) return name;
  const isAlike = (one: string): boolean => one.toLowerCase() === name.toLowerCase();
  const [found, ...others] = choices.filter(isAlike);
  return others.length === 0 && siblings.filter(isAlike).length <= 1 ? found : undefined;
}
