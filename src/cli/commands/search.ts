import type { Command } from "commander";
import { messageOf } from "../../base/errors.ts";
import { searchOnce } from "../../client/search-request.ts";
import { readingQueryOf } from "../../client/serializers.ts";
import { CommandFailed, EXIT } from "../exit-codes.ts";
import {
  type ClientFlags,
  connect,
  flag,
  type From,
  notEmpty,
  numberFlag,
  position,
  withClientFlags,
} from "../flags.ts";
import { counted, printNotice, withProgress } from "../output.ts";
import { keySeparatorFlag, type PrintFlags, printRecords, schemaFlag, serializersFor } from "../record-printer.ts";
import { exitCodeForSignal, stopRequest } from "../signals.ts";

const RECORDS_PER_CALL = 1000;

interface SearchFlags extends ClientFlags, PrintFlags {
  recordKey?: string;
  header?: string;
  partition?: number;
  from?: From;
  cursor?: string;
  maxRecords?: number;
}

export function addSearch(program: Command): void {
  const command = program
    .command("search")
    .description("print a topic's records that have some text, a key or a header")
    .argument("<topic>")
    .argument("[text]", "part of the key, the value or a header, in any case", notEmpty)
    .addOption(flag("--record-key <text>", "the whole key"))
    .addOption(flag("--header <name[=value]>", "a header, with any value or with this one").argParser(notEmpty))
    .addOption(numberFlag("--partition <number>", "search only this partition", 0))
    .addOption(flag("--from <where>", "an offset, or a time such as 2026-01-31T09:00:00Z").argParser(position))
    .addOption(numberFlag("--max-records <count>", "stop after this many have been found", 1))
    .addOption(flag("--cursor <cursor>", "go on from where an earlier search stopped"))
    .addOption(keySeparatorFlag())
    .addOption(schemaFlag());
  withClientFlags(command).action(search);
}

async function search(topic: string, text: string | undefined, flags: SearchFlags): Promise<void> {
  const { recordKey: key, header, partition, from = "earliest", maxRecords = Infinity } = flags;
  if ((text ?? key ?? header) === undefined)
    throw new CommandFailed("Give some text, --record-key or --header.", EXIT.usage);
  const [transport, signal] = [connect(flags), stopRequest()];
  const query = { key, header, text, partition, signal, ...(typeof from === "string" ? { offset: from } : from) };
  let { cursor } = flags;
  let [found, scanned, remaining] = [0, 0, 0];
  async function searchAll(): Promise<void> {
    do {
      const answer = await searchOnce(transport, topic, {
        ...query,
        ...readingQueryOf(serializersFor(flags)),
        cursor,
        maxRecords: Math.min(RECORDS_PER_CALL, maxRecords - found),
      });
      await printRecords(answer.records, flags);
      [found, scanned, remaining] = [found + answer.records.length, scanned + answer.scanned, answer.remaining];
      cursor = answer.cursor ?? undefined;
    } while (cursor !== undefined && found < maxRecords);
  }
  const summary = (): string => `Found ${found.toLocaleString("en-US")} in ${counted(scanned, "record")}`;
  const resuming = (): string =>
    cursor === undefined || cursor === flags.cursor ? "" : ` Go on with --cursor ${cursor}`;
  try {
    await withProgress(() => `${summary()}, ${remaining.toLocaleString("en-US")} to go`, searchAll);
  } catch (error) {
    if (!signal.aborted) throw new CommandFailed(messageOf(error) + resuming());
    throw new CommandFailed(`Interrupted.${resuming()}`, exitCodeForSignal(signal.reason as NodeJS.Signals));
  }
  if (process.stderr.isTTY || cursor !== undefined) printNotice(`${summary()}.${resuming()}`);
}
