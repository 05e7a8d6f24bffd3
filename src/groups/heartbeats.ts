import { hasCode } from "../base/errors.ts";
import { isOlderThan } from "../base/runtime.ts";
import type { Context } from "../storage/context.ts";
import { Documents, jsonCodec } from "../storage/documents.ts";
import { type GroupState, type Session, sessionsOf } from "./state.ts";

const HEARTBEATS_PER_SESSION = 5;

export function heartbeatIntervalOf({ sessionTimeoutMs }: Pick<Session, "sessionTimeoutMs">): number {
  return Math.ceil(sessionTimeoutMs / HEARTBEATS_PER_SESSION);
}

/** When each member was last heard from. Heartbeats are stored outside the journal, and never confer ownership. */
export class Heartbeats {
  private readonly space: string;
  private readonly stored: Documents<{ atMs: number }>;
  /** The times that this process last read or wrote, by member id. The stored time is the same or later. */
  private known = new Map<string, number>();

  constructor(
    private readonly context: Context,
    groupId: string,
  ) {
    this.space = `heartbeats/${groupId}`;
    this.stored = new Documents(context, this.space, jsonCodec("heartbeat"));
  }

  /** Writes at most once an interval, whichever processes it is called on and however often. */
  async record(member: Session): Promise<void> {
    const { runtime } = this.context;
    const isFresh = (atMs: number): boolean => Math.abs(runtime.nowMs() - atMs) < heartbeatIntervalOf(member);
    if (isFresh(this.lastHeardMs(member))) return;
    try {
      const { atMs } = await this.stored.update(encodeURIComponent(member.id), (last) =>
        last && isFresh(last.atMs) ? last : { atMs: runtime.nowMs() },
      );
      this.known.set(member.id, atMs);
    } catch (error) {
      await this.stored.dropIfDamaged(encodeURIComponent(member.id));
      throw error;
    }
  }

  lastHeardMs(member: Session): number {
    return this.known.get(member.id) ?? member.joinedAtMs;
  }

  /** Reads storage only if some member could have expired. Allows one extra interval, for writes that were skipped. */
  async findExpired(state: GroupState): Promise<Session[]> {
    const members = new Map(sessionsOf(state).map((member) => [member.id, member]));
    for (const id of this.known.keys()) if (!members.has(id)) this.known.delete(id);
    const nowMs = this.context.runtime.nowMs();
    const seemsExpired = (member: Session): boolean =>
      isOlderThan(nowMs, this.lastHeardMs(member), member.sessionTimeoutMs + heartbeatIntervalOf(member));
    const suspects = [...members.values()].filter(seemsExpired);
    if (suspects.length > 0) await this.readAll();
    return suspects.filter(seemsExpired);
  }

  /** Returns the ids that have a stored heartbeat. A damaged heartbeat counts as silence. */
  async readAll(): Promise<string[]> {
    const ids: string[] = [];
    for await (const { name, read } of this.stored.list()) {
      const id = decodeURIComponent(name);
      ids.push(id);
      try {
        this.known.set(id, read().value.atMs);
      } catch (error) {
        if (!hasCode(error, "data_damaged")) throw error;
        this.context.observer.warn(error.message);
      }
    }
    return ids;
  }

  async delete(memberIds: readonly string[]): Promise<void> {
    if (memberIds.length > 0) await this.context.metadata.purge(this.space, memberIds.map(encodeURIComponent));
  }
}
