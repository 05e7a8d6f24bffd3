import type { Command } from "commander";
import { InvalidArgumentError } from "commander";
import type { ExportFlags } from "../files/export.ts";
import { FORMATS } from "../files/file-record.ts";
import type { ImportFlags } from "../files/import.ts";
import { flag, notEmpty, numberFlag, position, separator, withClientFlags } from "../flags.ts";

export function addExportAndImport(program: Command): void {
  const formatFlag = (formats: readonly string[]) =>
    flag("--format <format>", "(default: by the file's ending)").choices(formats);
  const exporting = program
    .command("export")
    .description("write a topic's records to a file, with their keys, headers and timestamps")
    .argument("<topic>")
    .argument("<file>", ".jsonl or .parquet")
    .addOption(
      flag("--from <where>", "earliest, an offset, or a time such as 2026-01-31T09:00:00Z")
        .default("earliest")
        .argParser(position),
    )
    .addOption(flag("--until <where>", "stop before this offset or time").default("latest").argParser(position))
    .addOption(numberFlag("--partition <number>", "only this partition", 0))
    .addOption(formatFlag(FORMATS.filter((format) => format !== "csv")));
  withClientFlags(exporting).action(async (topic: string, file: string, flags: ExportFlags) =>
    (await import("../files/export.ts")).exportTopic(topic, file, flags),
  );

  const importing = program
    .command("import")
    .description("append a file's records to a topic; if it is cut off, run it again")
    .argument("<topic>")
    .argument("<file>", ".jsonl or .parquet as export writes them, or .csv")
    .addOption(formatFlag(FORMATS))
    .addOption(flag("--repartition", "choose partitions by key, and not as the file has them"))
    .addOption(flag("--schema", "the values are JSON or CSV rows, to be stored in the schema of TOPIC-value"))
    .addOption(flag("--subject <name>", "use this subject's schema instead").argParser(notEmpty))
    .addOption(flag("--message-type <name>", "a Protobuf message, if not the first").argParser(notEmpty))
    .addOption(flag("--key-column <name>", "for CSV: the column that is each record's key").argParser(notEmpty))
    .addOption(
      flag("--timestamp-column <name>", "for CSV: the column with its time, in ISO 8601 or milliseconds").argParser(
        notEmpty,
      ),
    )
    .addOption(
      flag("--separator <character>", "for CSV, if it cannot be told from the file; \\t is a tab").argParser(
        oneCharacter,
      ),
    )
    .addOption(numberFlag("--header-line <number>", "for CSV: the line that has the columns' names", 1))
    .addOption(numberFlag("--skip <count>", "leave out this many records at the start", 0))
    .addOption(flag("--again", "import it although it has been imported to this topic before"));
  withClientFlags(importing).action(async (topic: string, file: string, flags: ImportFlags) =>
    (await import("../files/import.ts")).importFile(topic, file, flags),
  );
}

function oneCharacter(text: string): string {
  const given = separator(text).toString();
  if (given.length === 1 && !'"\r\n'.includes(given)) return given;
  throw new InvalidArgumentError("It must be one character, other than a quote.");
}
