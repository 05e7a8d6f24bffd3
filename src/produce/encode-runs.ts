import { groupBy, inGroupsUpTo } from "../base/collections.ts";
import { required } from "../base/errors.ts";
import { KIB, totalLength } from "../base/sizes.ts";
import type { TransactionRef } from "../journal/participant.ts";
import type { RunHeader } from "../lane/commands.ts";
import { ATTRIBUTE } from "../records/batch.ts";
import type { Codec } from "../records/codec.ts";
import { withSentAt } from "../records/delivery-headers.ts";
import { encodeBatch, sizeAlone } from "../records/encode-batch.ts";
import type { LogRecord } from "../records/record.ts";
import type { Settings } from "../topics/settings.ts";
import type { NewRecord, ProduceRequest } from "./request.ts";

/** A reader decodes whole batches, so a long batch run is cut into batches of about this size. */
const TARGET_BATCH_BYTES = 64 * KIB;

export interface EncodedRun {
  header: RunHeader;
  batches: Buffer[];
}

export interface Encoding {
  settings: Settings;
  codec: Codec | undefined;
  nowMs: number;
  /** Such batches have no sequence, since a transaction's write is never sent twice. */
  transaction?: TransactionRef;
}

/** Encodes one batch run for each partition that has records. `partitions` holds each record's partition. */
export function encodeRuns(request: ProduceRequest, partitions: readonly number[], encoding: Encoding): EncodedRun[] {
  const byPartition = groupBy(request.records.entries(), ([index]) => required(partitions[index], "a partition"));
  return Array.from(byPartition, ([partition, indexed]) => {
    const records = indexed.map(([, record]) => record);
    return encodeRun(records, partition, request.producer, encoding);
  });
}

function encodeRun(
  records: NewRecord[],
  partition: number,
  producer: ProduceRequest["producer"],
  { settings, codec, nowMs, transaction }: Encoding,
): EncodedRun {
  const logAppendTime = settings["message.timestamp.type"] === "LogAppendTime";
  const limitBytes = Math.min(TARGET_BATCH_BYTES, settings["max.message.bytes"]);
  const firstSequence = producer?.sequences.get(partition) ?? 0;
  let sequence = firstSequence;
  const inTransaction = transaction && {
    producer: { id: transaction.producerId, epoch: transaction.epoch, sequence: -1 },
    flags: ATTRIBUTE.transactional,
  };

  const toLogRecord = ({ key, value, headers, timestamp: given }: NewRecord, offset: number): LogRecord => {
    const timestamp = logAppendTime ? nowMs : (given ?? nowMs);
    return { offset, timestamp, key, value, headers: timestamp === nowMs ? headers : withSentAt(headers, nowMs) };
  };
  const batches = inGroupsUpTo(limitBytes, records, sizeAlone).map((group) => {
    const stamp = producer && { id: producer.id, epoch: producer.epoch, sequence: sequence % 2 ** 31 };
    sequence += group.length;
    return encodeBatch(group.map(toLogRecord), { codec, logAppendTime, producer: stamp, ...inTransaction });
  });

  const bytes = batches.map((batch) => batch.bytes);
  const maxTimestamp = batches.reduce((max, batch) => Math.max(max, batch.maxTimestamp), 0);
  const header: RunHeader = [partition, records.length, batches.length, totalLength(bytes), maxTimestamp];
  if (producer) header[5] = [producer.id, producer.epoch, firstSequence, 0];
  return { header, batches: bytes };
}
