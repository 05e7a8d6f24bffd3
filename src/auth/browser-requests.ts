import { BucketlogError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Keyless } from "./keys.ts";

const LOOPBACK = /^(?:localhost|127(?:\.\d{1,3}){3}|\[::1\]|::1)$/i;

export function isLoopback(hostname: string): boolean {
  return LOOPBACK.test(hostname);
}

/**
 * A server without keys trusts whoever can reach it, which includes any web page in the user's browser. A foreign
 * `Origin` reveals a page that calls it directly, and a foreign `Host` reveals DNS rebinding to 127.0.0.1.
 */
export function browserRefusalOf(
  { host, origin }: { host: string; origin: string | undefined },
  keyless: Keyless,
  corsOrigins: readonly string[],
): BucketlogError | undefined {
  const [, hostname = "", port = ""] = /^(.*?)(?::(\d+))?$/.exec(host) ?? [];
  if (keyless === "loopback" && !isLoopback(hostname)) {
    return new BucketlogError(
      "forbidden",
      `Host: ${quote(host)} is not this machine. Without keys, the server answers only to localhost.`,
    );
  }
  if (origin === undefined || corsOrigins.includes(origin)) return undefined;
  const page = URL.canParse(origin) ? new URL(origin) : undefined;
  const isOwn =
    page?.port === port && (page.hostname === hostname || (isLoopback(page.hostname) && isLoopback(hostname)));
  return isOwn
    ? undefined
    : new BucketlogError("forbidden", `Origin: ${quote(origin)} is another site, and its pages may not call here.`);
}
