import type { Command } from "commander";
import type { WireRecord } from "../../client/api-types.ts";
import { CommandFailed, EXIT } from "../exit-codes.ts";
import { type ClientFlags, connect, flag, notEmpty, numberFlag, position, withClientFlags } from "../flags.ts";
import { GroupConsumer } from "../group-consumer.ts";
import { carryOnWithoutOutput, counted, outputFailure, withProgress } from "../output.ts";
import { keySeparatorFlag, type PrintFlags, printRecords, schemaFlag, serializersFor } from "../record-printer.ts";
import { exitCodeForSignal, stopRequest } from "../signals.ts";
import { type ConsumeOptions, TopicConsumer } from "../topic-consumer.ts";

interface ConsumeFlags extends ClientFlags, PrintFlags, Omit<ConsumeOptions, "topic"> {
  maxRecords?: number;
  group?: string;
  sessionTimeoutMs?: number;
}

export function addConsume(program: Command): void {
  const command = program
    .command("consume")
    .description("print each record's value on a line, and wait for more")
    .argument("<topic>")
    .addOption(
      flag("--from <where>", "earliest, latest, an offset, or a time such as 2026-01-31T09:00:00Z")
        .default("earliest")
        .argParser(position),
    )
    .addOption(
      flag("--group <name>", "share the topic with this group, and resume from its committed offsets").argParser(
        notEmpty,
      ),
    )
    .addOption(
      numberFlag("--session-timeout-ms <ms>", "how long the group waits for this process if it is killed", 100),
    )
    .addOption(flag("--exit-at-end", "stop at the end of the topic as it was at the start"))
    .addOption(numberFlag("--max-records <count>", "stop after this many records", 1))
    .addOption(numberFlag("--partition <number>", "read only this partition", 0))
    .addOption(keySeparatorFlag())
    .addOption(schemaFlag());
  withClientFlags(command).action(consume);
}

function consume(topic: string, flags: ConsumeFlags): Promise<void> {
  if (flags.group !== undefined) return consumeInGroup(topic, flags.group, flags);
  if (flags.sessionTimeoutMs === undefined) return consumeAlone(topic, flags);
  throw new CommandFailed("--session-timeout-ms goes only with --group.", EXIT.usage);
}

async function consumeAlone(topic: string, flags: ConsumeFlags): Promise<void> {
  const consumer = new TopicConsumer(connect(flags), { ...flags, ...serializersFor(flags), topic });
  await printing(flags, consumer, async (print, isDone) => {
    for await (const records of consumer.records()) {
      await print(records);
      if (isDone()) return;
    }
  });
}

async function consumeInGroup(topic: string, group: string, flags: ConsumeFlags): Promise<void> {
  const { from, partition } = flags;
  if (partition !== undefined)
    throw new CommandFailed("A group chooses the partitions, so leave out --partition.", EXIT.usage);
  if (typeof from !== "string") {
    throw new CommandFailed(
      "With --group, --from takes earliest or latest. Move a group with: bucketlog groups reset",
      EXIT.usage,
    );
  }
  const consumer = new GroupConsumer(connect(flags), { ...flags, ...serializersFor(flags), topic, group, from });
  const interrupt = stopRequest();
  // The consumer must leave its group even if standard output has been closed.
  carryOnWithoutOutput();
  await printing(flags, consumer, (print, isDone) => consumer.run(print, interrupt, isDone));
  const failure = outputFailure();
  if (failure) throw new CommandFailed(failure);
  // Output that nobody is reading would keep the process alive.
  if (interrupt.aborted) process.exit(exitCodeForSignal(interrupt.reason as NodeJS.Signals));
}

/** Runs `work` with a progress line. Its `print` returns how many records reached the output. */
function printing(
  flags: ConsumeFlags,
  consumer: { remaining: number },
  work: (print: (records: WireRecord[]) => Promise<number>, isDone: () => boolean) => Promise<void>,
): Promise<void> {
  const { maxRecords = Infinity } = flags;
  let printed = 0;
  const print = async (records: WireRecord[]): Promise<number> => {
    const wanted = records.slice(0, Math.min(records.length, maxRecords - printed));
    const count = (await printRecords(wanted, flags)) ? wanted.length : 0;
    printed += count;
    return count;
  };
  // When records are printed to the terminal, a progress line would add nothing.
  const describeProgress = (): string | undefined =>
    process.stdout.isTTY || !flags.exitAtEnd
      ? undefined
      : `${counted(printed, "record")} read, ${consumer.remaining.toLocaleString("en-US")} to go`;
  return withProgress(describeProgress, () => work(print, () => printed >= maxRecords));
}
