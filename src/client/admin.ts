import {
  groupPath,
  keyPath,
  mqttSessionPath,
  partitionPath,
  queuePath,
  subscriptionPath,
  topicPath,
  transactionPath,
} from "./url-paths.ts";
import {
  type Abortable,
  type ClusterDescription,
  type GroupDescription,
  type GroupSummary,
  type KeyDescription,
  type MqttSession,
  type OffsetChange,
  type OffsetCommit,
  type Permission,
  type Placement,
  type QueueDescription,
  type RoleDescription,
  type Start,
  startOnWire,
  type SubscriptionDescription,
  type TopicDescription,
  type TopicSummary,
  type TransactionDescription,
} from "./api-types.ts";
import { BucketlogClientError } from "./errors.ts";
import { listPages } from "./list-pages.ts";
import type { Call, Transport } from "./transport.ts";

/** Settings by Kafka's names. Null restores a default. */
export type Config = Readonly<Record<string, string | number | boolean | null>>;

export interface TopicChanges extends Abortable {
  partitions?: number;
  config?: Config;
}

export interface NewTopic extends TopicChanges {
  lanes?: number;
  replicationFactor?: number;
}

export interface OffsetReset extends Abortable {
  to: Start | { offset: number } | { shift: number };
  /** By default, all that the group has read. */
  topics?: readonly string[];
  partitions?: readonly number[];
  /** Only say what would change. */
  dryRun?: boolean;
}

export interface QueueDefinition extends Partial<Omit<QueueDescription, "name" | "createdAt" | "counts">>, Abortable {
  topic: string;
  /** Where a new queue begins. `earliest` by default. */
  from?: "earliest" | "latest";
}

export type QueueChanges = Omit<QueueDefinition, "topic" | "from">;

type SubscriptionStatus =
  "createdAt" | "state" | "stateReason" | "stuckSince" | "lag" | "lastError" | "retries" | "previousSecretUntil";

/** It needs a target, and either `topics` or a `queue`. A description is a definition too. */
export interface SubscriptionDefinition
  extends
    Partial<Omit<SubscriptionDescription, SubscriptionStatus | "name" | "topics" | "from" | "target">>,
    Abortable {
  topics?: readonly string[];
  /** Where a group that has no offsets for a topic begins. `earliest` by default. */
  from?: Exclude<Start, number>;
  target: SubscriptionDescription["target"];
}

export interface ListOptions extends Abortable {
  /** Called with each name that is left out of the listing because its stored data is damaged. */
  onDamaged?: (name: string) => void;
}

interface OpenTransactions {
  transactions: TransactionDescription[];
  isComplete: boolean;
}

type CallOptions = Pick<Call, "query" | "idempotent" | "signal"> & { json?: object };

/** Manages the cluster. A change that is unsafe to retry throws `outcome_unknown` if it gets no response. */
export class Admin {
  /** @internal */
  constructor(private readonly transport: Transport) {}

  createTopic(name: string, { signal, ...topic }: NewTopic = {}): Promise<TopicDescription> {
    return this.send("POST", "/v1/topics", { json: { name, ...topic }, signal });
  }

  listTopics(options: ListOptions = {}): Promise<TopicSummary[]> {
    return this.listAll("topics", options);
  }

  /** Deletes the rows of the topic's table. While it is enabled, it is filled again from the records that the topic has. */
  async dropTable(topic: string, { signal }: Abortable = {}): Promise<void> {
    await this.send("DELETE", `${topicPath(topic)}/table`, { idempotent: true, signal });
  }

  describeTopic(name: string, { sizes, signal }: Abortable & { sizes?: boolean } = {}): Promise<TopicDescription> {
    return this.send("GET", topicPath(name), { query: { sizes: sizes ? "true" : undefined }, signal });
  }

  alterTopic(name: string, { signal, ...changes }: TopicChanges): Promise<TopicDescription> {
    return this.send("PATCH", topicPath(name), { json: changes, idempotent: true, signal });
  }

  deleteTopic(name: string, { signal }: Abortable = {}): Promise<void> {
    return this.send("DELETE", topicPath(name), { signal });
  }

  /** `offset` is that of the first record at or after the time, if one is given and there is such a record. */
  offsets(
    topic: string,
    partition: number,
    { timestamp, signal }: Abortable & { timestamp?: number | Date } = {},
  ): Promise<{ earliest: number; latest: number; endOffset?: number; offset: number | null }> {
    const query = { timestamp: timestamp?.valueOf() };
    return this.send("GET", `${partitionPath(topic, partition)}/offsets`, { query, signal });
  }

  /** `before` is the first offset to keep. */
  deleteRecords(
    topic: string,
    partition: number,
    before: number | "latest",
    { signal }: Abortable = {},
  ): Promise<{ earliest: number }> {
    const path = `${partitionPath(topic, partition)}/records`;
    return this.send("DELETE", path, { query: { before }, idempotent: before !== "latest", signal });
  }

  listGroups(options: ListOptions = {}): Promise<GroupSummary[]> {
    return this.listAll("groups", options);
  }

  describeGroup(name: string, { signal }: Abortable = {}): Promise<GroupDescription> {
    return this.send("GET", groupPath(name), { signal });
  }

  /** Fails if any member of the group is reading the topics. */
  async resetOffsets(group: string, { signal, to, ...reset }: OffsetReset): Promise<OffsetChange[]> {
    const target = to instanceof Date ? { timestamp: to.getTime() } : typeof to === "number" ? { offset: to } : to;
    const idempotent = reset.dryRun === true || typeof to !== "object" || !("shift" in to);
    const call = { json: { ...reset, to: target }, idempotent, signal };
    return (await this.send<{ offsets: OffsetChange[] }>("POST", `${groupPath(group)}/reset`, call)).offsets;
  }

  /** Sets a group's offsets explicitly. Fails if any member of the group is reading their topics. */
  async commitOffsets(group: string, offsets: readonly OffsetCommit[], { signal }: Abortable = {}): Promise<void> {
    await this.send("POST", `${groupPath(group)}/commit`, { json: { offsets }, idempotent: true, signal });
  }

  deleteGroup(name: string, { signal }: Abortable = {}): Promise<void> {
    return this.send("DELETE", groupPath(name), { signal });
  }

  /** The open transactions, oldest first. `isComplete` is false if there are more than the server lists. */
  async listTransactions({ signal, onDamaged }: ListOptions = {}): Promise<OpenTransactions> {
    const answer = await this.send<OpenTransactions & { damaged?: string[] }>("GET", "/v1/transactions", { signal });
    for (const damaged of answer.damaged ?? []) onDamaged?.(damaged);
    return { transactions: answer.transactions, isComplete: answer.isComplete };
  }

  /** A transaction that has already been decided keeps that decision. One over HTTP needs its `serial`. */
  async abortTransaction(
    transactionalId: string,
    { serial, signal }: Abortable & { serial?: number } = {},
  ): Promise<"aborted" | "committed"> {
    const call = { query: { serial }, signal };
    return (await this.send<{ outcome: "aborted" | "committed" }>("DELETE", transactionPath(transactionalId), call))
      .outcome;
  }

  /** Throws `queue_exists` if there is a queue of this name. */
  createQueue(name: string, { signal, ...definition }: QueueDefinition): Promise<QueueDescription> {
    return this.send("POST", "/v1/queues", { json: { name, ...definition }, signal });
  }

  /** Creates the queue, or replaces its settings. Those that are left out go back to their defaults. */
  putQueue(name: string, { signal, ...definition }: QueueDefinition): Promise<QueueDescription> {
    return this.send("PUT", queuePath(name), { json: definition, idempotent: true, signal });
  }

  /** Changes these settings, and keeps the rest. */
  alterQueue(name: string, { signal, ...changes }: QueueChanges): Promise<QueueDescription> {
    return this.send("PATCH", queuePath(name), { json: changes, idempotent: true, signal });
  }

  listQueues(options: ListOptions = {}): Promise<QueueDescription[]> {
    return this.listAll("queues", options);
  }

  describeQueue(name: string, { signal }: Abortable = {}): Promise<QueueDescription> {
    return this.send("GET", queuePath(name), { signal });
  }

  /**
   * Sends the queue's dead letters back to it, each once. If `complete` is false, the rest follow automatically. `only` is
   * the place of one in the dead-letter topic.
   */
  redriveQueue(
    name: string,
    { only, signal }: Abortable & { only?: Placement } = {},
  ): Promise<{ redriven: number; complete: boolean }> {
    // As a string, a missing offset is refused. Left out of the query, it could redrive all of them.
    const query = only && { partition: only.partition, offset: String(only.offset) };
    return this.send("POST", `${queuePath(name)}/redrive`, { query, idempotent: true, signal });
  }

  deleteQueue(name: string, { signal }: Abortable = {}): Promise<void> {
    return this.send("DELETE", queuePath(name), { signal });
  }

  /**
   * Creates the subscription, or replaces its settings. Those that are left out go back to their defaults. A new webhook's
   * `secret` is returned only by this call. A retry would not get it, so for a webhook none is made after `outcome_unknown`.
   */
  putSubscription(
    name: string,
    { signal, from, ...definition }: SubscriptionDefinition,
  ): Promise<SubscriptionDescription & { secret?: string }> {
    // A record's headers may be a Map, but JSON would make this one an empty filter, which every record matches.
    if (Symbol.iterator in Object(definition.filter?.headers))
      throw new BucketlogClientError("invalid_request", "filter.headers: it must be a plain object of strings.");
    const json = { ...definition, from: from && startOnWire(from) };
    return this.send("PUT", subscriptionPath(name), { json, idempotent: "lambda" in Object(json.target), signal });
  }

  listSubscriptions(options: ListOptions = {}): Promise<SubscriptionDescription[]> {
    return this.listAll("subscriptions", options);
  }

  describeSubscription(name: string, { signal }: Abortable = {}): Promise<SubscriptionDescription> {
    return this.send("GET", subscriptionPath(name), { signal });
  }

  /** The batches that are under way are finished. */
  pauseSubscription(name: string, { signal }: Abortable = {}): Promise<SubscriptionDescription> {
    return this.send("POST", `${subscriptionPath(name)}/pause`, { idempotent: true, signal });
  }

  /** Whatever has failed is retried at once, even if the subscription was not paused. */
  resumeSubscription(name: string, { signal }: Abortable = {}): Promise<SubscriptionDescription> {
    return this.send("POST", `${subscriptionPath(name)}/resume`, { idempotent: true, signal });
  }

  /** Gives a webhook a new `secret`. Its earlier secrets sign too for `overlapMs` more, which is a day by default. */
  rotateSubscriptionSecret(
    name: string,
    { overlapMs, signal }: Abortable & { overlapMs?: number } = {},
  ): Promise<SubscriptionDescription & { secret: string }> {
    return this.send("POST", `${subscriptionPath(name)}/rotate-secret`, { json: { overlapMs }, signal });
  }

  /** Its group or queue stays, so one that is put again goes on where this one was. */
  deleteSubscription(name: string, { signal }: Abortable = {}): Promise<void> {
    return this.send("DELETE", subscriptionPath(name), { signal });
  }

  /** The secret, `key`, is returned only by this call. Without `expiresAt`, the key works until it is revoked. */
  createKey(
    name: string,
    { permissions, expiresAt, signal }: Abortable & { permissions: readonly Permission[]; expiresAt?: number | Date },
  ): Promise<KeyDescription & { key: string }> {
    return this.send("POST", "/v1/keys", { json: { name, permissions, expiresAt: expiresAt?.valueOf() }, signal });
  }

  /** Gives the key a new secret, `key`. Its earlier secrets work for `overlapMs` more, which is a day by default. */
  rotateKey(
    id: string,
    { overlapMs, signal }: Abortable & { overlapMs?: number } = {},
  ): Promise<KeyDescription & { key: string }> {
    return this.send("POST", `${keyPath(id)}/rotate`, { json: { overlapMs }, signal });
  }

  listKeys(options: ListOptions = {}): Promise<KeyDescription[]> {
    return this.listAll("keys", options);
  }

  revokeKey(id: string, { signal }: Abortable = {}): Promise<KeyDescription> {
    return this.send("DELETE", keyPath(id), { idempotent: true, signal });
  }

  /** The IAM roles and users that have grants. */
  listRoles(options: ListOptions = {}): Promise<RoleDescription[]> {
    return this.listAll("roles", options);
  }

  /** Gives an IAM role or user a grant, or replaces the one with this id. The role has the permissions of all its grants. */
  grantRole(
    arn: string,
    { grantId, permissions, signal }: Abortable & { grantId: string; permissions: readonly Permission[] },
  ): Promise<RoleDescription> {
    return this.send("POST", "/v1/roles/grant", { json: { arn, grantId, permissions }, idempotent: true, signal });
  }

  /** Returns the grants that are left. Withdrawing one that the role does not have is not an error. */
  withdrawGrant(arn: string, { grantId, signal }: Abortable & { grantId: string }): Promise<RoleDescription> {
    return this.send("POST", "/v1/roles/withdraw", { json: { arn, grantId }, idempotent: true, signal });
  }

  listMqttSessions(options: ListOptions = {}): Promise<MqttSession[]> {
    return this.listAll("sessions", options, "/v1/mqtt/sessions");
  }

  describeMqttSession(clientId: string, { signal }: Abortable = {}): Promise<MqttSession> {
    return this.send("GET", mqttSessionPath(clientId), { signal });
  }

  /** Closes its connection too, without publishing its will. */
  deleteMqttSession(clientId: string, { signal }: Abortable = {}): Promise<void> {
    return this.send("DELETE", mqttSessionPath(clientId), { signal });
  }

  describeCluster({ signal }: Abortable = {}): Promise<ClusterDescription> {
    return this.send("GET", "/v1/cluster", { signal });
  }

  /** Changes the defaults for all topics. */
  alterCluster({ config, signal }: Abortable & { config: Config }): Promise<ClusterDescription> {
    return this.send("PATCH", "/v1/cluster", { json: { config }, idempotent: true, signal });
  }

  private send<Answer>(method: Call["method"], path: string, { json, ...call }: CallOptions): Promise<Answer> {
    return this.transport.send({ ...call, method, path, body: json && JSON.stringify(json) });
  }

  private async listAll<Summary>(
    name: string,
    { signal, onDamaged }: ListOptions,
    path = `/v1/${name}`,
  ): Promise<Summary[]> {
    const all: Summary[] = [];
    for await (const { rows, damaged } of listPages<Summary>(this.transport, name, { path, signal })) {
      for (const one of damaged) onDamaged?.(one);
      all.push(...rows);
    }
    return all;
  }
}
