import { createHash, hash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { messageOf } from "../../base/errors.ts";
import { quote } from "../../base/text.ts";
import { Admin } from "../../client/admin.ts";
import type { TopicDescription } from "../../client/api-types.ts";
import { hasCode } from "../../client/errors.ts";
import { randomId } from "../../client/produce-request.ts";
import { CommandFailed, EXIT, exitCodeOf } from "../exit-codes.ts";
import { type ClientFlags, connect } from "../flags.ts";
import { counted, printJson, printLines, printNotice, withProgress } from "../output.ts";
import { RegistryClient } from "../registry-client.ts";
import { exitCodeForSignal, stopRequest } from "../signals.ts";
import { type CsvRecordFlags, readCsvRecords } from "./csv-records.ts";
import { type Format, formatOf, FORMATS } from "./file-record.ts";
import { FileSummary } from "./file-summary.ts";
import { type ImportProgress, ProgressFile } from "./import-progress.ts";
import { type ImportSchema, loadImportSchema } from "./import-schema.ts";
import { ImportSender } from "./import-sender.ts";

export interface ImportFlags extends ClientFlags, CsvRecordFlags {
  format?: Format;
  repartition?: boolean;
  schema?: boolean;
  subject?: string;
  messageType?: string;
  skip?: number;
  again?: boolean;
}

/** The file is read twice. The first time checks all of it, so that a mistake in it leaves the topic as it was. */
export async function importFile(name: string, file: string, flags: ImportFlags): Promise<void> {
  const { keyColumn, timestampColumn, separator, headerLine, repartition, messageType, skip = 0 } = flags;
  const format = formatOf(file, flags.format, FORMATS);
  if (format !== "csv" && (keyColumn ?? timestampColumn ?? separator ?? headerLine) !== undefined)
    throw new CommandFailed(
      "--key-column, --timestamp-column, --separator and --header-line are only for CSV.",
      EXIT.usage,
    );
  const subject = flags.subject ?? ((flags.schema ?? messageType) ? `${name}-value` : undefined);
  const meaning = JSON.stringify({
    format,
    keyColumn,
    timestampColumn,
    separator,
    headerLine,
    repartition,
    subject,
    messageType,
    skip,
  });

  const [transport, digest] = [connect(flags), await digestOf(file)];
  const admin = new Admin(transport);
  const existing = await admin.describeTopic(name).catch((error: unknown) => {
    if (!hasCode(error, "topic_not_found")) throw error;
  });
  const earlier = existing && !flags.again ? await new ProgressFile(existing.id, digest).read() : undefined;
  if (earlier && earlier.flags !== meaning)
    throw new CommandFailed(
      `This file has been imported to the topic, at least in part, as ${earlier.flags}. Give the same flags, or --again.`,
    );
  const choice = subject === undefined ? undefined : { subject, id: earlier?.schemaId, messageType };
  const schema = choice && (await loadImportSchema(new RegistryClient(transport), choice));
  const records = (from: number) => recordsOf(file, format, flags, schema, from);

  const signal = stopRequest();
  const isInterrupted = (): CommandFailed | undefined =>
    signal.aborted ? new CommandFailed("Interrupted.", exitCodeForSignal(signal.reason as NodeJS.Signals)) : undefined;
  const found = new FileSummary();
  async function checkedTopic(): Promise<TopicDescription> {
    await withProgress(
      () => `${counted(found.count, "record")} checked`,
      async () => {
        for await (const record of records(skip)) {
          signal.throwIfAborted();
          found.add(record);
        }
      },
    );
    const own = existing ?? (await admin.createTopic(name, { partitions: found.partitionCount }));
    if (!existing) printNotice(`Created topic ${name}, with ${counted(own.partitionCount, "partition")}.`);
    found.checkAgainst(own);
    return own;
  }
  const topic = await checkedTopic().catch((error: unknown) => {
    throw (
      isInterrupted() ??
      (error instanceof CommandFailed && !earlier
        ? new CommandFailed(`${error.message} Nothing was stored.`, exitCodeOf(error))
        : error)
    );
  });
  if (!earlier && (found.partitionCount ?? topic.partitionCount) !== topic.partitionCount)
    printNotice(
      `The file is of ${counted(found.partitionCount ?? 0, "partition")}, and the topic has ${topic.partitionCount}. ` +
        "Without --repartition, a key's later records may go to another partition than these.",
    );
  const progress: ImportProgress = earlier ?? {
    flags: meaning,
    // Another machine has no progress file, but comes to the same keys.
    keyPrefix: `import-${flags.again ? randomId() : hash("sha256", digest + meaning).slice(0, 32)}`,
    partitionCount: topic.partitionCount,
    schemaId: schema?.id,
    done: skip,
    floors: topic.partitions.map(({ latest, endOffset = latest }) => endOffset),
  };
  const [before, sender] = [
    progress.done,
    new ImportSender(transport, topic, new ProgressFile(topic.id, digest), progress, signal),
  ];
  const summary = (): string =>
    `${counted(progress.done - skip, "record")} of ${found.count.toLocaleString("en-US")} stored`;
  await withProgress(summary, async () => {
    for await (const record of records(before)) await sender.add(record);
    await sender.finish();
  }).catch((error: unknown) => {
    const cause = isInterrupted() ?? error;
    const remedy = `Run the same command to go on. If you change the file, add --skip ${progress.done}.`;
    throw new CommandFailed(`${messageOf(cause)} ${summary()}. ${remedy}`, exitCodeOf(cause));
  });

  const [added, had] = [progress.done - before, before - skip];
  if (flags.json) return printJson({ topic: name, records: added, importedBefore: had });
  const rest =
    had === 0
      ? ""
      : ` ${counted(had, "record")} had been imported before.${added === 0 ? " To store them twice, add --again." : ""}`;
  return printLines([`Imported ${counted(added, "record")} to ${name}.${rest}`]);
}

async function* recordsOf(
  file: string,
  format: Format,
  flags: ImportFlags,
  schema: ImportSchema | undefined,
  from: number,
) {
  const pages =
    format === "csv"
      ? readCsvRecords(file, flags, schema?.shape())
      : format === "parquet"
        ? (await import("./parquet.ts")).readParquet(file)
        : (await import("./json-lines.ts")).readJsonLines(file, schema !== undefined);
  let index = 0;
  for await (const page of pages) {
    for (const record of page) {
      if (index++ < from) continue;
      const encoded = schema?.encode(record) ?? record;
      yield flags.repartition ? { ...encoded, partition: undefined } : encoded;
    }
  }
}

async function digestOf(file: string): Promise<string> {
  const digest = createHash("sha256");
  try {
    if (!(await stat(file)).isFile()) throw new Error("it is not a file, and an import reads its file more than once");
    for await (const chunk of createReadStream(file)) digest.update(chunk as Buffer);
  } catch (error) {
    throw new CommandFailed(`Cannot read ${quote(file)}: ${messageOf(error).replace(/, (?:stat|open) .*/s, "")}.`);
  }
  return digest.digest("hex");
}
