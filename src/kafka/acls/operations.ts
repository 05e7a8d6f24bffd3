import type { Access, Grants } from "../../auth/permissions.ts";

/** By Kafka's numbers. */
export const OPERATIONS = [
  "Unknown",
  "Any",
  "All",
  "Read",
  "Write",
  "Create",
  "Delete",
  "Alter",
  "Describe",
  "ClusterAction",
  "DescribeConfigs",
  "AlterConfigs",
  "IdempotentWrite",
  "CreateTokens",
  "DescribeTokens",
  "TwoPhaseCommit",
] as const;

export type Operation = (typeof OPERATIONS)[number];
export type AclResource = "topic" | "group" | "transaction" | "cluster";

/** The access that each of Kafka's operations takes here. */
const NEEDED: Record<AclResource, Partial<Record<Operation, Access | "any">>> = {
  topic: {
    Read: "read",
    Write: "write",
    Create: "create",
    Delete: "admin",
    Alter: "admin",
    Describe: "any",
    DescribeConfigs: "any",
    AlterConfigs: "admin",
  },
  group: { Read: "read", Delete: "admin", Describe: "any", DescribeConfigs: "any", AlterConfigs: "admin" },
  transaction: { Write: "write", Describe: "any" },
  cluster: {
    Create: "admin",
    Alter: "admin",
    Describe: "read",
    ClusterAction: "admin",
    DescribeConfigs: "read",
    AlterConfigs: "admin",
  },
};

export function mayDo(grants: Grants, operation: Operation, resource: AclResource, name?: string): boolean {
  // As in Kafka since 2.8, it comes with writing to any topic.
  if (operation === "IdempotentWrite") return resource === "cluster" && grants.allow("write", "topic");
  const access = NEEDED[resource][operation];
  return access !== undefined && grants.allow(access, resource, name);
}

/** A response's authorized operations: a bit for each that the caller may do. */
export function operationsOn(grants: Grants, resource: AclResource, name?: string): number {
  return OPERATIONS.reduce(
    (bits, operation, number) => bits | (Number(mayDo(grants, operation, resource, name)) << number),
    0,
  );
}
