// Questions about a group's KIP-848 members, which `apply` and the requests that decide what to append must answer alike.
import type { Claim, Identity, RefusalReason } from "../classic/commands.ts";
import type { TopicOffsets } from "../packed-offsets.ts";
import type { GroupPartition, GroupState, GroupTopic, Member } from "../state.ts";
import { type Assignor, ASSIGNORS, type Kip848Member } from "./commands.ts";

export type KafkaMember = Member & { kafka: Kip848Member };

export interface Place {
  topic: GroupTopic;
  partition: number;
  slot: GroupPartition;
}

export function kafkaMembersOf({ members }: GroupState): KafkaMember[] {
  return [...members.values()].filter((member): member is KafkaMember => member.kafka !== undefined);
}

/** The member that a request is from, or why there is none. */
export function identify(state: GroupState, { memberId, instanceId }: Identity): KafkaMember | RefusalReason {
  const member = kafkaMembersOf(state).find((one) =>
    instanceId === null ? one.kafka.profile.memberId === memberId : one.instanceId === instanceId,
  );
  if (!member) return "unknown_member";
  return member.kafka.profile.memberId === memberId ? member : "fenced_instance";
}

/** The members that a join would replace. */
export function replacedBy(state: GroupState, memberId: string, instanceId: string | undefined): KafkaMember[] {
  return kafkaMembersOf(state).filter(
    (one) => one.kafka.profile.memberId === memberId || (instanceId !== undefined && one.instanceId === instanceId),
  );
}

export function placesWhere({ topics }: GroupState, isWanted: (slot: GroupPartition) => boolean): Place[] {
  const places: Place[] = [];
  for (const topic of topics.values())
    for (const [partition, slot] of topic.slots.entries()) if (isWanted(slot)) places.push({ topic, partition, slot });
  return places;
}

export function ownedBy(state: GroupState, id: string): Place[] {
  return placesWhere(state, ({ owner }) => owner === id);
}

/** Whether the partition is in the assignment that its owner is told of. */
export function isAssigned({ givenAt, isRevoking }: GroupPartition): boolean {
  return givenAt !== undefined && !isRevoking;
}

/**
 * Whether a member at this epoch is to give the partition up. One that it got in a later epoch stays in its assignment
 * until it has named that epoch: a heartbeat that lacks the partition may have been sent before it got it.
 */
export function mustRevoke({ owner, target, givenAt = 0 }: GroupPartition, epoch: number): boolean {
  return owner !== target && givenAt <= epoch;
}

/** Whether a heartbeat at this epoch releases the partition, if it lacks it. */
export function mayRelease(slot: GroupPartition, epoch: number): boolean {
  return mustRevoke(slot, epoch) || slot.isRevoking === true;
}

/** Whether an update would change what the member is told. As in Kafka, it gets nothing new while it has some to give up. */
export function hasStepToTake(owned: readonly Place[], epoch: number): boolean {
  const toRevoke = owned.filter(({ slot }) => mustRevoke(slot, epoch));
  return toRevoke.length > 0
    ? toRevoke.some(({ slot }) => !slot.isRevoking)
    : owned.some(({ slot }) => !isAssigned(slot));
}

/** Whether a client may still believe that this is its epoch. */
export function isRecentEpoch({ kafka }: KafkaMember, epoch: number): boolean {
  return !kafka.isAway && epoch >= kafka.acknowledgedEpoch && epoch <= kafka.epoch;
}

/** The one that most members ask for. */
export function assignorOf(state: GroupState): Assignor {
  const members = kafkaMembersOf(state);
  const votesFor = (name: Assignor): number => members.filter(({ kafka }) => kafka.profile.assignor === name).length;
  return ASSIGNORS.reduce((best, name) => (votesFor(name) > votesFor(best) ? name : best));
}

export function kip848CommitRefusal(
  state: GroupState,
  claim: Claim,
  topics: readonly Pick<TopicOffsets, "name" | "offsets">[],
): RefusalReason | undefined {
  const member = identify(state, claim);
  if (typeof member === "string") return member;
  const { epoch, isAway, profile } = member.kafka;
  const hasOwnedSince = (name: string, partition: number): boolean => {
    const slot = state.topics.get(name)?.slots[partition];
    return slot?.owner === member.id && (slot.givenAt ?? Infinity) <= claim.generation;
  };
  const isCurrent =
    claim.generation === epoch ||
    (claim.generation < epoch &&
      topics.every(({ name, offsets }) => offsets.every(([partition]) => hasOwnedSince(name, partition))));
  if (isCurrent && !isAway) return undefined;
  return profile.protocols ? "illegal_generation" : "stale_epoch";
}

export function kip848FetchRefusal(state: GroupState, claim: Claim): RefusalReason | undefined {
  const member = identify(state, claim);
  if (typeof member === "string") return member;
  return claim.generation === member.kafka.epoch ? undefined : "stale_epoch";
}
