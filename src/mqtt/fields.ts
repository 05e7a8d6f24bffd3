// The types of MQTT's fields, and its properties.
import { textOf } from "../pubsub/message.ts";
import { malformed, protocolError } from "./errors.ts";

export const PACKET = {
  connect: 1,
  connack: 2,
  publish: 3,
  puback: 4,
  pubrec: 5,
  pubrel: 6,
  pubcomp: 7,
  subscribe: 8,
  suback: 9,
  unsubscribe: 10,
  unsuback: 11,
  pingreq: 12,
  pingresp: 13,
  disconnect: 14,
} as const;

/** 4 is MQTT 3.1.1. */
export type Version = 4 | 5;

const MAX_USER_PROPERTIES = 1000;

interface FieldTypes {
  flag: number;
  uint16: number;
  uint32: number;
  varint: number;
  string: string;
  binary: Buffer;
}

const PROPERTIES = {
  payloadFormat: [0x01, "flag"],
  messageExpiry: [0x02, "uint32"],
  contentType: [0x03, "string"],
  responseTopic: [0x08, "string"],
  correlationData: [0x09, "binary"],
  subscriptionId: [0x0b, "varint"],
  sessionExpiry: [0x11, "uint32"],
  assignedClientId: [0x12, "string"],
  authenticationMethod: [0x15, "string"],
  authenticationData: [0x16, "binary"],
  requestProblemInformation: [0x17, "flag"],
  willDelay: [0x18, "uint32"],
  requestResponseInformation: [0x19, "flag"],
  serverReference: [0x1c, "string"],
  reasonString: [0x1f, "string"],
  receiveMaximum: [0x21, "uint16"],
  topicAliasMaximum: [0x22, "uint16"],
  topicAlias: [0x23, "uint16"],
  maximumPacketSize: [0x27, "uint32"],
} as const;
const USER_PROPERTY = 0x26;

export type PropertyName = keyof typeof PROPERTIES;
export type Properties = { [Name in PropertyName]?: FieldTypes[(typeof PROPERTIES)[Name][1]] | undefined } & {
  user?: readonly (readonly [string, string])[] | undefined;
};

const NAMES_BY_ID = new Map<number, PropertyName>(
  Object.entries(PROPERTIES).map(([name, [id]]) => [id, name as PropertyName]),
);
const NO_PROPERTIES: Properties = {};

/** Reads one packet's fields in order. Each method throws if the packet is malformed. */
export class FieldReader {
  constructor(
    private readonly bytes: Buffer,
    private position = 0,
  ) {}

  get isAtEnd(): boolean {
    return this.position >= this.bytes.length;
  }

  byte(): number {
    return this.bytes.readUInt8(this.skip(1));
  }

  flag(): number {
    const value = this.byte();
    if (value > 1) throw protocolError("A property that must be 0 or 1 is neither");
    return value;
  }

  uint16(): number {
    return this.bytes.readUInt16BE(this.skip(2));
  }

  uint32(): number {
    return this.bytes.readUInt32BE(this.skip(4));
  }

  varint(): number {
    const found = readVarint(this.bytes, this.position);
    if (!found) throw malformed("it ends too soon");
    this.position = found.end;
    return found.value;
  }

  binary(length = this.uint16()): Buffer {
    return this.bytes.subarray(this.skip(length), this.position);
  }

  string(): string {
    return stringOf(this.binary());
  }

  packetId(): number {
    const id = this.uint16();
    if (id === 0) throw protocolError("A packet id must not be 0");
    return id;
  }

  rest(): Buffer {
    return this.binary(this.bytes.length - this.position);
  }

  /** Every packet may have user properties beside those that are named. */
  properties(version: Version, allowed: readonly PropertyName[]): Properties {
    const length = version === 5 ? this.varint() : 0;
    if (length === 0) return NO_PROPERTIES;
    const reader = new FieldReader(this.binary(length));
    const found: Partial<Record<PropertyName, unknown>> = {};
    const user: [string, string][] = [];
    while (!reader.isAtEnd) {
      const id = reader.byte();
      if (id === USER_PROPERTY) {
        if (user.push([reader.string(), reader.string()]) > MAX_USER_PROPERTIES)
          throw protocolError(`A packet may have ${MAX_USER_PROPERTIES} user properties`);
        continue;
      }
      const name = NAMES_BY_ID.get(id);
      if (name === undefined || !allowed.includes(name)) throw malformed(`it cannot have the property ${id}`);
      if (name in found) throw protocolError(`A packet has the property ${id} twice`);
      found[name] = reader[PROPERTIES[name][1]]();
    }
    return { user, ...found } as Properties;
  }

  end(): void {
    if (!this.isAtEnd) throw malformed("it is longer than its fields");
  }

  private skip(length: number): number {
    if (this.position + length > this.bytes.length) throw malformed("it ends too soon");
    return (this.position += length) - length;
  }
}

export function stringOf(bytes: Buffer): string {
  const text = textOf(bytes);
  if (text === undefined) throw malformed("a string is not UTF-8, or has a control character");
  return text;
}

/** Undefined if its last byte has yet to come. */
export function readVarint(bytes: Buffer, start: number): { value: number; end: number } | undefined {
  for (let index = 0, value = 0; index < 4; index++) {
    const byte = bytes[start + index];
    if (byte === undefined) return undefined;
    value += (byte & 0x7f) << (7 * index);
    if (byte < 0x80) return { value, end: start + index + 1 };
  }
  throw malformed("a length has more than four bytes");
}

export const encodeField: { [Type in keyof FieldTypes]: (value: FieldTypes[Type]) => Buffer } = {
  flag: (value) => Buffer.of(value),
  uint16: (value) => Buffer.of(value >> 8, value),
  uint32: (value) => Buffer.of(value >>> 24, value >> 16, value >> 8, value),
  varint(value) {
    const bytes: number[] = [];
    for (let rest = value; bytes.length === 0 || rest > 0; rest >>= 7)
      bytes.push((rest & 0x7f) | (rest > 0x7f ? 0x80 : 0));
    return Buffer.from(bytes);
  },
  string: (value) => encodeField.binary(Buffer.from(value)),
  binary: (value) => Buffer.concat([encodeField.uint16(value.length), value]),
};

/** Without the length that goes before them. */
export function encodeProperties({ user = [], ...named }: Properties): Buffer {
  const parts: Buffer[] = [];
  for (const [name, value] of Object.entries<unknown>(named)) {
    const [id, type] = PROPERTIES[name as PropertyName];
    if (value !== undefined) parts.push(Buffer.of(id), encodeField[type](value as never));
  }
  for (const pair of user) parts.push(Buffer.of(USER_PROPERTY), ...pair.map(encodeField.string));
  return Buffer.concat(parts);
}
