import {
  type DescMessage,
  fromBinary,
  fromJson,
  type JsonValue,
  type Registry,
  toBinary,
  toJsonString,
} from "@bufbuild/protobuf";
import { reflect, type ReflectMessage } from "@bufbuild/protobuf/reflect";
import { asBuffer } from "../../base/bytes.ts";
import { messageOf } from "../../base/errors.ts";
import { isObject, type Json, parseValue } from "../exact-json.ts";
import { BadValue, Budget, MAX_JSON_LENGTH, OverBudget } from "../bounds.ts";
import type { Codec } from "../format.ts";
import { columnBudget, type Shape } from "../shape.ts";
import { checkWire } from "./check-wire.ts";
import { shapeOf } from "./protobuf-shape.ts";

const MAX_MESSAGE_LENGTH = 500;
/** About what a field adds to JSON beside its name. */
const FIELD_JSON_LENGTH = 6;

/** One message type. Its JSON is Protobuf's own mapping, with the fields' names as they are in the .proto file. */
export class MessageCodec implements Codec {
  constructor(
    private readonly message: DescMessage,
    private readonly registry: Registry,
    /** Of any message in the registry. */
    private readonly largest: { fieldCount: number; nameLength: number },
  ) {}

  check(payload: Buffer): number {
    const budget = Budget.forPayload(payload.length);
    this.decode(payload, budget);
    return budget.spent + this.message.fields.length;
  }

  decode(payload: Buffer, budget = Budget.forPayload(payload.length)): ReflectMessage {
    return asBadValue(() => {
      checkWire(this.message, payload, budget);
      return reflect(this.message, fromBinary(this.message, payload), false);
    });
  }

  toJson(payload: Buffer): string {
    const budget = Budget.forPayload(payload.length);
    const value = this.decode(payload, budget);
    if (budget.spent * (this.largest.nameLength + FIELD_JSON_LENGTH) > MAX_JSON_LENGTH)
      throw new OverBudget(`as JSON it could have over ${MAX_JSON_LENGTH} characters.`);
    return this.jsonOf(value);
  }

  fromJson(json: Buffer): Buffer {
    // The library takes a 64-bit integer exactly only as a string.
    const given = parseValue(json, (text) => (/^-?\d+$/.test(text) && !Number.isSafeInteger(+text) ? text : +text));
    Budget.forPayload(json.length).spend(((countObjects(given) - 1) * this.largest.fieldCount) / 16);
    const { message, registry } = this;
    const bytes = asBadValue(() => toBinary(message, fromJson(message, given as JsonValue, { registry })));
    return asBuffer(bytes);
  }

  shape(): Shape {
    return shapeOf(this.message, (value) => this.jsonOf(value), columnBudget());
  }

  private jsonOf({ desc, message }: ReflectMessage): string {
    const options = { useProtoFieldName: true, alwaysEmitImplicit: true, registry: this.registry };
    return asBadValue(() => toJsonString(desc, message, options));
  }
}

function countObjects(json: Json | undefined): number {
  const children = Array.isArray(json) ? json : isObject(json) ? Object.values(json) : [];
  return children.reduce<number>((count, child) => count + countObjects(child), Number(isObject(json)));
}

function asBadValue<Result>(work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw error instanceof BadValue ? error : new BadValue(`${messageOf(error).slice(0, MAX_MESSAGE_LENGTH)}.`);
  }
}
