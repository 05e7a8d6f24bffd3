import { mapLimited } from "../../base/async.ts";
import { countThatFit } from "../../base/collections.ts";
import { MIB } from "../../base/sizes.ts";
import type { PartitionDescription } from "../../client/api-types.ts";
import { checkSameTopic } from "../../client/fetch-request.ts";
import { approximateBytes } from "../payload.ts";
import type { Api } from "../session.ts";
import { PAGE_RECORDS, PARALLEL_FETCHES, PartitionMerger, type Range } from "./partition-merger.ts";
import type { ShownRecord, TopicIdentity } from "./shown-record.ts";

const MAX_SHOWN = { records: 1000, sizeBytes: 32 * MIB };
/** How many pages one step reads, at most, to find a page of records that pass its filter. */
const MAX_PAGES_PER_STEP = 20;

export type Direction = "older" | "newer";

export interface Selection {
  topic: TopicIdentity;
  partition?: number;
  /** With neither `offset` nor `timestamp`, the newest records come first. */
  offset?: number;
  timestamp?: number;
}

/** As many of the first records as a list may hold. */
export function firstThatFit(records: readonly ShownRecord[]): ShownRecord[] {
  return records.slice(0, Math.min(MAX_SHOWN.records, countThatFit(records, MAX_SHOWN.sizeBytes, approximateBytes)));
}

export async function partitionsOf(
  { admin }: Api,
  { topic, partition }: Selection,
  signal: AbortSignal,
): Promise<PartitionDescription[]> {
  const { id, partitions } = await admin.describeTopic(topic.name, { signal });
  checkSameTopic(topic.name, topic.id, id);
  return partitions.filter((one) => one.partition === (partition ?? one.partition));
}

/** A run of a topic's records that can be extended at either end. When it is full, the other end gives way. */
export class RecordWindow {
  readonly isNewestFirst: boolean;
  /** False once that end has been reached. New records can come all the same. */
  readonly hasMore = { older: true, newer: true };
  private oldestFirst: ShownRecord[] = [];
  /** By partition, the offsets that the window covers. */
  private bounds: Map<number, Range> | undefined;
  private readonly mergers: Partial<Record<Direction, PartitionMerger>> = {};

  constructor(
    private readonly api: Api,
    private readonly selection: Selection,
    private readonly isWanted: (record: ShownRecord) => boolean = () => true,
  ) {
    this.isNewestFirst = (selection.offset ?? selection.timestamp) === undefined;
  }

  get hasBegun(): boolean {
    return this.bounds !== undefined;
  }

  get records(): ShownRecord[] {
    return this.isNewestFirst ? this.oldestFirst.toReversed() : this.oldestFirst;
  }

  /** Adds a page, and returns how many records that was. Make one call at a time. */
  async extend(direction: Direction, signal: AbortSignal): Promise<number> {
    const merger = (this.mergers[direction] ??= await this.newMerger(direction, signal));
    let addedCount = 0;
    for (let pages = 0; pages < MAX_PAGES_PER_STEP && addedCount < PAGE_RECORDS && merger.remaining > 0; pages++) {
      const page = await merger.page(signal);
      const wanted = page.filter(this.isWanted);
      this.moveBounds(direction, page, "past");
      this.add(direction, wanted);
      addedCount += wanted.length;
      if (wanted.length === page.length) break;
    }
    this.hasMore[direction] = merger.remaining > 0;
    if (merger.remaining === 0) this.mergers[direction] = undefined;
    return addedCount;
  }

  private async newMerger(direction: Direction, signal: AbortSignal): Promise<PartitionMerger> {
    const partitions = await partitionsOf(this.api, this.selection, signal);
    const bounds = (this.bounds ??= await this.begin(partitions, signal));
    const ranges = partitions.map(({ partition, earliest, latest }): Range => {
      const shown = bounds.get(partition) ?? { partition, low: 0, high: 0 };
      bounds.set(partition, shown);
      return direction === "older"
        ? { partition, low: earliest, high: shown.low }
        : { partition, low: Math.max(earliest, shown.high), high: latest };
    });
    return new PartitionMerger(
      this.api,
      this.selection.topic,
      ranges.filter(({ low, high }) => low < high),
      direction === "older",
    );
  }

  private async begin(partitions: PartitionDescription[], signal: AbortSignal): Promise<Map<number, Range>> {
    const { topic, offset = Infinity, timestamp } = this.selection;
    const starts = await mapLimited(partitions, PARALLEL_FETCHES, async ({ partition, earliest, latest }) => {
      const isByTime = timestamp !== undefined && latest > earliest;
      const wanted = isByTime
        ? (await this.api.admin.offsets(topic.name, partition, { timestamp, signal })).offset
        : offset;
      const start = Math.max(earliest, Math.min(latest, wanted ?? latest));
      return { partition, start, hasOlder: start > earliest };
    });
    this.hasMore.older = starts.some(({ hasOlder }) => hasOlder);
    return new Map(starts.map(({ partition, start }) => [partition, { partition, low: start, high: start }]));
  }

  private add(direction: Direction, records: ShownRecord[]): void {
    const isOlder = direction === "older";
    const fromThatEnd = [...records.toReversed(), ...(isOlder ? this.oldestFirst : this.oldestFirst.toReversed())];
    const kept = firstThatFit(fromThatEnd);
    this.oldestFirst = isOlder ? kept : kept.toReversed();
    if (kept.length === fromThatEnd.length) return;
    const other = isOlder ? "newer" : "older";
    this.moveBounds(other, fromThatEnd.slice(kept.length).reverse(), "short of");
    this.mergers[other] = undefined;
    this.hasMore[other] = true;
  }

  /** The last record of each partition decides where that end of the window is. */
  private moveBounds(end: Direction, records: readonly ShownRecord[], where: "past" | "short of"): void {
    for (const { partition, offset } of records) {
      const range = this.bounds?.get(partition);
      if (range && end === "older") range.low = where === "past" ? offset : offset + 1;
      else if (range) range.high = where === "past" ? offset + 1 : offset;
    }
  }
}
