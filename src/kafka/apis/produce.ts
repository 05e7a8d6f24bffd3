import { orIf } from "../../base/errors.ts";
import { sum } from "../../base/sizes.ts";
import type { StoredBatch } from "../../produce/batch-writes.ts";
import { InvalidRecords, type RecordProblem } from "../../produce/invalid-records.ts";
import { AT, type Batch, MAGIC, splitBatches } from "../../records/batch.ts";
import type { ClaimFor, PartitionsToAdd } from "../../transactions/kafka-producers.ts";
import { type Call, defineApi } from "../define-api.ts";
import { bytes, int16, int32, int64OrNone, list, maybeString, nullable, since } from "../codec/types.ts";
import { ERROR, type Failure, failureOf, KafkaError } from "../errors.ts";
import { nameOrId, resolveTopics } from "../topic-ids.ts";
import { transactorOf, withProducers } from "../transactions.ts";

type PartitionResult = { partition: number; recordErrors?: RecordProblem[] } & Partial<StoredBatch & Failure>;

/**
 * Versions 0 to 2 are advertised because older librdkafka compresses only if they are. They accept the same record
 * batches as later versions, and not the legacy message sets.
 */
export const produce = defineApi(
  {
    key: 0,
    name: "Produce",
    versions: [0, 13],
    flexibleFrom: 9,
    request: {
      transactionalId: since(3, maybeString),
      acks: int16,
      timeoutMs: int32,
      topics: list({ ...nameOrId(13), partitions: list({ partition: int32, records: nullable(bytes) }) }),
    },
    response: {
      topics: list({
        ...nameOrId(13),
        partitions: list({
          partition: int32,
          errorCode: int16,
          baseOffset: int64OrNone,
          appendTimeMs: since(2, int64OrNone),
          startOffset: since(5, int64OrNone),
          recordErrors: since(8, list({ index: int32, message: maybeString })),
          errorMessage: since(8, maybeString),
        }),
      }),
      throttleMs: since(1, int32),
    },
  },
  async ({ transactionalId, acks, topics: asked }, call) => {
    const { topics, withIds } = await resolveTopics(call, asked, { usesIds: call.version >= 13 });
    const sizeBytes = sum(topics, ({ partitions }) => sum(partitions, ({ records }) => records?.length ?? 0));
    const writes = await call.bucketlog.producer.beginBatches(sizeBytes);
    const claimFor = transactionalId === null ? undefined : claimsFor(call, transactionalId, topics);
    const accepted = [];
    for (const { name, partitions } of topics) {
      const results: Promise<PartitionResult>[] = [];
      for (const { partition, records } of partitions) {
        const failed = (error: unknown): PartitionResult => ({
          partition,
          recordErrors: error instanceof InvalidRecords ? error.problems : undefined,
          ...failureOf(error, call),
        });
        try {
          if (acks < -1 || acks > 1) throw new KafkaError("INVALID_REQUIRED_ACKS");
          call.grants.require("write", "topic", name);
          const batch = onlyBatchIn(records);
          const { stored } = await writes.add(name, partition, batch, claimFor?.(batch));
          results.push(stored.then((batch) => ({ partition, ...batch }), failed));
        } catch (error) {
          results.push(Promise.resolve(failed(error)));
        }
      }
      accepted.push({ name, results });
    }
    writes.submit();
    call.letNextBegin();

    const answers = withIds(
      await Promise.all(accepted.map(async ({ name, results }) => ({ name, partitions: await Promise.all(results) }))),
    );
    if (acks !== 0) return { topics: answers };
    closeIfFailed(answers.flatMap(({ partitions }): Partial<Failure>[] => partitions));
    return undefined;
  },
);

/** The transaction is found, and with KIP-890 given the request's partitions, once, when its first valid batch needs it. */
function claimsFor(
  call: Call,
  transactionalId: string,
  topics: { name: string; partitions: { partition: number }[] }[],
): (batch: Batch) => ClaimFor {
  let first: { id: number; epoch: number; claimFor: Promise<ClaimFor> } | undefined;
  const begin = async (producerId: number, epoch: number): Promise<ClaimFor> => {
    const written: PartitionsToAdd[] = [];
    for (const { name, partitions: asked } of topics.filter(({ name }) => call.grants.allow("write", "topic", name))) {
      const highest = asked.reduce((most, { partition }) => Math.max(most, partition), 0);
      const topic = await call.bucketlog.topics.lookUp(name, highest).catch(orIf("invalid_request", undefined));
      const partitions = asked
        .map(({ partition }) => partition)
        .filter((one) => one >= 0 && one < (topic?.partitionCount ?? 0));
      if (topic && partitions.length > 0) written.push({ topic, partitions });
    }
    const by = transactorOf({ transactionalId, producerId, epoch }, call.version >= 12);
    return withProducers(call, transactionalId, (producers) => producers.beginWriting(by, written, call));
  };
  return ({ producer }) =>
    async (...place) => {
      if (!producer) throw new KafkaError("INVALID_RECORD", "A transactional batch needs a producer id.");
      first ??= { ...producer, claimFor: begin(producer.id, producer.epoch) };
      if (first.id !== producer.id || first.epoch !== producer.epoch)
        throw new KafkaError("INVALID_RECORD", "All of a request's batches must have one producer id and epoch.");
      return (await first.claimFor)(...place);
    };
}

function onlyBatchIn(records: Buffer | null): Batch {
  if (records && records.length > AT.magic && records[AT.magic] !== MAGIC) {
    throw new KafkaError("INVALID_RECORD", "Only record batches are taken, which clients have sent since Kafka 0.11.");
  }
  const [batch, ...more] = records ? splitBatches(records) : [];
  if (!batch || more.length > 0) throw new KafkaError("INVALID_RECORD", "Each partition must have exactly one batch.");
  if (!batch.isIntact) throw new KafkaError("CORRUPT_MESSAGE", "The batch's checksum does not match.");
  return batch;
}

/** As in Kafka, closing the connection is the only way to report a failure to a producer with acks=0. */
function closeIfFailed(results: { errorCode?: number; errorMessage?: string | null }[]): void {
  const failure = results.find(({ errorCode }) => errorCode !== undefined && errorCode !== ERROR.REQUEST_TIMED_OUT);
  if (failure) throw new KafkaError("INVALID_REQUEST", `a produce with acks=0 failed. ${failure.errorMessage}`);
}
