// A session as it is stored. docs/format.md describes these shapes.
import { ByteBudget } from "../base/byte-budget.ts";
import { checksum } from "../base/checksum.ts";
import { BucketlogError, required } from "../base/errors.ts";
import { SECOND_MS } from "../base/sizes.ts";
import type { WriteIntent } from "../produce/message-writer.ts";
import { type Codec, type DocumentContext, Documents, jsonCodec, type Versioned } from "../storage/documents.ts";
import { MAX_VALUE_BYTES } from "../storage/metadata-store.ts";
import { MQTT_SPACES } from "../storage/mqtt-spaces.ts";
import type { Message, MessageProperties, Place, Qos } from "./message.ts";

/** When a fleet connects at once, the rest wait here, where no storage deadline is running. */
const MAX_CALLS_AT_ONCE = 256;
export const NEVER_EXPIRES = 0xffff_ffff;
export const MAX_CLIENT_ID_BYTES = 256;

export interface SubscriptionOptions {
  qos: Qos;
  noLocal: boolean;
  retainAsPublished: boolean;
  id?: number | undefined;
}

export interface StoredSubscription extends SubscriptionOptions {
  /** As the client gave it, with any `$share/`. */
  filter: string;
  /** Where it begins, by topic id and partition, for as long as the session's own offset there is lower. */
  starts?: [place: string, offset: number][] | undefined;
  /** The part of the retained topic whose matching messages it has yet to be sent. */
  retained?: RetainedRange | undefined;
}

export interface RetainedRange {
  topicId: string;
  offset: number;
  end: number;
}

/** In each partition, the first offset that has not been looked at. The id is empty if the topic did not exist. */
export interface Position {
  topic: string;
  topicId: string;
  offsets: number[];
}

export interface StoredDelivery {
  packetId: number;
  place: Place;
  qos: Qos;
  retain: boolean;
  subscriptionIds: readonly number[];
  /** PUBREC has come, so only PUBREL may be sent again. */
  isReleased: boolean;
}

/** Messages that are to be stored once, in one partition. Those of them that are retained have a second intent. */
export interface OnceWrite {
  log: WriteIntent;
  retained?: WriteIntent | undefined;
}

export interface StoredWill extends Omit<Message, "payload" | "properties"> {
  /** In base64, as is the correlation data. */
  payload: string;
  properties: Omit<MessageProperties, "correlationData"> & { correlationData?: string | undefined };
  delaySeconds: number;
  /** Set once a server has begun to publish it. */
  write?: OnceWrite | undefined;
}

/** What a connection changes while it holds the session. */
export interface SessionProgress {
  subscriptions: StoredSubscription[];
  positions: Position[];
  /** Sent to the client and not yet acknowledged, oldest first. */
  inFlight: StoredDelivery[];
  nextPacketId: number;
  /** The packet ids of the client's QoS 2 messages that are stored and wait for PUBREL, as runs of consecutive ones. */
  received: [first: number, count: number][];
  /** Those that may or may not be stored. */
  writing: (OnceWrite & { packetIds: number[] })[];
}

export interface StoredSession extends SessionProgress {
  /** New after each clean start. */
  id: string;
  clientId: string;
  /** The id of the key, or the subject, that last connected. */
  caller?: string | undefined;
  address: string;
  expirySeconds: number;
  /** When the last CONNECT arrived. One that arrived earlier is refused. */
  connectedAtMs: number;
  /** Exactly one of these two is set. */
  connection?: { id: string; serverId: string } | undefined;
  disconnectedAtMs?: number | undefined;
  will?: StoredWill | undefined;
}

export function noProgress(): SessionProgress {
  return { subscriptions: [], positions: [], inFlight: [], nextPacketId: 1, received: [], writing: [] };
}

export function disconnected(session: StoredSession, nowMs: number): StoredSession {
  return { ...session, connection: undefined, disconnectedAtMs: session.disconnectedAtMs ?? nowMs };
}

/** Infinity while it is connected. */
export function expiryMsOf({ disconnectedAtMs, expirySeconds }: StoredSession): number {
  if (disconnectedAtMs === undefined || expirySeconds === NEVER_EXPIRES) return Infinity;
  // One that ends with its connection has ended by any clock.
  return expirySeconds === 0 ? 0 : disconnectedAtMs + expirySeconds * SECOND_MS;
}

/** Another process has written the session since this one read it. */
export class SessionChanged extends Error {}

const sessionCodec: Codec<StoredSession> = {
  ...jsonCodec<StoredSession>("session"),
  encode(session) {
    const bytes = jsonCodec<StoredSession>("session").encode(session);
    if (bytes.length <= MAX_VALUE_BYTES) return bytes;
    const detail = `The session takes over ${MAX_VALUE_BYTES} bytes. Use fewer subscriptions, or topics with fewer partitions.`;
    throw new BucketlogError("too_large", detail);
  },
};

export class SessionStore {
  private readonly shards: Documents<StoredSession>[];
  private readonly calls = new ByteBudget(MAX_CALLS_AT_ONCE);

  constructor(private readonly context: DocumentContext) {
    this.shards = MQTT_SPACES.sessions.map((space) => new Documents(context, space, sessionCodec));
  }

  get(clientId: string): Promise<Versioned<StoredSession> | undefined> {
    return this.inTurn(() => this.shardFor(clientId).get(encodeURIComponent(clientId)));
  }

  /** Throws `SessionChanged` unless it is still at that version. Null means that there must be none. */
  async put(value: StoredSession, ifVersion: string | null): Promise<Versioned<StoredSession>> {
    const [{ clientId }, version] = [value, this.context.runtime.newId()];
    const replace = (): Promise<boolean> =>
      this.shardFor(clientId).replace(encodeURIComponent(clientId), ifVersion, value, version);
    if (await this.inTurn(replace)) return { value, version };
    throw new SessionChanged();
  }

  async delete(clientId: string, ifVersion: string): Promise<void> {
    const key = {
      space: required(MQTT_SPACES.sessions[shardOf(clientId)], "a shard"),
      name: encodeURIComponent(clientId),
    };
    if (!(await this.inTurn(() => this.context.metadata.delete(key, ifVersion)))) throw new SessionChanged();
  }

  dropIfDamaged(clientId: string): Promise<void> {
    return this.shardFor(clientId).dropIfDamaged(encodeURIComponent(clientId));
  }

  /** In a fixed order that means nothing, from the one after this client id. */
  async *list(after?: string): AsyncGenerator<{ clientId: string; read: () => Versioned<StoredSession> }> {
    const first = after === undefined ? 0 : shardOf(after);
    for (const [index, shard] of this.shards.slice(first).entries()) {
      const range = index === 0 && after ? { after: encodeURIComponent(after) } : {};
      for await (const { name, read } of shard.list(range)) yield { clientId: decodeURIComponent(name), read };
    }
  }

  private shardFor(clientId: string): Documents<StoredSession> {
    return required(this.shards[shardOf(clientId)], "a shard");
  }

  private async inTurn<Result>(call: () => Promise<Result>): Promise<Result> {
    await this.calls.takeWhenFree(1);
    return call().finally(() => this.calls.giveBack(1));
  }
}

function shardOf(clientId: string): number {
  return checksum(Buffer.from(clientId)) % MQTT_SPACES.sessions.length;
}
