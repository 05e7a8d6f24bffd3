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

/** `hasMore` says whether a value has something that its columns leave out. */
export type Shape = { hasMore?(value: never): boolean } & (
  | (ScalarType & { read(value: never): Scalar })
  | { kind: "list"; element: Shape; elementsOf(value: never): readonly unknown[] }
  | { kind: "map"; element: Shape; entriesOf(value: never): Iterable<[string, unknown]> }
  | { kind: "struct"; fields: ShapeField[] }
);

export interface ShapeField {
  name: string;
  /** Its names in other versions. */
  aliases: string[];
  /** What identifies it whatever its name: in Protobuf, its message and its number. */
  identity?: string;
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
