import { NO_BYTES } from "../../base/envelope.ts";
import { describeProblems } from "../comparison.ts";
import { type Json, parseSchemaText, parseValue, stringify } from "../exact-json.ts";
import { Budget } from "../bounds.ts";
import type { Codec, Dependency, ParsedSchema } from "../format.ts";
import { columnBudget, type Shape } from "../shape.ts";
import { JsonSchemaComparison } from "./compatibility.ts";
import { SchemaDocument } from "./document.ts";
import { shapeOf } from "./json-shape.ts";
import { Patterns } from "./patterns.ts";
import { Validator } from "./validator.ts";

/** A payload is stored and returned as it was written, so its numbers keep their digits. Their limits are checked as doubles. */
export class JsonSchema implements ParsedSchema, Codec {
  readonly canonical: string;
  readonly document: SchemaDocument;
  readonly patterns = new Patterns();
  private validator: Validator | undefined;

  constructor(text: string, dependencies: readonly Dependency[] = []) {
    this.document = new SchemaDocument(text, dependencies);
    this.canonical = stringify(parseSchemaText(text), true);
  }

  compile(): Validator {
    return (this.validator ??= new Validator(this.document, this.patterns));
  }

  problemsReading(other: JsonSchema): string[] {
    return describeProblems(new JsonSchemaComparison(this, other).compare(this.document.root, other.document.root));
  }

  open(payload: Buffer): { codec: Codec; payload: Buffer } {
    return { codec: this, payload };
  }

  select(): { codec: Codec; prefix: Buffer } {
    return { codec: this, prefix: NO_BYTES };
  }

  check(payload: Buffer): number {
    const budget = Budget.forPayload(payload.length);
    this.compile().check(parseValue(payload, Number), budget);
    return budget.spent + payload.length / 8;
  }

  decode(payload: Buffer): Json {
    return parseValue(payload);
  }

  /** Line breaks can only be between its tokens, and would break a format that has one record on each line. */
  toJson(payload: Buffer): string {
    parseValue(payload, Number);
    return payload.toString().replaceAll(/[\r\n]/g, "");
  }

  fromJson(json: Buffer): Buffer {
    this.check(json);
    return json;
  }

  shape(): Shape {
    return shapeOf(this.document.root, this.document, columnBudget());
  }
}
