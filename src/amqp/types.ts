// AMQP's values, each with its type.

/** Each type's code and size, in the encoding that fits all of its values. */
export const FIXED_TYPES = {
  ubyte: [0x50, 1],
  ushort: [0x60, 2],
  uint: [0x70, 4],
  ulong: [0x80, 8],
  byte: [0x51, 1],
  short: [0x61, 2],
  int: [0x71, 4],
  long: [0x81, 8],
  float: [0x72, 4],
  double: [0x82, 8],
  char: [0x73, 4],
  timestamp: [0x83, 8],
  decimal32: [0x74, 4],
  decimal64: [0x84, 8],
  decimal128: [0x94, 16],
  uuid: [0x98, 16],
} as const;

export type Value = (
  | { type: "null"; value: null }
  | { type: "boolean"; value: boolean }
  /** A `char` is its code point. */
  | { type: "ubyte" | "ushort" | "uint" | "byte" | "short" | "int" | "float" | "double" | "char"; value: number }
  | { type: "ulong" | "long" | "timestamp"; value: bigint }
  | { type: "binary" | "uuid" | "decimal32" | "decimal64" | "decimal128"; value: Buffer }
  | { type: "string" | "symbol"; value: string }
  /** A map has its keys and values in turn. */
  | { type: "list" | "map" | "array"; value: readonly Value[] }
) & {
  /** The outermost, if it has several. */
  descriptor?: Described | "unknown";
  isDescribedTwice?: boolean;
};

export type TypeName = Value["type"];

/** The described types that matter here, by their codes. */
export const DESCRIPTORS = {
  open: 0x10,
  begin: 0x11,
  attach: 0x12,
  flow: 0x13,
  transfer: 0x14,
  disposition: 0x15,
  detach: 0x16,
  end: 0x17,
  close: 0x18,
  error: 0x1d,
  received: 0x23,
  accepted: 0x24,
  rejected: 0x25,
  released: 0x26,
  modified: 0x27,
  source: 0x28,
  target: 0x29,
  coordinator: 0x30,
  "transactional-state": 0x34,
  "sasl-mechanisms": 0x40,
  "sasl-init": 0x41,
  "sasl-challenge": 0x42,
  "sasl-response": 0x43,
  "sasl-outcome": 0x44,
  header: 0x70,
  "delivery-annotations": 0x71,
  "message-annotations": 0x72,
  properties: 0x73,
  "application-properties": 0x74,
  data: 0x75,
  "amqp-sequence": 0x76,
  "amqp-value": 0x77,
  footer: 0x78,
} as const;

export type Described = keyof typeof DESCRIPTORS;

export const NULL: Value = { type: "null", value: null };

export const boolean = (value: boolean): Value => ({ type: "boolean", value });
export const ubyte = (value: number): Value => ({ type: "ubyte", value });
export const ushort = (value: number): Value => ({ type: "ushort", value });
export const uint = (value: number): Value => ({ type: "uint", value });
export const ulong = (value: number): Value => ({ type: "ulong", value: BigInt(value) });
export const binary = (value: Buffer): Value => ({ type: "binary", value });
export const string = (value: string): Value => ({ type: "string", value });
export const symbol = (value: string): Value => ({ type: "symbol", value });
export const symbols = (values: readonly string[]): Value => ({ type: "array", value: values.map(symbol) });
export const map = (pairs: Iterable<readonly [Value, Value]>): Value => ({ type: "map", value: [...pairs].flat() });

/** A described list. Fields that are left out at its end have their defaults. */
export function composite(descriptor: Described, fields: readonly (Value | undefined)[] = []): Value {
  const value = fields.map((field) => field ?? NULL);
  while (value.at(-1) === NULL) value.pop();
  return { type: "list", value, descriptor };
}

export function pairsOf(items: readonly Value[]): [key: Value, value: Value][] {
  return items.flatMap((key, index): [Value, Value][] => (index % 2 === 0 ? [[key, items[index + 1] ?? NULL]] : []));
}
