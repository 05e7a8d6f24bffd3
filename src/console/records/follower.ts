import { rotated } from "../../base/collections.ts";
import { sum } from "../../base/sizes.ts";
import type { Api } from "../session.ts";
import { PartitionMerger, type Range } from "./partition-merger.ts";
import { firstThatFit, partitionsOf, type Selection } from "./record-window.ts";
import type { ShownRecord } from "./shown-record.ts";

/** Each takes a request. They take turns, and the rest are skipped. */
const MAX_PARTITIONS_PER_STEP = 100;

/**
 * Follows the end of a topic by polling its offsets, since a browser allows too few connections to long-poll every
 * partition. Its counts are of offsets, so they include a transaction's marker and aborted records.
 */
export class Follower {
  /** Newest first. */
  records: ShownRecord[] = [];
  isPaused = false;
  readonly counts = { arrived: 0, skipped: 0, waiting: 0, dropped: 0 };
  private seenUpTo: Map<number, number> | undefined;
  private steps = 0;

  constructor(
    private readonly api: Api,
    private readonly selection: Selection,
  ) {}

  get hasBegun(): boolean {
    return this.seenUpTo !== undefined;
  }

  /** Shows the newest page of what has arrived since the last step. While it is paused, it only counts. */
  async step(signal: AbortSignal): Promise<void> {
    const { counts, seenUpTo } = this;
    const partitions = await partitionsOf(this.api, this.selection, signal);
    const ranges = partitions
      .map(({ partition, earliest, latest }): Range => ({
        partition,
        low: Math.max(earliest, seenUpTo?.get(partition) ?? 0),
        high: latest,
      }))
      .filter(({ low, high }) => low < high);
    const countOf = (some: Range[]): number => (seenUpTo ? sum(some, ({ low, high }) => high - low) : 0);
    const isHeld = (): boolean => this.isPaused && seenUpTo !== undefined;
    const turns = rotated(ranges, this.steps++ * MAX_PARTITIONS_PER_STEP);
    const merger = new PartitionMerger(this.api, this.selection.topic, turns.slice(0, MAX_PARTITIONS_PER_STEP), true);
    const page = isHeld() ? [] : await merger.page(signal);
    counts.waiting = isHeld() ? countOf(ranges) : 0;
    if (isHeld()) return;
    counts.arrived += countOf(ranges);
    if (seenUpTo) counts.skipped += merger.remaining + countOf(turns.slice(MAX_PARTITIONS_PER_STEP));
    const all = [...page, ...this.records];
    this.records = firstThatFit(all);
    counts.dropped += all.length - this.records.length;
    this.seenUpTo = new Map(partitions.map(({ partition, latest }) => [partition, latest]));
  }
}
