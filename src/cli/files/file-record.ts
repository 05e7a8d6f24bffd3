import { extname } from "node:path";
import type { WireRecord } from "../../client/api-types.ts";
import type { NewRecord } from "../../produce/request.ts";
import { CommandFailed, EXIT } from "../exit-codes.ts";

export const FORMATS = ["jsonl", "parquet", "csv"] as const;
export type Format = (typeof FORMATS)[number];

const OTHER_ENDINGS: Partial<Record<string, Format>> = { ndjson: "jsonl", tsv: "csv" };

export interface FileRecord extends NewRecord {
  /** Such as "Line 7". */
  place: string;
  /** Of the topic that it was exported from. Only a file's first record needs to have it. */
  partitionCount?: number | undefined;
}

export function formatOf(file: string, given: Format | undefined, allowed: readonly Format[]): Format {
  const ending = extname(file).slice(1).toLowerCase();
  const format = allowed.find((one) => one === (given ?? OTHER_ENDINGS[ending] ?? ending));
  if (format) return format;
  throw new CommandFailed(`The file's name must end in .${allowed.join(" or .")}, or else give --format.`, EXIT.usage);
}

export function problemAt(place: string, problem: string): CommandFailed {
  return new CommandFailed(`${place}: ${problem}`);
}

/** The stored bytes of a fetched record or header. */
export function bytesOf(
  one: Pick<WireRecord, "key" | "value" | "keyEncoding" | "valueEncoding">,
): Record<"key" | "value", Buffer | null> {
  return {
    key: typeof one.key === "string" ? Buffer.from(one.key, one.keyEncoding) : null,
    value: typeof one.value === "string" ? Buffer.from(one.value, one.valueEncoding) : null,
  };
}
