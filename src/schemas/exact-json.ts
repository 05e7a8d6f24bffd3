// JSON whose numbers keep all their digits.
import { isUtf8 } from "node:buffer";
import { JsonError, JsonScanner } from "../base/json-scanner.ts";
import { BadSchema, BadValue } from "./bounds.ts";

/** A double keeps any 15 digits. */
const MAX_PLAIN_LENGTH = 15;

/** A number with more digits than that, or an exponent. */
export class ExactNumber {
  constructor(readonly text: string) {}
}

export type Json = null | boolean | number | ExactNumber | string | Json[] | JsonObject;
export interface JsonObject {
  [name: string]: Json | undefined;
}

const exactNumber = (text: string): number | ExactNumber =>
  text.length <= MAX_PLAIN_LENGTH && !/e/i.test(text) ? Number(text) : new ExactNumber(text);

/** `numberOf` converts each number's text. */
export function parseValue(bytes: Buffer, numberOf: (text: string) => unknown = exactNumber): Json {
  if (!isUtf8(bytes)) throw new BadValue("it is not valid UTF-8.");
  try {
    return new JsonScanner(bytes, () => false, numberOf).parse() as Json;
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    throw new BadValue(`it cannot be read as JSON: at byte ${error.position + 1}, ${error.message}.`);
  }
}

export function parseSchemaText(text: string, numberOf?: (text: string) => unknown): Json {
  try {
    return parseValue(Buffer.from(text), numberOf);
  } catch (error) {
    throw error instanceof BadValue ? new BadSchema(error.message) : error;
  }
}

export function isObject(json: unknown): json is JsonObject {
  return typeof json === "object" && json !== null && !Array.isArray(json) && !(json instanceof ExactNumber);
}

/** Unlike `object[name]`, it finds nothing that is inherited, such as "constructor". */
export function fieldOf(object: JsonObject, name: string): Json | undefined {
  return Object.hasOwn(object, name) ? object[name] : undefined;
}

export function numberTextOf(json: Json | undefined): string | undefined {
  if (json instanceof ExactNumber) return json.text;
  return typeof json === "number" ? String(json) : undefined;
}

/** The number times ten to the power of `scale`. Undefined unless that is whole, and has a reasonable exponent. */
export function scaledInteger(text: string, scale = 0): bigint | undefined {
  const [, sign, whole, fraction = "", exponent = "0"] =
    /^([+-]?)(\d{1,1000})(?:\.(\d{1,1000}))?(?:e([+-]?\d{1,3}))?$/i.exec(text) ?? [];
  if (whole === undefined) return undefined;
  const digits = BigInt(`${sign}${whole}${fraction}`);
  const shift = scale + Number(exponent) - fraction.length;
  const factor = 10n ** BigInt(Math.abs(shift));
  if (shift >= 0) return digits * factor;
  return digits % factor === 0n ? digits / factor : undefined;
}

/** With `sorted`, objects that are equal give the same text. */
export function stringify(json: Json | undefined, sorted = false): string {
  if (json instanceof ExactNumber) return json.text;
  if (Array.isArray(json)) return `[${json.map((one) => stringify(one, sorted)).join()}]`;
  if (!isObject(json)) return JSON.stringify(json ?? null);
  const names = sorted ? Object.keys(json).sort() : Object.keys(json);
  return `{${names.map((name) => `${JSON.stringify(name)}:${stringify(json[name], sorted)}`).join()}}`;
}
