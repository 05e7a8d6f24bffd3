// Kafka's transactional requests, made on a process's services.
import { ATTRIBUTE, splitBatches } from "../../src/records/batch.ts";
import { decodeBatch } from "../../src/records/decode-batch.ts";
import { encodeBatch } from "../../src/records/encode-batch.ts";
import { isAbortMarker } from "../../src/records/markers.ts";
import { KafkaProducers } from "../../src/transactions/kafka-producers.ts";

export const producersOf = ({ transactions }) => new KafkaProducers(transactions);

/** Produce, with one batch. Resolves to its base offset. */
export async function produceInTransaction(process, by, { topic: name, partition, sequence, records }) {
  const numbered = records.map((record, offset) => ({
    key: null,
    headers: [],
    timestamp: process.context.runtime.nowMs(),
    ...record,
    offset,
  }));
  const batch = encodeBatch(numbered, { producer: { ...by.producer, sequence }, flags: ATTRIBUTE.transactional });
  const writes = await process.producer.beginBatches(batch.bytes.length);
  const claimFor = async (topic, ...place) =>
    (await producersOf(process).beginWriting(by, [{ topic, partitions: [partition] }]))(topic, ...place);
  const { stored } = await writes.add(name, partition, batch, claimFor).finally(() => writes.submit());
  return (await stored).baseOffset;
}

export async function addPartition(process, by, { topic, partition }) {
  await producersOf(process).addPartitions(by, [
    { topic: await process.topics.require(topic), partitions: [partition] },
  ]);
}

/** One Fetch, filtered as Kafka's consumers do it: by the response's list of aborted transactions, and its markers. */
export async function fetchAsKafka({ batchFetcher }, { maxBytes = 1 << 20, readsUncommitted, waitMs = 0, ...place }) {
  const source = { ...place, maxBytes };
  const fetched = (await batchFetcher.fetch([source], { maxBytes, minBytes: 1, waitMs, readsUncommitted })).get(source);
  if (fetched.error) throw fetched.error;
  const upcoming = fetched.aborted.toSorted((left, right) => left[1] - right[1]);
  const [abortedIds, records] = [new Set(), []];
  for (const batch of splitBatches(Buffer.concat(fetched.batches))) {
    while (upcoming[0]?.[1] < batch.endOffset) abortedIds.add(upcoming.shift()[0]);
    if (isAbortMarker(batch)) abortedIds.delete(batch.producerId);
    if (!batch.isTransactional || !abortedIds.has(batch.producerId)) records.push(...(await decodeBatch(batch)));
  }
  return { ...fetched, records: records.filter(({ offset }) => offset >= place.offset) };
}
