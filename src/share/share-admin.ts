import { EVERYTHING } from "../auth/permissions.ts";
import { NEEDS, type Requester } from "../auth/required-permissions.ts";
import { BucketlogError, orIf } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { GroupApi } from "../groups/api.ts";
import { refuse } from "../groups/classic/refusal.ts";
import type { Group } from "../groups/group.ts";
import type { GroupConfig } from "../groups/settings.ts";
import { mayBeShareGroup } from "../groups/share/apply.ts";
import { notAfterDeletion, notOnSuccessor } from "../journal/late-requests.ts";
import type { OpenQueue } from "../queues/open-queue.ts";
import { type PartitionPosition, positionsOf, resetPositions } from "../queues/positions.ts";
import { KAFKA_GROUPS_LEVEL } from "../storage/cluster-format.ts";
import type { ConfigChanges } from "../topics/settings.ts";
import { partitionNotFound } from "../topics/topic.ts";
import { addTopics } from "./share-groups.ts";
import { grantsOn, queueSettingsIn, ShareQueues, type ShareServices } from "./share-queues.ts";

/** A group's settings that its queues hold, by their names there. */
const HELD_BY_QUEUES = {
  "share.record.lock.duration.ms": "visibilityTimeoutMs",
  "share.delivery.count.limit": "maxAttempts",
} as const;

/** Describes and changes share groups' offsets and settings, and deletes them. */
export class ShareAdmin extends GroupApi {
  private readonly queues: ShareQueues;

  constructor(private readonly share: ShareServices) {
    super(share.groupServices);
    this.queues = new ShareQueues(share);
  }

  /** The topics that the group may have offsets in. Empty for a group that does not exist or is of another type. */
  topicsOf(name: string, { grants } = this.trusted()): Promise<string[]> {
    grants.require(...NEEDS.seeGroup, name);
    return this.services.directory
      .using(name, ({ state }) => Promise.resolve(state.share?.topics ?? []))
      .catch(orIf("group_not_found", []));
  }

  /** By partition. Undefined if the group has no offsets in the topic. */
  async positions(
    name: string,
    topicName: string,
    { grants } = this.trusted(),
  ): Promise<PartitionPosition[] | undefined> {
    grants.require(...NEEDS.seeGroup, name);
    grants.require(...NEEDS.seeTopic, topicName);
    const [topic, queue] = await Promise.all([this.services.topics.find(topicName), this.queues.find(name, topicName)]);
    if (!topic || !queue) return undefined;
    grantsOn(queue, name, "any", grants);
    return positionsOf(queue, topic.partitionCount);
  }

  /** Throws unless offsets may be changed now. With `create`, the group need not exist. */
  async checkIdle(name: string, create: boolean): Promise<void> {
    await this.whileIdle(name, () => Promise.resolve(), create);
  }

  /** An offset before the start of the log is raised to it. The group need not exist. */
  async reset(name: string, topicName: string, offsets: [number, number][], requester = this.trusted()): Promise<void> {
    const { grants } = requester;
    const access = accessToMove(name, requester);
    grants.require(...NEEDS.readTopic, topicName);
    const { topic, partitions } = await this.services.fetcher.describe(topicName);
    const inRange = offsets.map(([partition, offset]): [number, number] => {
      const range = partitions[partition];
      if (!range) throw partitionNotFound(topic, partition);
      return [partition, Math.min(Number.MAX_SAFE_INTEGER, Math.max(range.earliest, offset))];
    });
    const reset = async (group: Group): Promise<void> => {
      await addTopics(group, [topicName]);
      const queue = await this.queues.ensure(name, topicName, requester);
      grantsOn(queue, name, queue.state.shareGroup === name ? access : "write", grants);
      await resetPositions(queue, topic.id, inRange, requester);
    };
    await this.whileIdle(name, reset, true);
  }

  /** Deletes the topic's queue. Returns false if the group has none. */
  async deleteOffsets(name: string, topic: string, requester = this.trusted()): Promise<boolean> {
    requester.grants.require(...NEEDS.deleteGroup, name);
    requester.grants.require(...NEEDS.readTopic, topic);
    const remove = async (group: Group): Promise<boolean> => {
      const queue = await this.queues.find(name, topic);
      if (queue) await this.deleteQueue(queue, name, requester);
      if (group.state.share?.topics.includes(topic)) await group.append({ kind: "share-drop", topic });
      return queue !== undefined;
    };
    return this.whileIdle(name, remove, false);
  }

  /** Call before deleting a group of any type. A queue that the group did not create is kept. */
  async deleteOwnQueues(name: string, requester = this.trusted()): Promise<void> {
    requester.grants.require(...NEEDS.deleteGroup, name);
    const topics = await this.topicsOf(name, requester).catch(orIf("data_damaged", []));
    const remove = async (): Promise<void> => {
      for (const queue of await this.queuesOf(name, topics))
        if (queue.state.shareGroup === name) await this.deleteQueue(queue, name, requester);
    };
    if (topics.length > 0) await this.whileIdle(name, remove, false);
  }

  /** What a queue holds is shown as the group's first queue has it, since a queue can be changed directly too. */
  async settings(name: string, requester = this.trusted()): Promise<GroupConfig> {
    requester.grants.require(...NEEDS.seeGroup, name);
    const config = await this.share.groupSettings.read(name);
    const [queue] = await this.queuesOf(name, (await this.topicsOf(name, requester)).slice(0, 1));
    const [given, effective] = [{ ...config.given }, { ...config.effective }];
    for (const [setting, field] of Object.entries(HELD_BY_QUEUES)) {
      const value = queue?.settings[field];
      if (value !== undefined && value !== queueSettingsIn(config)[field])
        given[setting] = effective[setting] = `${value}`;
    }
    return { ...config, given, effective };
  }

  async changeSettings(
    name: string,
    changes: ConfigChanges,
    validateOnly: boolean,
    requester = this.trusted(),
  ): Promise<void> {
    requester.grants.require(...NEEDS.configureGroup, name);
    const fields = Object.entries(HELD_BY_QUEUES).flatMap(([setting, field]) => (setting in changes ? field : []));
    const queues = fields.length > 0 ? await this.queuesOf(name, await this.topicsOf(name, requester)) : [];
    for (const queue of queues) grantsOn(queue, name, "admin", requester.grants);
    const wanted = queueSettingsIn(await this.share.groupSettings.change(name, changes, requester, validateOnly));
    if (validateOnly) return;
    const changed = Object.fromEntries(fields.map((field) => [field, wanted[field]]));
    for (const queue of queues)
      await this.share.queues.alter(queue.entry.name, changed, { ...requester, grants: EVERYTHING });
  }

  private async queuesOf(name: string, topics: readonly string[]): Promise<OpenQueue[]> {
    const queues: (OpenQueue | undefined)[] = [];
    for (const topic of topics) queues.push(await this.queues.find(name, topic));
    return queues.filter((queue) => queue !== undefined);
  }

  private deleteQueue(queue: OpenQueue, name: string, requester: Requester): Promise<void> {
    const grants = grantsOn(queue, name, "admin", requester.grants);
    return this.share.queues
      .delete(queue.entry.name, { ...requester, grants })
      .catch(orIf("queue_not_found", undefined));
  }

  private async whileIdle<Result>(
    name: string,
    work: (group: Group) => Promise<Result>,
    create: boolean,
  ): Promise<Result> {
    await this.services.context.format.require(KAFKA_GROUPS_LEVEL, "A share group");
    const checked = (group: Group): Promise<Result> => {
      const { state } = group;
      if (create ? !mayBeShareGroup(state) : !state.share) refuse("not_share_group");
      if (!state.share?.members.length) return work(group);
      throw new BucketlogError("group_active", `Group ${quote(name)} has members. Stop them first.`);
    };
    return this.services.directory.using(name, notAfterDeletion(notOnSuccessor(checked)), { create });
  }
}

/** As with a consumer group, Kafka lets a group's readers move its offsets while it has no members. */
export function accessToMove(name: string, { grants }: Requester): "read" | "write" {
  if (grants.allow(...NEEDS.resetOffsets, name)) return "write";
  grants.require(...NEEDS.joinGroup, name);
  return "read";
}
