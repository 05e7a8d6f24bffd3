// A schema as a table's columns, in Iceberg's types. Each part also says how to get its value from a decoded payload.
// A value that is null or undefined is null in the table, and is never passed to these functions.
import { BadValue, Budget } from "./bounds.ts";

export const MAX_COLUMNS = 1000;
/** What lies deeper is kept as JSON text, as is a type that holds itself. */
export const MAX_COLUMN_DEPTH = 16;
export const MAX_DECIMAL_DIGITS = 38;

export type ScalarType =
  | {
      kind:
        "boolean" | "int" | "long" | "float" | "double" | "string" | "binary" | "date" | "timestamp" | "timestamptz";
    }
  | { kind: "decimal"; precision: number; scale: number };

/** A long, a timestamp's microseconds and a decimal's unscaled digits are each a bigint. A date is a number of days. */
export type Scalar = boolean | number | bigint | string | Uint8Array;

export type Shape =
  | (ScalarType & { read(value: never): Scalar })
  | { kind: "list"; element: Shape; elementsOf(value: never): readonly unknown[] }
  | { kind: "map"; element: Shape; entriesOf(value: never): Iterable<[string, unknown]> }
  /** `hasMore` says whether the value has something that the fields leave out. */
  | { kind: "struct"; fields: ShapeField[]; hasMore?(value: never): boolean };

export interface ShapeField {
  name: string;
  /** What it may be known by in another version, beside its name: Avro's aliases, or Protobuf's field number. */
  aliases: string[];
  shape: Shape;
  get(value: never): unknown;
}

export const unchanged = <Value>(value: Value): Value => value;

export function columnBudget(): Budget {
  return new Budget(MAX_COLUMNS, (limit) => new BadValue(`its schema has more than ${limit} columns.`));
}

export function toLong(value: number | bigint): bigint {
  const long = BigInt(value);
  if (BigInt.asIntN(64, long) !== long) throw new BadValue("it does not fit in 64 bits.");
  return long;
}
