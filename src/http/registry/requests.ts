// Reading the parts of a request to the schema registry. Clients send fields and parameters that have no use here.
import { z } from "@hono/zod-openapi";
import { hasCode, invalid } from "../../base/errors.ts";
import { quote } from "../../base/text.ts";
import { invalidSchema, RegistryError } from "../../schemas/errors.ts";
import { SCHEMA_TYPES } from "../../schemas/format.ts";
import type { VersionChoice } from "../../schemas/registry-reader.ts";
import type { Registration } from "../../schemas/registry.ts";
import { MAX_DEPENDENCIES, MAX_SCHEMA_ID } from "../../schemas/schema-store.ts";
import { type Scope, WHOLE_REGISTRY } from "../../schemas/subjects.ts";
import type { ApiContext } from "../context.ts";
import { validate } from "../validate.ts";

const anyObject = z.record(z.string(), z.unknown()).nullish();
const upToMax = z.int().max(MAX_SCHEMA_ID).nullish();
const registration = z.object({
  schema: z.string().min(1),
  schemaType: z.enum([...SCHEMA_TYPES, ""]).nullish(),
  references: z
    .array(z.object({ name: z.string().max(1000), subject: z.string(), version: z.int() }))
    .max(MAX_DEPENDENCIES)
    .nullish(),
  metadata: anyObject,
  ruleSet: anyObject,
  id: upToMax,
  version: upToMax,
  guid: z
    .string()
    .regex(/^(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})?$/i, "it must be a UUID.")
    .nullish(),
});

/** Clients say "none" with null, an empty value, 0 or -1. */
export function registrationIn(body: unknown): Registration {
  try {
    const { schema, schemaType, references, metadata, ruleSet, id, version, guid } = validate(
      registration,
      body,
      "body",
    );
    const positive = (number: number | null | undefined): number | undefined =>
      number && number > 0 ? number : undefined;
    return {
      schema,
      schemaType: SCHEMA_TYPES.find((type) => type === schemaType) ?? "AVRO",
      references: references ?? [],
      metadata: withoutNulls(metadata),
      ruleSet: withoutNulls(ruleSet),
      id: positive(id),
      version: positive(version),
      guid: guid ? guid.toLowerCase() : undefined,
    };
  } catch (error) {
    throw hasCode(error, "invalid_request") ? invalidSchema(error.message) : error;
  }
}

function withoutNulls(fields: Record<string, unknown> | null | undefined): object | undefined {
  const given = Object.entries(fields ?? {}).filter(([, value]) => value !== null);
  return given.length > 0 ? Object.fromEntries(given.sort(([left], [right]) => (left < right ? -1 : 1))) : undefined;
}

export function subjectIn(context: ApiContext): string {
  return context.req.param("subject") ?? "";
}

export function scopeIn(context: ApiContext): Scope {
  return context.req.param("subject") ?? WHOLE_REGISTRY;
}

export function versionIn(context: ApiContext): VersionChoice {
  const text = context.req.param("version") ?? "";
  if (text === "latest" || text === "-1") return "latest";
  if (/^[1-9]\d{0,9}$/.test(text)) return Number(text);
  throw new RegistryError("invalidVersion", `${quote(text)} is not a version. Give a number from 1, or "latest".`);
}

export function idIn(context: ApiContext): number {
  const text = context.req.param("id") ?? "";
  if (/^\d{1,10}$/.test(text)) return Number(text);
  throw new RegistryError("schemaNotFound", `Schema ${quote(text)} not found: an id is a number.`);
}

/** Python's client spells it True. */
export function isSet(context: ApiContext, flag: string): boolean {
  return context.req.query(flag)?.toLowerCase() === "true";
}

/** The part of a list that `offset` and `limit` ask for. A negative limit is none. */
export function pageIn(context: ApiContext): { start: number; end: number } {
  const [offset = 0, limit = -1] = ["offset", "limit"].map((name) => {
    const text = context.req.query(name);
    if (text !== undefined && !/^-?\d{1,10}$/.test(text)) throw invalid(name, "it must be a whole number.");
    return text === undefined ? undefined : Number(text);
  });
  const start = Math.max(0, offset);
  return { start, end: limit < 0 ? Infinity : start + limit };
}
