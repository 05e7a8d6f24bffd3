// A CSV file's cells, as the types that a schema or a flag gives them.
import { messageOf } from "../../base/errors.ts";
import { quote } from "../../base/text.ts";
import type { Shape } from "../../schemas/shape.ts";
import { problemAt } from "./file-record.ts";
import { MAX_TIMESTAMP } from "../../records/record.ts";
import { parseTime } from "../flags.ts";

const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?$/i;
/** Twelve thousand in some countries, and twelve in others. */
const THOUSANDS_OR_DECIMALS = /^-?[1-9]\d{0,2}\.000$/;
/** Any time after March 1973. Fewer digits are more likely to be seconds, or a date without its hyphens. */
const MILLISECONDS = /^\d{12,13}$/;

/** An empty cell that is not text is left out. One that does not look like its type stays text, and the schema then says what is wrong. */
export function cellJson(cell: string, kind: Shape["kind"], placeOf: () => string): string | undefined {
  const text = cell.trim();
  const refuse = (problem: string): never => {
    throw problemAt(placeOf(), `${quote(text)} ${problem}`);
  };
  if (kind === "string") return JSON.stringify(cell);
  if (text === "") return undefined;
  switch (kind) {
    case "boolean":
      return /^(?:true|false)$/i.test(text) ? text.toLowerCase() : JSON.stringify(text);
    case "list":
    case "map":
    case "struct":
      return isJson(text) ? text : JSON.stringify(text);
    case "binary":
      return JSON.stringify(text);
    case "date":
      // A spreadsheet counts days from 1900, and Avro from 1970.
      return /^\d{4}-/.test(text) ? JSON.stringify(text) : refuse("is not a date. Write it as 2026-01-31.");
    case "timestamp":
    case "timestamptz": {
      if (!NUMBER.test(text)) return JSON.stringify(text);
      const time = new Date(timeOf(text, placeOf())).toISOString();
      return JSON.stringify(kind === "timestamp" ? time.slice(0, -1) : time);
    }
    default:
      if ((kind === "int" || kind === "long") && THOUSANDS_OR_DECIMALS.test(text))
        refuse("could be thousands, or have decimals. Write it with digits alone.");
      if (NUMBER.test(text)) return text;
      if (/[a-z]/i.test(text)) return JSON.stringify(text);
      return refuse("is not a plain number. Write it as -1234.5, with a point and nothing between the thousands.");
  }
}

function isJson(text: string): boolean {
  try {
    return JSON.parse(text) !== undefined;
  } catch {
    return false;
  }
}

export function timeOf(text: string, place: string): number {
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
