import type { Runtime } from "./runtime.ts";

const TICK_MS = 100;
/** A process that has not run for this long has stalled. No client gives up on a request sooner. */
const STALL_MS = 500;
/** Reading what piled up during a stall takes several turns of the event loop, so a stall counts for this many ticks. */
const CATCH_UP_TICKS = 3;
/** More connections than can wait in the kernel to be accepted, since Node listens with a backlog of 511. */
const MAX_WAITING_CONNECTIONS = 1024;
/** The listener is polled between two turns, so if nothing has been accepted by the second, nothing is waiting. */
const QUIET_TURNS = 2;

/**
 * Dates the bytes that a server reads from its sockets. While the process is stopped or its event loop is blocked,
 * requests wait in the kernel, which does not say when they came. They are given the time at which the stall began.
 * The times that it gives never go down unless the clock itself does.
 */
export class ArrivalClock {
  private ranAtMs: number;
  /** For each of the last few ticks, oldest first, when the first stall that was noticed in it began. */
  private readonly stalls = new Array<number | undefined>(CATCH_UP_TICKS).fill(undefined);
  /** The stalls from which connections may still be waiting to be accepted, oldest first. */
  private backlog: { beganMs: number; throughAccept: number }[] = [];
  private accepts = 0;
  private quietTurns = 0;
  private cancelTick: () => void;

  constructor(
    private readonly runtime: Runtime,
    /** Resolves in the next turn of the event loop. */
    private readonly nextTurn: () => Promise<unknown>,
  ) {
    this.ranAtMs = runtime.nowMs();
    this.cancelTick = runtime.after(TICK_MS, () => this.tick());
  }

  /** The earliest time at which bytes that are being read now can have come. */
  arrivalMs(): number {
    const nowMs = this.runtime.nowMs();
    if (nowMs - this.ranAtMs > STALL_MS) {
      this.stalls[CATCH_UP_TICKS - 1] ??= this.ranAtMs;
      this.quietTurns = 0;
      const stall = { beganMs: this.ranAtMs, throughAccept: this.accepts + MAX_WAITING_CONNECTIONS };
      if (this.backlog.push(stall) === 1) void this.waitUntilNoneIsWaiting();
    }
    this.ranAtMs = nowMs;
    return Math.min(nowMs, ...this.stalls.filter((beganMs) => beganMs !== undefined));
  }

  /**
   * Called for each new connection. They are accepted one in each turn of the event loop, so those that came during a
   * stall can take long to get through. For one that may have, it gives the time at which that stall began.
   */
  noteAccept(): number | undefined {
    this.arrivalMs();
    this.accepts++;
    const beganMs = this.backlog.find(({ throughAccept }) => this.accepts <= throughAccept)?.beganMs;
    if (beganMs === undefined) return undefined;
    this.quietTurns = 0;
    this.backlog = this.backlog.filter(({ throughAccept }) => this.accepts <= throughAccept);
    this.stalls[CATCH_UP_TICKS - 1] = Math.min(beganMs, this.stalls[CATCH_UP_TICKS - 1] ?? beganMs);
    return beganMs;
  }

  /** Until this is called, its timer keeps the process alive. */
  stop(): void {
    this.cancelTick();
  }

  private async waitUntilNoneIsWaiting(): Promise<void> {
    for (; this.quietTurns <= QUIET_TURNS; this.quietTurns++) await this.nextTurn();
    this.backlog = [];
  }

  private tick(): void {
    this.arrivalMs();
    this.stalls.shift();
    this.stalls.push(undefined);
    this.cancelTick = this.runtime.after(TICK_MS, () => this.tick());
  }
}
