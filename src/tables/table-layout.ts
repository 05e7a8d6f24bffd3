// A table's columns. These shapes are stored, at format level 8: see docs/format.md.
import type { ScalarType } from "../schemas/shape.ts";

export type ColumnType =
  | ScalarType
  | { kind: "list"; elementId: number; element: ColumnType }
  /** Its keys are strings. */
  | { kind: "map"; keyId: number; elementId: number; element: ColumnType }
  | { kind: "struct"; fields: Column[] };

export interface Column {
  id: number;
  name: string;
  type: ColumnType;
  isRequired?: true;
  /** The names, aliases and identities of the fields that it holds. The first is the latest name. */
  sources?: string[];
  /** The highest id of a schema that it has taken its name from. */
  namedBy?: number;
}

export interface TableLayout {
  /** Iceberg's. Every change adds one. */
  schemaId: number;
  lastColumnId: number;
  /** The fields of `value`. Until the table has met a schema it is absent, and `value` is bytes. */
  fields?: Column[];
}

export const COLUMN_IDS = { partition: 1, offset: 2, timestamp: 3 };
export const FIRST_LAYOUT: TableLayout = { schemaId: 0, lastColumnId: 12 };

const HEADER: ColumnType = {
  kind: "struct",
  fields: [
    { id: 8, name: "key", type: { kind: "string" } },
    { id: 9, name: "value", type: { kind: "binary" } },
  ],
};
const RECORD_COLUMNS: Column[] = [
  { id: COLUMN_IDS.partition, name: "partition", type: { kind: "int" }, isRequired: true },
  { id: COLUMN_IDS.offset, name: "offset", type: { kind: "long" }, isRequired: true },
  { id: COLUMN_IDS.timestamp, name: "timestamp", type: { kind: "timestamptz" } },
  { id: 4, name: "key", type: { kind: "binary" } },
  { id: 5, name: "headers", type: { kind: "list", elementId: 7, element: HEADER } },
];

/** When a table first meets a schema, its column of bytes is renamed, and so keeps the earlier rows' values. */
export function columnsOf({ fields }: TableLayout): Column[] {
  const bytes: Column = { id: 6, name: "value", type: { kind: "binary" } };
  if (!fields) return [...RECORD_COLUMNS, bytes];
  return [
    ...RECORD_COLUMNS,
    { id: 10, name: "value", type: { kind: "struct", fields } },
    { id: 11, name: "schema_id", type: { kind: "int" } },
    { ...bytes, name: "value_raw" },
    { id: 12, name: "value_error", type: { kind: "string" } },
  ];
}

/** As in Iceberg's metadata. */
export function icebergSchemaOf(layout: TableLayout): object {
  return { ...(icebergTypeOf({ kind: "struct", fields: columnsOf(layout) }) as object), "schema-id": layout.schemaId };
}

function icebergTypeOf(type: ColumnType): string | object {
  switch (type.kind) {
    case "decimal":
      return `decimal(${type.precision}, ${type.scale})`;
    case "list":
      return {
        type: "list",
        "element-id": type.elementId,
        element: icebergTypeOf(type.element),
        "element-required": false,
      };
    case "map": {
      const value = { "value-id": type.elementId, value: icebergTypeOf(type.element), "value-required": false };
      return { type: "map", "key-id": type.keyId, key: "string", ...value };
    }
    case "struct":
      return {
        type: "struct",
        fields: type.fields.map(({ id, name, isRequired = false, type: own }) => ({
          id,
          name,
          required: isRequired,
          type: icebergTypeOf(own),
        })),
      };
    default:
      return type.kind;
  }
}
