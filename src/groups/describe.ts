import { hasCode } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { lagOf, type OffsetRange } from "../fetch/offset-range.ts";
import { assignmentOf, subscriptionOf } from "./classic/consumer-protocol.ts";
import type { Group } from "./group.ts";
import { kafkaMembersOf } from "./kip848/members.ts";
import { type GroupPartition, type GroupState, keyOf, positionOf, sessionsOf, type TopicPartition } from "./state.ts";

export interface GroupSummary {
  name: string;
  state: "empty" | "stable" | "rebalancing";
  memberCount: number;
  topics: string[];
  createdAt: number;
}

export interface PartitionProgress extends TopicPartition, Pick<OffsetRange, "earliest" | "latest"> {
  committed: number | null;
  metadata: string | null;
  committedAt: number | null;
  /** Where a new owner would start. Null until that has been decided. */
  position: number | null;
  /** The distance from there to the last record that can be read. */
  lag: number | null;
  owner: string | null;
}

export interface MemberDescription {
  id: string;
  protocol: "http" | "kafka";
  instanceId: string | null;
  clientId: string | null;
  clientHost: string | null;
  topics: string[];
  sessionTimeoutMs: number;
  joinedAt: number;
  lastHeardAt: number;
  assignment: TopicPartition[];
}

export interface GroupDescription extends GroupLag {
  members: MemberDescription[];
  partitions: PartitionProgress[];
}

export function summarise({ entry, state }: Group, isVisible: (topic: string) => boolean): GroupSummary {
  const memberCount = sessionsOf(state).length;
  const isMoving =
    state.classic.phase !== "stable" ||
    [...state.topics.values()].some(({ slots }) => slots.some(({ owner, target }) => owner !== target));
  return {
    name: entry.name,
    state: memberCount === 0 ? "empty" : isMoving ? "rebalancing" : "stable",
    memberCount,
    topics: topicsOf(state).filter(isVisible),
    createdAt: entry.createdAtMs,
  };
}

export interface GroupLag extends GroupSummary {
  lag: number;
  /** False if `lag` leaves out records whose lag is not known. */
  isLagComplete: boolean;
}

export async function summariseWithLag(
  group: Group,
  isVisible: (topic: string) => boolean = () => true,
): Promise<GroupLag> {
  return lagFieldsOf(await describe(group, isVisible));
}

/** Only the fields of `GroupLag`. A summary that an earlier release stored does not say whether its lag is complete. */
export function lagFieldsOf(summary: Omit<GroupLag, "isLagComplete"> & Partial<GroupLag>): GroupLag {
  const { name, state, memberCount, topics, createdAt, lag, isLagComplete = true } = summary;
  return { name, state, memberCount, topics, createdAt, lag, isLagComplete };
}

/** Includes the topics assigned to Kafka members, which may not be registered yet. */
function topicsOf({ topics, classic }: GroupState): string[] {
  const assigned = classic.members.flatMap((member) => assignmentOf(classic, member).map(({ topic }) => topic));
  return [...new Set([...topics.keys(), ...assigned])].sort();
}

/** Copies the group's offsets before it reads the topics' end offsets, so that lag is never negative. */
export async function describe(group: Group, isVisible: (topic: string) => boolean): Promise<GroupDescription> {
  await group.heartbeats.readAll();
  const summary = summarise(group, isVisible);
  const { classic, share } = group.state;
  const known = topicsOf(group.state)
    .filter(isVisible)
    .map((name) => structuredClone(group.state.topics.get(name)) ?? { name, id: undefined, slots: [] });
  const kafkaMembers = [
    ...classic.members.map((member) => ({ ...member, topics: subscriptionOf(classic, member) })),
    ...(share?.members ?? []).map((member) => ({ ...member, instanceId: undefined, topics: member.names })),
  ];
  // A client that makes up its own id is shown by that.
  const shownIds = new Map([
    ...kafkaMembersOf(group.state).map(({ id, kafka }) => [id, kafka.profile.memberId] as const),
    ...(share?.members ?? []).map(({ id, memberId }) => [id, memberId] as const),
  ]);
  const kafkaOwners = new Map(
    classic.members.flatMap((member) => assignmentOf(classic, member).map((at) => [keyOf(at), member.id] as const)),
  );
  const members = [...group.state.members.values(), ...kafkaMembers].map((member): MemberDescription => {
    const { id, instanceId = null, topics, sessionTimeoutMs, joinedAtMs: joinedAt } = member;
    const client = "clientId" in member ? member : (member.kafka?.profile ?? member.client);
    return {
      id: shownIds.get(id) ?? id,
      protocol: "clientId" in member || member.kafka ? "kafka" : "http",
      instanceId,
      clientId: client?.clientId || null,
      // Kafka's own form of it begins with a slash.
      clientHost: client?.clientHost?.replace(/^\//, "") || null,
      topics: topics.filter(isVisible),
      sessionTimeoutMs,
      joinedAt,
      lastHeardAt: group.heartbeats.lastHeardMs(member),
      assignment: [],
    };
  });

  const partitions: PartitionProgress[] = [];
  // A share group's progress is in its queue.
  let isLagComplete = !share && known.length === topicsOf(group.state).length;
  for (const topic of known) {
    const ranges = await rangesOf(group, topic);
    if (!ranges) isLagComplete = false;
    for (const [partition, range] of ranges?.entries() ?? []) {
      // A partition that was added after the group registered its topic will be read from its beginning.
      const slot: Partial<GroupPartition> = topic.slots[partition] ?? { start: topic.id === undefined ? undefined : 0 };
      const at = { topic: topic.name, partition };
      const owner = shownIds.get(slot.owner ?? "") ?? slot.owner ?? kafkaOwners.get(keyOf(at));
      const progress = progressOf({ ...slot, owner }, range);
      if (progress.lag === null && lagOf(range, 0) > 0) isLagComplete = false;
      partitions.push({ ...at, ...progress });
    }
  }
  const byId = new Map(members.map((member) => [member.id, member]));
  for (const { topic, partition, owner } of partitions) byId.get(owner ?? "")?.assignment.push({ topic, partition });
  return {
    ...summary,
    lag: partitions.reduce((total, { lag }) => total + (lag ?? 0), 0),
    isLagComplete,
    members,
    partitions,
  };
}

/** Empty for a topic that has been deleted, and undefined for one that cannot be read. */
async function rangesOf(
  { services }: Group,
  { name, id }: { name: string; id?: string },
): Promise<OffsetRange[] | undefined> {
  try {
    const { topic, partitions } = await services.fetcher.describe(name);
    return topic.id === (id ?? topic.id) ? partitions : [];
  } catch (error) {
    if (hasCode(error, "topic_not_found")) return [];
    if (!hasCode(error, "data_damaged")) throw error;
    services.context.observer.warn(`Lag in topic ${quote(name)} is left out. ${error.message}`);
    return undefined;
  }
}

function progressOf(slot: Partial<GroupPartition>, range: OffsetRange): Omit<PartitionProgress, keyof TopicPartition> {
  const { earliest, stable: latest } = range;
  const position = positionOf(slot);
  return {
    committed: slot.committed?.offset ?? null,
    metadata: slot.committed?.metadata ?? null,
    committedAt: slot.committed?.timeMs ?? null,
    earliest,
    latest,
    position: position === undefined ? null : Math.max(earliest, position),
    lag: position === undefined ? null : lagOf(range, position),
    owner: slot.owner ?? null,
  };
}
