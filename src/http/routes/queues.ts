import { z } from "@hono/zod-openapi";
import { NEEDS } from "../../auth/required-permissions.ts";
import { invalid } from "../../base/errors.ts";
import { QUEUE_DEFAULTS } from "../../queues/settings.ts";
import type { Api } from "../api.ts";
import { MAX_QUEUES_PER_PAGE } from "../limits.ts";
import { numeral, pageOf, pageQuery, queueParams, queueSetting } from "../request-schemas.ts";
import { queueDescription, redrivenAnswer, topicName } from "../wire-schemas.ts";

const setting = (name: keyof typeof QUEUE_DEFAULTS, meaning: string) =>
  queueSetting(name).openapi({ description: `${meaning} ${QUEUE_DEFAULTS[name]} by default.` });

const definition = z.strictObject({
  topic: topicName,
  visibilityTimeoutMs: setting("visibilityTimeoutMs", "How long a message stays in flight."),
  maxAttempts: setting("maxAttempts", "Deliveries before dead-lettering."),
  backoffMs: setting("backoffMs", "The wait before the second attempt, which doubles after each."),
  maxBackoffMs: setting("maxBackoffMs", "The longest such wait."),
  deadLetterTopic: topicName.nullish().describe("QUEUE-dead by default, and created if need be. Null discards."),
  from: z.enum(["earliest", "latest"]).optional().describe("Where a new queue begins. earliest by default."),
});

export function queueRoutes(api: Api): void {
  const { queues } = api.bucketlog;
  const oneQueue = { path: "/v1/queues/{queue}", params: queueParams };
  const redrives = { path: "/v1/queues/{queue}/redrive", params: queueParams };

  api.route(
    {
      method: "get",
      path: "/v1/queues",
      operationId: "listQueues",
      needs: "a key",
      summary: "List queues, with their counts",
      query: pageQuery("queues", MAX_QUEUES_PER_PAGE),
      responses: pageOf("queues", queueDescription),
    },
    async ({ query: { limit = MAX_QUEUES_PER_PAGE, after }, grants, context }) =>
      context.json(await queues.list(limit, after, (name) => grants.allow(...NEEDS.seeQueue, name))),
  );

  api.route(
    {
      method: "post",
      path: "/v1/queues",
      operationId: "createQueue",
      needs: NEEDS.manageQueue,
      summary: "Create a queue over a topic, unless there is one of that name",
      body: definition.extend({ name: z.string() }),
      responses: { 201: { description: "The new queue.", schema: queueDescription } },
    },
    async ({ body: { name, ...settings }, context, ...requester }) =>
      context.json(await queues.create(name, settings, requester), 201),
  );

  api.route(
    {
      ...oneQueue,
      method: "put",
      operationId: "putQueue",
      needs: NEEDS.manageQueue,
      summary: "Create a queue over a topic, or replace its settings",
      body: definition,
      responses: {
        200: { description: "The queue, which existed already.", schema: queueDescription },
        201: { description: "The new queue.", schema: queueDescription },
      },
    },
    async ({ params, body, context, ...requester }) => {
      const { isNew, queue } = await queues.put(params.queue, body, requester);
      return context.json(queue, isNew ? 201 : 200);
    },
  );

  api.route(
    {
      ...oneQueue,
      method: "patch",
      operationId: "alterQueue",
      needs: NEEDS.manageQueue,
      summary: "Change some of a queue's settings, and keep the rest",
      body: definition.omit({ topic: true, from: true }),
      responses: { 200: { description: "The queue.", schema: queueDescription } },
    },
    async ({ params, body, context, ...requester }) => context.json(await queues.change(params.queue, body, requester)),
  );

  api.route(
    {
      ...oneQueue,
      method: "get",
      operationId: "describeQueue",
      needs: NEEDS.seeQueue,
      summary: "Describe a queue, with its counts",
      responses: { 200: { description: "The queue.", schema: queueDescription } },
    },
    async ({ params, context, ...requester }) => context.json(await queues.describe(params.queue, requester)),
  );

  api.route(
    {
      ...oneQueue,
      method: "delete",
      operationId: "deleteQueue",
      needs: NEEDS.manageQueue,
      summary: "Delete a queue, and leave its topics",
      responses: { 204: { description: "The queue is gone." } },
    },
    async ({ params, context, ...requester }) => {
      await queues.delete(params.queue, requester);
      return context.body(null, 204);
    },
  );

  api.route(
    {
      ...redrives,
      method: "post",
      operationId: "redrive",
      needs: NEEDS.redrive,
      summary: "Send a queue's dead letters back to it, or one of them",
      query: z.strictObject({
        offset: numeral("Only the dead letter at this offset of the dead-letter topic.").optional(),
        partition: numeral("Of that dead letter. 0 by default.").optional(),
      }),
      responses: {
        200: {
          description: "Each dead letter is sent back once, however often this is called.",
          schema: z.object({
            redriven: z.int(),
            complete: z.boolean().describe("False if there are more, which follow without another call."),
          }),
        },
      },
    },
    async ({ params, query: { offset, partition }, context, ...requester }) => {
      if (offset === undefined && partition !== undefined) throw invalid("offset", "it is required with a partition.");
      const only = offset === undefined ? undefined : { partition: partition ?? 0, offset };
      return context.json(await queues.redrive(params.queue, requester, only));
    },
  );

  api.route(
    {
      ...redrives,
      method: "get",
      operationId: "describeRedriven",
      needs: NEEDS.seeQueue,
      summary: "Tell which of a queue's dead letters have been sent back",
      responses: { 200: { description: "By partition of the dead-letter topic.", schema: redrivenAnswer } },
    },
    async ({ params, context, ...requester }) =>
      context.json({ partitions: await queues.describeRedriven(params.queue, requester) }),
  );
}
