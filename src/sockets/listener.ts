import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { limitConnections } from "../base/connection-limit.ts";
import type { Observer } from "../base/observer.ts";
import type { Runtime } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { TCP_KEEPALIVE } from "../base/tcp-keepalive.ts";

const HANDSHAKE_MS = 30 * SECOND_MS;
const DRAIN_MS = 20 * SECOND_MS;

/** In PEM. */
export interface TlsFiles {
  cert: Buffer;
  key: Buffer;
}

export interface ListenerOptions {
  /** Names it in the log. */
  protocol: string;
  host: string;
  port: number;
  tls?: TlsFiles | undefined;
  maxConnections: number;
  /** Lets a client that has closed its side still get an answer. */
  allowHalfOpen?: boolean;
}

export interface Listener {
  port: number;
  /** Accepts no more connections. It destroys those that are left when `draining` has ended, or has taken too long. */
  close(draining?: Promise<unknown>): Promise<void>;
}

/** Listens for TCP or TLS. A failure to listen is thrown as the system's own error. */
export async function openListener(
  context: { runtime: Runtime; observer: Observer },
  { protocol, host, port, tls, maxConnections, allowHalfOpen = false }: ListenerOptions,
  onSocket: (socket: Socket) => void,
): Promise<Listener> {
  const tcp = { ...TCP_KEEPALIVE, allowHalfOpen, noDelay: true };
  const server = tls ? createTlsServer({ ...tcp, ...tls, handshakeTimeout: HANDSHAKE_MS }) : createServer(tcp);
  limitConnections(server, maxConnections, protocol, context);
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  server.on("tlsClientError", (_, socket: Socket) => socket.destroy());
  server.on(tls ? "secureConnection" : "connection", onSocket);
  await once(server.listen(port, host.replace(/^\[(.*)\]$/, "$1")), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    async close(draining) {
      server.close();
      const destroyAll = (): void => sockets.forEach((socket) => socket.destroy());
      const deadline = setTimeout(destroyAll, DRAIN_MS);
      await draining;
      clearTimeout(deadline);
      destroyAll();
    },
  };
}
