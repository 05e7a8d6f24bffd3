import type { SchemaChoice, Serializer } from "./serializers.ts";

/** A string, or a number. Matching strings keeps the digits inside them from being taken for numbers. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/**
 * Values that are stored in the schema registry's wire format, as Avro, Protobuf or JSON. The server converts them from and
 * to JSON. A whole number may be given as a bigint, and is read as one if a number could not hold it exactly.
 */
export function schema<Value = unknown>(choice: SchemaChoice = {}): Serializer<Value> {
  const parse = (text: string): Value => {
    if (!/\d{16}/.test(text)) return JSON.parse(text) as Value;
    const mark = newMark();
    const marked = text.replace(TOKEN, (token) =>
      /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token,
    );
    return JSON.parse(marked, (_, value: unknown) =>
      typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
    ) as Value;
  };
  return {
    schema: choice,
    serialize(value) {
      let mark: string | undefined;
      const text = JSON.stringify(value, function (this: Record<string, unknown>, name, one: unknown) {
        // A Buffer has been through its own toJSON by now.
        const given = this[name];
        if (given instanceof Uint8Array) return btoa(Array.from(given, (byte) => String.fromCharCode(byte)).join(""));
        if (typeof one === "number" && !Number.isFinite(one)) return String(one);
        return typeof one === "bigint" ? `${(mark ??= newMark())}${one}` : one;
      });
      return mark === undefined ? text : text.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
    },
    deserialize() {
      throw new TypeError("The schema serializer is only for values that are in the registry's wire format.");
    },
    deserializeText: parse,
  };
}

/** Text that no value has. */
function newMark(): string {
  return `bigint${crypto.getRandomValues(new Uint32Array(4)).join("x")}x`;
}
