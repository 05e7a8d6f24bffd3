// What the commands for keys and for roles share.
import { type Command, InvalidArgumentError } from "commander";
import { CLUSTER_ADMIN, parsePermission, type Permission } from "../auth/permissions.ts";
import type { Admin } from "../client/admin.ts";
import type { OpenBucketlog } from "../open.ts";
import { CommandFailed, EXIT } from "./exit-codes.ts";
import { adminOf, type ClientFlags, flag, repeated, subcommand } from "./flags.ts";
import { onDamaged } from "./output.ts";
import { type StorageFlags, usingStorage, withStorageFlags } from "./storage-flags.ts";

export type AccessFlags = ClientFlags & StorageFlags & { hasUrl: boolean };

export interface PermissionFlags {
  allow?: Permission[];
  admin?: boolean;
}

/** A subcommand that talks to a server, or to storage if it is given the storage flags. */
export function accessSubcommand(parent: Command, spelling: string, description: string): Command {
  return withStorageFlags(subcommand(parent, spelling, description)).hook(
    "preAction",
    (command) => void command.setOptionValue("hasUrl", command.getOptionValueSource("url") === "cli"),
  );
}

/** Direct access to storage needs no key. That is how to create the first key, or recover from losing the last. */
export function viaServerOrStorage<Result>(
  flags: AccessFlags,
  viaServer: (admin: Admin) => Promise<Result>,
  viaStorage: (bucketlog: OpenBucketlog) => Promise<Result>,
): Promise<Result> {
  const hasStorage = (flags.dataDir ?? flags.bucket ?? flags.table) !== undefined;
  return hasStorage && !flags.hasUrl ? usingStorage(flags, viaStorage) : viaServer(adminOf(flags));
}

/** Names what a listing from storage has left out, as the client does for one from a server. */
export function reportDamaged<Listing extends { damaged?: string[] }>(listing: Listing): Listing {
  for (const name of listing.damaged ?? []) onDamaged(name);
  return listing;
}

export function withPermissionFlags(command: Command): Command {
  return command
    .addOption(
      flag(
        "--allow <access:kind:name>",
        "such as read:topic:orders, write:topic:logs-*, create:topic:* or write:mqtt:devices/42/#, or on a group, queue, subscription, transaction or subject; may be repeated",
      ).argParser(repeated(permission)),
    )
    .addOption(flag("--admin", "allow everything, keys and roles included"));
}

export function permissionsOf({ admin, allow = [] }: PermissionFlags): Permission[] {
  const permissions = [...(admin ? [CLUSTER_ADMIN] : []), ...allow];
  if (permissions.length === 0) throw new CommandFailed("Say what it may do, with --allow or --admin.", EXIT.usage);
  return permissions;
}

function permission(text: string): Permission {
  const parsed = parsePermission(text);
  if (parsed) return parsed;
  throw new InvalidArgumentError(
    "It must be like read:topic:orders, write:topic:logs-*, admin:group:*, write:subscription:billing or read:cluster.",
  );
}
