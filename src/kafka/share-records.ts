import { groupBy, groupNeighbours } from "../base/collections.ts";
import type { Delivered } from "../queues/receiver.ts";
import { encodeBatch } from "../records/encode-batch.ts";
import type { Topic } from "../topics/topic.ts";
import { epochOf } from "./leader-epochs.ts";

const MAX_OFFSET_DELTA = 2 ** 31 - 1;

export interface AcquiredPartition {
  records: Buffer[];
  acquired: { firstOffset: number; lastOffset: number; deliveryCount: number }[];
}

/** Messages need not be neighbours in their topic, so they are encoded afresh, uncompressed and without a producer. */
export function acquiredByPartition(topic: Topic, messages: readonly Delivered[]): Map<number, AcquiredPartition> {
  const byPartition = new Map<number, AcquiredPartition>();
  for (const [partition, own] of groupBy(messages, (message) => message.partition)) {
    own.sort((left, right) => left.record.offset - right.record.offset);
    const acquired: AcquiredPartition["acquired"] = [];
    for (const { record, attempt } of own) {
      const last = acquired.at(-1);
      if (last?.deliveryCount === attempt && last.lastOffset + 1 === record.offset) last.lastOffset++;
      else acquired.push({ firstOffset: record.offset, lastOffset: record.offset, deliveryCount: attempt });
    }
    byPartition.set(partition, { records: batchesOf(topic, own), acquired });
  }
  return byPartition;
}

function batchesOf(topic: Topic, sorted: readonly Delivered[]): Buffer[] {
  // With LogAppendTime, all of a batch's records have one time.
  const logAppendTime = topic.settings["message.timestamp.type"] === "LogAppendTime";
  const runs = groupNeighbours(
    sorted.map(({ record }) => record),
    (first) => first,
    (first, { offset, timestamp }) =>
      offset - first.offset <= MAX_OFFSET_DELTA && (!logAppendTime || timestamp === first.timestamp)
        ? first
        : undefined,
  );
  return runs.map(({ summary: first, elements }) => {
    const records = elements.map(({ offset, timestamp, key, value, headers }) => {
      return { offset: offset - first.offset, timestamp, key, value, headers };
    });
    const batch = encodeBatch(records, { logAppendTime });
    batch.stamp(first.offset, epochOf(topic));
    return batch.bytes;
  });
}
