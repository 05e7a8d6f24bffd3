import type { OpenAPIHono } from "@hono/zod-openapi";
import type { Bucketlog } from "../bucketlog.ts";
import type { AppOptions } from "./base-app.ts";
import { consoleFiles } from "./console-files.ts";
import { createRecordApp } from "./record-app.ts";
import { registryRoutes } from "./registry/routes.ts";
import { clusterRoutes } from "./routes/cluster.ts";
import { groupRoutes } from "./routes/groups.ts";
import { catalogRoutes } from "./routes/iceberg-catalog.ts";
import { keyRoutes } from "./routes/keys.ts";
import { mqttSessionRoutes } from "./routes/mqtt-sessions.ts";
import { openApiRoute } from "./routes/openapi.ts";
import { queueRoutes } from "./routes/queues.ts";
import { roleRoutes } from "./routes/roles.ts";
import { searchRoute } from "./routes/search.ts";
import { subscriptionRoutes } from "./routes/subscriptions.ts";
import { tailRoute } from "./routes/tail.ts";
import { topicRoutes } from "./routes/topics.ts";
import { transactionRoutes } from "./routes/transactions.ts";

/** The whole HTTP API, and the console. */
export function createApp(bucketlog: Bucketlog, options: AppOptions = {}): OpenAPIHono {
  const api = createRecordApp(bucketlog, options);
  consoleFiles(api);
  tailRoute(api);
  searchRoute(api);
  topicRoutes(api);
  groupRoutes(api);
  queueRoutes(api);
  subscriptionRoutes(api, options.checkTarget);
  transactionRoutes(api);
  mqttSessionRoutes(api);
  clusterRoutes(api);
  keyRoutes(api);
  roleRoutes(api);
  registryRoutes(api);
  catalogRoutes(api);
  openApiRoute(api);
  api.refuseOtherMethods();
  return api.app;
}
