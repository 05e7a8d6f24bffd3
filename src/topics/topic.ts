import { BucketlogError, invalid } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Config, Settings } from "./settings.ts";

export const MAX_PARTITIONS = 10_000;
export const MAX_LANES = 256;

/** A topic as the catalogue stores it. */
export interface TopicEntry {
  /** Never reused, so a topic made again under an old name shares nothing with the old one. */
  id: string;
  name: string;
  /** Any process that finds a topic `creating` or `deleting` finishes the job. */
  status: "creating" | "active" | "deleting";
  partitionCount: number;
  /** Fixed at creation, so that a partition never changes lane. */
  laneCount: number;
  /** Kept for Kafka's tools. The stores do the replicating. */
  replicationFactor: number;
  /** Only the settings that were set explicitly. */
  config: Config;
  createdAtMs: number;
  /** When the request that last changed `config` arrived. One that arrived earlier is refused. */
  configuredAtMs?: number | undefined;
  /** Producers up to this id may have written to an earlier topic of this name, and so may begin at any sequence. */
  producersThrough?: number;
  /** The share group for whose dead letters it was created. That group may use it again after it has been deleted. */
  shareGroup?: string | undefined;
}

export interface Topic extends TopicEntry {
  /** What the cluster's defaults say, under the names of topic settings. */
  defaults: Config;
  settings: Settings;
}

/** Kafka's rule. */
export function checkTopicName(name: string, field = "name"): void {
  if (/^[a-zA-Z0-9._-]{1,249}$/.test(name) && name !== "." && name !== "..") return;
  const rule = 'Use 1 to 249 letters, digits, ".", "_" and "-", other than "." or "..".';
  throw invalid(field, `${quote(name)} is not a topic name. ${rule}`);
}

export function topicNotFound(name: string): BucketlogError {
  return new BucketlogError("topic_not_found", `There is no topic ${quote(name)}. Check the name, or create it.`);
}

export function partitionNotFound(topic: TopicEntry, partition: number): BucketlogError {
  return new BucketlogError("partition_not_found", `${describePartitions(topic)}, and no partition ${partition}.`);
}

export function topicReplaced(name: string): BucketlogError {
  const detail = `Topic ${quote(name)} was deleted, and a new one has its name. Start again.`;
  return new BucketlogError("topic_not_found", detail);
}

export function topicExists(name: string): BucketlogError {
  return new BucketlogError("topic_exists", `Topic ${quote(name)} exists already. Use it, or delete it first.`);
}

export function describePartitions(topic: TopicEntry): string {
  const range = topic.partitionCount === 1 ? "only partition 0" : `partitions 0 to ${topic.partitionCount - 1}`;
  return `Topic ${quote(topic.name)} has ${range}`;
}
