import { z } from "@hono/zod-openapi";
import { NEEDS } from "../../auth/required-permissions.ts";
import { invalid } from "../../base/errors.ts";
import { looksIssued, newProducerId } from "../../lane/producer-ids.ts";
import type { ProduceRequest } from "../../produce/request.ts";
import { checkReadable } from "../answer-records.ts";
import type { Api } from "../api.ts";
import { newRecord, toNewRecord } from "../records-from-json.ts";
import { encoding, numeral, topicParams } from "../request-schemas.ts";
import { placement } from "../wire-schemas.ts";
import {
  expectedOffset,
  idempotencyHeader,
  idempotencyKeyOf,
  messageType,
  partitioner,
  recordList,
  SCHEMA_ID,
  schemaChoiceOf,
  subjectChoice,
} from "./write-schemas.ts";

const produceBody = z.strictObject({
  records: recordList,
  expectedOffset,
  producer: z
    .strictObject({
      id: z.int().min(0).refine(looksIssued, "it is not an id that POST /v1/producers gave."),
      epoch: z.int().min(0).max(32_767).default(0),
      sequences: z
        .record(
          z.string().regex(/^(?:0|[1-9]\d{0,8})$/),
          z
            .int()
            .min(0)
            .max(2 ** 31 - 1),
          {
            error: (issue) => (issue.code === "invalid_key" ? "the name must be a partition's number." : undefined),
          },
        )
        .describe("For each partition, the sequence number of its first record here."),
    })
    .optional(),
});

const produceQuery = z.strictObject({
  acks: z.enum(["0", "1", "all", "-1"]).default("all").describe("Only 0 does not wait for the commit."),
  encoding,
  partitioner,
  schemaId: numeral(SCHEMA_ID, 1).optional(),
  subject: subjectChoice,
  messageType,
});

export function produceRoutes(api: Api): void {
  const { producer } = api.bucketlog;

  api.route(
    {
      method: "post",
      path: "/v1/topics/{topic}/records",
      operationId: "produce",
      needs: ["write", "topic"],
      summary: "Append records",
      params: topicParams,
      query: produceQuery,
      headers: idempotencyHeader,
      body: produceBody,
      record: newRecord,
      responses: {
        200: {
          description: "Every record is stored. The results are in the order sent.",
          schema: z.object({ results: z.array(placement) }),
        },
        202: { description: "With acks=0: the request is valid, and will be committed.", schema: z.object({}) },
      },
    },
    async ({ params, query, body, bodyBytes, grants, context }) => {
      const sequences = Object.entries(body.producer?.sequences ?? {});
      const request: ProduceRequest = {
        topic: params.topic,
        records: body.records.map((record, index) => toNewRecord(record, index, query.encoding)),
        partitioner: query.partitioner,
        schema: schemaChoiceOf(query.encoding, query),
        idempotencyKey: idempotencyKeyOf(context),
        expectedOffset: body.expectedOffset,
        producer: body.producer && {
          ...body.producer,
          sequences: new Map(sequences.map(([partition, sequence]) => [Number(partition), sequence])),
        },
        sourceBytes: bodyBytes,
        mayCreateTopic: grants.allow(...NEEDS.createTopic, params.topic),
      };
      checkReadable(request.records, api.platform.maxRecordsJsonBytes);
      if (query.acks !== "0") return context.json({ results: await producer.produce(request) });
      if (request.expectedOffset !== undefined) {
        throw invalid("expectedOffset", "with acks=0 you would never learn of a conflict. Leave out one or the other.");
      }
      await (api.platform.freezesWhenIdle ? producer.produce(request) : producer.accept(request));
      return context.json({}, 202);
    },
  );

  api.route(
    {
      method: "post",
      path: "/v1/producers",
      operationId: "createProducer",
      needs: ["write", "topic"],
      summary: "Get an id for an idempotent producer",
      responses: {
        201: { description: "An id that is never reused.", schema: z.object({ id: z.int(), epoch: z.int() }) },
      },
    },
    async ({ context }) => context.json({ id: await newProducerId(api.bucketlog.context.metadata), epoch: 0 }, 201),
  );
}
