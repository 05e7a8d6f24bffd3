import type { Command } from "commander";
import type { TopicDescription } from "../../client/api-types.ts";
import { changesOf, configFlag, type ConfigFlags, resetFlag, settingLines } from "../config-flags.ts";
import { CommandFailed, EXIT } from "../exit-codes.ts";
import { adminOf, type ClientFlags, flag, numberFlag, subcommand, wholeNumber } from "../flags.ts";
import { counted, onDamaged, printJson, printLines, tableLines } from "../output.ts";

interface TopicFlags extends ClientFlags, ConfigFlags {
  partitions?: number;
  lanes?: number;
  replicationFactor?: number;
}

export function addTopics(program: Command): void {
  const topics = program.command("topics").description("create, list, describe, change and delete topics");

  subcommand(topics, "list", "list the topics").action(list);
  subcommand(topics, "create <topic>", "create a topic")
    .addOption(numberFlag("--partitions <count>", "how many partitions", 1))
    .addOption(numberFlag("--lanes <count>", "how many journals the partitions share (default: one per 64)", 1))
    .addOption(numberFlag("--replication-factor <count>", "accepted, and has no effect", 1))
    .addOption(configFlag())
    .action(create);
  subcommand(topics, "describe <topic>", "show a topic's settings and offsets").action(describe);
  subcommand(topics, "alter <topic>", "change settings, or add partitions")
    .addOption(numberFlag("--partitions <count>", "the new number of partitions", 1))
    .addOption(configFlag())
    .addOption(resetFlag())
    .action(alter);
  subcommand(topics, "delete <topic>", "delete a topic and all its records").action(remove);
  subcommand(topics, "drop-table <topic>", "delete the rows of a topic's table").action(dropTable);
  subcommand(topics, "delete-records <topic>", "delete a partition's records before an offset")
    .addOption(numberFlag("--partition <number>", "the partition", 0).makeOptionMandatory())
    .addOption(
      flag("--before <offset>", "the first offset to keep, or latest for none")
        .argParser((text) => (text === "latest" ? text : wholeNumber(0)(text)))
        .makeOptionMandatory(),
    )
    .action(deleteRecords);
}

async function list(flags: ClientFlags): Promise<void> {
  const topics = await adminOf(flags).listTopics({ onDamaged });
  if (flags.json) return printJson({ topics });
  const rows = topics.map(({ name, partitionCount, createdAt }) => [
    name,
    partitionCount,
    new Date(createdAt).toISOString(),
  ]);
  return printLines(tableLines([["TOPIC", "PARTITIONS", "CREATED"], ...rows]));
}

async function create(name: string, flags: TopicFlags): Promise<void> {
  const { partitions, lanes, replicationFactor } = flags;
  const topic = { partitions, lanes, replicationFactor, config: changesOf(flags) };
  await report("Created", await adminOf(flags).createTopic(name, topic), flags);
}

async function alter(name: string, flags: TopicFlags): Promise<void> {
  const { partitions } = flags;
  const config = changesOf(flags);
  if (partitions === undefined && !config) {
    throw new CommandFailed("Say what to change, with --partitions, --config or --reset.", EXIT.usage);
  }
  await report("Changed", await adminOf(flags).alterTopic(name, { partitions, config }), flags);
}

function report(verb: string, topic: TopicDescription, flags: ClientFlags): Promise<void> {
  if (flags.json) return printJson(topic);
  const inert = topic.inert.map((setting) => `${setting} is accepted, and has no effect in Bucketlog.`);
  return printLines([
    `${verb} topic ${topic.name}, which has ${counted(topic.partitionCount, "partition")}.`,
    ...inert,
  ]);
}

async function describe(name: string, flags: ClientFlags): Promise<void> {
  const topic = await adminOf(flags).describeTopic(name, { sizes: true });
  if (flags.json) return printJson(topic);
  const partitions = topic.partitions.map((one) => [
    one.partition,
    one.earliest,
    one.latest,
    one.leader ?? "none",
    one.leaderEpoch,
    one.sizeBytes ?? 0,
  ]);
  return printLines([
    `Topic ${topic.name} has ${counted(topic.partitionCount, "partition")} in ${counted(topic.lanes, "lane")}.`,
    ...(topic.table ? tableSummary(topic.table) : []),
    "",
    ...settingLines(topic),
    "",
    ...tableLines([["PARTITION", "EARLIEST", "LATEST", "LEADER", "EPOCH", "BYTES"], ...partitions]),
    ...topic.partitions
      .filter(({ endOffset }) => endOffset !== undefined)
      .map(
        (one) =>
          `An open transaction holds readers of partition ${one.partition} at ${one.latest}. It ends at ${one.endOffset}.`,
      ),
  ]);
}

function tableSummary({
  metadataLocation,
  rows,
  files,
  lag,
  skippedOffsets,
}: NonNullable<TopicDescription["table"]>): string[] {
  if (metadataLocation === null) return ["Its table will be written by the next run of maintenance."];
  const skipped =
    skippedOffsets > 0 ? ` ${counted(skippedOffsets, "offset")} had been deleted before it could read them.` : "";
  return [
    `Its table has ${counted(rows, "row")} in ${counted(files, "file")}, and ${counted(lag, "offset")} still to read.${skipped}`,
    `Its metadata is ${metadataLocation}`,
  ];
}

async function dropTable(name: string, flags: ClientFlags): Promise<void> {
  await adminOf(flags).dropTable(name);
  return flags.json ? printJson({ dropped: name }) : printLines([`Dropped the table of topic ${name}.`]);
}

async function remove(name: string, flags: ClientFlags): Promise<void> {
  await adminOf(flags).deleteTopic(name);
  return flags.json ? printJson({ deleted: name }) : printLines([`Deleted topic ${name}.`]);
}

async function deleteRecords(
  name: string,
  flags: ClientFlags & { partition: number; before: number | "latest" },
): Promise<void> {
  const { partition, before } = flags;
  const { earliest } = await adminOf(flags).deleteRecords(name, partition, before);
  return flags.json
    ? printJson({ earliest })
    : printLines([`Partition ${partition} of ${name} now starts at offset ${earliest}.`]);
}
