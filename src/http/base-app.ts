import { setMaxListeners } from "node:events";
import { OpenAPIHono } from "@hono/zod-openapi";
import { cors } from "hono/cors";
import type { Keyless } from "../auth/keys.ts";
import type { ArrivalClock } from "../base/arrival-clock.ts";
import { BucketlogError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Bucketlog } from "../bucketlog.ts";
import type { TargetPolicy } from "../subscriptions/target.ts";
import { DEFAULT_PRODUCE_TUNING } from "../produce/tuning.ts";
import { Api } from "./api.ts";
import { Authentication, SECRET_EXPIRY_HEADER } from "./authentication.ts";
import type { ApiContext } from "./context.ts";
import { problemResponse } from "./error-responses.ts";
import { foreignErrorResponse } from "./foreign-errors.ts";
import type { FunctionPlatform } from "./function-platform.ts";
import { reporting, REQUEST_ID_HEADER } from "./request-id-and-metrics.ts";

const PREFLIGHT_SECONDS = 600;

export interface AppOptions {
  /** Bounds the request bodies in memory at once. */
  maxBufferedBytes?: number;
  /** Abort this when the process begins to stop, to end long polls and tails. */
  stopping?: AbortSignal;
  /** `loopback` by default. */
  keyless?: Keyless;
  /** The origins of pages that may call, or `*`. While the cluster has no keys, `*` allows none. */
  corsOrigins?: readonly string[];
  platform?: FunctionPlatform;
  /** Without a clock, a request's arrival time is when the app first sees it. */
  clock?: ArrivalClock;
  /** Returns the body for `GET /metrics`. */
  scrape?: () => Promise<string>;
  /** Refuses a subscription whose target this deployment cannot or may not call. By default it refuses none. */
  checkTarget?: TargetPolicy;
}

/** What every request passes through, with no routes yet. */
export function createBaseApp(bucketlog: Bucketlog, options: AppOptions): Api {
  const { maxBufferedBytes = DEFAULT_PRODUCE_TUNING.maxBufferedBytes, stopping = new AbortController().signal } =
    options;
  setMaxListeners(0, stopping);
  const app = new OpenAPIHono();
  const respondWith = (error: unknown, context: ApiContext): Response => {
    const problem = api.problemOf(error, context);
    return foreignErrorResponse(context.req.path, problem, error) ?? problemResponse(problem);
  };
  app.onError(respondWith);
  app.notFound((context) => {
    const detail = `There is no route ${quote(context.req.path)}. GET /openapi.json lists them.`;
    return respondWith(new BucketlogError("not_found", detail), context);
  });
  app.use((context: ApiContext, next) => {
    context.set("arrivalMs", options.clock?.arrivalMs() ?? bucketlog.context.runtime.nowMs());
    return next();
  });
  app.use(reporting(bucketlog.context));
  const { keyless = "loopback", corsOrigins = [], platform = {} } = options;
  if (corsOrigins.length > 0) {
    const origin = corsOrigins.includes("*") ? "*" : [...corsOrigins];
    app.use(
      cors({
        origin,
        exposeHeaders: ["retry-after", REQUEST_ID_HEADER, SECRET_EXPIRY_HEADER],
        maxAge: PREFLIGHT_SECONDS,
      }),
    );
  }
  if (platform.freezesWhenIdle)
    app.use((_, next) => next().finally(() => bucketlog.context.background.waitForStarted()));
  const authentication = new Authentication(bucketlog, keyless, corsOrigins, platform.callerArnOf);
  app.use(authentication.middleware);
  app.openAPIRegistry.registerComponent("securitySchemes", "bearer", { type: "http", scheme: "bearer" });
  app.openAPIRegistry.registerComponent("securitySchemes", "apiKey", {
    type: "apiKey",
    in: "header",
    name: "X-Api-Key",
  });

  const api = new Api(app, bucketlog, maxBufferedBytes, stopping, authentication, platform);
  return api;
}
