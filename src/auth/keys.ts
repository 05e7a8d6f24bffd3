import { isDeepStrictEqual } from "node:util";
import { coalesce } from "../base/async.ts";
import { BucketlogError, invalid } from "../base/errors.ts";
import { isRecent } from "../base/runtime.ts";
import { escapeControls } from "../base/text.ts";
import { refuseIfLate } from "../journal/late-requests.ts";
import { needsUpgrade } from "../storage/cluster-format.ts";
import type { Context } from "../storage/context.ts";
import type { AccessChanges } from "./access-changes.ts";
import { AUTH_CACHE_MS, CachedDocuments } from "./cached-documents.ts";
import { credentialsOf, looksLikeKey, looksLikeKeyId, lookupIdOf, newKeyText } from "./credentials.ts";
import { KeyAuthenticator, type KeyGrants } from "./key-authenticator.ts";
import { KeyPointers, secretOfAnotherKey } from "./key-pointers.ts";
import { checkPermissions, hasAnyBeyond, Grants, type Permission, type PermissionEdit } from "./permissions.ts";
import { addBeside, checkOverlap, DEFAULT_OVERLAP_MS, type NewSecret, retireBefore, rotate } from "./rotation.ts";
import { describeKey, KEY_LIFETIME_LEVEL, keyCodec, type KeyDescription, type StoredKey } from "./stored-key.ts";

const MAX_NAME_LENGTH = 255;
/** The end of the year 9999. */
export const MAX_EXPIRES_AT = 253_402_300_799_999;

/** Who may make requests without a key, until the cluster's first key is created. */
export type Keyless = "nobody" | "loopback" | "anybody";

export interface NewKey {
  /** A label for people. It need not be unique. */
  name: string;
  permissions: readonly Permission[];
  /** When the key stops working, in milliseconds since 1970. By default it never does. */
  expiresAt?: number;
}

/** A secret's text is returned only when it is generated, and is never stored. */
type KeyWithSecret = KeyDescription & { key: string };

/** Creates, rotates, revokes and lists API keys. */
export class Keys {
  readonly authenticator: KeyAuthenticator;
  private readonly stored: CachedDocuments<StoredKey>;
  private readonly pointers: KeyPointers;
  private hasAny = false;
  private emptyAtMs = -Infinity;

  private readonly checkForKeys = coalesce(async () => {
    const readAtMs = this.nowMs();
    if (!(await this.stored.list({ limit: 1 }).next()).done) this.hasAny = true;
    this.emptyAtMs = readAtMs;
  });

  constructor(
    private readonly context: Context,
    private readonly changes: AccessChanges,
  ) {
    this.stored = new CachedDocuments(context, "keys", keyCodec);
    this.pointers = new KeyPointers(context);
    this.authenticator = new KeyAuthenticator(context, this.stored, this.pointers);
  }

  /** Whether any key has ever been created. From then on, every request needs a key. */
  async exist(): Promise<boolean> {
    if (!this.hasAny && !this.hadNoneLately) await this.checkForKeys();
    return this.hasAny;
  }

  /** Whether `exist` would say no without reading. */
  get hadNoneLately(): boolean {
    return !this.hasAny && isRecent(this.context.runtime, this.emptyAtMs, AUTH_CACHE_MS);
  }

  /** Throws `unauthenticated` unless the text is a secret that works now. It counts as a use of the key. */
  authenticate(text: string): Promise<KeyGrants> {
    return this.authenticator.byText(text);
  }

  async create(request: NewKey): Promise<KeyWithSecret> {
    checkPermissions(request.permissions);
    if (request.expiresAt !== undefined && request.expiresAt <= this.nowMs())
      throw invalid("expiresAt", "it must be in the future, in milliseconds since 1970.");
    if (!new Grants(request.permissions).allow("admin", "cluster") && !(await this.exist())) {
      throw invalid(
        "permissions",
        "the first key must be an admin of the cluster, since every request needs a key from then on.",
      );
    }
    const text = newKeyText(this.context.runtime);
    return { ...(await this.register(text, request)), key: text };
  }

  /**
   * Registers a key generated elsewhere. Given any secret that a key has had, it replaces that key's name, permissions
   * and expiry. It never undoes a revocation or a rotation.
   */
  async register(text: string, { name, permissions, expiresAt }: NewKey): Promise<KeyDescription> {
    const arrivalMs = this.nowMs();
    checkText(text);
    if (name === "" || name.length > MAX_NAME_LENGTH || escapeControls(name) !== name) {
      throw invalid("name", `it must be 1 to ${MAX_NAME_LENGTH} characters, without control characters.`);
    }
    checkPermissions(permissions);
    if (expiresAt !== undefined) {
      if (!Number.isInteger(expiresAt) || expiresAt < 0 || expiresAt > MAX_EXPIRES_AT)
        throw invalid("expiresAt", "it must be a whole number of milliseconds since 1970, before the year 10000.");
      await this.requireLevel("A key's expiry");
    }
    const id = await this.idOf(text);
    const fresh = {
      id,
      createdAt: this.nowMs(),
      revokedAt: null,
      credentials: credentialsOf(text, this.context.runtime),
    };
    return this.change(id, (current) => {
      const next: StoredKey = { ...(current ?? fresh), name, permissions, expiresAt };
      if (expiresAt === undefined) delete next.expiresAt;
      if (isDeepStrictEqual(next, current)) return next;
      refuseIfLate(this.context.runtime, { arrivalMs }, current?.configuredAtMs);
      return { ...next, configuredAtMs: arrivalMs };
    });
  }

  /** Makes the key's next use read it again. */
  forget(id: string): void {
    this.stored.forget(id);
  }

  /** Undefined if no key has this id. */
  async find(id: string): Promise<KeyDescription | undefined> {
    const stored = looksLikeKeyId(id) ? await this.stored.get(id) : undefined;
    return stored && describeKey(stored.value, this.nowMs());
  }

  /** `edit` may run more than once. It may leave the key with no permissions. */
  async editPermissions(id: string, edit: PermissionEdit, arrivalMs: number): Promise<void> {
    await this.change(id, (current) => {
      const key = found(current);
      const permissions = edit(key.permissions);
      if (isDeepStrictEqual(permissions, key.permissions)) return key;
      if (permissions.length > 0) checkPermissions(permissions);
      // Edits may land in any order, except that a stalled one must not give back what a newer one has taken away.
      const [gives, takes] = [hasAnyBeyond(permissions, key.permissions), hasAnyBeyond(key.permissions, permissions)];
      refuseIfLate(this.context.runtime, { arrivalMs }, gives ? key.configuredAtMs : undefined);
      const configuredAtMs = takes ? Math.max(arrivalMs, key.configuredAtMs ?? 0) : key.configuredAtMs;
      return { ...key, permissions, configuredAtMs };
    });
  }

  /** Gives the key a new secret. Its earlier secrets work for `overlapMs` more, at most. */
  async rotate(id: string, overlapMs = DEFAULT_OVERLAP_MS, arrivalMs = this.nowMs()): Promise<KeyWithSecret> {
    checkOverlap(overlapMs);
    const text = newKeyText(this.context.runtime);
    const rotated = await this.add(id, text, (key, added) => {
      const next = rotate(key, added, overlapMs, this.nowMs());
      // Nobody is waiting for a stalled rotation's secret, and it would retire the one that is in use.
      if (next !== key) refuseIfLate(this.context.runtime, { arrivalMs }, key.rotatedAt);
      return next;
    });
    return { ...rotated, key: text };
  }

  /** The first half of a rotation to a secret generated elsewhere: afterwards both secrets work. It is idempotent. */
  async addSecret(currentText: string, newText: string): Promise<KeyDescription> {
    checkText(newText);
    const id = await this.idOf(currentText);
    return this.add(id, newText, (key, added) => addBeside(key, currentText, added, this.nowMs()));
  }

  /** The second half: the secrets older than `newText` work for `overlapMs` more. A repeat does not extend that. */
  async retireEarlierSecrets(newText: string, overlapMs: number): Promise<KeyDescription> {
    checkOverlap(overlapMs);
    const id = await this.idOf(newText);
    return this.change(id, (current) => retireBefore(found(current), newText, this.nowMs() + overlapMs));
  }

  /** Revoking a key again is not an error. A damaged key or pointer with this id is replaced by a revoked key. */
  async revoke(id: string): Promise<KeyDescription> {
    if (!looksLikeKeyId(id)) throw keyNotFound();
    const { runtime } = this.context;
    const replacement = (): StoredKey => {
      const [credentials, nowMs] = [credentialsOf(newKeyText(runtime), runtime), runtime.nowMs()];
      return { id, name: "(was damaged)", permissions: [], createdAt: nowMs, revokedAt: nowMs, credentials };
    };
    await this.stored.replaceIfDamaged(id, replacement);
    await this.pointers.stored.replaceIfDamaged(id, () =>
      this.stored.replace(id, null, replacement()).then(() => undefined),
    );
    return this.change(id, (current) => ({ ...found(current), revokedAt: current?.revokedAt ?? this.nowMs() }));
  }

  /** In order of id. */
  async list(limit: number, after?: string): Promise<{ keys: KeyDescription[]; damaged?: string[]; next?: string }> {
    const { entries, ...page } = await this.stored.page(limit, after, (key) => describeKey(key, this.nowMs()));
    return { keys: entries, ...page };
  }

  /** Passes `noting` one check for each stored key and pointer. The check throws if the item is damaged. */
  async verify(noting: (check: () => unknown) => Promise<void>): Promise<void> {
    for (const documents of [this.stored, this.pointers.stored])
      for await (const { read } of documents.list()) await noting(read);
  }

  /** The pointer is written first, so that no crash leaves a key with a secret that cannot be looked up. */
  private async add(
    id: string,
    text: string,
    withSecret: (key: StoredKey, added: NewSecret) => StoredKey,
  ): Promise<KeyDescription> {
    const key = found(looksLikeKeyId(id) ? (await this.stored.get(id))?.value : undefined);
    await this.requireLevel("Rotating a key");
    const added = { text, credentials: credentialsOf(text, this.context.runtime, key.credentials) };
    // This throws if the change is refused, so that a refusal leaves no pointer behind.
    withSecret(key, added);
    const lookupId = lookupIdOf(text);
    if (lookupId !== id) {
      if (await this.stored.get(lookupId)) throw secretOfAnotherKey();
      await this.pointers.add(lookupId, id);
    }
    return this.change(id, (current) => withSecret(found(current), added));
  }

  private async change(id: string, change: (current: StoredKey | undefined) => StoredKey): Promise<KeyDescription> {
    let isNew = true as boolean;
    const key = await this.stored.update(id, (current) => {
      isNew = !current;
      const next = change(current);
      return current && isDeepStrictEqual(next, current) ? current : next;
    });
    this.hasAny = true;
    if (!isNew) await this.changes.announce(id);
    return describeKey(key, this.nowMs());
  }

  /** The id of the key that has had this secret, or else the id that a new key would get. */
  private async idOf(text: string): Promise<string> {
    const lookupId = lookupIdOf(text);
    return (await this.pointers.read(lookupId)) ?? lookupId;
  }

  /** It does not trust a cached level that is too low, so that the call succeeds straight after an upgrade. */
  private async requireLevel(feature: string): Promise<void> {
    const { format } = this.context;
    if (format.level < KEY_LIFETIME_LEVEL) await format.read();
    if (format.level < KEY_LIFETIME_LEVEL) throw needsUpgrade(feature, KEY_LIFETIME_LEVEL, format.level);
  }

  private nowMs(): number {
    return this.context.runtime.nowMs();
  }
}

function checkText(text: string): void {
  if (!looksLikeKey(text)) throw invalid("key", "it must be 32 to 256 printable ASCII characters, without spaces.");
}

function found(key: StoredKey | undefined): StoredKey {
  if (!key) throw keyNotFound();
  return key;
}

/** The caller may have passed a key's text as its id by mistake, so the error does not repeat it. */
function keyNotFound(): BucketlogError {
  return new BucketlogError("key_not_found", "There is no such key. The list of keys gives their ids.");
}
