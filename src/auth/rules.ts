// What each action on a group or a queue needs. The services enforce these, so every front end has the same rules.
// Routes and the console read them too, to refuse early and to leave out what would be refused.
import type { Runtime } from "../base/runtime.ts";
import { type Access, EVERYTHING, type Grants, type Resource } from "./permissions.ts";

export const NEEDS = {
  seeTopic: ["any", "topic"],
  /** Also to commit or reset offsets in it, to put a queue on it, and to send dead letters back from it. */
  readTopic: ["read", "topic"],
  writeTopic: ["write", "topic"],
  createTopic: ["admin", "topic"],

  seeGroup: ["any", "group"],
  /** All that a member does. */
  joinGroup: ["read", "group"],
  /** Setting or deleting offsets from outside the group. */
  resetOffsets: ["write", "group"],
  deleteGroup: ["admin", "group"],

  seeQueue: ["any", "queue"],
  /** Receiving and settling. */
  workOnQueue: ["read", "queue"],
  redrive: ["write", "queue"],
  /** Creating, changing and deleting. */
  manageQueue: ["admin", "queue"],
} as const satisfies Record<string, readonly [Access | "any", Resource]>;

/** Who a request is from, and when it came. */
export interface Requester {
  grants: Grants;
  /** By this process's clock. */
  arrivalMs: number;
  /** For a connection whose requests take effect in the order that they were sent. */
  connectionId?: string;
}

/** For code that holds the stores itself, and so needs no key. */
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
