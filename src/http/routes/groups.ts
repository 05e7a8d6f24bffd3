import { z } from "@hono/zod-openapi";
import type { Grants } from "../../auth/permissions.ts";
import { NEEDS } from "../../auth/required-permissions.ts";
import { omit } from "../../base/collections.ts";
import type { NameFilters } from "../../groups/admin.ts";
import { MAX_GROUP_PARTITIONS } from "../../groups/commands.ts";
import { MAX_TIMESTAMP } from "../../records/record.ts";
import type { Api } from "../api.ts";
import { MAX_GROUPS_PER_PAGE } from "../limits.ts";
import { groupParams, pageOf, pageQuery, topicList } from "../request-schemas.ts";
import { groupDescription, groupWithLag, offsetChange } from "../wire-schemas.ts";

const resetTarget = z.union(
  [
    z.enum(["earliest", "latest"]),
    z.strictObject({ offset: z.int().min(0) }),
    z.strictObject({ timestamp: z.int().min(0).max(MAX_TIMESTAMP) }),
    z.strictObject({ shift: z.int() }),
  ],
  { error: 'it must be "earliest", "latest", {"offset":N}, {"timestamp":MS} or {"shift":N}.' },
);

function sightOf(grants: Grants): NameFilters {
  return {
    group: (name) => grants.allow(...NEEDS.seeGroup, name),
    topic: (name) => grants.allow(...NEEDS.seeTopic, name),
  };
}

export function groupRoutes(api: Api): void {
  const { groups } = api.bucketlog;
  const oneGroup = { path: "/v1/groups/{group}", params: groupParams };

  api.route(
    {
      method: "get",
      path: "/v1/groups",
      operationId: "listGroups",
      needs: "a key",
      summary: "List consumer groups",
      query: pageQuery("groups", MAX_GROUPS_PER_PAGE).extend({
        lag: z.enum(["true", "false"]).optional().describe("Include each group's lag."),
      }),
      responses: pageOf("groups", groupWithLag.partial({ lag: true, isLagComplete: true })),
    },
    async ({ query: { limit = MAX_GROUPS_PER_PAGE, after, lag }, grants, context }) =>
      context.json(await groups[lag === "true" ? "listWithLag" : "list"](limit, after, sightOf(grants))),
  );

  api.route(
    {
      ...oneGroup,
      method: "get",
      operationId: "describeGroup",
      needs: NEEDS.seeGroup,
      summary: "Describe a group, with its members, offsets and lag",
      responses: { 200: { description: "The group.", schema: groupDescription } },
    },
    async ({ params, context, ...requester }) => {
      const group = await groups.describe(params.group, requester);
      return context.json({ ...group, partitions: group.partitions.map((one) => omit(one, "position")) });
    },
  );

  api.route(
    {
      ...oneGroup,
      method: "delete",
      operationId: "deleteGroup",
      needs: NEEDS.deleteGroup,
      summary: "Delete a group that has no members, and its offsets",
      responses: { 204: { description: "The group is gone." } },
    },
    async ({ params, context, ...requester }) => {
      await groups.delete(params.group, requester);
      return context.body(null, 204);
    },
  );

  api.route(
    {
      method: "post",
      path: "/v1/groups/{group}/reset",
      params: groupParams,
      operationId: "resetOffsets",
      needs: NEEDS.resetOffsets,
      summary: "Move a group's offsets in topics that none of its members is reading",
      body: z.strictObject({
        to: resetTarget,
        topics: topicList.optional().describe("By default, all that the group has read."),
        partitions: z.array(z.int().min(0)).min(1).max(MAX_GROUP_PARTITIONS).optional(),
        dryRun: z.boolean().default(false).describe("Only say what would change."),
      }),
      responses: {
        200: {
          description: "The new offsets, each within its partition's range.",
          schema: z.object({
            dryRun: z.boolean(),
            offsets: z.array(offsetChange),
          }),
        },
      },
    },
    async ({ params, body, context, ...requester }) =>
      context.json({
        dryRun: body.dryRun,
        offsets: await groups.reset(params.group, body, requester),
      }),
  );
}
