import type { Runtime } from "./runtime.ts";

const TICK_MS = 100;
/** A process that has not run for this long has stalled. No client gives up on a request sooner. */
const STALL_MS = 500;
/** Reading what piled up during a stall takes several turns of the event loop, so a stall counts for this many ticks. */
const CATCH_UP_TICKS = 3;

/**
 * Dates the bytes that a server reads from its sockets. While the process is stopped or its event loop is blocked,
 * requests wait in the kernel, which does not say when they came. They are given the time at which the stall began.
 * The times that it gives never go down unless the clock itself does.
 */
export class ArrivalClock {
  private ranAtMs: number;
  /** For each of the last few ticks, oldest first, when the first stall that was noticed in it began. */
  private readonly stalls = new Array<number | undefined>(CATCH_UP_TICKS).fill(undefined);
  private cancelTick: () => void;

  constructor(private readonly runtime: Runtime) {
    this.ranAtMs = runtime.nowMs();
    this.cancelTick = runtime.after(TICK_MS, () => this.tick());
  }

  /** The earliest time at which bytes that are being read now can have come. */
  arrivalMs(): number {
    const nowMs = this.runtime.nowMs();
    if (nowMs - this.ranAtMs > STALL_MS) this.stalls[CATCH_UP_TICKS - 1] ??= this.ranAtMs;
    this.ranAtMs = nowMs;
    return this.stalls.find((beganMs) => beganMs !== undefined) ?? nowMs;
  }

  /** Until this is called, its timer keeps the process alive. */
  stop(): void {
    this.cancelTick();
  }

  private tick(): void {
    this.arrivalMs();
    this.stalls.shift();
    this.stalls.push(undefined);
    this.cancelTick = this.runtime.after(TICK_MS, () => this.tick());
  }
}
