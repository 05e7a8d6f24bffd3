import { mapLimited } from "../base/async.ts";
import { groupBy } from "../base/collections.ts";
import { required } from "../base/errors.ts";
import type { TransactionClaim, TransactionRef } from "../journal/participant.ts";
import type { RequestOutcome } from "../lane/commands.ts";
import { type Lane, LaneClosed, laneIdOf, PARALLEL_LANES } from "../lane/lanes.ts";
import { partitionOf } from "../lane/state.ts";
import type { Topic } from "../topics/topic.ts";
import { refusalError } from "./acknowledge.ts";
import { checkExpectedOffset } from "./choose-partitions.ts";
import { encodeRuns, type Encoding } from "./encode-runs.ts";
import type { ProduceRequest } from "./request.ts";
import type { LaneRequest } from "./slices.ts";
import type { WritePath } from "./write-attempt.ts";

export type BaseOffsets = [partition: number, baseOffset: number][];

/** One topic's records in a transaction. They are valid and have partitions, and nothing has been written yet. */
export class PlannedWrite {
  readonly lanes: ReadonlyMap<string, Lane>;

  constructor(
    path: WritePath,
    private readonly request: ProduceRequest,
    readonly topic: Topic,
    /** Each record's. */
    readonly partitions: readonly number[],
    private readonly encoding: Encoding,
  ) {
    checkExpectedOffset(request, partitions);
    const laneIds = new Set(partitions.map((partition) => laneIdOf(topic, partition)));
    this.lanes = new Map(Array.from(laneIds, (laneId) => [laneId, path.lanes.get(laneId, topic.name)]));
  }

  /** Throws if the lanes show already that the write would be refused. It reads them only if the write would have to. */
  async checkLanes(): Promise<void> {
    const { expectedOffset } = this.request;
    const [partition = 0] = this.partitions;
    await mapLimited([...this.lanes.values()], PARALLEL_LANES, async (lane) => {
      await lane.catchUpIfStale();
      const conflicts = (): boolean =>
        expectedOffset !== undefined && expectedOffset !== partitionOf(lane.state, partition).endOffset;
      if (conflicts()) await lane.catchUp();
      if (lane.state.closed) throw new LaneClosed();
      const { endOffset } = partitionOf(lane.state, partition);
      if (conflicts()) throw refusalError({ reason: "offset_conflict", endOffset }, lane, partition);
    });
  }

  laneRequests(transaction: TransactionRef, claimIn: (lane: Lane) => TransactionClaim): LaneRequest[] {
    const { request, topic } = this;
    const runs = encodeRuns(request, this.partitions, { transaction, ...this.encoding });
    return Array.from(
      groupBy(runs, ({ header }) => laneIdOf(topic, header[0])),
      ([laneId, own]) => {
        const lane = required(this.lanes.get(laneId), "a lane");
        return {
          lane,
          header: {
            runs: own.map((run) => run.header),
            expectedOffset: request.expectedOffset,
            transaction: claimIn(lane),
          },
          batches: own.flatMap((run) => run.batches),
          isCompacted: topic.settings["cleanup.policy"].compact,
        };
      },
    );
  }
}

/** Throws if the lane has refused any of the request. */
export function baseOffsetsOf({ lane, header }: LaneRequest, { runs, refusal }: RequestOutcome): BaseOffsets {
  if (refusal) throw refusalError(refusal, lane, required(header.runs[0], "a run")[0]);
  return runs.map(([partition, result]) => {
    if (typeof result !== "number") throw refusalError(result, lane, partition);
    return [partition, result];
  });
}
