import { rotated, upTo } from "../base/collections.ts";
import { hasCode } from "../base/errors.ts";
import { Pacer } from "../base/pacer.ts";
import { isRecent } from "../base/runtime.ts";
import { quote } from "../base/text.ts";
import { readableEndOf } from "../fetch/answer.ts";
import type { ScanRange } from "../fetch/log-reader.ts";
import { laneIdsOf, openPartition } from "../lane/lanes.ts";
import type { LogRecord } from "../records/record.ts";
import { subjectsOf } from "../schemas/topic-schemas.ts";
import type { Topic } from "../topics/topic.ts";
import type { Changes, Commit } from "./commit.ts";
import type { DataFiles } from "./data-files.ts";
import type { TablePointer } from "./pointer.ts";
import { RowMaker } from "./rows.ts";
import type { TableServices } from "./services.ts";

/** This many are read from at once, a page of each. */
const PARALLEL_PARTITIONS = 8;
const ROW_BYTE_NS = 20;

/** Reads a topic's committed records into data files, as far as the topic went when this began. */
export class Append {
  /** Damage in a partition stops that one alone. */
  readonly failures: unknown[] = [];
  private ranges: ScanRange[] = [];
  private readonly stopped = new Set<ScanRange>();
  private skippedOffsets = 0;

  private constructor(
    private readonly services: TableServices,
    private readonly topic: Topic,
  ) {}

  static async begin(services: TableServices, topic: Topic, { offsets }: TablePointer): Promise<Append> {
    const { lanes, reader } = services;
    const append = new Append(services, topic);
    const byId = new Map(laneIdsOf(topic).map((id) => [id, lanes.get(id)]));
    await reader.catchUpLanes([...byId.values()]);
    append.ranges = upTo(topic.partitionCount).map((partition) => {
      const lane = byId.get(lanes.of(topic, partition).id) ?? lanes.of(topic, partition);
      const offset = offsets[partition] ?? openPartition(lane, partition).startOffset;
      return { lane, partition, offset, end: readableEndOf({ lane, partition }) };
    });
    return append;
  }

  get isDone(): boolean {
    return this.ranges.every((range) => !this.isUnread(range));
  }

  /** Writes files until it is done, `isOver`, or has enough for one commit. It reads at least one page. */
  async step(commit: Commit, pointer: TablePointer, isOver: () => boolean): Promise<Changes> {
    const { context, schemas, tuning } = this.services;
    const startedMs = context.runtime.nowMs();
    // These are read after the lanes were, so they have the schema of every record that is to be read.
    const rows = new RowMaker(pointer.layout, schemas.store, await schemas.ofTopics.of(subjectsOf(this.topic)));
    if (!pointer.layout.fields) await rows.addLatestSchemas();
    const files = await commit.newDataFiles(startedMs);
    // A backlog in the first partitions must not keep the others waiting for ever.
    const waiting = rotated(this.ranges, Math.floor(context.runtime.random() * this.ranges.length)).filter((one) =>
      this.isUnread(one),
    );
    while (waiting.length > 0) {
      const reading = waiting.splice(0, PARALLEL_PARTITIONS);
      const pages = await Promise.all(reading.map((range) => this.readPage(range)));
      for (const [index, { partition }] of reading.entries())
        await this.addPage(partition, pages[index] ?? [], rows, files);
      waiting.unshift(...reading.filter((range) => this.isUnread(range)));
      const isEnough =
        files.written.length >= tuning.commitFiles || !isRecent(context.runtime, startedMs, tuning.commitIntervalMs);
      if (isEnough || isOver()) break;
    }
    await files.finish();
    const skippedOffsets = pointer.skippedOffsets + this.skippedOffsets;
    this.skippedOffsets = 0;
    return {
      added: files.written,
      layout: rows.layout,
      offsets: this.ranges.map(({ offset }) => offset),
      skippedOffsets,
    };
  }

  private isUnread(range: ScanRange): boolean {
    return range.offset < range.end && !this.stopped.has(range);
  }

  private async readPage(range: ScanRange): Promise<LogRecord[]> {
    const { context, reader } = this.services;
    const { lane, partition, offset } = range;
    const { startOffset } = openPartition(lane, partition);
    if (startOffset > offset) {
      const what = `Offsets ${offset} to ${startOffset - 1} of partition ${partition} of topic ${quote(this.topic.name)}`;
      context.observer.warn(`${what} were deleted before its table had read them, so they are not in it.`);
      this.skippedOffsets += startOffset - offset;
      range.offset = startOffset;
    }
    const records: LogRecord[] = [];
    try {
      await reader.scan([range], (record) => records.push(record) > 0, { isDone: () => true, stopsAtRemoved: true });
    } catch (error) {
      if (!hasCode(error, "data_damaged")) throw error;
      this.failures.push(error);
      this.stopped.add(range);
    }
    return records;
  }

  private async addPage(partition: number, records: LogRecord[], rows: RowMaker, files: DataFiles): Promise<void> {
    const pacer = new Pacer(this.services.context.runtime);
    await rows.prepare(records);
    for (const record of records) {
      const row = rows.rowOf(partition, record);
      const waiting = files.add(rows.layout, row) ?? pacer.spend(ROW_BYTE_NS * row.sizeBytes);
      if (waiting) await waiting;
    }
  }
}
