import { isUtf8 } from "node:buffer";
import { BadValue, type Budget, checkValueDepth } from "../bounds.ts";
import { unscaledOf } from "./decimals.ts";
import { type AvroType, type AvroValue, Branch, type Decimal, type RecordType } from "./types.ts";

/** This many bytes of a variable-length integer hold 49 bits, which a number keeps exactly. */
const MAX_SHORT_VARINT_BYTES = 7;
const MAX_VARINT_BYTES = 10;

/** Reads Avro's binary encoding, and refuses whatever the schema does not allow. */
export class AvroDecoder {
  private position = 0;

  constructor(
    private readonly bytes: Buffer,
    private readonly budget: Budget,
  ) {}

  get isAtEnd(): boolean {
    return this.position === this.bytes.length;
  }

  read(type: AvroType, depth = 0): AvroValue {
    this.budget.spend();
    switch (type.kind) {
      case "null":
        return null;
      case "boolean":
        return this.index(2, this.bytes.readUInt8(this.advance(1)), "a boolean") === 1;
      case "int":
        return this.int();
      case "long":
        return this.long();
      case "float":
        return this.bytes.readFloatLE(this.advance(4));
      case "double":
        return this.bytes.readDoubleLE(this.advance(8));
      case "string":
        return this.string();
      case "bytes":
        return this.slice(this.int(), type.decimal);
      case "fixed":
        return this.slice(type.size, type.decimal);
      case "enum":
        return type.bySerial[this.index(type.bySerial.length, this.int(), "a symbol")] as string;
      case "union": {
        const index = this.index(type.branches.length, this.int(), "a branch of its union");
        const value = this.read(type.branches[index] as AvroType, depth);
        return type.isSimple || value === null ? value : new Branch(index, value);
      }
      case "array": {
        const elements: AvroValue[] = [];
        this.blocks(() => elements.push(this.child(elements.length, type.element, depth)));
        return elements;
      }
      case "map": {
        const entries = new Map<string, AvroValue>();
        this.blocks(() => {
          const key = this.string();
          entries.set(key, this.child(key, type.element, depth));
        });
        return entries;
      }
      case "record":
        return this.record(type, depth);
    }
  }

  private record({ fields }: RecordType, depth: number): AvroValue[] {
    const values: AvroValue[] = [];
    for (const { name, type } of fields) values.push(this.child(name, type, depth));
    return values;
  }

  private child(step: string | number, type: AvroType, depth: number): AvroValue {
    checkValueDepth(depth + 1);
    try {
      return this.read(type, depth + 1);
    } catch (error) {
      return BadValue.within(step, error);
    }
  }

  /** A block with a negative count also gives its size in bytes. */
  private blocks(readOne: () => unknown): void {
    for (let count; (count = this.int()) !== 0;) {
      if (count < 0) this.long();
      for (let left = Math.abs(count); left > 0; left--) readOne();
    }
  }

  private string(): string {
    const start = this.advance(this.int());
    const text = this.bytes.toString("utf8", start, this.position);
    if (text.includes("\ufffd") && !isUtf8(this.bytes.subarray(start, this.position)))
      throw new BadValue("a string is not valid UTF-8.");
    return text;
  }

  private slice(sizeBytes: number, decimal: Decimal | undefined): Buffer {
    const bytes = this.bytes.subarray(this.advance(sizeBytes), this.position);
    if (decimal) unscaledOf(bytes, decimal);
    return bytes;
  }

  private int(): number {
    const value = this.long();
    if (typeof value === "number" && (value | 0) === value) return value;
    throw new BadValue("a number does not fit in 32 bits.");
  }

  private long(): number | bigint {
    const start = this.position;
    let [zigzag, factor] = [0, 1];
    for (let count = 1; count <= MAX_SHORT_VARINT_BYTES; count++, factor *= 128) {
      const byte = this.bytes[this.advance(1)] as number;
      zigzag += (byte & 127) * factor;
      if (byte < 128) return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
    }
    let wide = BigInt(zigzag);
    while (this.position - start < MAX_VARINT_BYTES) {
      const shift = BigInt(7 * (this.position - start));
      const byte = this.bytes[this.advance(1)] as number;
      wide |= BigInt(byte & 127) << shift;
      if (byte >= 128) continue;
      if (wide >> 64n !== 0n) break;
      const value = (wide >> 1n) ^ -(wide & 1n);
      return Number.isSafeInteger(Number(value)) ? Number(value) : value;
    }
    throw new BadValue("a number does not fit in 64 bits.");
  }

  private index(count: number, index: number, what: string): number {
    if (index >= 0 && index < count) return index;
    throw new BadValue(`${index} is not the number of ${what}.`);
  }

  /** Returns the position before. */
  private advance(sizeBytes: number): number {
    const start = this.position;
    if (sizeBytes < 0) throw new BadValue("a length is negative.");
    if ((this.position += sizeBytes) > this.bytes.length) throw new BadValue("the bytes end too soon.");
    return start;
  }
}
