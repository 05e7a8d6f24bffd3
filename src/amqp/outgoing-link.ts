import { NEEDS } from "../auth/required-permissions.ts";
import type { Reservation } from "../base/answer-budget.ts";
import { BucketlogError, required } from "../base/errors.ts";
import { warnOf } from "../base/repeat.ts";
import { sleep } from "../base/runtime.ts";
import { MIB, SECOND_MS, sum } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import { HeldMessages } from "../queues/held-messages.ts";
import type { Delivered } from "../queues/receiver.ts";
import { queueOf } from "./addresses.ts";
import { AmqpError, overLimit } from "./errors.ts";
import { encodeFrame } from "./frames.ts";
import { Link, type LinkEnding, SENDER_SETTLE_MODE } from "./link.ts";
import { confirmationOf, CONSUMER_GONE, settlementOf } from "./outcomes.ts";
import type { Fields } from "./read-values.ts";
import { messageOf } from "./record-to-message.ts";
import { plus } from "./session-flow.ts";
import { binary, boolean, composite, NULL, uint } from "./types.ts";

const MAX_RECEIVED = { messages: 1000, sizeBytes: MIB };
/** A queue has 20,000 in flight at most, which one consumer must not be able to take. */
const MAX_UNSETTLED = 5000;
const WAIT_MS = 20 * SECOND_MS;
const RETRY_MS = SECOND_MS / 2;
/** How long a client's window may stay shut on messages that are in memory, once others need that memory. */
const SHUT_WINDOW_MS = 2 * SECOND_MS;
/** The most that a transfer frame has before its payload. */
const TRANSFER_BYTES = 64;

interface Outgoing {
  receipt: string;
  /** What is left of the message to send. */
  rest: Buffer;
  deliveryId?: number;
}

/** A client's receiver. It takes no more from its queue than the client has given credit for. */
export class OutgoingLink extends Link {
  private queue = { name: "", topic: "" };
  private held: HeldMessages | undefined;
  private readonly isAtMostOnce = this.attach.optional(3, "ubyte") === SENDER_SETTLE_MODE.settled;
  private readonly maxMessageBytes = Number(this.attach.optional(10, "ulong") ?? 0) || Infinity;
  private deliveryCount = 0;
  private credit = 0;
  /** The client waits to be told that its credit is used up. */
  private isDraining = false;
  private owesFlow = false;
  private readonly unsettledIds = new Set<number>();
  private receiving: AbortController | undefined;
  private running: Promise<void> | undefined;

  onFlow(flow: Fields): void {
    const credit = flow.optional(6, "uint");
    if (credit !== undefined)
      this.credit = Math.max(0, credit - plus(this.deliveryCount, -(flow.optional(5, "uint") ?? 0)));
    const isDraining = flow.optional(8, "boolean") === true;
    if (this.credit === 0 || (isDraining && !this.isDraining)) this.receiving?.abort("changed");
    this.isDraining = isDraining;
    this.owesFlow ||= flow.optional(9, "boolean") === true;
    if (this.owesFlow && this.isAttached && !this.stopping.signal.aborted) this.sendFlow();
  }

  protected async check(): Promise<void> {
    const { bucketlog, login } = this.peer;
    const name = queueOf(this.attach.fields(5));
    const { topic, visibilityTimeoutMs } = await bucketlog.messages.settingsFor(name, login.grants);
    this.queue = { name, topic };
    this.held = new HeldMessages(bucketlog, name, visibilityTimeoutMs);
  }

  protected requireAccess(): void {
    const { grants } = this.peer.login;
    grants.require(...NEEDS.workOnQueue, this.queue.name);
    grants.require(...NEEDS.readTopic, this.queue.topic);
  }

  protected onAttached(): void {
    if (this.owesFlow) this.sendFlow();
    this.running = this.run(required(this.held, "a link's messages")).catch((error: unknown) => this.fail(error));
  }

  protected async finish({ isOrderly }: LinkEnding): Promise<void> {
    const { session } = this;
    this.receiving?.abort("stopped");
    session.notify();
    await this.running;
    if (session.midMessage === this) session.midMessage = undefined;
    session.notify();
    for (const deliveryId of this.unsettledIds) session.unsettled.delete(deliveryId);
    await this.held?.settleAll(isOrderly ? { action: "return" } : CONSUMER_GONE);
  }

  private get isStopped(): boolean {
    return this.stopping.signal.aborted;
  }

  private sendFlow(): void {
    this.owesFlow = false;
    this.session.sendFlow([
      uint(this.handle),
      uint(this.deliveryCount),
      uint(this.credit),
      NULL,
      boolean(this.isDraining),
    ]);
  }

  private async run(held: HeldMessages): Promise<void> {
    const { session } = this;
    while (!this.isStopped) {
      const wanted = Math.min(this.credit, MAX_RECEIVED.messages, MAX_UNSETTLED - this.unsettledIds.size);
      if (wanted > 0 && session.maySend(this)) await this.receiveAndSend(held, wanted);
      else if (wanted === 0 && this.isDraining) this.endDrain();
      else await session.changed;
    }
  }

  private endDrain(): void {
    this.deliveryCount = plus(this.deliveryCount, this.credit);
    this.credit = 0;
    this.sendFlow();
    this.isDraining = false;
  }

  private async receiveAndSend(held: HeldMessages, maxMessages: number): Promise<void> {
    const { bucketlog, login } = this.peer;
    const [{ signal }, wasDraining] = [(this.receiving = new AbortController()), this.isDraining];
    const reservation = bucketlog.answerBudget.newReservation();
    const unsent: Outgoing[] = [];
    try {
      const request = {
        maxMessages,
        maxBytes: MAX_RECEIVED.sizeBytes,
        waitMs: wasDraining ? 0 : WAIT_MS,
        signal,
        reservation,
      };
      const received = await held.receive(request, login.grants);
      for (const delivered of received) unsent.push(outgoingOf(delivered, bucketlog.context.runtime.nowMs()));
      if (received.length === 0 && wasDraining && this.isDraining && !signal.aborted) this.endDrain();
      if (received.length === 0) return;
      if (!login.isCurrent) await login.confirm();
      this.requireAccess();
      await this.send(held, unsent, reservation);
    } catch (error) {
      if (!(error instanceof BucketlogError) || !(error.retriable || error.code === "outcome_unknown")) throw error;
      warnOf(bucketlog.context, `Receiving from queue ${quote(this.queue.name)} for AMQP`)(error);
      await sleep(bucketlog.context.runtime, RETRY_MS, this.stopping.signal);
    } finally {
      reservation.release();
      for (const { receipt } of unsent) void held.settle(receipt, { action: "return" });
    }
  }

  /** Removes each message from `unsent` as it goes, and leaves those for which the credit has been taken back. */
  private async send(held: HeldMessages, unsent: Outgoing[], reservation: Reservation): Promise<void> {
    const { session, peer } = this;
    const tooLarge = unsent.find(({ rest }) => rest.length > this.maxMessageBytes);
    if (tooLarge) {
      // It loses an attempt, so that it cannot stop the queue's consumers for ever.
      await held.settle(tooLarge.receipt, { action: "release" });
      throw new AmqpError(
        "amqp:link:message-size-exceeded",
        `A message has ${tooLarge.rest.length} bytes, and the link takes ${this.maxMessageBytes}.`,
      );
    }
    if (this.isAtMostOnce && !this.isStopped) {
      const taken = unsent.splice(0, this.credit);
      const wereInTime = await Promise.all(taken.map(({ receipt }) => held.settle(receipt, { action: "ack" })));
      unsent.unshift(...taken.filter((_, index) => wereInTime[index]));
    }
    const hasNext = (): boolean =>
      !this.isStopped && unsent.length > 0 && (this.credit > 0 || session.midMessage === this);
    while (hasNext()) {
      if (!session.maySend(this)) {
        await this.waitForWindow(unsent, reservation);
        continue;
      }
      const chunks: Buffer[] = [];
      for (let next = unsent[0]; next && hasNext() && session.maySend(this); next = unsent[0]) {
        chunks.push(...this.nextFrame(held, next));
        if (session.midMessage !== this) unsent.shift();
      }
      session.notify();
      await peer.socket.send(chunks, reservation);
    }
  }

  private async waitForWindow(unsent: readonly Outgoing[], reservation: Reservation): Promise<void> {
    const { runtime } = this.peer.bucketlog.context;
    let cancel: (() => void) | undefined;
    reservation.keepWhileWaiting(
      sum(unsent, ({ rest }) => rest.length),
      () => {
        cancel ??= runtime.after(SHUT_WINDOW_MS, () =>
          this.fail(overLimit("The session's incoming window stayed shut while the server was short of memory")),
        );
      },
    );
    while (!this.isStopped && !this.session.maySend(this)) await this.session.changed;
    cancel?.();
  }

  private nextFrame(held: HeldMessages, message: Outgoing): Buffer[] {
    const { session, peer } = this;
    const deliveryId = (message.deliveryId ??= this.beginDelivery(held, message.receipt));
    const payload = message.rest.subarray(0, peer.maxFrameBytes - TRANSFER_BYTES);
    message.rest = message.rest.subarray(payload.length);
    const hasMore = message.rest.length > 0;
    session.midMessage = hasMore ? this : undefined;
    session.takeFromWindow();
    const tag = Buffer.allocUnsafe(4);
    tag.writeUInt32BE(deliveryId);
    const transfer = composite("transfer", [
      uint(this.handle),
      uint(deliveryId),
      binary(tag),
      uint(0),
      boolean(this.isAtMostOnce),
      boolean(hasMore),
    ]);
    return [encodeFrame(session.channel, transfer, payload.length), payload];
  }

  private beginDelivery(held: HeldMessages, receipt: string): number {
    const { session, unsettledIds } = this;
    const deliveryId = session.newDeliveryId();
    this.credit--;
    this.deliveryCount = plus(this.deliveryCount, 1);
    this.peer.connections.counts.delivered++;
    if (this.isAtMostOnce) return deliveryId;
    unsettledIds.add(deliveryId);
    session.unsettled.set(deliveryId, (state, isSettled) => {
      const settlement = settlementOf(state) ?? (isSettled ? CONSUMER_GONE : undefined);
      if (!settlement) return;
      session.unsettled.delete(deliveryId);
      unsettledIds.delete(deliveryId);
      if (unsettledIds.size === MAX_UNSETTLED - 1) session.notify();
      const settling = held.settle(receipt, settlement, { isAwaited: !isSettled });
      if (isSettled) return;
      void settling.then((wasInTime) =>
        session.reply(
          composite("disposition", [
            boolean(false),
            uint(deliveryId),
            NULL,
            boolean(true),
            confirmationOf(settlement, wasInTime),
          ]),
        ),
      );
    });
    return deliveryId;
  }
}

function outgoingOf({ receipt, record, attempt }: Delivered, nowMs: number): Outgoing {
  return { receipt, rest: messageOf(record, attempt, nowMs) };
}
