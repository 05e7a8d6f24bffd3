import { arrivalOf } from "../../journal/late-requests.ts";
import { grantUnowned, rebalance } from "../assignor.ts";
import { sharedProtocols } from "../classic/apply.ts";
import { DONE, type GroupOutcome, MAX_MEMBERS, refused } from "../commands.ts";
import { type GroupState, isKip848 } from "../state.ts";
import type { Kip848Command, Subscribing } from "./commands.ts";
import { canConvert, convertBackIfAllClassic, convertFromClassic } from "./convert.ts";
import {
  isAssigned,
  type KafkaMember,
  kafkaMembersOf,
  mayRelease,
  mustRevoke,
  ownedBy,
  replacedBy,
} from "./members.ts";

type Command<Kind> = Extract<Kip848Command, { kind: Kind }>;

export function applyKip848(state: GroupState, command: Kip848Command, timeMs: number): GroupOutcome {
  if (command.kind === "kip848-join") return join(state, command, timeMs);
  const member = kafkaMembersOf(state).find(({ id }) => id === command.id);
  if (!member || member.kafka.isAway) return refused("unknown_member");
  if (command.kind === "kip848-update" && command.changes && !sharesProtocol(state, command.changes, [member]))
    return refused("inconsistent_protocol");
  member.setBy = command.basis && arrivalOf(command.basis);
  if (command.kind === "kip848-update") update(state, member, command, timeMs);
  else leaveForNow(state, member);
  return DONE;
}

function join(state: GroupState, command: Command<"kip848-join">, timeMs: number): GroupOutcome {
  const { id, instanceId, topics, sessionTimeoutMs, profile, basis } = command;
  if (state.share) return refused("share_group");
  if (state.members.size > 0 && !isKip848(state)) return refused("mixed");
  // The group went back to the classic protocol while this classic member's join was under way.
  if (profile.protocols && !isKip848(state)) return refused("rebalancing");
  if (!canConvert(state.classic)) return refused("not_convertible");

  const replaced = replacedBy(state, profile.memberId, instanceId);
  const isRunning = ({ kafka }: KafkaMember): boolean =>
    kafka.profile.memberId !== profile.memberId && !kafka.isAway && !kafka.profile.protocols;
  if (!profile.protocols && replaced.some(isRunning)) return refused("unreleased_instance");
  if (!sharesProtocol(state, command, replaced)) return refused("inconsistent_protocol");
  const classicOthers = state.classic.members.filter(
    (one) => instanceId === undefined || one.instanceId !== instanceId,
  );
  if (state.members.size - replaced.length + classicOthers.length >= MAX_MEMBERS)
    return { kind: "full", of: "members" };

  convertFromClassic(state);
  for (const earlier of replacedBy(state, profile.memberId, instanceId)) {
    state.members.delete(earlier.id);
    for (const { slots } of state.topics.values())
      for (const slot of slots) if (slot.target === earlier.id) slot.target = id;
  }
  const kafka = { profile, epoch: 0, acknowledgedEpoch: 0 };
  const member = {
    id,
    instanceId,
    topics,
    sessionTimeoutMs,
    joinedAtMs: timeMs,
    setBy: basis && arrivalOf(basis),
    kafka,
  };
  state.members.set(id, member);
  state.wasKip848 = true;
  rebalance(state);
  reconcile(state, member, timeMs, true);
  kafka.acknowledgedEpoch = kafka.epoch;
  convertBackIfAllClassic(state, timeMs);
  return DONE;
}

/** Classic members must have a protocol in common, since the group may go back to being theirs. */
function sharesProtocol(state: GroupState, { profile }: Subscribing, replaced: readonly KafkaMember[]): boolean {
  if (!profile.protocols) return true;
  const others = kafkaMembersOf(state).filter((one) => !replaced.includes(one));
  const offers = [profile, ...others.map(({ kafka }) => kafka.profile)];
  return sharedProtocols(offers.flatMap(({ protocols }) => (protocols ? { protocols } : []))).length > 0;
}

function update(state: GroupState, member: KafkaMember, command: Command<"kip848-update">, timeMs: number): void {
  const { changes, released, acknowledgedEpoch } = command;
  member.kafka.acknowledgedEpoch = acknowledgedEpoch;
  if (changes) {
    member.topics = changes.topics;
    member.sessionTimeoutMs = changes.sessionTimeoutMs;
    member.kafka.profile = changes.profile;
    rebalance(state);
  }
  const toRelease = released
    .flatMap(([name, partitions]) => partitions.flatMap((partition) => state.topics.get(name)?.slots[partition] ?? []))
    .filter((slot) => slot.owner === member.id && mayRelease(slot, acknowledgedEpoch));
  for (const slot of toRelease) slot.owner = undefined;
  grantUnowned(state);
  reconcile(state, member, timeMs, toRelease.length > 0);
}

/** Records what the member is about to be told. */
function reconcile(state: GroupState, { id, kafka }: KafkaMember, timeMs: number, needsNewEpoch: boolean): void {
  const slots = ownedBy(state, id).map(({ slot }) => slot);
  const toRevoke = slots.filter((slot) => mustRevoke(slot, kafka.acknowledgedEpoch));
  const toGive = toRevoke.length > 0 ? [] : slots.filter((slot) => !isAssigned(slot));
  if (needsNewEpoch || toGive.length > 0) kafka.epoch = state.epoch;
  kafka.revokingSinceMs = toRevoke.length > 0 ? (kafka.revokingSinceMs ?? timeMs) : undefined;
  for (const slot of toRevoke) slot.isRevoking = true;
  for (const slot of toGive) Object.assign(slot, { givenAt: kafka.epoch, isRevoking: undefined });
}

function leaveForNow(state: GroupState, { id, kafka }: KafkaMember): void {
  kafka.isAway = true;
  kafka.revokingSinceMs = undefined;
  for (const { slot } of ownedBy(state, id)) slot.givenAt = slot.isRevoking = undefined;
  grantUnowned(state);
}
