import { isUtf8 } from "node:buffer";
import { undecodable } from "./errors.ts";
import { type Described, DESCRIPTORS, NULL, type TypeName, type Value } from "./types.ts";

const DESCRIBED = 0x00;
const MAX_DEPTH = 32;
/** In one frame or message. Some values take no bytes, so the size alone would not bound them. */
const MAX_VALUES = 100_000;

const BY_CODE = new Map<bigint, Described>(
  Object.entries(DESCRIPTORS).map(([name, code]) => [BigInt(code), name as Described]),
);

/** Decodes values one after another. It throws `amqp:decode-error` for anything malformed. */
export class ValueReader {
  private count = 0;

  constructor(
    private readonly bytes: Buffer,
    public position = 0,
  ) {}

  get isAtEnd(): boolean {
    return this.position >= this.bytes.length;
  }

  read(depth = 0): Value {
    const code = this.unsigned(1);
    if (code !== DESCRIBED) return this.readAs(code, depth);
    const descriptor = descriptorOf(this.read(deeper(depth)));
    const { type, value, descriptor: inner } = this.read(deeper(depth));
    return { type, value, descriptor, isDescribedTwice: inner !== undefined } as Value;
  }

  /** An array's items share one code, and any descriptors before it. */
  private readItemCode(depth: number): number {
    for (;;) {
      const code = this.unsigned(1);
      if (code !== DESCRIBED) return code;
      this.read(depth);
    }
  }

  private readAs(code: number, depth: number): Value {
    const { bytes } = this;
    if (++this.count > MAX_VALUES) throw undecodable(`there are more than ${MAX_VALUES} values`);
    // prettier-ignore
    switch (code) {
      case 0x40: return NULL;
      case 0x41: return { type: "boolean", value: true };
      case 0x42: return { type: "boolean", value: false };
      case 0x56: return { type: "boolean", value: this.unsigned(1) !== 0 };
      case 0x50: return { type: "ubyte", value: this.unsigned(1) };
      case 0x60: return { type: "ushort", value: this.unsigned(2) };
      case 0x43: return { type: "uint", value: 0 };
      case 0x52: return { type: "uint", value: this.unsigned(1) };
      case 0x70: return { type: "uint", value: this.unsigned(4) };
      case 0x44: return { type: "ulong", value: 0n };
      case 0x53: return { type: "ulong", value: BigInt(this.unsigned(1)) };
      case 0x80: return { type: "ulong", value: bytes.readBigUInt64BE(this.skip(8)) };
      case 0x51: return { type: "byte", value: bytes.readInt8(this.skip(1)) };
      case 0x61: return { type: "short", value: bytes.readInt16BE(this.skip(2)) };
      case 0x54: return { type: "int", value: bytes.readInt8(this.skip(1)) };
      case 0x71: return { type: "int", value: bytes.readInt32BE(this.skip(4)) };
      case 0x55: return { type: "long", value: BigInt(bytes.readInt8(this.skip(1))) };
      case 0x81: return { type: "long", value: bytes.readBigInt64BE(this.skip(8)) };
      case 0x72: return { type: "float", value: bytes.readFloatBE(this.skip(4)) };
      case 0x82: return { type: "double", value: bytes.readDoubleBE(this.skip(8)) };
      case 0x73: return { type: "char", value: this.codePoint() };
      case 0x83: return { type: "timestamp", value: bytes.readBigInt64BE(this.skip(8)) };
      case 0x74: return { type: "decimal32", value: this.take(4) };
      case 0x84: return { type: "decimal64", value: this.take(8) };
      case 0x94: return { type: "decimal128", value: this.take(16) };
      case 0x98: return { type: "uuid", value: this.take(16) };
      case 0xa0: case 0xb0: return { type: "binary", value: this.take(this.unsigned(widthOf(code))) };
      case 0xa1: case 0xb1: return { type: "string", value: this.text(code) };
      case 0xa3: case 0xb3: return { type: "symbol", value: this.text(code) };
      case 0x45: return { type: "list", value: [] };
      case 0xc0: case 0xd0: return { type: "list", value: this.items(code, depth, "list") };
      case 0xc1: case 0xd1: return { type: "map", value: this.items(code, depth, "map") };
      case 0xe0: case 0xf0: return { type: "array", value: this.items(code, depth, "array") };
      default: throw undecodable(`there is no type with the code ${code}`);
    }
  }

  private items(code: number, depth: number, type: "list" | "map" | "array"): Value[] {
    const itemDepth = deeper(depth);
    const sizeBytes = this.unsigned(widthOf(code));
    const end = this.position + sizeBytes;
    const count = this.unsigned(widthOf(code));
    const itemCode = type === "array" && this.position < end ? this.readItemCode(itemDepth) : undefined;
    const items: Value[] = [];
    while (items.length < count)
      items.push(itemCode === undefined ? this.read(itemDepth) : this.readAs(itemCode, itemDepth));
    if (this.position !== end || (type === "map" && count % 2 === 1))
      throw undecodable(`a ${type}'s size or count is wrong`);
    return items;
  }

  private text(code: number): string {
    const bytes = this.take(this.unsigned(widthOf(code)));
    if (!isUtf8(bytes)) throw undecodable("a string is not UTF-8");
    return bytes.toString();
  }

  private codePoint(): number {
    const value = this.unsigned(4);
    if (value > 0x10ffff) throw undecodable("a character is not in Unicode");
    return value;
  }

  private unsigned(sizeBytes: number): number {
    return this.bytes.readUIntBE(this.skip(sizeBytes), sizeBytes);
  }

  private take(sizeBytes: number): Buffer {
    return this.bytes.subarray(this.skip(sizeBytes), this.position);
  }

  private skip(sizeBytes: number): number {
    if (this.position + sizeBytes > this.bytes.length) throw undecodable("they end too soon");
    return (this.position += sizeBytes) - sizeBytes;
  }
}

function deeper(depth: number): number {
  if (depth >= MAX_DEPTH) throw undecodable(`values are nested more than ${MAX_DEPTH} deep`);
  return depth + 1;
}

/** Of the size and the count of a value whose length varies. */
function widthOf(code: number): 1 | 4 {
  return code & 0x10 ? 4 : 1;
}

function descriptorOf(given: Value): Described | "unknown" {
  if (given.type === "ulong") return BY_CODE.get(given.value) ?? "unknown";
  const name = given.type === "symbol" ? /^amqp:([\w-]+):/.exec(given.value)?.[1] : undefined;
  return name !== undefined && Object.hasOwn(DESCRIPTORS, name) ? (name as Described) : "unknown";
}

type ValueOf<Type extends TypeName> = (Value & { type: Type })["value"];

/** The fields of a described list, by their positions. A field that is null or left out is undefined. */
export class Fields {
  readonly descriptor: Value["descriptor"];
  private readonly items: readonly Value[];

  constructor(list: Value) {
    if (list.type !== "list") throw undecodable(`${list.descriptor ?? "a frame's body"} is not a list`);
    [this.descriptor, this.items] = [list.descriptor, list.value];
  }

  any(index: number): Value | undefined {
    const item = this.items[index];
    return item?.type === "null" ? undefined : item;
  }

  optional<Type extends TypeName>(index: number, type: Type): ValueOf<Type> | undefined {
    const item = this.any(index);
    if (item && item.type !== type) throw undecodable(`field ${index} of ${this.descriptor} must be a ${type}`);
    return item?.value as ValueOf<Type> | undefined;
  }

  required<Type extends TypeName>(index: number, type: Type): ValueOf<Type> {
    const value = this.optional(index, type);
    if (value === undefined) throw undecodable(`${this.descriptor} lacks its field ${index}`);
    return value;
  }

  fields(index: number): Fields | undefined {
    const item = this.any(index);
    return item && new Fields(item);
  }

  /** For a field that may hold one symbol or several. */
  symbols(index: number): string[] {
    const item = this.any(index);
    const items = item?.type === "array" || item?.type === "list" ? item.value : item ? [item] : [];
    return items.flatMap((one) => (one.type === "symbol" ? [one.value] : []));
  }
}
