import { isDeepStrictEqual } from "node:util";
import { arrivalOf } from "../../journal/late-requests.ts";
import { setOffsets } from "../apply-offsets.ts";
import { DONE, type GroupOutcome, MAX_MEMBERS, refused } from "../commands.ts";
import { kip848CommitRefusal } from "../kip848/members.ts";
import type { TopicOffsets } from "../packed-offsets.ts";
import { type GroupState, isInUse, isKip848, noteDeparted } from "../state.ts";
import type {
  Claim,
  ClassicCommand,
  ClassicMember,
  ClassicState,
  Identity,
  Joining,
  RefusalReason,
} from "./commands.ts";

export function applyClassic(state: GroupState, command: ClassicCommand, timeMs: number): GroupOutcome {
  const { classic } = state;
  if (command.kind === "classic-commit") {
    const reason = commitRefusal(state, command.claim, command.topics);
    return reason ? refused(reason) : setOffsets(state, command, timeMs);
  }

  state.epoch++;
  switch (command.kind) {
    case "classic-join":
      if (state.share) return refused("share_group");
      if (state.members.size > 0) return refused("mixed");
      // Generations go on from the members' epochs, so that no number is used twice.
      if (state.wasKip848) classic.generation = state.epoch;
      delete state.wasKip848;
      return join(classic, command, timeMs);
    case "classic-assign": {
      const reason = refusalOf(classic, command.claim);
      if (reason) return refused(reason);
      if (classic.phase !== "assigning" || classic.leaderId !== command.claim.memberId) return DONE;
      const assignments = new Map(command.assignments);
      for (const member of classic.members) member.assignment = assignments.get(member.id) ?? "";
      enter(classic, "stable", timeMs);
      return DONE;
    }
    case "classic-timeout": {
      if (command.generation !== classic.generation || command.phase !== classic.phase) return { kind: "stale" };
      if (classic.delayUntilMs !== undefined) {
        delete classic.delayUntilMs;
        completeIfReady(classic, timeMs);
        return DONE;
      }
      const isAwaited = ({ id, isReady }: ClassicMember): boolean =>
        classic.phase === "joining" ? !isReady : id === classic.leaderId;
      const overdueIds = classic.members.filter(isAwaited).map(({ id }) => id);
      if (classic.phase !== "stable") removeClassic(state, overdueIds, timeMs);
      return DONE;
    }
  }
}

/** Returns false if none of the ids was a member. */
export function removeClassic(state: GroupState, memberIds: readonly string[], timeMs: number): boolean {
  const { classic } = state;
  const leaving = classic.members.filter(({ id }) => memberIds.includes(id));
  if (leaving.length === 0) return false;
  noteDeparted(state, leaving);
  classic.members = classic.members.filter((member) => !leaving.includes(member));
  prepare(classic, timeMs);
  completeIfReady(classic, timeMs);
  return true;
}

/** Why the claim does not name a member of this generation, if it does not. */
export function refusalOf(classic: ClassicState, claim: Claim): RefusalReason | undefined {
  const generation = classic.members.find(({ id }) => id === claim.memberId)?.formerEpoch ?? classic.generation;
  return identityRefusal(classic, claim) ?? (claim.generation === generation ? undefined : "illegal_generation");
}

export function identityRefusal(
  { members }: ClassicState,
  { memberId, instanceId }: Identity,
): RefusalReason | undefined {
  const member = members.find((one) => (instanceId === null ? one.id === memberId : one.instanceId === instanceId));
  return !member ? "unknown_member" : member.id === memberId ? undefined : "fenced_instance";
}

/** Why a Kafka client may not commit in these topics, whoever it is. */
export function kindRefusal(state: GroupState, topics: readonly { name: string }[]): RefusalReason | undefined {
  if (state.share) return "share_group";
  return !isKip848(state) && topics.some(({ name }) => isInUse(state, name)) ? "mixed" : undefined;
}

/** While members join, they may still commit what they read in the generation that is ending. */
export function commitRefusal(
  state: GroupState,
  claim: Claim,
  topics: readonly Pick<TopicOffsets, "name" | "offsets">[],
): RefusalReason | undefined {
  const { classic } = state;
  if (isKip848(state)) return kip848CommitRefusal(state, claim, topics);
  const ofKind = kindRefusal(state, topics);
  if (ofKind) return ofKind;
  if (claim.generation < 0 && classic.members.length === 0) return undefined;
  return refusalOf(classic, claim) ?? (classic.phase === "assigning" ? "rebalancing" : undefined);
}

function join(classic: ClassicState, command: ClassicCommand & { kind: "classic-join" }, timeMs: number): GroupOutcome {
  const { member: joining, protocolType, isNew, initialDelayMs, basis } = command;
  const { id, instanceId = null } = joining;
  const reason = isNew ? undefined : identityRefusal(classic, { memberId: id, instanceId });
  if (reason) return refused(reason);
  const known = classic.members.find((one) => one.id === id || one.instanceId === instanceId);
  const others = classic.members.filter((one) => one !== known);
  if (
    others.length > 0 &&
    (protocolType !== classic.protocolType || sharedProtocols([joining, ...others]).length === 0)
  ) {
    return refused("inconsistent_protocol");
  }
  if (others.length >= MAX_MEMBERS) return { kind: "full", of: "members" };

  const offerOf = ({ protocols }: Joining): unknown => (isNew ? protocols.map(([name]) => name) : protocols);
  const keepsGeneration =
    known !== undefined &&
    protocolType === classic.protocolType &&
    isDeepStrictEqual(offerOf(known), offerOf(joining)) &&
    // A restarted static member keeps its partitions. A leader that rejoins is asking for a rebalance.
    (classic.phase === "stable" ? isNew || id !== classic.leaderId : classic.phase === "assigning" && !isNew);
  const member = {
    ...joining,
    joinedAtMs: isNew ? timeMs : (known?.joinedAtMs ?? timeMs),
    isReady: false,
    assignment: known?.assignment ?? "",
    setBy: basis && arrivalOf(basis),
  };
  const isFirstRebalance = classic.members.length === 0 || classic.delayUntilMs !== undefined;
  classic.members = known ? classic.members.map((one) => (one === known ? member : one)) : [...others, member];
  classic.protocolType = protocolType;
  if (known?.id === classic.leaderId) classic.leaderId = id;
  if (keepsGeneration) return DONE;

  prepare(classic, timeMs);
  member.isReady = true;
  // Each new member extends the wait, until the rebalance times out.
  if (isFirstRebalance && !known && initialDelayMs) classic.delayUntilMs = timeMs + initialDelayMs;
  completeIfReady(classic, timeMs);
  return DONE;
}

function prepare(classic: ClassicState, timeMs: number): void {
  if (classic.phase === "joining") return;
  enter(classic, "joining", timeMs);
  for (const member of classic.members) member.isReady = false;
}

function completeIfReady(classic: ClassicState, timeMs: number): void {
  const { members } = classic;
  if (members.length === 0) delete classic.delayUntilMs;
  if (classic.delayUntilMs !== undefined || members.some(({ isReady }) => !isReady)) return;
  classic.generation++;
  classic.leaderId = (members.find(({ id }) => id === classic.leaderId) ?? members[0])?.id ?? "";
  classic.protocol = vote(members);
  for (const member of members) member.assignment = "";
  enter(classic, members.length > 0 ? "assigning" : "stable", timeMs);
}

function enter(classic: ClassicState, phase: ClassicState["phase"], timeMs: number): void {
  classic.phase = phase;
  classic.phaseSinceMs = timeMs;
}

/** The protocols that every member offers, in the first member's order. */
export function sharedProtocols(members: readonly Pick<ClassicMember, "protocols">[]): string[] {
  const names = members[0]?.protocols.map(([name]) => name) ?? [];
  return names.filter((name) => members.every(({ protocols }) => protocols.some(([offered]) => offered === name)));
}

/** Each member votes for its favourite among those that all of them know. */
export function vote(members: readonly ClassicMember[]): string {
  const shared = sharedProtocols(members);
  const favourites = members.map(({ protocols }) => protocols.find(([name]) => shared.includes(name))?.[0]);
  const votesFor = (name: string): number => favourites.filter((favourite) => favourite === name).length;
  return shared.reduce((best, name) => (votesFor(name) > votesFor(best) ? name : best), shared[0] ?? "");
}
