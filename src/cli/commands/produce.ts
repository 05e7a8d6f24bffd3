import { fstatSync, type ReadStream } from "node:fs";
import { open } from "node:fs/promises";
import type { Command } from "commander";
import { messageOf, systemCodeOf } from "../../base/errors.ts";
import { KIB } from "../../base/sizes.ts";
import { quote } from "../../base/text.ts";
import { MAX_DELAY_MS, MAX_PRIORITY } from "../../records/delivery-headers.ts";
import { CommandFailed, EXIT, exitCodeOf } from "../exit-codes.ts";
import { type ClientFlags, connect, flag, notEmpty, numberFlag, pairs, separator, withClientFlags } from "../flags.ts";
import { type LineRecord, LineSender } from "../line-sender.ts";
import { type RecordFlags, recordMaker } from "../line-to-record.ts";
import { LineError, readLines } from "../lines.ts";
import { counted, printJson, printNotice, withProgress } from "../output.ts";
import { exitCodeForSignal, stopRequest } from "../signals.ts";

interface ProduceFlags extends ClientFlags, RecordFlags {
  roundRobin?: boolean;
  raw?: boolean;
  schema?: boolean;
  schemaId?: number;
  subject?: string;
  messageType?: string;
  fromLine: number;
}

const OPEN_FAILURES: Record<string, string> = { ENOENT: "there is no such file", EACCES: "this user may not read it" };

export function addProduce(program: Command): void {
  const command = program
    .command("produce")
    .description("append one record for each line of a file, or of standard input")
    .argument("<topic>")
    .argument("[file]", "UTF-8 or UTF-16, with any line endings; other bytes are kept as they are")
    .addOption(
      flag("--key-separator <text>", "the key is what comes before this on each line; \\t is a tab")
        .argParser(separator)
        .conflicts("keyField"),
    )
    .addOption(
      flag("--key-field <name>", "each line is JSON, and this field is its key, as in user.id").argParser(notEmpty),
    )
    .addOption(numberFlag("--partition <number>", "send every record to this partition", 0))
    .addOption(flag("--round-robin", "spread records without keys evenly, one by one"))
    .addOption(flag("--header <name=value>", "add a header to every record; may be repeated").argParser(pairs))
    .addOption(numberFlag("--delay-ms <ms>", "queues wait this long before delivering the records", 0, MAX_DELAY_MS))
    .addOption(numberFlag("--ttl-ms <ms>", "queues do not deliver the records after this long", 1, MAX_DELAY_MS))
    .addOption(numberFlag("--priority <0-9>", "in a queue, higher goes first", 0, MAX_PRIORITY))
    .addOption(flag("--skip-blank", "skip blank lines, as the key flags do; otherwise each is an empty record"))
    .addOption(flag("--raw", "split at LF and change nothing else, not even a byte order mark or a CR"))
    .addOption(flag("--schema", "each line is JSON, to be stored in the latest schema of TOPIC-value").conflicts("raw"))
    .addOption(numberFlag("--schema-id <id>", "use this schema instead", 1).implies({ schema: true }))
    .addOption(flag("--subject <name>", "use this subject's latest schema instead").implies({ schema: true }))
    .addOption(flag("--message-type <name>", "a Protobuf message, if not the first").implies({ schema: true }))
    .addOption(numberFlag("--from-line <number>", "begin at this line, to resume after a failure", 1).default(1));
  withClientFlags(command).action(produce);
}

async function produce(topic: string, file: string | undefined, flags: ProduceFlags): Promise<void> {
  const transport = connect(flags);
  const { input, sizeBytes } = await openInput(file);
  const sending = {
    partitioner: flags.roundRobin ? ("round-robin" as const) : undefined,
    value: flags.schema ? { schema: flags } : undefined,
  };
  const sender = new LineSender(transport, topic, sending, () => input.destroy());
  const stop = stopRequest();
  stop.addEventListener("abort", () => input.destroy());
  const describeProgress = (): string | undefined => {
    if (input === process.stdin && process.stdin.isTTY) return undefined;
    const share = sizeBytes ? `, ${Math.floor((100 * input.bytesRead) / sizeBytes)}% of the file read` : "";
    return `${counted(sender.storedRecords, "record")} stored${share}`;
  };

  try {
    await withProgress(describeProgress, () => sendLines(input, sender, flags));
  } catch (error) {
    const interrupted = stop.aborted && systemCodeOf(error) === "ERR_STREAM_PREMATURE_CLOSE";
    if (!interrupted) throw explain(error, sender);
    throw new CommandFailed(`Interrupted. ${whatIsStored(sender)}`, exitCodeForSignal(stop.reason as NodeJS.Signals));
  }
  if (flags.json) await printJson({ topic, records: sender.storedRecords });
  else if (process.stderr.isTTY) printNotice(`Stored ${counted(sender.storedRecords, "record")} in ${topic}.`);
}

/** On any error, first sends the lines already read. If that send fails too, its error is the one thrown. */
async function sendLines(chunks: AsyncIterable<Buffer>, sender: LineSender, flags: ProduceFlags): Promise<void> {
  const toRecord = recordMaker(flags);
  try {
    for await (const lines of readLines(chunks, flags.raw === true)) {
      const records: LineRecord[] = [];
      try {
        for (const line of lines) {
          const json = line.number >= flags.fromLine ? toRecord(line) : undefined;
          if (json !== undefined) records.push({ lineNumber: line.number, json });
        }
      } finally {
        await sender.add(records);
      }
    }
  } finally {
    await sender.finish();
  }
}

async function openInput(
  file: string | undefined,
): Promise<{ input: ReadStream | typeof process.stdin; sizeBytes: number }> {
  if (file === undefined || file === "-") {
    if (process.stdin.isTTY) printNotice("Type one record on each line, and end with Ctrl-D.");
    const stats = fstatSync(0);
    if (stats.isDirectory()) throw new CommandFailed("Cannot read standard input: it is a folder.");
    return { input: process.stdin, sizeBytes: stats.isFile() ? stats.size : 0 };
  }
  const handle = await open(file).catch((error: unknown) => {
    throw new CommandFailed(
      `Cannot read ${quote(file)}: ${OPEN_FAILURES[systemCodeOf(error) ?? ""] ?? messageOf(error)}.`,
    );
  });
  const stats = await handle.stat();
  if (stats.isDirectory()) {
    await handle.close();
    throw new CommandFailed(`Cannot read ${quote(file)}: it is a folder.`);
  }
  return { input: handle.createReadStream({ highWaterMark: 256 * KIB }), sizeBytes: stats.size };
}

function explain(error: unknown, sender: LineSender): CommandFailed {
  const exitCode = exitCodeOf(error);
  const cause = error instanceof LineError ? `Line ${error.lineNumber}: ${error.message}` : messageOf(error);
  if (exitCode !== EXIT.unknown) return new CommandFailed(`${cause} ${whatIsStored(sender)}`, exitCode);
  const { storedRecords, sentThroughLine } = sender;
  const doubt = `${counted(storedRecords, "record")} stored; those that follow, up to line ${sentThroughLine}, may be too.`;
  return new CommandFailed(`${cause} ${doubt}`, exitCode);
}

function whatIsStored({ storedRecords, storedThroughLine }: LineSender): string {
  if (storedRecords === 0) return "Nothing was stored.";
  return `Stored ${counted(storedRecords, "record")}, up to line ${storedThroughLine}; go on with --from-line ${storedThroughLine + 1}.`;
}
