// A share consumer is sent record batches, and told which of their offsets it has acquired. Long runs of messages are sent
// in the batches that hold them, as Kafka does. Scattered ones are copied into new batches, so that little else is sent.
import { mapLimited } from "../base/async.ts";
import { groupBy, groupNeighbours } from "../base/collections.ts";
import { MIB, sum } from "../base/sizes.ts";
import { TimeLimit } from "../base/time-limit.ts";
import type { Page } from "../fetch/answer.ts";
import { type Lane, laneIdOf, PARALLEL_LANES } from "../lane/lanes.ts";
import type { OpenQueue } from "../queues/open-queue.ts";
import type { Delivered } from "../queues/receiver.ts";
import { type InFlight, sourceOf } from "../queues/state.ts";
import type { Batch } from "../records/batch.ts";
import { encodeBatch } from "../records/encode-batch.ts";
import type { Topic } from "../topics/topic.ts";

const MIN_MEAN_RUN = 16;
/** Stored batches may hold this much more than the messages themselves. */
const MAX_EXTRA_BYTES = MIB;
const RECORD_FRAMING_BYTES = 16;
const MAX_OFFSET_DELTA = 2 ** 31 - 1;

export interface AcquiredRun {
  firstOffset: number;
  lastOffset: number;
  deliveryCount: number;
}

/** Both lists are in order of offset. */
export interface AcquiredPartition {
  partition: number;
  acquired: AcquiredRun[];
  batches: Batch[];
}

type Placed = Pick<InFlight, "offset" | "attempts">;

function runsOf(messages: Placed[]): AcquiredRun[] {
  const runs: AcquiredRun[] = [];
  for (const { offset, attempts } of messages.sort((left, right) => left.offset - right.offset)) {
    const last = runs.at(-1);
    if (last?.deliveryCount === attempts && last.lastOffset + 1 === offset) last.lastOffset++;
    else runs.push({ firstOffset: offset, lastOffset: offset, deliveryCount: attempts });
  }
  return runs;
}

/**
 * Undefined unless that is worth it and all goes well. The caller then reads the records one by one, which also deals
 * with those that were removed, have expired or are slow to read.
 */
export async function inStoredBatches(
  queue: OpenQueue,
  topic: Topic,
  messages: readonly InFlight[],
): Promise<AcquiredPartition[] | undefined> {
  const source = sourceOf(queue.state, messages[0]?.source ?? 0);
  if (source?.id !== topic.id || messages.some((one) => one.source !== source.number)) return undefined;
  const partitions = Array.from(
    groupBy(messages, ({ partition }) => partition),
    ([partition, own]): AcquiredPartition => ({ partition, acquired: runsOf(own), batches: [] }),
  );
  if (sum(partitions, ({ acquired }) => acquired.length) * MIN_MEAN_RUN > messages.length) return undefined;

  const recordBytes = RECORD_FRAMING_BYTES + sum(messages, ({ sizeBytes }) => sizeBytes) / messages.length;
  const room = { bytes: MAX_EXTRA_BYTES + recordBytes * messages.length };
  const { lanes, reader, context } = queue.services;
  const readRuns = async ({ partition, acquired, batches }: AcquiredPartition): Promise<boolean> => {
    const lane = lanes.get(laneIdOf(source, partition));
    for (const run of acquired) {
      const page = new RunPage(lane, partition, run, batches, recordBytes, room);
      if (!page.isFull) await reader.fill(page);
      if (!page.isFull) return false;
    }
    return true;
  };
  const halfLock = new TimeLimit(context.runtime, queue.settings.visibilityTimeoutMs / 2);
  const reading = mapLimited(partitions, PARALLEL_LANES, readRuns).catch(() => [false]);
  const areWhole = await Promise.race([reading, halfLock.ended.then(() => [false])]).finally(halfLock.end);
  const nowMs = queue.nowMs();
  const areDeliverable = messages.every(({ untilMs, expiresMs }) => untilMs > nowMs && expiresMs > nowMs);
  return areWhole.every(Boolean) && areDeliverable ? partitions : undefined;
}

/** Adds to `batches` those that hold one run. It is full only once it has a record for each of the run's offsets. */
class RunPage implements Page {
  offset: number;
  readonly isEmpty = true;

  constructor(
    readonly lane: Lane,
    readonly partition: number,
    private readonly run: AcquiredRun,
    private readonly batches: Batch[],
    private readonly recordBytes: number,
    private readonly room: { bytes: number },
  ) {
    this.offset = this.coveredUntil;
  }

  get isFull(): boolean {
    return this.coveredUntil > this.run.lastOffset;
  }

  get wantedBytes(): number {
    return Math.ceil(this.recordBytes * (this.run.lastOffset + 1 - this.offset));
  }

  add(read: readonly Batch[]): Promise<boolean> {
    for (const batch of read.filter(({ endOffset }) => endOffset > this.coveredUntil)) {
      const hasGaps = batch.baseOffset > this.coveredUntil || batch.recordCount !== batch.endOffset - batch.baseOffset;
      if (this.isFull || hasGaps || (this.room.bytes -= batch.bytes.length) < 0) return Promise.resolve(false);
      this.batches.push(batch);
    }
    return Promise.resolve(true);
  }

  private get coveredUntil(): number {
    return Math.max(this.run.firstOffset, this.batches.at(-1)?.endOffset ?? 0);
  }
}

/** The new batches are uncompressed, and have no producer. */
export function inNewBatches(topic: Topic, messages: readonly Delivered[]): AcquiredPartition[] {
  // With LogAppendTime, all of a batch's records have one time.
  const logAppendTime = topic.settings["message.timestamp.type"] === "LogAppendTime";
  return Array.from(
    groupBy(messages, ({ partition }) => partition),
    ([partition, own]) => {
      const together = groupNeighbours(
        own.map(({ record }) => record).sort((left, right) => left.offset - right.offset),
        (first) => first,
        (first, { offset, timestamp }) =>
          offset - first.offset <= MAX_OFFSET_DELTA && (!logAppendTime || timestamp === first.timestamp)
            ? first
            : undefined,
      );
      const batches = together.map(({ summary: first, elements }) => {
        const batch = encodeBatch(
          elements.map((record) => ({ ...record, offset: record.offset - first.offset })),
          { logAppendTime },
        );
        batch.stamp(first.offset, -1);
        return batch;
      });
      return {
        partition,
        batches,
        acquired: runsOf(own.map(({ record, attempt }) => ({ offset: record.offset, attempts: attempt }))),
      };
    },
  );
}
