// A group's state. A checkpoint stores these shapes: docs/format.md describes them.
import type { DispatchState } from "../journal/claims.ts";
import type { Arrival } from "../journal/late-requests.ts";
import type { ParticipantState, TransactionRef } from "../journal/participant.ts";
import { type ClassicState, emptyClassic } from "./classic/commands.ts";
import type { Kip848Member } from "./kip848/commands.ts";
import type { ShareState } from "./share/commands.ts";

export interface Member {
  /** New for each join, so that a late command about an earlier join cannot affect a later one. */
  id: string;
  /** The consumer's own name for itself. A join without a cursor replaces any member that has it. */
  instanceId?: string;
  /** Only for describing an HTTP member. */
  client?: { clientId?: string; clientHost?: string };
  /** The id that the member had before it rejoined. A retry of that rejoin replaces this member. */
  follows?: string;
  topics: string[];
  sessionTimeoutMs: number;
  joinedAtMs: number;
  /** The request that created the member or last changed its subscription, if that was written at level 2. */
  setBy?: Arrival;
  /** The id of the last of its cursors that a transaction has committed. */
  committedCursor?: number;
  /** Level 7. A group's members either all have this, or all use HTTP. */
  kafka?: Kip848Member;
}

export interface Committed {
  offset: number;
  metadata?: string;
  timeMs: number;
}

/** What a subscription's dispatcher is to try next in a partition, after a batch was not accepted. */
export interface Retry {
  /** The next batches end before this offset, until the position has reached it. */
  end: number;
  /** The most records in the next batch. */
  size: number;
  /** How often the batch at the position has failed. With a dead-letter topic, only failures of one record count. */
  attempts: number;
  error: string;
  /** Since when the position has not moved. */
  sinceMs: number;
  /** These two hold only while the subscription is at `revision`. */
  notBeforeMs: number;
  /** Why the record at the position is to be dead-lettered. */
  dead?: "failed" | "too_large";
  revision: string;
}

/** The group's state for one partition. It is stored in its topic's `slots`, so variables call it a slot. */
export interface GroupPartition {
  committed?: Committed;
  /** Where reading begins, if that was decided by `autoOffsetReset` since the last commit. */
  start?: number;
  /** The only member that may read the partition and commit for it. */
  owner?: string;
  /** The member that the assignor chose. It becomes the owner once the current owner has released the partition. */
  target?: string;
  /** The group's epoch when the current ownership began. */
  epoch: number;
  /** The highest serial of the owner's commits, and that of the last which moved the offset back. */
  serial: number;
  rewoundAt: number;
  /** The part of `serial` and `rewoundAt` that is a commit's sequence. Unknown after a level 1 commit. */
  sequence?: number;
  /** The request that last set or removed the offset, if its command had a basis. */
  setBy?: Arrival;
  /** What `committed` was before a dispatcher began to move it. A reset's basis uses this, so no dispatcher makes it late. */
  beforeDispatch?: { committed?: Committed };
  retry?: Retry;
  /** For a Kafka owner that has been told of the partition: its member epoch from then on. */
  givenAt?: number;
  /** For a Kafka owner: it has been told to give the partition up. */
  isRevoking?: boolean;
}

export interface GroupTopic {
  name: string;
  id: string;
  laneCount: number;
  /** By partition. */
  slots: GroupPartition[];
}

export interface PendingOffset extends TopicPartition {
  topicId: string;
  offset: number;
  metadata?: string;
  /** The slot's position when this was written. */
  before?: number;
  /** For an HTTP member: its ownership of the slot, and the commit's place among that member's others. */
  order?: { epoch: number; serial: number; rewind: number };
}

export interface OpenInGroup extends TransactionRef {
  offsets: PendingOffset[];
  /** For an HTTP member. */
  cursor?: [memberId: string, id: number];
}

export interface GroupState extends ParticipantState<OpenInGroup> {
  /** Rises with every change to members, topics or ownership. */
  epoch: number;
  /** By id, in the order that they joined. */
  members: Map<string, Member>;
  /** By name, in the order that they were first registered. */
  topics: Map<string, GroupTopic>;
  /** Kafka members that assign the partitions themselves. Only one of `members`, this and `share` ever has members. */
  classic: ClassicState;
  /** Level 7. Kafka's tools show an empty group as the type that it last was. */
  wasKip848?: true;
  /** Level 7. Present in a share group, which can have no other kind of member. */
  share?: ShareState;
  /** The latest arrival in `setBy` among the members with an instance id that have gone. */
  departedArrivalMs?: number;
  dispatch?: DispatchState;
}

export interface TopicPartition {
  topic: string;
  partition: number;
}

export function emptyGroup(): GroupState {
  return { closed: false, epoch: 0, members: new Map(), topics: new Map(), classic: emptyClassic() };
}

/** The fields that session expiry needs, which members of every protocol have. */
export type Session = Pick<Member, "id" | "sessionTimeoutMs" | "joinedAtMs" | "setBy">;

export function sessionsOf({ members, classic, share }: GroupState): Session[] {
  return [...members.values(), ...classic.members, ...(share?.members ?? [])];
}

/** Whether the group has members, and they are Kafka clients to which the server assigns partitions. */
export function isKip848({ members }: GroupState): boolean {
  return members.values().next().value?.kafka !== undefined;
}

export function hasKafkaMembers(state: GroupState): boolean {
  return state.classic.members.length > 0 || isKip848(state);
}

/** Call this when removing members, so that a join older than theirs cannot claim an instance id that they free. */
export function noteDeparted(state: GroupState, members: readonly Pick<Member, "instanceId" | "setBy">[]): void {
  for (const { instanceId, setBy } of members) {
    if (instanceId !== undefined && setBy)
      state.departedArrivalMs = Math.max(state.departedArrivalMs ?? 0, setBy.arrivalMs);
  }
}

export function slotOf(state: GroupState, { topic, partition }: TopicPartition): GroupPartition | undefined {
  return state.topics.get(topic)?.slots[partition];
}

/** The partition's slot, if the member still owns it at this epoch. */
export function ownedSlot(
  state: GroupState,
  memberId: string,
  at: TopicPartition & { epoch: number },
): GroupPartition | undefined {
  const slot = slotOf(state, at);
  return slot?.owner === memberId && slot.epoch === at.epoch ? slot : undefined;
}

/** Where a new owner begins. */
export function positionOf(slot: Partial<GroupPartition> | undefined): number | undefined {
  return slot?.start ?? slot?.committed?.offset;
}

/** Whether any HTTP or KIP-848 member subscribes to the topic, or still owns one of its partitions. */
export function isInUse(state: GroupState, name: string): boolean {
  return (
    [...state.members.values()].some(({ topics }) => topics.includes(name)) ||
    (state.topics.get(name)?.slots.some(({ owner }) => owner !== undefined) ?? false)
  );
}

export function keyOf({ topic, partition }: TopicPartition): string {
  return `${topic}/${partition}`;
}

/** The keys of the partitions for which an open transaction has an offset. */
export function pendingKeysOf({ transactions }: GroupState): Set<string> {
  return new Set(transactions?.open.flatMap(({ offsets }) => offsets.map(keyOf)));
}

interface GroupSnapshot extends Omit<GroupState, "members" | "topics"> {
  members: Member[];
  topics: GroupTopic[];
}

export function snapshotGroup(state: GroupState): GroupSnapshot {
  return { ...state, members: [...state.members.values()], topics: [...state.topics.values()] };
}

export function restoreGroup(stored: unknown): GroupState {
  const snapshot = stored as GroupSnapshot;
  return {
    ...snapshot,
    members: new Map(snapshot.members.map((member) => [member.id, member])),
    topics: new Map(snapshot.topics.map((topic) => [topic.name, topic])),
  };
}
