import type { GroupState } from "../state.ts";
import { type KafkaMember, kafkaMembersOf } from "./members.ts";

/**
 * Gives each subscriber of a topic a run of its partitions, so that topics with as many partitions are shared out alike.
 * Members are ordered by instance id or client's id, so a static member that restarts keeps its place.
 */
export function targetRanges(state: GroupState): void {
  const nameOf = ({ instanceId, kafka }: KafkaMember): string => instanceId ?? kafka.profile.memberId;
  const members = kafkaMembersOf(state)
    .sort((left, right) => Number(nameOf(left) > nameOf(right)) - Number(nameOf(left) < nameOf(right)))
    .map(({ id, topics }) => ({ id, topics: new Set(topics) }));
  for (const { name, slots } of state.topics.values()) {
    const subscribers = members.filter(({ topics }) => topics.has(name));
    const [size, largerCount] = [Math.floor(slots.length / subscribers.length), slots.length % subscribers.length];
    const targets = subscribers.flatMap(({ id }, place) => Array<string>(size + Number(place < largerCount)).fill(id));
    for (const [partition, slot] of slots.entries()) {
      if (!state.members.has(slot.owner ?? "")) slot.owner = undefined;
      slot.target = targets[partition];
    }
  }
}
