import { z } from "@hono/zod-openapi";
import { invalid } from "../../base/errors.ts";
import type { Criteria, SearchPlace } from "../../fetch/searcher.ts";
import type { Api } from "../api.ts";
import { DEFAULT_FETCH_RECORDS, DEFAULT_SEARCH_RECORDS } from "../limits.ts";
import { numeral, topicParams } from "../request-schemas.ts";
import { keyOf, selection, startOf } from "./fetch.ts";
import { searchAnswer } from "../wire-schemas.ts";

const MAX_TERM_LENGTH = 1000;
const CURSOR = /^([\da-f]{32})\.(\d{1,5})(?:\.(\d{1,15})\.(\d{1,15}))?$/;

const term = (description: string) => z.string().min(1).max(MAX_TERM_LENGTH).optional().describe(description);

const searchQuery = selection.extend({
  header: term("Only records with this header: NAME, or NAME=VALUE."),
  headerName: term("Only records with a header of this name, which may contain =. Not with header."),
  headerValue: z.string().max(MAX_TERM_LENGTH).optional().describe("That header's whole value."),
  text: term("Only records with this in their key, value or headers, in any case."),
  partition: numeral("Only this partition.").optional(),
  cursor: z.string().optional().describe("From the last answer. Send the other parameters again with it."),
  maxRecords: numeral(`${DEFAULT_SEARCH_RECORDS} by default, and capped at ${DEFAULT_FETCH_RECORDS}.`, 1).optional(),
});

export function searchRoute(api: Api): void {
  api.route(
    {
      method: "get",
      path: "/v1/topics/{topic}/search",
      operationId: "search",
      needs: ["read", "topic"],
      summary: "Find records by key, header or text, one partition after another",
      params: topicParams,
      query: searchQuery,
      responses: {
        200: {
          description: "The matches in one part of the topic, perhaps none. Continue while there is a cursor.",
          schema: searchAnswer,
        },
      },
    },
    async ({ params: { topic }, query, reservation, context }) => {
      const answer = await api.answerRecords(query.encoding, reservation);
      const { found, next, scanned, remaining } = await api.withAbortSignal(context, (signal) =>
        api.bucketlog.searcher.search({
          topic,
          partition: query.partition,
          start: startOf(query, "earliest"),
          key: keyOf(query),
          header: headerOf(query),
          text: query.text,
          after: placeOf(query.cursor),
          maxRecords: Math.min(query.maxRecords ?? DEFAULT_SEARCH_RECORDS, DEFAULT_FETCH_RECORDS),
          hasRoomFor: answer.tryAdd,
          prepare: answer.prepare,
          textOf: answer.textOf,
          reservation,
          signal,
        }),
      );
      const records = found.map(({ partition, record }) => answer.json(topic, partition, record)).join();
      const rest = JSON.stringify({ cursor: next ? cursorOf(next) : null, scanned, remaining });
      return context.body(`{"records":[${records}],${rest.slice(1)}`, 200, { "content-type": "application/json" });
    },
  );
}

function headerOf({ header: text, headerName, headerValue }: z.output<typeof searchQuery>): Criteria["header"] {
  if (headerName !== undefined && text !== undefined) throw invalid("headerName", "it cannot be given with header.");
  if (headerName !== undefined)
    return { key: Buffer.from(headerName), value: headerValue === undefined ? undefined : Buffer.from(headerValue) };
  if (headerValue !== undefined) throw invalid("headerName", "it is required with headerValue.");
  if (text === undefined) return undefined;
  const [name = "", ...rest] = text.split("=");
  return { key: Buffer.from(name), value: rest.length > 0 ? Buffer.from(rest.join("=")) : undefined };
}

function cursorOf({ topicId, partition, range }: SearchPlace): string {
  return [topicId, partition, ...(range ? [range.offset, range.end] : [])].join(".");
}

function placeOf(cursor: string | undefined): SearchPlace | undefined {
  if (cursor === undefined) return undefined;
  const [, topicId, partition, offset, end] = CURSOR.exec(cursor) ?? [];
  if (topicId === undefined) throw invalid("cursor", "it must be one that a search gave.");
  const range = offset === undefined ? undefined : { offset: Number(offset), end: Number(end) };
  return { topicId, partition: Number(partition), range };
}
