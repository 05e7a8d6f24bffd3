import { NO_BYTES } from "../../base/envelope.ts";
import { describeProblems } from "../comparison.ts";
import { isObject, type Json, parseSchemaText, parseValue, stringify } from "../exact-json.ts";
import { BadValue, Budget } from "../bounds.ts";
import type { Codec, Dependency, ParsedSchema } from "../format.ts";
import { columnBudget, type Shape } from "../shape.ts";
import { shapeOf } from "./avro-shape.ts";
import { AvroComparison } from "./compatibility.ts";
import { AvroDecoder } from "./decode.ts";
import { AvroEncoder } from "./encode.ts";
import { JsonReader } from "./from-json.ts";
import { AvroParser } from "./parse.ts";
import { avroToJson } from "./to-json.ts";
import type { AvroType, AvroValue } from "./types.ts";

export class AvroSchema implements ParsedSchema, Codec {
  readonly canonical: string;
  private readonly type: AvroType;

  constructor(text: string, dependencies: readonly Dependency[] = []) {
    const parser = new AvroParser();
    for (const one of new Set(dependencies.map((dependency) => dependency.text))) parser.parse(parseSchemaText(one));
    const json = parseSchemaText(text);
    this.type = parser.parse(json);
    this.canonical = stringify(withShortTypes(json), true);
  }

  problemsReading(writer: AvroSchema): string[] {
    return describeProblems(new AvroComparison().compare(this.type, writer.type));
  }

  open(payload: Buffer): { codec: Codec; payload: Buffer } {
    return { codec: this, payload };
  }

  select(): { codec: Codec; prefix: Buffer } {
    return { codec: this, prefix: NO_BYTES };
  }

  check(payload: Buffer): number {
    const budget = Budget.forPayload(payload.length);
    this.decode(payload, budget);
    return budget.spent;
  }

  /** Confluent's serializers write a schema of plain bytes with no length. */
  decode(payload: Buffer, budget = Budget.forPayload(payload.length)): AvroValue {
    if (this.isPlainBytes) return payload;
    const decoder = new AvroDecoder(payload, budget);
    const value = decoder.read(this.type);
    if (!decoder.isAtEnd) throw new BadValue("bytes are left over after its last field.");
    return value;
  }

  toJson(payload: Buffer): string {
    return avroToJson(this.type, this.decode(payload));
  }

  fromJson(json: Buffer): Buffer {
    const value = new JsonReader(Budget.forPayload(json.length)).read(this.type, parseValue(json));
    if (this.isPlainBytes) return value as Buffer;
    return new AvroEncoder(Budget.forPayload(json.length)).write(this.type, value).written;
  }

  shape(): Shape {
    return shapeOf(this.type, columnBudget());
  }

  private get isPlainBytes(): boolean {
    return this.type.kind === "bytes" && this.type.logicalType === undefined;
  }
}

/** `{"type":"string"}` means just what `"string"` does. */
function withShortTypes(json: Json): Json {
  if (Array.isArray(json)) return json.map(withShortTypes);
  if (!isObject(json)) return json;
  const entries = Object.entries(json);
  if (entries.length === 1 && typeof json.type === "string") return json.type;
  const holdsTypes = (name: string): boolean => ["type", "items", "values", "fields"].includes(name);
  return Object.fromEntries(
    entries.map(([name, value = null]) => [name, holdsTypes(name) ? withShortTypes(value) : value]),
  );
}
