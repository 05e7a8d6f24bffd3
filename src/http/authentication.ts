import type { MiddlewareHandler } from "hono";
import { browserRefusalOf } from "../auth/browser-requests.ts";
import type { Keyless } from "../auth/keys.ts";
import { EVERYTHING, type Grants } from "../auth/permissions.ts";
import { looksLikeToken } from "../auth/tokens.ts";
import { BucketlogError } from "../base/errors.ts";
import type { Bucketlog } from "../bucketlog.ts";
import type { ApiContext } from "./context.ts";
import { isUnder, REGISTRY_PATH } from "./foreign-errors.ts";
import type { FunctionPlatform } from "./function-platform.ts";

/** Tells a client that its secret is being retired, and when that ends, so that it can fetch the new one in time. */
export const SECRET_EXPIRY_HEADER = "bucketlog-secret-expires-at";

/** The schema registry's clients send a key as Basic authentication's password. The user name is not looked at. */
function credentialIn({ req }: ApiContext): string | undefined {
  const [, scheme = "", text] = /^(bearer|basic) +(.+)$/i.exec(req.header("authorization") ?? "") ?? [];
  if (text === undefined || scheme.toLowerCase() === "bearer") return text;
  return isUnder(REGISTRY_PATH, req.path) ? Buffer.from(text, "base64").toString().split(":").at(-1) : undefined;
}

/** Decides who a request is from, before anything else is done with it. */
export class Authentication {
  /** Every other path needs a key, even one that has no route. */
  readonly publicPaths = new Set<string>();

  constructor(
    private readonly bucketlog: Pick<Bucketlog, "keys" | "roles" | "tokens">,
    private readonly keyless: Keyless,
    private readonly corsOrigins: readonly string[],
    private readonly callerArnOf: FunctionPlatform["callerArnOf"],
  ) {}

  readonly middleware: MiddlewareHandler = async (context, next) => {
    if (!this.publicPaths.has(context.req.path)) {
      context.set("grants", await this.authenticate(context));
    } else {
      // Check for keys only if the request might be refused, so that `/health` does not depend on storage.
      const refusal = this.browserRefusalOf(context);
      if (refusal && (await this.isKeyless())) throw refusal;
    }
    await next();
    const secretExpiresAt = context.get("secretExpiresAt") as number | undefined;
    if (secretExpiresAt !== undefined) context.res.headers.set(SECRET_EXPIRY_HEADER, String(secretExpiresAt));
  };

  /** Returns the caller's permissions, or throws. If a signed request also carries a key, the key alone decides. */
  async authenticate(context: ApiContext): Promise<Grants> {
    if (await this.isKeyless()) {
      const refusal = this.browserRefusalOf(context);
      if (refusal) throw refusal;
      return EVERYTHING;
    }
    const text = context.req.header("x-api-key") ?? credentialIn(context);
    const { tokens } = this.bucketlog;
    if (text && tokens && looksLikeToken(text)) return tokens.grantsOf(await tokens.verify(text));
    if (text) {
      const grants = await this.bucketlog.keys.authenticate(text);
      context.set("secretExpiresAt", grants.secret.expiresAt);
      return grants;
    }
    const callerArn = this.callerArnOf?.(context);
    if (callerArn) return this.bucketlog.roles.grantsOf(callerArn);
    const wanted = tokens ? "an API key or a token" : "an API key";
    throw new BucketlogError("unauthenticated", `This needs ${wanted}, in Authorization: Bearer or in X-Api-Key.`);
  }

  private async isKeyless(): Promise<boolean> {
    return this.keyless !== "nobody" && !(await this.bucketlog.keys.exist());
  }

  private browserRefusalOf({ req }: ApiContext): BucketlogError | undefined {
    const host = req.header("host") ?? new URL(req.url).host;
    return browserRefusalOf({ host, origin: req.header("origin") }, this.keyless, this.corsOrigins);
  }
}
