import { required } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import type { Origin } from "../journal/machine.ts";
import { refusalToWrite } from "../journal/participant.ts";
import { noteWritten } from "./apply-transactions.ts";
import type {
  AppendCommand,
  LaneOutcome,
  Refusal,
  RequestHeader,
  RequestOutcome,
  RetryBounds,
  RunHeader,
} from "./commands.ts";
import { isFlushKey } from "./flush-keys.ts";
import { admitSequence } from "./producer-sequences.ts";
import { forget, isFull, remember } from "./retry-memory.ts";
import { type LaneState, partitionOf, type Slice } from "./state.ts";

const NO_BOUNDS: RetryBounds = { keys: [0, 0], producers: [0, 0] };

export function applyAppend(state: LaneState, { slices, bounds }: AppendCommand, origin: Origin): LaneOutcome {
  if (slices.some(({ intake }) => !intake)) state.lastInlineEntry = origin.entryNumber;
  // The command is refused whole, so that its writer can upload again without a later slice overtaking an earlier one.
  if (slices.some(({ intake }) => intake && intake.generation < state.intakeFloor)) return { kind: "below_floor" };

  const outcomes: RequestOutcome[] = [];
  let inlinePosition = origin.payloadPosition;
  for (const { intake, requests } of slices) {
    const slice: Slice = {
      entryNumber: origin.entryNumber,
      source: intake ? { key: intake.key, checksum: intake.checksum } : { entryId: origin.entryId },
      position: intake ? intake.position : inlinePosition,
      sizeBytes: 0,
      timeMs: origin.timeMs,
      leaderEpoch: state.leaderEpoch,
    };
    const place = intake && isFlushKey(intake.key) ? placerByPartition(requests) : placerInOrder();
    for (const request of requests) {
      outcomes.push(applyRequest(state, request, { slice, positions: request.runs.map(place) }, bounds ?? NO_BOUNDS));
      slice.sizeBytes += sum(request.runs, ([, , , sizeBytes]) => sizeBytes);
    }
    if (!intake) inlinePosition += slice.sizeBytes;
  }

  if (bounds) {
    forget(state.keys, bounds.keys, origin.timeMs);
    for (const [id] of forget(state.producers, bounds.producers, origin.timeMs)) {
      state.highestForgottenProducer = Math.max(state.highestForgottenProducer, id);
    }
  }
  return { kind: "appended", requests: outcomes };
}

/** Given each of a slice's batch runs in turn, it returns where that run's bytes lie in the slice. */
type Placer = (run: RunHeader) => number;

function placerInOrder(start = 0): Placer {
  let end = start;
  return ([, , , sizeBytes]) => (end += sizeBytes) - sizeBytes;
}

function placerByPartition(requests: readonly RequestHeader[]): Placer {
  const placers = new Map<number, Placer>();
  const place = placerInOrder();
  for (const run of requests.flatMap(({ runs }) => runs).sort(([left], [right]) => left - right)) {
    const position = place(run);
    if (!placers.has(run[0])) placers.set(run[0], placerInOrder(position));
  }
  return (run) => required(placers.get(run[0]), "a partition's place")(run);
}

function applyRequest(
  state: LaneState,
  request: RequestHeader,
  { slice, positions }: { slice: Slice; positions: number[] },
  bounds: RetryBounds,
): RequestOutcome {
  const [, keyWindowMs] = bounds.keys;
  const { key, arrivalMs = 0 } = request;
  const known = key && state.keys.entries.get(key.hash)?.value;
  const repeated = known && arrivalMs - known[2] <= keyWindowMs ? known : undefined;
  const first = repeated && { first: { partitionCount: repeated[1], arrivalMs: repeated[2] } };
  if (key && repeated) {
    const [bodyHash, partitionCount, , runs] = repeated;
    if (bodyHash !== key.bodyHash) return { runs: [], refusal: { reason: "key_reused" } };
    remember(state.keys, key.hash, repeated, arrivalMs);
    if (runs) return { runs, ...first };
    if (key.reserves || key.partitionCount !== partitionCount) return { runs: [], ...first, isReserved: true };
  }
  // A key that is still reserved has not been forgotten, however long ago it arrived.
  if (key && !repeated && arrivalMs <= state.keys.forgottenThroughMs)
    return { runs: [], refusal: { reason: "expired" } };
  const refusal = refusalOf(state, request);
  if (refusal) return { runs: [], refusal };
  if (key && !known && isFull(state.keys, bounds.keys)) return { runs: [], refusal: { reason: "memory_full" } };

  const runs: RequestOutcome["runs"] = request.runs.map((run, index) => {
    const [partition, recordCount, , , , producer] = run;
    const { endOffset } = partitionOf(state, partition);
    const settled =
      producer && admitSequence(state, producer, { partition, recordCount, endOffset, arrivalMs }, bounds.producers);
    if (settled !== undefined) return [partition, settled];
    addRun(state, run, slice, required(positions[index], "a run's position"));
    noteWritten(state, partition, endOffset, request.transaction);
    return [partition, endOffset];
  });
  if (!key) return { runs };
  const firstArrivalMs = repeated?.[2] ?? arrivalMs;
  remember(
    state.keys,
    key.hash,
    [key.bodyHash, key.partitionCount, firstArrivalMs, key.reserves ? null : runs],
    arrivalMs,
  );
  return { runs, ...first, ...(key.reserves && { isReserved: true }), ...(first && { completes: true }) };
}

function refusalOf(state: LaneState, { runs, expectedOffset, transaction }: RequestHeader): Refusal | undefined {
  const reason = transaction && refusalToWrite(state, transaction);
  if (reason) return { reason };
  for (const [partition] of runs) {
    if (partition >= state.partitionCount) return { reason: "no_partition" };
    const { endOffset } = partitionOf(state, partition);
    if (expectedOffset !== undefined && expectedOffset !== endOffset) return { reason: "offset_conflict", endOffset };
  }
  return undefined;
}

function addRun(state: LaneState, header: RunHeader, slice: Slice, position: number): void {
  const [partition, recordCount, batchCount, sizeBytes, maxTimestamp] = header;
  const log = partitionOf(state, partition);
  state.partitions.set(partition, log);
  if (state.slices.at(-1) !== slice) state.slices.push(slice);

  const last = log.runs.at(-1);
  if (last?.slice === slice && last.position + last.sizeBytes === position) {
    last.sizeBytes += sizeBytes;
    last.recordCount += recordCount;
    last.batchCount += batchCount;
    last.maxTimestamp = Math.max(last.maxTimestamp, maxTimestamp);
  } else {
    log.runs.push({ slice, position, sizeBytes, baseOffset: log.endOffset, recordCount, batchCount, maxTimestamp });
  }
  log.endOffset += recordCount;
}
