import { z } from "@hono/zod-openapi";
import { NEEDS } from "../../auth/required-permissions.ts";
import { unlessEmpty } from "../../base/collections.ts";
import { sum } from "../../base/sizes.ts";
import { TransactionAdmin } from "../../transactions/admin.ts";
import { type AtomicWrite, MAX_WRITES, withinWrite } from "../../transactions/atomic-request.ts";
import { AtomicWrites } from "../../transactions/atomic-writes.ts";
import { checkReadable } from "../answer-records.ts";
import type { Api } from "../api.ts";
import { MAX_TRANSACTIONS_LISTED } from "../limits.ts";
import { toNewRecord } from "../records-from-json.ts";
import { encoding, numeral } from "../request-schemas.ts";
import { topicName, transactionDescription, writeResult } from "../wire-schemas.ts";
import { cursor } from "./member-schemas.ts";
import {
  checkRecordCount,
  expectedOffset,
  idempotencyHeader,
  idempotencyKeyOf,
  partitioner,
  messageType,
  recordList,
  SCHEMA_ID,
  schemaChoiceOf,
  subjectChoice,
} from "./write-schemas.ts";

function limitRecords(writes: unknown): unknown {
  const countIn = (write: { records?: unknown } | null): number =>
    Array.isArray(write?.records) ? write.records.length : 0;
  if (Array.isArray(writes)) checkRecordCount(sum(writes as Parameters<typeof countIn>[0][], countIn), "writes");
  return writes;
}

const choiceOfSchema = {
  encoding: encoding.unwrap().optional().describe("In place of the query's, for this write."),
  schemaId: z.int().min(1).optional().describe(SCHEMA_ID),
  subject: subjectChoice,
  messageType,
};

const transactionBody = z.strictObject({
  writes: z
    .preprocess(
      limitRecords,
      z
        .array(z.strictObject({ topic: topicName, records: recordList, expectedOffset, ...choiceOfSchema }))
        .max(MAX_WRITES),
    )
    .describe("It may be empty if there is a commit."),
  commit: z
    .strictObject({ group: z.string(), cursor })
    .optional()
    .describe("Commits all that was delivered up to the cursor."),
});

export function transactionRoutes(api: Api): void {
  const atomicWrites = new AtomicWrites(api.bucketlog.transactions);
  const admin = new TransactionAdmin(api.bucketlog.transactions);

  api.route(
    {
      method: "post",
      path: "/v1/transactions",
      operationId: "transact",
      needs: "a key",
      summary: "Write to several topics and commit a group's position, all or nothing",
      query: z.strictObject({ encoding, partitioner }),
      headers: idempotencyHeader,
      body: transactionBody,
      carriesRecords: true,
      responses: {
        200: { description: "All of it is committed.", schema: z.object({ writes: z.array(writeResult) }) },
      },
    },
    async ({ query, body, bodyBytes, context, ...requester }) => {
      const writes = body.writes.map(({ topic, expectedOffset, ...write }, writeIndex): AtomicWrite => {
        try {
          const own = write.encoding ?? query.encoding;
          const records = write.records.map((record, index) => toNewRecord(record, index, own));
          checkReadable(records, api.platform.maxRecordsJsonBytes);
          const mayCreateTopic = requester.grants.allow(...NEEDS.createTopic, topic);
          const sourceBytes = bodyBytes / body.writes.length;
          return {
            topic,
            records,
            expectedOffset,
            partitioner: query.partitioner,
            schema: schemaChoiceOf(own, write),
            mayCreateTopic,
            sourceBytes: Math.ceil(sourceBytes),
          };
        } catch (error) {
          throw withinWrite(error, writeIndex, topic);
        }
      });
      const request = { writes, commit: body.commit, idempotencyKey: idempotencyKeyOf(context) };
      return context.json({ writes: await atomicWrites.write(request, requester) });
    },
  );

  api.route(
    {
      method: "get",
      path: "/v1/transactions",
      operationId: "listTransactions",
      needs: "a key",
      summary: "List the open transactions, oldest first",
      responses: {
        200: {
          description: `The oldest ${MAX_TRANSACTIONS_LISTED} of those whose transactional ids the caller has a permission on.`,
          schema: z.object({
            transactions: z.array(transactionDescription),
            damaged: z.array(z.string()).optional().describe("The transactional ids that cannot be read."),
            isComplete: z.boolean().describe("False if there are more."),
          }),
        },
      },
    },
    async ({ context, ...requester }) => {
      const { transactions, damaged, isComplete } = await admin.listOpen(requester);
      return context.json({
        transactions: transactions.slice(0, MAX_TRANSACTIONS_LISTED),
        damaged: unlessEmpty(damaged),
        isComplete: isComplete && transactions.length <= MAX_TRANSACTIONS_LISTED,
      });
    },
  );

  api.route(
    {
      method: "delete",
      path: "/v1/transactions/{transaction}",
      operationId: "abortTransaction",
      needs: NEEDS.abortTransaction,
      summary: "Abort an open transaction",
      params: z.strictObject({
        transaction: z.string().describe("Its transactional id.").openapi({ example: "payments-1" }),
      }),
      query: z.strictObject({
        serial: numeral("Abort only this one. It is required for a transaction over HTTP.", 1).optional(),
      }),
      responses: {
        200: {
          description: "It has ended. One that had already been decided keeps that decision.",
          schema: z.object({ outcome: z.enum(["aborted", "committed"]) }),
        },
      },
    },
    async ({ params, query, context, ...requester }) =>
      context.json({ outcome: await admin.abort(params.transaction, query.serial, requester) }),
  );
}
