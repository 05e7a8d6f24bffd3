// An ACL is one permission in Kafka's terms. Permissions on queues, subscriptions and subjects have no such form.
import { type Access, type Permission, problemWith } from "../../auth/permissions.ts";
import { quote } from "../../base/text.ts";
import { KafkaError } from "../errors.ts";
import { type AclResource, type Operation, OPERATIONS } from "./operations.ts";

/** Kafka's numbers. In a filter, 1 matches any. */
const ANY = 1;
const RESOURCE_TYPES: Record<AclResource, number> = { topic: 2, group: 3, cluster: 4, transaction: 5 };
const PATTERN = { match: 2, literal: 3, prefixed: 4 };
const PERMISSION_TYPE = { deny: 2, allow: 3 };
const CLUSTER_NAME = "kafka-cluster";

/** The operation that each access is shown as, and made from. */
const SHOWN_AS: Record<AclResource, Partial<Record<Access, Operation>>> = {
  topic: { read: "Read", write: "Write", create: "Create", admin: "All" },
  group: { read: "Read", write: "Write", admin: "All" },
  transaction: { read: "Describe", write: "Write", admin: "All" },
  cluster: { read: "Describe", admin: "All" },
};

export interface Acl {
  resourceType: number;
  name: string;
  patternType: number;
  principal: string;
  host: string;
  operation: number;
  permissionType: number;
}

export type AclFilter = Omit<Acl, "name" | "principal" | "host"> & Record<"name" | "principal" | "host", string | null>;

export function aclOf(principal: string, { access, resource, name = CLUSTER_NAME }: Permission): Acl | undefined {
  if (resource === "queue" || resource === "subscription" || resource === "subject" || resource === "mqtt")
    return undefined;
  const isPrefix = name !== "*" && name.endsWith("*");
  return {
    resourceType: RESOURCE_TYPES[resource],
    name: isPrefix ? name.slice(0, -1) : name,
    patternType: isPrefix ? PATTERN.prefixed : PATTERN.literal,
    principal,
    host: "*",
    operation: OPERATIONS.indexOf(SHOWN_AS[resource][access] ?? "Unknown"),
    permissionType: PERMISSION_TYPE.allow,
  };
}

/** A permission can be deleted by each ACL that adds it. Create on the cluster adds `create` on every topic. */
export function aclsThatAdd(principal: string, permission: Permission): Acl[] {
  const shown = aclOf(principal, permission);
  if (!shown) return [];
  const isForAllTopics = permission.access === "create" && permission.name === "*";
  return isForAllTopics ? [shown, { ...shown, resourceType: RESOURCE_TYPES.cluster, name: CLUSTER_NAME }] : [shown];
}

export function checkFilter({ resourceType, patternType, operation, permissionType }: AclFilter): void {
  const isKnown = (number: number, last: number): boolean => number >= ANY && number <= last;
  const areKnown =
    isKnown(resourceType, 7) &&
    isKnown(patternType, PATTERN.prefixed) &&
    isKnown(operation, OPERATIONS.length - 1) &&
    isKnown(permissionType, PERMISSION_TYPE.allow);
  if (!areKnown) throw cannotExpress("The filter has a type or an operation that Kafka does not know.");
}

export function matches(filter: AclFilter, acl: Acl): boolean {
  const areEqual = (["resourceType", "operation", "permissionType", "principal", "host"] as const).every(
    (field) => filter[field] === ANY || filter[field] === null || filter[field] === acl[field],
  );
  const { name, patternType } = filter;
  if (!areEqual || ![ANY, PATTERN.match, acl.patternType].includes(patternType)) return false;
  if (name === null || name === acl.name) return true;
  // This kind of filter finds every ACL that applies to the resource.
  return (
    patternType === PATTERN.match &&
    (acl.patternType === PATTERN.prefixed ? name.startsWith(acl.name) : acl.name === "*")
  );
}

/** What an ACL asks for. It has no `access` if no permission gives just that operation. */
export interface Wanted {
  operation: Operation;
  resource: AclResource;
  name?: string;
  access?: Access;
}

/** Throws for what no permission could express, and names it. */
export function wantedBy({ resourceType, name, patternType, host, operation: number, permissionType }: Acl): Wanted {
  if (permissionType === PERMISSION_TYPE.deny)
    throw cannotExpress(
      "A key cannot have a deny rule. It may do only what it is allowed, so remove the rule that allows it.",
    );
  if (permissionType !== PERMISSION_TYPE.allow) throw cannotExpress("The permission type must be ALLOW.");
  if (host !== "*")
    throw cannotExpress(`A key cannot be limited to a host, such as ${quote(host)}. Leave the host out.`);
  const resource = (Object.keys(RESOURCE_TYPES) as AclResource[]).find((one) => RESOURCE_TYPES[one] === resourceType);
  if (!resource) throw cannotExpress("The resource must be a topic, a group, a transactional id or the cluster.");
  const operation = OPERATIONS[number];
  if (!operation || number <= ANY) throw cannotExpress("An ACL needs one operation.");
  if (patternType !== PATTERN.literal && patternType !== PATTERN.prefixed)
    throw cannotExpress("The pattern type must be LITERAL or PREFIXED.");
  const access = (Object.keys(SHOWN_AS[resource]) as Access[]).find((one) => SHOWN_AS[resource][one] === operation);
  if (resource === "cluster") {
    if (name !== CLUSTER_NAME) throw cannotExpress(`The cluster's name must be ${CLUSTER_NAME}.`);
    return operation === "Create"
      ? { operation, resource: "topic", name: "*", access: "create" }
      : { operation, resource, access };
  }
  const isPrefix = patternType === PATTERN.prefixed;
  if (name === "" || (name.includes("*") && (isPrefix || name !== "*")))
    throw cannotExpress(`The name ${quote(name)} cannot be used: it must not be empty, and "*" stands only by itself.`);
  const pattern = isPrefix ? `${name}*` : name;
  const problem = problemWith({ access: "read", resource, name: pattern });
  if (problem) throw cannotExpress(`The name ${quote(name)} cannot be used: a ${problem}`);
  return { operation, resource, name: pattern, access };
}

export function noSuchPermission({ operation, resource }: Wanted): KafkaError {
  const choices = Object.values(SHOWN_AS[resource]).join(", ");
  return cannotExpress(
    `A key cannot have ${operation} on a ${resource} by itself. Give one of ${choices} that includes it.`,
  );
}

function cannotExpress(detail: string): KafkaError {
  return new KafkaError("INVALID_REQUEST", detail);
}
