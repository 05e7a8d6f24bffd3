import { z } from "@hono/zod-openapi";
import { invalid } from "../../base/errors.ts";
import type { Start } from "../../fetch/fetcher.ts";
import type { Api } from "../api.ts";
import { DEFAULT_FETCH_RECORDS, fetchLimits, MAX_FETCH_RECORDS, MAX_WAIT_MS } from "../limits.ts";
import { fromBase64 } from "../records-from-json.ts";
import { rangeOnWire } from "../offset-range.ts";
import { encoding, numeral, partitionParams, timestampNumeral } from "../request-schemas.ts";
import { fetchAnswer } from "../wire-schemas.ts";

/** The starting position, key filter and encoding, for a fetch and for a tail. */
export const selection = z.strictObject({
  offset: z
    .string()
    .regex(/^(?:earliest|latest|-?\d{1,16})$/, "it must be a whole number, earliest or latest.")
    .optional()
    .describe("An offset, earliest or latest."),
  timestamp: timestampNumeral("In place of offset: start at the first record from this time on.").optional(),
  key: z.string().optional().describe("Only records with this key. It is base64 with encoding=base64."),
  encoding,
});

export const topicId = z
  .string()
  .regex(/^[\da-f]{32}$/, "it must be a topic's id.")
  .optional()
  .describe("The id of the topic that the offset is from. If the topic has been recreated, the answer is 404.");

type Selection = z.output<typeof selection>;

export function startOf({ offset, timestamp }: Selection, fallback: Start): Start {
  if (timestamp !== undefined && offset !== undefined)
    throw invalid("timestamp", "give either it or offset, not both.");
  if (timestamp !== undefined) return { timestamp };
  if (offset === undefined) return fallback;
  return offset === "earliest" || offset === "latest" ? offset : Number(offset);
}

export function keyOf({ key, encoding }: Selection): Buffer | undefined {
  if (key === undefined) return undefined;
  // A "+" that was not escaped in the URL arrives as a space, which base64 has no other use for.
  return encoding === "base64" ? fromBase64(key.replaceAll(" ", "+"), "key") : Buffer.from(key);
}

export function fetchRoutes(api: Api): void {
  const { fetcher } = api.bucketlog;

  api.route(
    {
      method: "get",
      path: "/v1/topics/{topic}/partitions/{partition}/records",
      operationId: "fetch",
      needs: ["read", "topic"],
      summary: "Read records, from the earliest unless told otherwise",
      params: partitionParams,
      query: selection.extend({
        topicId,
        maxRecords: numeral(`${DEFAULT_FETCH_RECORDS} by default, and capped at ${MAX_FETCH_RECORDS}.`, 1).optional(),
        maxBytes: numeral("Of keys, values and headers. The first record is returned whatever its size.", 1).optional(),
        minBytes: numeral("Wait for this many bytes, rather than for one record.").optional(),
        waitMs: numeral(`How long to wait for records. 0 by default, and capped at ${MAX_WAIT_MS}.`).optional(),
      }),
      responses: {
        200: {
          description: "Some records, perhaps fewer than there are. Go on from nextOffset.",
          schema: fetchAnswer,
        },
      },
    },
    async ({ params: { topic, partition }, query, reservation, confirmAccess, context }) => {
      const request = {
        topic,
        topicId: query.topicId,
        partition,
        start: startOf(query, "earliest"),
        key: keyOf(query),
        ...fetchLimits(query),
        reservation,
      };
      const page = await api.withAbortSignal(context, (signal) => fetcher.fetch({ ...request, signal }));
      if (request.waitMs > 0) await confirmAccess();
      const answer = await api.answerRecords(query.encoding, reservation);
      const { records, ...rest } = await answer.fit(page);
      const recordsJson = records.map((record) => answer.json(topic, partition, record)).join();
      const body = `{"records":[${recordsJson}],${JSON.stringify(rest).slice(1)}`;
      return context.body(body, 200, { "content-type": "application/json" });
    },
  );

  api.route(
    {
      method: "get",
      path: "/v1/topics/{topic}/partitions/{partition}/offsets",
      operationId: "offsets",
      needs: ["any", "topic"],
      summary: "A partition's range of offsets, and the offset for a time",
      params: partitionParams,
      query: z.strictObject({ timestamp: timestampNumeral("Milliseconds since 1970.").optional() }),
      responses: {
        200: {
          description: "latest is the offset that the next record will get, or else the first of an open transaction.",
          schema: z.object({
            earliest: z.int(),
            latest: z.int(),
            endOffset: z
              .int()
              .optional()
              .describe("While a transaction is open, the offset that the next record will get."),
            offset: z.int().nullable().describe("Of the first record at or after the timestamp."),
          }),
        },
      },
    },
    async ({ params, query, context }) => {
      const { found, ...range } = await fetcher.offsets(params.topic, params.partition, query.timestamp);
      return context.json({ ...rangeOnWire(range), offset: found?.offset ?? null });
    },
  );
}
