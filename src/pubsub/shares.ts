import { hash } from "node:crypto";
import { BucketlogError, hasCode, invalid, orIf, overloaded } from "../base/errors.ts";
import { problemWithFilter } from "../base/mqtt-names.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { EVERYTHING } from "../auth/permissions.ts";
import { QUEUE_RANGES } from "../queues/settings.ts";
import { Documents, jsonCodec } from "../storage/documents.ts";
import { MQTT_SPACES } from "../storage/mqtt-spaces.ts";
import type { PubSubServices } from "./services.ts";
import type { PubSubTuning } from "./tuning.ts";

const PREFIX = "$share/";
const MAX_ATTEMPTS = 4;
/** How long a crashed server's messages stay hidden from the other members. */
export const SHARE_TIMEOUT_MS = 10 * SECOND_MS;

/** A shared subscription. One that has no members is being deleted, and is never joined. */
export interface StoredShare {
  /** In its queues' names, so that a later share with the same filter begins afresh. */
  id: string;
  /** With `$share/` and its name. */
  filter: string;
  topics: string[];
  /** Ids of sessions. */
  members: string[];
}

export function isShared(filter: string): boolean {
  return filter.startsWith(PREFIX);
}

export function sharedFiltersOf(session: { subscriptions: readonly { filter: string }[] } | undefined): string[] {
  return session?.subscriptions.map(({ filter }) => filter).filter(isShared) ?? [];
}

/** Throws `invalid_request` unless it is a topic filter, by itself or after `$share/` and a name. */
export function parseFilter(given: string): { filter: string; shareName?: string | undefined } {
  const [, shareName, filter = given] = /^\$share\/([^/+#]{1,255})\/(.+)$/su.exec(given) ?? [];
  const problem = isShared(given) && !shareName ? "a shared one must be $share/NAME/FILTER" : problemWithFilter(filter);
  if (problem) throw invalid("filter", `${quote(given)} is not a topic filter: ${problem}.`);
  return { filter, shareName };
}

export function queueNameOf({ id, filter, topics }: StoredShare, topic: string): string {
  const name = (parseFilter(filter).shareName ?? "").replaceAll(/[^\w-]/g, "_").slice(0, 64);
  return `mqtt.${name}.${id.slice(0, 12)}.${topics.indexOf(topic)}`;
}

/** The members of shared subscriptions. Each has a queue on every routed topic, from its first member until its last. */
export class Shares {
  private readonly stored: Documents<StoredShare>;
  /** By filter. One process makes its changes in turn, so that they keep their order and do not compete. */
  private readonly lastChanges = new Map<string, Promise<unknown>>();

  constructor(private readonly services: Pick<PubSubServices, "context" | "queues" | "messages">) {
    this.stored = new Documents(services.context, MQTT_SPACES.shares, jsonCodec("share"));
  }

  /** The topics must exist. Joining again changes nothing, but makes any queue that is missing. */
  join(
    filter: string,
    sessionIds: readonly string[],
    topics: readonly string[],
    { members: maxMembers, inCluster }: PubSubTuning["maxShares"],
  ): Promise<StoredShare> {
    const withMembers = (current: StoredShare | undefined): StoredShare => {
      const share = current ?? { id: this.services.context.runtime.newId(), filter, topics: [], members: [] };
      const next = {
        ...share,
        topics: [...new Set([...share.topics, ...topics])],
        members: [...new Set([...share.members, ...sessionIds])],
      };
      if (current?.members.length === 0 || JSON.stringify(next) === JSON.stringify(share)) return share;
      if (next.members.length <= maxMembers) return next;
      throw new BucketlogError("too_large", `${quote(filter)} has its limit of ${maxMembers} members.`);
    };
    return this.inTurn(filter, async (name) => {
      if (!(await this.stored.get(name))) await this.requireFewerThan(inCluster);
      for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
        const share = await this.stored.update(name, withMembers);
        if (share.members.length === 0) await this.delete(name, share);
        else if (await this.hasQueues(share, topics)) return share;
      }
      throw overloaded(`${quote(filter)} keeps being changed by other servers. Try again.`);
    });
  }

  leave(filter: string, sessionId: string): Promise<void> {
    return this.inTurn(filter, async (name) => {
      const share = await this.stored.update(name, (current) =>
        current?.members.includes(sessionId)
          ? { ...current, members: current.members.filter((id) => id !== sessionId) }
          : current,
      );
      if (share?.members.length === 0) await this.delete(name, share);
    });
  }

  async verify(noting: (check: () => unknown) => Promise<void>): Promise<void> {
    for await (const { read } of this.stored.list()) await noting(read);
  }

  /** Shares that are made at the same moment can pass the limit together. */
  private async requireFewerThan(limit: number): Promise<void> {
    const names: string[] = [];
    for await (const { name } of this.stored.list())
      if (names.push(name) >= limit)
        throw new BucketlogError("too_large", `The cluster has its limit of ${limit} shared subscriptions.`);
  }

  /** False if another server was making one at the same time. */
  private async hasQueues(share: StoredShare, topics: readonly string[]): Promise<boolean> {
    const { queues, messages } = this.services;
    for (const topic of topics) {
      const name = queueNameOf(share, topic);
      if (await messages.settingsFor(name, EVERYTHING).catch(orIf("queue_not_found", undefined))) continue;
      try {
        await queues.declare(name, {
          topic,
          from: "latest",
          visibilityTimeoutMs: SHARE_TIMEOUT_MS,
          maxAttempts: QUEUE_RANGES.maxAttempts.max,
          backoffMs: 0,
          deadLetterTopic: null,
        });
      } catch (error) {
        if (hasCode(error, "request_expired")) return false;
        throw error;
      }
    }
    return true;
  }

  private async delete(name: string, share: StoredShare): Promise<void> {
    for (const topic of share.topics)
      await this.services.queues.delete(queueNameOf(share, topic)).catch(orIf("queue_not_found", undefined));
    await this.stored.deleteIf(name, ({ id }) => id === share.id);
  }

  /** A damaged share is dropped, and its members make a new one when they next join. Its queues are left for an operator. */
  private inTurn<Result>(filter: string, change: (itemName: string) => Promise<Result>): Promise<Result> {
    const name = hash("sha256", filter).slice(0, 32);
    const run = (): Promise<Result> =>
      change(name).catch(async (error: unknown) => {
        if (hasCode(error, "data_damaged")) await this.stored.dropIfDamaged(name);
        throw error;
      });
    const changing = Promise.resolve(this.lastChanges.get(filter)).then(run, run);
    this.lastChanges.set(filter, changing);
    return changing.finally(() => {
      if (this.lastChanges.get(filter) === changing) this.lastChanges.delete(filter);
    });
  }
}
