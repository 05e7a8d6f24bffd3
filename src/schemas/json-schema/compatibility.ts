// A reader's schema is compatible if it allows every value that the writer's does. That cannot be decided in general, so
// where these rules cannot show it, they report a problem.
import { quote } from "../../base/text.ts";
import { Comparison, problem, type Problem, within } from "../comparison.ts";
import { fieldOf, type Json, type JsonObject, stringify } from "../exact-json.ts";
import { isSchema, type Schema, type SchemaDocument } from "./document.ts";
import { byName, itemsOf, orAny, partsOf, schemasIn, typesOf, valuesOf } from "./keywords.ts";
import type { Patterns } from "./patterns.ts";

/** For each type, the limits that may only fall, those that may only rise, and what may only be kept or dropped. */
const KEYWORDS: Record<string, { lower?: string[]; upper?: string[]; same?: string[] }> = {
  any: { same: ["not", "if", "then", "else"] },
  string: { lower: ["minLength"], upper: ["maxLength"], same: ["pattern"] },
  array: {
    lower: ["minItems"],
    upper: ["maxItems"],
    same: ["uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"],
  },
  object: {
    lower: ["minProperties"],
    upper: ["maxProperties"],
    same: ["propertyNames", "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties"],
  },
};

export interface Side {
  document: SchemaDocument;
  patterns: Patterns;
}

export class JsonSchemaComparison extends Comparison<Schema> {
  private readonly rests = new Map<JsonObject, JsonObject>();

  constructor(
    private readonly reading: Side,
    private readonly writing: Side,
  ) {
    super();
  }

  protected problemsOf(reader: Schema, given: Schema): Problem[] {
    if (reader === true || given === false) return [];
    if (reader === false) return problem("the reader allows no value, and the writer does");
    const writer = given === true ? {} : given;
    // The reader's parts must each allow the value, and it is enough that one of the writer's parts shows that.
    const readerParts = partsOf(reader, this.reading.document);
    if (readerParts.length > 0 && this.rests.get(reader) !== reader)
      return [...readerParts, this.restOf(reader)].flatMap((part) => this.compare(part, given));

    const own = this.compareWithBranches(reader, writer);
    if (own.length === 0) return own;
    const byPart = partsOf(writer, this.writing.document).map((part) => this.compare(reader, part));
    return byPart.find((problems) => problems.length === 0) ?? byPart[0] ?? own;
  }

  /** The schema without its `$ref` and `allOf`. */
  private restOf(schema: JsonObject): JsonObject {
    const rest = this.rests.get(schema) ?? { ...schema, allOf: undefined };
    this.rests.set(schema, rest).set(rest, rest);
    return rest;
  }

  /** `oneOf` is taken as `anyOf`, as its users mean it. */
  private compareWithBranches(reader: JsonObject, writer: JsonObject): Problem[] {
    const own = [...this.compareKeywords(reader, writer), ...this.findBranch(reader, writer)];
    const branches = schemasIn(writer.anyOf ?? writer.oneOf);
    return own.length === 0 || branches.length === 0 ? own : branches.flatMap((one) => this.compare(reader, one));
  }

  private findBranch(reader: JsonObject, writer: JsonObject): Problem[] {
    const types = typesOf(writer);
    const byType = Array.isArray(writer.type) ? types.map((type) => ({ ...writer, type })) : [writer];
    return [reader.anyOf, reader.oneOf].flatMap((listed) => {
      const branches = schemasIn(listed);
      if (branches.length === 0) return [];
      return byType.flatMap((one) => {
        const byBranch = branches.map((branch) => this.compare(branch, one));
        if (byBranch.some((problems) => problems.length === 0)) return [];
        const deeper = byBranch.find((problems) => problems.every(({ path }) => path.length > 0));
        return deeper ?? problem("none of the reader's alternatives allows what the writer does");
      });
    });
  }

  private compareKeywords(reader: JsonObject, writer: JsonObject): Problem[] {
    const [allowed, written] = [typesOf(reader), typesOf(writer)];
    const refused = written.find(
      (type) => !allowed.includes(type) && !(type === "integer" && allowed.includes("number")),
    );
    if (refused) return problem(`the reader does not allow the type ${quote(refused)}`);
    const isNumeric = written.includes("number") || written.includes("integer");
    return [
      ...this.compareValues(reader, writer),
      ...["any", ...written].flatMap((type) => this.compareLimits(reader, writer, type)),
      ...(isNumeric ? compareNumbers(reader, writer) : []),
      ...(written.includes("array") ? this.compareItems(reader, writer) : []),
      ...(written.includes("object") ? this.compareProperties(reader, writer) : []),
    ];
  }

  private compareValues(reader: JsonObject, writer: JsonObject): Problem[] {
    const [allowed, written] = [reader, writer].map((schema) => valuesOf(schema)?.map((one) => this.textOf(one)));
    if (!allowed) return [];
    if (!written) return problem("the reader allows only some values, and the writer any");
    const known = new Set(allowed);
    const missing = written.find((text) => !known.has(text));
    return missing === undefined ? [] : problem(`the reader does not allow the value ${quote(missing)}`);
  }

  private compareLimits(reader: JsonObject, writer: JsonObject, type: string): Problem[] {
    const { lower = [], upper = [], same = [] } = KEYWORDS[type] ?? {};
    const limit = (schema: JsonObject, keyword: string, none: number): number => Number(schema[keyword] ?? none);
    const differs = (keyword: string): boolean =>
      reader[keyword] !== undefined &&
      !(keyword === "uniqueItems" && reader[keyword] === false) &&
      this.textOf(reader[keyword]) !== this.textOf(writer[keyword]);
    return [
      ...lower.filter((keyword) => limit(reader, keyword, 0) > limit(writer, keyword, 0)),
      ...upper.filter((keyword) => limit(reader, keyword, Infinity) < limit(writer, keyword, Infinity)),
      ...same.filter(differs),
    ].flatMap(stricter);
  }

  private compareItems(reader: JsonObject, writer: JsonObject): Problem[] {
    const [allowed, written] = [itemsOf(reader), itemsOf(writer)];
    return Array.from({ length: Math.max(allowed.first.length, written.first.length) + 1 }, (_, index) =>
      within("[]", this.compare(allowed.first[index] ?? allowed.rest, written.first[index] ?? written.rest)),
    ).flat();
  }

  private compareProperties(reader: JsonObject, writer: JsonObject): Problem[] {
    const [allowed, written] = [byName(reader.properties), byName(writer.properties)];
    const always = new Set(Array.isArray(writer.required) ? writer.required : []);
    const needed = (Array.isArray(reader.required) ? reader.required : []).filter((name) => typeof name === "string");
    this.budget.spend((always.size + needed.length) / 16);
    const hasDefault = (name: string): boolean => byName(fieldOf(allowed, name)).default !== undefined;
    const missing = needed
      .filter((name) => !always.has(name) && !hasDefault(name))
      .flatMap((name) => problem("the reader requires it and has no default, and the writer may leave it out", name));

    const named = [...new Set([...Object.keys(allowed), ...Object.keys(written)])].flatMap((name) => {
      const given = this.schemasFor(name, writer, this.writing);
      const problems = this.schemasFor(name, reader, this.reading).flatMap((one) => this.compareWithAny(one, given));
      const isOpen = !Object.hasOwn(written, name) && given[0] === true;
      return problems.length > 0 && isOpen ? problem(ADDED_TO_OPEN_OBJECT, name) : within(name, problems);
    });

    const [readerPatterns, writerPatterns] = [byName(reader.patternProperties), byName(writer.patternProperties)];
    const unnamed = [...new Set([...Object.keys(readerPatterns), ...Object.keys(writerPatterns), undefined])].flatMap(
      (pattern) => {
        const of = (own: JsonObject, schema: JsonObject): Schema =>
          orAny((pattern === undefined ? undefined : fieldOf(own, pattern)) ?? schema.additionalProperties);
        const problems = this.compare(of(readerPatterns, reader), of(writerPatterns, writer));
        return within(pattern ?? "additionalProperties", problems);
      },
    );
    return [...missing, ...named, ...unnamed];
  }

  private compareWithAny(reader: Schema, writers: Schema[]): Problem[] {
    const all = writers.map((writer) => this.compare(reader, writer));
    return all.find((problems) => problems.length === 0) ?? all[0] ?? [];
  }

  /** The subschemas that a property of this name must satisfy. */
  private schemasFor(name: string, schema: JsonObject, { patterns }: Side): Schema[] {
    const matching = Object.entries(byName(schema.patternProperties)).flatMap(([pattern, one]) =>
      patterns.matches(pattern, name, this.budget) ? [one] : [],
    );
    const found = [fieldOf(byName(schema.properties), name), ...matching].filter(isSchema);
    return found.length > 0 ? found : [orAny(schema.additionalProperties)];
  }

  private textOf(json: Json | undefined): string {
    const text = stringify(json, true);
    this.budget.spend(text.length / 64);
    return text;
  }
}

const ADDED_TO_OPEN_OBJECT =
  'the writer may put anything there, since it neither names the property nor has "additionalProperties": false';

function stricter(keyword: string): Problem[] {
  return problem(`the reader's ${keyword} refuses values that the writer allows`);
}

function compareNumbers(reader: JsonObject, writer: JsonObject): Problem[] {
  const isWithin = (inclusive: string, exclusive: string, sign: number): boolean => {
    const [allowed, written] = [
      boundOf(reader, inclusive, exclusive, sign),
      boundOf(writer, inclusive, exclusive, sign),
    ];
    return written.value < allowed.value || (written.value === allowed.value && (written.isOpen || !allowed.isOpen));
  };
  const writtenStep = writer.multipleOf ?? (typesOf(writer).includes("number") ? NaN : 1);
  const steps = Number(writtenStep) / Number(reader.multipleOf);
  return [
    ...(isWithin("maximum", "exclusiveMaximum", 1) ? [] : ["maximum"]),
    ...(isWithin("minimum", "exclusiveMinimum", -1) ? [] : ["minimum"]),
    ...(reader.multipleOf === undefined || Math.abs(steps - Math.round(steps)) < 1e-9 ? [] : ["multipleOf"]),
  ].flatMap(stricter);
}

/** An upper bound. With a `sign` of -1, a lower bound is negated to be one. In draft 4, the exclusive keyword is a flag. */
function boundOf(schema: JsonObject, inclusive: string, exclusive: string, sign: number) {
  const [closed = Infinity, open = Infinity] = [schema[inclusive], schema[exclusive]].map((one) =>
    typeof one === "number" ? sign * one : undefined,
  );
  return { value: Math.min(closed, open), isOpen: schema[exclusive] === true || (open <= closed && open < Infinity) };
}
