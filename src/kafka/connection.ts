import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import { deferred } from "../base/async.ts";
import type { ByteBudget } from "../base/byte-budget.ts";
import { BucketlogError, systemCodeOf, withoutMessage } from "../base/errors.ts";
import { KIB, MIB, SECOND_MS, totalLength } from "../base/sizes.ts";
import { MalformedFrame } from "./codec/bytes.ts";
import { type Caller, dispatch } from "./dispatch.ts";
import { KafkaError } from "./errors.ts";
import { framesOf } from "./frames.ts";
import type { ArrivalClock } from "../base/arrival-clock.ts";
import { arrivalsOf, type Arrival } from "./arrival-times.ts";
import type { Reservation } from "../base/answer-budget.ts";

/** The limits on a connection until it has authenticated. */
const UNAUTHENTICATED_LIMITS = { maxFrameBytes: 16 * KIB, timeMs: 30 * SECOND_MS };
/** Beyond these, a connection is not read until its earlier requests have been answered. */
const MAX_REQUESTS_UNDER_WAY = 256;
const MAX_BYTES_UNDER_WAY = 16 * MIB;

export interface ConnectionLimits {
  maxFrameBytes: number;
  idleMs: number;
  /** Memory for request frames, shared by all connections. */
  budget: ByteBudget;
  clock: ArrivalClock;
}

/** One client. Its requests take effect in order and are answered in order, but several may wait for storage at once. */
export class Connection {
  private readonly ending = new AbortController();
  private readonly underWay: Promise<void>[] = [];
  private bytesUnderWay = 0;
  private nextMayBegin: Promise<unknown> = Promise.resolve();
  private isAuthenticated = false;

  constructor(
    private readonly socket: Socket,
    private readonly caller: Omit<Caller, "signal" | "letNextBegin" | "clientHost" | "arrivalMs" | "reservation">,
    private readonly limits: ConnectionLimits,
  ) {
    setMaxListeners(0, this.ending.signal);
  }

  /** Resolves, and never rejects, once the socket has been closed and the work that it asked for has ended. */
  async serve(waitedSinceMs?: number): Promise<void> {
    const { socket, limits } = this;
    const clientHost = `/${socket.remoteAddress ?? ""}`;
    const loginDeadline = setTimeout(() => this.isAuthenticated || socket.destroy(), UNAUTHENTICATED_LIMITS.timeMs);
    // A connection is not idle while a request, such as a join, is waiting. It is if the client has stopped reading.
    socket.setTimeout(limits.idleMs).on("timeout", () => {
      if (this.underWay.length === 0 || socket.writableLength > 0) socket.destroy();
      else socket.setTimeout(limits.idleMs);
    });
    try {
      this.isAuthenticated = (await this.caller.login.grants()) !== undefined;
      const maxBytes = (): number =>
        this.isAuthenticated ? limits.maxFrameBytes : UNAUTHENTICATED_LIMITS.maxFrameBytes;
      for await (const frame of framesOf(arrivalsOf(socket, limits.clock, waitedSinceMs), maxBytes, limits.budget)) {
        await this.waitForRoom();
        if (this.ending.signal.aborted) limits.budget.giveBack(frame.bytes.length);
        else this.begin(frame, clientHost);
        // The size limit for the next frame depends on whether this request authenticates the connection.
        if (!this.isAuthenticated) await this.nextMayBegin;
      }
    } catch (error) {
      this.report(error, clientHost);
    }
    clearTimeout(loginDeadline);
    await this.stop();
  }

  /** Begins no more requests, ends waits, and closes once those under way have been answered. */
  async stop(): Promise<void> {
    this.ending.abort();
    await this.underWay.at(-1);
    this.socket.destroySoon();
  }

  private async waitForRoom(): Promise<void> {
    await this.nextMayBegin;
    while (this.underWay.length >= MAX_REQUESTS_UNDER_WAY || this.bytesUnderWay >= MAX_BYTES_UNDER_WAY)
      await this.underWay[0];
  }

  private begin({ bytes: frame, arrivalMs }: Arrival, clientHost: string): void {
    const { login } = this.caller;
    const released = deferred<void>();
    const reservation = this.caller.bucketlog.answerBudget.newReservation();
    const caller = {
      clientHost,
      arrivalMs,
      reservation,
      signal: this.ending.signal,
      letNextBegin: () => released.resolve(),
      ...this.caller,
    };
    const answering = dispatch(frame, caller, () => (this.isAuthenticated = true));
    const failed = (error: unknown): void => {
      this.report(error, clientHost);
      void this.stop();
    };
    const earlier = this.underWay.at(-1);
    const handled = answering
      .then(async (answer) => {
        if (login.hasFailed) void this.stop();
        else if (!this.isAuthenticated) this.isAuthenticated = (await login.grants()) !== undefined;
        return answer;
      })
      .catch(failed);
    const answered = Promise.all([handled, earlier])
      .then(([answer]) => (answer ? this.send(answer, reservation) : undefined))
      .finally(() => {
        reservation.release();
        void this.underWay.shift();
        this.bytesUnderWay -= frame.length;
        this.limits.budget.giveBack(frame.length);
      });
    this.underWay.push(answered);
    this.bytesUnderWay += frame.length;
    // Waiting until the response is sent stops a client that does not read from piling up fetches in memory.
    this.nextMayBegin = Promise.race([released.promise, answered]);
  }

  private async send(chunks: Buffer[], reservation: Reservation): Promise<void> {
    const size = Buffer.alloc(4);
    size.writeUInt32BE(totalLength(chunks));
    await reservation.send([size, ...chunks], {
      write: (piece) => this.write(piece),
      drop: () => this.socket.destroy(),
    });
  }

  private write(chunks: Buffer[]): Promise<void> {
    const sent = deferred<void>();
    this.socket.cork();
    chunks.forEach((chunk, index) =>
      this.socket.write(chunk, index === chunks.length - 1 ? () => sent.resolve() : undefined),
    );
    this.socket.uncork();
    return sent.promise;
  }

  /** Logs why the connection is being closed, unless the client merely reset it. */
  private report(error: unknown, clientHost: string): void {
    const isForeseen =
      error instanceof MalformedFrame || error instanceof BucketlogError || error instanceof KafkaError;
    if (!isForeseen && systemCodeOf(error) !== undefined && this.socket.destroyed) return;
    const cause = isForeseen
      ? `${error instanceof MalformedFrame ? "a frame is malformed: " : ""}${error.message}`
      : `Unexpected error: ${withoutMessage(error)}`;
    this.caller.bucketlog.context.observer.warn(`Closed the Kafka connection from ${clientHost.slice(1)}: ${cause}`);
  }
}
