import { AmqpError, notAllowed, notSupported, overLimit } from "./errors.ts";
import { IncomingLink } from "./incoming-link.ts";
import { endingOf, type Link, type LinkEnding, type Peer } from "./link.ts";
import { OutgoingLink } from "./outgoing-link.ts";
import type { Fields } from "./read-values.ts";
import { MAX_HANDLE, plus, SessionFlow } from "./session-flow.ts";
import { composite } from "./types.ts";

/** The lowest number that is not in use. The client's own numbers will not do, since it may reuse one before the server can. */
export function lowestFree(used: Iterable<number>): number {
  const taken = new Set(used);
  let number = 0;
  while (taken.has(number)) number++;
  return number;
}

/** One session's links. Whatever `onFrame` throws closes the connection. */
export class Session {
  /** Those that have not ended on both sides. */
  readonly links = new Set<Link>();
  private readonly byClientHandle = new Map<number, Link>();
  private readonly flow: SessionFlow;
  private readonly maxHandle: number;

  constructor(
    private readonly peer: Peer,
    readonly channel: number,
    begin: Fields,
    clientChannel: number,
  ) {
    this.maxHandle = Math.min(MAX_HANDLE, begin.optional(4, "uint") ?? MAX_HANDLE);
    this.flow = new SessionFlow(peer.socket, channel, begin, clientChannel);
  }

  onFrame(body: Fields, payload: Buffer): void {
    const kind = body.descriptor;
    if (kind === "transfer") this.onTransfer(body, payload);
    else if (kind === "disposition") this.onDisposition(body);
    else if (kind === "flow") this.onFlow(body);
    else if (kind === "attach") this.onAttach(body);
    else if (kind === "detach") this.onDetach(body);
    else throw notAllowed(`A frame of the kind ${kind} cannot be sent in a session`);
  }

  async stop(ending: LinkEnding): Promise<void> {
    await Promise.all(Array.from(this.links, (link) => link.stop(ending)));
  }

  /** Answers the client's end, once its settlements are stored. */
  async end(ending: LinkEnding): Promise<void> {
    await this.stop(ending);
    this.flow.reply(composite("end"));
    this.silence();
  }

  silence(): void {
    this.flow.hasEnded = true;
  }

  private onAttach(attach: Fields): void {
    const clientHandle = attach.required(1, "uint");
    if (this.byClientHandle.has(clientHandle))
      throw new AmqpError("amqp:session:handle-in-use", `The handle ${clientHandle} is in use.`);
    const handle = lowestFree(Array.from(this.links, (link) => link.handle));
    if (handle > this.maxHandle) throw overLimit(`A session may have ${this.maxHandle + 1} links`);
    const link = attach.required(2, "boolean")
      ? new OutgoingLink(this.peer, this.flow, handle, attach, false)
      : new IncomingLink(this.peer, this.flow, handle, attach, true);
    link.open();
    this.links.add(link);
    this.byClientHandle.set(clientHandle, link);
  }

  private onFlow(flow: Fields): void {
    const handle = flow.optional(4, "uint");
    this.flow.onFlow(flow);
    if (handle !== undefined) this.linkAt(handle).onFlow(flow);
    else if (flow.optional(9, "boolean")) this.flow.sendFlow();
    this.flow.notify();
  }

  private onTransfer(transfer: Fields, payload: Buffer): void {
    const link = this.linkAt(transfer.required(0, "uint"));
    if (!(link instanceof IncomingLink)) throw notAllowed("A receiver cannot send messages");
    this.flow.onTransfer();
    link.onTransfer(transfer, payload);
  }

  private onDisposition(disposition: Fields): void {
    // The server keeps nothing of a message that it has answered, so a sender's own settlement needs no action.
    if (!disposition.required(0, "boolean")) return;
    const { unsettled } = this.flow;
    const first = disposition.required(1, "uint");
    const span = plus(disposition.optional(2, "uint") ?? first, -first);
    const [isSettled, state] = [disposition.optional(3, "boolean") === true, disposition.fields(4)];
    if (state?.descriptor === "transactional-state") throw notSupported("Transactions");
    if (span < unsettled.size)
      for (let step = 0; step <= span; step++) unsettled.get(plus(first, step))?.(state, isSettled);
    else for (const [deliveryId, settle] of unsettled) if (plus(deliveryId, -first) <= span) settle(state, isSettled);
  }

  private onDetach(detach: Fields): void {
    const clientHandle = detach.required(0, "uint");
    const link = this.linkAt(clientHandle);
    this.byClientHandle.delete(clientHandle);
    void link.detach(endingOf(detach, 2), detach.optional(1, "boolean") === true).then(() => this.links.delete(link));
  }

  private linkAt(clientHandle: number): Link {
    const link = this.byClientHandle.get(clientHandle);
    if (!link) throw new AmqpError("amqp:session:unattached-handle", `No link has the handle ${clientHandle}.`);
    return link;
  }
}
