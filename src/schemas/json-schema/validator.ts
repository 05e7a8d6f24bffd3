// Validation by Ajv, within a budget. It is given a copy of the schema in which every subschema first spends from that.
import { Ajv, type AnySchema, type ErrorObject, type Options, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import draft04 from "ajv-draft-04";
import { messageOf } from "../../base/errors.ts";
import { escapeControls, quote } from "../../base/text.ts";
import { isObject, type Json, type JsonObject, scaledInteger, stringify } from "../exact-json.ts";
import { BadSchema, BadValue, Budget, OverBudget } from "../bounds.ts";
import type { Schema, SchemaDocument } from "./document.ts";
import type { Patterns } from "./patterns.ts";

const COST = "x-bucketlog-cost";
const CHARACTERS_PER_STEP = 16;
const MULTIPLE_STEPS = 20;
/** References are resolved already, so these have no more use. `$async` and `nullable` are Ajv's own. */
const LEFT_OUT = [
  ...["$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$dynamicRef", "$recursiveRef"],
  ...["definitions", "$defs", "default", "examples", "$async", "nullable"],
];
const DRAFTS: [RegExp, new (options: Options) => Pick<Ajv, keyof Ajv>][] = [
  [/draft-04/, draft04.default],
  [/2019-09/, Ajv2019],
  [/2020-12/, Ajv2020],
];

export class Validator {
  private budget = Budget.forPayload(0);
  private readonly validate: ValidateFunction;

  /** A schema that names no draft is of draft 7. As the later drafts say, `format` is not checked. */
  constructor(document: SchemaDocument, patterns: Patterns) {
    const { root } = document;
    const declared = isObject(root) && typeof root.$schema === "string" ? root.$schema : "";
    const Draft = DRAFTS.find(([name]) => name.test(declared))?.[1] ?? Ajv;
    const regExp = (pattern: string) => {
      patterns.compile(pattern);
      return { test: (text: string) => patterns.matches(pattern, text, this.budget), toString: () => pattern };
    };
    const ajv = new Draft({
      ...{ strict: false, logger: false, meta: false, validateSchema: false, validateFormats: false },
      ...{ inlineRefs: false, ownProperties: true, loopRequired: 20, loopEnum: 20 },
      code: { optimize: false, regExp: Object.assign(regExp, { code: "" }) },
    });
    const spend = (cost: number, data: Json): boolean => (this.budget.spend(cost + breadthOf(data)), true);
    ajv.addKeyword({ keyword: COST, before: "$comment", errors: false, validate: spend });
    // Ajv's own compares every pair.
    ajv.removeKeyword("uniqueItems").addKeyword({
      keyword: "uniqueItems",
      type: "array",
      error: { message: "must have no duplicate items" },
      errors: false,
      validate: (isWanted: boolean, items: Json[]) => !isWanted || this.areDistinct(items),
    });
    // Ajv's own divides doubles, by which 131189.89 is no multiple of 0.01.
    ajv.removeKeyword("multipleOf").addKeyword({
      keyword: "multipleOf",
      type: "number",
      schemaType: "number",
      error: { message: ({ schema }) => `must be a multiple of ${schema as number}` },
      errors: false,
      validate: (step: number, value: number) => (this.budget.spend(MULTIPLE_STEPS), isMultiple(value, step)),
    });
    try {
      this.validate = ajv.compile(withCosts(document) as AnySchema);
    } catch (error) {
      if (error instanceof BadSchema) throw error;
      throw new BadSchema(
        error instanceof RangeError ? "it is too large to compile." : escapeControls(messageOf(error)),
      );
    }
  }

  check(value: Json, budget: Budget): void {
    this.budget = budget;
    try {
      if (this.validate(value)) return;
    } catch (error) {
      throw error instanceof RangeError ? new OverBudget("its schema refers to itself without end.") : error;
    }
    throw asBadValue(this.validate.errors?.at(-1));
  }

  private areDistinct(items: Json[]): boolean {
    const texts = items.map((item) => stringify(item, true));
    for (const text of texts) this.budget.spend(text.length / 4);
    return new Set(texts).size === items.length;
  }
}

/** One schema, in which every `$ref` leads to one of its own definitions. */
function withCosts(document: SchemaDocument): JsonObject {
  const targets = new Map<Schema, string>();
  const referenceTo = (target: Schema): string => {
    if (!targets.has(target)) targets.set(target, `s${targets.size}`);
    return `#/definitions/${targets.get(target)}`;
  };
  const copy = (json: Json): Json => {
    if (Array.isArray(json)) return json.map(copy);
    if (!isObject(json)) return json;
    const isSubschema = document.subschemas.has(json);
    const kept = Object.entries(json).filter(([name]) => !isSubschema || !LEFT_OUT.includes(name));
    const copied = Object.fromEntries(kept.map(([name, value = null]) => [name, copy(value)]));
    if (!isSubschema) return copied;
    const target = document.targetOf(json);
    return { ...copied, [COST]: costOf(json), ...(target !== undefined && { $ref: referenceTo(target) }) };
  };
  const definitions: JsonObject = {};
  const $ref = referenceTo(document.root);
  for (const [target, name] of targets) definitions[name] = copy(target);
  return { $ref, definitions };
}

/** The work that a subschema takes by itself, whatever the value. */
function costOf(schema: JsonObject): number {
  const compared = [schema.enum, schema.const, schema.required, schema.dependencies, schema.dependentRequired];
  const listed = [schema.properties, schema.dependentSchemas, schema.allOf, schema.anyOf, schema.oneOf];
  const comparedLength = stringify(compared.filter((one) => one !== undefined)).length;
  return (
    1 + (comparedLength / 4 + listed.reduce<number>((count, one) => count + breadthOf(one), 0)) / CHARACTERS_PER_STEP
  );
}

/** By their decimal digits. */
function isMultiple(value: number, step: number): boolean {
  const [digits = "", exponent] = step.toExponential().split("e");
  const scale = digits.replace(/^-?\d\.?/, "").length - Number(exponent);
  const [scaled, unit] = [scaledInteger(`${value}`, scale), scaledInteger(`${step}`, scale)];
  return scaled !== undefined && !!unit && scaled % unit === 0n;
}

function breadthOf(json: Json | undefined): number {
  if (typeof json === "string") return json.length / CHARACTERS_PER_STEP;
  if (Array.isArray(json)) return json.length;
  return isObject(json) ? Object.keys(json).length : 0;
}

function asBadValue({
  instancePath = "",
  message = "is not allowed",
  params = {},
}: Partial<ErrorObject> = {}): BadValue {
  const extra: unknown = params.additionalProperty ?? params.unevaluatedProperty;
  const where = instancePath === "" ? "" : `at ${quote(instancePath.slice(1).replaceAll("/", "."))}, `;
  return new BadValue(`${where}it ${message}${typeof extra === "string" ? `, and has ${quote(extra)}` : ""}.`);
}
