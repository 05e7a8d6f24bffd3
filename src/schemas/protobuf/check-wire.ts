// The library decodes any number of messages, and takes some fields whatever their wire type. This walk comes first.
import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { FeatureSet_FieldPresence } from "@bufbuild/protobuf/wkt";
import { quote } from "../../base/text.ts";
import { BadValue, type Budget, checkValueDepth, MAX_DEPTH } from "../bounds.ts";

const { DOUBLE, FIXED64, SFIXED64, FLOAT, FIXED32, SFIXED32, STRING, BYTES } = ScalarType;

const layouts = new WeakMap<DescMessage, { byNumber: Map<number, DescField>; required: DescField[] }>();

function layoutOf(message: DescMessage) {
  const layout = layouts.get(message) ?? {
    byNumber: new Map(message.fields.map((field) => [field.number, field])),
    required: message.fields.filter(({ presence }) => presence === FeatureSet_FieldPresence.LEGACY_REQUIRED),
  };
  layouts.set(message, layout);
  return layout;
}

export function checkWire(message: DescMessage, bytes: Uint8Array, budget: Budget): void {
  checkMessage(message, new BinaryReader(bytes), bytes.length, budget, 0);
}

/** A group has no `end`, and goes on to its end tag. */
function checkMessage(
  message: DescMessage,
  reader: BinaryReader,
  end: number | undefined,
  budget: Budget,
  depth: number,
): void {
  checkValueDepth(depth);
  // Decoding gives every field a value.
  if (depth > 0) budget.spend(1 + message.fields.length / 4);
  const { byNumber, required } = layoutOf(message);
  const missing = required.length > 0 ? new Set(required) : undefined;
  while (end === undefined || reader.pos < end) {
    const [number, wireType] = reader.tag();
    if (end === undefined && wireType === WireType.EndGroup) break;
    const field = byNumber.get(number);
    budget.spend();
    try {
      if (field) checkField(field, wireType, reader, budget, depth);
      else reader.skip(wireType, number, MAX_DEPTH - depth);
    } catch (error) {
      BadValue.within(field?.name ?? number, error);
    }
    if (field) missing?.delete(field);
  }
  if (end !== undefined && reader.pos > end) throw new BadValue("a field runs past the end of its message.");
  const [lacking] = missing ?? [];
  if (lacking) throw new BadValue(`the required field ${quote(lacking.name)} is missing.`);
}

function checkField(field: DescField, wireType: WireType, reader: BinaryReader, budget: Budget, depth: number): void {
  const wanted = wireTypeOf(field);
  const isPacked = field.fieldKind === "list" && !field.message && wireType === WireType.LengthDelimited;
  if (wireType !== wanted && !isPacked)
    throw new BadValue(`it has the wire type ${wireType}, and must have ${wanted}.`);
  if (!field.message) return void reader.skip(wireType);
  if (wireType === WireType.StartGroup) {
    checkMessage(field.message, reader, undefined, budget, depth + 1);
    return;
  }
  const end = reader.uint32() + reader.pos;
  if (field.fieldKind !== "map") {
    checkMessage(field.message, reader, end, budget, depth + 1);
    return;
  }
  budget.spend(field.message.fields.length / 4);
  while (reader.pos < end) {
    const [number, innerType] = reader.tag();
    if (number === 2) checkMessage(field.message, reader, reader.uint32() + reader.pos, budget, depth + 1);
    else reader.skip(innerType, number, MAX_DEPTH - depth);
  }
}

function wireTypeOf(field: DescField): WireType {
  if (field.fieldKind === "map") return WireType.LengthDelimited;
  if (field.message) return field.delimitedEncoding ? WireType.StartGroup : WireType.LengthDelimited;
  const type = field.scalar;
  if (type === STRING || type === BYTES) return WireType.LengthDelimited;
  if (type === DOUBLE || type === FIXED64 || type === SFIXED64) return WireType.Bit64;
  return type === FLOAT || type === FIXED32 || type === SFIXED32 ? WireType.Bit32 : WireType.Varint;
}
