import { deferred } from "../base/async.ts";
import type { FramedSocket } from "../sockets/framed-socket.ts";
import { encodeFrame } from "./frames.ts";
import type { Fields } from "./read-values.ts";
import { composite, uint, ushort, type Value } from "./types.ts";

/** The server slows a client by links' credit and by not reading, so its own windows never close. */
const OWN_WINDOW = 2 ** 31 - 1;
export const MAX_HANDLE = 1023;

/** AMQP's counters wrap around at 32 bits. */
export function plus(counter: number, amount: number): number {
  return (counter + amount) >>> 0;
}

/** A session's channel, its counters and the client's window. */
export class SessionFlow {
  /** By delivery id: what to do with the client's outcome for each message that it has not settled. */
  readonly unsettled = new Map<number, (state: Fields | undefined, isSettled: boolean) => void>();
  /** The link that is partway through a message. Others wait, since some clients cannot tell mixed messages apart. */
  midMessage: unknown;
  /** Nothing more may be sent on the channel. */
  hasEnded = false;
  private nextIncomingId: number;
  private nextOutgoingId = 0;
  private nextDeliveryId = 0;
  private clientWindow: number;
  private change = deferred<void>();

  constructor(
    private readonly socket: FramedSocket,
    /** The server's own. */
    readonly channel: number,
    begin: Fields,
    clientChannel: number,
  ) {
    this.nextIncomingId = begin.required(1, "uint");
    this.clientWindow = begin.required(2, "uint");
    this.reply(
      composite("begin", [ushort(clientChannel), uint(0), uint(OWN_WINDOW), uint(OWN_WINDOW), uint(MAX_HANDLE)]),
    );
  }

  /** Resolves when a link that could not send may be able to. */
  get changed(): Promise<void> {
    return this.change.promise;
  }

  notify(): void {
    this.change.resolve();
    this.change = deferred();
  }

  reply(performative: Value): void {
    if (!this.hasEnded) this.socket.reply(encodeFrame(this.channel, performative));
  }

  /** `ofLink` has the fields from the handle on. */
  sendFlow(ofLink: Value[] = []): void {
    this.reply(
      composite("flow", [
        uint(this.nextIncomingId),
        uint(OWN_WINDOW),
        uint(this.nextOutgoingId),
        uint(OWN_WINDOW),
        ...ofLink,
      ]),
    );
  }

  onFlow(flow: Fields): void {
    const unseen = plus(this.nextOutgoingId, -(flow.optional(0, "uint") ?? 0));
    this.clientWindow = Math.max(0, flow.required(1, "uint") - unseen);
  }

  onTransfer(): void {
    this.nextIncomingId = plus(this.nextIncomingId, 1);
  }

  maySend(link: unknown): boolean {
    return this.clientWindow > 0 && (this.midMessage ?? link) === link;
  }

  /** Counts a transfer frame, which the caller must send before anything else is. */
  takeFromWindow(): void {
    this.clientWindow--;
    this.nextOutgoingId = plus(this.nextOutgoingId, 1);
  }

  newDeliveryId(): number {
    const id = this.nextDeliveryId;
    this.nextDeliveryId = plus(id, 1);
    return id;
  }
}
