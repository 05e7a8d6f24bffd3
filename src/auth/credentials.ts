import { createHash, createHmac, hash, pbkdf2Sync, timingSafeEqual } from "node:crypto";
import type { Runtime } from "../base/runtime.ts";

/** The lowest count that Kafka allows. Keys are long and random, so more iterations would add no security. */
export const SCRAM_ITERATIONS = 4096;

/** What an RFC 5802 server stores, in base64. It cannot be used to recover the key, or to log in. */
export interface ScramVerifier {
  salt: string;
  iterations: number;
  storedKey: string;
  serverKey: string;
}

export type ScramDigest = "sha256" | "sha512";

/** Everything that is stored about a key's secret text. */
export interface Credentials {
  hash: string;
  scram: Record<ScramDigest, ScramVerifier>;
}

export function newKeyText(runtime: Runtime): string {
  return `blk_${runtime.newId()}${runtime.newId()}`;
}

/** The minimum length makes a key that was generated elsewhere, such as by Secrets Manager, too long to guess. */
export function looksLikeKey(text: string): boolean {
  return /^[\x21-\x7e]{32,256}$/.test(text);
}

export function looksLikeKeyId(text: string): boolean {
  return /^[\da-f]{20}$/.test(text);
}

/**
 * A hash of a secret's text, so a secret needs no structure and is still found without a search. That of a key's first
 * secret is the key's public id.
 */
export function lookupIdOf(text: string): string {
  return hash("sha256", `id ${text}`).slice(0, 20);
}

/** A SCRAM server sends the salt before it knows which secret the client has, so a key's secrets share their salts. */
export function credentialsOf(text: string, runtime: Runtime, saltsFrom?: Credentials): Credentials {
  const verifier = (digest: ScramDigest): ScramVerifier => {
    const salt = saltsFrom ? Buffer.from(saltsFrom.scram[digest].salt, "base64") : Buffer.from(runtime.newId(), "hex");
    return scramVerifier(digest, text, salt);
  };
  return { hash: hash("sha256", text), scram: { sha256: verifier("sha256"), sha512: verifier("sha512") } };
}

/** Checks a key's text against the stored hash, in constant time. */
export function matchesKeyText(credentials: Credentials, text: string): boolean {
  return timingSafeEqual(Buffer.from(credentials.hash, "hex"), hash("sha256", text, "buffer"));
}

export function scramVerifier(digest: string, password: string, salt: Buffer): ScramVerifier {
  const salted = pbkdf2Sync(password, salt, SCRAM_ITERATIONS, createHash(digest).digest().length, digest);
  const derive = (label: string): Buffer => createHmac(digest, salted).update(label).digest();
  return {
    salt: salt.toString("base64"),
    iterations: SCRAM_ITERATIONS,
    storedKey: hash(digest, derive("Client Key"), "base64"),
    serverKey: derive("Server Key").toString("base64"),
  };
}
