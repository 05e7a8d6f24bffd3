import { isUtf8 } from "node:buffer";
import type { Option } from "commander";
import { escapeControls } from "../base/text.ts";
import type { WireRecord } from "../client/api-types.ts";
import { asLines, printError, write } from "./output.ts";
import { flag, separator } from "./flags.ts";

const NEWLINE = Buffer.from("\n");

export interface PrintFlags {
  json?: boolean;
  keySeparator?: Buffer;
  schema?: boolean;
}

export function schemaFlag(): Option {
  return flag("--schema", "print each value as JSON, by the schema that it was written with");
}

/** What makes the client's requests ask for that. */
export function serializersFor({ schema }: PrintFlags): { value?: { schema: object } } {
  return schema ? { value: { schema: {} } } : {};
}

export function keySeparatorFlag(): Option {
  return flag("--key-separator <text>", "print the key and this before each value; \\t is a tab").argParser(separator);
}

/** Prints one line for each record. A pipe or a file gets the exact bytes; a terminal gets control codes escaped. */
export function printRecords(records: readonly WireRecord[], { json, keySeparator }: PrintFlags): Promise<boolean> {
  if (json) return write(asLines(records.map(jsonOf)));
  for (const { partition, offset, schemaError } of records)
    if (schemaError)
      printError(`Offset ${offset} of partition ${partition} is printed as it is stored, since ${schemaError}`);
  const parts = records.flatMap(({ key, keyEncoding, value, valueEncoding }) => [
    ...(keySeparator ? [shown(key, keyEncoding), keySeparator] : []),
    shown(value, valueEncoding),
    NEWLINE,
  ]);
  return write(Buffer.concat(parts));
}

/** A value that its schema has read is JSON already, and parsing it would round long numbers. */
function jsonOf(record: WireRecord): string {
  if (record.schemaId === undefined) return JSON.stringify(record);
  return `${JSON.stringify({ ...record, value: undefined }).slice(0, -1)},"value":${record.value}}`;
}

function shown(field: string | null | undefined, encoding: "base64" | undefined): Buffer {
  const bytes = Buffer.from(field ?? "", encoding ?? "utf8");
  if (!process.stdout.isTTY) return bytes;
  const text = isUtf8(bytes)
    ? bytes.toString()
    : bytes.toString("latin1").replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`);
  return Buffer.from(escapeControls(text));
}
