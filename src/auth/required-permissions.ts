// The permission that each action on a group, a queue or a subscription needs. The services enforce these, so every front end has the
// same rules. Routes read them too, to refuse early, and so does the console, to hide what would be refused.
import type { Runtime } from "../base/runtime.ts";
import { type Access, EVERYTHING, type Grants, type Resource } from "./permissions.ts";

export const NEEDS = {
  seeTopic: ["any", "topic"],
  /** Also needed to commit or reset the topic's offsets, to create a queue on it, and to redrive from it. */
  readTopic: ["read", "topic"],
  writeTopic: ["write", "topic"],
  createTopic: ["create", "topic"],

  seeGroup: ["any", "group"],
  /** Polling, committing, heartbeats and leaving. */
  joinGroup: ["read", "group"],
  /** Setting or deleting offsets from outside the group. */
  resetOffsets: ["write", "group"],
  deleteGroup: ["admin", "group"],
  configureGroup: ["admin", "group"],

  seeQueue: ["any", "queue"],
  /** Receiving, acknowledging, releasing, extending and rejecting. */
  workOnQueue: ["read", "queue"],
  redrive: ["write", "queue"],
  /** Creating, changing and deleting. */
  manageQueue: ["admin", "queue"],

  seeSubscription: ["any", "subscription"],
  /** Pausing and resuming. */
  pauseSubscription: ["write", "subscription"],
  /** Putting, deleting and rotating the secret. A put also needs all that a consumer of its source would. */
  manageSubscription: ["admin", "subscription"],
  /** A function is invoked with the cluster's own role, and cannot tell who made the subscription. */
  targetFunction: ["admin", "cluster"],

  seeTransaction: ["any", "transaction"],
  /** Using a Kafka producer's transactional id. A transaction over HTTP needs only its topics and its group. */
  useTransactionalId: ["write", "transaction"],
  abortTransaction: ["admin", "transaction"],
} as const satisfies Record<string, readonly [Access | "any", Resource]>;

/** Who sent a request, and when it arrived. */
export interface Requester {
  grants: Grants;
  /** By this process's clock. */
  arrivalMs: number;
  /** Set when the request came on a connection whose requests take effect in the order sent. */
  connectionId?: string;
}

/** For code that has direct access to the stores, and so needs no key. */
export function trustedCaller(runtime: Runtime): Requester {
  return { grants: EVERYTHING, arrivalMs: runtime.nowMs() };
}

/**
 * Kafka's rule for OffsetCommit. From outside the group (a generation below 0), a reset looks just like the commit of a
 * consumer that chooses its own partitions, so either permission will do.
 */
export function requireOffsetCommit(grants: Grants, group: string, generation: number, topic: string): void {
  if (generation >= 0 || !grants.allow(...NEEDS.resetOffsets, group)) grants.require(...NEEDS.joinGroup, group);
  grants.require(...NEEDS.readTopic, topic);
}
