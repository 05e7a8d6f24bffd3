import { distinctBy } from "../base/collections.ts";
import { KIB } from "../base/sizes.ts";
import { mayReceive } from "./access.ts";
import { DeliveryQueue, type Queued } from "./delivery-queue.ts";
import { InFlight, type Unacknowledged } from "./in-flight.ts";
import type { Owner } from "./inbox.ts";
import type { Place, Qos, StoredMessage } from "./message.ts";
import { readMessageAt } from "./read-message.ts";
import { RETAINED_TOPIC } from "./routes.ts";
import type { ServerParts } from "./server-parts.ts";
import type { SessionProgress } from "./stored-session.ts";
import { placeKeyOf, type Subscriber, type Subscription } from "./subscription-index.ts";

const MAX_BYTES_PER_SEND = 128 * KIB;
const MAX_RETAINED_PER_SEND = 256;

export interface Delivery extends Queued {
  /** 0 at QoS 0. */
  packetId: number;
  isDuplicate: boolean;
}

/** The connection of a session's client. */
export interface Client {
  /** The most messages of QoS 1 and 2 that it will have in flight. */
  readonly receiveMaximum: number;
  /** False for a message that is larger than the client takes. MQTT has that dropped, as if it had been delivered. */
  fits(queued: Queued): boolean;
  /** Resolves when they have left this process, or the connection has closed. */
  send(deliveries: readonly Delivery[]): Promise<void>;
  sendRelease(packetId: number, isKnown: boolean): void;
  /** Another connection wants the session. This one finishes what it has read, and closes. */
  handOver(): void;
  /** The session cannot go on with this connection. */
  fail(error: unknown): void;
}

/** Sends a session's messages in order: those of an earlier connection, then retained ones, and then the log's. */
export class Outbox implements Subscriber {
  /** The subscriptions that have retained messages to be sent. */
  readonly awaitingRetained = new Set<Subscription>();
  /** By topic id and partition. Messages of QoS 0 below these came while the client was away, and are not sent. */
  readonly resumedAt = new Map<string, number>();
  /** Each is called when there is room again. */
  readonly onRoom = new Set<() => void>();
  readonly inFlight: InFlight;
  private readonly queue: DeliveryQueue;
  /** It begins paused, since nothing may be sent before CONNACK. */
  private pauses = 1;
  private isPumping = false;
  private isSending = false;

  constructor(
    private readonly parts: ServerParts,
    private readonly owner: Owner,
    private readonly client: Client,
    stored: SessionProgress,
  ) {
    this.inFlight = new InFlight(stored, Math.min(client.receiveMaximum, parts.services.tuning.maxInFlight));
    this.queue = new DeliveryQueue(parts.queued, () => {
      if (this.isBlocked) this.dropQueue();
    });
  }

  get clientId(): string {
    return this.owner.clientId;
  }

  get canCatchUp(): boolean {
    return this.queue.waiting.length === 0 && this.hasRoom;
  }

  /** How many messages of a shared subscription it could send at once. */
  get freeSlots(): number {
    const isBusy = this.pauses > 0 || this.isSending || !this.hasRoom;
    return isBusy ? 0 : Math.max(0, this.inFlight.room - this.queue.waiting.length);
  }

  /** A client whose subscriptions overlap gets one copy, at the highest of their QoS. */
  offer(message: StoredMessage, matching: readonly Subscription[]): boolean {
    const { topicId, partition, offset } = message.place;
    const isBefore = (starts: Map<string, number>): boolean =>
      starts.size > 0 && offset < (starts.get(placeKeyOf(topicId, partition)) ?? 0);
    let [highest, keepsRetain] = [-1, false];
    const subscriptionIds: number[] = [];
    for (const { qos, noLocal, retainAsPublished, id, starts } of matching) {
      if (isBefore(starts) || (noLocal && message.publisherId === this.clientId)) continue;
      highest = Math.max(highest, qos);
      keepsRetain ||= retainAsPublished;
      if (id !== undefined) subscriptionIds.push(id);
    }
    const qos = Math.min(highest, message.qos) as Qos | -1;
    if (qos === -1 || (qos === 0 && isBefore(this.resumedAt))) return true;
    if (!this.hasRoom) return false;
    this.enqueue({ message, qos, retain: keepsRetain && message.retain, subscriptionIds });
    return true;
  }

  enqueue(queued: Queued): void {
    this.queue.push(queued);
    this.pump();
  }

  pause(): void {
    this.pauses++;
  }

  resume(): void {
    this.pauses--;
    this.pump();
  }

  /** For PUBACK, PUBCOMP, and a PUBREC that refuses. One that does not fit the message's state is ignored. */
  onFinished(packetId: number, packet: "puback" | "pubrec" | "pubcomp"): void {
    const delivery = this.inFlight.get(packetId);
    const expected = delivery?.qos === 1 ? "puback" : delivery?.isReleased ? "pubcomp" : "pubrec";
    if (!delivery || packet !== expected) return;
    this.inFlight.delete(delivery);
    if (delivery.settle) void delivery.settle({ action: "ack" });
    else this.owner.saveSoon();
    this.pump();
  }

  /** For a PUBREC that accepts. */
  onReceived(packetId: number): void {
    const delivery = this.inFlight.get(packetId);
    if (delivery?.qos === 2) this.release(delivery).catch((error: unknown) => this.client.fail(error));
    else this.client.sendRelease(packetId, false);
  }

  /** In each partition, the first message that is queued and unsent. A successor must read again from there. */
  firstUnsent(): Place[] {
    const places = this.queue.waiting.flatMap(({ message, settle }) => (settle ? [] : [message.place]));
    return distinctBy(places, ({ topicId, partition }) => placeKeyOf(topicId, partition));
  }

  /** Hands the messages of shared subscriptions back, for other members. */
  async close(): Promise<void> {
    this.pause();
    this.dropQueue();
    await Promise.all(this.inFlight.shared.map(async ({ settle }) => settle?.({ action: "release", delayMs: 0 })));
  }

  private get isBlocked(): boolean {
    return this.pauses > 0 || this.isSending || this.inFlight.room <= 0;
  }

  private get hasRoom(): boolean {
    const { queue, parts } = this;
    const { maxQueued } = parts.services.tuning;
    if (parts.queued.isShort && this.isBlocked) return false;
    return queue.waiting.length < maxQueued.messages && queue.sizeBytes < maxQueued.sizeBytes;
  }

  private dropQueue(): void {
    for (const place of this.firstUnsent()) this.parts.readers.get(place.topic)?.rewind(this, place);
    for (const { settle } of this.queue.take()) void settle?.({ action: "return" });
  }

  private async release(delivery: Unacknowledged): Promise<void> {
    delivery.isReleased = true;
    this.inFlight.toResend.delete(delivery);
    if (this.owner.isPersistent) await this.owner.save();
    this.client.sendRelease(delivery.packetId, true);
  }

  private pump(): void {
    if (this.isPumping || this.pauses > 0) return;
    this.isPumping = true;
    this.sendAll().catch((error: unknown) => this.client.fail(error));
  }

  /** After a failure it stays stopped, since the connection is closing. */
  private async sendAll(): Promise<void> {
    const { owner, inFlight } = this;
    // Whoever is offering messages, or passing on acknowledgements, has more of them.
    await Promise.resolve();
    while (this.pauses === 0 && this.hasWork()) {
      if (!owner.login.isCurrent) await owner.login.confirm();
      const isResending = inFlight.toResend.size > 0;
      const deliveries = isResending
        ? await this.takeResend()
        : this.awaitingRetained.size > 0
          ? await this.takeRetained()
          : this.takeQueued();
      if (deliveries.length === 0) continue;
      this.isSending = true;
      if (owner.isPersistent && !isResending && deliveries.some(({ qos }) => qos === 2)) await owner.save();
      await this.client.send(deliveries);
      this.isSending = false;
      for (const { qos, settle } of deliveries) if (qos === 0) void settle?.({ action: "ack" });
    }
    this.isPumping = false;
    if (this.canCatchUp) for (const reader of this.parts.readers.values()) reader.wake(this);
    for (const notify of this.onRoom) notify();
  }

  private hasWork(): boolean {
    const hasRoom = this.inFlight.room > 0;
    if (this.inFlight.toResend.size > 0 || this.awaitingRetained.size > 0) return hasRoom;
    const [first] = this.queue.waiting;
    return first !== undefined && (hasRoom || first.qos === 0);
  }

  private takeQueued(): Delivery[] {
    let [count, room, sizeBytes] = [0, this.inFlight.room, 0];
    for (const { qos, message } of this.queue.waiting) {
      if (sizeBytes >= MAX_BYTES_PER_SEND || (qos > 0 && room-- <= 0)) break;
      sizeBytes += message.sizeBytes;
      count++;
    }
    return this.admit(this.queue.take(count));
  }

  private async takeRetained(): Promise<Delivery[]> {
    const [subscription] = this.awaitingRetained;
    const range = subscription?.retained;
    if (!range) throw new Error("Invariant broken: a subscription awaits no retained messages");
    const maxCount = subscription.qos === 0 ? MAX_RETAINED_PER_SEND : this.inFlight.room;
    const { messages, next } = await this.parts.retained.read(subscription.filter, range, maxCount);
    if (this.owner.closed.aborted || subscription.retained !== range || !this.awaitingRetained.has(subscription))
      return [];
    subscription.retained = next < range.end ? { ...range, offset: next } : undefined;
    if (!subscription.retained) this.awaitingRetained.delete(subscription);
    this.owner.saveSoon();
    const subscriptionIds = subscription.id === undefined ? [] : [subscription.id];
    return this.admit(
      messages.map((message) => ({
        message,
        qos: Math.min(message.qos, subscription.qos) as Qos,
        retain: true,
        subscriptionIds,
      })),
    );
  }

  private async takeResend(): Promise<Delivery[]> {
    const { inFlight } = this;
    const [delivery] = inFlight.toResend;
    if (!delivery) return [];
    const message = delivery.isReleased ? undefined : await readMessageAt(this.parts.services, delivery.place);
    if (!inFlight.toResend.delete(delivery)) return [];
    const again = message && { ...delivery, message, isDuplicate: true };
    if (again && this.mayReceive(message) && this.client.fits(again)) return [again];
    // The client may still hold the packet id of a QoS 2 message that cannot be sent again.
    if (delivery.isReleased) this.client.sendRelease(delivery.packetId, true);
    else if (delivery.qos === 2) await this.release(delivery);
    else inFlight.delete(delivery);
    return [];
  }

  /** Leaves out what must not be sent after all, and gives the rest their packet ids. */
  private admit(candidates: readonly Queued[]): Delivery[] {
    const nowMs = this.parts.services.context.runtime.nowMs();
    const deliveries: Delivery[] = [];
    for (const queued of candidates) {
      if (!this.mayReceive(queued.message)) void queued.settle?.({ action: "return" });
      else if (queued.message.expiresAtMs <= nowMs || !this.client.fits(queued))
        void queued.settle?.({ action: "ack" });
      else
        deliveries.push({ packetId: queued.qos === 0 ? 0 : this.inFlight.add(queued), isDuplicate: false, ...queued });
    }
    return deliveries;
  }

  private mayReceive({ name, place }: StoredMessage): boolean {
    const topic = place.topic === RETAINED_TOPIC ? this.parts.services.routes.topicOf(name) : place.topic;
    return mayReceive(this.owner.login.grants, topic, name);
  }
}
