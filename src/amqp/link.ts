import type { Login } from "../auth/logins.ts";
import { quote } from "../base/text.ts";
import type { Bucketlog } from "../bucketlog.ts";
import type { MessageWriter } from "../produce/message-writer.ts";
import type { Connections } from "../sockets/connections.ts";
import type { FramedSocket } from "../sockets/framed-socket.ts";
import { addressOf } from "./addresses.ts";
import { AmqpError, conditionOf } from "./errors.ts";
import type { Fields } from "./read-values.ts";
import type { SessionFlow } from "./session-flow.ts";
import { boolean, composite, string, symbol, ubyte, uint, ulong, type Value } from "./types.ts";

const MAX_DESCRIPTION_CHARACTERS = 1000;
export const SENDER_SETTLE_MODE = { unsettled: 0, settled: 1, mixed: 2 } as const;

/** What the links of one connection share. */
export interface Peer {
  bucketlog: Bucketlog;
  writer: MessageWriter;
  connections: Connections;
  maxMessageBytes: number;
  socket: FramedSocket;
  address: string;
  login: Login;
  /** The largest frame that may be sent to the client. */
  maxFrameBytes: number;
}

export interface LinkEnding {
  error?: unknown;
  /**
   * The server is stopping, or the client has ended it without an error. Its messages then go back without losing an
   * attempt, since clients do not release what they had fetched ahead.
   */
  isOrderly?: boolean;
}

/** For a client's detach, end or close, which has its error in this field. */
export function endingOf(frame: Fields, errorIndex: number): LinkEnding {
  return { isOrderly: frame.any(errorIndex)?.descriptor === undefined };
}

export function errorValueOf(
  error: unknown,
  { connections, maxFrameBytes }: Pick<Peer, "connections" | "maxFrameBytes">,
): Value {
  const description = error instanceof AmqpError ? error.message : connections.describe(error);
  // A character takes up to three bytes, and the rest of the frame up to 150.
  const room = Math.min(MAX_DESCRIPTION_CHARACTERS, Math.floor((maxFrameBytes - 150) / 3));
  return composite("error", [symbol(conditionOf(error)), string(description.slice(0, room))]);
}

/** Attaching and detaching, which are the same in both directions. */
export abstract class Link {
  protected readonly stopping = new AbortController();
  protected isAttached = false;
  private readonly name: string;
  protected readonly address: string | undefined;
  private opening: Promise<void> | undefined;
  private stopped: Promise<void> | undefined;
  private detached: Promise<void> | undefined;

  constructor(
    protected readonly peer: Peer,
    protected readonly session: SessionFlow,
    /** The server's own. */
    readonly handle: number,
    protected readonly attach: Fields,
    private readonly isReceiver: boolean,
  ) {
    this.name = attach.required(0, "string");
    this.address = addressOf(attach.fields(isReceiver ? 6 : 5));
  }

  /** Throws to refuse the link. */
  protected abstract check(): Promise<void>;
  protected abstract onAttached(): void;
  /** Ends the link's work, once `stopping` has aborted. It never throws. */
  protected abstract finish(ending: LinkEnding): Promise<void>;
  /** Throws `forbidden` unless the login's permissions allow the link. */
  protected abstract requireAccess(): void;
  abstract onFlow(flow: Fields): void;

  /** Answers the client's attach. AMQP refuses a link by attaching it without a terminus, and then detaching it. */
  open(): void {
    const { attach, isReceiver, peer } = this;
    const modes = [
      ubyte(attach.optional(3, "ubyte") ?? SENDER_SETTLE_MODE.mixed),
      ubyte(attach.optional(4, "ubyte") ?? 0),
    ];
    const theirs = addressOf(attach.fields(isReceiver ? 5 : 6));
    const answer = (address: string | undefined): void => {
      const own = address === undefined ? undefined : composite(isReceiver ? "target" : "source", [string(address)]);
      const other = composite(isReceiver ? "source" : "target", [theirs === undefined ? undefined : string(theirs)]);
      const rest = [
        undefined,
        undefined,
        isReceiver ? undefined : uint(0),
        isReceiver ? ulong(peer.maxMessageBytes) : undefined,
      ];
      const termini = isReceiver ? [other, own] : [own, other];
      this.session.reply(
        composite("attach", [string(this.name), uint(this.handle), boolean(isReceiver), ...modes, ...termini, ...rest]),
      );
    };
    this.opening = peer.connections
      .timed("attach", async () => {
        if (!peer.login.isCurrent) await peer.login.confirm();
        await this.check();
      })
      .then(
        () => {
          answer(this.address);
          this.isAttached = true;
          if (!this.stopping.signal.aborted) this.onAttached();
        },
        (error: unknown) => {
          answer(undefined);
          this.fail(error);
        },
      );
  }

  /** For when the login's permissions have changed. */
  checkAccessAgain(): void {
    try {
      if (this.isAttached) this.requireAccess();
    } catch (error) {
      this.fail(error);
    }
  }

  /** Resolves once all that the link has been given is stored, and all that it holds has gone back. */
  stop(ending: LinkEnding): Promise<void> {
    this.stopping.abort("stopped");
    return (this.stopped ??= Promise.resolve(this.opening).then(() => this.finish(ending)));
  }

  /** Only the first call has any effect. */
  detach(ending: LinkEnding, isClosed = true): Promise<void> {
    return (this.detached ??= this.stop(ending).then(() => {
      const error = ending.error === undefined ? undefined : errorValueOf(ending.error, this.peer);
      this.session.reply(composite("detach", [uint(this.handle), boolean(isClosed), error]));
    }));
  }

  protected fail(error: unknown): void {
    const { connections, address } = this.peer;
    const cause = error instanceof AmqpError ? error.message : connections.describe(error);
    if (!this.detached)
      connections.warn(`Closed the AMQP link for ${quote(this.address ?? "")} from ${address}: ${cause}`);
    void this.detach({ error: new AmqpError(conditionOf(error), cause) });
  }
}
