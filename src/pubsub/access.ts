// A permission on a topic covers every MQTT name that is stored in it. One on an MQTT filter covers its names in any topic.
import type { Grants } from "../auth/permissions.ts";
import { NEEDS } from "../auth/required-permissions.ts";
import { BucketlogError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Routes } from "./routes.ts";

export function refusalToPublish(grants: Grants, topic: string, name: string): BucketlogError | undefined {
  if (grants.allow(...NEEDS.writeTopic, topic) || grants.allow("write", "mqtt", name)) return undefined;
  const detail = `${grants.holder} may not publish to ${quote(name)}. It needs write on a matching mqtt filter, or on topic ${quote(topic)}.`;
  return new BucketlogError("forbidden", detail);
}

export function mayReceive(grants: Grants, topic: string, nameOrFilter: string): boolean {
  return grants.allow(...NEEDS.readTopic, topic) || grants.allow("read", "mqtt", nameOrFilter);
}

/** Each message is checked again when it is sent, since the caller may read only some of the topics. */
export function requireSubscribe(grants: Grants, routes: Routes, filter: string, shareName: string | undefined): void {
  if (shareName !== undefined) grants.require(...NEEDS.joinGroup, shareName);
  if (routes.topics.some((topic) => mayReceive(grants, topic, filter))) return;
  const detail = `${grants.holder} may not subscribe to ${quote(filter)}. It needs read on an mqtt filter that covers that one, or on a routed topic.`;
  throw new BucketlogError("forbidden", detail);
}
