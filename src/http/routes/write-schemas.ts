// What a produce request and a transaction have in common.
import { z } from "@hono/zod-openapi";
import { BucketlogError, invalid } from "../../base/errors.ts";
import type { SchemaChoice } from "../../produce/request.ts";
import { type Encoding, usesSchemas } from "../request-schemas.ts";
import type { ApiContext } from "../context.ts";
import { MAX_IDEMPOTENCY_KEY_LENGTH, MAX_RECORDS_PER_PRODUCE } from "../limits.ts";
import { newRecord } from "../records-from-json.ts";

/** Call it before each record is validated, so that a request with too many records is refused quickly. */
export function checkRecordCount(count: number, field: string): void {
  if (count <= MAX_RECORDS_PER_PRODUCE) return;
  const what = field === "records" ? "there are more than" : "together they have more records than";
  const detail = `${field}: ${what} ${MAX_RECORDS_PER_PRODUCE}. Split them into several requests.`;
  throw new BucketlogError("too_large", detail, { fields: { field } });
}

export const recordList = z.preprocess((records) => {
  if (Array.isArray(records)) checkRecordCount(records.length, "records");
  return records;
}, z.array(newRecord).min(1).max(MAX_RECORDS_PER_PRODUCE));

export const expectedOffset = z.int().min(0).optional().describe("Append only if the partition ends here.");
export const partitioner = z.enum(["sticky", "round-robin"]).default("sticky").describe("For keyless records.");

export const subjectChoice = z
  .string()
  .optional()
  .describe("With encoding=schema: use this subject's latest version. It is TOPIC-value by default.");
export const messageType = z
  .string()
  .optional()
  .describe("With encoding=schema: a Protobuf message, if not the first.");
export const SCHEMA_ID = "With encoding=schema: use this version of the topic's subjects, and not the latest.";

export function schemaChoiceOf(
  encoding: Encoding,
  given: { schemaId?: number; subject?: string; messageType?: string },
): SchemaChoice | undefined {
  const choice = { id: given.schemaId, subject: given.subject, messageType: given.messageType };
  if (choice.id !== undefined && choice.subject !== undefined) throw invalid("subject", "give either it or schemaId.");
  if (usesSchemas(encoding)) return choice;
  if (Object.values(choice).every((one) => one === undefined)) return undefined;
  throw invalid("encoding", "it must be schema, since a schema is chosen.");
}

export const idempotencyHeader = z.object({
  "Idempotency-Key": z.string().min(1).max(MAX_IDEMPOTENCY_KEY_LENGTH).optional(),
});

export function idempotencyKeyOf(context: ApiContext): string | undefined {
  const key = context.req.header("idempotency-key");
  if (key === undefined || (key.length > 0 && key.length <= MAX_IDEMPOTENCY_KEY_LENGTH)) return key;
  throw invalid("Idempotency-Key", `it must be 1 to ${MAX_IDEMPOTENCY_KEY_LENGTH} characters long.`);
}
