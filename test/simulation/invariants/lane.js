import { ok } from "node:assert/strict";
import { endOf } from "../../../src/lane/state.ts";

/** Throws unless the state is one that a lane can be in. */
export function checkLaneState({ closed, partitionCount, partitions, slices, keys, producers, ...lane }) {
  if (closed)
    ok(partitions.size + slices.length + keys.entries.size === 0 && !lane.manifest, "a closed lane holds nothing");
  ok(lane.revision >= lane.leaderEpoch, "each change of leader ends a revision");
  const usedSlices = new Set();
  for (const [partition, { startOffset, endOffset, runs }] of partitions) {
    ok(partition < partitionCount && startOffset <= endOffset, "a partition is open, and starts before it ends");
    runs.forEach((run, index) => {
      const next = runs[index + 1];
      ok(endOf(run) === (next?.baseOffset ?? endOffset), "runs reach the partition's end without a gap");
      ok(run.recordCount >= run.batchCount && run.batchCount > 0, "a run has records");
      ok(run.position + run.sizeBytes <= run.slice.sizeBytes, "a run lies within its slice");
      ok(!next || slices.indexOf(run.slice) <= slices.indexOf(next.slice), "runs are in the order of their slices");
      usedSlices.add(run.slice);
    });
  }
  ok(
    slices.length === usedSlices.size && slices.every((slice) => usedSlices.has(slice)),
    "slices and runs go together",
  );
  for (const [index, { entryNumber, source }] of slices.entries()) {
    ok(entryNumber >= (slices[index - 1]?.entryNumber ?? 0), "slices are in the order of their entries");
    ok(
      !("entryId" in source) || entryNumber <= lane.lastInlineEntry,
      "no inline slice is beyond the last inline entry",
    );
  }
  for (const [name, { value }] of producers.entries) {
    const [, , recent] = value;
    const { endOffset } = partitions.get(Number(name.split(":")[1]));
    ok(recent.length > 0 && recent.length <= 5, "a producer's last five batches are remembered");
    recent.forEach(([sequence, count, offset], index) => {
      const [nextSequence = (sequence + count) % 2 ** 31, , nextOffset = endOffset] = recent[index + 1] ?? [];
      ok(
        nextSequence === (sequence + count) % 2 ** 31 && offset + count <= nextOffset,
        "remembered batches follow each other",
      );
    });
  }
}

/** The numbers that only rise while a lane is open. */
export function risingNumbersOf({ closed, partitions, keys, producers, ...lane }) {
  if (closed) return undefined;
  const { partitionCount, intakeFloor, leaderEpoch, revision, lastInlineEntry, highestForgottenProducer } = lane;
  const numbers = { partitionCount, intakeFloor, leaderEpoch, revision, lastInlineEntry, highestForgottenProducer };
  for (const [partition, { startOffset, endOffset }] of partitions)
    Object.assign(numbers, { [`start of ${partition}`]: startOffset, [`end of ${partition}`]: endOffset });
  return { ...numbers, keys: keys.forgottenThroughMs, producers: producers.forgottenThroughMs };
}

/** What must hold of one command, given the rising numbers from before it. */
export function checkLaneChange(before, state, command, outcome) {
  const after = risingNumbersOf(state);
  ok(before || !after, "a closed lane stays closed");
  if (!after) return;
  for (const [name, number] of Object.entries(before)) ok(after[name] >= number, `${name} never falls`);
  const isFenced =
    (command.epoch ?? before.leaderEpoch) !== before.leaderEpoch ||
    (command.revision ?? before.revision) !== before.revision;
  ok(isFenced === (outcome.kind === "stale"), "a command is refused exactly when its epoch or revision has passed");
  if (outcome.kind === "done" && ["lead", "swap", "fence"].includes(command.kind))
    ok(after.revision > before.revision, "a revision takes one swap, under one leader");
  if (outcome.kind === "appended")
    ok(
      command.slices.every(({ intake }) => !intake || intake.generation >= before.intakeFloor),
      "nothing is introduced from below the floor",
    );
}
