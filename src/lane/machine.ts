import { STORED } from "../base/stored-names.ts";
import type { Machine } from "../journal/machine.ts";
import { TRANSACTION_LEVEL } from "../journal/participant.ts";
import { overlapping } from "../records/markers.ts";
import { isInFastIntake } from "../storage/fast-intake.ts";
import { applyAppend } from "./apply-append.ts";
import { applyEnd } from "./apply-transactions.ts";
import type { LaneCommand, LaneOutcome, SliceHeader } from "./commands.ts";
import { isFlushKey } from "./flush-keys.ts";
import { restoreLane, snapshotLane } from "./snapshot.ts";
import { emptyLane, type LaneState, oldestInlineEntry, partitionOf, sealedOffsetOf } from "./state.ts";

const DONE: LaneOutcome = { kind: "done" };
const STALE: LaneOutcome = { kind: "stale" };
const CLOSED: LaneOutcome = { kind: "closed" };

export const laneMachine: Machine<LaneState, LaneCommand, LaneOutcome> = {
  level: TRANSACTION_LEVEL,
  levelOf(command) {
    if (command.kind === "end") return TRANSACTION_LEVEL;
    if (command.kind !== "append") return command.kind === "allow-pages" ? 5 : 1;
    if (command.slices.some(({ requests }) => requests.some(({ transaction }) => transaction)))
      return TRANSACTION_LEVEL;
    if (command.slices.some(needsLevel5)) return 5;
    return (command.bounds?.keys[2] ?? command.bounds?.producers[2]) === undefined ? 1 : 2;
  },
  /** A process of an older release may be preparing a swap, which must then fail. */
  onLevelRaised(state) {
    state.revision++;
  },
  isMaintenance: (command) =>
    ["lead", "swap", "fence", "floor", "allow-pages"].includes(command.kind) ||
    (command.kind === "truncate" && command.epoch !== undefined),
  initial: emptyLane,
  snapshot: snapshotLane,
  restore: restoreLane,
  oldestEntryInUse: oldestInlineEntry,
  finalOutcome: (state) => (state.closed ? CLOSED : undefined),

  apply(state, command, origin) {
    if (state.closed) return CLOSED;
    switch (command.kind) {
      case "append":
        return applyAppend(state, command, origin);
      case "end":
        applyEnd(state, command, origin);
        return DONE;
      case "open":
        state.partitionCount = Math.max(state.partitionCount, command.partitionCount);
        state.highestForgottenProducer = Math.max(state.highestForgottenProducer, command.producersThrough ?? -1);
        return DONE;
      case "close":
        Object.assign(state, emptyLane(), { closed: true, lastInlineEntry: state.lastInlineEntry });
        delete state.transactions;
        return DONE;
      case "floor":
        state.intakeFloor = Math.max(state.intakeFloor, command.generation);
        return DONE;
      case "lead":
        if (command.epoch !== state.leaderEpoch) return STALE;
        state.leader = command.leader;
        state.leaderEpoch++;
        state.revision++;
        return DONE;
      case "truncate":
        if ((command.epoch ?? state.leaderEpoch) !== state.leaderEpoch) return STALE;
        for (const [partition, startOffset] of command.starts) {
          const log = partitionOf(state, partition);
          log.startOffset = Math.max(log.startOffset, Math.min(startOffset, log.endOffset));
        }
        return DONE;
      case "swap":
        if (command.epoch !== state.leaderEpoch || command.revision !== state.revision) return STALE;
        state.manifest = command.manifest;
        state.idleHint = command[STORED.idleHint];
        state.revision++;
        dropSlices(state, command.sealedSlices);
        return DONE;
      case "fence":
        if (command.revision !== state.revision) return STALE;
        state.revision++;
        return DONE;
      case "allow-pages":
        return DONE;
    }
  },
};

function needsLevel5({ intake, requests }: SliceHeader): boolean {
  if (intake && (isFlushKey(intake.key) || isInFastIntake(intake.key))) return true;
  return requests.some(({ key }) => key?.reserves);
}

function dropSlices(state: LaneState, count: number): void {
  const sealed = new Set(state.slices.splice(0, count));
  for (const log of state.partitions.values()) {
    log.runs = log.runs.filter((run) => !sealed.has(run.slice));
    const { transactional } = log;
    if (transactional) transactional.aborted = overlapping(transactional.aborted, sealedOffsetOf(log), Infinity);
  }
}
