import { hash } from "node:crypto";
import { type Access, Grants } from "../auth/permissions.ts";
import { NEEDS, type Requester } from "../auth/required-permissions.ts";
import { mapLimited } from "../base/async.ts";
import { BucketlogError, orIf, overloaded } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { GroupApiServices } from "../groups/api.ts";
import type { GroupConfig, GroupSettings, ShareStart } from "../groups/settings.ts";
import type { Directory } from "../journal/directory.ts";
import { notAfterDeletion, refuseIfTooOld } from "../journal/late-requests.ts";
import { PARALLEL_LANES } from "../lane/lanes.ts";
import type { QueueAdmin } from "../queues/admin.ts";
import { asSource } from "../queues/commands.ts";
import type { OpenQueue } from "../queues/open-queue.ts";
import { compactedDeadLetterTopic, isQueueName, type QueueSettings, settingsOf } from "../queues/settings.ts";

const MAX_CREATION_ATTEMPTS = 3;
const KEPT_NAME_LENGTH = 200;
const HASH_DIGITS = 16;

export interface ShareServices {
  groupServices: GroupApiServices;
  groupSettings: GroupSettings;
  queues: QueueAdmin;
  directories: { queues: Directory<OpenQueue> };
}

/** A group's first topic has a queue with the group's own name. Each further topic's name is added after two hyphens. */
function queueNamesFor(group: string, topic: string): string[] {
  return [group, `${group}--${topic}`].map((name) => {
    if (isQueueName(name)) return name;
    const readable = name.replaceAll(/[^\w.-]/g, "_").slice(0, KEPT_NAME_LENGTH);
    return `${readable}-${hash("sha256", name).slice(0, HASH_DIGITS)}`;
  });
}

/** The settings of a queue that are a share group's too. */
export function queueSettingsIn({ values }: GroupConfig): Pick<QueueSettings, "visibilityTimeoutMs" | "maxAttempts"> {
  return {
    visibilityTimeoutMs: values["share.record.lock.duration.ms"],
    maxAttempts: values["share.delivery.count.limit"],
  };
}

/** Permission on a group covers the queues that the group created. Any other queue needs a permission of its own. */
export function grantsOn(queue: OpenQueue, group: string, access: Access | "any", grants: Grants): Grants {
  const { name } = queue.entry;
  grants.require(access, "group", group);
  if (queue.state.shareGroup !== group) grants.require(access, "queue", name);
  const onQueue = { access: access === "any" ? "read" : access, resource: "queue", name } as const;
  return new Grants([...grants.permissions, onQueue], grants.holder);
}

/** Finds and creates the queues of share groups. */
export class ShareQueues {
  constructor(private readonly services: ShareServices) {}

  /** The queue has caught up. */
  async find(group: string, topic: string): Promise<OpenQueue | undefined> {
    return (await this.search(group, topic)).found;
  }

  /** `start` takes the place of the group's setting. */
  async ensure(group: string, topic: string, requester: Requester, start?: ShareStart): Promise<OpenQueue> {
    for (let attempt = 0; attempt < MAX_CREATION_ATTEMPTS; attempt++) {
      const { found, freeName } = await this.search(group, topic);
      if (found) return found;
      if (freeName === undefined) {
        const names = queueNamesFor(group, topic).map(quote).join(" and ");
        throw new BucketlogError("invalid_request", `The queues ${names} serve something else. Use another group id.`);
      }
      await this.create(freeName, group, topic, requester, start);
    }
    throw overloaded(`The queues of group ${quote(group)} keep being deleted and created. Try again.`);
  }

  private async search(group: string, topic: string): Promise<{ found?: OpenQueue; freeName?: string }> {
    let freeName: string | undefined;
    for (const name of queueNamesFor(group, topic)) {
      const queue = await this.services.directories.queues
        .using(name, (one) => Promise.resolve(one.state.settings && one))
        .catch(orIf("queue_not_found", undefined));
      if (!queue) freeName ??= name;
      else if (queue.settings.topic === topic && (queue.state.shareGroup ?? group) === group) return { found: queue };
    }
    return { freeName };
  }

  /** It does nothing if another request has created the queue meanwhile. The dead-letter topic is made at its first use. */
  private async create(
    name: string,
    group: string,
    topicName: string,
    requester: Requester,
    start?: ShareStart,
  ): Promise<void> {
    const { groupServices, groupSettings, directories } = this.services;
    const { context, fetcher } = groupServices;
    requester.grants.require(...NEEDS.readTopic, topicName);
    const config = await groupSettings.read(group);
    const isOwnDeadLetters = topicName === `${name}-dead`;
    const settings = settingsOf(name, {
      topic: topicName,
      // As in Kafka, a message that is released comes back at once.
      backoffMs: 0,
      deadLetterTopic: isOwnDeadLetters ? null : undefined,
      ...queueSettingsIn(config),
    });
    await this.checkDeadLetterTopic(settings, group, requester);
    const { topic, partitions } = await fetcher.describe(topicName);
    const from = start ?? config.values["share.auto.offset.reset"];
    const starts = await mapLimited([...partitions.entries()], PARALLEL_LANES, async ([partition, range]) => {
      if (typeof from === "string") return from === "earliest" ? range.earliest : range.stable;
      const sinceMs = Math.max(0, context.runtime.nowMs() - from.ageMs);
      return (await fetcher.offsets(topicName, partition, sinceMs)).found?.offset ?? range.stable;
    });
    const offsets = {
      from: Object.fromEntries(starts.entries()),
      ends: Object.fromEntries(partitions.map(({ stable }, partition) => [partition, stable])),
    };
    const command = { kind: "configure", settings, source: asSource(topic), ...offsets, shareGroup: group } as const;
    refuseIfTooOld(context.runtime, requester);
    await directories.queues.using(
      name,
      notAfterDeletion((queue) => queue.append(command)),
      { create: true },
    );
  }

  /** Otherwise a consumer could write to a topic by naming its group after it. */
  private async checkDeadLetterTopic(
    { deadLetterTopic: name }: QueueSettings,
    group: string,
    { grants }: Requester,
  ): Promise<void> {
    const topic = name === null ? undefined : await this.services.groupServices.topics.find(name);
    if (!topic) return;
    if (topic.settings["cleanup.policy"].compact) throw compactedDeadLetterTopic(topic.name);
    if (topic.shareGroup === group || grants.allow(...NEEDS.writeTopic, topic.name)) return;
    const detail =
      `The group's dead letters would go to topic ${quote(topic.name)}, which exists, and this key may not write to it. ` +
      "Allow that, or create the group's queue beforehand.";
    throw new BucketlogError("forbidden", detail, { fields: { resource: "topic" } });
  }
}
