import type { Queued } from "./delivery-queue.ts";
import type { SessionProgress, StoredDelivery, StoredSession } from "./stored-session.ts";

const MAX_PACKET_ID = 65_535;

export interface Unacknowledged extends StoredDelivery, Pick<Queued, "settle"> {}

/** The messages of QoS 1 and 2 that a client has been sent, by packet id. It keeps their places, and not their contents. */
export class InFlight {
  private readonly byId = new Map<number, Unacknowledged>();
  /** Those from an earlier connection that this one has yet to send, oldest first. */
  readonly toResend = new Set<Unacknowledged>();
  private nextPacketId: number;

  constructor(
    { inFlight, nextPacketId }: SessionProgress,
    private readonly limit: number,
  ) {
    for (const stored of inFlight) {
      const delivery = { ...stored };
      this.byId.set(delivery.packetId, delivery);
      this.toResend.add(delivery);
    }
    this.nextPacketId = nextPacketId;
  }

  /** How many more may be sent on this connection. */
  get room(): number {
    return this.limit - (this.byId.size - this.toResend.size);
  }

  get(packetId: number): Unacknowledged | undefined {
    return this.byId.get(packetId);
  }

  /** Returns its packet id. */
  add({ message, qos, retain, subscriptionIds, settle }: Queued): number {
    let packetId: number;
    do {
      packetId = this.nextPacketId;
      this.nextPacketId = (packetId % MAX_PACKET_ID) + 1;
    } while (this.byId.has(packetId));
    this.byId.set(packetId, {
      packetId,
      place: message.place,
      qos,
      retain,
      subscriptionIds,
      isReleased: false,
      settle,
    });
    return packetId;
  }

  delete(delivery: Unacknowledged): void {
    this.byId.delete(delivery.packetId);
    this.toResend.delete(delivery);
  }

  /** Those of shared subscriptions, which go back to their queues instead of being saved. */
  get shared(): Unacknowledged[] {
    return [...this.byId.values()].filter(({ settle }) => settle);
  }

  snapshot(): Pick<SessionProgress, "inFlight" | "nextPacketId"> {
    const inFlight = [...this.byId.values()].flatMap((delivery) => (delivery.settle ? [] : [{ ...delivery }]));
    return { inFlight, nextPacketId: this.nextPacketId };
  }
}

/**
 * For a session whose server did not save it at the end. The ids that follow the saved one may have been used, and a late
 * acknowledgement of one of those must not be taken for that of a new message.
 */
export function afterCrash(session: StoredSession): StoredSession {
  return { ...session, nextPacketId: ((session.nextPacketId + MAX_PACKET_ID / 3) % MAX_PACKET_ID) + 1 };
}
