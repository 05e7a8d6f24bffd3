import { coalesce } from "../base/async.ts";
import { groupBy } from "../base/collections.ts";
import { sum } from "../base/sizes.ts";
import { STORED } from "../base/stored-names.ts";
import { retryIfMissing } from "../journal/missing-data.ts";
import { bandOf } from "./apply-priority-bands.ts";
import type { SpillCommand } from "./commands.ts";
import type { Queue } from "./queue.ts";
import { readyMessagesOf } from "./ready-messages.ts";
import { compare, sortKeyOf, type Span, toRow } from "./spans.ts";
import { readRest, readSpill, writeSpill } from "./spill-objects.ts";
import type { Band, Spill } from "./state.ts";

/** A load from one of many spills reads at least a chunk divided by this. */
const MAX_LOAD_SHARES = 16;

/** Keeps the state small: moves the tail of a long band into objects, and loads it back as delivery reaches it. */
export class Spiller {
  /** One spill or merge, if any is needed. */
  private readonly spillOnce = coalesce(() => this.retrying(() => this.spillOrMerge()));
  /** Loads from one spill, if fewer than a chunk of messages are ready without it. */
  readonly load = coalesce(() => this.retrying(() => this.loadSome()));

  constructor(private readonly queue: Queue) {}

  /** Returns false if the time ran out with spills or merges still to do. The caller must then add no more spans. */
  async spillAsNeeded(isOver: () => boolean): Promise<boolean> {
    while (this.queue.state.bands.some((band) => this.isLong(band) || this.toMerge(band))) {
      if (isOver()) return false;
      await this.spillOnce();
    }
    return true;
  }

  private retrying(work: () => Promise<void>): Promise<void> {
    return retryIfMissing(this.queue.services.context, this.queue.journal, work);
  }

  private isLong({ hot }: Band): boolean {
    return hot.length > 4 * this.queue.services.tuning.chunkSpans;
  }

  private toMerge({ spills }: Band): Spill[] | undefined {
    const { mergeCount, maxSpillSpans } = this.queue.services.tuning;
    if (spills.length < mergeCount) return undefined;
    const rowsOf = ({ rowCount, nextRow }: Spill): number => rowCount - nextRow;
    const tiers = groupBy(spills, (spill) => Math.floor(Math.log2(rowsOf(spill)) / Math.log2(mergeCount)));
    return [...tiers.values()]
      .map((tier) => tier.slice(0, mergeCount))
      .find((tier) => tier.length === mergeCount && sum(tier, rowsOf) <= maxSpillSpans);
  }

  private async spillOrMerge(): Promise<void> {
    const { queue } = this;
    const { context, tuning } = queue.services;
    const { bands, revision } = queue.state;
    for (const [number, band] of bands.entries()) {
      if (this.isLong(band)) {
        const of = { entryNumber: queue.journal.position };
        return this.store(band.hot.slice(2 * tuning.chunkSpans), { revision, [STORED.band]: number, of });
      }
      const merged = this.toMerge(band);
      if (!merged) continue;
      const of = { spills: merged.map(({ key, nextRow }): [string, number] => [key, nextRow]) };
      const parts = await Promise.all(merged.map((spill) => readRest(context, spill)));
      return this.store(parts.flat().sort(compare), { revision, [STORED.band]: number, of });
    }
  }

  private async store(spans: Span[], command: Omit<SpillCommand, "kind" | "spill">): Promise<void> {
    const { context } = this.queue.services;
    const spill = await writeSpill(context, this.queue.entry.id, command.revision, spans);
    const { kind } = await this.queue.append({ kind: "spill", ...command, spill });
    context.observer.count(kind === "refused" ? "spill_refused" : "spills" in command.of ? "spills_merged" : "spilled");
  }

  private async loadSome(): Promise<void> {
    const { queue } = this;
    const { context, tuning } = queue.services;
    const { toLoad } = readyMessagesOf(queue.state, tuning.chunkSpans, queue.nowMs());
    if (!toLoad) return;
    const { band, spill } = toLoad;
    const { key, nextRow: fromRow } = spill;
    // Spills of a timed band interleave, and a whole chunk from each would only have to be spilled again.
    const { isTimed, spills } = bandOf(queue.state, band);
    const count = Math.ceil(tuning.chunkSpans / (isTimed ? Math.min(spills.length, MAX_LOAD_SHARES) : 1));
    const spans = await readSpill(context, spill, fromRow, count + 1);
    const next = spans[count];
    const rows = spans.slice(0, count).map(toRow);
    await queue.append({ kind: "load", [STORED.band]: band, key, fromRow, rows, head: next && sortKeyOf(next) });
    context.observer.count("spill_loaded");
  }
}
