// Fitting a schema to a table's columns, which grow to hold it.
import { BadValue, type Budget } from "../schemas/bounds.ts";
import { MAX_COLUMNS, type Shape, type ShapeField, unchanged } from "../schemas/shape.ts";
import type { Column, ColumnType, TableLayout } from "./table-layout.ts";

const MAX_NAME_LENGTH = 100;
const MAX_SOURCES = 8;
/** The pointer holds the layout. */
const MAX_LAYOUT_LENGTH = 200_000;
/** Iceberg can widen a column of the first type to the second. */
const WIDER = [
  ["int", "long"],
  ["float", "double"],
];

export interface Conversion {
  budget: Budget;
  /** Set if the value has something that no column holds. */
  hasMore: boolean;
}

/** Makes a decoded value into what the Parquet writer takes. It throws `BadValue`. */
export type Convert = (value: unknown, conversion: Conversion) => unknown;

/** Returns the same layout if that holds the shape already. A value that is no struct becomes one, with the field `value`. */
export function fitShape(
  layout: TableLayout,
  shape: Shape,
  schemaId: number,
): { layout: TableLayout; convert: Convert } {
  const next = structuredClone(layout);
  const root: Shape =
    shape.kind === "struct"
      ? shape
      : { kind: "struct", fields: [{ name: "value", aliases: [], shape, get: unchanged }] };
  const convert = new Fitting(next, schemaId).fit({ kind: "struct", fields: (next.fields ??= []) }, root);
  const text = JSON.stringify(next);
  if (next.lastColumnId > MAX_COLUMNS || text.length > MAX_LAYOUT_LENGTH)
    throw new BadValue(
      `with its schema, the table would have more than ${MAX_COLUMNS} columns, or their names be too long.`,
    );
  if (text === JSON.stringify(layout)) return { layout, convert };
  return { layout: { ...next, schemaId: layout.schemaId + 1 }, convert };
}

/** It changes the layout in place. */
class Fitting {
  constructor(
    private readonly layout: TableLayout,
    private readonly schemaId: number,
  ) {}

  /** The type must be one that `canHold` the shape. */
  fit(type: ColumnType, shape: Shape): Convert {
    const convert = this.fitContents(type, shape);
    if (!shape.hasMore) return convert;
    return (value, conversion) => {
      const converted = convert(value, conversion);
      conversion.hasMore ||= shape.hasMore?.(value as never) === true;
      return converted;
    };
  }

  private fitContents(type: ColumnType, shape: Shape): Convert {
    if (shape.kind === "struct") return this.fitStruct((type as { fields: Column[] }).fields, shape);
    if (shape.kind === "list" || shape.kind === "map") {
      const convert = this.fit((type as { element: ColumnType }).element, shape.element);
      if (shape.kind === "list")
        return (value, conversion) =>
          shape.elementsOf(value as never).map((one, at) => child(at, convert, one, conversion));
      return (value, conversion) =>
        Array.from(shape.entriesOf(value as never), ([key, one]) => ({
          key,
          value: child(key, convert, one, conversion),
        }));
    }
    if (WIDER.some(([from, to]) => type.kind === from && shape.kind === to)) Object.assign(type, { kind: shape.kind });
    if (type.kind === "decimal" && shape.kind === "decimal") type.precision = Math.max(type.precision, shape.precision);
    if (type.kind === "long" && shape.kind === "int") return (value) => BigInt(shape.read(value as never) as number);
    return (value) => shape.read(value as never);
  }

  private fitStruct(columns: Column[], shape: Extract<Shape, { kind: "struct" }>): Convert {
    const matched = matchColumns(columns, shape.fields, this.schemaId);
    this.rename(columns, matched);
    const parts = shape.fields.map((field) => {
      const column = matched.get(field) ?? this.addColumn(columns, field);
      const sources = [...(column.sources ?? []), field.name, field.identity ?? [], field.aliases].flat();
      column.sources = [...new Set(sources)].slice(0, MAX_SOURCES);
      return { field, name: column.name, convert: this.fit(column.type, field.shape) };
    });
    // With every name there, the writer cannot find what objects inherit. A copy is also quicker than adding each name.
    const nulls: Record<string, unknown> = Object.fromEntries(columns.map(({ name }) => [name, null]));
    return (value, conversion) => {
      conversion.budget.spend(columns.length / 4);
      const row = { ...nulls };
      for (const { field, name, convert } of parts)
        row[name] = child(field.name, convert, field.get(value as never), conversion);
      return row;
    };
  }

  /** A field whose name is taken, by a column of a type that cannot hold it, gets its own type after its name. */
  private addColumn(columns: Column[], { name, shape }: ShapeField): Column {
    const isRetyped = columns.some(({ sources }) => sources?.[0] === name);
    const column = {
      id: this.newId(),
      name: freeName(columns, isRetyped ? `${name}_${shape.kind}` : name),
      type: this.newType(shape),
      sources: [name],
      namedBy: this.schemaId,
    };
    columns.push(column);
    return column;
  }

  /** A column follows its field's renaming, and does not go back when it meets an older schema. */
  private rename(columns: Column[], matched: Map<ShapeField, Column>): void {
    const renamed = [...matched].filter(
      ([{ name }, { sources, namedBy = 0 }]) => sources?.[0] !== name && this.schemaId > namedBy,
    );
    // Two may be exchanging their names.
    for (const [, column] of renamed) column.name = "";
    for (const [{ name }, column] of renamed) {
      const sources = [name, ...(column.sources ?? [])];
      Object.assign(column, { name: freeName(columns, name), namedBy: this.schemaId, sources });
    }
  }

  private newType(shape: Shape): ColumnType {
    switch (shape.kind) {
      case "struct":
        return { kind: "struct", fields: [] };
      case "list":
        return { kind: "list", elementId: this.newId(), element: this.newType(shape.element) };
      case "map":
        return { kind: "map", keyId: this.newId(), elementId: this.newId(), element: this.newType(shape.element) };
      case "decimal":
        return { kind: "decimal", precision: shape.precision, scale: shape.scale };
      default:
        return { kind: shape.kind };
    }
  }

  private newId(): number {
    return ++this.layout.lastColumnId;
  }
}

/** The first rule that finds a column counts. No two fields get one column. */
function matchColumns(
  columns: readonly Column[],
  fields: readonly ShapeField[],
  schemaId: number,
): Map<ShapeField, Column> {
  const [matched, free] = [new Map<ShapeField, Column>(), new Set(columns)];
  const hasIdentity = ({ identity }: ShapeField, { sources = [] }: Column): boolean =>
    identity !== undefined && sources.includes(identity);
  const hasName = ({ name }: ShapeField, { sources = [] }: Column): boolean => sources[0] === name;
  const rules: ((field: ShapeField, column: Column) => boolean)[] = [
    (field, column) => hasIdentity(field, column) && hasName(field, column),
    hasIdentity,
    // A later schema may have given the name to another field.
    (field, column) => hasName(field, column) && (column.namedBy ?? 0) <= schemaId,
    ({ name, aliases }, { sources = [] }) => sources.some((one) => one === name || aliases.includes(one)),
  ];
  for (const isMatch of rules) {
    for (const field of fields.filter((one) => !matched.has(one))) {
      const column = columns.find((one) => isMatch(field, one) && free.has(one) && canHold(one.type, field.shape));
      if (column && free.delete(column)) matched.set(field, column);
    }
  }
  return matched;
}

/** A struct can always gain fields. */
function canHold(type: ColumnType, shape: Shape): boolean {
  if ("element" in type) return "element" in shape && type.kind === shape.kind && canHold(type.element, shape.element);
  if (type.kind === "decimal") return shape.kind === "decimal" && type.scale === shape.scale;
  return type.kind === shape.kind || WIDER.some((pair) => pair.includes(type.kind) && pair.includes(shape.kind));
}

/** SQL engines do not tell cases apart, and some take a dot or a space for the end of a name. */
function freeName(columns: readonly Column[], wanted: string): string {
  const plain =
    wanted
      .replaceAll(/[^\p{L}\p{N}_]/gu, "_")
      .slice(0, MAX_NAME_LENGTH)
      .replace(/\p{Surrogate}$/u, "") || "_";
  const taken = new Set(["__proto__", ...columns.map(({ name }) => name.toLowerCase())]);
  let name = plain;
  for (let serial = 2; taken.has(name.toLowerCase()); serial++) name = `${plain}_${serial}`;
  return name;
}

function child(step: string | number, convert: Convert, value: unknown, conversion: Conversion): unknown {
  if (value === null || value === undefined) return null;
  conversion.budget.spend(1 / 2);
  try {
    return convert(value, conversion);
  } catch (error) {
    return BadValue.within(step, error);
  }
}
