import type { Budget } from "../bounds.ts";
import { MAX_COLUMN_DEPTH, MAX_DECIMAL_DIGITS, type Shape, toLong, unchanged } from "../shape.ts";
import { decimalText, unscaledOf } from "./decimals.ts";
import { avroToJson } from "./to-json.ts";
import { type AvroType, type AvroValue, type Branch, nameOf, withoutNamespace } from "./types.ts";

const MICROSECONDS_IN: Record<string, bigint> = { "timestamp-millis": 1000n, "timestamp-micros": 1n };

/** `enclosing` are the types that it is within. */
export function shapeOf(type: AvroType, budget: Budget, enclosing: readonly AvroType[] = []): Shape {
  if (type.kind === "union" && type.isSimple)
    return shapeOf(type.branches.find(({ kind }) => kind !== "null") ?? { kind: "null" }, budget, enclosing);
  budget.spend();
  const isEmpty = type.kind === "null" || (type.kind === "record" && type.fields.length === 0);
  if (isEmpty || enclosing.includes(type) || enclosing.length > MAX_COLUMN_DEPTH)
    return { kind: "string", read: (value: AvroValue) => avroToJson(type, value) };
  const inner = (one: AvroType): Shape => shapeOf(one, budget, [...enclosing, type]);

  switch (type.kind) {
    case "int":
      return { kind: type.logicalType === "date" ? "date" : "int", read: unchanged };
    case "long": {
      const { logicalType = "" } = type;
      const unit = Object.entries(MICROSECONDS_IN).find(([name]) => name === logicalType.replace(/^local-/, ""))?.[1];
      if (unit === undefined) return { kind: "long", read: BigInt };
      const kind = logicalType.startsWith("local-") ? "timestamp" : "timestamptz";
      return { kind, read: (value: number | bigint) => toLong(BigInt(value) * unit) };
    }
    case "bytes":
    case "fixed": {
      const { decimal } = type;
      if (!decimal) return { kind: "binary", read: unchanged };
      return decimal.precision <= MAX_DECIMAL_DIGITS
        ? { kind: "decimal", ...decimal, read: (bytes: Buffer) => unscaledOf(bytes, decimal) }
        : { kind: "string", read: (bytes: Buffer) => decimalText(bytes, decimal) };
    }
    case "enum":
      return { kind: "string", read: unchanged };
    case "array":
      return { kind: "list", element: inner(type.element), elementsOf: unchanged };
    case "map":
      return { kind: "map", element: inner(type.element), entriesOf: unchanged };
    case "record":
      return {
        kind: "struct",
        fields: type.fields.map(({ name, aliases, type: own }, index) => ({
          name,
          aliases,
          shape: inner(own),
          get: (values: AvroValue[]) => values[index],
        })),
      };
    case "union":
      return {
        kind: "struct",
        fields: [...type.branches.entries()]
          .filter(([, { kind }]) => kind !== "null")
          .map(([index, branch]) => ({
            name: withoutNamespace(nameOf(branch)),
            aliases: [nameOf(branch)],
            shape: inner(branch),
            get: (value: Branch) => (value.index === index ? value.value : null),
          })),
      };
    default:
      return { kind: type.kind as "boolean" | "float" | "double" | "string", read: unchanged };
  }
}
