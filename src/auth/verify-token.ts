import {
  createLocalJWKSet,
  createRemoteJWKSet,
  customFetch,
  errors,
  type FetchImplementation,
  type JWTPayload,
  jwtVerify,
  type JWTVerifyGetKey,
} from "jose";
import { BucketlogError, messageOf } from "../base/errors.ts";
import { isRecent, type Runtime } from "../base/runtime.ts";
import { MINUTE_MS, SECOND_MS } from "../base/sizes.ts";
import { escapeControls, isoTime, quote } from "../base/text.ts";
import { MAX_EXPIRES_AT } from "./keys.ts";
import { SUBJECT } from "./roles.ts";
import type { TokenIssuer } from "./token-issuer.ts";

/** A token from an issuer whose clock is ahead by up to this much is valid already. None is valid after it has expired. */
const CLOCK_TOLERANCE_SECONDS = 60;
/** The key set is fetched again when it is this old, or after the pause when a token names a key that it lacks. */
const KEY_SET_TIMES = { cacheMaxAge: 10 * MINUTE_MS, cooldownDuration: 30 * SECOND_MS, timeoutDuration: 5 * SECOND_MS };

const MIN_FETCH_INTERVAL_MS = 5 * SECOND_MS;

export interface VerifiedToken {
  subject: string;
  expiresAtMs: number;
}

/** A key set has only public keys, so a token that is unsigned or signed with a shared secret is refused. */
export function verifierOf(
  { issuer, audience, keySet }: TokenIssuer,
  runtime: Runtime,
): (text: string) => Promise<VerifiedToken> {
  const keys =
    typeof keySet === "string"
      ? createRemoteJWKSet(new URL(keySet), { ...KEY_SET_TIMES, [customFetch]: pacedFetch(runtime) })
      : createLocalJWKSet(keySet);
  const keyFor: JWTVerifyGetKey = (header, token) => keys(header, token).catch(asKeySetFailure);
  return async (text) => {
    // eslint-disable-next-line no-restricted-globals -- this does not read the clock
    const currentDate = new Date(runtime.nowMs());
    const options = { issuer, requiredClaims: ["sub", "exp"], clockTolerance: CLOCK_TOLERANCE_SECONDS, currentDate };
    const { payload } = await jwtVerify(text, keyFor, options).catch((error: unknown) => {
      throw error instanceof BucketlogError ? error : refusalFor(error, issuer);
    });
    if (!audiencesOf(payload).includes(audience)) throw refusal(`Its audience must include ${quote(audience)}.`);
    const { sub: subject, exp = 0 } = payload;
    if (typeof subject !== "string" || !SUBJECT.test(subject))
      throw refusal("Its subject must be 1 to 255 printable ASCII characters.");
    return { subject, expiresAtMs: expiryOf(exp) };
  };
}

/** The library pauses only after a fetch that has succeeded, so while the issuer is failing, every token would cause one. */
function pacedFetch(runtime: Runtime): FetchImplementation {
  let fetchedAtMs = -Infinity;
  return (url, options) => {
    if (isRecent(runtime, fetchedAtMs, MIN_FETCH_INTERVAL_MS))
      return Promise.reject(new Error("Fetching them failed a moment ago."));
    fetchedAtMs = runtime.nowMs();
    return fetch(url, options);
  };
}

/** Amazon Cognito's access tokens have no audience, and name their app client instead. */
function audiencesOf({ aud, client_id: clientId }: JWTPayload): unknown[] {
  return [aud ?? clientId].flat();
}

function expiryOf(seconds: number): number {
  return Math.max(0, Math.min(MAX_EXPIRES_AT, Math.floor(seconds * SECOND_MS)));
}

/** What is wrong with the issuer's keys is no fault of the caller's, and may pass. */
function asKeySetFailure(error: unknown): never {
  const isAboutToken = [errors.JWKSNoMatchingKey, errors.JWKSMultipleMatchingKeys, errors.JOSENotSupported];
  if (isAboutToken.some((kind) => error instanceof kind)) throw error;
  const detail = `The keys of the tokens' issuer cannot be read: ${escapeControls(messageOf(error))}`;
  throw new BucketlogError("storage_unavailable", detail, { cause: error });
}

function refusalFor(error: unknown, issuer: string): BucketlogError {
  if (error instanceof errors.JWTExpired)
    return refusal(`It expired at ${isoTime(expiryOf(error.payload.exp ?? 0))}. Get a new one.`, "expired");
  if (error instanceof errors.JWTClaimValidationFailed) {
    if (error.claim === "iss") return refusal(`Its issuer must be ${quote(issuer)}.`);
    return refusal(`Its claim ${quote(error.claim)} is ${error.reason === "missing" ? "missing" : "not valid now"}.`);
  }
  if (error instanceof errors.JWKSMultipleMatchingKeys) return refusal("It must name its key, with kid.");
  const isMalformed = error instanceof errors.JWSInvalid || error instanceof errors.JWTInvalid;
  return refusal(isMalformed ? "It is not a signed JWT." : "It is not signed by one of the issuer's keys.");
}

function refusal(cause: string, reason = "invalid_token"): BucketlogError {
  return new BucketlogError("unauthenticated", `This token is refused. ${cause}`, { fields: { reason } });
}
