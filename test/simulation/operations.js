import { BucketlogError } from "../../src/base/errors.ts";
import { sum } from "../../src/base/sizes.ts";
import { newProducerId } from "../../src/lane/producer-ids.ts";
import { deadLetterHeaderOf } from "../../src/queues/dead-letter-format.ts";
import { deliveryOf, withDelivery } from "../../src/records/delivery-headers.ts";
import { CLASSIC_OPERATIONS } from "./classic-operations.js";
import { KAFKA_GROUP_OPERATIONS } from "./kafka-groups/operations.js";
import { TRANSACTION_OPERATIONS } from "./transactions/operations.js";

import { LaneClosed } from "../../src/lane/lanes.ts";
import { encodeBatch } from "../../src/records/encode-batch.ts";
import { topicNotFound } from "../../src/topics/topic.ts";

const bytesOf = (text) => (text === null ? null : Buffer.from(text));

const toRecord = ({ id, key, value, partition, timestamp }) => ({
  partition,
  timestamp,
  key: bytesOf(key),
  value: bytesOf(value),
  headers: [{ key: bytesOf(id), value: null }],
});

/** What a client can ask of a process, done on its services. A record's id travels in a header. */
const OPERATIONS = {
  ...CLASSIC_OPERATIONS,
  ...KAFKA_GROUP_OPERATIONS,
  ...TRANSACTION_OPERATIONS,
  produce: ({ producer }, { records, producer: id, epoch, sequence, partition, ...request }) =>
    producer.produce({
      ...request,
      records: records.map(toRecord),
      producer: id === undefined ? undefined : { id, epoch, sequences: new Map([[partition, sequence]]) },
    }),
  /** The path that Kafka's Produce takes. */
  async produceBatch({ producer }, { topic, partition, records, producer: id, epoch, sequence }) {
    const numbered = records.map((record, offset) => ({ ...toRecord(record), offset }));
    const batch = encodeBatch(numbered, { producer: { id, epoch, sequence } });
    const writes = await producer.beginBatches(batch.bytes.length);
    const { stored } = await writes.add(topic, partition, batch).finally(() => writes.submit());
    const { baseOffset } = await stored.catch((error) => {
      throw error instanceof LaneClosed ? topicNotFound(topic) : error;
    });
    return records.map((_, index) => ({ partition, offset: baseOffset + index }));
  },
  async lookUp({ fetcher }, name, partition, timestamp) {
    const { topic, found } = await fetcher.offsets(name, partition, timestamp);
    return {
      topicId: topic.id,
      found: found && { id: `${found.headers[0].key}`, offset: found.offset, timestamp: found.timestamp },
    };
  },
  async fetch({ fetcher }, { from, ...request }) {
    const page = await fetcher.fetch({ ...request, start: from, maxBytes: 1 << 20, minBytes: 1 });
    const records = page.records.map(({ offset, timestamp, key, value, headers }) => ({
      offset,
      timestamp,
      id: `${headers[0].key}`,
      key: key && `${key}`,
      value: value && `${value}`,
    }));
    return { ...page, records };
  },
  async poll({ consumers }, group, request) {
    const { partitions, assignment, ...rest } = await consumers.poll(group, {
      ...request,
      maxBytes: 1000,
      minBytes: 1,
    });
    return {
      ...rest,
      records: partitions.flatMap(({ records, ...at }) =>
        records.map(({ offset, headers }) => ({ ...at, offset, id: `${headers[0].key}` })),
      ),
      assignment: assignment.map(({ topic, partition, epoch, offset }) => ({
        topic,
        partition,
        epoch,
        nextOffset: offset,
      })),
    };
  },
  commit: ({ consumers }, group, { cursor }) => consumers.commit(group, cursor).then(() => ({})),
  heartbeat: ({ consumers }, group, { cursor }) => consumers.heartbeat(group, cursor).then(() => ({})),
  leave: ({ consumers }, group, { cursor }) => consumers.leave(group, cursor).then(() => ({})),
  describeGroup: ({ groups }, group) => groups.describe(group),
  resetGroup: ({ groups }, group, { to }) => groups.reset(group, { to }),
  deleteGroup: ({ groups }, group) => groups.delete(group).then(() => ({})),
  produceJobs: ({ producer }, topic, { jobs }) =>
    producer.produce({
      topic,
      partitioner: "round-robin",
      records: jobs.map((job) => ({ key: null, value: bytesOf(job.id), headers: withDelivery([], job) })),
    }),
  async receive({ messages }, queue, request) {
    const { messages: taken, incomplete } = await messages.receive(queue, { ...request, maxBytes: 1 << 20 });
    const received = taken.map(({ record, ...rest }) => ({
      ...rest,
      id: `${record.value}`,
      timestamp: record.timestamp,
      priority: deliveryOf(record.headers).priority,
    }));
    return Object.assign(received, { incomplete });
  },
  settle: ({ messages }, queue, { receipts, action }) => messages.settle(queue, receipts, { action }).then(() => ({})),
  putQueue: ({ queues }, name, settings) => queues.put(name, settings),
  describeQueue: ({ queues }, name) => queues.describe(name),
  redrive: ({ queues }, name) => queues.redrive(name),
  deleteQueue: ({ queues }, name) => queues.delete(name).then(() => ({})),
  async auditQueue({ queues, fetcher }, name) {
    const queue = await queues.describe(name);
    const { partitions } = await fetcher.describe(queue.topic);
    const letters = [];
    for (let start = 0, end = 1; start < end;) {
      const page = await fetcher.fetch({
        topic: queue.deadLetterTopic,
        partition: 0,
        start,
        maxRecords: 1000,
        maxBytes: 1 << 20,
        minBytes: 1,
        waitMs: 0,
      });
      for (const record of page.records.filter((one) => deadLetterHeaderOf(one, "queue") === name))
        letters.push({ id: `${record.value}`, letterId: deadLetterHeaderOf(record, "id") });
      [start, end] = [page.nextOffset, page.highWatermark];
    }
    return { ...queue, letters, recordCount: sum(partitions, ({ latest }) => latest) };
  },
  newProducerId: ({ context }) => newProducerId(context.metadata),
  createTopic: ({ topics }, definition) => topics.create(definition),
  deleteTopic: ({ topics }, name) => topics.delete(name),
  addPartitions: ({ topics }, name, partitions) => topics.change(name, { partitions }),
  deleteRecords: ({ topics }, name, partition, before) => topics.deleteRecords(name, partition, before),
};

/** Gives `{ value }`, or `{ error }` as a problem document would put it. */
export async function perform(bucketlog, operation, args) {
  try {
    return { value: await OPERATIONS[operation](bucketlog, ...args) };
  } catch (error) {
    if (!(error instanceof BucketlogError))
      return { error: { code: "internal_error", detail: error.stack, retriable: false } };
    return { error: { code: error.code, detail: error.message, retriable: error.retriable, ...error.fields } };
  }
}
