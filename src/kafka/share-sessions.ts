import { messageOf } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import type { ShareServices } from "../share/share-queues.ts";
import { ShareSession } from "../share/share-session.ts";
import { KafkaError } from "./errors.ts";

/** The epochs by which a request opens or closes a session. Every other request has the next number. */
export const SESSION_EPOCH = { open: 0, close: -1 };
const LAST_EPOCH = 2 ** 31 - 1;
const MAX_SESSIONS_PER_CONNECTION = 16;
const MAX_PARTITIONS_PER_SESSION = 20_000;

interface TopicPartitions {
  id: string;
  partitions: number[];
}

/** A share session as the protocol has it. */
export class OpenSession {
  nextEpoch = 1;
  /** What the member fetches, by topic id. */
  readonly partitions = new Map<string, Set<number>>();

  constructor(
    readonly key: string,
    readonly group: string,
    readonly session: ShareSession,
    readonly connection: object,
  ) {}

  /** A request names only what has changed. */
  change(added: readonly TopicPartitions[], forgotten: readonly TopicPartitions[]): void {
    for (const { id, partitions } of added) {
      const own = this.partitions.get(id) ?? new Set<number>();
      this.partitions.set(id, own);
      for (const one of partitions) own.add(one);
    }
    for (const { id, partitions } of forgotten) for (const one of partitions) this.partitions.get(id)?.delete(one);
    for (const [id, own] of this.partitions) if (own.size === 0) this.partitions.delete(id);
    if (sum(this.partitions.values(), ({ size }) => size) <= MAX_PARTITIONS_PER_SESSION) return;
    this.partitions.clear();
    throw new KafkaError(
      "INVALID_REQUEST",
      `A share session can have at most ${MAX_PARTITIONS_PER_SESSION} partitions.`,
    );
  }
}

/** One server's share sessions. Any connection can use one, and it ends with the connection that opened it. */
export class ShareSessions {
  private readonly byKey = new Map<string, OpenSession>();
  private readonly byConnection = new WeakMap<object, Set<OpenSession>>();

  constructor(private readonly services: ShareServices) {}

  /** A member that opens a session again keeps the messages that it had. */
  open(group: string, memberId: string, connection: object): OpenSession {
    const key = JSON.stringify([group, memberId]);
    const [earlier, own] = [this.byKey.get(key), this.byConnection.get(connection) ?? new Set<OpenSession>()];
    if (own.size >= MAX_SESSIONS_PER_CONNECTION && earlier?.connection !== connection) {
      const detail = `A connection can have at most ${MAX_SESSIONS_PER_CONNECTION} share sessions.`;
      throw new KafkaError("SHARE_SESSION_LIMIT_REACHED", detail);
    }
    if (earlier) this.remove(earlier);
    const opened = new OpenSession(key, group, earlier?.session ?? new ShareSession(this.services, group), connection);
    this.byKey.set(key, opened);
    this.byConnection.set(connection, own.add(opened));
    return opened;
  }

  resume(group: string, memberId: string, epoch: number): OpenSession {
    const found = epoch === SESSION_EPOCH.open ? undefined : this.byKey.get(JSON.stringify([group, memberId]));
    if (!found && epoch !== SESSION_EPOCH.open) throw new KafkaError("SHARE_SESSION_NOT_FOUND");
    if (!found || (epoch !== found.nextEpoch && epoch !== SESSION_EPOCH.close))
      throw new KafkaError("INVALID_SHARE_SESSION_EPOCH");
    found.nextEpoch = epoch === LAST_EPOCH ? 1 : epoch + 1;
    return found;
  }

  /** It never fails: messages that cannot be given back now come back when their locks end. */
  async close(open: OpenSession): Promise<void> {
    if (this.byKey.get(open.key) !== open) return;
    this.remove(open);
    await open.session.close().catch((error: unknown) => {
      const { observer } = this.services.groupServices.context;
      observer.warn(
        `Giving back the messages of a member of share group ${quote(open.group)} failed: ${messageOf(error)}`,
      );
    });
  }

  async closeAllOf(connection: object): Promise<void> {
    for (const open of [...(this.byConnection.get(connection) ?? [])]) await this.close(open);
  }

  private remove(open: OpenSession): void {
    this.byKey.delete(open.key);
    this.byConnection.get(open.connection)?.delete(open);
  }
}
