// Changing a group's protocol while it has members. This runs inside `apply`, so how it reads the members' bytes is part
// of the stored format.
import { rebalance } from "../assignor.ts";
import { vote } from "../classic/apply.ts";
import { type ClassicMember, type ClassicState, emptyClassic } from "../classic/commands.ts";
import {
  assignmentOf,
  CONSUMER_PROTOCOL_TYPE,
  encodeAssignment,
  hasUserData,
  ownedAtJoin,
  subscriptionOf,
} from "../classic/consumer-protocol.ts";
import { type GroupState, slotOf } from "../state.ts";
import { kafkaMembersOf, ownedBy } from "./members.ts";

/** As in Kafka, a group whose assignor sends its members data of its own, as Streams does, cannot be converted. */
export function canConvert({ members, protocolType }: ClassicState): boolean {
  return members.length === 0 || (protocolType === CONSUMER_PROTOCOL_TYPE && !members.some(hasUserData));
}

/** Each member keeps its id, its generation as its epoch, and whatever partitions it may be reading. */
export function convertFromClassic(state: GroupState): void {
  const { classic } = state;
  const { generation } = classic;
  state.epoch = Math.max(state.epoch, generation);
  for (const member of classic.members) {
    const { id, instanceId, clientId, clientHost, sessionTimeoutMs, rebalanceTimeoutMs, protocols } = member;
    const topics = subscriptionOf(classic, member);
    const profile = { memberId: id, clientId, clientHost, rebalanceTimeoutMs, names: topics, protocols };
    const epoch = member.formerEpoch ?? generation;
    const { joinedAtMs, setBy } = member;
    const kafka = { profile, epoch, acknowledgedEpoch: Math.max(0, epoch - 1) };
    state.members.set(id, { id, instanceId, topics, sessionTimeoutMs, joinedAtMs, setBy, kafka });
  }
  // In a cooperative rebalance, a member also has what it listed when it joined, unless that has gone to another.
  for (const partitionsOf of [(member: ClassicMember) => assignmentOf(classic, member), ownedAtJoin]) {
    for (const member of classic.members) {
      const given = {
        owner: member.id,
        target: member.id,
        epoch: state.epoch,
        givenAt: member.formerEpoch ?? generation,
      };
      for (const slot of partitionsOf(member).flatMap((at) => slotOf(state, at) ?? []))
        if (slot.owner === undefined) Object.assign(slot, given);
    }
  }
  state.classic = { ...emptyClassic(), generation, protocolType: CONSUMER_PROTOCOL_TYPE };
}

/** Begins a classic rebalance. Until a member has joined it, its last epoch stands for the generation. */
export function convertBackIfAllClassic(state: GroupState, timeMs: number): void {
  const all = kafkaMembersOf(state);
  const members = all.flatMap(({ id, instanceId, sessionTimeoutMs, joinedAtMs, setBy, kafka }): ClassicMember[] => {
    const { clientId, clientHost, rebalanceTimeoutMs, protocols } = kafka.profile;
    if (!protocols) return [];
    const given = ownedBy(state, id).filter(({ slot }) => slot.givenAt !== undefined);
    const assignment = encodeAssignment(given.map(({ topic, partition }) => ({ topic: topic.name, partition })));
    const timing = { sessionTimeoutMs, rebalanceTimeoutMs, joinedAtMs, setBy };
    const progress = { isReady: false, assignment: assignment.toString("base64"), formerEpoch: kafka.epoch };
    return [{ id, instanceId, clientId, clientHost, protocols, ...timing, ...progress }];
  });
  if (members.length === 0 || members.length < all.length) return;
  state.members.clear();
  delete state.wasKip848;
  rebalance(state);
  const phase = { generation: state.epoch, phase: "joining", phaseSinceMs: timeMs } as const;
  state.classic = { ...phase, protocolType: CONSUMER_PROTOCOL_TYPE, protocol: vote(members), leaderId: "", members };
}
