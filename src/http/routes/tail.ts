import { z } from "@hono/zod-openapi";
import { invalid } from "../../base/errors.ts";
import { SECOND_MS } from "../../base/sizes.ts";
import type { FetchRequest } from "../../fetch/fetcher.ts";
import type { Api } from "../api.ts";
import { nodeSideOf } from "../context.ts";
import { EVENT_STREAM_HEADERS, EventStream } from "../event-stream.ts";
import { DEFAULT_FETCH_BYTES, DEFAULT_FETCH_RECORDS } from "../limits.ts";
import { partitionParams } from "../request-schemas.ts";
import { keyOf, selection, startOf, topicId } from "./fetch.ts";

/** Proxies close a stream that stays silent for long. */
const KEEP_ALIVE_MS = 15 * SECOND_MS;
/** On a platform that ends the stream with each response, this tells a browser to reconnect at once. */
const RECONNECT_MS = 50;

export function tailRoute(api: Api): void {
  const { fetcher } = api.bucketlog;

  api.route(
    {
      method: "get",
      path: "/v1/topics/{topic}/partitions/{partition}/tail",
      operationId: "tail",
      needs: ["read", "topic"],
      summary: "Follow a partition as server-sent events, from the latest unless told otherwise",
      params: partitionParams,
      query: selection.extend({ topicId }),
      headers: z.object({
        "Last-Event-ID": z.string().optional().describe("Resume after this event or offset."),
      }),
      responses: {
        200: {
          description:
            "A message for each record, whose id is its offset, @, and the id of its topic. The last event is named end or problem.",
          type: "text/event-stream",
          schema: z.string(),
        },
      },
    },
    async ({ params: { topic, partition }, query, reservation, confirmAccess, context }) => {
      const limits = { maxRecords: DEFAULT_FETCH_RECORDS, maxBytes: DEFAULT_FETCH_BYTES, minBytes: 1 };
      const request = { topic, partition, key: keyOf(query), reservation, ...limits };
      let from: Pick<FetchRequest, "start" | "topicId"> = resumePoint(context.req.header("last-event-id")) ?? {
        start: startOf(query, "latest"),
      };
      from.topicId ??= query.topicId;
      // Emptied on each send, so that a waiting tail keeps no records in memory.
      const unsent: Buffer[] = [];

      /** Reads the next page into `unsent`, and says whether it has any record. */
      const read = async (waitMs: number, signal: AbortSignal): Promise<boolean> => {
        const answer = await api.answerRecords(query.encoding, reservation);
        const {
          records,
          nextOffset,
          topicId: id,
        } = await answer.fit(await fetcher.fetch({ ...request, ...from, waitMs, signal }));
        from = { start: nextOffset, topicId: id };
        const events = records.map((record) =>
          event(`id: ${record.offset}@${id}`, answer.json(topic, partition, record)),
        );
        // An event with only an id moves the client's position, so it resumes here even if it got no record.
        if (records.at(-1)?.offset !== nextOffset - 1) events.push(`id: ${nextOffset - 1}@${id}\n\n`);
        unsent.push(Buffer.from(events.join("")));
        return records.length > 0;
      };
      // Read once before the stream opens, so that a bad request gets an error status.
      const beginsWithRecords = await api.withAbortSignal(context, (signal) => read(0, signal));

      // Hono answers HEAD through this handler, and never reads or cancels the stream.
      if (context.req.method === "HEAD") return context.body(null, 200, { "content-type": "text/event-stream" });
      const stream = new EventStream(() => nodeSideOf(context).incoming?.socket.destroy());
      const follow = async (signal: AbortSignal): Promise<void> => {
        try {
          const { buffersAnswers } = api.platform;
          if (buffersAnswers) unsent.unshift(Buffer.from(`retry: ${RECONNECT_MS}\n\n`));
          for (let hasRecords = beginsWithRecords; ; hasRecords = true) {
            await reservation.send(unsent.splice(0), stream);
            if (signal.aborted || !stream.isOpen || (buffersAnswers && hasRecords)) break;
            await read(KEEP_ALIVE_MS, signal);
            await confirmAccess();
          }
          await reservation.send([Buffer.from(event("event: end", "{}"))], stream);
        } catch (error) {
          const problem = JSON.stringify(api.problemOf(error, context));
          await reservation.send([Buffer.from(event("event: problem", problem))], stream);
        }
      };
      void api.withAbortSignal(context, follow).finally(() => stream.end());
      return context.body(stream.body, 200, EVENT_STREAM_HEADERS);
    },
  );
}

/** Line breaks can only be white space within a JSON value, and each must begin a new data line. */
function event(firstLine: string, json: string): string {
  return `${firstLine}\ndata: ${json.replaceAll(/\r\n?|\n/g, "\ndata: ")}\n\n`;
}

/** The topic's id stops a client that reconnects from resuming at its old offset in a recreated topic. */
function resumePoint(lastEventId: string | undefined): { start: number; topicId?: string } | undefined {
  if (!lastEventId) return undefined;
  const [, offset, topicId] = /^(-1|\d{1,16})(?:@([\da-f]{32}))?$/.exec(lastEventId) ?? [];
  if (offset !== undefined) return { start: Number(offset) + 1, topicId };
  throw invalid("Last-Event-ID", "it must be the id of an event from this route, or an offset.");
}
