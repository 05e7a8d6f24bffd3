// Sends an import's records, one request at a time, so that each is stored once however often the import is cut off.
//
// The progress is saved before each request. So a later run is in doubt about one request at most. If that was sent a moment
// ago, it is sent again under the same idempotency key. Otherwise the key may have been forgotten, and the request can no longer
// be under way, so the topic is read to see which partitions have their part of it.
import { groupBy } from "../../base/collections.ts";
import { MIB, SECOND_MS } from "../../base/sizes.ts";
import type { TopicDescription } from "../../client/api-types.ts";
import { hasCode } from "../../client/errors.ts";
import { fetchOnce, type FetchQuery } from "../../client/fetch-request.ts";
import { append, refusedRecordOf } from "../../client/produce-request.ts";
import type { Transport } from "../../client/transport.ts";
import { partitionForKey } from "../../records/murmur2.ts";
import { contentJson } from "../../records/record-json.ts";
import { bytesOf, type FileRecord, problemAt } from "./file-record.ts";
import type { ImportProgress, ProgressFile } from "./import-progress.ts";

const MAX_REQUEST_LENGTH = MIB;
const MAX_REQUEST_RECORDS = 10_000;
/** A lane remembers every key for two minutes, unless the topic's window is shorter. */
const KEY_KEPT_MS = 100 * SECOND_MS;

type Placed = FileRecord & { partition: number; json: string };

export class ImportSender {
  private waiting: Placed[] = [];
  private waitingLength = 0;

  constructor(
    private readonly transport: Transport,
    private readonly topic: TopicDescription,
    private readonly file: ProgressFile,
    readonly progress: ImportProgress,
    private readonly signal: AbortSignal,
  ) {}

  /** Records that have neither a partition nor a key go to one partition in each request, and to the next in the next. */
  async add(record: FileRecord): Promise<void> {
    const { partitionCount, done } = this.progress;
    const chosen = record.key ? partitionForKey(record.key, partitionCount) : rotationOf(done) % partitionCount;
    const { partition = chosen, timestamp } = record;
    const content = { ...record, offset: 0, timestamp: 0 };
    const asText = contentJson(content, "text");
    const fields = asText.length > MAX_REQUEST_LENGTH ? contentJson(content, "marked base64") : asText;
    const json = `{${fields},${JSON.stringify({ partition, timestamp }).slice(1)}`;
    this.waiting.push({ ...record, partition, json });
    this.waitingLength += json.length;
    if (this.waitingLength >= MAX_REQUEST_LENGTH || this.waiting.length >= MAX_REQUEST_RECORDS)
      await this.sendWaiting();
  }

  async finish(): Promise<void> {
    if (this.waiting.length > 0) await this.sendWaiting();
    await this.file.write(this.progress);
  }

  private async sendWaiting(): Promise<void> {
    const { progress, waiting, topic, signal } = this;
    const keptMs = Math.min(KEY_KEPT_MS, Number(topic.config["idempotency.window.ms"]) / 2);
    const isForgotten = progress.sentAtMs !== undefined && Math.abs(Date.now() - progress.sentAtMs) > keptMs;
    const missing = isForgotten ? await this.notStored(waiting) : waiting;
    progress.sentAtMs ??= Date.now();
    await this.file.write(progress);
    const idempotencyKey = `${progress.keyPrefix}-${progress.done}-${missing.length}`;
    const records = missing.map(({ json }) => json);
    const placements = await (records.length === 0
      ? []
      : append(this.transport, topic.name, records, { idempotencyKey, signal }).catch((error: unknown) => {
          const { index = -1, problem = "" } = refusedRecordOf(error) ?? {};
          throw missing[index] ? problemAt(missing[index].place, problem) : error;
        }));
    for (const { partition, offset } of placements) progress.floors[partition] = offset + 1;
    Object.assign(progress, { done: progress.done + waiting.length, sentAtMs: undefined });
    [this.waiting, this.waitingLength] = [[], 0];
  }

  private async notStored(records: Placed[]): Promise<Placed[]> {
    const stored = new Set<number>();
    for (const [partition, own] of groupBy(records, (record) => record.partition))
      if (await this.findRun(partition, own)) stored.add(partition);
    return records.filter(({ partition }) => !stored.has(partition));
  }

  /** A request's records for one partition are stored together or not at all, with consecutive offsets. */
  private async findRun(partition: number, run: Placed[]): Promise<boolean> {
    const { topic, progress, signal } = this;
    let offset: number | "earliest" = progress.floors[partition] ?? 0;
    /** The first offsets of the runs that match so far. */
    let starts: number[] = [];
    for (;;) {
      const query: FetchQuery = { topicId: topic.id, offset, maxRecords: 10_000, maxBytes: 2 * MIB, signal };
      const page = await fetchOnce(this.transport, topic.name, partition, query).catch((error: unknown) => {
        if (hasCode(error, "offset_out_of_range") && offset !== "earliest") return undefined;
        throw error;
      });
      for (const found of page?.records ?? []) {
        const bytes = bytesOf(found);
        starts = [...starts, found.offset].filter((start) => isSame(run[found.offset - start], bytes));
        if (starts[0] !== found.offset - run.length + 1) continue;
        progress.floors[partition] = found.offset + 1;
        return true;
      }
      if (page && page.nextOffset >= page.highWatermark) return false;
      offset = page?.nextOffset ?? ("earliest" as const);
    }
  }
}

/** Spreads the numbers of records at which requests begin. */
function rotationOf(done: number): number {
  return Math.imul(done, 0x9e3779b1) >>> 8;
}

/** The server may add a header, or set the time, so those are not compared. */
function isSame(sent: Placed | undefined, stored: ReturnType<typeof bytesOf>): boolean {
  const isEqual = (own: Buffer | null, other: Buffer | null): boolean =>
    own && other ? own.equals(other) : own === other;
  return sent !== undefined && isEqual(sent.key, stored.key) && isEqual(sent.value, stored.value);
}
