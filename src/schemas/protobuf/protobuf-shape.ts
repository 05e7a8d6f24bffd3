// A message's value is given as a `ReflectMessage`.
import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import type { ReflectList, ReflectMap, ReflectMessage } from "@bufbuild/protobuf/reflect";
import { FeatureSet_FieldPresence, type Timestamp } from "@bufbuild/protobuf/wkt";
import type { Budget } from "../bounds.ts";
import { MAX_COLUMN_DEPTH, type Shape, toLong, unchanged } from "../shape.ts";

const LONG: Shape = { kind: "long", read: BigInt };
const INT: Shape = { kind: "int", read: unchanged };
/** Iceberg has no unsigned integers. */
const UNSIGNED_LONG: Shape = { kind: "decimal", precision: 20, scale: 0, read: BigInt };
const SCALARS: Record<ScalarType, Shape> = {
  [ScalarType.BOOL]: { kind: "boolean", read: unchanged },
  [ScalarType.STRING]: { kind: "string", read: unchanged },
  [ScalarType.BYTES]: { kind: "binary", read: unchanged },
  [ScalarType.FLOAT]: { kind: "float", read: unchanged },
  [ScalarType.DOUBLE]: { kind: "double", read: unchanged },
  [ScalarType.INT32]: INT,
  [ScalarType.SINT32]: INT,
  [ScalarType.SFIXED32]: INT,
  [ScalarType.UINT32]: LONG,
  [ScalarType.FIXED32]: LONG,
  [ScalarType.INT64]: LONG,
  [ScalarType.SINT64]: LONG,
  [ScalarType.SFIXED64]: LONG,
  [ScalarType.UINT64]: UNSIGNED_LONG,
  [ScalarType.FIXED64]: UNSIGNED_LONG,
};
const TIMESTAMP: Shape = {
  kind: "timestamptz",
  read({ message }: ReflectMessage) {
    const { seconds, nanos } = message as Timestamp;
    return toLong(seconds * 1_000_000n + BigInt(Math.floor(nanos / 1000)));
  },
  hasMore: ({ message }: ReflectMessage) => (message as Timestamp).nanos % 1000 !== 0,
};
/** These stand for any JSON. */
const AS_JSON = /^google\.protobuf\.(?:Struct|Value|ListValue)$/;

/** `enclosing` are the messages that it is within. */
export function shapeOf(
  message: DescMessage,
  toJson: (value: ReflectMessage) => string,
  budget: Budget,
  enclosing: readonly DescMessage[] = [],
): Shape {
  const { typeName, fields } = message;
  if (typeName === "google.protobuf.Timestamp" && fields.map(({ name }) => name).join() === "seconds,nanos")
    return TIMESTAMP;
  const isTooDeep = enclosing.includes(message) || enclosing.length > MAX_COLUMN_DEPTH / 2;
  if (isTooDeep || fields.length === 0 || AS_JSON.test(typeName))
    return { kind: "string", read: toJson, hasMore: holdsUnknownFields };

  const singleOf = (field: DescField): Shape => {
    if (field.message) return shapeOf(field.message, toJson, budget, [...enclosing, message]);
    if (!field.enum) return SCALARS[field.scalar];
    const symbols = field.enum.value;
    return { kind: "string", read: (number: number) => symbols[number]?.name ?? `${number}` };
  };
  const wholeOf = (field: DescField): Shape => {
    budget.spend();
    const element = singleOf(field);
    if (field.fieldKind === "list") return { kind: "list", element, elementsOf: (list: ReflectList) => [...list] };
    const entriesOf = (map: ReflectMap) => Array.from(map, ([key, value]): [string, unknown] => [String(key), value]);
    return field.fieldKind === "map" ? { kind: "map", element, entriesOf } : element;
  };
  return {
    kind: "struct",
    fields: fields.map((field) => ({
      name: field.name,
      aliases: [],
      identity: `${typeName} ${field.number}`,
      shape: wholeOf(field),
      get: (value: ReflectMessage) =>
        field.presence === FeatureSet_FieldPresence.IMPLICIT || value.isSet(field) ? value.get(field) : null,
    })),
    hasMore: hasUnknownFields,
  };
}

function hasUnknownFields(message: ReflectMessage): boolean {
  return message.getUnknown() !== undefined;
}

/** At any depth. */
function holdsUnknownFields(message: ReflectMessage): boolean {
  const messagesIn = (field: DescField): unknown[] => {
    if (!field.message || !message.isSet(field)) return [];
    return field.fieldKind === "message" ? [message.get(field)] : [...(message.get(field) as ReflectList).values()];
  };
  return hasUnknownFields(message) || (message.fields.flatMap(messagesIn) as ReflectMessage[]).some(holdsUnknownFields);
}
