import { invalid } from "../base/errors.ts";
import { recentMap } from "../base/recent-map.ts";
import type { Runtime } from "../base/runtime.ts";
import { partitionForKey } from "../records/murmur2.ts";
import type { ProduceRequest } from "./request.ts";
import { canGoAnywhere } from "./validate.ts";

const MAX_TRACKED_TOPICS = 10_000;

/** A pure function. `rotation`, modulo the count, is the first partition for records with no partition and no key. */
export function choosePartitions(request: ProduceRequest, partitionCount: number, rotation: number): number[] {
  const step = request.partitioner === "round-robin" ? 1 : 0;
  let unplaced = 0;
  return request.records.map(
    ({ partition, key }) =>
      partition ?? (key ? partitionForKey(key, partitionCount) : (rotation + step * unplaced++) % partitionCount),
  );
}

export function checkExpectedOffset({ expectedOffset }: ProduceRequest, partitions: readonly number[]): void {
  if (expectedOffset === undefined || new Set(partitions).size <= 1) return;
  throw invalid("expectedOffset", "it needs all the records to go to one partition, and these go to several.");
}

/** Spreads records that have no partition and no key. The sticky partitioner moves on once for each flush. */
export class PartitionRotation {
  private readonly byTopic = recentMap<{ sticky: number; flushNumber: number; roundRobin: number }>(MAX_TRACKED_TOPICS);

  constructor(private readonly runtime: Runtime) {}

  next(request: ProduceRequest, flushNumber: number): number {
    let positions = this.byTopic.get(request.topic);
    if (!positions) {
      // Short-lived processes would otherwise all begin at partition 0.
      const start = Math.floor(this.runtime.random() * 2 ** 31);
      this.byTopic.set(request.topic, (positions = { sticky: start, flushNumber, roundRobin: start }));
    }
    if (request.partitioner === "round-robin") {
      const rotation = positions.roundRobin;
      positions.roundRobin += request.records.filter(canGoAnywhere).length;
      return rotation;
    }
    if (positions.flushNumber !== flushNumber && request.records.some(canGoAnywhere)) {
      positions.sticky++;
      positions.flushNumber = flushNumber;
    }
    return positions.sticky;
  }
}
