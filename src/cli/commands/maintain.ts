import type { Command } from "commander";
import { MINUTE_MS } from "../../base/sizes.ts";
import type { RunReport } from "../../scheduler/single-run.ts";
import { CommandFailed } from "../exit-codes.ts";
import { flag, numberFlag } from "../flags.ts";
import { carryOnWithoutOutput, printError, counted, printJson, printLines, withProgress } from "../output.ts";
import { exitCodeForSignal, stopRequest } from "../signals.ts";
import { type StorageFlags, usingStorage, withStorageFlags } from "../storage-flags.ts";

interface MaintainFlags extends StorageFlags {
  budgetMs: number;
  json?: boolean;
}

export function addMaintain(program: Command): void {
  const command = program
    .command("maintain")
    .description(
      "run sealing, compaction, retention and garbage collection once, for lanes that no server leads, and update tables",
    );
  withStorageFlags(command)
    .addOption(
      numberFlag("--budget-ms <ms>", "begin no new step after this long; the next run continues from there", 1).default(
        4 * MINUTE_MS,
      ),
    )
    .addOption(flag("--json", "print JSON"))
    .action(maintain);
}

async function maintain(flags: MaintainFlags): Promise<void> {
  const { SingleRun } = await import("../../scheduler/single-run.ts");
  carryOnWithoutOutput();
  const stop = stopRequest();
  const report = await usingStorage(flags, (bucketlog) => {
    const singleRun = new SingleRun(bucketlog, { budgetMs: flags.budgetMs, waitForTrim: true, signal: stop });
    return withProgress(
      () => describeProgress(singleRun.report),
      () => singleRun.run(),
    );
  });
  const hasDoneNothing = report.failures.length > 0 && report.lanesVisited === 0 && !report.complete;
  if (flags.json) await printJson({ ...report, stage: undefined });
  else if (!hasDoneNothing) await printLines(summarise(report));
  for (const failure of report.failures) printError(failure);
  if (report.failures.length > 0)
    throw new CommandFailed(
      hasDoneNothing ? "No maintenance was done." : "Some of the work failed. The rest was done.",
    );
  if (stop.aborted) throw new CommandFailed("Interrupted.", exitCodeForSignal(stop.reason as NodeJS.Signals));
}

function describeProgress(report: RunReport): string {
  if (report.stage === "lanes") return `${report.lanesVisited} of ${counted(report.lanes, "lane")}: ${stepsOf(report)}`;
  if (report.stage === "deleting") return "Deleting old journal entries";
  if (report.stage === "waiting") return "Waiting a few seconds to delete the entries that held removed records";
  return `Collecting garbage: ${counted(report.objectsDeleted, "object")} deleted`;
}

function stepsOf({ seals, merges, compactions, expiries, cuts }: RunReport): string {
  const steps = { seal: seals, merge: merges, "compaction step": compactions, "retention step": expiries + cuts };
  const made = Object.entries(steps).filter(([, count]) => count > 0);
  return made.map(([noun, count]) => counted(count, noun)).join(", ") || "nothing was due";
}

function summarise(report: RunReport): string[] {
  const { lanesVisited, lanesLedElsewhere, objectsDeleted, complete } = report;
  return [
    `Visited ${counted(lanesVisited, "lane")}: ${stepsOf(report)}. Collected ${counted(objectsDeleted, "object")}.`,
    ...(report.tableRows > 0 ? [`Appended ${counted(report.tableRows, "row")} to tables.`] : []),
    ...(lanesLedElsewhere > 0
      ? [`Left ${counted(lanesLedElsewhere, "lane")} to the live processes that lead them.`]
      : []),
    ...(complete ? [] : ["The run stopped early, with work or old journal entries left. The next run continues it."]),
  ];
}
