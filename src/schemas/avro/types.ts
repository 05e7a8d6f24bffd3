export const PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"] as const;

export interface Named {
  /** With its namespace, as are its aliases. */
  name: string;
  aliases: string[];
}

export interface Decimal {
  precision: number;
  scale: number;
}

export interface AvroField {
  name: string;
  aliases: string[];
  type: AvroType;
  /** Undefined if it has no default. */
  fallback?: AvroValue;
}

export interface RecordType extends Named {
  kind: "record";
  fields: AvroField[];
}

export interface UnionType {
  kind: "union";
  branches: AvroType[];
  /** At most one branch is not null, so a value needs nothing to say which it is of. */
  isSimple: boolean;
}

export type AvroType =
  | { kind: (typeof PRIMITIVES)[number]; logicalType?: string; decimal?: Decimal }
  | (Named & { kind: "fixed"; size: number; decimal?: Decimal })
  | (Named & { kind: "enum"; symbols: Map<string, number>; bySerial: string[]; hasDefault: boolean })
  | { kind: "array" | "map"; element: AvroType }
  | RecordType
  | UnionType;

/** The value of a union that is not simple, unless it is null. */
export class Branch {
  constructor(
    readonly index: number,
    readonly value: AvroValue,
  ) {}
}

/** A record is an array of its fields' values. A long is a number if that is exact, and otherwise a bigint. */
export type AvroValue =
  null | boolean | number | bigint | string | Buffer | Branch | AvroValue[] | Map<string, AvroValue>;

/** What a union's branch is called. */
export function nameOf(type: AvroType): string {
  return "name" in type ? type.name : type.kind;
}

export function withoutNamespace(name: string): string {
  return name.slice(name.lastIndexOf(".") + 1);
}

/** The branch that a value of the union is of, and its value there. */
export function branchOf({ branches }: UnionType, value: AvroValue): [index: number, value: AvroValue] {
  if (value instanceof Branch) return [value.index, value.value];
  return [branches.findIndex(({ kind }) => (kind === "null") === (value === null)), value];
}
