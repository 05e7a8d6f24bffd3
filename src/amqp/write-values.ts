import { DESCRIPTORS, FIXED_TYPES, type Value } from "./types.ts";

const SHORT_CODES = { binary: 0xa0, string: 0xa1, symbol: 0xa3 } as const;
const LONG_CODES = { list: 0xd0, map: 0xd1, array: 0xf0 } as const;
const LONG_SYMBOL = 0xb3;

/** Encodes values one after another. Of arrays, it writes only those of symbols. */
export class ValueWriter {
  length = 0;
  private buffer: Buffer;

  constructor(expectedBytes = 64) {
    this.buffer = Buffer.allocUnsafe(expectedBytes);
  }

  get bytes(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  /** For what is encoded already. */
  raw(bytes: Buffer): this {
    const at = this.reserve(bytes.length);
    this.buffer.set(bytes, at);
    return this;
  }

  write(item: Value): this {
    if (item.descriptor && item.descriptor !== "unknown") this.unsigned((0x53 << 8) | DESCRIPTORS[item.descriptor], 3);
    switch (item.type) {
      case "null":
        return this.unsigned(0x40, 1);
      case "boolean":
        return this.unsigned(item.value ? 0x41 : 0x42, 1);
      case "binary":
      case "string":
      case "symbol": {
        const bytes = typeof item.value === "string" ? Buffer.from(item.value) : item.value;
        const width = bytes.length > 0xff ? 4 : 1;
        return this.unsigned(SHORT_CODES[item.type] | (width === 4 ? 0x10 : 0), 1)
          .unsigned(bytes.length, width)
          .raw(bytes);
      }
      case "list":
      case "map":
      case "array":
        return this.compound(item.type, item.value);
      default:
        return this.fixed(item.type, item.value);
    }
  }

  unsigned(value: number, sizeBytes: number): this {
    const at = this.reserve(sizeBytes);
    this.buffer.writeUIntBE(value, at, sizeBytes);
    return this;
  }

  /** Throws a `RangeError` for a number that its type cannot hold. */
  private fixed(type: keyof typeof FIXED_TYPES, value: number | bigint | Buffer): this {
    const [code, sizeBytes] = FIXED_TYPES[type];
    const at = this.unsigned(code, 1).reserve(sizeBytes);
    const { buffer } = this;
    if (typeof value === "bigint") buffer[type === "ulong" ? "writeBigUInt64BE" : "writeBigInt64BE"](value, at);
    else if (typeof value !== "number") buffer.fill(0, at, at + sizeBytes).set(value.subarray(0, sizeBytes), at);
    else if (type === "float" || type === "double")
      buffer[type === "float" ? "writeFloatBE" : "writeDoubleBE"](value, at);
    else
      buffer[type === "byte" || type === "short" || type === "int" ? "writeIntBE" : "writeUIntBE"](
        value,
        at,
        sizeBytes,
      );
    return this;
  }

  private compound(type: keyof typeof LONG_CODES, items: readonly Value[]): this {
    if (type === "list" && items.length === 0) return this.unsigned(0x45, 1);
    const sizeAt = this.unsigned(LONG_CODES[type], 1).reserve(4);
    this.unsigned(items.length, 4);
    if (type === "array") this.unsigned(LONG_SYMBOL, 1);
    for (const item of items) {
      if (type !== "array") this.write(item);
      else if (item.type === "symbol") this.unsigned(Buffer.byteLength(item.value), 4).raw(Buffer.from(item.value));
    }
    this.buffer.writeUInt32BE(this.length - sizeAt - 4, sizeAt);
    return this;
  }

  private reserve(sizeBytes: number): number {
    if (this.length + sizeBytes > this.buffer.length) {
      const { bytes } = this;
      this.buffer = Buffer.allocUnsafe(Math.max(2 * this.buffer.length, this.length + sizeBytes + 64));
      this.buffer.set(bytes);
    }
    return (this.length += sizeBytes) - sizeBytes;
  }
}
