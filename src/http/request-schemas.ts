import { z } from "@hono/zod-openapi";
import { QUEUE_RANGES } from "../queues/settings.ts";
import { MAX_TIMESTAMP } from "../records/record.ts";
import type { ConfigChanges } from "../topics/settings.ts";
import { MAX_TOPICS_PER_MEMBER, MAX_WAIT_MS } from "./limits.ts";
import { topicName } from "./wire-schemas.ts";

/** A whole number in a path or a query. `Number` alone would take "", "0x10" and "1e3". */
export function numeral(description: string, min = 0, max = Number.MAX_SAFE_INTEGER) {
  const toNumber = (text: unknown): unknown => (typeof text === "string" && /^-?\d+$/.test(text) ? Number(text) : text);
  const wrongType = (issue: z.core.$ZodRawIssue): string | undefined =>
    issue.code === "invalid_type" ? "it must be a whole number." : undefined;
  return z.preprocess(toNumber, z.int({ error: wrongType }).min(min).max(max)).describe(description);
}

export const topicParams = z.strictObject({ topic: topicName });
export const partitionParams = z.strictObject({ topic: topicName, partition: numeral("The partition, from 0.") });

export const groupParams = z.strictObject({ group: z.string().openapi({ example: "billing" }) });
export const topicList = z.array(topicName).min(1).max(MAX_TOPICS_PER_MEMBER);
export const timestampNumeral = (description: string) => numeral(description, 0, MAX_TIMESTAMP);

export const encoding = z
  .enum(["text", "json", "base64", "schema", "schema-text"])
  .default("text")
  .describe(
    "How keys and values are written in JSON. With schema, a value is JSON that is stored in the registry's wire format. " +
      "With schema-text that JSON is inside a string, so that a parser which rounds long numbers does not see them.",
  );

export type Encoding = z.output<typeof encoding>;

export function usesSchemas(given: Encoding): given is "schema" | "schema-text" {
  return given.startsWith("schema");
}

const settingValue = z.union([z.string(), z.number(), z.boolean(), z.null()], {
  error: "it must be a string, a number, true, false or null.",
});

export const configChanges = z
  .record(z.string(), settingValue)
  .describe("Settings by Kafka's names. Null restores a default.");

/** Java's largest long arrives as the nearest double, which `String` would print as a larger number. */
export function toChanges(config: z.output<typeof configChanges> = {}): ConfigChanges {
  const asText = (value: string | number | boolean): string =>
    value === 2 ** 63 ? "9223372036854775807" : String(value);
  return Object.fromEntries(
    Object.entries(config).map(([name, value]) => [name, value === null ? null : asText(value)]),
  );
}

export const queueParams = z.strictObject({
  queue: z.string().openapi({ pattern: "^[a-zA-Z0-9._-]{1,240}$", example: "jobs" }),
});
export const queueSetting = (name: keyof typeof QUEUE_RANGES) =>
  z.int().min(QUEUE_RANGES[name].min).max(QUEUE_RANGES[name].max).optional();
export const visibilityTimeout = queueSetting("visibilityTimeoutMs");

const anyName = z.string().min(1).max(255);
export const nameLike = (pattern: RegExp) => z.string().regex(pattern, 'it must be the "next" of an earlier page.');

export const pageQuery = (plural: string, max: number, after = anyName) =>
  z.strictObject({
    after: after.optional(),
    limit: numeral(`The most ${plural} to return.`, 1, max).optional(),
  });

const damagedNames = z
  .array(z.string())
  .optional()
  .describe("The names that this page leaves out because they, or a queue's records, are damaged.");

/** The responses of a route that lists things a page at a time. */
export const pageOf = (plural: string, item: z.ZodType, what = plural) => ({
  200: {
    description: `A page of ${what}. If there are more, pass next as after.`,
    schema: z.object({ [plural]: z.array(item), damaged: damagedNames, next: z.string().optional() }),
  },
});

/** The headers of a response that may hold a secret. */
export const NO_STORE = { "cache-control": "no-store" };

export const waitTime = z.int().min(0).optional().describe(`0 by default, and capped at ${MAX_WAIT_MS}.`);
