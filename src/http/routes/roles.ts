import { z } from "@hono/zod-openapi";
import { MAX_PERMISSIONS } from "../../auth/permissions.ts";
import { GRANT_ID } from "../../auth/roles.ts";
import type { Api } from "../api.ts";
import { MAX_ROLES_PER_PAGE } from "../limits.ts";
import { nameLike, pageOf, pageQuery } from "../request-schemas.ts";
import { permission, roleDescription } from "../wire-schemas.ts";

/** The ARN is in the body because it has slashes, which proxies and signers do not agree how to escape in a path. */
const grantName = z.strictObject({
  arn: z.string().openapi({
    description: "Of an IAM role or user, or else jwt: and the subject of tokens.",
    example: "arn:aws:iam::123456789012:role/billing",
  }),
  grantId: z.string().openapi({
    description: "Names the grant among the role's. Those that the CDK makes begin with cdk:.",
    pattern: GRANT_ID.source,
    example: "manual",
  }),
});

export function roleRoutes(api: Api): void {
  const { roles } = api.bucketlog;
  const needs = ["admin", "cluster"] as const;
  const responses = {
    200: { description: "The role's grants. Every process applies them within five seconds.", schema: roleDescription },
  };

  api.route(
    {
      method: "get",
      path: "/v1/roles",
      operationId: "listRoles",
      summary: "List the IAM roles and users that have grants",
      needs,
      query: pageQuery("roles", MAX_ROLES_PER_PAGE, nameLike(/^(?:arn|jwt):[\x20-\x7e]{1,255}$/)),
      responses: pageOf("roles", roleDescription),
    },
    async ({ query, context }) => context.json(await roles.list(query.limit ?? MAX_ROLES_PER_PAGE, query.after)),
  );

  api.route(
    {
      method: "post",
      path: "/v1/roles/grant",
      operationId: "grantRole",
      summary: "Give an IAM role or user a grant, or replace the one with this id",
      needs,
      body: grantName.extend({ permissions: z.array(permission).min(1).max(MAX_PERMISSIONS) }),
      responses,
    },
    async ({ body, arrivalMs, context }) =>
      context.json(await roles.grant(body.arn, body.grantId, body.permissions, arrivalMs)),
  );

  api.route(
    {
      method: "post",
      path: "/v1/roles/withdraw",
      operationId: "withdrawGrant",
      summary: "Withdraw one of a role's grants, if it has it",
      needs,
      body: grantName,
      responses,
    },
    async ({ body, arrivalMs, context }) => context.json(await roles.withdraw(body.arn, body.grantId, arrivalMs)),
  );
}
