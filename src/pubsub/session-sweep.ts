import { mapLimited } from "../base/async.ts";
import { unlessDamaged } from "../base/errors.ts";
import { repeat } from "../base/repeat.ts";
import { isRecent, sleep } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { MQTT_LEVEL } from "../storage/cluster-format.ts";
import type { DisconnectedSessions } from "./disconnected-sessions.ts";
import { afterCrash } from "./in-flight.ts";
import type { ServerParts } from "./server-parts.ts";
import { disconnected, SessionChanged, type StoredSession } from "./stored-session.ts";

const PARALLEL_SESSIONS = 64;
const SESSIONS_AT_ONCE = 1000;

/**
 * Reads all the sessions, for those whose server has gone, whose will is due, or that have expired. One server does it: as
 * that falls to it, whenever a server has gone, and every hour.
 */
export class SessionSweep {
  private serverIds: string[] = [];
  private sweptAtMs = -Infinity;

  constructor(
    private readonly parts: ServerParts,
    private readonly ended: DisconnectedSessions,
    private readonly stop: AbortSignal,
  ) {}

  runUntilStopped(): Promise<void> {
    return repeat(this.parts.services.context, "Sweeping MQTT sessions", SECOND_MS, this.stop, async () => {
      const { context, server, tuning } = this.parts.services;
      const [before, current] = [this.serverIds, server.serverIds()];
      this.serverIds = current;
      const isMine = server.sweepsSessions();
      if (!isMine || before.some((id) => !current.includes(id))) this.sweptAtMs = -Infinity;
      if (!isMine || isRecent(context.runtime, this.sweptAtMs, tuning.sweepMs)) return;
      if (!(await context.format.allows(MQTT_LEVEL))) return;
      await this.sweep();
      this.sweptAtMs = context.runtime.nowMs();
    });
  }

  private async sweep(): Promise<void> {
    const { sessions, notices, services } = this.parts;
    const { context, tuning, leases } = services;
    /** By client id: the servers that seem to have gone. */
    const suspects: [clientId: string, serverId: string][] = [];
    const unconnected: StoredSession[] = [];
    const attend = (): Promise<unknown> =>
      mapLimited(unconnected.splice(0), PARALLEL_SESSIONS, (session) => this.ended.attendTo(session));
    for await (const { clientId, read } of sessions.list()) {
      if (this.stop.aborted) return;
      const session = unlessDamaged(read)?.value;
      if (!session)
        context.observer.warn(
          `The MQTT session ${quote(clientId)} is damaged. Delete it, or connect with a clean start.`,
        );
      else if (!session.connection) unconnected.push(session);
      else if (!this.serverIds.includes(session.connection.serverId))
        suspects.push([clientId, session.connection.serverId]);
      if (unconnected.length >= SESSIONS_AT_ONCE) await attend();
    }
    await attend();
    await notices.deleteOld();
    if (suspects.length === 0) return;

    // After an outage of the table, every lease looks expired until its server has renewed it.
    await sleep(context.runtime, tuning.graceMs, this.stop);
    const live = new Set([services.server.id, ...(await leases.live()).map(({ id }) => id)]);
    // If one of them goes before this server has noticed it, nothing else would start another sweep.
    this.serverIds = [...new Set([...this.serverIds, ...suspects.map(([, id]) => id).filter((id) => live.has(id))])];
    await mapLimited(suspects, PARALLEL_SESSIONS, async ([clientId, serverId]) => {
      if (!live.has(serverId) && !this.stop.aborted) await this.disconnect(clientId, serverId);
    });
  }

  private async disconnect(clientId: string, serverId: string): Promise<void> {
    const { sessions, notices, services } = this.parts;
    const stored = await sessions.get(clientId);
    const { connection } = stored?.value ?? {};
    if (!stored || connection?.serverId !== serverId) return;
    // The server may only be frozen.
    await notices.leave(connection);
    const session = disconnected(afterCrash(stored.value), services.context.runtime.nowMs());
    try {
      await sessions.put(session, stored.version);
    } catch (error) {
      if (!(error instanceof SessionChanged)) throw error;
    }
    await this.ended.attendTo(session);
  }
}
