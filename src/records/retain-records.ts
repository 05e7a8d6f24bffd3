import { type Pacer } from "../base/pacer.ts";
import { type Batch, BATCH_HEADER_BYTES } from "./batch.ts";
import { codecOf } from "./compression.ts";
import { RecordCursor, recordWorkNs } from "./decode-batch.ts";
import { finishBatch } from "./encode-batch.ts";
import { type LogRecord, NO_TIMESTAMP } from "./record.ts";

/**
 * The batch with only the records that `keeps` accepts, or undefined if none is left. Those records are copied byte for
 * byte. In the header only the length, the count, the checksum and the largest timestamp can change.
 */
export async function retainRecords(
  batch: Batch,
  keeps: (record: LogRecord) => boolean,
  pacer: Pacer,
): Promise<Batch | undefined> {
  const cursor = await RecordCursor.open(batch);
  const kept = Buffer.allocUnsafe(cursor.body.length);
  let [keptBytes, keptCount, maxTimestamp] = [0, 0, NO_TIMESTAMP];
  for (let start = 0, record; (record = cursor.next()); start = cursor.position) {
    if (keeps(record)) {
      keptBytes += cursor.body.copy(kept, keptBytes, start, cursor.position);
      keptCount++;
      // Retention ages a record without a timestamp by the time in its batch's header, so that time must stay.
      maxTimestamp = Math.max(maxTimestamp, record.timestamp === NO_TIMESTAMP ? batch.maxTimestamp : record.timestamp);
    }
    await pacer.spend(recordWorkNs(batch, cursor.position - start));
  }
  if (keptCount === batch.recordCount) return batch;
  if (keptCount === 0) return undefined;

  const plain = kept.subarray(0, keptBytes);
  const body = (await codecOf(batch))?.compress(plain) ?? plain;
  await pacer.spend(recordWorkNs(batch, keptBytes));
  return finishBatch(Buffer.concat([batch.bytes.subarray(0, BATCH_HEADER_BYTES), body]), keptCount, maxTimestamp);
}
