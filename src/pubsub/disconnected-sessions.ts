import { BucketlogError, hasCode } from "../base/errors.ts";
import { warnOf } from "../base/repeat.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { headerOf } from "../records/record.ts";
import type { Versioned } from "../storage/documents.ts";
import { type Message, MQTT_HEADERS } from "./message.ts";
import type { ServerParts } from "./server-parts.ts";
import { sharedFiltersOf } from "./shares.ts";
import { expiryMsOf, SessionChanged, type StoredSession, type StoredWill } from "./stored-session.ts";

const RETRY_MS = 5 * SECOND_MS;

type Stored = Versioned<StoredSession>;

export interface Will extends Message {
  delaySeconds: number;
}

export function storedWillOf({ payload, properties, ...will }: Will): StoredWill {
  const correlationData = properties.correlationData?.toString("base64");
  return { ...will, payload: payload.toString("base64"), properties: { ...properties, correlationData } };
}

/** Marks a disconnected session as ended, so that no clock can resume it, and then leaves its shares. */
export async function leaveShares(
  { sessions, shares }: Pick<ServerParts, "sessions" | "shares">,
  stored: Stored,
): Promise<Stored> {
  const filters = sharedFiltersOf(stored.value);
  if (filters.length === 0) return stored;
  const ended =
    stored.value.expirySeconds === 0
      ? stored
      : await sessions.put({ ...stored.value, expirySeconds: 0 }, stored.version);
  for (const filter of filters) await shares.leave(filter, stored.value.id);
  return ended;
}

/** Publishes the wills of sessions that have no connection, and deletes those that have expired. Any server may do either. */
export class DisconnectedSessions {
  /** By client id. */
  private readonly timers = new Map<string, () => void>();
  private isStopped = false;

  constructor(private readonly parts: ServerParts) {}

  /** Does what is due now, and sets a timer for what comes before the next sweep. It never throws. */
  async attendTo(session: StoredSession): Promise<void> {
    const { context, tuning } = this.parts.services;
    const waitMs = nextWorkMsOf(session) - context.runtime.nowMs();
    if (waitMs <= 0) await this.visit(session.clientId);
    // Expiry alone needs no timer, since a CONNECT checks it.
    else if (waitMs < 2 * tuning.sweepMs && (session.will || sharedFiltersOf(session).length > 0))
      this.visitAfter(session.clientId, waitMs);
  }

  /** Publishes the will if it is due. If the session has ended, all that is left is to delete or replace it. */
  async doDueWork(stored: Stored, hasEnded: boolean): Promise<Stored> {
    const isWillDue = hasEnded || willDueMsOf(stored.value) <= this.parts.services.context.runtime.nowMs();
    const { will } = stored.value;
    const current = will && isWillDue ? await this.publish(stored, will) : stored;
    return hasEnded ? leaveShares(this.parts, current) : current;
  }

  /** Another server's sweep takes over the timers, once it sees that this one has gone. */
  stop(): void {
    this.isStopped = true;
    for (const cancel of this.timers.values()) cancel();
  }

  private visitAfter(clientId: string, waitMs: number): void {
    const { runtime, background } = this.parts.services.context;
    if (this.isStopped) return;
    this.timers.get(clientId)?.();
    const visit = (): void => {
      this.timers.delete(clientId);
      background.run("Ending an MQTT session", this.visit(clientId));
    };
    this.timers.set(clientId, runtime.after(waitMs, visit));
  }

  private async visit(clientId: string): Promise<void> {
    const { sessions, services } = this.parts;
    try {
      const stored = await sessions.get(clientId);
      if (!stored || stored.value.connection) return;
      const hasEnded = expiryMsOf(stored.value) <= services.context.runtime.nowMs();
      const { value, version } = await this.doDueWork(stored, hasEnded);
      await (hasEnded ? sessions.delete(clientId, version) : this.attendTo(value));
    } catch (error) {
      if (!(error instanceof SessionChanged)) warnOf(services.context, "Ending an MQTT session")(error);
      if (!hasCode(error, "data_damaged")) this.visitAfter(clientId, RETRY_MS);
    }
  }

  /** It is published only if the client's key still may. */
  private async publish(stored: Stored, will: StoredWill): Promise<Stored> {
    const { sessions, store, services } = this.parts;
    const { clientId, caller } = stored.value;
    let { version } = stored;
    const grants =
      will.write && (await store.wasStored(will.write)) ? undefined : await services.logins.grantsOf(caller);
    if (grants) {
      const checked = await store.check(messageOfWill(will), grants, headerOf(MQTT_HEADERS.clientId, clientId));
      if (checked instanceof BucketlogError) {
        services.context.observer.warn(
          `The will of MQTT client ${quote(clientId)} was not published. ${checked.message}`,
        );
      } else {
        const messages = [checked];
        const write = await store.intend(messages);
        ({ version } = await sessions.put({ ...stored.value, will: { ...will, write } }, version));
        await store.storeOnce(write, messages).catch((error: unknown) => {
          throw hasCode(error, "request_expired") ? new SessionChanged() : error;
        });
      }
    }
    return sessions.put({ ...stored.value, will: undefined }, version);
  }
}

function willDueMsOf({ will, disconnectedAtMs = Infinity }: StoredSession): number {
  if (!will) return Infinity;
  return will.write || will.delaySeconds === 0 ? 0 : disconnectedAtMs + will.delaySeconds * SECOND_MS;
}

function nextWorkMsOf(session: StoredSession): number {
  return Math.min(willDueMsOf(session), expiryMsOf(session));
}

function messageOfWill({ name, qos, retain, payload, properties }: StoredWill): Message {
  const { correlationData: given } = properties;
  const correlationData = given === undefined ? undefined : Buffer.from(given, "base64");
  return { name, qos, retain, payload: Buffer.from(payload, "base64"), properties: { ...properties, correlationData } };
}
