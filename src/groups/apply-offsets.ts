import { required } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import { endClaim } from "../journal/claims.ts";
import { arrivalOf, type Basis } from "../journal/late-requests.ts";
import {
  type AdvanceCommand,
  type CommitCommand,
  DONE,
  type GroupOutcome,
  MAX_GROUP_METADATA_LENGTH,
  type ResetCommand,
} from "./commands.ts";
import {
  type GroupPartition,
  type GroupState,
  isInUse,
  keyOf,
  ownedSlot,
  pendingKeysOf,
  positionOf,
  sessionsOf,
  slotOf,
} from "./state.ts";

const TOO_MUCH_METADATA: GroupOutcome = { kind: "full", of: "metadata" };

/**
 * What a commit does to one partition. It is `behind` if the stored offset is further on already, and `superseded` if
 * it was made before a commit that set the offset on purpose.
 */
export type Verdict = "rewind" | "advance" | "behind" | "superseded";

type CommitOrder = Pick<CommitCommand, "serial" | "sequence">;

/**
 * Commits are ordered by their cursor's serial, and then by their sequence. An offset moves back only for a rewind that
 * is newer than every commit so far, and does not move on for a commit from before the last rewind. So a commit that
 * arrives late changes nothing.
 */
export function verdictOn(slot: GroupPartition, commit: CommitOrder, offset: number, rewind: number): Verdict {
  const { serial, sequence = 0 } = commit;
  const last = lastOrderIn(slot, commit);
  if (rewind > last.serial || (rewind === last.serial && sequence > last.sequence)) return "rewind";
  if (offset < (positionOf(slot) ?? 0)) return "behind";
  const isEarlierInCursor = serial === last.serial && sequence < last.sequence;
  return serial < last.rewoundAt || isEarlierInCursor ? "superseded" : "advance";
}

/** A slot stores serial plus sequence, as level 1 sends them. If either sequence is unknown, the sums are compared. */
function lastOrderIn(
  slot: GroupPartition,
  commit: CommitOrder,
): { serial: number; sequence: number; rewoundAt: number } {
  const sequence = commit.sequence === undefined ? 0 : (slot.sequence ?? commit.sequence);
  return { serial: slot.serial - sequence, sequence, rewoundAt: slot.rewoundAt - sequence };
}

/** Stores nothing unless the member still owns every partition in the commit. */
export function applyCommit(state: GroupState, command: CommitCommand, timeMs: number): GroupOutcome {
  const { memberId, serial, sequence = 0, offsets } = command;
  const changes = offsets.map(([topic, partition, epoch, offset, rewind, metadata]) => {
    return {
      topic,
      partition,
      slot: ownedSlot(state, memberId, { topic, partition, epoch }),
      offset,
      rewind,
      metadata,
    };
  });
  const lost = changes.filter(({ slot }) => !slot).map(({ topic, partition }) => ({ topic, partition }));
  if (lost.length > 0 || !state.members.has(memberId)) return { kind: "fenced", lost };
  if (!hasRoomFor(state, changes)) return TOO_MUCH_METADATA;

  for (const { offset, rewind, metadata, ...change } of changes) {
    const slot = required(change.slot, "an owned slot");
    const verdict = verdictOn(slot, command, offset, rewind);
    if (verdict === "behind" || verdict === "superseded") continue;
    const last = lastOrderIn(slot, command);
    const newSequence = serial > last.serial ? sequence : Math.max(sequence, last.sequence);
    slot.rewoundAt = (verdict === "rewind" ? rewind : last.rewoundAt) + newSequence;
    slot.serial = Math.max(last.serial, serial) + newSequence;
    slot.sequence = command.sequence === undefined ? undefined : newSequence;
    setOffset(slot, offset, metadata, timeMs);
  }
  return DONE;
}

export function applyReset(state: GroupState, command: ResetCommand, timeMs: number): GroupOutcome {
  const { topics } = command;
  const pending = pendingKeysOf(state);
  if (topics.some(({ name, offsets }) => offsets.some(([partition]) => pending.has(keyOf({ topic: name, partition })))))
    return { kind: "pending" };
  // Kafka members' subscriptions are opaque to `apply`, so while there are any, offsets may only be removed.
  const isBlocked =
    state.classic.members.length > 0 && topics.some(({ offsets }) => offsets.some(([, offset]) => offset >= 0));
  return isBlocked || topics.some(({ name }) => isInUse(state, name))
    ? { kind: "active" }
    : setOffsets(state, command, timeMs);
}

export function setOffsets(state: GroupState, command: Omit<ResetCommand, "kind">, timeMs: number): GroupOutcome {
  const { topics, basis } = command;
  const changes = topics.flatMap(({ name, id, offsets }) =>
    offsets.map(([partition, offset, metadata]) => {
      const slot = state.topics.get(name)?.id === id ? slotOf(state, { topic: name, partition }) : undefined;
      return { slot, offset, metadata };
    }),
  );
  if (changes.some(({ slot }) => !slot)) return { kind: "stale" };
  if (!hasRoomFor(state, changes)) return TOO_MUCH_METADATA;
  for (const { slot, offset, metadata } of changes)
    setOffset(required(slot, "a slot"), offset, metadata, timeMs, basis);
  if (state.dispatch) endClaim(state.dispatch);
  return DONE;
}

export function applyAdvance(state: GroupState, command: AdvanceCommand, timeMs: number): GroupOutcome {
  const { claimId, name, id, partition, from, to, retry } = command;
  if (sessionsOf(state).length > 0) return { kind: "active" };
  const slot = state.topics.get(name)?.id === id ? slotOf(state, { topic: name, partition }) : undefined;
  if (!slot || state.dispatch?.claim?.id !== claimId || positionOf(slot) !== from) return { kind: "stale" };
  slot.retry = retry;
  if (to <= from) return DONE;
  slot.beforeDispatch ??= { committed: slot.committed };
  slot.committed = { offset: to, timeMs };
  slot.start = undefined;
  return DONE;
}

export function setOffset(
  slot: GroupPartition,
  offset: number,
  metadata: string | undefined,
  timeMs: number,
  basis?: Basis,
): void {
  slot.committed = offset < 0 ? undefined : { offset, metadata, timeMs };
  slot.start = undefined;
  slot.setBy = basis && arrivalOf(basis);
  delete slot.beforeDispatch;
  delete slot.retry;
}

function hasRoomFor(state: GroupState, changes: readonly { slot?: GroupPartition; metadata?: string }[]): boolean {
  const lengthIn = (slot: GroupPartition | undefined): number => slot?.committed?.metadata?.length ?? 0;
  const growth = sum(changes, ({ slot, metadata = "" }) => metadata.length - lengthIn(slot));
  if (growth <= 0) return true;
  return growth + sum(state.topics.values(), ({ slots }) => sum(slots, lengthIn)) <= MAX_GROUP_METADATA_LENGTH;
}
