#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import packageJson from "../../package.json" with { type: "json" };
import { messageOf } from "../base/errors.ts";
import { addCluster } from "./commands/cluster.ts";
import { addConsume } from "./commands/consume.ts";
import { addCost } from "./commands/cost.ts";
import { addDump } from "./commands/dump.ts";
import { addExportAndImport } from "./commands/export-import.ts";
import { addGroups } from "./commands/groups.ts";
import { addInvoke } from "./commands/invoke.ts";
import { addKeys } from "./commands/keys.ts";
import { addMaintain } from "./commands/maintain.ts";
import { addProduce } from "./commands/produce.ts";
import { addQueues } from "./commands/queues.ts";
import { addRepair } from "./commands/repair.ts";
import { addRestore } from "./commands/restore.ts";
import { addRoles } from "./commands/roles.ts";
import { addSchemas } from "./commands/schemas.ts";
import { addSearch } from "./commands/search.ts";
import { addServe } from "./commands/serve.ts";
import { addSessions } from "./commands/sessions.ts";
import { addSubscriptions } from "./commands/subscriptions.ts";
import { addTopics } from "./commands/topics.ts";
import { addTransactions } from "./commands/transactions.ts";
import { addUpgrade } from "./commands/upgrade.ts";
import { addVerify } from "./commands/verify.ts";
import { EXIT, exitCodeOf } from "./exit-codes.ts";
import { readSwitchVariables } from "./flags.ts";
import { printError, exitWhenPipeCloses } from "./output.ts";

const program = new Command("bucketlog")
  .description(packageJson.description)
  .version(packageJson.version)
  .showHelpAfterError("Add --help for usage.")
  .exitOverride()
  .hook("preAction", (_, command) => readSwitchVariables(command))
  .addHelpText(
    "after",
    `
Examples:
  bucketlog serve
  echo hello | bucketlog produce greetings
  bucketlog consume greetings --exit-at-end

Exit codes: ${EXIT.done} done, ${EXIT.failed} failed, ${EXIT.usage} wrong usage, ${EXIT.unknown} a write may or may not have been stored.`,
  );

addServe(program);
addTopics(program);
addProduce(program);
addConsume(program);
addSearch(program);
addExportAndImport(program);
addSchemas(program);
addGroups(program);
addQueues(program);
addSubscriptions(program);
addTransactions(program);
addSessions(program);
addInvoke(program);
addKeys(program);
addRoles(program);
addCluster(program);
addMaintain(program);
addUpgrade(program);
addVerify(program);
addRepair(program);
addRestore(program);
addDump(program);
addCost(program);

exitWhenPipeCloses();
try {
  await program.parseAsync();
} catch (error) {
  // Commander has printed its own message.
  if (!(error instanceof CommanderError)) printError(messageOf(error));
  process.exitCode = exitCodeOf(error);
}
