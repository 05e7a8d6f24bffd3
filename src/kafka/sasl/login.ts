import type { Credentials, ScramDigest } from "../../auth/credentials.ts";
import type { KeyGrants } from "../../auth/key-authenticator.ts";
import type { Keyless } from "../../auth/keys.ts";
import { EVERYTHING, type Grants } from "../../auth/permissions.ts";
import type { Tokens } from "../../auth/tokens.ts";
import type { VerifiedToken } from "../../auth/verify-token.ts";
import { NO_BYTES } from "../../base/envelope.ts";
import { BucketlogError, hasCode, required } from "../../base/errors.ts";
import type { Bucketlog } from "../../bucketlog.ts";
import { KafkaError } from "../errors.ts";
import { ScramExchange } from "./scram.ts";

const DIGESTS = new Map([
  ["SCRAM-SHA-256", "sha256" as const],
  ["SCRAM-SHA-512", "sha512" as const],
]);
const OAUTHBEARER = "OAUTHBEARER";
const UNKNOWN_KEY = "The key is not known here. Give a key's id as the user name, and its secret as the password.";

/**
 * One connection's SASL state. The password is an API key, and for SCRAM the user name is the key's id. OAUTHBEARER takes
 * a JWT instead. A client may log in again as the same caller, which is how it replaces a token before that expires.
 */
export class Login {
  /** After version 0 of the handshake, tokens come as bare frames. */
  expectsBareToken = false;
  /** When true, the connection is closed once the error has been sent. */
  hasFailed = false;
  private mechanism: string | undefined;
  private isUnderWay = false;
  private scram: ScramExchange | undefined;
  private loggedIn: KeyGrants | VerifiedToken | undefined;

  constructor(
    private readonly bucketlog: Pick<Bucketlog, "keys" | "tokens" | "context">,
    private readonly keyless: Keyless,
  ) {}

  get mechanisms(): string[] {
    return ["PLAIN", ...DIGESTS.keys(), ...(this.bucketlog.tokens ? [OAUTHBEARER] : [])];
  }

  /** How long the client has until it must log in again. It is 0 for a key, which is checked with every request instead. */
  get lifetimeMs(): number {
    const { loggedIn } = this;
    if (!loggedIn || "keyId" in loggedIn) return 0;
    return Math.max(1, loggedIn.expiresAtMs - this.bucketlog.context.runtime.nowMs());
  }

  /** Whether callers must log in. */
  async isRequired(): Promise<boolean> {
    return this.keyless === "nobody" || this.bucketlog.keys.exist();
  }

  /**
   * Called for each request, so that a secret which stops working is refused. Undefined until the client has logged in.
   * A token `mayHaveExpired` for a request that began before it did, and for those that log in again.
   */
  async grants({ mayHaveExpired = false } = {}): Promise<Grants | undefined> {
    const { loggedIn } = this;
    if (!loggedIn) return (await this.isRequired()) ? undefined : EVERYTHING;
    if ("keyId" in loggedIn) return this.bucketlog.keys.authenticator.again(loggedIn);
    if (!mayHaveExpired) this.tokens.refuseIfExpired(loggedIn);
    return this.tokens.grantsOf(loggedIn);
  }

  choose(mechanism: string, isBare: boolean): void {
    if (this.isUnderWay || (this.loggedIn && (isBare || mechanism !== this.mechanism)))
      throw new KafkaError("ILLEGAL_SASL_STATE", "A mechanism has been chosen already.");
    if (!this.mechanisms.includes(mechanism)) throw new KafkaError("UNSUPPORTED_SASL_MECHANISM");
    this.mechanism = mechanism;
    this.isUnderWay = true;
    this.expectsBareToken = isBare;
  }

  /** Returns the reply to one SASL token. A storage error is rethrown unchanged, since it may be temporary. */
  async step(token: Buffer): Promise<Buffer> {
    if (this.mechanism === undefined || !this.isUnderWay) {
      throw new KafkaError("ILLEGAL_SASL_STATE", "No SASL exchange is under way.");
    }
    const digest = DIGESTS.get(this.mechanism);
    let problem = UNKNOWN_KEY;
    try {
      const message = token.toString();
      if (this.mechanism === OAUTHBEARER) return await this.stepBearer(message);
      const reply = await (digest ? this.stepScram(digest, message) : this.stepPlain(message));
      if (reply) return reply;
    } catch (error) {
      if (!hasCode(error, "unauthenticated")) throw error;
      if (error.fields.reason !== undefined) problem = error.message;
    }
    this.hasFailed = true;
    throw new KafkaError("SASL_AUTHENTICATION_FAILED", problem);
  }

  private get tokens(): Tokens {
    return required(this.bucketlog.tokens, "an issuer of tokens");
  }

  /** RFC 7628. A refusal is sent at once and not as a challenge, since only then do clients show its cause. */
  private async stepBearer(message: string): Promise<Buffer> {
    const [header = "", ...pairs] = message.split("\x01");
    const [isHeader, authorizationId] = /^[ny],(?:a=([^,]*))?,$/.exec(header) ?? [];
    const text = pairs.map((pair) => /^auth=bearer +(\S+)$/i.exec(pair)?.[1]).find(Boolean);
    if (!isHeader || !text) throw refusal("The message holds no bearer token.");
    const token = await this.tokens.verify(text);
    if (authorizationId && authorizationId.replaceAll("=2C", ",").replaceAll("=3D", "=") !== token.subject)
      throw refusal("The authorization id must be the token's subject, or be left out.");
    this.succeed(token);
    return NO_BYTES;
  }

  private async stepPlain(message: string): Promise<Buffer | undefined> {
    const [, , password, ...rest] = message.split("\0");
    if (password === undefined || rest.length > 0) return undefined;
    this.succeed(await this.bucketlog.keys.authenticate(password));
    return NO_BYTES;
  }

  private async stepScram(digest: ScramDigest, message: string): Promise<Buffer | undefined> {
    const { authenticator } = this.bucketlog.keys;
    if (this.scram) {
      const exchange = this.scram;
      const replyFor = ({ scram }: Credentials): string | undefined => exchange.finish(scram[digest], message);
      const grants = await authenticator.byProof(exchange.user, (credentials) => replyFor(credentials) !== undefined);
      this.succeed(grants);
      return Buffer.from(required(replyFor(grants.secret.credentials), "the reply to a valid proof"));
    }
    const exchange = ScramExchange.begin(digest, message);
    if (!exchange) return undefined;
    const verifier = (await authenticator.scramVerifiers(exchange.user))[digest];
    this.scram = exchange;
    return Buffer.from(exchange.challengeWith(verifier, this.bucketlog.context.runtime.newId()));
  }

  private succeed(caller: KeyGrants | VerifiedToken): void {
    const nameOf = (one: KeyGrants | VerifiedToken): string => ("keyId" in one ? one.keyId : one.subject);
    if (this.loggedIn && nameOf(this.loggedIn) !== nameOf(caller))
      throw refusal("A connection can log in again only as the same caller.");
    this.loggedIn = caller;
    this.scram = undefined;
    this.isUnderWay = this.expectsBareToken = false;
  }
}

function refusal(detail: string): BucketlogError {
  return new BucketlogError("unauthenticated", detail, { fields: { reason: "invalid_login" } });
}
