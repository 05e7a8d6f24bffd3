// Schemas, by the Avro 1.12 specification.
import { quote } from "../../base/text.ts";
import { isObject, type Json, type JsonObject, stringify } from "../exact-json.ts";
import { BadSchema, BadValue, Budget } from "../bounds.ts";
import { JsonReader } from "./from-json.ts";
import {
  type AvroField,
  type AvroType,
  type Decimal,
  type Named,
  nameOf,
  PRIMITIVES,
  type RecordType,
  withoutNamespace,
} from "./types.ts";

const NAME = /^[\p{L}_][\p{L}\p{N}_]*$/u;
const MAX_PRECISION = 1000;
const MAX_DEFAULT_VALUES = 200_000;

/** Parses schemas in turn. Each may use the names that earlier ones have defined. */
export class AvroParser {
  private readonly named = new Map<string, AvroType>();
  private readonly defaults: { field: AvroField; json: Json; where: string }[] = [];
  private readonly budget = new Budget(MAX_DEFAULT_VALUES, () => new BadSchema("its defaults are too large."));

  parse(json: Json): AvroType {
    const type = this.type(json, "");
    // A default may be of a record whose fields come after it.
    for (const { field, json: given, where } of this.defaults.splice(0)) {
      try {
        field.fallback = new JsonReader(this.budget, true).read(field.type, given);
      } catch (error) {
        if (error instanceof BadValue) throw new BadSchema(`the default of ${where} is wrong: ${error.reason}`);
        throw error;
      }
    }
    return type;
  }

  private type(json: Json | undefined, namespace: string): AvroType {
    if (Array.isArray(json)) return this.union(json, namespace);
    const definition = isObject(json) ? json : { type: json };
    const { type } = definition;
    if (typeof type !== "string")
      throw new BadSchema(`${quote(stringify(json))} is not a type. Give a name, a union, or an object with a "type".`);
    const primitive = PRIMITIVES.find((kind) => kind === type);
    if (primitive) {
      const logicalType = typeof definition.logicalType === "string" ? definition.logicalType : undefined;
      return { kind: primitive, logicalType, decimal: primitive === "bytes" ? decimalOf(definition) : undefined };
    }
    if (isObject(json)) {
      if (type === "array") return { kind: type, element: this.type(needed(json, "items"), namespace) };
      if (type === "map") return { kind: type, element: this.type(needed(json, "values"), namespace) };
      if (type === "record" || type === "error") return this.record(json, namespace);
      if (type === "enum") return this.enumeration(json, namespace);
      if (type === "fixed") return this.fixed(json, namespace);
    }
    const known = this.named.get(fullName(type, namespace)) ?? this.named.get(type);
    if (known) return known;
    throw new BadSchema(`the type ${quote(type)} is not defined. Define it before it is used, or add a reference.`);
  }

  private union(json: Json[], namespace: string): AvroType {
    const branches = json.map((one) => this.type(one, namespace));
    if (branches.some(({ kind }) => kind === "union")) throw new BadSchema("a union holds another union.");
    requireDistinct(branches.map(nameOf), "a union has the type");
    return { kind: "union", branches, isSimple: branches.filter(({ kind }) => kind !== "null").length <= 1 };
  }

  private record(json: JsonObject, enclosing: string): AvroType {
    const record: RecordType = this.define({ kind: "record", ...namedBy(json, enclosing), fields: [] });
    for (const one of listIn(json, "fields")) {
      if (!isObject(one)) throw new BadSchema(`a field of ${quote(record.name)} is not an object.`);
      const name = checkedName(needed(one, "name"));
      const type = this.type(needed(one, "type"), namespaceOf(record.name));
      const field = { name, aliases: aliasesIn(one), type };
      record.fields.push(field);
      if (one.default !== undefined)
        this.defaults.push({ field, json: one.default, where: quote(`${record.name}.${name}`) });
    }
    requireDistinct(
      record.fields.map(({ name }) => name),
      `${quote(record.name)} has the field`,
    );
    return record;
  }

  private enumeration(json: JsonObject, enclosing: string): AvroType {
    const named = namedBy(json, enclosing);
    const bySerial = listIn(json, "symbols").map(checkedName);
    requireDistinct(bySerial, `${quote(named.name)} has the symbol`);
    const hasDefault = json.default !== undefined;
    if (hasDefault && !bySerial.includes(json.default as string))
      throw new BadSchema(`the default of ${quote(named.name)} is not one of its symbols.`);
    const symbols = new Map(bySerial.map((symbol, index) => [symbol, index]));
    return this.define({ kind: "enum", ...named, symbols, bySerial, hasDefault });
  }

  private fixed(json: JsonObject, enclosing: string): AvroType {
    const [named, size] = [namedBy(json, enclosing), needed(json, "size")];
    if (typeof size !== "number" || !Number.isInteger(size) || size < 0 || size >= 2 ** 31)
      throw new BadSchema(`the size of ${quote(named.name)} must be a whole number of bytes.`);
    const decimal = decimalOf(json);
    const fits = decimal !== undefined && decimal.precision <= Math.floor((8 * size - 1) * Math.log10(2));
    return this.define({ kind: "fixed", ...named, size, decimal: fits && size <= MAX_PRECISION ? decimal : undefined });
  }

  private define<Type extends AvroType & Named>(type: Type): Type {
    if (this.named.has(type.name) || PRIMITIVES.some((kind) => kind === type.name))
      throw new BadSchema(`the type ${quote(type.name)} is defined twice.`);
    this.named.set(type.name, type);
    return type;
  }
}

/** As the specification says, a logical type that is not valid is ignored. */
function decimalOf({ logicalType, precision, scale = 0 }: JsonObject): Decimal | undefined {
  if (logicalType !== "decimal" || typeof precision !== "number" || typeof scale !== "number") return undefined;
  const areWhole = Number.isInteger(precision) && Number.isInteger(scale);
  const areInRange = precision >= Math.max(1, scale) && precision <= MAX_PRECISION && scale >= 0;
  return areWhole && areInRange ? { precision, scale } : undefined;
}

function namedBy(json: JsonObject, enclosing: string): Named {
  const given = needed(json, "name");
  if (typeof given !== "string") throw new BadSchema("a type's name must be a string.");
  checkedName(withoutNamespace(given));
  const name = fullName(given, typeof json.namespace === "string" ? json.namespace : enclosing);
  return { name, aliases: aliasesIn(json).map((alias) => fullName(alias, namespaceOf(name))) };
}

function fullName(name: string, namespace: string): string {
  return name.includes(".") || namespace === "" ? name.replace(/^\./, "") : `${namespace}.${name}`;
}

function namespaceOf(name: string): string {
  return name.slice(0, Math.max(0, name.lastIndexOf(".")));
}

function aliasesIn(json: JsonObject): string[] {
  const aliases = json.aliases === undefined ? [] : listIn(json, "aliases");
  if (aliases.every((alias) => typeof alias === "string")) return aliases;
  throw new BadSchema("aliases must be strings.");
}

function checkedName(name: Json): string {
  if (typeof name === "string" && NAME.test(name)) return name;
  const text = typeof name === "string" ? name : stringify(name);
  throw new BadSchema(`${quote(text)} is not a name. Use letters, digits and "_", and begin with no digit.`);
}

function needed(json: JsonObject, attribute: string): Json {
  const value = json[attribute];
  if (value !== undefined) return value;
  throw new BadSchema(`${quote(stringify(json))} has no "${attribute}".`);
}

function listIn(json: JsonObject, attribute: string): Json[] {
  const value = needed(json, attribute);
  if (Array.isArray(value)) return value;
  throw new BadSchema(`"${attribute}" must be an array.`);
}

function requireDistinct(names: readonly string[], what: string): void {
  const seen = new Set<string>();
  const repeated = names.find((name) => seen.size === seen.add(name).size);
  if (repeated !== undefined) throw new BadSchema(`${what} ${quote(repeated)} twice.`);
}
