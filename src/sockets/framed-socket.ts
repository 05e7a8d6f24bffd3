import type { Duplex } from "node:stream";
import type { Reservation } from "../base/answer-budget.ts";
import { deferred } from "../base/async.ts";
import { overloaded } from "../base/errors.ts";
import type { Runtime } from "../base/runtime.ts";
import { KIB, MIB, SECOND_MS } from "../base/sizes.ts";
import { IncompleteBytes, type InputBudget } from "./input-budget.ts";

/** Beyond either of these, a connection is not read until it has caught up. */
const MAX_WAITING_BYTES = MIB;
const MAX_UNSENT_REPLY_BYTES = 256 * KIB;
/** What a frame that waits takes in memory beside its bytes, roughly. */
export const FRAME_OVERHEAD_BYTES = 512;
/** After its last frame, a client gets this long to close its side. */
const LINGER_MS = 2 * SECOND_MS;

export interface FrameHandler {
  /** The size of the frame that begins at `start`, or undefined if too little has come to tell. It throws to refuse it. */
  sizeOf(bytes: Buffer, start: number): number | undefined;
  onFrame(frame: Buffer): void;
  /** Called with whatever the two above throw. Nothing more is read. */
  onFailure(error: unknown): void;
  onClose(): void;
}

/** A connection as a sequence of frames in each direction, with bounds on what it holds in memory. */
export class FramedSocket {
  private readonly done = deferred<void>();
  readonly closed = this.done.promise;
  private readonly incomplete: IncompleteBytes;
  private waitingBytes = 0;
  private isReading = true;
  private isSuspended = false;
  private replies: Buffer[] = [];
  private unsentReplyBytes = 0;
  /** The end of the last `send`. Frames must not be mixed, so replies wait while one is under way. */
  private sending: Promise<unknown> | undefined;
  private silentMs = 0;

  constructor(
    private readonly socket: Duplex,
    private readonly runtime: Runtime,
    private readonly budget: InputBudget,
    private readonly handler: FrameHandler,
  ) {
    this.incomplete = new IncompleteBytes(budget, (reason) => this.fail(overloaded(reason)));
    socket.on("data", (chunk: Buffer) => this.read(chunk));
    socket.on("error", ignore);
    // A WebSocket's stream does not end its other side by itself.
    socket.on("end", () => socket.end());
    socket.on("close", () => {
      this.stopReading();
      this.done.resolve();
      handler.onClose();
    });
    socket.resume();
  }

  /**
   * Adds to the time since the last whole frame, and returns it. It is counted and not read from a clock, and stands still
   * while the server is not reading, so that a client is never blamed for the server's delays.
   */
  addSilence(elapsedMs: number): number {
    const isServersDelay = this.socket.isPaused() && this.unsentReplyBytes <= MAX_UNSENT_REPLY_BYTES;
    return isServersDelay ? this.silentMs : (this.silentMs += elapsedMs);
  }

  /** Counts input that waits to be dealt with. Give the same number back, negated, afterwards. */
  addWaiting(sizeBytes: number): void {
    this.waitingBytes += sizeBytes;
    this.budget.waitingBytes += sizeBytes;
    this.adjustReading();
  }

  /** While it is suspended, only the frames that have already been read are passed on. */
  suspend(isSuspended: boolean): void {
    this.isSuspended = isSuspended;
    this.adjustReading();
  }

  /** For a small frame. Those of one turn of the event loop share a write. */
  reply(frame: Buffer): void {
    this.unsentReplyBytes += frame.length;
    if (this.replies.push(frame) === 1)
      process.nextTick(() => {
        if (!this.sending) this.writeReplies();
      });
    if (this.unsentReplyBytes > MAX_UNSENT_REPLY_BYTES) this.adjustReading();
  }

  /** For messages, which count against the memory for answers. A client that stops reading them is dropped. */
  send(chunks: readonly Buffer[], reservation: Reservation): Promise<void> {
    // They are ordered as of this call, so earlier replies go first and later ones wait.
    const earlier = this.takeReplies();
    const sending = Promise.resolve(this.sending).then(async () => {
      this.writeCounted(earlier);
      await reservation.send(chunks, {
        write: (piece) => new Promise((resolve) => this.write(joined(piece), () => resolve())),
        drop: () => this.socket.destroy(),
      });
      if (this.sending !== sending) return;
      this.sending = undefined;
      this.writeReplies();
    });
    this.sending = sending;
    return sending;
  }

  /** From now on input is discarded. Closing a socket with unread input would reset it, and lose the last replies. */
  stopReading(): void {
    this.isReading = false;
    this.incomplete.take();
    this.adjustReading();
  }

  /** For a connection that is closing. It is cut if a `send` that is under way does not end in a short time. */
  limitSending(): void {
    if (this.sending) void this.sending.finally(this.runtime.after(LINGER_MS, () => this.socket.destroy()));
  }

  /** Closes once all that has been passed to `reply` and `send` has been written, or after a short time. */
  end(): void {
    const { socket } = this;
    this.stopReading();
    if (socket.destroyed) return;
    socket.once(
      "close",
      this.runtime.after(LINGER_MS, () => socket.destroy()),
    );
    void Promise.resolve(this.sending).then(() => {
      this.writeReplies();
      socket.end();
    });
  }

  private read(chunk: Buffer): void {
    const { incomplete, handler } = this;
    if (!this.isReading) return;
    try {
      let bytes = chunk;
      if (incomplete.length > 0) {
        const knownSize = handler.sizeOf(incomplete.bytes, 0);
        const wanted = knownSize === undefined ? chunk.length : Math.min(chunk.length, knownSize - incomplete.length);
        incomplete.add(chunk.subarray(0, wanted));
        if (knownSize !== undefined && incomplete.length < knownSize) return;
        bytes = incomplete.take();
        if (knownSize !== undefined) {
          this.split(bytes);
          bytes = chunk.subarray(wanted);
        }
      }
      this.split(bytes);
    } catch (error) {
      this.fail(error);
    }
  }

  private split(bytes: Buffer): void {
    for (let start = 0; start < bytes.length && this.isReading;) {
      const end = start + (this.handler.sizeOf(bytes, start) ?? Infinity);
      if (end > bytes.length) {
        this.incomplete.add(bytes.subarray(start));
        return;
      }
      this.silentMs = 0;
      this.handler.onFrame(bytes.subarray(start, end));
      start = end;
    }
  }

  private fail(error: unknown): void {
    this.stopReading();
    this.handler.onFailure(error);
  }

  private adjustReading(): void {
    const isBehind =
      this.waitingBytes > (this.budget.isShort ? 0 : MAX_WAITING_BYTES) ||
      this.unsentReplyBytes > MAX_UNSENT_REPLY_BYTES;
    const shouldPause = this.isReading && (this.isSuspended || isBehind);
    if (shouldPause === this.socket.isPaused()) return;
    if (shouldPause) this.socket.pause();
    else this.socket.resume();
  }

  private takeReplies(): Buffer {
    const { replies } = this;
    this.replies = [];
    return joined(replies);
  }

  private writeReplies(): void {
    this.writeCounted(this.takeReplies());
  }

  private writeCounted(replies: Buffer): void {
    if (replies.length === 0) return;
    this.write(replies, () => {
      this.unsentReplyBytes -= replies.length;
      this.adjustReading();
    });
  }

  private write(bytes: Buffer, onWritten: () => void): void {
    if (this.socket.writable) this.socket.write(bytes, onWritten);
    else onWritten();
  }
}

function joined(chunks: Buffer[]): Buffer {
  return (chunks.length === 1 && chunks[0]) || Buffer.concat(chunks);
}

function ignore(): void {
  // The socket closes after any error, which is all that matters.
}
