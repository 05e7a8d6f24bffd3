import type { Login } from "../auth/logins.ts";
import type { Versioned } from "../storage/documents.ts";
import { Inbox, type Owner } from "./inbox.ts";
import { type Client, Outbox } from "./outbox.ts";
import type { ServerParts } from "./server-parts.ts";
import { SessionClaim, SessionLost } from "./session-claim.ts";
import { SessionSubscriptions } from "./session-subscriptions.ts";
import { sharedFiltersOf } from "./shares.ts";
import { disconnected, noProgress, type StoredSession } from "./stored-session.ts";

/** How a connection has ended. */
export interface Ending {
  keepsWill: boolean;
  /** A client may change this as it disconnects. */
  expirySeconds?: number | undefined;
}

/** A session while a connection to this server holds it. */
export class Session implements Owner {
  readonly inbox: Inbox;
  readonly outbox: Outbox;
  readonly subscriptions: SessionSubscriptions;
  readonly id: string;
  readonly clientId: string;
  readonly isPersistent: boolean;
  private readonly closing = new AbortController();
  private readonly claim: SessionClaim;
  /** All but its progress, which the three parts above hold. */
  private readonly identity: StoredSession;
  /** What is to be stored now that the connection has ended. */
  private last: { session: StoredSession | undefined } | undefined;
  private cancelSave: (() => void) | undefined;
  private cancelIdleSave: (() => void) | undefined;

  constructor(
    private readonly parts: ServerParts,
    { value: stored, version }: Versioned<StoredSession>,
    readonly connectionId: string,
    readonly login: Login,
    readonly client: Client,
  ) {
    ({ id: this.id, clientId: this.clientId } = stored);
    this.isPersistent = stored.expirySeconds > 0;
    this.identity = { ...stored, ...noProgress() };
    this.claim = new SessionClaim(parts.sessions, stored.clientId, connectionId, version, () =>
      this.last ? this.last.session : this.snapshot(),
    );
    this.inbox = new Inbox(parts.store, this, stored);
    this.outbox = new Outbox(parts, this, client, stored);
    this.subscriptions = new SessionSubscriptions(parts, this, this.outbox, stored);
    if (this.isPersistent) this.saveWhileIdle(JSON.stringify(stored.positions));
  }

  get closed(): AbortSignal {
    return this.closing.signal;
  }

  save(): Promise<void> {
    this.cancelSave?.();
    this.cancelSave = undefined;
    // Whoever waits for this would go on to send something that the last snapshot does not have.
    return this.last ? Promise.reject(new SessionLost()) : this.claim.save();
  }

  saveSoon(): void {
    if (!this.isPersistent || this.last) return;
    const { context, tuning } = this.parts.services;
    this.cancelSave ??= context.runtime.after(tuning.saveDelayMs, () => {
      this.save().catch((error: unknown) => (error instanceof SessionLost ? this.client.fail(error) : this.saveSoon()));
    });
  }

  /** Stops delivering, and fixes what `release` will store. It returns that, or undefined if nothing of the session is left. */
  async close({ keepsWill, expirySeconds = this.identity.expirySeconds }: Ending): Promise<StoredSession | undefined> {
    const current = disconnected(this.snapshot(), this.parts.services.context.runtime.nowMs());
    const session = { ...current, expirySeconds, will: keepsWill ? current.will : undefined };
    const isNeeded = expirySeconds > 0 || session.will || sharedFiltersOf(session).length > 0;
    this.last = { session: isNeeded ? session : undefined };
    this.closing.abort("closed");
    this.cancelSave?.();
    this.cancelIdleSave?.();
    this.subscriptions.close();
    await this.outbox.close();
    return this.last.session;
  }

  /** Lets go of the session, unless it has been taken already. It may be called again after a failure. */
  async release(): Promise<void> {
    const { sessions, shares } = this.parts;
    try {
      await this.claim.save();
    } catch (error) {
      if (!(error instanceof SessionLost)) throw error;
      // Whoever ended the session has left its shares, but this server may have joined them again before it found out.
      const filters = sharedFiltersOf(this.last?.session);
      if (filters.length === 0 || (await sessions.get(this.clientId))?.value.id === this.id) return;
      for (const filter of filters) await shares.leave(filter, this.id);
    }
  }

  private snapshot(): StoredSession {
    const { identity, inbox, outbox, subscriptions } = this;
    return { ...identity, ...subscriptions.snapshot(), ...outbox.inFlight.snapshot(), ...inbox.snapshot() };
  }

  private saveWhileIdle(savedPositions: string): void {
    const { context, tuning } = this.parts.services;
    // The times are spread, or a fleet that connected together would always save together.
    this.cancelIdleSave = context.runtime.after(tuning.idleSaveMs * (1 - context.runtime.random() / 4), () => {
      const positions = JSON.stringify(this.subscriptions.snapshot().positions);
      if (positions !== savedPositions) this.saveSoon();
      this.saveWhileIdle(positions);
    });
  }
}
