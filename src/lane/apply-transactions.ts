import { required } from "../base/errors.ts";
import type { Origin } from "../journal/machine.ts";
import { type EndCommand, ensureOpen, recordEnd, type TransactionRef } from "../journal/participant.ts";
import { MARKER_BYTES } from "../records/markers.ts";
import { NO_TIMESTAMP } from "../records/record.ts";
import { firstOpenOffsetsOf, type LaneState, partitionOf, type Slice } from "./state.ts";

/** Call once a batch run has been added to the partition, from `baseOffset` to its end. */
export function noteWritten(
  state: LaneState,
  partition: number,
  baseOffset: number,
  transaction: TransactionRef | undefined,
): void {
  const log = partitionOf(state, partition);
  if (!transaction) {
    if (log.transactional) log.transactional.recordsEnd = log.endOffset;
    return;
  }
  log.transactional ??= { recordsEnd: baseOffset, abortedEnd: 0, aborted: [] };
  const { partitions } = ensureOpen(state, transaction, { partitions: [] });
  const written = partitions.find(([other]) => other === partition);
  if (written) written[2] = log.endOffset;
  else partitions.push([partition, baseOffset, log.endOffset]);
  const firstOffsets = firstOpenOffsetsOf(state);
  if (!firstOffsets?.has(partition)) firstOffsets?.set(partition, baseOffset);
}

export function applyEnd(state: LaneState, command: EndCommand, { entryNumber, timeMs }: Origin): void {
  const open = recordEnd(state, command);
  if (!open) return;
  const { producerId, epoch } = open;
  const slice: Slice = {
    entryNumber,
    source: { marker: [producerId, epoch, command.isCommit] },
    position: 0,
    sizeBytes: MARKER_BYTES,
    timeMs,
    leaderEpoch: state.leaderEpoch,
  };
  state.slices.push(slice);
  for (const [partition, firstOffset, endOffset] of open.partitions) {
    const log = partitionOf(state, partition);
    const baseOffset = log.endOffset++;
    // A marker's time is left out of every index, so that a search by time finds only records.
    const counts = { recordCount: 1, batchCount: 1, maxTimestamp: NO_TIMESTAMP };
    log.runs.push({ slice, position: 0, sizeBytes: MARKER_BYTES, baseOffset, ...counts });
    const transactional = required(log.transactional, "a partition's transactions");
    if (command.isCommit) {
      transactional.recordsEnd = Math.max(transactional.recordsEnd, endOffset);
    } else {
      transactional.aborted.push([producerId, firstOffset, baseOffset]);
      transactional.abortedEnd = log.endOffset;
    }
  }
}
