import { checksum } from "../base/checksum.ts";
import { firstIndexWhere, upTo } from "../base/collections.ts";
import { unwrap, wrap } from "../base/envelope.ts";
import { damaged } from "../base/errors.ts";
import type { Batch } from "../records/batch.ts";
import { readInt64, writeInt64 } from "../records/binary-fields.ts";
import type { AbortedRange } from "../records/markers.ts";
import { describeObject, type Segment, type SegmentRange } from "./segment.ts";

// A segment's log is cut into blocks of whole batches. The offset index has an entry for each block. The time index has
// one for each block that raises the largest timestamp so far. The third index has one for each abort marker.
const BLOCK_ENTRY_BYTES = 16;
const TIME_ENTRY_BYTES = 12;
const ABORT_ENTRY_BYTES = 24;
/** The interval widens for a large segment, so that an index is always one modest read. */
const MAX_BLOCKS = 65_536;
const MAX_FOOTER_HEADER_BYTES = 320;

/** The footer repeats what the manifest says, so that a segment can be understood, and checked, on its own. */
interface FooterHeader extends SegmentRange {
  lane: string;
  logBytes: number;
  blocks: number;
  times: number;
}

export interface Block {
  /** The base offset of the block's first batch. */
  baseOffset: number;
  position: number;
  checksum: number;
}

export interface TimeEntry {
  /** The largest in this block and all before it. */
  timestamp: number;
  block: number;
}

/** Builds a segment's footer from its batches as they stream past. */
export class IndexBuilder {
  readonly blocks: Block[] = [];
  readonly times: TimeEntry[] = [];
  logBytes = 0;
  batchCount = 0;
  private readonly intervalBytes: number;

  constructor(
    intervalBytes: number,
    expectedLogBytes: number,
    private readonly aborted: readonly AbortedRange[] = [],
  ) {
    this.intervalBytes = Math.max(1, intervalBytes, Math.ceil(expectedLogBytes / MAX_BLOCKS));
  }

  maxFooterBytes(logBytes: number, batchCount: number): number {
    const blocks = Math.min(batchCount, Math.ceil(logBytes / this.intervalBytes));
    return (
      MAX_FOOTER_HEADER_BYTES +
      blocks * (BLOCK_ENTRY_BYTES + TIME_ENTRY_BYTES) +
      this.aborted.length * ABORT_ENTRY_BYTES
    );
  }

  add(
    batch: Batch,
    beginsBlock = this.logBytes - (this.blocks.at(-1)?.position ?? -Infinity) >= this.intervalBytes,
  ): void {
    let block = this.blocks.at(-1);
    if (!block || beginsBlock)
      this.blocks.push((block = { baseOffset: batch.baseOffset, position: this.logBytes, checksum: 0 }));
    block.checksum = checksum(batch.bytes, block.checksum);
    this.logBytes += batch.bytes.length;
    this.batchCount++;

    const last = this.times.at(-1);
    const entry = { timestamp: batch.maxTimestamp, block: this.blocks.length - 1 };
    if (batch.isControl || (last && entry.timestamp <= last.timestamp)) return;
    if (last?.block === entry.block) this.times.pop();
    this.times.push(entry);
  }

  get maxTimestamp(): number {
    return this.times.at(-1)?.timestamp ?? -1;
  }

  footer(lane: string, range: SegmentRange): Buffer {
    const { blocks, times, logBytes, aborted } = this;
    const timesAt = blocks.length * BLOCK_ENTRY_BYTES;
    const abortsAt = timesAt + times.length * TIME_ENTRY_BYTES;
    const entries = Buffer.alloc(abortsAt + aborted.length * ABORT_ENTRY_BYTES);
    blocks.forEach((block, index) => {
      writeInt64(entries, index * BLOCK_ENTRY_BYTES, block.baseOffset);
      entries.writeUInt32BE(block.position, index * BLOCK_ENTRY_BYTES + 8);
      entries.writeUInt32BE(block.checksum, index * BLOCK_ENTRY_BYTES + 12);
    });
    times.forEach((time, index) => {
      writeInt64(entries, timesAt + index * TIME_ENTRY_BYTES, time.timestamp);
      entries.writeUInt32BE(time.block, timesAt + index * TIME_ENTRY_BYTES + 8);
    });
    aborted.flat().forEach((field, index) => writeInt64(entries, abortsAt + 8 * index, field));
    const header: FooterHeader = { lane, ...range, logBytes, blocks: blocks.length, times: times.length };
    return wrap("segment", header, entries);
  }
}

/** A segment's footer, searched in place without being decoded. */
export class SegmentIndex {
  readonly blockCount: number;
  private readonly timeCount: number;
  private readonly entries: Buffer;
  private decodedAborts: AbortedRange[] | undefined;

  constructor(
    readonly segment: Segment,
    footer: Buffer,
  ) {
    const { header, payload } = unwrap<FooterHeader>("segment", footer, describeObject(segment));
    const repeated = ["partition", "baseOffset", "endOffset", "logBytes"] as const;
    if (!segment.object.includes(`/${header.lane}/`) || repeated.some((field) => header[field] !== segment[field])) {
      throw damaged(describeObject(segment), "it holds another segment than the manifest says");
    }
    this.blockCount = header.blocks;
    this.timeCount = header.times;
    this.entries = payload;
  }

  /** The number after the last block's returns where the segment ends. */
  block(number: number): Block {
    if (number >= this.blockCount)
      return { baseOffset: this.segment.endOffset, position: this.segment.logBytes, checksum: 0 };
    const at = number * BLOCK_ENTRY_BYTES;
    const { entries } = this;
    return {
      baseOffset: readInt64(entries, at),
      position: entries.readUInt32BE(at + 8),
      checksum: entries.readUInt32BE(at + 12),
    };
  }

  get times(): TimeEntry[] {
    return upTo(this.timeCount).map((number) => this.time(number));
  }

  /** The aborted transactions whose markers the segment holds, in their order. */
  get aborted(): readonly AbortedRange[] {
    const { entries } = this;
    const start = this.blockCount * BLOCK_ENTRY_BYTES + this.timeCount * TIME_ENTRY_BYTES;
    return (this.decodedAborts ??= upTo((entries.length - start) / ABORT_ENTRY_BYTES).map((number) => {
      const at = start + number * ABORT_ENTRY_BYTES;
      return [readInt64(entries, at), readInt64(entries, at + 8), readInt64(entries, at + 16)];
    }));
  }

  /** The block in which the first record at or after the offset would be. */
  blockForOffset(offset: number): number {
    return Math.max(0, firstIndexWhere(this.blockCount, (number) => this.block(number).baseOffset > offset) - 1);
  }

  /** The first block that holds a timestamp this late. */
  blockForTime(timestamp: number): number {
    const number = firstIndexWhere(this.timeCount, (candidate) => this.time(candidate).timestamp >= timestamp);
    return number < this.timeCount ? this.time(number).block : this.blockCount;
  }

  /** The blocks that begin in the same stretch of `pageBytes` as this one. `end` is one past the last. */
  pageOf(number: number, pageBytes: number): BlockRange {
    const start = Math.floor(this.block(number).position / pageBytes) * pageBytes;
    const firstFrom = (position: number): number =>
      firstIndexWhere(this.blockCount, (candidate) => this.block(candidate).position >= position);
    return { first: firstFrom(start), end: firstFrom(start + pageBytes) };
  }

  private time(number: number): TimeEntry {
    const at = this.blockCount * BLOCK_ENTRY_BYTES + number * TIME_ENTRY_BYTES;
    return { timestamp: readInt64(this.entries, at), block: this.entries.readUInt32BE(at + 8) };
  }
}

export interface BlockRange {
  first: number;
  end: number;
}

/** What a manifest says of a segment that holds these transactions' markers. */
export function abortSummaryOf(aborted: readonly AbortedRange[]): Pick<Segment, "abortCount" | "abortedFrom"> {
  if (aborted.length === 0) return {};
  const abortedFrom = aborted.reduce((lowest, [, firstOffset]) => Math.min(lowest, firstOffset), Infinity);
  return { abortCount: aborted.length, abortedFrom };
}
