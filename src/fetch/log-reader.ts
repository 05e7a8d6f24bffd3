import { mapLimited } from "../base/async.ts";
import { orIf } from "../base/errors.ts";
import { Pacer, WORK_NS } from "../base/pacer.ts";
import { SECOND_MS } from "../base/sizes.ts";
import type { TimeLimit } from "../base/time-limit.ts";
import { type EndOverdue, firstDeadlineOf, nextOverdueMs } from "../journal/participant.ts";
import { waitForAny } from "../journal/watcher.ts";
import { checkInRange, type Lane, openPartition, PARALLEL_LANES } from "../lane/lanes.ts";
import { partitionOf } from "../lane/state.ts";
import type { LogRecord } from "../records/record.ts";
import type { Context } from "../storage/context.ts";
import type { Budgeted } from "./answer-memory.ts";
import { type Answer, isAtEnd, type Page, type PageReader, readableEndOf, type Source } from "./answer.ts";
import { RecordPage, SCAN_PAGE_BYTES } from "./record-page.ts";
import type { StoredBatches } from "./stored-batches.ts";

const PARALLEL_RANGES = 8;
const SCAN_PAGE_RECORDS = 2000;
/** A reader that has failed to end an overdue transaction waits this long before it tries again. */
const OVERDUE_RETRY_MS = SECOND_MS;

/** The part of a scan that is in one partition. */
export interface ScanRange extends Source {
  end: number;
  pageBytes?: number;
  pageRecords?: number;
}

export interface ScanOptions<Range> {
  /** Called after each page. Return true to read no more of that range. */
  isDone?: (range: Range) => boolean;
  /** Ends a range where retention or a deletion has overtaken it. By default it goes on from the partition's new start. */
  stopsAtRemoved?: boolean;
  /** Called with each page's records before they are visited. */
  prepare?: ((records: readonly LogRecord[]) => Promise<void>) | undefined;
}

export interface ReadOptions extends Budgeted {
  /** The read waits for more records until this ends. */
  wait: TimeLimit;
  /** Called when another request needs the memory that a partial answer holds. By default it ends `wait`. */
  endWait?: () => void;
  /** Called before each pass over the sources. It may move their offsets. */
  beforeRead?: () => Promise<void>;
  /** Called as a wait for memory begins. The function that it returns is called when that wait ends. */
  onMemoryWait?: () => () => void;
}

/**
 * The one reader of partitions. Fetches over HTTP and Kafka, tails and group polls call `read`. Searches and queues
 * call `scan`. It reads each lane as this process last saw it, so whoever needs the newest records calls `catchUp` first.
 */
export class LogReader implements PageReader {
  constructor(
    private readonly context: Context,
    readonly stored: StoredBatches,
    /** Readers end the overdue transactions that they meet, so that they need not wait for maintenance. */
    readonly endOverdue: EndOverdue,
  ) {}

  /**
   * Catches up on the sources' lanes, once each. If `wait` is given and every source is at its end, it waits for a new
   * entry first and returns true. The read that ends the wait then serves as the catch-up, so any number of waiting
   * readers cost no more than one.
   */
  async catchUp(sources: readonly Source[], wait?: TimeLimit): Promise<boolean> {
    const lanes = lanesOf(sources);
    const waitsFirst = wait !== undefined && sources.every(isAtEnd) && this.withOverdue(sources).length === 0;
    const catchUps = lanes.map((lane) => (waitsFirst ? lane.catchUpLater() : () => lane.catchUp()));
    if (waitsFirst) await this.waitForEntry(lanes, wait);
    await mapLimited(catchUps, PARALLEL_LANES, (catchUp) => catchUp());
    return waitsFirst;
  }

  /** For those who `scan`, since that ends no overdue transactions itself. */
  async catchUpLanes(lanes: readonly Lane[]): Promise<void> {
    await mapLimited(lanes, PARALLEL_LANES, async (lane) => {
      await lane.catchUp();
      if (lane.state.transactions) await this.endOverdue(lane);
    });
  }

  /** Reads into the answer until that is complete or the wait has ended. It takes memory only when there is something to read. */
  async read<One extends Source>(sources: readonly One[], answer: Answer<One>, options: ReadOptions): Promise<void> {
    const { wait, endWait = wait.end, reservation } = options;
    for (;;) {
      for (const lane of this.withOverdue(sources)) await this.endOverdue(lane);
      await options.beforeRead?.();
      if (!sources.every(isAtEnd)) {
        const unread = (): One[] => sources.filter((source) => !isAtEnd(source));
        const wantedBytes = answer.wantedMemoryBytes(unread());
        const onMemoryGranted = options.onMemoryWait?.();
        const grantedBytes =
          reservation && wantedBytes > 0 ? await reservation.acquire(wantedBytes, options.signal) : Infinity;
        onMemoryGranted?.();
        try {
          if (grantedBytes === 0) answer.isFull = true;
          else await answer.collect(unread(), grantedBytes, this);
        } finally {
          if (!answer.isComplete) reservation?.keepWhileWaiting(answer.memoryBytes, endWait);
        }
      }
      if (answer.isComplete || wait.signal.aborted) return;
      if (sources.every(isAtEnd)) await this.waitForEntry(lanesOf(sources), wait);
    }
  }

  /**
   * Passes each record that the ranges still hold to `visit`, which returns false to end its range before that record.
   * Each range's offset is left where reading would go on. It never waits for new records.
   */
  async scan<Range extends ScanRange>(
    ranges: readonly Range[],
    visit: (record: LogRecord, range: Range) => boolean,
    { isDone, stopsAtRemoved = false, prepare }: ScanOptions<Range> = {},
  ): Promise<void> {
    const pacer = new Pacer(this.context.runtime);
    await mapLimited(ranges, PARALLEL_RANGES, async (range) => {
      const { lane, partition, end, pageBytes: maxBytes = SCAN_PAGE_BYTES, pageRecords = Infinity } = range;
      // The range may come from another process, which has seen more of the lane than this one.
      if (readableEndOf(range) < end) await lane.catchUp();
      do {
        const { startOffset } = openPartition(lane, partition);
        if (!stopsAtRemoved) range.offset = Math.max(range.offset, startOffset);
        if (range.offset < startOffset || range.offset >= Math.min(end, readableEndOf(range))) return;

        const maxRecords = Math.min(SCAN_PAGE_RECORDS, pageRecords, end - range.offset);
        const page = new RecordPage(range, { maxRecords, maxBytes });
        await this.fill(page).catch(orIf("offset_out_of_range", undefined));
        if (stopsAtRemoved && range.offset < partitionOf(lane.state, partition).startOffset) return;
        if (prepare) await prepare(page.records);
        const refused = page.records.find((record) => record.offset < end && !visit(record, range));
        range.offset = refused?.offset ?? Math.min(end, page.offset);
        if (refused) return;
        await pacer.spend(WORK_NS.record * page.records.length);
      } while (!isDone?.(range));
    });
  }

  prefetch(source: Source, sizeBytes: number): void {
    this.stored.prefetch(source.lane, source.partition, source.offset, sizeBytes);
  }

  async fill(page: Page): Promise<boolean> {
    const { lane, partition } = page;
    try {
      checkInRange(openPartition(lane, partition), partition, page.offset);
      for (const end = readableEndOf(page); !page.isFull && page.offset < end;) {
        const step = await this.stored.read(page, page.wantedBytes);
        if (!(await page.add(step.batches, step.aborted))) return true;
        // This also passes any gap that compaction has left.
        page.offset = step.nextOffset;
        if (step.pause && !page.isEmpty) break;
      }
      return page.isFull;
    } catch (error) {
      if (page.isEmpty) throw error;
      return true;
    }
  }

  private withOverdue(sources: readonly Source[]): Lane[] {
    const nowMs = this.context.runtime.nowMs();
    return lanesOf(sources.filter(({ lane }) => firstDeadlineOf(lane.state) < nowMs));
  }

  /** It also ends when a transaction in one of the lanes becomes overdue. */
  private async waitForEntry(lanes: readonly Lane[], wait: TimeLimit): Promise<void> {
    const { runtime } = this.context;
    const nowMs = runtime.nowMs();
    const leftMs = nextOverdueMs(lanes, nowMs, OVERDUE_RETRY_MS) - nowMs;
    return waitForAny(runtime, lanes, Math.min(leftMs, wait.limitMs), wait.signal);
  }
}

function lanesOf(sources: readonly Source[]): Lane[] {
  return [...new Set(sources.map(({ lane }) => lane))];
}
