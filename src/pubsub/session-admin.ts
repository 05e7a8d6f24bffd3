import type { Requester } from "../auth/required-permissions.ts";
import { unlessEmpty } from "../base/collections.ts";
import { BucketlogError, orIf, overloaded, unlessDamaged } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { refuseIfLate } from "../journal/late-requests.ts";
import { leaveShares } from "./disconnected-sessions.ts";
import type { Qos } from "./message.ts";
import type { PubSubServices } from "./services.ts";
import { Shares } from "./shares.ts";
import {
  disconnected,
  expiryMsOf,
  MAX_CLIENT_ID_BYTES,
  SessionChanged,
  SessionStore,
  type StoredSession,
} from "./stored-session.ts";
import { TakeoverNotices } from "./takeover-notices.ts";

const MAX_ATTEMPTS = 8;
/** A page ends early once its sessions have this many subscriptions, which bounds its size. */
const MAX_LISTED_SUBSCRIPTIONS = 2000;

export interface SessionDescription {
  clientId: string;
  connected: boolean;
  /** Whether it outlives its connection. */
  persistent: boolean;
  server: string | null;
  address: string;
  caller: string | null;
  connectedAt: number;
  disconnectedAt: number | null;
  expiresAt: number | null;
  hasWill: boolean;
  subscriptions: { filter: string; qos: Qos }[];
  inFlight: number;
}

/** Lists and deletes MQTT sessions, from any process. The routes check the caller's permissions. */
export class SessionAdmin {
  private readonly sessions: SessionStore;
  private readonly shares: Shares;

  constructor(private readonly services: Pick<PubSubServices, "context" | "queues" | "messages">) {
    this.sessions = new SessionStore(services.context);
    this.shares = new Shares(services);
  }

  async list(
    limit: number,
    after?: string,
  ): Promise<{ sessions: SessionDescription[]; damaged?: string[]; next?: string }> {
    const sessions: SessionDescription[] = [];
    const damaged: string[] = [];
    let [subscriptions, next] = [0, after];
    for await (const { clientId, read } of this.sessions.list(after)) {
      if (sessions.length >= limit || subscriptions >= MAX_LISTED_SUBSCRIPTIONS)
        return { sessions, damaged: unlessEmpty(damaged), next };
      const session = unlessDamaged(read)?.value;
      if (!session) damaged.push(clientId);
      else if (!this.hasExpired(session)) sessions.push(describe(session));
      subscriptions += session?.subscriptions.length ?? 0;
      next = clientId;
    }
    return { sessions, damaged: unlessEmpty(damaged) };
  }

  async describe(clientId: string): Promise<SessionDescription> {
    const session = isClientId(clientId) ? (await this.sessions.get(clientId))?.value : undefined;
    if (!session || this.hasExpired(session)) throw notFound(clientId);
    return describe(session);
  }

  /** Its connection is closed, and its will is not published. */
  async delete(clientId: string, request: Requester): Promise<void> {
    const { sessions, shares } = this;
    const { context } = this.services;
    if (!isClientId(clientId)) throw notFound(clientId);
    for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
      const stored = await sessions.get(clientId).catch(orIf("data_damaged", "damaged" as const));
      if (stored === "damaged") return sessions.dropIfDamaged(clientId);
      if (!stored && attempt > 1) return;
      if (!stored) throw notFound(clientId);
      refuseIfLate(context.runtime, request, stored.value.connectedAtMs);
      const { connection } = stored.value;
      try {
        const value = { ...disconnected(stored.value, context.runtime.nowMs()), expirySeconds: 0, will: undefined };
        const ended = await sessions.put(value, stored.version);
        if (connection) await new TakeoverNotices(context).leave(connection);
        await sessions.delete(clientId, (await leaveShares({ sessions, shares }, ended)).version);
        return;
      } catch (error) {
        if (!(error instanceof SessionChanged)) throw error;
      }
    }
    throw overloaded(`The MQTT session ${quote(clientId)} keeps being changed. Try again.`);
  }

  /** Passes `noting` one check for each stored session and share. The check throws if the item is damaged. */
  async verify(noting: (check: () => unknown) => Promise<void>): Promise<void> {
    for await (const { read } of this.sessions.list()) await noting(read);
    await this.shares.verify(noting);
  }

  private hasExpired(session: StoredSession): boolean {
    return expiryMsOf(session) <= this.services.context.runtime.nowMs();
  }
}

function isClientId(text: string): boolean {
  return text !== "" && Buffer.byteLength(text) <= MAX_CLIENT_ID_BYTES;
}

function notFound(clientId: string): BucketlogError {
  return new BucketlogError("not_found", `There is no MQTT session with the client id ${quote(clientId)}.`);
}

function describe(session: StoredSession): SessionDescription {
  const expiresAt = expiryMsOf(session);
  return {
    clientId: session.clientId,
    connected: session.connection !== undefined,
    persistent: session.expirySeconds > 0,
    server: session.connection?.serverId ?? null,
    address: session.address,
    caller: session.caller ?? null,
    connectedAt: session.connectedAtMs,
    disconnectedAt: session.disconnectedAtMs ?? null,
    expiresAt: expiresAt === Infinity ? null : expiresAt,
    hasWill: session.will !== undefined,
    subscriptions: session.subscriptions.map(({ filter, qos }) => ({ filter, qos })),
    inFlight: session.inFlight.length,
  };
}
