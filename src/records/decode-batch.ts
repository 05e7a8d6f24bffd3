import { messageOf } from "../base/errors.ts";
import { WORK_NS } from "../base/pacer.ts";
import { MIB } from "../base/sizes.ts";
import { AT, ATTRIBUTE, type Batch, BATCH_HEADER_BYTES } from "./batch.ts";
import { Reader, readInt64 } from "./binary-fields.ts";
import { codecOf } from "./compression.ts";
import { type LogRecord, MalformedBatch, type RecordHeader } from "./record.ts";

const MAX_DECOMPRESSED_BATCH_BYTES = 64 * MIB;

const MAX_PARTS_PER_BATCH = 1_000_000;

const NO_HEADERS: readonly RecordHeader[] = [];

/** The records of a batch, as views on its bytes or on their decompressed copy. A control batch returns none. */
export async function decodeBatch(batch: Batch): Promise<LogRecord[]> {
  if (batch.isControl) return [];
  const cursor = await RecordCursor.open(batch);
  const records: LogRecord[] = [];
  for (let record; (record = cursor.next());) records.push(record);
  return records;
}

/** Decodes a batch's records one at a time, for a caller that must pause between them or copy their bytes. */
export class RecordCursor {
  private readonly reader: Reader;
  private readonly baseOffset: number;
  private readonly baseTimestamp: number;
  private readonly appendTime: number | undefined;
  private recordsLeft: number;
  /** How many more records and headers may be decoded. A few compressed bytes could otherwise become gigabytes. */
  private readonly room: { parts: number };

  private constructor(
    batch: Batch,
    /** The encoded records, decompressed. */
    readonly body: Buffer,
  ) {
    this.reader = new Reader(body);
    this.baseOffset = batch.baseOffset;
    this.baseTimestamp = readInt64(batch.bytes, AT.baseTimestamp);
    this.appendTime = batch.attributes & ATTRIBUTE.logAppendTime ? batch.maxTimestamp : undefined;
    this.recordsLeft = batch.recordCount;
    this.room = { parts: MAX_PARTS_PER_BATCH - batch.recordCount };
    if (this.room.parts < 0) throw tooManyParts();
  }

  static async open(batch: Batch): Promise<RecordCursor> {
    return new RecordCursor(batch, await decompressedBody(batch));
  }

  /** Where in `body` the next record begins. */
  get position(): number {
    return this.reader.position;
  }

  /**
   * Returns undefined after the last record. Making a view on a key or value takes longer than all the rest, so a caller
   * that does not look at them passes `skipsContents`, and gets each as null or empty.
   */
  next(skipsContents = false): LogRecord | undefined {
    const { reader } = this;
    if (this.recordsLeft <= 0) {
      if (reader.position !== this.body.length) throw new MalformedBatch("a batch holds more than its records");
      return undefined;
    }
    this.recordsLeft--;
    const sizeBytes = reader.varint();
    const end = reader.position + sizeBytes;
    reader.byte();
    const createTime = this.baseTimestamp + reader.varint();
    const offset = this.baseOffset + reader.varint();
    const key = skipsContents ? reader.skipField() : reader.field();
    const value = skipsContents ? reader.skipField() : reader.field();
    const headers = readHeaders(reader, this.room);
    if (reader.position !== end) throw new MalformedBatch("a record's length is wrong");
    return { offset, timestamp: this.appendTime ?? createTime, key, value, headers };
  }
}

/** The estimated CPU time to process this many bytes of one of the batch's records, for a `Pacer`. */
export function recordWorkNs(batch: Batch, sizeBytes: number): number {
  return WORK_NS.record + sizeBytes * (batch.attributes & ATTRIBUTE.codec ? WORK_NS.codedByte : WORK_NS.copiedByte);
}

async function decompressedBody(batch: Batch): Promise<Buffer> {
  const stored = batch.bytes.subarray(BATCH_HEADER_BYTES);
  const codec = await codecOf(batch);
  try {
    return codec ? codec.decompress(stored, MAX_DECOMPRESSED_BATCH_BYTES) : stored;
  } catch (error) {
    throw new MalformedBatch(`a batch cannot be decompressed (${messageOf(error)})`);
  }
}

function readHeaders(reader: Reader, room: { parts: number }): readonly RecordHeader[] {
  const count = reader.varint();
  if (count === 0) return NO_HEADERS;
  if (count < 0) throw new MalformedBatch("a record has a negative number of headers");
  if ((room.parts -= count) < 0) throw tooManyParts();
  const headers: RecordHeader[] = [];
  while (headers.length < count) {
    const key = reader.field();
    if (!key) throw new MalformedBatch("a header has no key");
    headers.push({ key, value: reader.field() });
  }
  return headers;
}

function tooManyParts(): MalformedBatch {
  return new MalformedBatch(`a batch has more than ${MAX_PARTS_PER_BATCH} records and headers`);
}
