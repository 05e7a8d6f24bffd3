import { invalid, required } from "../base/errors.ts";
import { isRecent } from "../base/runtime.ts";
import { MIB, SECOND_MS, sum } from "../base/sizes.ts";
import { LaneClosed, type Lanes } from "../lane/lanes.ts";
import { contentBytes, type LogRecord } from "../records/record.ts";
import type { Context } from "../storage/context.ts";
import { partitionNotFound, topicNotFound, topicReplaced } from "../topics/topic.ts";
import { acquireForRecords, type Budgeted } from "./answer-memory.ts";
import type { Fetcher, Start } from "./fetcher.ts";
import type { LogReader } from "./log-reader.ts";
import { copyOf } from "./record-page.ts";

// One call ends at whichever of these it reaches first.
const MAX_SCANNED_BYTES = 32 * MIB;
const MAX_FOUND_BYTES = MIB;
const MAX_MS = 2 * SECOND_MS;
/** What a record or a header counts for in those, beside its contents. */
const OVERHEAD_BYTES = 64;

/** A record must meet all that are given. */
export interface Criteria {
  key?: Buffer;
  header?: { key: Buffer; value?: Buffer };
  /** Part of the key, the value or a header, in any case. */
  text?: string;
}

/** Where a search has got to. `end` is that partition's end when the search reached it. */
export interface SearchPlace {
  topicId: string;
  partition: number;
  range?: { offset: number; end: number };
}

export interface SearchRequest extends Criteria, Budgeted {
  topic: string;
  /** By default, all of them in order. */
  partition?: number;
  /** In each partition. */
  start: Start;
  after?: SearchPlace;
  maxRecords: number;
  hasRoomFor?: (record: LogRecord) => boolean;
  /** Called with records before they are looked at. */
  prepare?: ((records: readonly LogRecord[]) => Promise<void>) | undefined;
  /** The text of a value, in place of its bytes. If it is undefined, the search stops before that record. */
  textOf?: ((record: LogRecord) => string | undefined) | undefined;
}

export interface SearchResult {
  found: { partition: number; record: LogRecord }[];
  scanned: number;
  /** At most this many offsets are left. */
  remaining: number;
  next?: SearchPlace;
}

/** Looks through a topic's records, a bounded share for each call. Nothing is stored, so any process can go on. */
export class Searcher {
  constructor(
    private readonly context: Context,
    private readonly fetcher: Fetcher,
    private readonly lanes: Lanes,
    private readonly reader: LogReader,
  ) {}

  async search(request: SearchRequest): Promise<SearchResult> {
    try {
      return await this.searchSome(request);
    } catch (error) {
      throw error instanceof LaneClosed ? topicNotFound(request.topic) : error;
    }
  }

  private async searchSome(request: SearchRequest): Promise<SearchResult> {
    const { runtime } = this.context;
    const { after, start, maxRecords, hasRoomFor = () => true, prepare, textOf = plainTextOf } = request;
    const { topic, partitions } = await this.fetcher.describe(request.topic);
    if (after && after.topicId !== topic.id) throw topicReplaced(topic.name);
    const [first, last] = [after?.partition ?? request.partition ?? 0, request.partition ?? topic.partitionCount - 1];
    if (last >= topic.partitionCount) throw partitionNotFound(topic, last);
    if (first > last || first < (request.partition ?? 0))
      throw invalid("cursor", "it is from a search of another partition.");

    const maxFoundBytes = await acquireForRecords(request, maxRecords, MAX_FOUND_BYTES);
    const [matches, startedMs] = [matcherOf(request), runtime.nowMs()];
    const result: SearchResult = { found: [], scanned: 0, remaining: 0 };
    let [scannedBytes, foundBytes] = [0, 0];
    const isOverBudget = (): boolean => scannedBytes >= MAX_SCANNED_BYTES || !isRecent(runtime, startedMs, MAX_MS);
    const stopAt = (partition: number, range?: SearchPlace["range"]): SearchResult => {
      const later = partitions.slice(range ? partition + 1 : partition, last + 1);
      const remaining =
        (range ? range.end - range.offset : 0) + sum(later, ({ earliest, stable }) => stable - earliest);
      return { ...result, remaining, next: { topicId: topic.id, partition, range } };
    };

    for (let partition = first; partition <= last; partition++) {
      if (partition > first && isOverBudget()) return stopAt(partition);
      const lane = this.lanes.of(topic, partition);
      // If the cache of lanes has dropped it since the topic was described, this one has read nothing.
      if (lane.position === 0) await lane.catchUp();
      const { stable } = required(partitions[partition], "a partition");
      const resumed = partition === first ? after?.range : undefined;
      const offset = resumed?.offset ?? (await this.fetcher.resolve(lane, partition, start));
      const range = { lane, partition, offset, end: Math.min(stable, resumed?.end ?? stable) };
      const visit = (record: LogRecord): boolean => {
        const valueText = request.text ? textOf(record) : "";
        if (valueText === undefined) return false;
        const sizeBytes = contentBytes(record) + OVERHEAD_BYTES * (1 + record.headers.length);
        const copy = matches(record, valueText) && copyOf(record);
        if (result.found.length >= maxRecords || foundBytes >= maxFoundBytes || (copy && !hasRoomFor(copy)))
          return false;
        result.scanned++;
        scannedBytes += sizeBytes;
        if (copy) result.found.push({ partition, record: copy });
        if (copy) foundBytes += sizeBytes;
        return true;
      };
      await this.reader.scan([range], visit, { isDone: isOverBudget, prepare });
      if (range.offset < range.end) return stopAt(partition, { offset: range.offset, end: range.end });
    }
    return result;
  }
}

function plainTextOf({ value }: LogRecord): string {
  return value?.toString() ?? "";
}

function matcherOf({ key, header, text }: Criteria): (record: LogRecord, valueText: string) => boolean {
  const wanted = text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "iu") : undefined;
  const hasText = (field: Buffer | null): boolean => field !== null && wanted?.test(field.toString()) === true;
  const hasHeader = ({ headers }: LogRecord): boolean =>
    !header || headers.some((one) => one.key.equals(header.key) && (!header.value || one.value?.equals(header.value)));
  return (record, valueText) =>
    (!key || record.key?.equals(key) === true) &&
    hasHeader(record) &&
    (!wanted ||
      wanted.test(valueText) ||
      hasText(record.key) ||
      record.headers.some((one) => hasText(one.key) || hasText(one.value)));
}
