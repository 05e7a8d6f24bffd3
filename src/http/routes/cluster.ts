import { z } from "@hono/zod-openapi";
import type { Defaults } from "../../topics/cluster-defaults.ts";
import type { Api } from "../api.ts";
import { configChanges, toChanges } from "../schemas.ts";

const cluster = z
  .object({
    servers: z.array(
      z.object({
        id: z
          .string()
          .openapi({ description: "New each time that a server starts. A partition's leader is one of these." }),
        name: z.string(),
        url: z.string().optional(),
        kafka: z.object({ host: z.string(), port: z.int() }).optional(),
        startedAt: z.int(),
        renewedAt: z.int(),
      }),
    ),
    leases: z
      .array(
        z.object({ id: z.string(), role: z.enum(["server", "maintenance"]), startedAt: z.int(), expiresAt: z.int() }),
      )
      .openapi({ description: "Of the servers, and of rounds of maintenance that are at work." }),
    config: z
      .record(z.string(), z.string())
      .openapi({ description: "The defaults for all topics, as they take effect." }),
    overridden: z.array(z.string()).openapi({ description: "Those that were given." }),
    formatLevel: z.int().openapi({ description: "The highest format level in use. bucketlog upgrade raises it." }),
  })
  .openapi("Cluster");

export function clusterRoutes(api: Api): void {
  const { leases, catalogue } = api.bucketlog;
  const responses = { 200: { description: "The cluster.", schema: cluster } };

  async function describe({ effective, given }: Defaults): Promise<z.output<typeof cluster>> {
    const live = await leases.live();
    const servers = live
      .filter(({ role }) => role === "server")
      .map(({ id, name, url, kafka, startedAtMs, renewedAtMs }) => ({
        id,
        name,
        url,
        kafka,
        startedAt: startedAtMs,
        renewedAt: renewedAtMs,
      }));
    const held = live.map(({ id, role, startedAtMs, renewedAtMs, lengthMs }) => ({
      id,
      role,
      startedAt: startedAtMs,
      expiresAt: renewedAtMs + lengthMs,
    }));
    return {
      servers,
      leases: held,
      config: effective,
      overridden: Object.keys(given).sort(),
      formatLevel: api.bucketlog.context.format.level,
    };
  }

  api.route(
    {
      method: "get",
      path: "/v1/cluster",
      operationId: "describeCluster",
      needs: ["read", "cluster"],
      summary: "List the live servers and the defaults",
      responses,
    },
    async ({ context }) => context.json(await describe(await catalogue.defaults.read())),
  );

  api.route(
    {
      method: "patch",
      path: "/v1/cluster",
      operationId: "changeCluster",
      needs: ["admin", "cluster"],
      summary: "Change the defaults for all topics",
      body: z.strictObject({ config: configChanges }),
      responses,
    },
    async ({ body, arrivalMs, context }) =>
      context.json(await describe(await catalogue.changeDefaults(toChanges(body.config), { arrivalMs }))),
  );
}
