import { BucketlogClientError } from "./errors.ts";

export function topicPath(name: string): string {
  return `/v1/topics/${segment(name, "topic")}`;
}

export function partitionPath(topic: string, partition: number): string {
  return `${topicPath(topic)}/partitions/${segment(String(partition), "partition")}`;
}

export function groupPath(name: string): string {
  return `/v1/groups/${segment(name, "group")}`;
}

export function queuePath(name: string): string {
  return `/v1/queues/${segment(name, "queue")}`;
}

export function subscriptionPath(name: string): string {
  return `/v1/subscriptions/${segment(name, "subscription")}`;
}

export function transactionPath(transactionalId: string): string {
  return `/v1/transactions/${segment(transactionalId, "transactional id")}`;
}

export function mqttSessionPath(clientId: string): string {
  return `/v1/mqtt/sessions/${segment(clientId, "client")}`;
}

export function keyPath(id: string): string {
  return `/v1/keys/${segment(id, "key")}`;
}

/** Refuses names such as "" and "..", which would select another route however they were escaped. */
function segment(name: string, what: string): string {
  if (typeof name === "string" && !/^\.{0,2}$|\p{Surrogate}/u.test(name)) return encodeURIComponent(name);
  throw new BucketlogClientError("invalid_request", `${JSON.stringify(name)} is not the name of a ${what}.`);
}
