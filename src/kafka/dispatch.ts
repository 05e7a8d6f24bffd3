import { Grants } from "../auth/permissions.ts";
import { LISTING_BYTES } from "../base/answer-budget.ts";
import { BucketlogError } from "../base/errors.ts";
import type { Call } from "./define-api.ts";
import { answerUnknownVersion, apiVersions } from "./apis/api-versions.ts";
import { APIS } from "./apis/index.ts";
import { FrameReader, FrameWriter, MalformedFrame } from "./codec/bytes.ts";
import { maybeString } from "./codec/types.ts";

const BY_KEY = new Map(APIS.map((api) => [api.key, api]));
const NO_GRANTS = new Grants([]);
/** These APIs' responses grow with what they list, so they reserve memory before they begin. */
const LISTINGS = /^(?:Metadata|ListGroups|ListTransactions|ListConfigResources|OffsetFetch|DeleteAcls|\w*Describe)/;

export type Caller = Omit<Call, "version" | "clientId" | "grants" | "apis">;

/** Handles one request frame, and returns its response if it has one. Any thrown error closes the connection. */
export async function dispatch(frame: Buffer, caller: Caller, onGrants: () => void): Promise<Buffer[] | undefined> {
  const { login } = caller;
  if (login.expectsBareToken) return [await login.step(frame)];

  const reader = new FrameReader(frame);
  const [key, version, correlationId] = [reader.int(2), reader.int(2), reader.int(4)];
  const writer = new FrameWriter();
  writer.int(4, correlationId);
  const api = BY_KEY.get(key);
  if (!api || version < api.versions[0] || version > api.versions[1]) {
    if (api !== apiVersions) throw new MalformedFrame(`version ${version} of API ${key} is not supported`);
    answerUnknownVersion(writer);
    return writer.finish();
  }

  const grants = await login.grants({ mayHaveExpired: api.isPublic });
  if (grants) onGrants();
  else if (!api.isPublic)
    throw new BucketlogError("unauthenticated", `it sent ${api.name} without a key. Set up SASL in the client.`);

  const clientId = maybeString.read(reader) ?? "";
  const dialect = { version, flexible: version >= api.flexibleFrom };
  Object.assign(reader, dialect).skipTags();
  Object.assign(writer, dialect);
  // ApiVersions never has tags in its response header, since a client reads it before it knows the versions.
  if (api !== apiVersions) writer.noTags();
  const handle = api.decode(reader);
  const startedMs = performance.now();
  if (LISTINGS.test(api.name)) await caller.reservation.acquire(LISTING_BYTES, caller.signal);
  const isAnswered = await handle({ version, clientId, grants: grants ?? NO_GRANTS, apis: APIS, ...caller }, writer);
  caller.bucketlog.context.meter.report({
    protocol: "kafka",
    operation: api.name,
    durationMs: performance.now() - startedMs,
  });
  return isAnswered ? writer.finish() : undefined;
}
