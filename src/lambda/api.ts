import type { OpenBucketlog } from "../bucketlog.ts";
import type { AppOptions } from "../http/base-app.ts";
import type { FunctionPlatform } from "../http/function-platform.ts";
import { EarlyRunRequest } from "../scheduler/early-run.ts";
import { publish, wantsMetrics, takeMetrics } from "./embedded-metrics.ts";
import { openFromEnvironment, variable } from "./environment.ts";

/** A function returns at most 6 MiB, and a body may have to go as base64. */
export const MAX_ANSWER_BYTES = 4_700_000;
/** The rest of the response is reserved for a poll's cursor and assignment. */
const MAX_RECORDS_JSON_BYTES = 4_200_000;

/** Opens the services and app options that the function and the web function share. Every request needs a key. */
export async function openApi(platform: FunctionPlatform): Promise<{ bucketlog: OpenBucketlog; options: AppOptions }> {
  const bucketlog = await openFromEnvironment({
    checkBucketOnUse: true,
    autoCreateTopics: process.env.BUCKETLOG_AUTO_CREATE_TOPICS === "true",
    tokenIssuer: process.env.BUCKETLOG_JWT_ISSUER
      ? {
          issuer: variable("BUCKETLOG_JWT_ISSUER"),
          audience: variable("BUCKETLOG_JWT_AUDIENCE"),
          keySet: variable("BUCKETLOG_JWT_KEY_SET"),
        }
      : undefined,
    // A request would have to wait for the read-ahead, and the next request may go to another instance.
    readAhead: false,
    produce: { onBacklog: () => earlyRun.request() },
  });
  const earlyRun: EarlyRunRequest = new EarlyRunRequest(bucketlog.context, async () =>
    (await import("./adapters/invoke.ts")).invokeLater(variable("BUCKETLOG_MAINTENANCE_FUNCTION")),
  );
  const { meter } = bucketlog.context;
  if (wantsMetrics()) {
    meter.onRequest((report) => {
      const durationMs = Math.round(report.durationMs);
      const isProduce = report.operation === "produce" && report.status === 200;
      publish(
        "request",
        { ...report, durationMs },
        { ...takeMetrics(meter), ...(isProduce && { ProduceLatency: durationMs }) },
      );
    });
  }
  const options: AppOptions = {
    keyless: "nobody",
    corsOrigins: process.env.BUCKETLOG_CORS_ORIGIN?.split(",").filter(Boolean),
    checkTarget: async (target) =>
      (await import("./triggers/allowed-functions.ts")).checkAllowed(bucketlog.context, target),
    platform: { ...platform, maxRecordsJsonBytes: MAX_RECORDS_JSON_BYTES, freezesWhenIdle: true },
  };
  return { bucketlog, options };
}
