import { sum } from "../base/sizes.ts";
import { STORED } from "../base/stored-names.ts";
import { applyClaimCommand, isClaimCommand, SUBSCRIPTION_LEVEL } from "../journal/claims.ts";
import { arrivalOf, type Basis } from "../journal/late-requests.ts";
import type { Machine } from "../journal/machine.ts";
import { TRANSACTION_LEVEL } from "../journal/participant.ts";
import { KAFKA_GROUPS_LEVEL } from "../storage/cluster-format.ts";
import { applyAdvance, applyCommit, applyReset } from "./apply-offsets.ts";
import { applyEnd, applyPend } from "./apply-transactions.ts";
import { grantUnowned, rebalance } from "./assignor.ts";
import { fingerprintFor, type GuardedCommand } from "./basis.ts";
import { applyClassic, removeClassic } from "./classic/apply.ts";
import {
  DONE,
  type GroupCommand,
  type GroupOutcome,
  MAX_GROUP_PARTITIONS,
  MAX_MEMBERS,
  refused,
  type RegisterTopicCommand,
} from "./commands.ts";
import { applyKip848 } from "./kip848/apply.ts";
import { convertBackIfAllClassic } from "./kip848/convert.ts";
import { applyShare, removeShareMembers } from "./share/apply.ts";
import {
  emptyGroup,
  type GroupState,
  hasKafkaMembers,
  isInUse,
  type Member,
  noteDeparted,
  ownedSlot,
  positionOf,
  restoreGroup,
  sessionsOf,
  snapshotGroup,
} from "./state.ts";

const CLOSED: GroupOutcome = { kind: "closed" };
const STALE: GroupOutcome = { kind: "stale" };
const LATE: GroupOutcome = { kind: "late" };
const ACTIVE: GroupOutcome = { kind: "active" };

export const groupMachine: Machine<GroupState, GroupCommand, GroupOutcome> = {
  level: KAFKA_GROUPS_LEVEL,
  levelOf(command) {
    if (/^(?:kip848|share)-/.test(command.kind) || (command.kind === "classic-join" && command.initialDelayMs))
      return KAFKA_GROUPS_LEVEL;
    if ("transaction" in command) return TRANSACTION_LEVEL;
    if (isClaimCommand(command) || command.kind === "advance") return SUBSCRIPTION_LEVEL;
    return isGuarded(command) || (command.kind === "commit" && command.sequence !== undefined) ? 2 : 1;
  },
  initial: emptyGroup,
  snapshot: snapshotGroup,
  restore: restoreGroup,
  oldestEntryInUse: () => undefined,
  finalOutcome: (state) => (state.closed ? CLOSED : undefined),

  apply(state, command, { timeMs }) {
    if (state.closed) return CLOSED;
    if (isGuarded(command) && command.basis.fingerprint !== fingerprintFor(state, command)) return LATE;
    if (isClaimCommand(command)) return applyClaimCommand(state, command) ? DONE : STALE;
    switch (command.kind) {
      case "advance":
        return applyAdvance(state, command, timeMs);
      case "pend":
      case "classic-pend":
        return applyPend(state, command);
      case "end":
        return applyEnd(state, command, timeMs);
      case STORED.registerTopic:
        return registerTopic(state, command);
      case "forget":
        if (state.topics.get(command.name)?.id !== command.id) return STALE;
        if (isInUse(state, command.name)) return ACTIVE;
        state.topics.delete(command.name);
        return DONE;
      case "join":
        return join(state, { ...command.member, joinedAtMs: timeMs, setBy: command.basis && arrivalOf(command.basis) });
      case "subscribe": {
        const { memberId, topics, sessionTimeoutMs, basis } = command;
        const member = state.members.get(memberId);
        if (!member) return { kind: "fenced", lost: [] };
        Object.assign(member, { topics, sessionTimeoutMs, setBy: basis && arrivalOf(basis) });
        rebalance(state);
        return DONE;
      }
      case "classic-join":
      case "classic-assign":
      case "classic-timeout":
      case "classic-commit":
        return applyClassic(state, command, timeMs);
      case "kip848-join":
      case "kip848-update":
      case "kip848-away":
        return applyKip848(state, command, timeMs);
      case "share-put":
      case "share-add":
      case "share-drop":
        return applyShare(state, command, timeMs);
      case "leave": {
        removeShareMembers(state, command.memberIds);
        if (removeClassic(state, command.memberIds, timeMs)) state.epoch++;
        const leaving = command.memberIds.flatMap((id) => state.members.get(id) ?? []);
        noteDeparted(state, leaving);
        for (const { id } of leaving) state.members.delete(id);
        if (leaving.length > 0) rebalance(state);
        convertBackIfAllClassic(state, timeMs);
        return DONE;
      }
      case "release":
        for (const [topic, partition, epoch] of command.held) {
          const slot = ownedSlot(state, command.memberId, { topic, partition, epoch });
          if (slot && slot.target !== slot.owner) slot.owner = undefined;
        }
        grantUnowned(state);
        return DONE;
      case "commit":
        return applyCommit(state, command, timeMs);
      case "reset":
        return applyReset(state, command, timeMs);
      case "skip": {
        const topic = state.topics.get(command.name);
        if (topic?.id !== command.id) return STALE;
        for (const [partition, earliest, offset] of command.skips) {
          const slot = topic.slots[partition];
          if (slot && (positionOf(slot) ?? 0) < earliest) slot.start = offset;
        }
        return DONE;
      }
      case "close":
        if (sessionsOf(state).length > 0) return ACTIVE;
        if (state.transactions?.open.length) return { kind: "pending" };
        Object.assign(state, emptyGroup(), { closed: true });
        delete state.transactions;
        delete state.dispatch;
        delete state.share;
        delete state.wasKip848;
        return DONE;
    }
  },
};

function isGuarded(command: GroupCommand): command is GuardedCommand & { basis: Basis } {
  return "basis" in command && command.basis !== undefined;
}

function registerTopic(state: GroupState, command: RegisterTopicCommand): GroupOutcome {
  const { name, id, laneCount, partitionCount, replaces, starts } = command;
  const known = state.topics.get(name);
  if (known?.id !== id && (known?.id ?? null) !== replaces) return STALE;
  const topic = known?.id === id ? known : { name, id, laneCount, slots: [] };
  const otherCount = sum(state.topics.values(), (other) => (other === known ? 0 : other.slots.length));
  if (otherCount + partitionCount > MAX_GROUP_PARTITIONS) return { kind: "full", of: "partitions" };

  state.topics.set(name, topic);
  while (topic.slots.length < partitionCount) topic.slots.push({ epoch: 0, serial: 0, rewoundAt: 0 });
  for (const [partition, offset] of starts) {
    const slot = topic.slots[partition];
    if (slot && positionOf(slot) === undefined) slot.start = offset;
  }
  rebalance(state);
  return DONE;
}

function join(state: GroupState, member: Member): GroupOutcome {
  if (state.share) return refused("share_group");
  if (hasKafkaMembers(state)) return refused("mixed");
  const sharing = (field: "instanceId" | "follows"): Member | undefined =>
    [...state.members.values()].find((other) => member[field] !== undefined && other[field] === member[field]);
  const replaced = sharing("follows") ?? sharing("instanceId");
  // If a replaced member could rejoin in place of its replacement, the two would replace each other for ever.
  if (replaced && member.follows !== undefined && replaced.follows !== member.follows)
    return { kind: "fenced", lost: [] };
  if (replaced) state.members.delete(replaced.id);
  else if (state.members.size >= MAX_MEMBERS) return { kind: "full", of: "members" };
  state.members.set(member.id, member);
  delete state.wasKip848;
  for (const { slots } of replaced ? state.topics.values() : []) {
    for (const slot of slots) if (slot.target === replaced?.id) slot.target = member.id;
  }
  rebalance(state);
  return DONE;
}
