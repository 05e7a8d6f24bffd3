import { type Command, InvalidArgumentError } from "commander";
import type { OffsetReset } from "../../client/admin.ts";
import type { GroupDescription } from "../../client/api-types.ts";
import { CommandFailed, EXIT } from "../exit-codes.ts";
import { adminOf, type ClientFlags, flag, type From, position, repeated, subcommand, wholeNumber } from "../flags.ts";
import { counted, onDamaged, printJson, printLines, tableLines } from "../output.ts";

interface ResetFlags extends ClientFlags {
  topic?: string[];
  partition?: number[];
  to?: From;
  shift?: number;
  dryRun?: boolean;
}

function signedNumber(text: string): number {
  if (/^[+-]?\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number, such as -100.");
}

export function addGroups(program: Command): void {
  const groups = program.command("groups").description("list, describe, reset and delete consumer groups");

  subcommand(groups, "list", "list the groups").action(list);
  subcommand(groups, "describe <group>", "show a group's members, offsets and lag").action(describe);
  subcommand(groups, "reset <group>", "move a group's offsets, once its members have stopped")
    .addOption(
      flag("--to <where>", "earliest, latest, an offset, or a time such as 2026-01-31T09:00:00Z").argParser(position),
    )
    .addOption(
      flag("--shift <count>", "move on by this many offsets, or back if it is negative").argParser(signedNumber),
    )
    .addOption(
      flag("--topic <name>", "may be repeated (default: all that the group has read)").argParser(repeated(String)),
    )
    .addOption(flag("--partition <number>", "may be repeated (default: all)").argParser(repeated(wholeNumber(0))))
    .addOption(flag("--dry-run", "only show what would change"))
    .action(reset);
  subcommand(groups, "delete <group>", "delete a group and its offsets, once its members have stopped").action(remove);
}

async function list(flags: ClientFlags): Promise<void> {
  const groups = await adminOf(flags).listGroups({ onDamaged });
  if (flags.json) return printJson({ groups });
  const rows = groups.map(({ name, state, memberCount, topics }) => [name, state, memberCount, topics.join()]);
  return printLines(tableLines([["GROUP", "STATE", "MEMBERS", "TOPICS"], ...rows]));
}

async function describe(name: string, flags: ClientFlags): Promise<void> {
  const group = await adminOf(flags).describeGroup(name);
  if (flags.json) return printJson(group);
  const partitions = group.partitions.map((one) => [
    one.topic,
    one.partition,
    one.committed ?? "none",
    one.latest,
    one.lag ?? "unknown",
    one.owner ?? "none",
  ]);
  return printLines([
    `Group ${group.name} is ${group.state}, with ${counted(group.memberCount, "member")} and a lag of ${group.isLagComplete === false ? "at least " : ""}${counted(group.lag, "record")}.`,
    "",
    ...tableLines([["TOPIC", "PARTITION", "COMMITTED", "LATEST", "LAG", "OWNER"], ...partitions]),
    ...(group.members.length > 0 ? ["", ...memberLines(group.members)] : []),
  ]);
}

function memberLines(members: GroupDescription["members"]): string[] {
  const rows = members.map((one) => [
    one.id,
    one.instanceId ?? "none",
    one.assignment.length,
    new Date(one.lastHeardAt).toISOString(),
    one.clientId ?? "none",
    one.clientHost ?? "unknown",
  ]);
  return tableLines([["MEMBER", "INSTANCE", "PARTITIONS", "LAST HEARD", "CLIENT", "HOST"], ...rows]);
}

async function reset(name: string, flags: ResetFlags): Promise<void> {
  const { shift, topic: topics, partition: partitions, dryRun = false } = flags;
  const to: OffsetReset["to"] | undefined = shift === undefined ? flags.to : { shift };
  if (to === undefined || (shift !== undefined && flags.to !== undefined)) {
    throw new CommandFailed("Say where to, with either --to or --shift.", EXIT.usage);
  }
  const offsets = await adminOf(flags).resetOffsets(name, { to, topics, partitions, dryRun });
  if (flags.json) return printJson({ dryRun, offsets });
  const rows = offsets.map((one) => [one.topic, one.partition, one.previous ?? "none", one.offset]);
  return printLines([
    ...tableLines([["TOPIC", "PARTITION", "FROM", "TO"], ...rows]),
    dryRun
      ? "This was a dry run, and nothing has changed."
      : `Reset ${counted(rows.length, "offset")} of group ${name}.`,
  ]);
}

async function remove(name: string, flags: ClientFlags): Promise<void> {
  await adminOf(flags).deleteGroup(name);
  return flags.json ? printJson({ deleted: name }) : printLines([`Deleted group ${name}.`]);
}
