// When compaction has removed everything from a client's offset to the end of the partition, only a batch can move the
// client to the end. Not all clients understand the same one, and the version of their Fetch tells them apart.
import { AT } from "../records/batch.ts";
import { emptyBatch, encodeBatch } from "../records/encode-batch.ts";
import { encodeMarker } from "../records/markers.ts";

const MAX_OFFSET_DELTA = 2 ** 31 - 1;

/** A batch that moves the client from `offset` to `endOffset` without showing the application a record. */
export function batchAcrossGap(fetchVersion: number, offset: number, endOffset: number): Buffer {
  // An empty batch, like those that Kafka's log cleaner leaves.
  if (fetchVersion >= 12) return emptyBatch(offset, endOffset).bytes;

  // kafkajs moves only past records, and hides those of a control batch.
  if (fetchVersion === 11) {
    const marker = encodeMarker([-1, -1, true], 0);
    marker.stamp(endOffset - 1, -1);
    return marker.bytes;
  }

  // kafka-go goes back to offset 1 after an empty batch, and shows a control batch's record. Like every client it skips
  // a record from before its offset, and it then moves to the end of that record's batch.
  const filler = encodeBatch([{ offset: 0, timestamp: 0, headers: [], key: null, value: null }]);
  filler.stamp(offset - 1, -1);
  filler.bytes.writeInt32BE(Math.min(MAX_OFFSET_DELTA, endOffset - offset), AT.lastOffsetDelta);
  return filler.updateChecksum().bytes;
}
