import { mapLimited } from "../../base/async.ts";
import { MIB, sum } from "../../base/sizes.ts";
import { hasCode } from "../../client/errors.ts";
import { fetchOnce } from "../../client/fetch-request.ts";
import type { FetchAnswer } from "../../client/api-types.ts";
import { approximateBytes } from "../payload.ts";
import type { Api } from "../session.ts";
import { DECODED, type ShownRecord, toShown, type TopicIdentity } from "./shown-record.ts";

export const PAGE_RECORDS = 50;
export const PARALLEL_FETCHES = 6;
const PAGE_BYTES = 4 * MIB;
/** For all partitions together, beyond one record of each. */
const MAX_FETCHED_BYTES = 64 * MIB;

/** The offsets of a partition that are still to be fetched. */
export interface Range {
  partition: number;
  low: number;
  high: number;
}

interface Remainder extends Range {
  /** Fetched but not yet shown, in display order. */
  records: ShownRecord[];
  /** How many offsets the next fetch covers, when reading backwards. */
  width: number;
  takenCount: number;
}

/** Merges partitions by timestamp, and keeps the order within each. */
export class PartitionMerger {
  private readonly share: number;
  private readonly remainders: Remainder[];
  private readonly taken: ShownRecord[] = [];

  constructor(
    private readonly api: Api,
    private readonly topic: TopicIdentity,
    ranges: Range[],
    private readonly isBackward: boolean,
  ) {
    this.share = Math.min(PAGE_RECORDS, 5 + Math.ceil((2 * PAGE_RECORDS) / Math.max(1, ranges.length)));
    this.remainders = ranges.map((range) => ({ ...range, records: [], width: this.share, takenCount: 0 }));
  }

  /** At most how many records have not been returned. */
  get remaining(): number {
    return sum(this.remainders, ({ low, high, records }) => Math.max(0, high - low) + records.length);
  }

  /** After a failure, the next call goes on where this one stopped. */
  async page(signal: AbortSignal): Promise<ShownRecord[]> {
    while (this.taken.length < PAGE_RECORDS && sum(this.taken, approximateBytes) < PAGE_BYTES) {
      const usedUp = this.remainders.filter(({ records, low, high }) => records.length === 0 && low < high);
      await mapLimited(usedUp, PARALLEL_FETCHES, (remainder) => this.refill(remainder, signal));
      const [next] = this.remainders
        .filter(({ records }) => records.length > 0)
        .map((remainder) => ({ remainder, rank: this.rankOf(remainder) }))
        // Partitions whose records have the same time take turns, so that none fills the page alone.
        .sort((left, right) => left.rank - right.rank || left.remainder.takenCount - right.remainder.takenCount);
      if (!next) break;
      next.remainder.takenCount++;
      this.taken.push(...next.remainder.records.splice(0, 1));
    }
    return this.taken.splice(0);
  }

  /** By all that it has fetched, so that one record whose time is out of order does not hide those behind it. */
  private rankOf({ records }: Remainder): number {
    return Math.min(...records.map(({ timestamp }) => (this.isBackward ? -timestamp : timestamp)));
  }

  /** Fetches only read forwards, so reading backwards adjusts a window of offsets until one fetch covers it. */
  private async refill(remainder: Remainder, signal: AbortSignal): Promise<void> {
    for (let mayWiden = true; remainder.records.length === 0 && remainder.low < remainder.high;) {
      const { low, high, width } = remainder;
      const from = this.isBackward ? Math.max(low, high - width) : low;
      const page = await this.fetch(remainder, from, signal);
      if (!page) continue;
      const records = page.records.filter(({ offset }) => offset < high).map((one) => toShown(one, this.topic.id));
      if (!this.isBackward) {
        [remainder.records, remainder.low] = [records, page.nextOffset];
      } else if (page.nextOffset < high) {
        remainder.width = Math.ceil((high - from) / 2);
        mayWiden = false;
      } else {
        remainder.records = records.reverse();
        remainder.high = from;
        if (mayWiden && remainder.records.length < this.share) remainder.width *= 2;
      }
    }
  }

  /** If retention has deleted the offset, moves `low` up to the earliest offset and returns undefined. */
  private async fetch(remainder: Remainder, offset: number, signal: AbortSignal): Promise<FetchAnswer | undefined> {
    const { name, id: topicId } = this.topic;
    const maxRecords = Math.min(remainder.high - offset, (this.isBackward ? 2 : 1) * this.share);
    try {
      return await fetchOnce(this.api.transport, name, remainder.partition, {
        topicId,
        offset,
        maxRecords,
        maxBytes: Math.min(MIB, Math.ceil(MAX_FETCHED_BYTES / this.remainders.length)),
        encoding: DECODED,
        signal,
      });
    } catch (error) {
      const earliest = hasCode(error, "offset_out_of_range") ? (error.problem.earliest ?? 0) : 0;
      if (earliest <= offset) throw error;
      remainder.low = earliest;
      return undefined;
    }
  }
}
