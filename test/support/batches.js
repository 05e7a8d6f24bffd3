import { sum } from "../../src/base/sizes.ts";

/** Stores batches in partition 0 as they are, as a Kafka producer's are. */
export async function produceBatches(process, topic, batches) {
  const writes = await process.producer.beginBatches(sum(batches, ({ bytes }) => bytes.length));
  const added = [];
  for (const batch of batches) added.push(await writes.add(topic, 0, batch));
  writes.submit();
  return Promise.all(added.map(({ stored }) => stored));
}
