import { AmqpError } from "./errors.ts";
import { Fields, ValueReader } from "./read-values.ts";
import type { Value } from "./types.ts";
import { ValueWriter } from "./write-values.ts";

export const HEADER_BYTES = 8;
export const FRAME_TYPE = { amqp: 0, sasl: 1 } as const;
export const PROTOCOL_HEADER = {
  amqp: Buffer.from("AMQP\x00\x01\x00\x00", "latin1"),
  sasl: Buffer.from("AMQP\x03\x01\x00\x00", "latin1"),
};

export interface Frame {
  type: number;
  channel: number;
  /** Undefined in a heartbeat. */
  body: Fields | undefined;
  payload: Buffer;
}

export function framingError(problem: string): AmqpError {
  return new AmqpError("amqp:connection:framing-error", `${problem}.`);
}

/** No frame can be taken for one, since as a size these four bytes are far above the limit. */
export function isProtocolHeader(bytes: Buffer, start = 0): boolean {
  return bytes.readUInt32BE(start) === PROTOCOL_HEADER.amqp.readUInt32BE(0);
}

export function frameSizeOf(bytes: Buffer, start: number, maxBytes: number): number {
  const sizeBytes = bytes.readUInt32BE(start);
  if (sizeBytes >= HEADER_BYTES && sizeBytes <= maxBytes) return sizeBytes;
  throw framingError(`A frame announces ${sizeBytes} bytes, and must have from ${HEADER_BYTES} to ${maxBytes}`);
}

export function decodeFrame(bytes: Buffer): Frame {
  const bodyAt = 4 * bytes.readUInt8(4);
  if (bodyAt < HEADER_BYTES || bodyAt > bytes.length) throw framingError("A frame's data offset is wrong");
  const reader = new ValueReader(bytes, bodyAt);
  const body = reader.isAtEnd ? undefined : new Fields(reader.read());
  return { type: bytes.readUInt8(5), channel: bytes.readUInt16BE(6), body, payload: bytes.subarray(reader.position) };
}

/** A payload of this many bytes must follow it. */
export function encodeFrame(channel: number, body?: Value, payloadBytes = 0, type: number = FRAME_TYPE.amqp): Buffer {
  const writer = new ValueWriter().unsigned(0, 4).unsigned(2, 1).unsigned(type, 1).unsigned(channel, 2);
  const { bytes } = body ? writer.write(body) : writer;
  bytes.writeUInt32BE(bytes.length + payloadBytes);
  return bytes;
}
