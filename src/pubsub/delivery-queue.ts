import type { Settlement } from "../queues/commands.ts";
import type { Qos, StoredMessage } from "./message.ts";

/** What a message, and its place in one queue, take in memory beside its contents, roughly. */
const OVERHEAD_BYTES = { message: 512, queued: 96 };

/** A message as one subscriber is to get it. */
export interface Queued {
  message: StoredMessage;
  qos: Qos;
  retain: boolean;
  subscriptionIds: readonly number[];
  /** Only for a shared subscription, whose queue must be told what became of the message. */
  settle?: ((settlement: Settlement) => Promise<unknown>) | undefined;
}

/** Counts the memory of all of a server's delivery queues. A message that is in several counts once. */
export class QueuedBytes {
  heldBytes = 0;
  /** For each queue that is not empty, what empties it if its subscriber cannot be sent anything. */
  readonly holders = new Set<() => void>();

  constructor(private readonly limitBytes: number) {}

  get isShort(): boolean {
    return this.heldBytes > this.limitBytes;
  }

  /** Call it before more messages are offered, and never while they are. */
  relieve(): void {
    if (this.isShort) for (const dropIfBlocked of this.holders) dropIfBlocked();
  }
}

/** The messages that wait to be sent to one subscriber. */
export class DeliveryQueue {
  sizeBytes = 0;
  private items: Queued[] = [];

  constructor(
    private readonly all: QueuedBytes,
    private readonly dropIfBlocked: () => void,
  ) {}

  get waiting(): readonly Queued[] {
    return this.items;
  }

  push(queued: Queued): void {
    const { message } = queued;
    if (this.items.push(queued) === 1) this.all.holders.add(this.dropIfBlocked);
    this.sizeBytes += message.sizeBytes;
    this.all.heldBytes +=
      OVERHEAD_BYTES.queued + (message.holders++ === 0 ? OVERHEAD_BYTES.message + message.sizeBytes : 0);
  }

  /** Removes the first so many, and returns them. */
  take(count = Infinity): Queued[] {
    const taken = this.items.splice(0, count);
    for (const { message } of taken) {
      this.sizeBytes -= message.sizeBytes;
      this.all.heldBytes -=
        OVERHEAD_BYTES.queued + (--message.holders === 0 ? OVERHEAD_BYTES.message + message.sizeBytes : 0);
    }
    if (this.items.length === 0) {
      this.items = [];
      this.all.holders.delete(this.dropIfBlocked);
    }
    return taken;
  }
}
