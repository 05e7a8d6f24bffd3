import { z } from "@hono/zod-openapi";
import { NEEDS } from "../../auth/required-permissions.ts";
import type { Settlement } from "../../queues/commands.ts";
import { MAX_DELAY_MS } from "../../records/delivery-headers.ts";
import type { Api } from "../api.ts";
import { DEFAULT_FETCH_BYTES, DEFAULT_MESSAGES, fetchLimits, MAX_MESSAGES } from "../limits.ts";
import { encoding, queueParams, visibilityTimeout, waitTime } from "../request-schemas.ts";
import { receiveAnswer } from "../wire-schemas.ts";

const MAX_REASON_LENGTH = 256;

const receiveBody = z.strictObject({
  maxMessages: z.int().min(1).default(DEFAULT_MESSAGES).describe(`Capped at ${MAX_MESSAGES}.`),
  maxBytes: z.int().min(1).optional().describe(`${DEFAULT_FETCH_BYTES} by default. One message always fits.`),
  waitMs: waitTime,
  visibilityTimeoutMs: visibilityTimeout.describe("Overrides the queue's timeout, for these messages."),
});

const SETTLEMENTS = {
  ack: { summary: "Acknowledge messages, which are then never delivered again", fields: {} },
  release: {
    summary: "Release messages for another attempt",
    fields: {
      delayMs: z.int().min(0).max(MAX_DELAY_MS).optional().describe("The queue's backoff by default. 0 is at once."),
    },
  },
  extend: {
    summary: "Extend the visibility timeout of messages in flight",
    fields: { visibilityTimeoutMs: visibilityTimeout.describe("Counted from now. The queue's by default.") },
  },
  reject: {
    summary: "Send messages to the dead-letter topic, with no further attempt",
    fields: {
      reason: z.string().max(MAX_REASON_LENGTH).optional().describe("Goes into a header of each dead letter."),
    },
  },
};

export function messageRoutes(api: Api): void {
  const { messages } = api.bucketlog;
  const route = (action: string) => ({
    method: "post" as const,
    path: `/v1/queues/{queue}/${action}`,
    operationId: action,
    needs: NEEDS.workOnQueue,
    params: queueParams,
  });

  api.route(
    {
      ...route("receive"),
      summary: "Receive messages, which stay in flight for the visibility timeout",
      query: z.strictObject({ encoding }),
      body: receiveBody,
      responses: {
        200: {
          description: "Highest priority first.",
          schema: receiveAnswer,
        },
      },
    },
    async ({ params: { queue }, query, body, grants, arrivalMs, reservation, confirmAccess, context }) => {
      const answer = await api.answerRecords(query.encoding, reservation);
      const { maxBytes, waitMs } = fetchLimits(body);
      const request = {
        ...body,
        maxMessages: Math.min(body.maxMessages, MAX_MESSAGES),
        maxBytes,
        waitMs,
        hasRoomFor: answer.tryAdd,
        prepare: answer.prepare,
        reservation,
      };
      const { messages: received, incomplete } = await api.withAbortSignal(context, (signal) =>
        messages.receive(queue, { ...request, signal }, { grants, arrivalMs }),
      );
      let isSent = false;
      try {
        if (waitMs > 0) await confirmAccess();
        const json = received.map(
          ({ topic, partition, record, receipt, attempt, visibilityTimeoutMs }) =>
            `${answer.json(topic, partition, record).slice(0, -1)},${JSON.stringify({ receipt, attempt, visibilityTimeoutMs }).slice(1)}`,
        );
        isSent = !context.req.raw.signal.aborted;
        return context.body(`{"messages":[${json.join()}]${incomplete ? ',"incomplete":true' : ""}}`, 200, {
          "content-type": "application/json",
        });
      } finally {
        // Return messages that were never sent. If this fails too, they reappear after their visibility timeout.
        const receipts = received.map(({ receipt }) => receipt);
        if (!isSent && received.length > 0)
          await messages.settle(queue, receipts, { action: "return" }).catch(() => undefined);
      }
    },
  );

  for (const [action, { summary, fields }] of Object.entries(SETTLEMENTS)) {
    api.route(
      {
        ...route(action),
        summary,
        body: z.strictObject({ receipts: z.array(z.string()).min(1).max(MAX_MESSAGES), ...fields }),
        responses: {
          200: {
            description: "Every receipt took effect. Otherwise receipt_stale lists those that did not.",
            schema: z.object({}),
          },
        },
      },
      async ({ params, body: { receipts, ...rest }, context, ...requester }) => {
        await messages.settle(params.queue, receipts, { ...rest, action } as Settlement, requester);
        return context.json({});
      },
    );
  }
}
