// The structure of JSON Schemas: their subschemas, and what each `$ref` leads to.
import { quote } from "../../base/text.ts";
import { isObject, type Json, type JsonObject, parseSchemaText } from "../exact-json.ts";
import { BadSchema } from "../bounds.ts";
import type { Dependency } from "../format.ts";

/** Compiling takes about a millisecond for every five. */
const MAX_SUBSCHEMAS = 2000;
/** Stands for the place of a schema that has no `$id`. Nothing is ever fetched from it, or from anywhere else. */
const ROOT_URL = "https://schemas.invalid/";

const HOLD_SCHEMAS = [
  ...["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"],
  ...["additionalProperties", "unevaluatedProperties", "propertyNames"],
  ...["allOf", "anyOf", "oneOf", "not", "if", "then", "else"],
];
const HOLD_SCHEMAS_BY_NAME = [
  ...["properties", "patternProperties", "dependencies", "dependentSchemas"],
  ...["definitions", "$defs"],
];

export type Schema = JsonObject | boolean;

export function isSchema(json: Json | undefined): json is Schema {
  return typeof json === "boolean" || isObject(json);
}

/** A schema, and those that it refers to. */
export class SchemaDocument {
  readonly root: Schema;
  /** Every subschema that validation can reach, and some that it cannot. */
  readonly subschemas = new Set<JsonObject>();
  private readonly byUrl = new Map<string, Schema>();
  private readonly bases = new Map<JsonObject, string>();
  private readonly targets = new Map<JsonObject, Schema>();

  constructor(text: string, dependencies: readonly Dependency[]) {
    this.root = this.add(text, ROOT_URL);
    const rootUrl = (isObject(this.root) && this.bases.get(this.root)) || ROOT_URL;
    for (const { name, text: own } of dependencies) this.add(own, urlOf(name, rootUrl));
    // The set grows as references lead to places that are not under a known keyword.
    for (const schema of this.subschemas) {
      const reference = schema.$ref ?? schema.$dynamicRef ?? schema.$recursiveRef;
      if (reference !== undefined) this.targets.set(schema, this.find(reference, this.bases.get(schema) ?? ROOT_URL));
    }
  }

  /** What the schema's `$ref` leads to, if it has one. A dynamic reference is taken as a plain one. */
  targetOf(schema: JsonObject): Schema | undefined {
    return this.targets.get(schema);
  }

  private add(text: string, url: string): Schema {
    const schema = parseSchemaText(text, Number);
    if (!isSchema(schema)) throw new BadSchema("it must be an object, true or false.");
    if (!this.byUrl.has(url)) this.byUrl.set(url, schema);
    this.visit(schema, url);
    return schema;
  }

  private visit(schema: Json | undefined, enclosingUrl: string): void {
    if (Array.isArray(schema)) for (const one of schema) this.visit(one, enclosingUrl);
    if (!isObject(schema) || this.subschemas.has(schema)) return;
    if (this.subschemas.add(schema).size > MAX_SUBSCHEMAS)
      throw new BadSchema(`it has more than ${MAX_SUBSCHEMAS} subschemas.`);
    const id = schema.$id ?? schema.id;
    const ownUrl = typeof id === "string" ? urlOf(id, enclosingUrl) : enclosingUrl;
    const base = ownUrl.replace(/#.*/, "");
    const anchors = [schema.$anchor, schema.$dynamicAnchor].filter((name) => typeof name === "string");
    for (const url of [ownUrl, ...anchors.map((name) => `${base}#${name}`)])
      if (!this.byUrl.has(url)) this.byUrl.set(url, schema);
    this.bases.set(schema, base);
    for (const keyword of HOLD_SCHEMAS) this.visit(schema[keyword], base);
    for (const keyword of HOLD_SCHEMAS_BY_NAME) {
      const byName = schema[keyword];
      if (isObject(byName)) for (const one of Object.values(byName)) this.visit(one, base);
    }
  }

  private find(reference: Json, base: string): Schema {
    if (typeof reference !== "string") throw new BadSchema("a $ref must be a string.");
    const url = urlOf(reference, base);
    const [resource = "", pointer = ""] = url.split(/#(?=\/)/);
    let found: Json | undefined = this.byUrl.get(resource);
    for (const token of decoded(pointer).split("/").slice(1)) {
      const name = token.replaceAll("~1", "/").replaceAll("~0", "~");
      const holder = found as JsonObject | undefined;
      found = typeof holder === "object" && Object.hasOwn(Object(holder) as object, name) ? holder[name] : undefined;
    }
    if (!isSchema(found)) {
      const remedy = "Nothing is fetched: register that schema, and name it in this one's references.";
      throw new BadSchema(
        `the $ref ${quote(reference)} leads to no schema. ${reference[0] === "#" ? "" : remedy}`.trim(),
      );
    }
    this.visit(found, resource);
    return found;
  }
}

/** Under a URN, only a fragment can be relative, so other names are taken as they would be with no `$id`. */
function urlOf(reference: string, base: string): string {
  const usable = [base, ROOT_URL].find((one) => URL.canParse(reference, one));
  if (usable === undefined) throw new BadSchema(`${quote(reference)} is not a URI.`);
  return new URL(reference, usable).href.replace(/#$/, "");
}

function decoded(fragment: string): string {
  try {
    return decodeURIComponent(fragment);
  } catch {
    throw new BadSchema(`the $ref ${quote(`#${fragment}`)} is not a URI.`);
  }
}
