import type { Command } from "commander";
import { adminOf, type ClientFlags, flag, subcommand, wholeNumber } from "../flags.ts";
import { onDamaged, printJson, printLines, tableLines } from "../output.ts";

export function addTransactions(program: Command): void {
  const transactions = program.command("transactions").description("list open transactions, and abort one");

  subcommand(transactions, "list", "list the open transactions, oldest first").action(list);
  subcommand(transactions, "abort <transactional-id>", "abort an open transaction")
    .addOption(
      flag("--serial <number>", "only if it is this one; required for one over HTTP").argParser(wholeNumber(1)),
    )
    .action(abort);
}

async function list(flags: ClientFlags): Promise<void> {
  const { transactions, isComplete } = await adminOf(flags).listTransactions({ onDamaged });
  if (flags.json) return printJson({ transactions, isComplete });
  const rows = transactions.map((one) => [
    one.transactionalId,
    one.serial,
    one.state,
    new Date(one.startedAt).toISOString(),
    new Date(one.deadline).toISOString(),
    one.topics.map(({ name }) => name).join(),
    one.groups.join(),
  ]);
  return printLines([
    ...tableLines([["TRANSACTIONAL ID", "SERIAL", "STATE", "STARTED", "DEADLINE", "TOPICS", "GROUPS"], ...rows]),
    ...(isComplete ? [] : ["There are more, which are not listed."]),
  ]);
}

async function abort(transactionalId: string, flags: ClientFlags & { serial?: number }): Promise<void> {
  const outcome = await adminOf(flags).abortTransaction(transactionalId, { serial: flags.serial });
  if (flags.json) return printJson({ transactionalId, outcome });
  return printLines([
    outcome === "aborted"
      ? `Aborted the transaction of ${transactionalId}.`
      : `The transaction of ${transactionalId} had been committed already, and is now finished.`,
  ]);
}
