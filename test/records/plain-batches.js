// Kafka's record batch, written and read without the product's code, with every field that the format has.
import crc32c from "crc-32/crc32c.js";
import { CODEC_NAMES } from "../../src/records/codec.ts";
import { loadCodec } from "../../src/records/compression.ts";

const HEADER_BYTES = 61;

function varint(value) {
  const bytes = [];
  let rest = BigInt.asUintN(64, (BigInt(value) << 1n) ^ (BigInt(value) >> 63n));
  for (; rest >= 0x80n; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return Buffer.from([...bytes, Number(rest)]);
}

const field = (bytes) => (bytes === null ? varint(-1) : Buffer.concat([varint(bytes.length), bytes]));
const codecFor = (attributes) => (attributes & 7 ? loadCodec(CODEC_NAMES[(attributes & 7) - 1]) : undefined);

export async function writeBatch({ attributes, baseTimestamp, maxTimestamp, producer, records }) {
  const plain = Buffer.concat(
    records.map((record, index) =>
      field(
        Buffer.concat([
          Buffer.of(record.attributes),
          varint(record.timestamp - baseTimestamp),
          varint(index),
          field(record.key),
          field(record.value),
          varint(record.headers.length),
          ...record.headers.flatMap(({ key, value }) => [field(key), field(value)]),
        ]),
      ),
    ),
  );
  const bytes = Buffer.concat([Buffer.alloc(HEADER_BYTES), (await codecFor(attributes))?.compress(plain) ?? plain]);
  bytes.writeInt32BE(bytes.length - 12, 8);
  bytes[16] = 2;
  bytes.writeUInt16BE(attributes, 21);
  bytes.writeInt32BE(records.length - 1, 23);
  bytes.writeBigInt64BE(BigInt(baseTimestamp), 27);
  bytes.writeBigInt64BE(BigInt(maxTimestamp), 35);
  bytes.writeBigInt64BE(BigInt(producer?.id ?? -1), 43);
  bytes.writeInt16BE(producer?.epoch ?? -1, 51);
  bytes.writeInt32BE(producer?.sequence ?? -1, 53);
  bytes.writeInt32BE(records.length, 57);
  bytes.writeInt32BE(crc32c.buf(bytes.subarray(21)), 17);
  return bytes;
}

/** Each record, with all that a client can learn of it from its batch. */
export async function readBatch(bytes) {
  if (bytes.readInt32BE(17) !== crc32c.buf(bytes.subarray(21))) throw new Error("The checksum does not match");
  if (bytes.readInt32BE(8) !== bytes.length - 12) throw new Error("The length does not match");
  const int64 = (position) => Number(bytes.readBigInt64BE(position));
  const batch = {
    baseOffset: int64(0),
    leaderEpoch: bytes.readInt32BE(12),
    attributes: bytes.readUInt16BE(21),
    lastOffsetDelta: bytes.readInt32BE(23),
    producer: bytes.toString("hex", 43, 57),
    // With this attribute, the first timestamp says when tombstones may be dropped.
    deleteHorizon: bytes.readUInt16BE(21) & 0x40 ? int64(27) : undefined,
  };
  const stored = bytes.subarray(HEADER_BYTES);
  const body = (await codecFor(batch.attributes))?.decompress(stored, 1 << 26) ?? stored;
  let position = 0;
  function readVarint() {
    let zigzag = 0n;
    for (let shift = 0n, more = true; more; shift += 7n) {
      more = body[position] >= 0x80;
      zigzag |= BigInt(body[position++] & 0x7f) << shift;
    }
    return Number((zigzag >> 1n) ^ -(zigzag & 1n));
  }
  const records = [];
  while (position < body.length) {
    const end = readVarint() + position;
    const attributes = body[position++];
    const createTime = int64(27) + readVarint();
    const offset = batch.baseOffset + readVarint();
    const timestamp = batch.attributes & 8 ? int64(35) : createTime;
    records.push({ batch, offset, timestamp, attributes, contents: body.toString("hex", position, (position = end)) });
  }
  if (records.length !== bytes.readInt32BE(57)) throw new Error("The count of records does not match");
  return records;
}
