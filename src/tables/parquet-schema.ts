// Iceberg's types in Parquet, by Appendix A of its specification.
import type { SchemaElement } from "hyparquet";
import type { ScalarType } from "../schemas/shape.ts";
import type { Column, ColumnType } from "./table-layout.ts";

type Annotation = Omit<SchemaElement, "name">;

const timestamp = (isAdjustedToUTC: boolean): Annotation => ({
  type: "INT64",
  logical_type: { type: "TIMESTAMP", isAdjustedToUTC, unit: "MICROS" },
});
const SCALARS: Record<Exclude<ScalarType["kind"], "decimal">, Annotation> = {
  boolean: { type: "BOOLEAN" },
  int: { type: "INT32" },
  long: { type: "INT64" },
  float: { type: "FLOAT" },
  double: { type: "DOUBLE" },
  string: { type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } },
  binary: { type: "BYTE_ARRAY" },
  date: { type: "INT32", converted_type: "DATE", logical_type: { type: "DATE" } },
  timestamp: timestamp(false),
  timestamptz: { ...timestamp(true), converted_type: "TIMESTAMP_MICROS" },
};

export function parquetSchemaOf(columns: readonly Column[]): SchemaElement[] {
  return [{ name: "table", num_children: columns.length }, ...columns.flatMap(elementsOf)];
}

function elementsOf({ id, name, type, isRequired }: Column): SchemaElement[] {
  const own = { name, field_id: id, repetition_type: isRequired ? "REQUIRED" : "OPTIONAL" } as const;
  switch (type.kind) {
    case "struct":
      return [{ ...own, num_children: type.fields.length }, ...type.fields.flatMap(elementsOf)];
    case "list":
      return [
        { ...own, num_children: 1, converted_type: "LIST", logical_type: { type: "LIST" } },
        { name: "list", repetition_type: "REPEATED", num_children: 1 },
        ...elementsOf({ id: type.elementId, name: "element", type: type.element }),
      ];
    case "map":
      return [
        { ...own, num_children: 1, converted_type: "MAP", logical_type: { type: "MAP" } },
        { name: "key_value", repetition_type: "REPEATED", num_children: 2 },
        ...elementsOf({ id: type.keyId, name: "key", type: { kind: "string" }, isRequired: true }),
        ...elementsOf({ id: type.elementId, name: "value", type: type.element }),
      ];
    case "decimal":
      return [{ ...own, ...decimalOf(type) }];
    default:
      return [{ ...own, ...SCALARS[type.kind] }];
  }
}

function decimalOf({ precision, scale }: Extract<ColumnType, { kind: "decimal" }>): Annotation {
  const annotation = {
    converted_type: "DECIMAL",
    precision,
    scale,
    logical_type: { type: "DECIMAL", precision, scale },
  } as const;
  if (precision <= 18) return { ...annotation, type: precision <= 9 ? "INT32" : "INT64" };
  return { ...annotation, type: "FIXED_LEN_BYTE_ARRAY", type_length: Math.ceil((precision * Math.log2(10) + 1) / 8) };
}
