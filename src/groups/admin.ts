import { NEEDS } from "../auth/required-permissions.ts";
import { mapLimited } from "../base/async.ts";
import { groupBy, upTo } from "../base/collections.ts";
import { BucketlogError, hasCode, invalid, orIf } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { OffsetRange } from "../fetch/offset-range.ts";
import { sourceKeyOf } from "../journal/claims.ts";
import {
  type Arrival,
  notAfterDeletion,
  notOnSuccessor,
  overtaken,
  refuseIfOvertaken,
  refuseIfTooOld,
} from "../journal/late-requests.ts";
import { PARALLEL_LANES } from "../lane/lanes.ts";
import { partitionNotFound, type Topic } from "../topics/topic.ts";
import { GroupApi } from "./api.ts";
import { outOfRange } from "./auto-offset-reset.ts";
import { subscriptionOf } from "./classic/consumer-protocol.ts";
import { type GroupOutcome, type OffsetCommit, packOffset, type ResetCommand } from "./commands.ts";
import { describe, type GroupLag, type GroupSummary, lagFieldsOf, summarise, summariseWithLag } from "./describe.ts";
import type { Group } from "./group.ts";
import { registerTopic, topicKeepsChanging } from "./register-topics.ts";
import { isInUse, positionOf, sessionsOf, slotOf, type TopicPartition } from "./state.ts";

export type ResetTarget = "earliest" | "latest" | { offset: number } | { timestamp: number } | { shift: number };

export interface ResetRequest {
  /** By default, all that the group has offsets for. */
  topics?: readonly string[];
  partitions?: readonly number[];
  to: ResetTarget;
  dryRun?: boolean;
}

export interface OffsetChange extends TopicPartition {
  previous: number | null;
  offset: number;
}

/** Which group and topic names the caller may see. */
export type NameFilters = Record<"group" | "topic", (name: string) => boolean>;

const ALL_NAMES: NameFilters = { group: () => true, topic: () => true };

interface GroupPage<Summary> {
  groups: Summary[];
  damaged?: string[];
  next?: string;
}

/** Lists, describes, resets and deletes groups. */
export class GroupAdmin extends GroupApi {
  async list(limit: number, after?: string, filters = ALL_NAMES): Promise<GroupPage<GroupSummary>> {
    const listing = { limit, after, isVisible: filters.group, needsCounts: false };
    const { found, ...rest } = await this.page(listing, (group) => Promise.resolve(summarise(group, filters.topic)));
    const groups = found.map(({ name, state, memberCount, topics, createdAt }) => {
      return { name, state, memberCount, topics: topics.filter(filters.topic), createdAt };
    });
    return { groups, ...rest };
  }

  async listWithLag(limit: number, after?: string, filters = ALL_NAMES): Promise<GroupPage<GroupLag>> {
    const listing = { limit, after, isVisible: filters.group, needsCounts: true };
    const { found, ...rest } = await this.page(listing, (group) => summariseWithLag(group, filters.topic));
    // An idle group's stored summary adds up the lag in all of its topics, and so tells of those that are hidden.
    const groups = found.map(lagFieldsOf).map((group) => {
      const topics = group.topics.filter(filters.topic);
      return topics.length === group.topics.length ? group : { ...group, topics, lag: 0, isLagComplete: false };
    });
    return { groups, ...rest };
  }

  async describe(name: string, { grants } = this.trusted()): ReturnType<typeof describe> {
    grants.require(...NEEDS.seeGroup, name);
    const isVisible = (topic: string): boolean => grants.allow(...NEEDS.seeTopic, topic);
    return this.services.directory.using(name, (group) => describe(group, isVisible));
  }

  /** Offsets are clamped to each partition's range. If the request names topics, the group need not exist yet. */
  async reset(name: string, request: ResetRequest, requester = this.trusted()): Promise<OffsetChange[]> {
    const { grants } = requester;
    grants.require(...NEEDS.resetOffsets, name);
    const found = this.services.directory.using(name, (group) => Promise.resolve(group));
    const group = await (request.topics ? found.catch(orIf("group_not_found", undefined)) : found);
    if (group) refuseIfShareGroup(group);
    const changes: OffsetChange[] = [];
    const topics: Topic[] = [];
    for (const topicName of new Set(request.topics ?? group?.state.topics.keys())) {
      if (request.topics) grants.require(...NEEDS.readTopic, topicName);
      else if (!grants.allow(...NEEDS.readTopic, topicName)) throw hasUnreadableTopic();
      const described = await this.services.fetcher.describe(topicName).catch((error: unknown) => {
        if (request.topics || !hasCode(error, "topic_not_found")) throw error;
      });
      if (!described) continue;
      topics.push(described.topic);
      for (const change of await this.planReset(group, described, request)) changes.push(change);
    }
    const isShift = typeof request.to === "object" && "shift" in request.to;
    const isPlanCurrent = ({ entry, state }: Group): boolean =>
      (!group || group.entry.id === entry.id) &&
      // A dispatcher keeps moving the positions, and must not make a reset fail.
      (!isShift ||
        state.dispatch?.status !== undefined ||
        changes.every((change) => positionOf(slotOf(state, change)) === change.previous));
    if (!request.dryRun) await this.store(name, changes, topics, requester, { create: !group, isPlanCurrent });
    return changes;
  }

  /** Resets the group to exactly these offsets. Like any reset, it is refused while a member reads their topics. */
  async commit(name: string, offsets: readonly OffsetCommit[], requester = this.trusted()): Promise<void> {
    requester.grants.require(...NEEDS.resetOffsets, name);
    for (const { topic } of offsets) requester.grants.require(...NEEDS.readTopic, topic);
    const topics: Topic[] = [];
    for (const [topicName, own] of groupBy(offsets, ({ topic }) => topic)) {
      const { topic, partitions } = await this.services.fetcher.describe(topicName);
      topics.push(topic);
      for (const one of own) {
        const range = rangeOf(topic, partitions, one.partition);
        if (one.offset > range.latest) throw outOfRange(one, range);
      }
    }
    await this.store(name, offsets, topics, requester);
  }

  async deleteOffset(name: string, { topic, partition }: TopicPartition, requester = this.trusted()): Promise<void> {
    requester.grants.require(...NEEDS.resetOffsets, name);
    requester.grants.require(...NEEDS.readTopic, topic);
    const { directory, topics } = this.services;
    await topics.using(topic, partition, () => Promise.resolve());
    const remove = async (group: Group): Promise<void> => {
      const { classic } = group.state;
      if (classic.members.some((member) => subscriptionOf(classic, member).includes(topic))) throw groupActive(group);
      const id = group.state.topics.get(topic)?.id;
      if (id === undefined) return;
      const command: ResetCommand = { kind: "reset", topics: [{ name: topic, id, offsets: [[partition, -1]] }] };
      refuseIfBusy(group, await group.appendIfCurrent(command, requester));
    };
    return directory.using(name, notOnSuccessor(remove));
  }

  async delete(name: string, requester = this.trusted()): Promise<void> {
    requester.grants.require(...NEEDS.deleteGroup, name);
    return this.services.directory.deleteEvenIfDamaged(name, () => this.close(name, requester));
  }

  private close(name: string, request: Arrival): Promise<void> {
    const { directory, context } = this.services;
    const close = async (group: Group): Promise<void> => {
      const status = group.state.dispatch?.status;
      if (status && (await this.services.isSubscribed(sourceKeyOf("group", name), status))) {
        const detail = `Subscription ${quote(status.subscription)} keeps its progress in group ${quote(name)}. Delete the subscription first.`;
        throw new BucketlogError("group_active", detail);
      }
      if (group.state.dispatch?.status?.subscriptionId !== status?.subscriptionId) throw overtaken();
      if (sessionsOf(group.state).length > 0) throw groupActive(group);
      refuseIfOvertaken(context.runtime, request, [{ arrivalMs: group.entry.createdAtMs }]);
      refuseIfBusy(group, await group.appendIfCurrent({ kind: "close" }, request));
      await directory.freeNameIfAble(group.entry);
    };
    return directory.using(name, notOnSuccessor(close));
  }

  private planReset(
    group: Group | undefined,
    { topic, partitions }: { topic: Topic; partitions: OffsetRange[] },
    { to, partitions: chosen = upTo(topic.partitionCount) }: ResetRequest,
  ): Promise<OffsetChange[]> {
    const known = group?.state.topics.get(topic.name);
    return mapLimited([...new Set(chosen)], PARALLEL_LANES, async (partition) => {
      const range = rangeOf(topic, partitions, partition);
      const previous = positionOf(known?.id === topic.id ? known.slots[partition] : undefined) ?? null;
      const at = { topic: topic.name, partition };
      const offset = await this.resolve(at, to, previous, range);
      return { ...at, previous, offset: Math.min(range.latest, Math.max(range.earliest, offset)) };
    });
  }

  private async resolve(
    { topic, partition }: TopicPartition,
    to: ResetTarget,
    previous: number | null,
    range: OffsetRange,
  ): Promise<number> {
    if (typeof to === "string") return to === "latest" ? range.stable : range.earliest;
    if ("offset" in to) return to.offset;
    if ("timestamp" in to)
      return (await this.services.fetcher.offsets(topic, partition, to.timestamp)).found?.offset ?? range.stable;
    if (previous !== null) return previous + to.shift;
    throw invalid("to.shift", `the group has no offset to shift in partition ${partition} of ${quote(topic)}.`);
  }

  /** `planned` are the topics for which the offsets were worked out. */
  private store(
    name: string,
    offsets: readonly OffsetCommit[],
    planned: readonly Topic[],
    request: Arrival,
    { create = true, isPlanCurrent }: { create?: boolean; isPlanCurrent?: (group: Group) => boolean } = {},
  ): Promise<void> {
    const { directory, context } = this.services;
    refuseIfTooOld(context.runtime, request);
    const topicCreations = planned.map(({ createdAtMs }) => ({ arrivalMs: createdAtMs }));
    refuseIfOvertaken(context.runtime, request, topicCreations);
    const byTopic = groupBy(offsets, ({ topic }) => topic);
    const topics = planned.map(({ name, id }) => ({ name, id, offsets: byTopic.get(name)?.map(packOffset) ?? [] }));
    const write = async (group: Group): Promise<void> => {
      refuseIfShareGroup(group);
      if (group.state.classic.members.length > 0 || topics.some((topic) => isInUse(group.state, topic.name)))
        throw groupActive(group);
      for (const topic of topics) await registerTopic(group, topic.name, "error");
      if (isPlanCurrent?.(group) === false) throw overtaken();
      const outcome = await group.appendIfCurrent({ kind: "reset", topics }, request);
      refuseIfBusy(group, outcome);
      if (outcome.kind === "stale") throw topicKeepsChanging(topics.map((topic) => topic.name).join());
    };
    return directory.using(name, notAfterDeletion(write), { create });
  }
}

/** The caller did not name the topic, so the error must not reveal it. */
function hasUnreadableTopic(): BucketlogError {
  const detail = "The group has offsets for a topic that this key may not read. Name the topics to reset.";
  return new BucketlogError("forbidden", detail, { fields: { resource: "topic" } });
}

function rangeOf(topic: Topic, partitions: readonly OffsetRange[], partition: number): OffsetRange {
  const range = partitions[partition];
  if (range) return range;
  throw partitionNotFound(topic, partition);
}

function refuseIfBusy(group: Group, { kind }: GroupOutcome): void {
  if (kind === "active") throw groupActive(group);
  if (kind !== "pending") return;
  const detail = `An open transaction has offsets in group ${quote(group.entry.name)}. Wait for it to end, or abort it.`;
  throw new BucketlogError("group_active", detail);
}

function groupActive({ entry }: Group): BucketlogError {
  const detail = `Group ${quote(entry.name)} has members. Stop them first. One that did not leave stays until its session times out.`;
  return new BucketlogError("group_active", detail);
}

function refuseIfShareGroup({ entry, state }: Group): void {
  if (!state.share) return;
  const detail = `Group ${quote(entry.name)} is a Kafka share group, whose offsets are in its queues. Reset them with kafka-share-groups.`;
  throw new BucketlogError("invalid_request", detail);
}
