import type { Duplex } from "node:stream";
import type { Logins } from "../auth/logins.ts";
import type { AnswerBudget } from "../base/answer-budget.ts";
import { type Awaitable, deferred } from "../base/async.ts";
import { BucketlogError } from "../base/errors.ts";
import type { Runtime } from "../base/runtime.ts";
import { KIB, SECOND_MS, totalLength } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import type { Queued } from "../pubsub/delivery-queue.ts";
import type { Client, Delivery } from "../pubsub/outbox.ts";
import { SessionLost } from "../pubsub/session-claim.ts";
import type { Ending, Session } from "../pubsub/session.ts";
import type { Sessions } from "../pubsub/sessions.ts";
import { MAX_CLIENT_ID_BYTES } from "../pubsub/stored-session.ts";
import { type Connections, LOGIN_MS, type OpenConnection } from "../sockets/connections.ts";
import { FRAME_OVERHEAD_BYTES, FramedSocket, type FrameHandler } from "../sockets/framed-socket.ts";
import { type Connect, MAX_TOPIC_ALIASES, type Packet, PacketDecoder } from "./decode.ts";
import { PacketEncoder, PINGRESP } from "./encode.ts";
import { connectReasonOf, MqttError, protocolError, REASON, reasonOf } from "./errors.ts";
import { Requests } from "./requests.ts";

/** It has room for the largest will, and a token. */
const MAX_CONNECT_BYTES = 96 * KIB;
const KEEP_ALIVE_FACTOR = 1.5;

/** What all of a server's MQTT connections share. */
export interface MqttServices {
  runtime: Runtime;
  answerBudget: AnswerBudget;
  logins: Logins;
  sessions: Sessions;
  connections: Connections;
  maxPacketBytes: number;
  /** When bytes that are being read now reached this machine. */
  arrivalMs(): number;
}

/** One client. Acknowledgements and pings are dealt with as they come, and all its other packets in order. */
export class Connection implements FrameHandler, Client, OpenConnection {
  receiveMaximum = 0;
  private readonly done = deferred<void>();
  readonly ended = this.done.promise;
  private readonly socket: FramedSocket;
  private readonly decoder = new PacketDecoder();
  private encoder: PacketEncoder | undefined;
  private connect: Omit<Connect, "will" | "secret"> | undefined;
  private session: Session | undefined;
  private requests: Requests | undefined;
  private logOut: (() => void) | undefined;
  private waiting: Packet[] = [];
  private waitingBytes = 0;
  private isWorking = false;
  /** No more packets will be read. `error` is what the client is told, once those that were read have been dealt with. */
  private closing: { error?: unknown } | undefined;
  private ending: Ending = { keepsWill: true };

  constructor(
    stream: Duplex,
    private readonly address: string,
    private readonly services: MqttServices,
    /** When the connection arrived, if it may have waited to be accepted. */
    private arrivalMs?: number,
  ) {
    this.socket = new FramedSocket(stream, services.runtime, services.connections.budget, this);
  }

  sizeOf(bytes: Buffer, start: number): number | undefined {
    return this.decoder.sizeOf(bytes, start, this.decoder.version ? this.services.maxPacketBytes : MAX_CONNECT_BYTES);
  }

  onFrame(frame: Buffer): void {
    const packet = this.decoder.decode(frame);
    if (packet.type === "connect") {
      this.arrivalMs ??= this.services.arrivalMs();
      this.socket.suspend(true);
    }
    if (this.session && this.answerAtOnce(packet, this.session)) return;
    this.waiting.push(packet);
    this.waitingBytes += frame.length + FRAME_OVERHEAD_BYTES;
    this.socket.addWaiting(frame.length + FRAME_OVERHEAD_BYTES);
    if (packet.type === "disconnect") this.closeAfterWaiting();
    else this.work();
  }

  onFailure(error: unknown): void {
    this.closeAfterWaiting(error);
  }

  onClose(): void {
    this.closeAfterWaiting();
  }

  stop(): void {
    if (!this.closing)
      this.closeAfterWaiting(new MqttError("serverShuttingDown", "The server is stopping. Connect again."));
  }

  handOver(): void {
    if (!this.closing) this.closeAfterWaiting(new SessionLost());
  }

  /** Unlike the four above, it drops the packets that wait, none of which has been acknowledged. */
  fail(error: unknown): void {
    // A client that said goodbye before it was taken over has no will.
    const last = this.waiting.at(-1);
    this.waiting = last?.type === "disconnect" ? [last] : [];
    if (error instanceof BucketlogError && error.code === "unauthenticated") this.ending = { keepsWill: false };
    this.closeAfterWaiting(error);
  }

  tick(elapsedMs: number): void {
    const limitMs = this.connect ? KEEP_ALIVE_FACTOR * this.connect.keepAliveSeconds * SECOND_MS || Infinity : LOGIN_MS;
    // The first tick comes up to a whole tick after the packet.
    if (this.closing || this.socket.addSilence(elapsedMs) - elapsedMs < limitMs) return;
    this.closeAfterWaiting(new MqttError("keepAliveTimeout", `It sent no whole packet for ${limitMs / SECOND_MS} s.`));
  }

  fits(queued: Queued): boolean {
    const { maxPacketBytes = Infinity } = this.connect ?? {};
    const { message, subscriptionIds } = queued;
    // A packet is larger than its record by at most a few bytes for each property.
    if (
      message.sizeBytes + 5 * (message.properties.userProperties.length + subscriptionIds.length) + 64 <
      maxPacketBytes
    )
      return true;
    const header = this.encoder?.publishHeader(queued, 1, false, 0);
    return (header?.length ?? 0) + message.payload.length <= maxPacketBytes;
  }

  async send(deliveries: readonly Delivery[]): Promise<void> {
    const { runtime, answerBudget, connections } = this.services;
    const [{ encoder, session }, nowMs] = [this, runtime.nowMs()];
    if (!encoder || !session) return;
    const chunks = deliveries.flatMap((one) => [
      encoder.publishHeader(one, one.packetId, one.isDuplicate, nowMs),
      one.message.payload,
    ]);
    const reservation = answerBudget.newReservation();
    await reservation.acquire(totalLength(chunks), session.closed);
    if (session.closed.aborted) {
      reservation.release();
      return;
    }
    connections.counts.delivered += deliveries.length;
    await this.socket.send(chunks, reservation);
  }

  sendRelease(packetId: number, isKnown: boolean): void {
    if (this.encoder)
      this.socket.reply(this.encoder.acknowledgement("pubrel", packetId, isKnown ? "success" : "packetIdNotFound"));
  }

  private answerAtOnce(packet: Packet, { outbox }: Session): boolean {
    if (packet.type === "pingreq") this.socket.reply(PINGRESP);
    else if (packet.type === "pubrec" && packet.reasonCode < REASON.unspecified) outbox.onReceived(packet.packetId);
    else if (packet.type === "puback" || packet.type === "pubrec" || packet.type === "pubcomp")
      outbox.onFinished(packet.packetId, packet.type);
    else return false;
    return true;
  }

  private closeAfterWaiting(error?: unknown): void {
    if (!this.closing) this.session?.outbox.pause();
    this.closing ??= {};
    this.closing.error ??= error;
    this.socket.stopReading();
    this.work();
  }

  private work(): void {
    if (this.isWorking) return;
    this.isWorking = true;
    void this.workUntilIdle();
  }

  private async workUntilIdle(): Promise<void> {
    // The rest of the socket's chunk has more packets, which can share a write.
    await Promise.resolve();
    while (this.waiting.length > 0) {
      const sizeBytes = this.waitingBytes;
      this.waitingBytes = 0;
      for (let count = this.waiting.length; count > 0 && this.waiting.length > 0;) {
        const packets = takeAlike(this.waiting, count);
        count -= packets.length;
        try {
          await this.handle(packets);
        } catch (error) {
          this.fail(error);
        }
      }
      this.socket.addWaiting(-sizeBytes);
    }
    if (!this.closing) return void (this.isWorking = false);
    this.socket.addWaiting(-this.waitingBytes);
    await this.close(this.closing.error);
    this.done.resolve();
  }

  private handle(packets: Packet[]): Awaitable<void> {
    const packet = packets[0];
    const { session, requests } = this;
    if (packet?.type === "connect") return this.services.connections.timed("connect", () => this.open(packet));
    if (!packet || !session || !requests || this.answerAtOnce(packet, session)) return;
    if (packet.type !== "disconnect") return requests.handle(packets);
    if (packet.expirySeconds && !session.isPersistent)
      throw protocolError("A session that began without an expiry interval cannot be given one");
    this.ending = {
      keepsWill: packet.reasonCode !== REASON.success && this.ending.keepsWill,
      expirySeconds: packet.expirySeconds,
    };
  }

  private async open({ will, secret, ...connect }: Connect): Promise<void> {
    const { runtime, logins, sessions, connections, maxPacketBytes } = this.services;
    const version = this.decoder.version ?? 4;
    const encoder = (this.encoder = new PacketEncoder(version, connect));
    [this.connect, this.receiveMaximum] = [connect, connect.receiveMaximum];
    if (Buffer.byteLength(connect.clientId) > MAX_CLIENT_ID_BYTES)
      throw new MqttError("invalidClientId", `A client id may have ${MAX_CLIENT_ID_BYTES} bytes.`);
    if (connect.clientId === "" && version === 4 && !connect.cleanStart)
      throw new MqttError("invalidClientId", "A session that is not clean needs a client id.");
    const assignedClientId = connect.clientId === "" ? `auto-${runtime.newId()}` : undefined;

    const { login, logOut } = await logins.logIn(secret, (refusal) => refusal && this.fail(refusal));
    this.logOut = logOut;
    const { cleanStart, expirySeconds } = connect;
    const clientId = assignedClientId ?? connect.clientId;
    const request = {
      clientId,
      cleanStart,
      expirySeconds,
      will,
      address: this.address,
      arrivalMs: this.arrivalMs ?? runtime.nowMs(),
    };
    const { session, isResumed } = await sessions.open(request, login, this);
    this.session = session;
    this.requests = new Requests(session, version, encoder, this.socket, connections);
    this.socket.reply(
      encoder.connack(isResumed, {
        assignedClientId,
        topicAliasMaximum: MAX_TOPIC_ALIASES,
        maximumPacketSize: maxPacketBytes,
      }),
    );
    this.socket.suspend(false);
    if (!this.closing) session.outbox.resume();
  }

  private async close(given: unknown): Promise<void> {
    const { session, socket, decoder } = this;
    const { connections, sessions } = this.services;
    const error =
      given instanceof SessionLost
        ? new MqttError("sessionTakenOver", "Its session has been taken over or deleted.")
        : given;
    if (error !== undefined) {
      const detail = error instanceof MqttError ? error.message : connections.describe(error);
      const encoder = this.encoder ?? (decoder.version && new PacketEncoder(decoder.version));
      const last = session
        ? encoder?.disconnect(reasonOf(error), detail)
        : encoder?.refusedConnack(connectReasonOf(error), detail);
      if (last) socket.reply(last);
      const who = `${this.connect?.clientId ? `of ${quote(this.connect.clientId)} ` : ""}from ${this.address}`;
      if (reasonOf(error) !== "serverShuttingDown") connections.warn(`Closed the MQTT connection ${who}: ${detail}`);
    }
    // A client that waits for the socket to close then finds its session saved.
    if (session) await sessions.close(session, this.ending);
    socket.end();
    this.logOut?.();
    await socket.closed;
  }
}

/** Removes the first packet, and if that is part of publishing, those after it that are too. */
function takeAlike(waiting: Packet[], maxCount: number): Packet[] {
  const firstOther = waiting.findIndex(({ type }) => type !== "publish" && type !== "pubrel");
  return waiting.splice(0, Math.min(maxCount, firstOther === -1 ? waiting.length : Math.max(1, firstOther)));
}
