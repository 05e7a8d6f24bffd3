import { BucketlogError } from "../base/errors.ts";
import { recentMap } from "../base/recent-map.ts";
import { isOlderThan, isRecent } from "../base/runtime.ts";
import { HOUR_MS, MINUTE_MS } from "../base/sizes.ts";
import { isoTime } from "../base/text.ts";
import type { Context } from "../storage/context.ts";
import type { Versioned } from "../storage/documents.ts";
import { type CachedDocuments, MAX_CACHED } from "./cached-documents.ts";
import { type Credentials, looksLikeKey, looksLikeKeyId, lookupIdOf, matchesKeyText } from "./credentials.ts";
import type { KeyPointers } from "./key-pointers.ts";
import { Grants } from "./permissions.ts";
import { hasExpired, type Secret, secretsOf, type StoredKey } from "./stored-key.ts";

const LAST_USE_INTERVAL_MS = HOUR_MS;
/** A process waits this long between attempts to store a key's last use, whatever became of the previous one. */
const LAST_USE_RETRY_MS = MINUTE_MS;

type SecretTest = (credentials: Credentials) => boolean;

/** A key's permissions, and the secret that the caller proved to have. */
export class KeyGrants extends Grants {
  readonly keyId: string;
  /** When the key or this secret stops working by itself. */
  readonly expiresAtMs: number;

  constructor(
    key: StoredKey,
    readonly secret: Secret,
  ) {
    super(key.permissions);
    this.keyId = key.id;
    this.expiresAtMs = Math.min(key.expiresAt ?? Infinity, secret.expiresAt ?? Infinity);
  }
}

/** Decides whether a secret works now. Each refusal is `unauthenticated`, and only a secret's holder is told why. */
export class KeyAuthenticator {
  private readonly lastUseAttempts = recentMap<{ atMs: number }>(MAX_CACHED);

  constructor(
    private readonly context: Context,
    private readonly stored: CachedDocuments<StoredKey>,
    private readonly pointers: KeyPointers,
  ) {}

  async byText(text: string): Promise<KeyGrants> {
    if (!looksLikeKey(text)) throw unknownKey();
    const lookupId = lookupIdOf(text);
    const isSecret: SecretTest = (credentials) => matchesKeyText(credentials, text);
    let key = await this.read(this.pointers.known(lookupId) ?? lookupId, isSecret);
    if (!key) {
      const keyId = await this.pointers.read(lookupId);
      if (keyId !== undefined) key = await this.read(keyId, isSecret);
    }
    if (!key) throw unknownKey();
    // Only a secret that the key has had leads to it, so one that it lacks was dropped by a rotation.
    return this.admit(key, findSecret(key, isSecret));
  }

  /** For a caller who names the key, and proves to have a secret without sending it. */
  async byProof(keyId: string, isProven: SecretTest): Promise<KeyGrants> {
    const key = await this.read(keyId, isProven);
    const secret = key && findSecret(key, isProven);
    if (!secret) throw unknownKey();
    return this.admit(key, secret);
  }

  /** For a connection that logged in earlier: its permissions now, if its secret still works. */
  async again({ keyId, secret }: KeyGrants): Promise<KeyGrants> {
    const isSame: SecretTest = ({ hash }) => hash === secret.credentials.hash;
    const key = await this.read(keyId, isSame);
    if (!key) throw unknownKey();
    return this.admit(key, findSecret(key, isSame));
  }

  /** For a SCRAM challenge, which is the same for all of a key's secrets. */
  async scramVerifiers(keyId: string): Promise<Credentials["scram"]> {
    const key = await this.read(keyId, () => true);
    if (!key) throw unknownKey();
    return key.value.credentials.scram;
  }

  /** Reads the key again if the cached copy lacks the secret, so that a new secret works at once in every process. */
  private async read(keyId: string, isSecret: SecretTest): Promise<Versioned<StoredKey> | undefined> {
    const cached = this.stored.recent(keyId);
    if (cached && findSecret(cached, isSecret)) return cached;
    return looksLikeKeyId(keyId) ? this.stored.refresh(keyId) : undefined;
  }

  private admit(stored: Versioned<StoredKey>, secret: Secret | undefined): KeyGrants {
    const key = stored.value;
    const nowMs = this.context.runtime.nowMs();
    if (key.revokedAt !== null) throw refusal("revoked", "This key has been revoked. Ask for a new one.");
    if (key.expiresAt !== undefined && hasExpired(key, nowMs))
      throw refusal("expired", `This key expired at ${isoTime(key.expiresAt)}. Ask for a new one.`);
    if (!secret || hasExpired(secret, nowMs))
      throw refusal("rotated", "This key has been rotated, and this secret no longer works. Use the key's new secret.");
    this.noteUse(stored, nowMs);
    return new KeyGrants(key, secret);
  }

  /** Makes one attempt, at the version that was read, so it cannot undo any other change to the key. */
  private noteUse({ value: key, version }: Versioned<StoredKey>, nowMs: number): void {
    const { runtime, background } = this.context;
    if (key.lastUsedAt !== undefined && !isOlderThan(nowMs, key.lastUsedAt, LAST_USE_INTERVAL_MS)) return;
    if (isRecent(runtime, this.lastUseAttempts.get(key.id)?.atMs ?? -Infinity, LAST_USE_RETRY_MS)) return;
    this.lastUseAttempts.set(key.id, { atMs: nowMs });
    const stored = this.stored.replace(key.id, version, { ...key, lastUsedAt: nowMs });
    background.run(`Storing the last use of key ${key.id}`, stored);
  }
}

function findSecret({ value }: Versioned<StoredKey>, isSecret: SecretTest): Secret | undefined {
  return secretsOf(value).findLast(({ credentials }) => isSecret(credentials));
}

function refusal(reason: "revoked" | "expired" | "rotated", detail: string): BucketlogError {
  return new BucketlogError("unauthenticated", detail, { fields: { reason } });
}

function unknownKey(): BucketlogError {
  return new BucketlogError("unauthenticated", "This key is not known here. Check it, and the URL.");
}
