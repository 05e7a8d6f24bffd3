import type { MemoryBound, ProducerHeader, Refusal } from "./commands.ts";
import { isFull, remember } from "./retry-memory.ts";
import type { LaneState, SequenceRecord } from "./state.ts";

/** As in Kafka, whose producers keep at most this many batches in flight. */
const REMEMBERED_BATCHES = 5;
/** Sequences wrap around to 0 after the largest 32-bit number. */
const SEQUENCE_SPAN = 2 ** 31;

/**
 * If a producer's batch run is next in sequence, records it at `endOffset` and returns undefined. For a duplicate of a
 * recent batch run, returns the original's base offset.
 */
export function admitSequence(
  state: LaneState,
  [id, epoch, firstSequence]: ProducerHeader,
  run: { partition: number; recordCount: number; endOffset: number; arrivalMs: number },
  bound: MemoryBound,
): number | Refusal | undefined {
  const name = `${id}:${run.partition}`;
  const known = state.producers.entries.get(name)?.value;
  if (known && epoch < known[1]) return { reason: "fenced", epoch: known[1] };

  const recent = known?.[1] === epoch ? known[2] : [];
  const repeated = recent.find(([sequence, count]) => sequence === firstSequence && count === run.recordCount);
  if (repeated) {
    remember(state.producers, name, [id, epoch, recent], run.arrivalMs);
    return repeated[2];
  }
  if (run.arrivalMs <= state.producers.forgottenThroughMs) return { reason: "expired" };

  if (!known && isFull(state.producers, bound)) return { reason: "memory_full" };
  const last = recent.at(-1);
  const expectedSequence = last ? (last[0] + last[1]) % SEQUENCE_SPAN : 0;
  const mayBeForgotten = !known && id <= state.highestForgottenProducer;
  if (firstSequence !== expectedSequence && !mayBeForgotten) return { reason: "out_of_sequence", expectedSequence };

  const added: SequenceRecord = [firstSequence, run.recordCount, run.endOffset];
  remember(state.producers, name, [id, epoch, [...recent, added].slice(-REMEMBERED_BATCHES)], run.arrivalMs);
  return undefined;
}

export interface ActiveProducer {
  id: number;
  epoch: number;
  lastSequence?: number;
  lastArrivalMs?: number;
  /** The first offset of its open transaction. */
  openFromOffset?: number;
}

/** The producers that the lane remembers in this partition, and those that have a transaction open there. */
export function producersOf({ producers, transactions }: LaneState, partition: number): ActiveProducer[] {
  const byId = new Map<number, ActiveProducer>();
  for (const [name, { value, latestArrivalMs }] of producers.entries) {
    const [id, epoch, recent] = value;
    const [sequence = 0, count = 0] = recent.at(-1) ?? [];
    if (name === `${id}:${partition}`)
      byId.set(id, { id, epoch, lastSequence: (sequence + count - 1) % SEQUENCE_SPAN, lastArrivalMs: latestArrivalMs });
  }
  for (const { producerId: id, epoch, partitions } of transactions?.open ?? []) {
    const openFromOffset = partitions.find(([written]) => written === partition)?.[1];
    if (openFromOffset !== undefined) byId.set(id, { ...byId.get(id), id, epoch, openFromOffset });
  }
  return [...byId.values()];
}
