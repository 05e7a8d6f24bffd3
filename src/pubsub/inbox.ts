import type { Login } from "../auth/logins.ts";
import { lazily } from "../base/async.ts";
import { groupBy, groupNeighbours, upTo } from "../base/collections.ts";
import { BucketlogError } from "../base/errors.ts";
import { headerOf, type RecordHeader } from "../records/record.ts";
import type { Accepted, MessageStore } from "./message-store.ts";
import { type Message, MQTT_HEADERS } from "./message.ts";
import { SessionLost } from "./session-claim.ts";
import type { SessionProgress } from "./stored-session.ts";

export interface Published extends Message {
  packetId: number;
}

/** What an inbox and an outbox need of their session. */
export interface Owner {
  readonly clientId: string;
  readonly login: Login;
  /** Whether the session outlives its connection. If not, neither needs to save anything. */
  readonly isPersistent: boolean;
  /** Aborts when the connection has ended. */
  readonly closed: AbortSignal;
  save(): Promise<void>;
  saveSoon(): void;
}

/** The messages that a session's client publishes. Its caller makes one call at a time, which keeps them in order. */
export class Inbox {
  private readonly received: Set<number>;
  private writing: SessionProgress["writing"];
  private readonly publisher: RecordHeader;

  /** Finds out what became of the writes that an earlier connection had begun. */
  readonly recover = lazily(async () => {
    for (const write of [...this.writing]) {
      const wasStored = await this.store.wasStored(write, this.owner.closed);
      if (wasStored === undefined) throw new SessionLost();
      if (wasStored) for (const packetId of write.packetIds) this.received.add(packetId);
      this.writing = this.writing.filter((other) => other !== write);
      this.owner.saveSoon();
    }
  });

  constructor(
    private readonly store: MessageStore,
    private readonly owner: Owner,
    { received, writing }: SessionProgress,
  ) {
    this.received = new Set(received.flatMap(([first, count]) => upTo(count).map((index) => first + index)));
    this.writing = writing;
    this.publisher = headerOf(MQTT_HEADERS.clientId, owner.clientId);
  }

  /**
   * Resolves once the messages are committed, with the refusal of each that was not. It stops after a refusal that the
   * client cannot be told of, since the connection must then be closed. If it throws, any of them may have been stored.
   */
  async publish(
    messages: readonly Published[],
    canRefuse: (message: Published) => boolean,
  ): Promise<(BucketlogError | undefined)[]> {
    const { owner, store, received } = this;
    if (this.writing.length > 0) await this.recover();
    if (!owner.login.isCurrent) await owner.login.confirm();

    const refusals: (BucketlogError | undefined)[] = [];
    const accepted: Accepted[] = [];
    let exactlyOnce: Map<number, Accepted> | undefined;
    for (const message of messages) {
      const isRepeat = message.qos === 2 && (received.has(message.packetId) || exactlyOnce?.has(message.packetId));
      const checking = isRepeat ? undefined : store.check(message, owner.login.grants, this.publisher);
      const result = checking instanceof Promise ? await checking : checking;
      if (result instanceof BucketlogError) {
        refusals.push(result);
        if (canRefuse(message)) continue;
        break;
      }
      refusals.push(undefined);
      if (result) accepted.push(result);
      if (result && message.qos === 2) (exactlyOnce ??= new Map()).set(message.packetId, result);
    }
    if (exactlyOnce && owner.isPersistent) await this.storeOnce(accepted, exactlyOnce);
    else if (accepted.length > 0) await store.store(accepted, this);
    for (const packetId of exactlyOnce?.keys() ?? []) received.add(packetId);
    return refusals;
  }

  /** For PUBREL. Resolves once the client may use the ids again, and says which of them were known. */
  async release(packetIds: readonly number[]): Promise<boolean[]> {
    if (this.writing.length > 0) await this.recover();
    const wereKnown = packetIds.map((packetId) => this.received.delete(packetId));
    if (this.owner.isPersistent && wereKnown.includes(true)) await this.owner.save();
    return wereKnown;
  }

  snapshot(): Pick<SessionProgress, "received" | "writing"> {
    const runs = groupNeighbours(
      [...this.received].sort((left, right) => left - right),
      (first): [number, number] => [first, 1],
      ([first, count], next): [number, number] | undefined => (next === first + count ? [first, count + 1] : undefined),
    );
    return { received: runs.map(({ summary }) => summary), writing: this.writing };
  }

  /** Messages of a lower QoS go in the same writes, so that they keep their order. */
  private async storeOnce(accepted: Accepted[], exactlyOnce: ReadonlyMap<number, Accepted>): Promise<void> {
    const { owner, store } = this;
    const idsByPartition = groupBy(exactlyOnce, ([, message]) => store.partitionKeyOf(message));
    const planned = await Promise.all(
      Array.from(
        groupBy(accepted, (message) => store.partitionKeyOf(message)),
        async ([key, messages]) => {
          const packetIds = (idsByPartition.get(key) ?? []).map(([packetId]) => packetId);
          return { write: { ...(await store.intend(messages)), packetIds }, messages };
        },
      ),
    );
    this.writing = planned.map(({ write }) => write);
    await owner.save();
    await Promise.all(planned.map(({ write, messages }) => store.storeOnce(write, messages)));
    // No save may see the ids in neither place.
    for (const packetId of exactlyOnce.keys()) this.received.add(packetId);
    this.writing = [];
    owner.saveSoon();
  }
}
