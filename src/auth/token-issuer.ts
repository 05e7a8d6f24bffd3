// Who may issue the JWTs that a deployment accepts.
import type { JSONWebKeySet } from "jose";

export interface TokenIssuer {
  /** What a token's `iss` must be. */
  issuer: string;
  /** What its `aud` must include. */
  audience: string;
  /** The issuer's public keys, or the URL at which it publishes them. */
  keySet: string | JSONWebKeySet;
}

/** Whoever could change the key set on its way could make up tokens, so it must not cross a network in the clear. */
export function problemWithKeySetUrl(text: string): string | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const isLocal = url?.protocol === "http:" && /^(?:localhost|127(?:\.\d+){3}|\[::1\])$/.test(url.hostname);
  return url?.protocol === "https:" || isLocal ? undefined : "it must be an https URL, or an http URL on this machine.";
}
