import { BucketlogError, invalid } from "../base/errors.ts";
import { filterCovers, problemWithFilter } from "../base/mqtt-names.ts";
import { escapeControls, quote } from "../base/text.ts";

export const RESOURCES = [
  "topic",
  "group",
  "queue",
  "subscription",
  "transaction",
  "subject",
  "mqtt",
  "cluster",
] as const;
export const ACCESSES = ["read", "write", "admin", "create"] as const;
export const MAX_PERMISSIONS = 100;

export type Resource = (typeof RESOURCES)[number];
export type Access = (typeof ACCESSES)[number];

/**
 * Admin includes the others, and admin of the cluster includes everything. Write does not include read. Only topics have
 * create, which allows neither changing nor deleting them.
 */
export interface Permission {
  access: Access;
  resource: Resource;
  /** A name, or a prefix followed by `*`. For `mqtt` it is a topic filter. The cluster has none. */
  name?: string;
}

export type PermissionEdit = (permissions: readonly Permission[]) => readonly Permission[];

/** Whether `permissions` has one that `others` lacks. */
export function hasAnyBeyond(permissions: readonly Permission[], others: readonly Permission[]): boolean {
  const known = new Set(others.map(formatPermission));
  return permissions.some((one) => !known.has(formatPermission(one)));
}

export const CLUSTER_ADMIN: Permission = { access: "admin", resource: "cluster" };

/** What one caller may do. */
export class Grants {
  constructor(
    readonly permissions: readonly Permission[],
    /** Names the caller at the start of a refusal. */
    readonly holder = "This key",
  ) {}

  /** Without a name, says whether the caller has this access to at least one resource of the kind. */
  allow(access: Access | "any", resource: Resource, name?: string): boolean {
    return this.permissions.some(
      (granted) =>
        (granted.resource === "cluster" && granted.access === "admin") ||
        (granted.resource === resource &&
          (access === "any" || granted.access === access || granted.access === "admin") &&
          (name === undefined || (resource === "mqtt" ? filterCovers : matches)(granted.name ?? "", name))),
    );
  }

  /** Throws `forbidden`. The error is the same whether or not the resource exists. */
  require(access: Access | "any", resource: Resource, name?: string): void {
    if (this.allow(access, resource, name)) return;
    const target =
      name !== undefined ? `${resource} ${quote(name)}` : resource === "cluster" ? "the cluster" : `any ${resource}`;
    const detail = `${this.holder} has no ${access === "any" ? "" : `${access} `}permission on ${target}. Use one that has.`;
    throw new BucketlogError("forbidden", detail, { fields: { resource } });
  }
}

export const EVERYTHING = new Grants([CLUSTER_ADMIN]);

/** As the program's `--allow` takes it, such as `read:topic:orders`. */
export function formatPermission({ access, resource, name }: Permission): string {
  return [access, resource, name ?? []].flat().join(":");
}

/** Undefined unless the text is in the form that `formatPermission` gives. */
export function parsePermission(text: string): Permission | undefined {
  if (text === "read:cluster") return { access: "read", resource: "cluster" };
  if (text === "admin:cluster") return CLUSTER_ADMIN;
  const [, access, resource, name] =
    /^(read|write|admin|create):(topic|group|queue|subscription|transaction|subject|mqtt):(.+)$/.exec(text) ?? [];
  return name === undefined ? undefined : { access: access as Access, resource: resource as Resource, name };
}

function matches(pattern: string, name: string): boolean {
  return pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern;
}

/** Refuses a permission that could never match, since its author would believe that it works. */
export function checkPermissions(permissions: readonly Permission[]): void {
  if (permissions.length === 0 || permissions.length > MAX_PERMISSIONS) {
    throw invalid("permissions", `there must be 1 to ${MAX_PERMISSIONS}.`);
  }
  for (const [index, permission] of permissions.entries()) {
    const problem = problemWith(permission);
    if (problem) throw invalid(`permissions[${index}]`, problem);
  }
}

/** Why the permission could never match, if it could not. */
export function problemWith({ access, resource, name }: Permission): string | undefined {
  if (!ACCESSES.includes(access)) return `access must be one of ${ACCESSES.join(", ")}.`;
  if (!RESOURCES.includes(resource)) return `resource must be one of ${RESOURCES.join(", ")}.`;
  if (access === "create" && resource !== "topic") return "only a topic takes create.";
  if (resource === "cluster") {
    return name !== undefined || access === "write" ? "the cluster takes read or admin, and has no name." : undefined;
  }
  if (resource === "mqtt") {
    const problem =
      name !== undefined && name.length > 255 ? "it has over 255 characters" : problemWithFilter(name ?? "");
    return problem && `name must be an MQTT topic filter, such as "devices/42/#", and ${problem}.`;
  }
  const isValid = !["group", "transaction", "subject"].includes(resource)
    ? /^(?=.)[\w.-]{0,249}\*?$/.test(name ?? "")
    : name !== undefined && /^(?=.)[^*]{0,255}\*?$/.test(name) && escapeControls(name) === name;
  return isValid ? undefined : `name must be a ${resource}'s name, or a prefix followed by "*".`;
}
