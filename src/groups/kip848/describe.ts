import { groupBy } from "../../base/collections.ts";
import type { GroupState } from "../state.ts";
import type { Assignor, Kip848Profile } from "./commands.ts";
import { assignorOf, isAssigned, kafkaMembersOf, type Place, placesWhere } from "./members.ts";

/** Kafka shows this as the epoch of a static member that has stopped. */
const AWAY_EPOCH = -2;

export interface NamedAssignment {
  topicId: string;
  name: string;
  partitions: number[];
}

export interface Kip848Description {
  state: string;
  epoch: number;
  assignor: Assignor;
  members: (Omit<Kip848Profile, "protocols"> & {
    instanceId?: string;
    epoch: number;
    isClassic: boolean;
    assignment: NamedAssignment[];
    target: NamedAssignment[];
  })[];
}

export function kip848StateOf(state: GroupState): string {
  if (state.members.size === 0) return "Empty";
  const moving = placesWhere(
    state,
    (slot) => slot.owner !== slot.target || (slot.owner !== undefined && !isAssigned(slot)),
  );
  return moving.length > 0 ? "Reconciling" : "Stable";
}

export function describeKip848(state: GroupState, isVisible: (topic: string) => boolean): Kip848Description {
  const visible = placesWhere(state, () => true).filter(({ topic }) => isVisible(topic.name));
  const byOwner = groupBy(visible, ({ slot }) => slot.owner);
  const byTarget = groupBy(visible, ({ slot }) => slot.target);
  return {
    state: kip848StateOf(state),
    epoch: state.epoch,
    assignor: assignorOf(state),
    members: kafkaMembersOf(state).map(({ id, instanceId, kafka: { profile, epoch, isAway } }) => ({
      ...profile,
      names: profile.names.filter(isVisible),
      instanceId,
      epoch: isAway ? AWAY_EPOCH : epoch,
      isClassic: profile.protocols !== undefined,
      assignment: byTopic(byOwner.get(id)?.filter(({ slot }) => isAway ?? slot.givenAt !== undefined)),
      target: byTopic(byTarget.get(id)),
    })),
  };
}

export function byTopic(places: readonly Place[] = []): NamedAssignment[] {
  return Array.from(
    groupBy(places, ({ topic }) => topic),
    ([{ id, name }, own]) => ({ topicId: id, name, partitions: own.map(({ partition }) => partition) }),
  );
}
