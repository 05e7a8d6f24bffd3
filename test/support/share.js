import { decodeBatch } from "../../src/records/decode-batch.ts";

/** What a share consumer hands on: the acquired records of each partition's batches. Each must be there once. */
export async function messagesIn(partitions) {
  const messages = [];
  for (const { partition, batches, acquired } of partitions) {
    const records = (await Promise.all(batches.map(decodeBatch))).flat();
    for (const { firstOffset, lastOffset, deliveryCount } of acquired) {
      const own = records.filter(({ offset }) => offset >= firstOffset && offset <= lastOffset);
      if (own.length !== lastOffset - firstOffset + 1)
        throw new Error(`The run from ${firstOffset} has ${own.length} records.`);
      messages.push(...own.map((record) => ({ partition, record, deliveryCount })));
    }
  }
  return messages;
}
