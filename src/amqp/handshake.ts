import type { Login, LoginListener, Logins } from "../auth/logins.ts";
import { NO_BYTES } from "../base/envelope.ts";
import { hasCode } from "../base/errors.ts";
import type { FramedSocket } from "../sockets/framed-socket.ts";
import { type AmqpError, notAllowed } from "./errors.ts";
import { decodeFrame, encodeFrame, FRAME_TYPE, isProtocolHeader, PROTOCOL_HEADER } from "./frames.ts";
import { binary, composite, symbols, ubyte, type Value } from "./types.ts";

const SASL_CODE = { ok: 0, refused: 1, tryAgain: 4 } as const;

/** The protocol headers and SASL, which come before a connection's first AMQP frame. */
export class Handshake {
  /** What it waits for. From `open` on, the client reads AMQP's frames and can be told of an error. */
  state: "header" | "sasl-init" | "sasl-response" | "amqp header" | "open" = "header";
  private loggedIn: { login: Login; logOut: () => void } | undefined;

  constructor(
    private readonly socket: FramedSocket,
    private readonly logins: Logins,
    private readonly listener: LoginListener,
  ) {}

  /** Whatever it throws ends the connection. */
  async step(bytes: Buffer): Promise<void> {
    if (this.state === "header" || this.state === "amqp header") return this.onHeader(bytes);
    const { type, body } = isProtocolHeader(bytes) ? { type: undefined, body: undefined } : decodeFrame(bytes);
    if (type !== FRAME_TYPE.sasl || body?.descriptor !== this.state)
      throw notAllowed(`The next frame must be ${this.state}`);
    if (this.state === "sasl-response") return this.logIn(passwordIn(body.required(0, "binary")));
    const [mechanism, response] = [body.required(0, "symbol"), body.optional(1, "binary")];
    if (mechanism !== "PLAIN") return this.logIn(undefined);
    if (response) return this.logIn(passwordIn(response));
    this.state = "sasl-response";
    this.reply(composite("sasl-challenge", [binary(NO_BYTES)]));
  }

  /** A client that has skipped SASL is refused only now, when it can be told why. */
  async login(): Promise<Login> {
    return (this.loggedIn ??= await this.logins.logIn(undefined, this.listener)).login;
  }

  logOut(): void {
    this.loggedIn?.logOut();
  }

  private async onHeader(header: Buffer): Promise<void> {
    const { socket } = this;
    if (header.equals(PROTOCOL_HEADER.amqp)) {
      this.state = "open";
      socket.reply(header);
      return;
    }
    socket.reply(this.state === "header" ? PROTOCOL_HEADER.sasl : PROTOCOL_HEADER.amqp);
    if (this.state !== "header" || !header.equals(PROTOCOL_HEADER.sasl)) throw wrongProtocol(header);
    this.state = "sasl-init";
    const mechanisms = (await this.logins.isRequired()) ? ["PLAIN"] : ["PLAIN", "ANONYMOUS"];
    this.reply(composite("sasl-mechanisms", [symbols(mechanisms)]));
  }

  private async logIn(secret: string | undefined): Promise<void> {
    const answer = (code: number): void => this.reply(composite("sasl-outcome", [ubyte(code)]));
    try {
      this.loggedIn = await this.logins.logIn(secret, this.listener);
    } catch (error) {
      answer(hasCode(error, "unauthenticated") ? SASL_CODE.refused : SASL_CODE.tryAgain);
      throw error;
    }
    this.state = "amqp header";
    answer(SASL_CODE.ok);
  }

  private reply(performative: Value): void {
    this.socket.reply(encodeFrame(0, performative, 0, FRAME_TYPE.sasl));
  }
}

/** The user name is not looked at. */
function passwordIn(response: Buffer): string | undefined {
  return response.toString().split("\0")[2];
}

function wrongProtocol(header: Buffer): AmqpError {
  if (header[0] === 0x16) return notAllowed("It began a TLS handshake, and this port has no certificate");
  if (isProtocolHeader(header) && header[6] === 9)
    return notAllowed("It asked for AMQP 0-9-1, and this server speaks only AMQP 1.0");
  return notAllowed("It did not begin with the header of AMQP 1.0");
}
