import { coalesce, mapLimited } from "../base/async.ts";
import { BucketlogError, hasCode } from "../base/errors.ts";
import { repeat } from "../base/repeat.ts";
import { isRecent } from "../base/runtime.ts";
import { HOUR_MS, SECOND_MS } from "../base/sizes.ts";
import type { Context } from "../storage/context.ts";
import { type AccessChanges, shardOf } from "./access-changes.ts";
import { AUTH_CACHE_MS } from "./cached-documents.ts";
import type { Keyless, Keys } from "./keys.ts";
import { EVERYTHING, Grants } from "./permissions.ts";
import { type Roles, SUBJECT_PREFIX } from "./roles.ts";
import { hasExpired } from "./stored-key.ts";
import { looksLikeToken, type Tokens } from "./tokens.ts";

const POLL_MS = 2 * SECOND_MS;
/** The backstop for a change whose process died before it had announced it. */
const RECHECK_MS = HOUR_MS;
const PARALLEL_CHECKS = 16;

export interface LoginServices {
  context: Context;
  keys: Keys;
  roles: Roles;
  tokens: Tokens | undefined;
  accessChanges: AccessChanges;
}

interface Checked {
  grants: Grants;
  expiresAtMs: number;
}

/** Called when the permissions may have changed. With an error, the login has stopped working for good. */
export type LoginListener = (refusal?: BucketlogError) => void;

/** One secret or token, which all the connections that logged in with it share. */
export class Login {
  readonly listeners = new Set<LoginListener>();
  readonly shard: string;
  private checked: Checked = { grants: new Grants([]), expiresAtMs: 0 };
  private checkedAtMs = -Infinity;

  /** Brings `grants` up to date. It throws `unauthenticated` if the login no longer works. */
  readonly confirm = coalesce(async () => {
    const [startedMs, before] = [this.logins.nowMs(), this.grants.permissions];
    try {
      this.checked = await this.check();
      this.checkedAtMs = startedMs;
    } catch (error) {
      if (hasCode(error, "unauthenticated")) for (const listener of [...this.listeners]) listener(error);
      throw error;
    }
    if (this.grants.permissions !== before) for (const listener of [...this.listeners]) listener();
  });

  constructor(
    private readonly logins: Logins,
    /** A key's id, or `jwt:` and a subject. Undefined while the cluster has no keys. */
    readonly caller: string | undefined,
    private readonly check: () => Promise<Checked>,
  ) {
    this.shard = shardOf(caller ?? "");
  }

  get grants(): Grants {
    return this.checked.grants;
  }

  /** If this is false, call `confirm` before acting on `grants`. */
  get isCurrent(): boolean {
    return this.logins.nowMs() < this.checked.expiresAtMs && this.logins.isUnchanged(this, this.checkedAtMs);
  }
}

/**
 * The logins of connections that stay open, and may be silent for days. A change to a key takes effect on them as soon as
 * on any request, at the cost of one read every two seconds, however many keys are in use.
 */
export class Logins {
  private readonly open = new Map<string, Login>();
  private readonly stopping = new AbortController();
  private versions: Map<string, string> | undefined;
  private polledAtMs = -Infinity;
  /** When each shard was last seen to have changed. The first poll counts as a change to all of them. */
  private readonly changedAtMs = new Map<string, number>();
  private firstPolledAtMs = Infinity;
  private readonly noteChange = (shard: string): void => void this.changedAtMs.set(shard, this.nowMs());

  constructor(
    private readonly services: LoginServices,
    private readonly keyless: Keyless,
  ) {
    services.accessChanges.listeners.add(this.noteChange);
    void repeat(services.context, "Checking connections' keys", POLL_MS, this.stopping.signal, () => this.poll());
  }

  async isRequired(): Promise<boolean> {
    return this.keyless === "nobody" || this.services.keys.exist();
  }

  /** Throws `unauthenticated` unless the secret is a key or a token that works. Call `logOut` when the connection ends. */
  async logIn(secret: string | undefined, listener: LoginListener): Promise<{ login: Login; logOut: () => void }> {
    const [name, created] = await this.identify(secret);
    const login = this.open.get(name) ?? created;
    if (!login.isCurrent) await login.confirm();
    // Another connection may have logged in with it meanwhile.
    const shared = this.open.get(name) ?? login;
    this.open.set(name, shared);
    shared.listeners.add(listener);
    const logOut = (): void => {
      if (shared.listeners.delete(listener) && shared.listeners.size === 0) this.open.delete(name);
    };
    return { login: shared, logOut };
  }

  /** What a caller who logged in earlier may do now. Undefined if it can no longer log in, or has no permissions. */
  async grantsOf(caller: string | undefined): Promise<Grants | undefined> {
    const { keys, roles } = this.services;
    if (caller === undefined) return (await this.isRequired()) ? undefined : EVERYTHING;
    const key = await keys.find(caller);
    if (key && (key.revokedAt !== null || hasExpired({ expiresAt: key.expiresAt ?? undefined }, this.nowMs())))
      return undefined;
    const permissions = key?.permissions ?? (await roles.permissionsOf(caller));
    return permissions.length > 0 ? new Grants(permissions) : undefined;
  }

  /** A check may use what was cached up to `AUTH_CACHE_MS` before, so only one made that long after a change has seen it. */
  isUnchanged({ caller, shard }: Login, checkedAtMs: number): boolean {
    const { context, keys } = this.services;
    if (caller === undefined) return keys.hadNoneLately;
    return (
      isRecent(context.runtime, this.polledAtMs, AUTH_CACHE_MS) &&
      isRecent(context.runtime, checkedAtMs, RECHECK_MS) &&
      checkedAtMs >= (this.changedAtMs.get(shard) ?? this.firstPolledAtMs) + AUTH_CACHE_MS
    );
  }

  nowMs(): number {
    return this.services.context.runtime.nowMs();
  }

  stop(): void {
    this.stopping.abort();
    this.services.accessChanges.listeners.delete(this.noteChange);
  }

  private async identify(secret: string | undefined): Promise<[name: string, login: Login]> {
    const { keys, tokens } = this.services;
    const withoutKey = async (): Promise<Checked> => {
      if (!(await this.isRequired())) return { grants: EVERYTHING, expiresAtMs: Infinity };
      const detail = `This needs an API key${tokens ? " or a token" : ""}, as the password.`;
      throw new BucketlogError("unauthenticated", detail, { fields: { reason: "missing" } });
    };
    if (!secret || !(await this.isRequired())) return ["", new Login(this, undefined, withoutKey)];
    if (tokens && looksLikeToken(secret)) {
      const token = await tokens.verify(secret);
      const caller = SUBJECT_PREFIX + token.subject;
      const check = async (): Promise<Checked> => {
        tokens.refuseIfExpired(token);
        return { grants: await tokens.grantsOf(token), expiresAtMs: token.expiresAtMs };
      };
      return [`${token.expiresAtMs} ${caller}`, new Login(this, caller, check)];
    }
    const first = await keys.authenticate(secret);
    const check = async (): Promise<Checked> => {
      const grants = await keys.authenticator.again(first);
      return { grants, expiresAtMs: grants.expiresAtMs };
    };
    return [first.secret.credentials.hash, new Login(this, first.keyId, check)];
  }

  private async poll(): Promise<void> {
    if (this.open.size > Number(this.open.has(""))) await this.readChanges();
    const stale = [...this.open.values()].filter(({ isCurrent }) => !isCurrent);
    const failures: unknown[] = [];
    await mapLimited(stale, PARALLEL_CHECKS, (login) =>
      login.confirm().catch((error: unknown) => {
        if (!hasCode(error, "unauthenticated")) failures.push(error);
      }),
    );
    if (failures.length > 0) throw failures[0];
  }

  private async readChanges(): Promise<void> {
    const startedMs = this.nowMs();
    const versions = await this.services.accessChanges.readVersions();
    if (!versions) return;
    if (!this.versions) {
      this.changedAtMs.clear();
      this.firstPolledAtMs = this.nowMs();
    }
    const changed = new Set([...versions.keys()].filter((shard) => this.versions?.get(shard) !== versions.get(shard)));
    changed.forEach(this.noteChange);
    // So that a revoked key's connections are closed now, and not only once the cache has expired.
    for (const { caller, shard } of this.open.values())
      if (caller && changed.has(shard)) this.services.keys.forget(caller);
    [this.versions, this.polledAtMs] = [versions, startedMs];
  }
}
