import { overloaded } from "./errors.ts";

/** Callers that wait may fill only this share, or they would leave no room for callers that cannot wait. */
const SHARE_FOR_WAITERS = 3 / 4;

/** A bound on the bytes held in memory for work under way. */
export class ByteBudget {
  private heldBytes = 0;
  private readonly waiting: { sizeBytes: number; resolve: () => void }[] = [];

  constructor(private readonly limitBytes: number) {}

  /**
   * Throws `overloaded` when the bytes do not fit, unless nobody else holds any: a request that could never fit would
   * be told to retry for ever. `ownBytes` is what the caller holds already. The caller must give bytes back.
   */
  take(sizeBytes: number, ownBytes = 0): void {
    if (this.heldBytes > ownBytes && this.heldBytes + sizeBytes > this.limitBytes) {
      throw overloaded(
        `Requests are arriving faster than they can be served, and this process already holds its limit of ` +
          `${this.limitBytes} bytes for them. Nothing was written. Wait, then send the request again.`,
      );
    }
    this.heldBytes += sizeBytes;
  }

  /** Waits for room, in order of arrival. The caller must slow its own source, to bound how many of its calls wait. */
  takeWhenFree(sizeBytes: number): Promise<void> {
    return new Promise((resolve) => {
      this.waiting.push({ sizeBytes, resolve });
      this.giveBack(0);
    });
  }

  giveBack(sizeBytes: number): void {
    this.heldBytes -= sizeBytes;
    for (let next = this.waiting[0]; next; next = this.waiting[0]) {
      if (!this.hasRoomForWaiter(next.sizeBytes)) return;
      this.waiting.shift();
      this.heldBytes += next.sizeBytes;
      next.resolve();
    }
  }

  /** Whether `takeWhenFree` would not have to wait. */
  isFree(sizeBytes: number): boolean {
    return this.waiting.length === 0 && this.hasRoomForWaiter(sizeBytes);
  }

  private hasRoomForWaiter(sizeBytes: number): boolean {
    return this.heldBytes === 0 || this.heldBytes + sizeBytes <= this.limitBytes * SHARE_FOR_WAITERS;
  }
}
