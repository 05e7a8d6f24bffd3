import { required } from "../base/errors.ts";
import { STORED } from "../base/stored-names.ts";
import { restoreMemory, type RetryMemorySnapshot, snapshotMemory } from "./retry-memory.ts";
import type { BatchRun, KeyRecord, LaneState, ProducerRecord, Slice, TransactionalPartition } from "./state.ts";

type RunSnapshot = [
  sliceIndex: number,
  position: number,
  sizeBytes: number,
  baseOffset: number,
  recordCount: number,
  batchCount: number,
  maxTimestamp: number,
];

/** A lane's state as a checkpoint stores it. Batch runs, which can be many, are tuples. */
interface LaneSnapshot extends Omit<LaneState, "partitions" | "keys" | "producers" | "idleHint"> {
  [STORED.idleHint]: LaneState["idleHint"];
  partitions: [
    partition: number,
    startOffset: number,
    endOffset: number,
    runs: RunSnapshot[],
    transactional?: TransactionalPartition,
  ][];
  keys: RetryMemorySnapshot<KeyRecord>;
  producers: RetryMemorySnapshot<ProducerRecord>;
}

export function snapshotLane({ idleHint, ...state }: LaneState): LaneSnapshot {
  const sliceIndexes = new Map(state.slices.map((slice, index) => [slice, index]));
  const snapshotRun = (run: BatchRun): RunSnapshot => {
    const { position, sizeBytes, baseOffset, recordCount, batchCount, maxTimestamp } = run;
    const sliceIndex = required(sliceIndexes.get(run.slice), "a run's slice");
    return [sliceIndex, position, sizeBytes, baseOffset, recordCount, batchCount, maxTimestamp];
  };
  return {
    ...state,
    [STORED.idleHint]: idleHint,
    partitions: Array.from(state.partitions, ([partition, { startOffset, endOffset, runs, transactional }]) => {
      const common = [partition, startOffset, endOffset] as const;
      return transactional ? [...common, runs.map(snapshotRun), transactional] : [...common, runs.map(snapshotRun)];
    }),
    keys: snapshotMemory(state.keys),
    producers: snapshotMemory(state.producers),
  };
}

export function restoreLane(stored: unknown): LaneState {
  const { [STORED.idleHint]: idleHint, ...snapshot } = stored as LaneSnapshot;
  return {
    ...snapshot,
    idleHint,
    partitions: new Map(
      snapshot.partitions.map(([partition, startOffset, endOffset, runs, transactional]) => [
        partition,
        {
          startOffset,
          endOffset,
          runs: runs.map((run) => restoreRun(run, snapshot.slices)),
          ...(transactional && { transactional }),
        },
      ]),
    ),
    keys: restoreMemory(snapshot.keys),
    producers: restoreMemory(snapshot.producers),
  };
}

function restoreRun(run: RunSnapshot, slices: Slice[]): BatchRun {
  const [sliceIndex, position, sizeBytes, baseOffset, recordCount, batchCount, maxTimestamp] = run;
  const slice = required(slices[sliceIndex], "a run's slice");
  return { slice, position, sizeBytes, baseOffset, recordCount, batchCount, maxTimestamp };
}
