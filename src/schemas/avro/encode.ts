import { MIB } from "../../base/sizes.ts";
import { type Budget, OverBudget } from "../bounds.ts";
import { type AvroType, type AvroValue, branchOf } from "./types.ts";

/** Defaults can make a value far larger than its JSON. No topic takes a larger record over HTTP. */
const MAX_BYTES = 16 * MIB;

/** Writes Avro's binary encoding of values that are known to fit their types. */
export class AvroEncoder {
  private bytes = Buffer.allocUnsafe(256);
  private position = 0;

  constructor(private readonly budget?: Budget) {}

  get written(): Buffer {
    return this.bytes.subarray(0, this.position);
  }

  write(type: AvroType, value: AvroValue): this {
    this.budget?.spend();
    switch (type.kind) {
      case "null":
        return this;
      case "boolean":
        return this.put(1, (at) => this.bytes.writeUInt8(Number(value), at));
      case "int":
      case "long":
        return this.long(value as number | bigint);
      case "float":
        return this.put(4, (at) => this.bytes.writeFloatLE(value as number, at));
      case "double":
        return this.put(8, (at) => this.bytes.writeDoubleLE(value as number, at));
      case "string":
        return this.string(value as string);
      case "bytes":
        return this.long((value as Buffer).length).raw(value as Buffer);
      case "fixed":
        return this.raw(value as Buffer);
      case "enum":
        return this.long(type.symbols.get(value as string) as number);
      case "union": {
        const [index, inner] = branchOf(type, value);
        return this.long(index).write(type.branches[index] as AvroType, inner);
      }
      case "array": {
        const elements = value as AvroValue[];
        if (elements.length > 0) this.long(elements.length);
        for (const element of elements) this.write(type.element, element);
        return this.long(0);
      }
      case "map": {
        const entries = value as Map<string, AvroValue>;
        if (entries.size > 0) this.long(entries.size);
        for (const [key, element] of entries) this.string(key).write(type.element, element);
        return this.long(0);
      }
      case "record":
        type.fields.forEach((field, index) => this.write(field.type, (value as AvroValue[])[index] as AvroValue));
        return this;
    }
  }

  long(value: number | bigint): this {
    if (typeof value === "number" && Math.abs(value) < 2 ** 52) {
      let zigzag = value < 0 ? -2 * value - 1 : 2 * value;
      for (; zigzag >= 128; zigzag = Math.floor(zigzag / 128)) this.byte(128 + (zigzag % 128));
      return this.byte(zigzag);
    }
    let zigzag = (BigInt(value) << 1n) ^ (BigInt(value) >> 63n);
    for (; zigzag >= 128n; zigzag >>= 7n) this.byte(128 + Number(zigzag & 127n));
    return this.byte(Number(zigzag));
  }

  raw(bytes: Buffer): this {
    return this.put(bytes.length, (at) => bytes.copy(this.bytes, at));
  }

  private string(text: string): this {
    const sizeBytes = Buffer.byteLength(text);
    return this.long(sizeBytes).put(sizeBytes, (at) => this.bytes.write(text, at));
  }

  private byte(byte: number): this {
    return this.put(1, (at) => (this.bytes[at] = byte));
  }

  private put(sizeBytes: number, fill: (position: number) => unknown): this {
    const end = this.position + sizeBytes;
    if (this.budget && end > MAX_BYTES) throw new OverBudget(`it takes more than ${MAX_BYTES} bytes.`);
    if (end > this.bytes.length) this.bytes = Buffer.concat([this.written], Math.max(end, 2 * this.bytes.length));
    fill(this.position);
    this.position = end;
    return this;
  }
}
