import type { Context } from "aws-lambda";
import { lazily } from "../base/async.ts";
import { unlessEmpty } from "../base/collections.ts";
import { messageOf } from "../base/errors.ts";
import { MINUTE_MS, SECOND_MS } from "../base/sizes.ts";
import { STORED } from "../base/stored-names.ts";
import type { Bucketlog } from "../bucketlog.ts";
import { MAX_IN_LAG_REPORT, reportLag, reportSubscriptions } from "../monitor/lag-report.ts";
import { type RunReport, SingleRun } from "../scheduler/single-run.ts";
import { publish, wantsMetrics, takeMetrics } from "./embedded-metrics.ts";
import { functionLog, openFromEnvironment } from "./environment.ts";
import { upgradeIfDeployed } from "./format-upgrade.ts";
import {
  BEHIND_METRIC,
  DISPATCHER_VARIABLE,
  GLUE_DATABASE_VARIABLE,
  type MetricsRequest,
  UPGRADE_STACK_VARIABLE,
} from "./metric-and-resource-names.ts";
import { publishRequested } from "./requested-metrics.ts";

/** Time for finishing the step that is running when the budget ends. A step that is cut off does no harm. */
const RESERVE_MS = MINUTE_MS;
const GLUE_RESERVE_MS = 2 * SECOND_MS;
/** Only the largest lags are logged, so that the line stays within CloudWatch's limit. */
const MAX_LAGS_LOGGED = 100;

/**
 * Does one maintenance run per invocation, unless the event asks for metrics. Throws if any part failed, so that the
 * function's error metric shows it.
 */
export function maintenanceHandler(): (
  event: MetricsRequest | object | null,
  invocation: Pick<Context, "getRemainingTimeInMillis" | "awsRequestId">,
) => Promise<RunReport | undefined> {
  const open = lazily(() => openFromEnvironment());
  return async (event, invocation) => {
    const bucketlog = await open();
    if (typeof event === "object" && event !== null && "watched" in event) {
      await publishRequested(bucketlog, event, invocation.awsRequestId).finally(() =>
        bucketlog.context.background.drain(),
      );
      return undefined;
    }
    await upgradeUnlessHeld(bucketlog, invocation.awsRequestId);
    const backstopFailures = await wakeMissedDispatchers(bucketlog);
    const leftMs = invocation.getRemainingTimeInMillis();
    const singleRun = new SingleRun(bucketlog, {
      budgetMs: leftMs - Math.min(RESERVE_MS, leftMs / 4),
      waitForTrim: true,
    });
    const { report } = singleRun;
    try {
      await publishRun(bucketlog, await singleRun.run(), invocation.awsRequestId);
    } finally {
      await bucketlog.context.background.drain();
    }
    const failures = [...backstopFailures, ...report.failures, ...(await updateGlue(bucketlog, invocation))];
    for (const failure of failures) functionLog.warn(failure, invocation.awsRequestId);
    if (failures.length > 0) throw new Error("Some of the run failed, as logged above. The rest was done.");
    return report;
  };
}

/** A failure is only logged: the maintenance run does not depend on the upgrade, and the next invocation retries. */
async function upgradeUnlessHeld(bucketlog: Bucketlog, requestId: string): Promise<void> {
  const stackId = process.env[UPGRADE_STACK_VARIABLE];
  if (!stackId) return;
  const outcome = await upgradeIfDeployed(bucketlog, stackId).catch(
    (error: unknown) => `Raising the format level failed: ${messageOf(error)}`,
  );
  if (outcome !== undefined) functionLog.warn(outcome, requestId);
}

/** Only in a stack that has triggers. It returns its failure, since the maintenance run must still be made. */
async function wakeMissedDispatchers(bucketlog: Bucketlog): Promise<string[]> {
  if (!process.env[DISPATCHER_VARIABLE]) return [];
  return (await import("./triggers/backstop.ts")).runBackstop(bucketlog).then(
    () => [],
    (error: unknown) => [`Starting the dispatchers that may have lost a wake-up failed: ${messageOf(error)}`],
  );
}

/** It comes after the run, so that Athena sees what that has appended. It returns its failures. */
async function updateGlue(
  { context }: Bucketlog,
  invocation: Pick<Context, "getRemainingTimeInMillis">,
): Promise<string[]> {
  const database = process.env[GLUE_DATABASE_VARIABLE];
  if (!database) return [];
  const isOver = (): boolean => invocation.getRemainingTimeInMillis() < GLUE_RESERVE_MS;
  return (await import("./glue-tables.ts"))
    .syncGlueTables(context, database, isOver)
    .catch((error: unknown) => [`Updating Glue failed: ${messageOf(error)}`]);
}

/** For an idle cluster, publishes only that maintenance ran, so that metrics add nothing to the idle bill. */
async function publishRun(bucketlog: Bucketlog, { failures, ...report }: RunReport, requestId: string): Promise<void> {
  const onFailure = (error: unknown): undefined => {
    functionLog.warn(`Measuring lag: ${messageOf(error)}`, requestId);
  };
  const found = wantsMetrics() ? await reportLag(bucketlog).catch(onFailure) : undefined;
  const triggered =
    found && process.env[DISPATCHER_VARIABLE]
      ? await reportSubscriptions(bucketlog, found).catch(onFailure)
      : undefined;
  const stuck = triggered?.subscriptions.filter(({ stuckMs }) => stuckMs > 0).slice(0, MAX_LAGS_LOGGED) ?? [];
  const { meter } = bucketlog.context;
  const hasWorked = report.seals + report.merges + report.compactions + report.expiries + report.cuts > 0;
  const work = takeMetrics(meter);
  const values = wantsMetrics() && {
    ...(hasWorked && work),
    MaxGroupLag: Math.max(0, ...(found?.groups.map(({ lag }) => lag) ?? [])),
    MaxQueueReady: Math.max(0, ...(found?.queues.map(({ counts }) => counts.ready) ?? [])),
    MaxTimeStuck: (stuck[0]?.stuckMs ?? 0) / SECOND_MS,
    // CloudWatch charges for a metric only in the hours that it is sent.
    ...(found && found.oldestTransactionMs > 0 && { OldestTransactionAge: found.oldestTransactionMs / SECOND_MS }),
    UnsealedBytes: report.unsealedBytes,
  };
  if (found?.isComplete === false)
    onFailure(
      `some groups, queues or transactional ids are damaged or beyond the first ${MAX_IN_LAG_REPORT}, and are not counted.`,
    );
  else if (triggered?.isComplete === false)
    onFailure("some subscriptions are damaged, or too many are busy to count all.");
  const behind = found?.groups.filter(({ lag }) => lag > 0).sort((left, right) => right.lag - left.lag) ?? [];
  const lags = Object.fromEntries(behind.slice(0, MAX_LAGS_LOGGED).map(({ name, lag }) => [name, lag]));
  publish(
    STORED.maintenanceRun,
    { requestId, ...report, failures: failures.length, lags, stuck: unlessEmpty(stuck.map(({ name }) => name)) },
    { ...values, [BEHIND_METRIC]: Number(!report.complete) },
  );
}
