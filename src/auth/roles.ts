import { BucketlogError, invalid } from "../base/errors.ts";
import { isOlderThan } from "../base/runtime.ts";
import { MINUTE_MS, sum } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { refuseIfLate } from "../journal/late-requests.ts";
import { type DocumentContext, jsonCodec } from "../storage/documents.ts";
import type { AccessChanges } from "./access-changes.ts";
import { CachedDocuments } from "./cached-documents.ts";
import { principalOfCaller, principalToGrant } from "./iam-arns.ts";
import {
  checkPermissions,
  formatPermission,
  Grants,
  hasAnyBeyond,
  type Permission,
  type PermissionEdit,
} from "./permissions.ts";

const MAX_GRANTS = 100;
/** In all of a role's grants together. It keeps the role within one item. */
const MAX_ROLE_PERMISSIONS = 300;
/** A request that is older than this is refused whatever has changed since. */
const CHANGE_KEPT_MS = MINUTE_MS;
/** Takes the place of an ARN's `arn:`, for a role that tokens prove. */
export const SUBJECT_PREFIX = "jwt:";
/** OpenID Connect's limit. */
export const SUBJECT = /^[\x20-\x7e]{1,255}$/;
export const GRANT_ID = /^[\x21-\x7e]{1,255}$/;

export interface Role {
  /** An IAM role's or user's, without its path, or else `jwt:` and the subject of tokens. */
  arn: string;
  /** In order of id. */
  grants: { id: string; permissions: readonly Permission[] }[];
}

interface StoredRole extends Role {
  /** When the requests that lately made or withdrew each grant arrived. One that arrived earlier is refused. */
  changes: { id: string; arrivalMs: number }[];
}

/**
 * The permissions of callers that somebody else identifies: IAM roles and users, and the subjects of tokens. Each has
 * those of all its grants, so that grantors need not know of each other.
 */
export class Roles {
  private readonly stored: CachedDocuments<StoredRole>;

  constructor(
    private readonly context: DocumentContext,
    private readonly changes: AccessChanges,
  ) {
    this.stored = new CachedDocuments(context, "roles", jsonCodec("role"));
  }

  /** `callerArn` must come from AWS, which has verified the request's signature. Throws `forbidden` if it has no grant. */
  async grantsOf(callerArn: string): Promise<Grants> {
    const arn = principalOfCaller(callerArn);
    if (arn === undefined) {
      const detail = `The caller ${quote(callerArn)} is not an IAM role or user. Sign as one, or send a key in X-Api-Key.`;
      throw new BucketlogError("forbidden", detail);
    }
    const permissions = await this.permissionsOf(arn);
    if (permissions.length > 0) return new Grants(permissions, arn);
    const remedy = 'Give it one in the CDK or with "bucketlog roles grant", or send a key in X-Api-Key.';
    throw new BucketlogError("forbidden", `${arn} has no grant here. ${remedy}`);
  }

  /** Those of all its grants, as of `AUTH_CACHE_MS` ago at most. */
  async permissionsOf(principal: string): Promise<Permission[]> {
    const name = itemNameOf(principal);
    const { grants = [] } = (this.stored.recent(name) ?? (await this.stored.refresh(name)))?.value ?? {};
    return unionOf(grants);
  }

  /** Adds a grant, or replaces the one with this id. */
  async grant(
    arn: string,
    grantId: string,
    permissions: readonly Permission[],
    arrivalMs = this.context.runtime.nowMs(),
  ): Promise<Role> {
    const principal = principalIn(arn);
    checkGrantId(grantId);
    checkPermissions(permissions);
    return this.change(principal, grantId, arrivalMs, (grants) => withGrant(principal, grants, grantId, permissions));
  }

  /** `edit` gets the permissions of all the grants. What it drops is taken from each, and what it adds goes to `grantId`. */
  async editPermissions(arn: string, grantId: string, edit: PermissionEdit, arrivalMs: number): Promise<void> {
    const principal = principalIn(arn);
    const editGrants = (grants: Role["grants"]): Role["grants"] => {
      const before = unionOf(grants);
      const after = edit(before);
      const [had, keeps] = [new Set(before.map(formatPermission)), new Set(after.map(formatPermission))];
      const left = grants
        .map(({ id, permissions }) => ({
          id,
          permissions: permissions.filter((one) => keeps.has(formatPermission(one))),
        }))
        .filter(({ permissions }) => permissions.length > 0);
      const added = after.filter((one) => !had.has(formatPermission(one)));
      if (added.length === 0) return left;
      const own = [...(left.find(({ id }) => id === grantId)?.permissions ?? []), ...added];
      checkPermissions(own);
      return withGrant(principal, left, grantId, own);
    };
    await this.change(principal, grantId, arrivalMs, editGrants, { isEdit: true });
  }

  /**
   * Withdrawing a grant that is not there is not an error. The item is written even then, and is never deleted, so that
   * a grant's delayed write finds a new version and fails. A damaged role is left with no grants.
   */
  async withdraw(arn: string, grantId: string, arrivalMs = this.context.runtime.nowMs()): Promise<Role> {
    const principal = principalIn(arn);
    checkGrantId(grantId);
    await this.stored.replaceIfDamaged(itemNameOf(principal), () => ({ arn: principal, grants: [], changes: [] }));
    return this.change(principal, grantId, arrivalMs, (grants) => grants.filter(({ id }) => id !== grantId));
  }

  /** Those that have a grant, in order of ARN. */
  async list(limit: number, after?: string): Promise<{ roles: Role[]; damaged?: string[]; next?: string }> {
    const { entries, ...page } = await this.stored.page(limit, after, ({ arn, grants }) =>
      grants.length > 0 ? { arn, grants } : undefined,
    );
    return { roles: entries, ...page };
  }

  /** Passes `noting` one check for each stored role. The check throws if the role is damaged. */
  async verify(noting: (check: () => unknown) => Promise<void>): Promise<void> {
    for await (const { read } of this.stored.list()) await noting(read);
  }

  /** Lateness is judged for each grant by itself, since a deployment changes many of one role's at the same time. */
  private async change(
    principal: string,
    grantId: string,
    arrivalMs: number,
    edit: (grants: Role["grants"]) => Role["grants"],
    { isEdit = false } = {},
  ): Promise<Role> {
    const { runtime } = this.context;
    const stored = await this.stored.update(itemNameOf(principal), (current) => {
      const { arn = principal, grants = [], changes = [] } = current ?? {};
      const edited = edit(grants);
      const lastMs = changes.find(({ id }) => id === grantId)?.arrivalMs;
      // Edits may land in any order, except that a stalled one must not give back what a newer one has taken away.
      const [before, after] = [unionOf(grants), unionOf(edited)];
      refuseIfLate(runtime, { arrivalMs }, !isEdit || hasAnyBeyond(after, before) ? lastMs : undefined);
      if (isEdit && !hasAnyBeyond(before, after)) return { arn, grants: edited, changes };
      const kept = changes.filter(
        (one) => one.id !== grantId && !isOlderThan(runtime.nowMs(), one.arrivalMs, CHANGE_KEPT_MS),
      );
      return {
        arn,
        grants: edited,
        changes: [...kept, { id: grantId, arrivalMs: isEdit ? Math.max(arrivalMs, lastMs ?? 0) : arrivalMs }].slice(
          -MAX_GRANTS,
        ),
      };
    });
    // IAM roles only call functions, which keep no connections.
    if (principal.startsWith(SUBJECT_PREFIX)) await this.changes.announce(principal);
    return { arn: stored.arn, grants: stored.grants };
  }
}

function principalIn(text: string): string {
  if (!text.startsWith(SUBJECT_PREFIX)) return principalToGrant(text);
  if (SUBJECT.test(text.slice(SUBJECT_PREFIX.length))) return text;
  throw invalid("arn", `after ${SUBJECT_PREFIX} must come a token's subject, of 1 to 255 printable ASCII characters.`);
}

/** IAM does not distinguish names by case. */
function itemNameOf(principal: string): string {
  return principal.startsWith(SUBJECT_PREFIX) ? principal : principal.toLowerCase();
}

function withGrant(
  principal: string,
  before: Role["grants"],
  id: string,
  permissions: readonly Permission[],
): Role["grants"] {
  const grants = [...before.filter((one) => one.id !== id), { id, permissions }].sort((a, b) => (a.id < b.id ? -1 : 1));
  if (grants.length <= MAX_GRANTS && sum(grants, (one) => one.permissions.length) <= MAX_ROLE_PERMISSIONS)
    return grants;
  throw invalid(
    "permissions",
    `${principal} may have at most ${MAX_GRANTS} grants, with ${MAX_ROLE_PERMISSIONS} permissions in all. ` +
      'Withdraw some, or name several resources by a prefix followed by "*".',
  );
}

function checkGrantId(grantId: string): void {
  if (!GRANT_ID.test(grantId))
    throw invalid("grantId", "it must be 1 to 255 printable ASCII characters, without spaces.");
}

export function unionOf(grants: Role["grants"]): Permission[] {
  const all = grants.flatMap(({ permissions }) => permissions);
  return [...new Map(all.map((one) => [formatPermission(one), one])).values()];
}
