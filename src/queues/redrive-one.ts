import { BucketlogError, invalid } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { offsetRangeOf } from "../fetch/offset-range.ts";
import { overtaken } from "../journal/late-requests.ts";
import { SINGLE_REDRIVE_LEVEL } from "../storage/cluster-format.ts";
import { partitionNotFound, type Topic } from "../topics/topic.ts";
import { asSource, MAX_REDRIVEN_AHEAD, MAX_SOURCES, type ScannedSpan } from "./commands.ts";
import { fromDeadLetter } from "./dead-letter-format.ts";
import { toScannedSpan } from "./queue-scanner.ts";
import type { Queue } from "./queue.ts";

/** In the queue's dead-letter topic. */
export interface DeadLetterPlace {
  partition: number;
  offset: number;
}

/** The dead letters of a partition that have been sent back: all those before `before`, and those at `offsets`. */
export interface RedrivenPartition {
  partition: number;
  before: number;
  offsets: number[];
}

/** Returns false if it had been redriven already. */
export async function redriveOne(queue: Queue, topic: Topic, { partition, offset }: DeadLetterPlace): Promise<boolean> {
  const { context, lanes, reader } = queue.services;
  await context.format.require(SINGLE_REDRIVE_LEVEL, "Redriving one dead letter");
  if (partition >= topic.partitionCount) throw partitionNotFound(topic, partition);
  const lane = lanes.of(topic, partition);
  await lane.catchUp();
  const { earliest: start, stable } = offsetRangeOf(lane, partition);
  let found = undefined as ScannedSpan | undefined;
  await reader.scan([{ lane, partition, offset, end: Math.min(stable, offset + 1) }], (stored) => {
    const original = fromDeadLetter(queue.entry, queue.settings.topic, stored);
    found = original && toScannedSpan(original.record, stored.offset, false, queue.nowMs());
    return true;
  });
  if (!found)
    throw invalid(
      "offset",
      `partition ${partition} of ${quote(topic.name)} has no dead letter of this queue at ${offset}.`,
    );
  const outcome = await queue.append({ kind: "redrive", source: asSource(topic), partition, start, found });
  if (outcome.kind !== "refused") return outcome.isRedriven === true;
  if (!queue.state.sources.some(({ id }) => id === topic.id)) throw sourceRefused(queue, topic);
  const detail = `A queue can redrive ${MAX_REDRIVEN_AHEAD} of a topic's dead letters one by one. Redrive all the rest, or delete the oldest.`;
  throw new BucketlogError("too_large", detail);
}

/** Why a dead-letter topic could not be made a source. */
export function sourceRefused({ state }: Queue, topic: Topic): BucketlogError {
  if (state.sources.some(({ name }) => name === topic.name)) return overtaken();
  return new BucketlogError(
    "too_large",
    `A queue can redrive dead letters from ${MAX_SOURCES} topics. Delete an earlier one.`,
  );
}

export function redrivenIn({ state }: Queue, topic: Topic): RedrivenPartition[] {
  const { scanned = {}, until = {}, redrivenAhead = {} } = state.sources.find(({ id }) => id === topic.id) ?? {};
  return Object.keys({ ...scanned, ...until })
    .map(Number)
    .map((partition) => ({
      partition,
      before: Math.max(scanned[partition] ?? 0, until[partition] ?? 0),
      offsets: redrivenAhead[partition] ?? [],
    }));
}
