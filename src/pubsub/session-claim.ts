import { coalesce } from "../base/async.ts";
import { overloaded } from "../base/errors.ts";
import { SessionChanged, type SessionStore, type StoredSession } from "./stored-session.ts";

const MAX_ATTEMPTS = 4;

/** The session is no longer this connection's. */
export class SessionLost extends Error {}

/** One connection's right to write its session. It ends when any other process writes that. */
export class SessionClaim {
  /** Stores the session as it is at some time after the call. Calls that are made meanwhile share a write. */
  readonly save = coalesce(async () => {
    for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
      const version = this.version ?? (await this.readVersion());
      // If the write is in doubt, the next must find out what is stored.
      this.version = undefined;
      try {
        const session = this.snapshot();
        if (!session) {
          await this.store.delete(this.clientId, version);
          return;
        }
        const stored = await this.store.put(session, version);
        if (session.connection) this.version = stored.version;
        return;
      } catch (error) {
        if (!(error instanceof SessionChanged)) throw error;
      }
    }
    throw overloaded("Earlier writes of the session keep landing late. Try again.");
  });

  constructor(
    private readonly store: SessionStore,
    private readonly clientId: string,
    private readonly connectionId: string,
    private version: string | undefined,
    /** Undefined deletes the session. */
    private readonly snapshot: () => StoredSession | undefined,
  ) {}

  private async readVersion(): Promise<string> {
    const stored = await this.store.get(this.clientId);
    if (stored?.value.connection?.id !== this.connectionId) throw new SessionLost();
    return stored.version;
  }
}
