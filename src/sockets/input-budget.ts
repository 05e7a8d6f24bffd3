import { MIB } from "../base/sizes.ts";

const MAX_WAITING_BYTES = 64 * MIB;
const MAX_INCOMPLETE_BYTES = 128 * MIB;

/** Whatever holds the start of a frame or of a message, and can be made to give it up. */
export interface IncompleteHolder {
  evict(reason: string): void;
}

/** Bounds what all of a listener's connections have read and not yet finished with. */
export class InputBudget {
  /** Of whole messages, which wait for storage. While they are too many, connections that have any stop reading. */
  waitingBytes = 0;
  private incompleteBytes = 0;
  /** Oldest first. */
  private readonly incomplete = new Map<IncompleteHolder, number>();

  constructor(private readonly limits = { waitingBytes: MAX_WAITING_BYTES, incompleteBytes: MAX_INCOMPLETE_BYTES }) {}

  get isShort(): boolean {
    return this.waitingBytes > this.limits.waitingBytes;
  }

  /** Waiting cannot free these bytes, since only reading more completes them. So the oldest holders lose theirs. */
  setIncomplete(holder: IncompleteHolder, sizeBytes: number): void {
    this.incompleteBytes += sizeBytes - (this.incomplete.get(holder) ?? 0);
    if (sizeBytes === 0) this.incomplete.delete(holder);
    else this.incomplete.set(holder, sizeBytes);
    if (sizeBytes === 0 || this.incompleteBytes <= this.limits.incompleteBytes) return;
    for (const oldest of this.incomplete.keys()) {
      if (this.incompleteBytes <= this.limits.incompleteBytes || this.incomplete.size === 1) return;
      this.setIncomplete(oldest, 0);
      oldest.evict(
        `The server holds its limit of ${this.limits.incompleteBytes} bytes of incomplete messages, and this one had taken longest.`,
      );
    }
  }
}

/** Gathers bytes that arrive in pieces. It grows with what has come, so announcing a large size reserves nothing. */
export class IncompleteBytes implements IncompleteHolder {
  length = 0;
  private buffer: Buffer | undefined;

  constructor(
    private readonly budget: InputBudget,
    readonly evict: (reason: string) => void,
  ) {}

  get bytes(): Buffer {
    return this.buffer?.subarray(0, this.length) ?? Buffer.alloc(0);
  }

  add(piece: Buffer): void {
    const needed = this.length + piece.length;
    const { bytes } = this;
    const isGrowing = needed > (this.buffer?.length ?? -1);
    const buffer = !isGrowing && this.buffer ? this.buffer : Buffer.allocUnsafe(Math.max(needed, 2 * this.length));
    if (isGrowing) buffer.set(bytes);
    buffer.set(piece, this.length);
    [this.buffer, this.length] = [buffer, needed];
    if (isGrowing) this.budget.setIncomplete(this, buffer.length);
  }

  /** Returns the bytes, and is then empty. */
  take(): Buffer {
    const { bytes } = this;
    [this.buffer, this.length] = [undefined, 0];
    this.budget.setIncomplete(this, 0);
    return bytes;
  }
}
