import { hash } from "node:crypto";
import { lazily } from "../base/async.ts";
import { BucketlogError } from "../base/errors.ts";
import { recentMap } from "../base/recent-map.ts";
import { isRecent, type Runtime } from "../base/runtime.ts";
import { MINUTE_MS } from "../base/sizes.ts";
import { isoTime, quote } from "../base/text.ts";
import { MAX_CACHED } from "./cached-documents.ts";
import { Grants } from "./permissions.ts";
import { type Roles, SUBJECT_PREFIX } from "./roles.ts";
import type { TokenIssuer } from "./token-issuer.ts";
import type { VerifiedToken } from "./verify-token.ts";

/** A signature is checked again this often, so a key that the issuer has withdrawn stops working. */
const VERIFIED_CACHE_MS = MINUTE_MS;

export function looksLikeToken(text: string): boolean {
  return /^ey[\w-]+\.[\w-]+\.[\w-]*$/.test(text);
}

/** Accepts one issuer's JWTs. A token only proves its subject, whose permissions are those of a role. */
export class Tokens {
  private readonly verified = recentMap<{ token: VerifiedToken; atMs: number }>(MAX_CACHED);
  /** Loaded with the first token, so that a process which sees none does not pay for the library. */
  private readonly verifier = lazily(async () =>
    (await import("./verify-token.ts")).verifierOf(this.issuer, this.runtime),
  );

  constructor(
    private readonly runtime: Runtime,
    private readonly roles: Roles,
    private readonly issuer: TokenIssuer,
  ) {}

  /** Throws `unauthenticated` unless the token works now, or `storage_unavailable` if the key set cannot be fetched. */
  async verify(text: string): Promise<VerifiedToken> {
    const digest = hash("sha256", text);
    let known = this.verified.get(digest);
    if (!known || !isRecent(this.runtime, known.atMs, VERIFIED_CACHE_MS)) {
      known = { atMs: this.runtime.nowMs(), token: await (await this.verifier())(text) };
      this.verified.set(digest, known);
    }
    this.refuseIfExpired(known.token);
    return known.token;
  }

  refuseIfExpired({ expiresAtMs }: VerifiedToken): void {
    if (this.runtime.nowMs() < expiresAtMs) return;
    const detail = `This token expired at ${isoTime(expiresAtMs)}. Get a new one.`;
    throw new BucketlogError("unauthenticated", detail, { fields: { reason: "expired" } });
  }

  /** A subject without a grant has no permissions. */
  async grantsOf({ subject }: VerifiedToken): Promise<Grants> {
    return new Grants(await this.roles.permissionsOf(SUBJECT_PREFIX + subject), `Subject ${quote(subject)}`);
  }
}
