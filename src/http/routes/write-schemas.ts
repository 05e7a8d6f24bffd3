// What a produce request and a transaction have in common.
import { z } from "@hono/zod-openapi";
import { BucketlogError, invalid } from "../../base/errors.ts";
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

export const idempotencyHeader = z.object({
  "Idempotency-Key": z.string().min(1).max(MAX_IDEMPOTENCY_KEY_LENGTH).optional(),
});

export function idempotencyKeyOf(context: ApiContext): string | undefined {
  const key = context.req.header("idempotency-key");
  if (key === undefined || (key.length > 0 && key.length <= MAX_IDEMPOTENCY_KEY_LENGTH)) return key;
  throw invalid("Idempotency-Key", `it must be 1 to ${MAX_IDEMPOTENCY_KEY_LENGTH} characters long.`);
}
