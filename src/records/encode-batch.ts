import { required } from "../base/errors.ts";
import { AT, ATTRIBUTE, Batch, BATCH_HEADER_BYTES, MAGIC } from "./batch.ts";
import { fieldSize, varintSize, writeInt64, Writer } from "./binary-fields.ts";
import type { Codec } from "./codec.ts";
import { codecId } from "./compression.ts";
import { type LogRecord, NO_TIMESTAMP, type RecordContent } from "./record.ts";

export interface ProducerStamp {
  id: number;
  epoch: number;
  /** The sequence number of the first record. */
  sequence: number;
}

export interface BatchOptions {
  codec?: Codec;
  logAppendTime?: boolean;
  producer?: ProducerStamp;
  /** The transactional and control bits. */
  flags?: number;
}

/** The size of an uncompressed batch that holds only this record, which is what `max.message.bytes` limits. */
export function sizeAlone(record: RecordContent): number {
  const size = bodySize(record, 0, 0);
  return BATCH_HEADER_BYTES + varintSize(size) + size;
}

/** Encodes at least one record. Their offsets count from the batch's base offset, which is left at 0. */
export function encodeBatch(records: readonly LogRecord[], options: BatchOptions = {}): Batch {
  const { codec, logAppendTime, producer, flags = 0 } = options;
  const baseTimestamp = required(records[0], "a batch's first record").timestamp;
  const bytes = withRecords(records, baseTimestamp, codec);
  writeInt64(bytes, AT.baseOffset, 0);
  bytes.writeInt32BE(-1, AT.leaderEpoch);
  bytes[AT.magic] = MAGIC;
  bytes.writeUInt16BE(codecId(codec) | (logAppendTime ? ATTRIBUTE.logAppendTime : 0) | flags, AT.attributes);
  bytes.writeInt32BE(records.at(-1)?.offset ?? 0, AT.lastOffsetDelta);
  writeInt64(bytes, AT.baseTimestamp, baseTimestamp);
  writeInt64(bytes, AT.producerId, producer?.id ?? -1);
  bytes.writeInt16BE(producer?.epoch ?? -1, AT.producerEpoch);
  bytes.writeInt32BE(producer?.sequence ?? -1, AT.baseSequence);
  const maxTimestamp = records.reduce((max, record) => Math.max(max, record.timestamp), baseTimestamp);
  return finishBatch(bytes, records.length, maxTimestamp);
}

/** A batch that spans these offsets and has no records. */
export function emptyBatch(baseOffset: number, endOffset: number): Batch {
  // Every field that is not set below is -1, which stands for none.
  const bytes = Buffer.alloc(BATCH_HEADER_BYTES, 0xff);
  writeInt64(bytes, AT.baseOffset, baseOffset);
  bytes[AT.magic] = MAGIC;
  bytes.writeUInt16BE(0, AT.attributes);
  bytes.writeInt32BE(Math.min(endOffset - baseOffset, 2 ** 31) - 1, AT.lastOffsetDelta);
  return finishBatch(bytes, 0, NO_TIMESTAMP);
}

/** A batch whose header is yet to be filled in. */
function withRecords(records: readonly LogRecord[], baseTimestamp: number, codec?: Codec): Buffer {
  const sizes = records.map((record) => bodySize(record, record.offset, record.timestamp - baseTimestamp));
  const bytes = Buffer.allocUnsafe(sizes.reduce((total, size) => total + varintSize(size) + size, BATCH_HEADER_BYTES));
  const writer = new Writer(bytes, BATCH_HEADER_BYTES);
  records.forEach((record, index) => {
    writer.varint(sizes[index] ?? 0);
    writer.varint(0); // The record's attributes, which Kafka does not use.
    writer.varint(record.timestamp - baseTimestamp);
    writer.varint(record.offset);
    writer.field(record.key);
    writer.field(record.value);
    writer.varint(record.headers.length);
    for (const header of record.headers) {
      writer.field(header.key);
      writer.field(header.value);
    }
  });
  if (!codec) return bytes;
  return Buffer.concat([bytes.subarray(0, BATCH_HEADER_BYTES), codec.compress(bytes.subarray(BATCH_HEADER_BYTES))]);
}

/** Fills in the fields of the header that depend on which records follow it. */
export function finishBatch(bytes: Buffer, recordCount: number, maxTimestamp: number): Batch {
  bytes.writeInt32BE(bytes.length - AT.leaderEpoch, AT.length);
  writeInt64(bytes, AT.maxTimestamp, maxTimestamp);
  bytes.writeInt32BE(recordCount, AT.recordCount);
  return new Batch(bytes).updateChecksum();
}

function bodySize(record: RecordContent, offsetDelta: number, timestampDelta: number): number {
  let size = 1 + varintSize(timestampDelta) + varintSize(offsetDelta);
  size += fieldSize(record.key) + fieldSize(record.value) + varintSize(record.headers.length);
  for (const header of record.headers) size += fieldSize(header.key) + fieldSize(header.value);
  return size;
}
