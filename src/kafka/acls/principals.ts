// Whom ACLs name: `User:` and a key's id, or on a server that takes JWTs, `User:` and a token's subject.
import type { Permission, PermissionEdit } from "../../auth/permissions.ts";
import { SUBJECT, SUBJECT_PREFIX, unionOf } from "../../auth/roles.ts";
import { quote } from "../../base/text.ts";
import type { Call } from "../define-api.ts";
import { KafkaError } from "../errors.ts";

const USER = "User:";
/** The grant to which a subject's new permissions are added. */
const GRANT_ID = "kafka-acls";

export interface Principal {
  name: string;
  edit(edit: PermissionEdit): Promise<void>;
}

/** As with listing keys, only the cluster's administrator may see who can do what. */
export async function requireAclAccess({ login, grants }: Call): Promise<void> {
  // This error also tells MirrorMaker that there are no ACLs to copy.
  if (!(await login.isRequired()))
    throw new KafkaError(
      "SECURITY_DISABLED",
      'The cluster has no keys. Create the first with "bucketlog keys create".',
    );
  grants.require("admin", "cluster");
}

/** Revoked keys are left out. */
export async function listPrincipals(call: Call): Promise<(Principal & { permissions: readonly Permission[] })[]> {
  const { keys, roles, tokens } = call.bucketlog;
  const [byKey, byRole] = await Promise.all([keys.list(Infinity), tokens && roles.list(Infinity)]);
  const live = byKey.keys.filter(({ revokedAt }) => revokedAt === null);
  const subjects = byRole?.roles.filter(({ arn }) => arn.startsWith(SUBJECT_PREFIX)) ?? [];
  return [
    ...live.map(({ id, permissions }) => ({ ...keyAsPrincipal(call, id), permissions })),
    ...subjects.map(({ arn, grants }) => ({
      ...subjectAsPrincipal(call, arn.slice(SUBJECT_PREFIX.length)),
      permissions: unionOf(grants),
    })),
  ];
}

export async function findPrincipal(call: Call, name: string): Promise<Principal> {
  const { keys, tokens } = call.bucketlog;
  const refusal = (problem: string): KafkaError =>
    new KafkaError("INVALID_REQUEST", `The principal ${quote(name)} ${problem}`);
  const user = name.slice(USER.length);
  if (!name.startsWith(USER)) throw refusal(`must begin with ${USER}`);
  if (user === "*") throw refusal("stands for everybody, and permissions belong to one key or subject each.");
  const key = await keys.find(user);
  if (key?.revokedAt === null) return keyAsPrincipal(call, user);
  if (key) throw refusal("is a key that has been revoked.");
  const named = (await keys.list(Infinity)).keys.find((one) => one.name === user && one.revokedAt === null);
  if (named) throw refusal(`has a key's name. Give that key's id, which is ${named.id}.`);
  if (tokens && SUBJECT.test(user)) return subjectAsPrincipal(call, user);
  throw refusal('is no key. Give a key\'s id, which is its SASL user name, as "bucketlog keys list" shows it.');
}

function keyAsPrincipal({ bucketlog, arrivalMs }: Call, id: string): Principal {
  return { name: USER + id, edit: (edit) => bucketlog.keys.editPermissions(id, edit, arrivalMs) };
}

function subjectAsPrincipal({ bucketlog, arrivalMs }: Call, subject: string): Principal {
  return {
    name: USER + subject,
    edit: (edit) => bucketlog.roles.editPermissions(SUBJECT_PREFIX + subject, GRANT_ID, edit, arrivalMs),
  };
}
