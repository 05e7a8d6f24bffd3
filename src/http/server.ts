import { once } from "node:events";
import { createServer, IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo, Server } from "node:net";
import type { Duplex } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { getRequestListener } from "@hono/node-server";
import { isLoopback } from "../auth/browser-requests.ts";
import type { Keyless } from "../auth/keys.ts";
import { ArrivalClock } from "../base/arrival-clock.ts";
import { limitConnections } from "../base/connection-limit.ts";
import { invalid, messageOf, systemCodeOf } from "../base/errors.ts";
import { MINUTE_MS, SECOND_MS } from "../base/sizes.ts";
import { TCP_KEEPALIVE } from "../base/tcp-keepalive.ts";
import { quote } from "../base/text.ts";
import type { Bucketlog } from "../bucketlog.ts";
import { createApp } from "./app.ts";
import type { AppOptions } from "./base-app.ts";
import { BudgetedResponse } from "./budgeted-response.ts";
import { problemResponse, toProblem } from "./error-responses.ts";

const MAX_CONNECTIONS = 10_000;
/** The time allowed for a whole request to arrive. It does not limit the response. */
const REQUEST_TIMEOUT_MS = MINUTE_MS;
/** Longer than a load balancer's usual minute, so that the balancer is the one that closes an idle connection. */
const KEEP_ALIVE_MS = 65 * SECOND_MS;
const DISCARD_MS = 10 * SECOND_MS;
const DRAIN_MS = 20 * SECOND_MS;

export interface ListenOptions extends Omit<AppOptions, "stopping" | "clock"> {
  host: string;
  port: number;
  /** The flag that set the port, for the error message. */
  portOption?: string;
  /** Takes over the requests for a WebSocket. Without it, they are answered as any others are. */
  onWebSocket?: ((request: IncomingMessage, socket: Duplex, head: Buffer) => void) | undefined;
}

/**
 * Once a server listens for upgrades, Node hands it every request that offers one. Java's and curl's offer HTTP/2, and
 * must still be answered. Node decides by this property, and has an option for the purpose only from version 22.
 */
class WebSocketsOnly extends IncomingMessage {
  declare private offersUpgrade: boolean | null;

  get upgrade(): boolean {
    return this.offersUpgrade === true && this.headers.upgrade?.toLowerCase() === "websocket";
  }

  set upgrade(value: boolean | null) {
    this.offersUpgrade = value;
  }
}

export interface HttpServer {
  url: string;
  /** Stops accepting requests, and resolves when those in progress have finished or timed out. */
  close(): Promise<void>;
}

/** Who may call a server on this address without a key. Throws rather than expose a keyless server by accident. */
export async function keylessFor({ keys, tokens }: Bucketlog, host: string, allowKeyless: boolean): Promise<Keyless> {
  if (tokens) return "nobody";
  if (allowKeyless) return "anybody";
  if (isLoopback(host)) return "loopback";
  if (await keys.exist()) return "nobody";
  throw invalid(
    "--host",
    `${quote(host)} can be reached from other machines, and there are no keys. Make one with "bucketlog keys create ` +
      'admin --admin" and the same storage flags, or pass --allow-keyless.',
  );
}

export async function listen(
  bucketlog: Bucketlog,
  { host, port, portOption = "--port", onWebSocket, ...options }: ListenOptions,
): Promise<HttpServer> {
  const stopping = new AbortController();
  // A function is frozen between requests. That is not a stall, since the request that wakes it is new.
  const clock = options.platform?.freezesWhenIdle ? undefined : new ArrivalClock(bucketlog.context.runtime, nextTurn);
  const app = createApp(bucketlog, { ...options, clock, stopping: stopping.signal });
  const handle = getRequestListener(app.fetch, {
    autoCleanupIncoming: false,
    errorHandler: (error) =>
      problemResponse(toProblem(invalid("request", `${messageOf(error)}.`), bucketlog.context.observer)),
  });

  const unanswered = new Set<ServerResponse>();
  const server = createServer(
    {
      ...TCP_KEEPALIVE,
      requestTimeout: REQUEST_TIMEOUT_MS,
      keepAliveTimeout: KEEP_ALIVE_MS,
      ServerResponse: BudgetedResponse,
      IncomingMessage: onWebSocket ? WebSocketsOnly : IncomingMessage,
    },
    (request, response) => {
      response.reservation = bucketlog.answerBudget.newReservation();
      unanswered.add(response);
      response.once("close", () => {
        unanswered.delete(response);
        if (!request.readableEnded) discardRest(request);
        if (stopping.signal.aborted && unanswered.size === 0) server.closeAllConnections();
      });
      if (stopping.signal.aborted) response.setHeader("connection", "close");
      void handle(request, response);
    },
  );
  server.on("connection", (socket) => {
    // Each queued pipelined response adds a listener for the socket's `close` event.
    socket.setMaxListeners(0);
    clock?.noteAccept();
  });
  if (onWebSocket) server.on("upgrade", onWebSocket);
  limitConnections(server, MAX_CONNECTIONS, "HTTP", bucketlog.context);
  return {
    url: await listenOn(server, host, port, portOption).catch((error: unknown) => {
      clock?.stop();
      throw error;
    }),
    async close() {
      const closed = once(server.close(), "close");
      stopping.abort();
      for (const response of unanswered) if (!response.headersSent) response.setHeader("connection", "close");
      const deadline = setTimeout(() => server.closeAllConnections(), unanswered.size === 0 ? 0 : DRAIN_MS);
      await closed;
      clearTimeout(deadline);
      clock?.stop();
    },
  };
}

/** Many clients send their whole body before they read the response, so closing early would lose the error. */
function discardRest(request: IncomingMessage): void {
  request.resume();
  if (request.complete || request.destroyed) return;
  const deadline = setTimeout(() => request.socket.destroy(), DISCARD_MS).unref();
  request.once("end", () => clearTimeout(deadline));
}

/** Returns the server's URL. `option` is the flag that set the port, for the error message. */
export async function listenOn(server: Server, host: string, port: number, option: string): Promise<string> {
  await once(server.listen(port, host.replace(/^\[(.*)\]$/, "$1")), "listening").catch((error: unknown) => {
    const cause = systemCodeOf(error) === "EADDRINUSE" ? "is already in use" : `cannot be used (${messageOf(error)})`;
    throw new Error(
      `Port ${port} on ${host} ${cause}. Choose another with ${option}, or ${option} 0 for any free one.`,
    );
  });
  const { family, address, port: chosen } = server.address() as AddressInfo;
  return `http://${family === "IPv6" ? `[${address}]` : address}:${chosen}`;
}
