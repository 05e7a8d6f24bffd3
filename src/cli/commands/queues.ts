import type { Command } from "commander";
import type { QueueDefinition } from "../../client/admin.ts";
import { schema } from "../../client/schema-serializer.ts";
import { QueueRequests } from "../../client/queue-requests.ts";
import type { QueueDescription } from "../../client/api-types.ts";
import { CommandFailed, EXIT } from "../exit-codes.ts";
import { adminOf, type ClientFlags, connect, flag, numberFlag, subcommand } from "../flags.ts";
import {
  carryOnWithoutOutput,
  printError,
  counted,
  onDamaged,
  outputFailure,
  printJson,
  printLines,
  tableLines,
} from "../output.ts";
import { keySeparatorFlag, type PrintFlags, printRecords, schemaFlag } from "../record-printer.ts";
import { exitCodeForSignal, stopRequest } from "../signals.ts";

const MESSAGES_PER_RECEIVE = 100;
const RECEIVE_WAIT_MS = 1000;

interface SettingFlags extends ClientFlags, Omit<QueueDefinition, "deadLetterTopic"> {
  deadLetterTopic?: string;
  discardDead?: boolean;
}

interface ReceiveFlags extends ClientFlags, PrintFlags {
  maxMessages?: number;
  exitAtEnd?: boolean;
}

export function addQueues(program: Command): void {
  const queues = program.command("queues").description("create, describe and read queues, and send dead letters back");

  subcommand(queues, "list", "list the queues, with their counts").action(list);
  withSettingFlags(subcommand(queues, "create <queue>", "create a queue over a topic, or replace its settings"))
    .addOption(flag("--topic <name>", "the topic that it reads").makeOptionMandatory())
    .addOption(flag("--from <where>", "where it begins (default: earliest)").choices(["earliest", "latest"]))
    .action((name: string, flags: SettingFlags) => put(name, flags, { topic: flags.topic, from: flags.from }));
  withSettingFlags(subcommand(queues, "alter <queue>", "change some of a queue's settings")).action(alter);
  subcommand(queues, "describe <queue>", "show a queue's settings and counts").action(
    async (name: string, flags: ClientFlags) => show(await adminOf(flags).describeQueue(name), flags),
  );
  subcommand(queues, "receive <queue>", "print messages, one a line, and acknowledge each once it is printed")
    .addOption(flag("--exit-at-end", "stop when no message is ready"))
    .addOption(numberFlag("--max-messages <count>", "stop after this many", 1))
    .addOption(keySeparatorFlag())
    .addOption(schemaFlag())
    .action(receive);
  subcommand(queues, "redrive <queue>", "send a queue's dead letters back to it")
    .addOption(numberFlag("--offset <offset>", "only the one at this offset of the dead-letter topic", 0))
    .addOption(numberFlag("--partition <number>", "of that dead letter (default: 0)", 0))
    .action(redrive);
  subcommand(queues, "delete <queue>", "delete a queue, and leave its topics").action(remove);
}

function withSettingFlags(command: Command): Command {
  return command
    .addOption(numberFlag("--visibility-timeout-ms <ms>", "how long a received message stays in flight", 0))
    .addOption(numberFlag("--max-attempts <count>", "deliveries of a message before it is dead-lettered", 0))
    .addOption(numberFlag("--backoff-ms <ms>", "the wait before the second attempt, which doubles after each", 0))
    .addOption(numberFlag("--max-backoff-ms <ms>", "the longest such wait", 0))
    .addOption(flag("--dead-letter-topic <name>", "where dead letters go, instead of QUEUE-dead"))
    .addOption(flag("--discard-dead", "keep no dead letters").conflicts("deadLetterTopic"));
}

async function put(name: string, flags: SettingFlags, base: QueueDefinition): Promise<void> {
  const queue = await adminOf(flags).putQueue(name, {
    topic: base.topic,
    from: base.from,
    visibilityTimeoutMs: flags.visibilityTimeoutMs ?? base.visibilityTimeoutMs,
    maxAttempts: flags.maxAttempts ?? base.maxAttempts,
    backoffMs: flags.backoffMs ?? base.backoffMs,
    maxBackoffMs: flags.maxBackoffMs ?? (base.maxBackoffMs && Math.max(base.maxBackoffMs, flags.backoffMs ?? 0)),
    deadLetterTopic: flags.discardDead ? null : (flags.deadLetterTopic ?? base.deadLetterTopic),
  });
  await show(queue, flags);
}

async function alter(name: string, flags: SettingFlags): Promise<void> {
  await put(name, flags, await adminOf(flags).describeQueue(name));
}

async function list(flags: ClientFlags): Promise<void> {
  const queues = await adminOf(flags).listQueues({ onDamaged });
  if (flags.json) return printJson({ queues });
  const rows = queues.map(({ name, topic, counts }) => [
    name,
    topic,
    counts.ready,
    counts.inFlight,
    counts.delayed,
    counts.dead,
  ]);
  return printLines(tableLines([["QUEUE", "TOPIC", "READY", "IN FLIGHT", "DELAYED", "DEAD"], ...rows]));
}

function show(queue: QueueDescription, { json }: ClientFlags): Promise<void> {
  if (json) return printJson(queue);
  const { ready, inFlight, delayed, dead, acknowledged, expired, lost } = queue.counts;
  return printLines([
    `Queue ${queue.name} reads topic ${queue.topic}, with a visibility timeout of ${queue.visibilityTimeoutMs} ms.`,
    `It makes ${counted(queue.maxAttempts, "attempt")}, with a backoff of ${queue.backoffMs} to ${queue.maxBackoffMs} ms.`,
    queue.deadLetterTopic === null
      ? "Dead letters are discarded."
      : `Dead letters go to topic ${queue.deadLetterTopic}.`,
    "",
    ...tableLines([
      ["READY", "IN FLIGHT", "DELAYED", "DEAD", "ACKNOWLEDGED", "EXPIRED", "LOST"],
      [ready, inFlight, delayed, dead, acknowledged, expired, lost],
    ]),
  ]);
}

async function receive(name: string, flags: ReceiveFlags): Promise<void> {
  const requests = new QueueRequests(connect(flags), name, { value: flags.schema ? schema() : undefined });
  const interrupt = stopRequest();
  // Keep running if the output closes, to release the messages that could not be printed.
  carryOnWithoutOutput();
  for (let left = flags.maxMessages ?? Infinity; left > 0 && !interrupt.aborted;) {
    const options = {
      maxMessages: Math.min(left, MESSAGES_PER_RECEIVE),
      waitMs: flags.exitAtEnd ? 0 : RECEIVE_WAIT_MS,
    };
    const { messages, incomplete } = await requests.receiveAsSent({ ...options, giveUp: interrupt });
    if (messages.length === 0 && !incomplete && flags.exitAtEnd) break;
    const isPrinted = await printRecords(messages, flags);
    const receipts = messages.map(({ receipt }) => receipt);
    const stale = await requests.settle(receipts, isPrinted ? { action: "ack" } : { action: "release", delayMs: 0 });
    if (!isPrinted) break;
    if (stale.length > 0)
      printError(
        `The visibility timeout of ${counted(stale.length, "message")} had ended, so they may be delivered again.`,
      );
    left -= messages.length;
  }
  const failure = outputFailure();
  if (failure) throw new CommandFailed(failure);
  if (interrupt.aborted) process.exitCode = exitCodeForSignal(interrupt.reason as NodeJS.Signals);
}

async function redrive(name: string, flags: ClientFlags & { offset?: number; partition?: number }): Promise<void> {
  const { offset, partition } = flags;
  if (offset === undefined && partition !== undefined)
    throw new CommandFailed("--partition needs --offset.", EXIT.usage);
  const result = await adminOf(flags).redriveQueue(name, {
    only: offset === undefined ? undefined : { partition: partition ?? 0, offset },
  });
  if (flags.json) return printJson(result);
  return printLines([
    `Sent ${counted(result.redriven, "dead letter")} back to queue ${name}.${result.complete ? "" : " The rest will follow."}`,
  ]);
}

async function remove(name: string, flags: ClientFlags): Promise<void> {
  await adminOf(flags).deleteQueue(name);
  return flags.json ? printJson({ deleted: name }) : printLines([`Deleted queue ${name}.`]);
}
