import type { Login } from "../auth/logins.ts";
import { BucketlogError, hasCode, overloaded } from "../base/errors.ts";
import { repeat, warnOf } from "../base/repeat.ts";
import { backOff, isRecent, sleep } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { refuseIfLate } from "../journal/late-requests.ts";
import { headerOf } from "../records/record.ts";
import { MQTT_LEVEL, needsUpgrade } from "../storage/cluster-format.ts";
import type { Versioned } from "../storage/documents.ts";
import { mayHaveTakenEffect } from "../storage/storage-error.ts";
import { QueuedBytes } from "./delivery-queue.ts";
import { DisconnectedSessions, storedWillOf, type Will } from "./disconnected-sessions.ts";
import { afterCrash } from "./in-flight.ts";
import { MessageStore } from "./message-store.ts";
import { MQTT_HEADERS } from "./message.ts";
import type { Client } from "./outbox.ts";
import { Retained } from "./retained.ts";
import type { ServerParts } from "./server-parts.ts";
import type { PubSubServices } from "./services.ts";
import { SessionSweep } from "./session-sweep.ts";
import { type Ending, Session } from "./session.ts";
import { ShareReaders } from "./share-reader.ts";
import { Shares } from "./shares.ts";
import {
  disconnected,
  expiryMsOf,
  noProgress,
  SessionChanged,
  SessionStore,
  type StoredSession,
} from "./stored-session.ts";
import { SubscriptionIndex } from "./subscription-index.ts";
import { TakeoverNotices } from "./takeover-notices.ts";
import { TopicReader } from "./topic-reader.ts";

const MAX_ATTEMPTS = 8;
const MAX_RETRY_MS = 10 * SECOND_MS;

type Stored = Versioned<StoredSession>;

export interface ConnectRequest {
  clientId: string;
  cleanStart: boolean;
  expirySeconds: number;
  will: Will | undefined;
  address: string;
  arrivalMs: number;
}

/** The MQTT sessions of one server. about.ts explains the rules. */
export class Sessions {
  private readonly parts: ServerParts;
  private readonly ended: DisconnectedSessions;
  /** By connection id. */
  private readonly held = new Map<string, Session>();
  private readonly stopping = new AbortController();
  private readonly loops: Promise<void>[];

  constructor(private readonly services: PubSubServices) {
    const { context, routes, tuning, server } = services;
    const [index, queued] = [new SubscriptionIndex(), new QueuedBytes(tuning.maxQueuedBytesInAll)];
    const readers = new Map(routes.topics.map((topic) => [topic, new TopicReader(services, topic, index, queued)]));
    const [retained, shares, notices] = [new Retained(services), new Shares(services), new TakeoverNotices(context)];
    const store = new MessageStore(services, retained, (topic) => readers.get(topic)?.lookAgain());
    const shareReaders = new ShareReaders(services, shares);
    this.parts = {
      services,
      sessions: new SessionStore(context),
      notices,
      store,
      retained,
      index,
      queued,
      readers,
      shares,
      shareReaders,
    };
    this.ended = new DisconnectedSessions(this.parts);
    const { signal } = this.stopping;
    this.loops = [
      new SessionSweep(this.parts, this.ended, signal).runUntilStopped(),
      repeat(context, "Reading MQTT takeovers", tuning.noticePollMs, signal, async () => {
        if (this.held.size > 0) await notices.take(server.id, (id) => this.held.get(id)?.client.handOver());
      }),
    ];
  }

  /** Takes the client's session, or begins one. Afterwards, resume its outbox, and in the end pass it to `close`. */
  async open(request: ConnectRequest, login: Login, client: Client): Promise<{ session: Session; isResumed: boolean }> {
    const { context } = this.services;
    if (!(await context.format.allows(MQTT_LEVEL)))
      throw new BucketlogError("storage_unavailable", needsUpgrade("MQTT", MQTT_LEVEL, context.format.level).message);
    if (request.will) {
      const checked = await this.parts.store.check(
        request.will,
        login.grants,
        headerOf(MQTT_HEADERS.clientId, request.clientId),
      );
      if (checked instanceof BucketlogError)
        throw new BucketlogError(checked.code, `The will is refused. ${checked.message}`);
    }
    for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
      try {
        return await this.claim(request, login, client);
      } catch (error) {
        if (!(error instanceof SessionChanged)) throw error;
      }
      await backOff(context.runtime, attempt, 5, 200);
    }
    throw overloaded(
      `Other connections keep taking the session of ${quote(request.clientId)}. Give each client its own id.`,
    );
  }

  /** Saves the session, lets go of it, and publishes its will. If storage is down, it goes on trying in the background. */
  async close(session: Session, ending: Ending): Promise<void> {
    const { context } = this.services;
    const left = await session.close(ending);
    const release = async (): Promise<boolean> => {
      try {
        await session.release();
      } catch (error) {
        warnOf(context, "Saving an MQTT session")(error);
        // The sweep deals with what a stopping server leaves, and the next CONNECT with one that cannot be stored.
        return (
          this.stopping.signal.aborted ||
          (error instanceof BucketlogError && !error.retriable && error.code !== "outcome_unknown")
        );
      }
      if (left) await this.ended.attendTo(left);
      return true;
    };
    const keepTrying = async (): Promise<void> => {
      let attempt = 0;
      do await sleep(context.runtime, Math.min(MAX_RETRY_MS, ++attempt * SECOND_MS), this.stopping.signal);
      while (!(await release()));
    };
    if (!(await release())) context.background.run("Saving an MQTT session", keepTrying(), { isOpenEnded: true });
    this.held.delete(session.connectionId);
  }

  /** Close the connections first. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.ended.stop();
    await Promise.all(this.loops);
  }

  private async claim(
    request: ConnectRequest,
    login: Login,
    client: Client,
  ): Promise<{ session: Session; isResumed: boolean }> {
    const { context, server } = this.services;
    const { runtime } = context;
    const { clientId, expirySeconds, address, will, arrivalMs } = request;
    let earlier = await this.readEarlier(request, login);
    if (earlier?.value.connection) earlier = await this.takeFrom(earlier.value.connection, earlier, request, login);
    const isResumed = earlier !== undefined && !request.cleanStart && runtime.nowMs() < expiryMsOf(earlier.value);
    earlier &&= await this.ended.doDueWork(earlier, !isResumed);

    const connection = { id: runtime.newId(), serverId: server.id };
    const value: StoredSession = {
      ...(isResumed && earlier ? earlier.value : { id: runtime.newId(), ...noProgress() }),
      clientId,
      caller: login.caller,
      address,
      expirySeconds,
      connectedAtMs: arrivalMs,
      connection,
      disconnectedAtMs: undefined,
      will: will && storedWillOf(will),
    };
    let stored: Stored | undefined;
    let session: Session | undefined;
    try {
      stored = await this.parts.sessions.put(value, earlier?.version ?? null);
      this.held.set(connection.id, (session = new Session(this.parts, stored, connection.id, login, client)));
      await session.subscriptions.resume();
      return { session, isResumed };
    } catch (error) {
      // A put that is in doubt may have made this connection the holder. No version matches "", so the claim reads first.
      if (!stored && mayHaveTakenEffect(error))
        session = new Session(this.parts, { value, version: "" }, connection.id, login, client);
      if (session) await this.close(session, { keepsWill: false });
      throw error;
    }
  }

  /** Throws if the CONNECT is older than the session's last, or the session is another key's. */
  private async readEarlier(request: ConnectRequest, login: Login): Promise<Stored | undefined> {
    const { sessions } = this.parts;
    const { context, logins } = this.services;
    const stored = await sessions.get(request.clientId).catch(async (error: unknown) => {
      if (!request.cleanStart || !hasCode(error, "data_damaged")) throw error;
      await sessions.dropIfDamaged(request.clientId);
      throw new SessionChanged();
    });
    refuseIfLate(context.runtime, request, stored?.value.connectedAtMs);
    const { caller } = stored?.value ?? {};
    const isForeign =
      stored && caller !== undefined && caller !== login.caller && context.runtime.nowMs() < expiryMsOf(stored.value);
    if (!isForeign || login.grants.allow("admin", "cluster") || !(await logins.grantsOf(caller))) return stored;
    const detail = `The client id ${quote(request.clientId)} has a session that belongs to another key. Use another id, or have that session deleted.`;
    throw new BucketlogError("forbidden", detail);
  }

  /** Asks the connection that holds the session to let go, and takes it if that does not happen soon. */
  private async takeFrom(
    holder: { id: string; serverId: string },
    held: Stored,
    request: ConnectRequest,
    login: Login,
  ): Promise<Stored | undefined> {
    const { context, tuning, server } = this.services;
    const { runtime } = context;
    const isHere = holder.serverId === server.id;
    if (isHere) this.held.get(holder.id)?.client.handOver();
    else await this.parts.notices.leave(holder);

    const startedMs = runtime.nowMs();
    const isWaiting = (): boolean => isRecent(runtime, startedMs, tuning.handOverMs);
    let current: Stored | undefined = held;
    if (isHere) {
      while (this.held.has(holder.id) && isWaiting()) await sleep(runtime, 5);
      current = await this.readEarlier(request, login);
    }
    // A server that has only just joined may not be among the known ones yet, so even an unknown one gets its time.
    for (let attempt = 1; !isHere && current?.value.connection?.id === holder.id && isWaiting(); attempt++) {
      await backOff(runtime, attempt, 20, 200);
      current = await this.readEarlier(request, login);
    }
    if (!current?.value.connection) return current;
    if (current.value.connection.id !== holder.id) throw new SessionChanged();
    // It is stored with the next write, at this version.
    return { ...current, value: disconnected(afterCrash(current.value), runtime.nowMs()) };
  }
}
