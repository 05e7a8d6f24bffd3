import { DAY_MS } from "../../base/sizes.ts";
import { quote } from "../../base/text.ts";
import { fieldOf, isObject, type Json, type JsonObject, numberTextOf, scaledInteger } from "../exact-json.ts";
import { BadValue, type Budget, checkValueDepth, OverBudget } from "../bounds.ts";
import { decimalBytes } from "./decimals.ts";
import {
  type AvroType,
  type AvroValue,
  Branch,
  type Decimal,
  nameOf,
  type RecordType,
  type UnionType,
  withoutNamespace,
} from "./types.ts";

const NOT_FINITE = ["NaN", "Infinity", "-Infinity"];
const FRACTION_DIGITS: Record<string, number> = { millis: 3, micros: 6, nanos: 9 };
const TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)(\.\d{1,9})?(Z|[+-]\d\d:\d\d)?$/;

/** Turns JSON into values of Avro's types. A field's default has bytes as Avro spells them, and other JSON has base64. */
export class JsonReader {
  constructor(
    private readonly budget: Budget,
    private readonly isDefault = false,
  ) {}

  read(type: AvroType, json: Json, depth = 0): AvroValue {
    this.budget.spend();
    switch (type.kind) {
      case "null":
        return json === null ? null : expected("null");
      case "boolean":
        return typeof json === "boolean" ? json : expected("true or false");
      case "int":
      case "long":
        return integerOf(json, type.kind === "int" ? 32 : 64, type.logicalType);
      case "float":
      case "double":
        return floatOf(json, type.kind);
      case "string":
        return typeof json === "string" ? wellFormed(json) : expected("a string");
      case "bytes":
        return this.bytes(json, type.decimal);
      case "fixed": {
        const bytes = this.bytes(json, type.decimal, type.size);
        return bytes.length === type.size ? bytes : expected(`${type.size} bytes`);
      }
      case "enum":
        return type.symbols.has(json as string) ? (json as string) : expected(`a symbol of ${quote(type.name)}`);
      case "union":
        return this.union(type, json, depth);
      case "array":
        if (!Array.isArray(json)) expected("an array");
        return json.map((element, index) => this.child(index, type.element, element, depth));
      case "map":
        if (!isObject(json)) expected("an object");
        return new Map(
          Object.keys(json).map((key) => [wellFormed(key), this.child(key, type.element, json[key] as Json, depth)]),
        );
      case "record":
        return isObject(json) ? this.record(type, json, depth) : expected("an object");
    }
  }

  /** A field that is left out has its default, or else is null if it may be. */
  private record({ name: recordName, fields }: RecordType, json: JsonObject, depth: number): AvroValue[] {
    this.budget.spend(fields.length);
    const names = Object.keys(json);
    if (!this.isDefault && fields.filter(({ name }) => Object.hasOwn(json, name)).length < names.length) {
      const known = new Set(fields.map(({ name }) => name));
      throw new BadValue(`${quote(names.find((name) => !known.has(name)) ?? "")} is no field of ${quote(recordName)}.`);
    }
    return fields.map(({ name, type, fallback }) => {
      const given = fieldOf(json, name);
      if (given !== undefined) return this.child(name, type, given, depth);
      if (fallback !== undefined) return fallback;
      if (type.kind === "union" && type.branches.some(({ kind }) => kind === "null")) return null;
      throw new BadValue(`the field ${quote(name)} is missing.`);
    });
  }

  /** Takes Avro's own form, which is an object with the branch's name, and also the first branch that a plain value fits. */
  private union({ branches, isSimple }: UnionType, json: Json, depth: number): AvroValue {
    this.budget.spend(branches.length);
    const attempts = [...branches.keys()]
      .filter((index) => (branches[index]?.kind === "null") === (json === null))
      .map((index): [number, Json] => [index, json]);
    const [entry, ...others] = isObject(json) && !this.isDefault ? Object.entries(json) : [];
    const isNamed = (branch: AvroType): boolean =>
      [nameOf(branch), withoutNamespace(nameOf(branch))].includes(entry?.[0] ?? "");
    const exact = branches.findIndex((branch) => nameOf(branch) === entry?.[0]);
    const named = exact === -1 ? branches.findIndex(isNamed) : exact;
    // The form that records are read in goes first, so that what was read can be written again unchanged.
    if (named !== -1 && others.length === 0) attempts[isSimple ? "push" : "unshift"]([named, entry?.[1] ?? null]);

    let firstProblem: BadValue | undefined;
    for (const [index, given] of attempts) {
      try {
        const value = this.read(branches[index] as AvroType, given, depth);
        return isSimple || value === null ? value : new Branch(index, value);
      } catch (error) {
        if (!(error instanceof BadValue) || error instanceof OverBudget) throw error;
        this.budget.spend(20);
        firstProblem ??= error;
      }
    }
    if (firstProblem && (isSimple || named !== -1)) throw firstProblem;
    return expected(`one of ${quote(branches.map(nameOf).join(", "))}`);
  }

  private child(step: string | number, type: AvroType, json: Json, depth: number): AvroValue {
    checkValueDepth(depth + 1);
    try {
      return this.read(type, json, depth + 1);
    } catch (error) {
      return BadValue.within(step, error);
    }
  }

  private bytes(json: Json, decimal: Decimal | undefined, size?: number): Buffer {
    if (this.isDefault) return typeof json === "string" ? Buffer.from(json, "latin1") : expected("a string");
    if (decimal) {
      const unscaled = scaledInteger(typeof json === "string" ? json : (numberTextOf(json) ?? ""), decimal.scale);
      return decimalBytes(unscaled ?? expected(`a number with at most ${decimal.scale} decimal places`), decimal, size);
    }
    const bytes = Buffer.from(typeof json === "string" ? json : "", "base64");
    return bytes.toString("base64") === json ? bytes : expected("a base64 string");
  }
}

function integerOf(json: Json, bits: number, logicalType = ""): number | bigint {
  if (typeof json === "number" && (json | 0) === json) return json;
  const [isDate, isTimestamp] = [logicalType === "date", logicalType.includes("timestamp-")];
  const fromText = isDate ? daysOf : isTimestamp ? timestampOf : undefined;
  const value = typeof json === "string" ? fromText?.(json, logicalType) : scaledInteger(numberTextOf(json) ?? "");
  if (value !== undefined && BigInt.asIntN(bits, value) === value) return value;
  const example = isDate ? "2026-01-31" : `2026-01-31T09:00:00${logicalType.startsWith("local-") ? "" : "Z"}`;
  return expected(`a whole number of ${bits} bits${fromText ? `, or text such as ${example}` : ""}`);
}

function daysOf(text: string): bigint | undefined {
  // eslint-disable-next-line no-restricted-globals -- this does not read the clock
  const date = new Date(/^\d{4}-\d\d-\d\d$/.test(text) ? text : NaN);
  // The 30th of February would otherwise be taken as a day in March.
  return date.getUTCDate() === Number(text.slice(-2)) ? BigInt(date.getTime() / DAY_MS) : undefined;
}

/** A local timestamp has no zone, and any other needs one. */
function timestampOf(text: string, logicalType: string): bigint | undefined {
  const [, day = "", time, fraction = "", zone] = TIME.exec(text) ?? [];
  const digits = FRACTION_DIGITS[logicalType.slice(logicalType.lastIndexOf("-") + 1)];
  if (!digits || daysOf(day) === undefined || logicalType.startsWith("local-") === (zone !== undefined))
    return undefined;
  // eslint-disable-next-line no-restricted-globals -- this does not read the clock
  const seconds = scaledInteger(`${Date.parse(`${day}T${time}${zone ?? "Z"}`) / 1000}`, digits);
  const rest = scaledInteger(`0${fraction}`, digits);
  return seconds === undefined || rest === undefined ? undefined : seconds + rest;
}

function floatOf(json: Json, kind: string): number {
  if (NOT_FINITE.includes(json as string)) return Number(json);
  const value = typeof json === "number" ? json : Number(numberTextOf(json));
  return Number.isFinite(kind === "float" ? Math.fround(value) : value) ? value : expected(`a ${kind}`);
}

function wellFormed(text: string): string {
  return /\p{Surrogate}/u.test(text) ? expected("text, and has half of a surrogate pair") : text;
}

function expected(what: string): never {
  throw new BadValue(`it must be ${what}.`);
}
