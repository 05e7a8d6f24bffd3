import type { Access, Grants } from "../auth/permissions.ts";

/** Whoever may read or write a topic may also read the subjects of its keys and values. */
export function mayRead(grants: Grants, subject: string): boolean {
  const topic = /^(.+)-(?:key|value)$/.exec(subject)?.[1];
  const usesTopic =
    topic !== undefined && (grants.allow("read", "topic", topic) || grants.allow("write", "topic", topic));
  return usesTopic || grants.allow("any", "subject", subject);
}

export function requireOnSubject(grants: Grants, access: Access, subject: string): void {
  if (access !== "read" || !mayRead(grants, subject)) grants.require(access, "subject", subject);
}
