import type { Runtime } from "./runtime.ts";

export const MAX_BATCH_WAIT_MS = 6;

/**
 * Holds up a write for a moment while the rest of a burst arrives. Most clients keep a fixed number of messages under way,
 * and send more as soon as they are answered. Writing the first few alone would only make the others wait for a second write.
 */
export class BatchWait {
  private waiting: { isComplete: () => boolean; end: () => void } | undefined;

  constructor(private readonly runtime: Runtime) {}

  /** It always lets the current turn of the event loop end. */
  until(isComplete: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      const finish = (): void => {
        this.waiting = undefined;
        resolve();
      };
      const cancel = this.runtime.after(isComplete() ? 0 : MAX_BATCH_WAIT_MS, finish);
      const end = (): void => {
        cancel();
        this.waiting = undefined;
        this.runtime.after(0, resolve);
      };
      if (!isComplete()) this.waiting = { isComplete, end };
    });
  }

  /** Call it whenever more has arrived. */
  check(): void {
    if (this.waiting?.isComplete()) this.waiting.end();
  }
}
