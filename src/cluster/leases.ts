import { messageOf } from "../base/errors.ts";
import { isRecent } from "../base/runtime.ts";
import { NEWEST_LEVEL } from "../storage/cluster-format.ts";
import type { Context } from "../storage/context.ts";
import { Documents, jsonCodec } from "../storage/documents.ts";

/** An expired lease is deleted after this many times its length. */
const KEPT_LEASE_LENGTHS = 10;

/** Where Kafka clients find a server. */
export interface KafkaAddress {
  host: string;
  port: number;
  /** Clients in this zone are sent here. Releases that do not know of zones ignore it. */
  zone?: string;
  /** The address of its second listener, if it has one. */
  external?: { host: string; port: number };
}

export interface LeaseHolder {
  /** New for each process. */
  id: string;
  /** A server is given lanes to lead. A single maintenance run leads only those that have no leader, briefly. */
  role: "server" | "maintenance";
  /** The same when a server is restarted in the same place, so that it gets its lanes back. */
  name: string;
  url?: string;
  kafka?: KafkaAddress;
  /** Whether it delivers subscriptions. */
  dispatches?: true;
  /** Whether it speaks MQTT, and so may sweep the sessions. */
  speaksMqtt?: true;
  startedAtMs: number;
}

export interface Lease extends LeaseHolder {
  renewedAtMs: number;
  lengthMs: number;
  /** The highest format level that its holder knows. It is absent for level 1. */
  level?: number;
}

export function levelOf(lease: Lease): number {
  return lease.level ?? 1;
}

/** One item for each live process. A lease decides only who does the work: no data depends on one being right. */
export class Leases {
  private readonly stored: Documents<Lease>;
  /** When each lease was last seen to change, by this process's clock. */
  private watched = new Map<string, { version: string; seenAtMs: number; hasChanged: boolean }>();

  constructor(
    private readonly context: Context,
    private readonly lengthMs: number,
  ) {
    this.stored = new Documents(context, "leases", jsonCodec("lease"));
  }

  async renew(holder: LeaseHolder): Promise<void> {
    const lease = {
      ...holder,
      renewedAtMs: this.context.runtime.nowMs(),
      lengthMs: this.lengthMs,
      level: NEWEST_LEVEL,
    };
    await this.stored.update(holder.id, (current) => (current?.renewedAtMs === lease.renewedAtMs ? current : lease));
  }

  release(id: string): Promise<void> {
    return this.stored.deleteIf(id, () => true);
  }

  /**
   * In order of id. Of servers with one name, only the newest can still be running. A process that does not know the
   * cluster's format level can do no work, and is left out.
   */
  async live(): Promise<Lease[]> {
    const live = (await this.readAll())
      .filter(({ silentMs, lease }) => silentMs < lease.lengthMs && levelOf(lease) >= this.context.format.level)
      .map(({ lease }) => lease);
    const isReplaced = (lease: Lease): boolean =>
      lease.role === "server" &&
      live.some((other) => other.name === lease.name && other.renewedAtMs > lease.renewedAtMs);
    return live.filter((lease) => !isReplaced(lease));
  }

  async deleteExpired(): Promise<void> {
    for (const { lease, silentMs } of await this.readAll()) {
      if (silentMs < KEPT_LEASE_LENGTHS * lease.lengthMs) continue;
      await this.stored.deleteIf(lease.id, (current) => current.renewedAtMs === lease.renewedAtMs);
    }
  }

  /** Once a lease has been seen to change, its holder's clock no longer matters, and only this one's is used. */
  private async readAll(): Promise<{ lease: Lease; silentMs: number }[]> {
    const { runtime, observer } = this.context;
    const found: { lease: Lease; silentMs: number }[] = [];
    const watched: typeof this.watched = new Map();
    for await (const { name, read } of this.stored.list()) {
      try {
        const { value: lease, version } = read();
        const nowMs = runtime.nowMs();
        const earlier = this.watched.get(name);
        const hasChanged = earlier !== undefined && isRecent(runtime, earlier.seenAtMs, lease.lengthMs);
        const seen = earlier?.version === version ? earlier : { version, seenAtMs: nowMs, hasChanged };
        watched.set(name, seen);
        const unchangedMs = Math.abs(nowMs - seen.seenAtMs);
        found.push({
          lease,
          silentMs: seen.hasChanged ? unchangedMs : Math.max(unchangedMs, Math.abs(nowMs - lease.renewedAtMs)),
        });
      } catch (error) {
        observer.warn(messageOf(error));
        await this.stored.dropIfDamaged(name);
      }
    }
    this.watched = watched;
    return found;
  }
}
