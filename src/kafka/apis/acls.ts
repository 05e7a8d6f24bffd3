import { formatPermission, Grants, type Permission } from "../../auth/permissions.ts";
import { distinctBy, groupBy } from "../../base/collections.ts";
import {
  type Acl,
  type AclFilter,
  aclOf,
  aclsThatAdd,
  checkFilter,
  matches,
  noSuchPermission,
  type Wanted,
  wantedBy,
} from "../acls/bindings.ts";
import { mayDo } from "../acls/operations.ts";
import { findPrincipal, listPrincipals, requireAclAccess } from "../acls/principals.ts";
import { atMost, int16, int32, int8, list, maybeString, string } from "../codec/types.ts";
import { type Call, defineApi } from "../define-api.ts";
import { attempt, type Failure, failureOf, FOR_ADMIN } from "../errors.ts";
import { MAX_RESOURCES } from "../limits.ts";

/** Each is compared with every ACL. */
const MAX_FILTERS = 1000;
const TRANSLATIONS = { ...FOR_ADMIN, request_expired: "REQUEST_TIMED_OUT" } as const;

const failure = { errorCode: int16, errorMessage: maybeString };
const pattern = { resourceType: int8, name: string, patternType: int8 };
const entry = { principal: string, host: string, operation: int8, permissionType: int8 };
const filter = { ...pattern, name: maybeString, ...entry, principal: maybeString, host: maybeString };

function aclsOf({ name, permissions }: { name: string; permissions: readonly Permission[] }): Acl[] {
  return distinctBy(permissions, formatPermission).flatMap((one) => aclOf(name, one) ?? []);
}

export const describeAcls = defineApi(
  {
    key: 29,
    name: "DescribeAcls",
    versions: [1, 3],
    flexibleFrom: 2,
    request: filter,
    response: { throttleMs: int32, ...failure, resources: list({ ...pattern, acls: list(entry) }) },
  },
  (wanted, call) =>
    attempt(
      call,
      async () => {
        await requireAclAccess(call);
        checkFilter(wanted);
        const found = (await listPrincipals(call)).flatMap(aclsOf).filter((acl) => matches(wanted, acl));
        const byResource = groupBy(
          found,
          ({ resourceType, patternType, name }) => `${resourceType} ${patternType} ${name}`,
        );
        return { resources: Array.from(byResource.values(), (acls) => ({ ...acls[0], acls })) };
      },
      TRANSLATIONS,
    ),
);

/** An operation that has no permission of its own, such as Describe, is accepted if the principal's permissions include it. */
export const createAcls = defineApi(
  {
    key: 30,
    name: "CreateAcls",
    versions: [1, 3],
    flexibleFrom: 2,
    request: { acls: atMost(MAX_RESOURCES, list({ ...pattern, ...entry })) },
    response: { throttleMs: int32, results: list(failure) },
  },
  async ({ acls }, call) => {
    const failures = new Map<Acl, Partial<Failure>>();
    for (const [principal, own] of groupBy(acls, (acl) => acl.principal)) {
      const outcome = await attempt(call, () => create(call, principal, own, failures), TRANSLATIONS);
      for (const acl of own) if (!failures.has(acl)) failures.set(acl, outcome);
    }
    return { results: acls.map((acl) => failures.get(acl) ?? {}) };
  },
);

async function create(call: Call, name: string, acls: Acl[], failures: Map<Acl, Partial<Failure>>): Promise<undefined> {
  await requireAclAccess(call);
  const valid = new Map<Acl, Wanted>();
  for (const acl of acls) {
    try {
      valid.set(acl, wantedBy(acl));
    } catch (error) {
      failures.set(acl, failureOf(error, call));
    }
  }
  const added = [...valid.values()].flatMap(({ access, resource, name }): Permission[] =>
    access ? [{ access, resource, ...(name !== undefined && { name }) }] : [],
  );
  let grants = new Grants([]);
  await (
    await findPrincipal(call, name)
  ).edit((before) => {
    grants = new Grants(distinctBy([...before, ...added], formatPermission));
    return grants.permissions;
  });
  for (const [acl, wanted] of valid) {
    // Kafka's tool may ask for IdempotentWrite before the Write that it comes with.
    const isIncluded =
      wanted.operation === "IdempotentWrite"
        ? wanted.resource === "cluster"
        : mayDo(grants, wanted.operation, wanted.resource, wanted.name);
    if (!wanted.access && !isIncluded) failures.set(acl, failureOf(noSuchPermission(wanted), call));
  }
}

export const deleteAcls = defineApi(
  {
    key: 31,
    name: "DeleteAcls",
    versions: [1, 3],
    flexibleFrom: 2,
    request: { filters: atMost(MAX_FILTERS, list(filter)) },
    response: { throttleMs: int32, results: list({ ...failure, deleted: list({ ...failure, ...pattern, ...entry }) }) },
  },
  async ({ filters }, call) => {
    const results = await Promise.all(
      filters.map(async (one) => ({
        filter: one,
        deleted: [] as (Acl & Partial<Failure>)[],
        ...(await attempt(
          call,
          () =>
            requireAclAccess(call)
              .then(() => checkFilter(one))
              .then(() => undefined),
          TRANSLATIONS,
        )),
      })),
    );
    const valid = results.filter(({ errorCode }) => errorCode === undefined);
    const outcome = valid.length > 0 ? await attempt(call, () => remove(call, valid), TRANSLATIONS) : {};
    return { results: results.map((result) => ({ ...outcome, ...result })) };
  },
);

/** Adds each ACL that it deletes, or fails to, to the first filter that matches it. */
async function remove(call: Call, filters: { filter: AclFilter; deleted: Acl[] }[]): Promise<undefined> {
  const firstMatch = (acl: Acl) => filters.find((one) => matches(one.filter, acl));
  for (const principal of await listPrincipals(call)) {
    const matching = (permission: Permission) => aclsThatAdd(principal.name, permission).find(firstMatch);
    const found = distinctBy(principal.permissions, formatPermission).flatMap((one) => matching(one) ?? []);
    if (found.length === 0) continue;
    const edit = () => principal.edit((before) => before.filter((one) => !matching(one)));
    const outcome = await attempt(call, () => edit().then(() => undefined), TRANSLATIONS);
    for (const acl of found) firstMatch(acl)?.deleted.push({ ...acl, ...outcome });
  }
}
