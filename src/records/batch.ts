import { checksum } from "../base/checksum.ts";
import { WORK_NS } from "../base/pacer.ts";
import { readInt64, writeInt64 } from "./binary-fields.ts";
import { MalformedBatch } from "./record.ts";

/** Where each field of a Kafka record batch (magic 2) lies. The checksum covers everything from the attributes on. */
export const AT = {
  baseOffset: 0,
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  checksum: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  baseTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  producerEpoch: 51,
  baseSequence: 53,
  recordCount: 57,
} as const;

export const BATCH_HEADER_BYTES = 61;
export const MAGIC = 2;
export const ATTRIBUTE = { codec: 0x07, logAppendTime: 0x08, transactional: 0x10, control: 0x20 } as const;

/** A view on the bytes of one batch. */
export class Batch {
  constructor(readonly bytes: Buffer) {}

  get baseOffset(): number {
    return readInt64(this.bytes, AT.baseOffset);
  }

  /** One past the last offset that the batch spans. Compaction may have removed records from within. */
  get endOffset(): number {
    return this.baseOffset + this.bytes.readInt32BE(AT.lastOffsetDelta) + 1;
  }

  get attributes(): number {
    return this.bytes.readUInt16BE(AT.attributes);
  }

  /** A control batch is a transaction's marker. It takes an offset, and holds nothing for an application. */
  get isControl(): boolean {
    return (this.attributes & ATTRIBUTE.control) !== 0;
  }

  get isTransactional(): boolean {
    return (this.attributes & ATTRIBUTE.transactional) !== 0;
  }

  get producerId(): number {
    return readInt64(this.bytes, AT.producerId);
  }

  get maxTimestamp(): number {
    return readInt64(this.bytes, AT.maxTimestamp);
  }

  get recordCount(): number {
    return this.bytes.readInt32BE(AT.recordCount);
  }

  /** The bytes to send, as a new head that has the base offset and this epoch, and a view on all the rest. */
  inParts(leaderEpoch = this.leaderEpoch): [head: Buffer, rest: Buffer] {
    const head = Buffer.allocUnsafe(AT.magic);
    writeInt64(head, AT.baseOffset, this.baseOffset);
    head.writeInt32BE(this.bytes.length - AT.leaderEpoch, AT.length);
    head.writeInt32BE(leaderEpoch, AT.leaderEpoch);
    return [head, this.bytes.subarray(AT.magic)];
  }

  /** The batch with its base offset and leader epoch in its bytes, as a segment holds it. */
  // eslint-disable-next-line @typescript-eslint/prefer-return-this-type -- a subclass returns a copy
  stamped(): Batch {
    return this;
  }

  /** Sets the two fields that the log, not the producer, decides. Neither is under the checksum. */
  stamp(baseOffset: number, leaderEpoch: number): void {
    writeInt64(this.bytes, AT.baseOffset, baseOffset);
    this.bytes.writeInt32BE(leaderEpoch, AT.leaderEpoch);
  }

  get producer(): { id: number; epoch: number; sequence: number } | undefined {
    const { bytes, producerId: id } = this;
    return id < 0
      ? undefined
      : { id, epoch: bytes.readInt16BE(AT.producerEpoch), sequence: bytes.readInt32BE(AT.baseSequence) };
  }

  /** With `isAppendTime`, the timestamp applies to every record in the batch. */
  setMaxTimestamp(timestamp: number, isAppendTime: boolean): void {
    writeInt64(this.bytes, AT.maxTimestamp, timestamp);
    if (isAppendTime) this.bytes.writeUInt16BE(this.attributes | ATTRIBUTE.logAppendTime, AT.attributes);
    this.updateChecksum();
  }

  updateChecksum(): this {
    this.bytes.writeUInt32BE(this.computeChecksum(), AT.checksum);
    return this;
  }

  get leaderEpoch(): number {
    return this.bytes.readInt32BE(AT.leaderEpoch);
  }

  get isIntact(): boolean {
    return this.bytes[AT.magic] === MAGIC && this.computeChecksum() === this.bytes.readUInt32BE(AT.checksum);
  }

  computeChecksum(): number {
    return checksum(this.bytes.subarray(AT.attributes));
  }
}

/** A batch that was stored before it had offsets. Its bytes are shared, so those two fields are kept beside them. */
class PlacedBatch extends Batch {
  constructor(
    bytes: Buffer,
    private readonly placedOffset: number,
    private readonly placedEpoch: number,
  ) {
    super(bytes);
  }

  override get baseOffset(): number {
    return this.placedOffset;
  }

  override get leaderEpoch(): number {
    return this.placedEpoch;
  }

  override stamped(): Batch {
    const copy = new Batch(Buffer.from(this.bytes));
    copy.stamp(this.placedOffset, this.placedEpoch);
    return copy;
  }
}

/** Gives consecutive offsets to batches that have none, without copying or changing their bytes. */
export function placeBatches(batches: readonly Batch[], baseOffset: number, leaderEpoch: number): Batch[] {
  let endOffset = baseOffset;
  return batches.map(
    ({ bytes, recordCount }) => new PlacedBatch(bytes, (endOffset += recordCount) - recordCount, leaderEpoch),
  );
}

/** The estimated CPU time to copy or index a batch, for a `Pacer`. */
export function copyingWorkNs({ bytes }: Batch): number {
  return WORK_NS.batch + WORK_NS.copiedByte * bytes.length;
}

/** Splits concatenated batches, without copying them. */
export function splitBatches(bytes: Buffer): Batch[] {
  const batches: Batch[] = [];
  for (let position = 0; position < bytes.length;) {
    const fits = position + BATCH_HEADER_BYTES <= bytes.length;
    const sizeBytes = fits ? AT.leaderEpoch + bytes.readInt32BE(position + AT.length) : 0;
    if (sizeBytes < BATCH_HEADER_BYTES || position + sizeBytes > bytes.length) {
      throw new MalformedBatch("a batch's length is wrong");
    }
    batches.push(new Batch(bytes.subarray(position, (position += sizeBytes))));
  }
  return batches;
}
