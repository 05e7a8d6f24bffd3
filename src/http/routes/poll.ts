import { z } from "@hono/zod-openapi";
import { HOUR_MS } from "../../base/sizes.ts";
import { DEFAULT_SESSION_TIMEOUT_MS, type PollResult } from "../../groups/consumers.ts";
import { MAX_TIMESTAMP } from "../../records/record.ts";
import type { AnswerRecords } from "../answer-records.ts";
import type { Api } from "../api.ts";
import { nodeSideOf } from "../context.ts";
import { DEFAULT_FETCH_BYTES, DEFAULT_POLL_RECORDS, fetchLimits, MAX_FETCH_RECORDS } from "../limits.ts";
import { encoding, topicList, waitTime } from "../request-schemas.ts";
import { cursor, memberRoute, perPartition } from "./member-schemas.ts";
import { pollAnswer, topicPartition } from "../wire-schemas.ts";

const seekTarget = z.union(
  [z.int().min(0), z.enum(["earliest", "latest"]), z.strictObject({ timestamp: z.int().min(0).max(MAX_TIMESTAMP) })],
  {
    error: 'it must be an offset, "earliest", "latest" or {"timestamp":MS}.',
  },
);

const pollBody = z.strictObject({
  topics: topicList.optional().describe("Required without a cursor, which remembers them."),
  cursor: cursor.nullish().describe("From the last poll. Without one, the poll joins the group."),
  autoOffsetReset: z.enum(["earliest", "latest", "error"]).default("earliest"),
  autoCommit: z.boolean().default(false).describe("Commit the cursor that is sent."),
  waitMs: waitTime,
  maxRecords: z.int().min(1).default(DEFAULT_POLL_RECORDS).describe(`Capped at ${MAX_FETCH_RECORDS}.`),
  maxBytes: z.int().min(1).optional().describe(`${DEFAULT_FETCH_BYTES} by default.`),
  minBytes: z.int().min(0).optional().describe("Wait for this many bytes, rather than for one record."),
  sessionTimeoutMs: z
    .int()
    .min(100)
    .max(HOUR_MS)
    .optional()
    .describe(`${DEFAULT_SESSION_TIMEOUT_MS} at first, and then as it was.`),
  instanceId: z.string().min(1).max(255).optional().describe("A join replaces the member that has this id."),
  clientId: z.string().min(1).max(255).optional().describe("Shown when the group is described."),
  announce: z.boolean().optional().describe("Answer without records whenever the assignment changes."),
  seek: perPartition(topicPartition.extend({ to: seekTarget })).optional(),
  paused: perPartition(topicPartition).optional().describe("Read nothing from these in this poll."),
});

export function pollRoute(api: Api): void {
  const { consumers } = api.bucketlog;

  api.route(
    {
      ...memberRoute("poll"),
      summary: "Read records as a member of a group, joining it if there is no cursor",
      query: z.strictObject({ encoding }),
      body: pollBody,
      responses: { 200: { description: "Some records, and the cursor that follows them.", schema: pollAnswer } },
    },
    async ({ params: { group }, query, body, grants, arrivalMs, reservation, confirmAccess, context }) => {
      const answer = await api.answerRecords(query.encoding, reservation);
      const request = {
        ...body,
        ...fetchLimits(body),
        cursor: body.cursor ?? undefined,
        seeks: body.seek,
        client: {
          clientId: body.clientId,
          clientHost: nodeSideOf(context).incoming?.socket.remoteAddress ?? api.platform.addressOf?.(context),
        },
        hasRoomFor: answer.tryAdd,
        prepare: answer.prepare,
        reservation,
      };
      const result = await api.withAbortSignal(context, (signal) =>
        consumers.poll(group, { ...request, signal }, { grants, arrivalMs }),
      );
      let isSent = false;
      try {
        if (request.waitMs > 0) await confirmAccess();
        isSent = !context.req.raw.signal.aborted;
        return context.body(pollJson(result, answer), 200, { "content-type": "application/json" });
      } finally {
        // A new member that never gets its cursor would keep its partitions until its session timed out.
        const hasJoined = request.cursor === undefined || result.rejoined;
        if (hasJoined && !isSent) await consumers.leave(group, result.cursor).catch(() => undefined);
      }
    },
  );
}

function pollJson({ partitions, assignment, ...rest }: PollResult, answer: AnswerRecords): string {
  const records = partitions.flatMap(({ topic, partition, records }) =>
    records.map((record) => answer.json(topic, partition, record)),
  );
  const fields: Omit<z.output<typeof pollAnswer>, "records"> = {
    ...rest,
    assignment: assignment.map(({ topic, partition, epoch, offset, highWatermark }) => ({
      topic,
      partition,
      epoch,
      nextOffset: offset,
      highWatermark,
    })),
    revoking: assignment.filter(({ revoking }) => revoking).map(({ topic, partition }) => ({ topic, partition })),
  };
  return `{"records":[${records.join()}],${JSON.stringify(fields).slice(1)}`;
}
