import {
  ExactNumber,
  fieldOf,
  isObject,
  type Json,
  type JsonObject,
  numberTextOf,
  scaledInteger,
  stringify,
} from "../exact-json.ts";
import { BadValue, type Budget } from "../bounds.ts";
import { MAX_COLUMN_DEPTH, type Shape, toLong } from "../shape.ts";
import type { Schema, SchemaDocument } from "./document.ts";
import { byName, itemsOf, orAny, partsOf, schemasIn, typesOf } from "./keywords.ts";

const AS_JSON: Shape = { kind: "string", read: (json: Json) => stringify(json) };
const SCALARS: Partial<Record<string, Shape>> = {
  boolean: { kind: "boolean", read: (json: Json) => (typeof json === "boolean" ? json : expected("true or false")) },
  string: { kind: "string", read: (json: Json) => (typeof json === "string" ? json : expected("a string")) },
  number: {
    kind: "double",
    read: (json: Json) => Number(numberTextOf(json) ?? expected("a number")),
    hasMore: isRounded,
  },
  integer: {
    kind: "long",
    read: (json: Json) =>
      Number.isInteger(json)
        ? BigInt(json as number)
        : toLong(scaledInteger(numberTextOf(json) ?? "") ?? expected("a whole number")),
  },
};

/** A subschema that allows several types, null aside, is kept as JSON text. `enclosing` are those that it is within. */
export function shapeOf(
  schema: Schema,
  document: SchemaDocument,
  budget: Budget,
  enclosing: readonly Schema[] = [],
): Shape {
  budget.spend();
  const all = applying(schema, document);
  if (enclosing.length > MAX_COLUMN_DEPTH || enclosing.includes(schema)) return AS_JSON;
  const inner = (one: Schema): Shape => shapeOf(one, document, budget, [...enclosing, schema]);
  const declared = all.find((one) => one.type !== undefined || one.enum !== undefined || one.const !== undefined);
  const properties = new Map(all.flatMap((one) => Object.entries(byName(one.properties))));
  const types = new Set(declared ? typesOf(declared) : properties.size > 0 ? ["object"] : []);
  types.delete("null");
  if (types.has("number")) types.delete("integer");
  const [type = ""] = types.size === 1 ? types : [];

  if (type === "array") {
    const { first, rest } = itemsOf(all.find((one) => one.items ?? one.prefixItems) ?? {});
    const elementsOf = (json: Json): Json[] => (Array.isArray(json) ? json : expected("an array"));
    return { kind: "list", element: inner(first.length > 0 || rest), elementsOf };
  }
  if (type !== "object") return SCALARS[type] ?? AS_JSON;
  if (properties.size === 0) {
    const others = all.some((one) => one.patternProperties) || orAny(declared?.additionalProperties);
    return { kind: "map", element: inner(others), entriesOf: (json: Json) => Object.entries(objectOf(json)) };
  }
  return {
    kind: "struct",
    fields: Array.from(properties, ([name, own]) => ({
      name,
      aliases: [],
      shape: inner(orAny(own)),
      get: (json: Json) => fieldOf(objectOf(json), name),
    })),
    hasMore: (json: JsonObject) => Object.keys(json).some((name) => !properties.has(name)),
  };
}

/** The schema, and all that a value of it must satisfy too. A choice between null and one other schema counts as that one. */
function applying(schema: Schema, document: SchemaDocument): JsonObject[] {
  const all = new Set([schema]);
  for (const one of all) {
    if (!isObject(one)) continue;
    const choices = schemasIn(one.anyOf ?? one.oneOf).filter((choice) => !isObject(choice) || choice.type !== "null");
    for (const part of [...partsOf(one, document), ...(choices.length === 1 ? choices : [])]) all.add(part);
  }
  return [...all].filter(isObject);
}

/** A large enough scale makes both whole, unless one is beyond a double's range. */
function isRounded(json: Json): boolean {
  if (!(json instanceof ExactNumber)) return false;
  const [written, kept] = [json.text, `${Number(json.text)}`];
  return written !== kept && (scaledInteger(written, 400) ?? written) !== scaledInteger(kept, 400);
}

function objectOf(json: Json): JsonObject {
  return isObject(json) ? json : expected("an object");
}

function expected(what: string): never {
  throw new BadValue(`it must be ${what}.`);
}
