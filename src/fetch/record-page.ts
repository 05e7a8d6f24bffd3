import { KIB, MIB } from "../base/sizes.ts";
import type { Lane } from "../lane/lanes.ts";
import type { Batch } from "../records/batch.ts";
import type { AbortedRanges } from "../records/markers.ts";
import { contentBytes, type LogRecord } from "../records/record.ts";
import { decodeStored } from "../segments/stored-batch.ts";
import type { Page, Source } from "./answer.ts";

export const SCAN_PAGE_BYTES = MIB;
/** A page ends after this many bytes of records have been looked at, even if its filter took none of them. */
const MAX_SCANNED_BYTES = 16 * MIB;
/** What a record or a header counts for in that limit, beside its contents. */
const SCAN_OVERHEAD_BYTES = 16;
const MIN_READ_BYTES = 16 * KIB;

export interface PageLimits {
  maxRecords: number;
  /** Of keys, values and headers. The first record is taken whatever its size. */
  maxBytes: number;
  /** Takes only the records that have this key. */
  key?: Buffer;
  /** Called for each record, in order. Return true to pass over it. */
  skips?: (record: LogRecord) => boolean;
}

/** The decoder: it turns one partition's batches into records. It passes over markers and aborted batches. */
export class RecordPage implements Page {
  readonly lane: Lane;
  readonly partition: number;
  readonly readsUncommitted: boolean | undefined;
  /** Everything before this has been taken or passed over. */
  offset: number;
  readonly records: LogRecord[] = [];
  isFull = false;
  private sizeBytes = 0;
  private scannedBytes = 0;

  constructor(
    source: Source,
    private readonly limits: PageLimits,
  ) {
    ({
      lane: this.lane,
      partition: this.partition,
      offset: this.offset,
      readsUncommitted: this.readsUncommitted,
    } = source);
  }

  get isEmpty(): boolean {
    return this.records.length === 0;
  }

  get wantedBytes(): number {
    return this.limits.key ? SCAN_PAGE_BYTES : Math.max(MIN_READ_BYTES, this.limits.maxBytes - this.sizeBytes);
  }

  async add(batches: readonly Batch[], aborted: AbortedRanges): Promise<boolean> {
    for (const batch of batches) {
      if (batch.isControl || aborted.of(batch)) {
        this.passOver(batch);
        continue;
      }
      const records = await decodeStored(batch, this.lane.id, this.partition);
      if (!records.every((record) => record.offset < this.offset || this.addRecord(record))) return false;
    }
    return true;
  }

  private passOver({ endOffset, bytes }: Batch): void {
    this.offset = endOffset;
    this.isFull ||= (this.scannedBytes += bytes.length) >= MAX_SCANNED_BYTES;
  }

  private addRecord(record: LogRecord): boolean {
    if (this.isFull) return false;
    const { maxRecords, maxBytes, key, skips } = this.limits;
    const sizeBytes = contentBytes(record);
    if (!skips?.(record) && (!key || record.key?.equals(key))) {
      this.isFull = this.records.length > 0 && this.sizeBytes + sizeBytes > maxBytes;
      if (this.isFull) return false;
      this.records.push(key ? copyOf(record) : record);
      this.sizeBytes += sizeBytes;
    }
    this.offset = record.offset + 1;
    this.scannedBytes += SCAN_OVERHEAD_BYTES * (1 + record.headers.length) + sizeBytes;
    this.isFull = this.records.length >= maxRecords || this.scannedBytes >= MAX_SCANNED_BYTES;
    return true;
  }
}

/** A decoded record is a view on its batch's bytes, and keeps all of them in memory. A copy does not. */
export function copyOf(record: LogRecord): LogRecord {
  const copy = (field: Buffer | null): Buffer | null => field && Buffer.from(field);
  const headers = record.headers.map(({ key, value }) => ({ key: Buffer.from(key), value: copy(value) }));
  return { ...record, key: copy(record.key), value: copy(record.value), headers };
}
