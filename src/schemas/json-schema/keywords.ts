// What a subschema's keywords say, in whichever draft.
import { isObject, type Json, type JsonObject } from "../exact-json.ts";
import { isSchema, type Schema, type SchemaDocument } from "./document.ts";

const TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"];

/** The schemas that a value must satisfy too: what its `$ref` leads to, and its `allOf`. */
export function partsOf(schema: JsonObject, document: SchemaDocument): Schema[] {
  return [document.targetOf(schema), ...schemasIn(schema.allOf)].filter(isSchema);
}

export function typesOf(schema: JsonObject): string[] {
  const declared = schema.type === undefined ? TYPES : [schema.type].flat().filter((one) => typeof one === "string");
  const listed = valuesOf(schema)?.map(typeOf);
  if (!listed) return declared;
  return TYPES.filter((type) => listed.includes(type));
}

function typeOf(json: Json): string {
  if (typeof json === "number") return Number.isInteger(json) ? "integer" : "number";
  return json === null ? "null" : Array.isArray(json) ? "array" : typeof json;
}

export function valuesOf(schema: JsonObject): Json[] | undefined {
  if (schema.const !== undefined) return [schema.const];
  return Array.isArray(schema.enum) ? schema.enum : undefined;
}

export function itemsOf({ items, prefixItems, additionalItems }: JsonObject): { first: Schema[]; rest: Schema } {
  return Array.isArray(items)
    ? { first: schemasIn(items), rest: orAny(additionalItems) }
    : { first: schemasIn(prefixItems), rest: orAny(items) };
}

export function schemasIn(json: Json | undefined): Schema[] {
  return Array.isArray(json) ? json.filter(isSchema) : [];
}

export function byName(json: Json | undefined): JsonObject {
  return isObject(json) ? json : {};
}

export function orAny(json: Json | undefined): Schema {
  return isSchema(json) ? json : true;
}
