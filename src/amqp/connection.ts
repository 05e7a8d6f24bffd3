import type { Duplex } from "node:stream";
import type { Logins } from "../auth/logins.ts";
import { deferred } from "../base/async.ts";
import { KIB, SECOND_MS, sum } from "../base/sizes.ts";
import { LOGIN_MS, type OpenConnection } from "../sockets/connections.ts";
import { FRAME_OVERHEAD_BYTES, FramedSocket, type FrameHandler } from "../sockets/framed-socket.ts";
import { AmqpError, conditionOf, notAllowed, overLimit } from "./errors.ts";
import {
  decodeFrame,
  encodeFrame,
  FRAME_TYPE,
  frameSizeOf,
  framingError,
  HEADER_BYTES,
  isProtocolHeader,
} from "./frames.ts";
import { Handshake } from "./handshake.ts";
import { endingOf, errorValueOf, type LinkEnding, type Peer } from "./link.ts";
import type { Fields } from "./read-values.ts";
import { lowestFree, Session } from "./session.ts";
import { boolean, composite, map, NULL, string, symbol, symbols, uint, ushort } from "./types.ts";

/** AMQP lets no client take less than the least. The last has room for a token. */
const FRAME_BYTES = { least: 512, most: 128 * KIB, beforeLogin: 16 * KIB };
const MAX_CHANNEL = 1023;
const MAX_LINKS = 1024;
const MIN_IDLE_MS = 100;
/** Qpid JMS sends a delivery time only to a server that offers this. */
const CAPABILITIES = symbols(["DELAYED_DELIVERY"]);

/** What all of a server's AMQP connections share. */
export interface AmqpServices extends Pick<Peer, "bucketlog" | "writer" | "connections" | "maxMessageBytes"> {
  logins: Logins;
  /** Clients are asked to send something this often, and are closed after twice as long. */
  idleMs: number;
}

/** One client, and its sessions. */
export class Connection implements FrameHandler, OpenConnection {
  private readonly done = deferred<void>();
  readonly ended = this.done.promise;
  private readonly socket: FramedSocket;
  private readonly handshake: Handshake;
  private hasReadHeader = false;
  /** Until the connection is open, each frame waits for the one before. */
  private readonly opening = { last: Promise.resolve(), count: 0 };
  private peer: Peer | undefined;
  private maxChannel = MAX_CHANNEL;
  /** Those that have not ended on both sides. */
  private readonly sessions = new Set<Session>();
  private readonly byClientChannel = new Map<number, Session>();
  private ageMs = 0;
  private cancelHeartbeat: (() => void) | undefined;
  private isClosing = false;
  private hasFailed = false;

  constructor(
    stream: Duplex,
    private readonly address: string,
    private readonly services: AmqpServices,
  ) {
    this.socket = new FramedSocket(stream, services.bucketlog.context.runtime, services.connections.budget, this);
    this.handshake = new Handshake(this.socket, services.logins, (refusal) => {
      if (refusal) this.close({ error: refusal });
      else for (const { links } of this.sessions) for (const link of links) link.checkAccessAgain();
    });
  }

  sizeOf(bytes: Buffer, start: number): number | undefined {
    if (bytes.length - start < 4) return undefined;
    if (!this.hasReadHeader || (!this.peer && isProtocolHeader(bytes, start))) return HEADER_BYTES;
    return frameSizeOf(bytes, start, this.peer ? FRAME_BYTES.most : FRAME_BYTES.beforeLogin);
  }

  onFrame(bytes: Buffer): void {
    const { opening, socket } = this;
    if (this.peer && opening.count === 0) {
      this.onAmqpFrame(this.peer, bytes);
      return;
    }
    this.hasReadHeader = true;
    opening.count++;
    socket.addWaiting(bytes.length + FRAME_OVERHEAD_BYTES);
    opening.last = opening.last
      .then(() => (this.hasFailed ? undefined : this.onEarlyFrame(bytes)))
      .catch((error: unknown) => {
        this.hasFailed = true;
        this.close({ error });
      })
      .finally(() => {
        opening.count--;
        socket.addWaiting(-bytes.length - FRAME_OVERHEAD_BYTES);
      });
  }

  onFailure(error: unknown): void {
    this.close({ error });
  }

  onClose(): void {
    this.close({});
  }

  stop(): void {
    this.close({
      error: new AmqpError("amqp:connection:forced", "The server is stopping. Connect again."),
      isOrderly: true,
    });
  }

  tick(elapsedMs: number): void {
    const limitMs = this.peer ? 2 * this.services.idleMs : LOGIN_MS;
    const waitedMs = this.peer ? this.socket.addSilence(elapsedMs) : (this.ageMs += elapsedMs);
    if (waitedMs - elapsedMs >= limitMs)
      this.close({
        error: overLimit(
          `It ${this.peer ? "sent no whole frame for" : "did not open within"} ${limitMs / SECOND_MS} s`,
        ),
      });
  }

  private async onEarlyFrame(bytes: Buffer): Promise<void> {
    if (this.handshake.state !== "open") return this.handshake.step(bytes);
    if (this.peer) {
      this.onAmqpFrame(this.peer, bytes);
      return;
    }
    const { body } = decodeFrame(bytes);
    if (body?.descriptor === "open") return this.services.connections.timed("open", () => this.open(body));
    if (body) throw notAllowed("The first frame must be open");
  }

  private async open(open: Fields): Promise<void> {
    const { services, socket, address } = this;
    const maxFrameBytes = Math.min(FRAME_BYTES.most, open.optional(2, "uint") ?? Infinity);
    const idleMs = open.optional(4, "uint") ?? 0;
    if (maxFrameBytes < FRAME_BYTES.least)
      throw notAllowed(`The largest frame must have at least ${FRAME_BYTES.least} bytes`);
    if (idleMs > 0 && idleMs < MIN_IDLE_MS) throw notAllowed(`An idle timeout must be at least ${MIN_IDLE_MS} ms`);
    this.maxChannel = Math.min(MAX_CHANNEL, open.optional(3, "ushort") ?? MAX_CHANNEL);
    this.peer = { ...services, socket, address, maxFrameBytes, login: await this.handshake.login() };
    this.sendOpen();
    if (idleMs > 0) this.sendHeartbeats(Math.min(idleMs / 2, services.idleMs));
  }

  private sendOpen(hasFailed = false): void {
    // With this property, Qpid's clients wait for the close that follows, and so report its error.
    const failure = hasFailed ? [[symbol("amqp:connection-establishment-failed"), boolean(true)] as const] : [];
    const properties = map([[symbol("product"), string("Bucketlog")], ...failure]);
    const limits = [uint(FRAME_BYTES.most), ushort(MAX_CHANNEL), uint(this.services.idleMs)];
    this.socket.reply(
      encodeFrame(
        0,
        composite("open", [string("bucketlog"), NULL, ...limits, NULL, NULL, CAPABILITIES, NULL, properties]),
      ),
    );
  }

  private sendHeartbeats(everyMs: number): void {
    this.cancelHeartbeat = this.services.bucketlog.context.runtime.after(everyMs, () => {
      this.socket.reply(encodeFrame(0));
      this.sendHeartbeats(everyMs);
    });
  }

  private onAmqpFrame(peer: Peer, bytes: Buffer): void {
    const { type, channel, body, payload } = decodeFrame(bytes);
    if (type !== FRAME_TYPE.amqp) throw framingError(`A frame has the type ${type}`);
    if (!body) return;
    if (body.descriptor === "close") {
      this.close(endingOf(body, 0));
      return;
    }
    const session = this.byClientChannel.get(channel);
    if (body.descriptor === "begin" && !session) {
      this.begin(peer, channel, body);
      return;
    }
    if (!session) throw notAllowed(`Channel ${channel} has no session`);
    if (body.descriptor === "attach" && sum(this.sessions, ({ links }) => links.size) >= MAX_LINKS)
      throw overLimit(`A connection may have ${MAX_LINKS} links`);
    if (body.descriptor !== "end") {
      session.onFrame(body, payload);
      return;
    }
    this.byClientChannel.delete(channel);
    void session.end(endingOf(body, 0)).then(() => this.sessions.delete(session));
  }

  private begin(peer: Peer, clientChannel: number, begin: Fields): void {
    const channel = lowestFree(Array.from(this.sessions, (session) => session.channel));
    if (channel > this.maxChannel) throw overLimit(`A connection may have ${this.maxChannel + 1} sessions`);
    const session = new Session(peer, channel, begin, clientChannel);
    this.sessions.add(session);
    this.byClientChannel.set(clientChannel, session);
  }

  private close(ending: LinkEnding): void {
    if (this.isClosing) return;
    this.isClosing = true;
    this.socket.stopReading();
    this.socket.limitSending();
    void this.finish(ending).then(this.done.resolve);
  }

  /** The close is sent last, so a client that waits for it finds its settlements stored and its messages back in their queues. */
  private async finish({ error: given, isOrderly }: LinkEnding): Promise<void> {
    const { socket, services, handshake } = this;
    const { connections } = services;
    await this.opening.last;
    await Promise.all(Array.from(this.sessions, (session) => session.stop({ isOrderly })));
    const error =
      given === undefined || given instanceof AmqpError
        ? given
        : new AmqpError(conditionOf(given), connections.describe(given));
    if (error && !isOrderly) connections.warn(`Closed the AMQP connection from ${this.address}: ${error.message}`);
    this.cancelHeartbeat?.();
    if (handshake.state === "open") {
      if (!this.peer) this.sendOpen(true);
      const limits = this.peer ?? { connections, maxFrameBytes: FRAME_BYTES.least };
      socket.reply(encodeFrame(0, composite("close", [error && errorValueOf(error, limits)])));
    }
    for (const session of this.sessions) session.silence();
    socket.end();
    handshake.logOut();
    await socket.closed;
  }
}
