import { z } from "@hono/zod-openapi";
import type { Api } from "../api.ts";
import { MAX_SESSIONS_PER_PAGE } from "../limits.ts";
import { nameLike, pageOf, pageQuery } from "../request-schemas.ts";
import { mqttSession } from "../wire-schemas.ts";

const params = z.strictObject({ clientId: z.string().openapi({ example: "sensor-42" }) });

export function mqttSessionRoutes(api: Api): void {
  const { bucketlog } = api;
  const path = "/v1/mqtt/sessions/{clientId}";

  api.route(
    {
      method: "get",
      path: "/v1/mqtt/sessions",
      operationId: "listMqttSessions",
      summary: "List the MQTT sessions, in no particular order",
      needs: ["read", "cluster"],
      query: pageQuery("sessions", MAX_SESSIONS_PER_PAGE, nameLike(/^[\s\S]{1,256}$/)),
      responses: pageOf("sessions", mqttSession),
    },
    async ({ query, context }) =>
      context.json(await (await bucketlog.mqttSessions()).list(query.limit ?? MAX_SESSIONS_PER_PAGE, query.after)),
  );

  api.route(
    {
      method: "get",
      path,
      operationId: "describeMqttSession",
      summary: "Describe an MQTT session",
      needs: ["read", "cluster"],
      params,
      responses: { 200: { description: "The session, as it was last saved.", schema: mqttSession } },
    },
    async ({ params, context }) => context.json(await (await bucketlog.mqttSessions()).describe(params.clientId)),
  );

  api.route(
    {
      method: "delete",
      path,
      operationId: "deleteMqttSession",
      summary: "Delete an MQTT session, and close its connection",
      needs: ["admin", "cluster"],
      params,
      responses: { 204: { description: "It is deleted. Its will is not published." } },
    },
    async ({ params, context, ...requester }) => {
      await (await bucketlog.mqttSessions()).delete(params.clientId, requester);
      return context.body(null, 204);
    },
  );
}
