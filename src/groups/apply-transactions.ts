import { sum } from "../base/sizes.ts";
import { endClaim } from "../journal/claims.ts";
import { type EndCommand, ensureOpen, openIn, recordEnd, refusalToWrite } from "../journal/participant.ts";
import { setOffset } from "./apply-offsets.ts";
import { kindRefusal, refusalOf } from "./classic/apply.ts";
import {
  type CursorToCommit,
  DONE,
  type GroupOutcome,
  MAX_GROUP_METADATA_LENGTH,
  MAX_GROUP_PARTITIONS,
  type PendCommand,
} from "./commands.ts";
import { kip848CommitRefusal } from "./kip848/members.ts";
import {
  type GroupPartition,
  type GroupState,
  isKip848,
  keyOf,
  ownedSlot,
  pendingKeysOf,
  type PendingOffset,
  positionOf,
  slotOf,
} from "./state.ts";

/** Of all a group's open transactions together. */
const MAX_PENDING_OFFSETS = 2 * MAX_GROUP_PARTITIONS;

export function applyPend(state: GroupState, command: PendCommand): GroupOutcome {
  const reason = refusalToWrite(state, command.transaction);
  if (reason) return { kind: "transaction_refused", reason };
  const added = command.kind === "pend" ? fromCursor(state, command) : fromKafka(state, command);
  if (!Array.isArray(added)) return added;

  const own = openIn(state, command.transaction);
  const offsets = [...new Map([...(own?.offsets ?? []), ...added].map((one) => [keyOf(one), one])).values()];
  const all = [...offsets, ...(state.transactions?.open.flatMap((open) => (open === own ? [] : open.offsets)) ?? [])];
  if (all.length > MAX_PENDING_OFFSETS) return { kind: "full", of: "partitions" };
  if (metadataLengthWith(state, all) > MAX_GROUP_METADATA_LENGTH) return { kind: "full", of: "metadata" };
  const open = ensureOpen(state, command.transaction, { offsets });
  open.offsets = offsets;
  if (command.kind === "pend") open.cursor = [command.memberId, command.lineage[0] ?? 0];
  return DONE;
}

/** Why a member may not commit these offsets in a transaction now, if it may not. */
export function refusalOfCursor(
  state: GroupState,
  { memberId, offsets, lineage }: CursorToCommit,
): GroupOutcome | undefined {
  const named = offsets.map(([topic, partition, epoch, , , from]) => ({ at: { topic, partition }, epoch, from }));
  const lost = named.filter(({ at, epoch }) => !ownedSlot(state, memberId, { epoch, ...at })).map(({ at }) => at);
  if (lost.length > 0 || !state.members.has(memberId)) return { kind: "fenced", lost };
  const moved = named.find(({ at, from }) => !from.includes(positionOf(slotOf(state, at)) ?? -1));
  const committed = state.members.get(memberId)?.committedCursor;
  const isOvertaken = committed !== undefined && !lineage.includes(committed, 1);
  if (moved ?? isOvertaken) return { kind: "moved", at: moved?.at };
  const pending = pendingKeysOf(state);
  return named.some(({ at }) => pending.has(keyOf(at))) ? { kind: "pending" } : undefined;
}

export function applyEnd(state: GroupState, command: EndCommand, timeMs: number): GroupOutcome {
  const { offsets = [], cursor } = recordEnd(state, command) ?? {};
  const member = cursor && state.members.get(cursor[0]);
  if (member && command.isCommit) member.committedCursor = cursor[1];
  for (const pending of offsets) {
    const slot = state.topics.get(pending.topic)?.id === pending.topicId ? slotOf(state, pending) : undefined;
    if (!slot) continue;
    // An owner that came meanwhile has been waiting for its position.
    if (slot.owner !== undefined && slot.epoch !== pending.order?.epoch) state.epoch++;
    if (!command.isCommit) continue;
    commitPending(slot, pending, timeMs);
    if (state.dispatch) endClaim(state.dispatch);
  }
  return DONE;
}

function commitPending(slot: GroupPartition, { offset, metadata, before, order }: PendingOffset, timeMs: number): void {
  // An ordinary commit has gone further meanwhile.
  const position = positionOf(slot);
  if (position !== before && (position ?? -1) > offset) return;
  setOffset(slot, offset, metadata, timeMs);
  const sequence = slot.sequence ?? 0;
  if (order?.epoch !== slot.epoch || order.serial <= slot.serial - sequence) return;
  slot.rewoundAt = Math.max(slot.rewoundAt - sequence, order.rewind);
  slot.serial = order.serial;
  slot.sequence = 0;
}

function fromCursor(state: GroupState, command: PendCommand & { kind: "pend" }): PendingOffset[] | GroupOutcome {
  const { serial, offsets } = command;
  return (
    refusalOfCursor(state, command) ??
    offsets.map(([topic, partition, epoch, offset, rewind]) => ({
      topic,
      partition,
      topicId: state.topics.get(topic)?.id ?? "",
      offset,
      before: positionOf(slotOf(state, { topic, partition })),
      order: { epoch, serial, rewind },
    }))
  );
}

/** As in Kafka, a producer that names no member is not checked against the group's generation. */
function fromKafka(state: GroupState, command: PendCommand & { kind: "classic-pend" }): PendingOffset[] | GroupOutcome {
  const { claim, topics } = command;
  const isMember = claim.generation >= 0 || claim.memberId !== "" || claim.instanceId !== null;
  const memberRefusal = isKip848(state) ? kip848CommitRefusal(state, claim, topics) : refusalOf(state.classic, claim);
  const reason = kindRefusal(state, topics) ?? (isMember ? memberRefusal : undefined);
  if (reason) return { kind: "refused", reason };
  const offsets = topics.flatMap(({ name: topic, id: topicId, offsets }) =>
    offsets.map(([partition, offset, metadata]): PendingOffset => {
      return { topic, partition, topicId, offset, metadata, before: positionOf(slotOf(state, { topic, partition })) };
    }),
  );
  const isKnown = (one: PendingOffset): boolean =>
    state.topics.get(one.topic)?.id === one.topicId && slotOf(state, one) !== undefined;
  return offsets.every(isKnown) ? offsets : { kind: "stale" };
}

/** The most that the group could hold once these have taken effect. */
function metadataLengthWith(state: GroupState, pending: readonly PendingOffset[]): number {
  const pendingLength = sum(pending, ({ metadata = "" }) => metadata.length);
  if (pendingLength === 0) return 0;
  const lengthIn = ({ committed }: GroupPartition): number => committed?.metadata?.length ?? 0;
  return pendingLength + sum(state.topics.values(), ({ slots }) => sum(slots, lengthIn));
}
