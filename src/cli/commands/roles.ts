import type { Command } from "commander";
import { formatPermission } from "../../auth/permissions.ts";
import type { RoleDescription } from "../../client/api-types.ts";
import {
  type AccessFlags,
  accessSubcommand,
  type PermissionFlags,
  permissionsOf,
  reportDamaged,
  viaServerOrStorage,
  withPermissionFlags,
} from "../access-flags.ts";
import { flag } from "../flags.ts";
import { onDamaged, printJson, printLines, printNotice, tableLines } from "../output.ts";

type GrantFlags = AccessFlags & { grantId: string };

export function addRoles(program: Command): void {
  const roles = program
    .command("roles")
    .description("give permissions to IAM roles and the subjects of JWTs, through a server or with the storage flags");
  const grantSubcommand = (spelling: string, description: string): Command =>
    accessSubcommand(roles, spelling, description).addOption(
      flag("--grant-id <id>", "which of the role's grants").default("manual"),
    );

  accessSubcommand(roles, "list", "list the roles and their grants").action(list);
  withPermissionFlags(
    grantSubcommand("grant <arn>", "give a grant to a role, a user or jwt:SUBJECT, or replace it"),
  ).action(grant);
  grantSubcommand("withdraw <arn>", "withdraw one of a role's grants").action(withdraw);
}

async function list(flags: AccessFlags): Promise<void> {
  const roles = await viaServerOrStorage(
    flags,
    (admin) => admin.listRoles({ onDamaged }),
    async (bucketlog) => reportDamaged(await bucketlog.roles.list(Infinity)).roles,
  );
  return flags.json ? printJson({ roles }) : printGrants(roles);
}

async function grant(arn: string, flags: GrantFlags & PermissionFlags): Promise<void> {
  const { grantId } = flags;
  const permissions = permissionsOf(flags);
  const role = await viaServerOrStorage(
    flags,
    (admin) => admin.grantRole(arn, { grantId, permissions }),
    ({ roles }) => roles.grant(arn, grantId, permissions),
  );
  return printChanged(role, flags);
}

async function withdraw(arn: string, flags: GrantFlags): Promise<void> {
  const { grantId } = flags;
  const role = await viaServerOrStorage(
    flags,
    (admin) => admin.withdrawGrant(arn, { grantId }),
    ({ roles }) => roles.withdraw(arn, grantId),
  );
  return printChanged(role, flags);
}

/** Shows every grant that is left, since the role keeps the permissions of each. */
async function printChanged(role: RoleDescription, { json }: AccessFlags): Promise<void> {
  if (json) return printJson(role);
  const hasGrants = role.grants.length > 0;
  printNotice(`${role.arn} has ${hasGrants ? "these" : "no"} grants. Every process applies this within five seconds.`);
  if (hasGrants) await printGrants([role]);
}

function printGrants(roles: RoleDescription[]): Promise<void> {
  const rows = roles.flatMap(({ arn, grants }) =>
    grants.map(({ id, permissions }) => [arn, id, permissions.map(formatPermission).join(" ")]),
  );
  return printLines(tableLines([["ARN", "GRANT", "PERMISSIONS"], ...rows]));
}
