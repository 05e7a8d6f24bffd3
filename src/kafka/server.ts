import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Keyless } from "../auth/keys.ts";
import { ByteBudget } from "../base/byte-budget.ts";
import { MIB, SECOND_MS } from "../base/sizes.ts";
import { TCP_KEEPALIVE } from "../base/tcp-keepalive.ts";
import type { Bucketlog } from "../bucketlog.ts";
import type { KafkaAddress } from "../cluster/leases.ts";
import { Brokers } from "./brokers.ts";
import { Connection } from "./connection.ts";
import { groupFrontEndsOf } from "./group-front-ends.ts";
import { DEFAULT_KAFKA_LIMITS, type KafkaLimits } from "./limits.ts";
import { Login } from "./sasl/login.ts";
import { ArrivalClock } from "../base/arrival-clock.ts";
import { FetchPositions } from "./fetch-positions.ts";
import { limitConnections } from "../base/connection-limit.ts";
import type { ZoneSubnet } from "./zones.ts";

const MAX_FRAMES_BYTES = 512 * MIB;
const HANDSHAKE_MS = 30 * SECOND_MS;
const DRAIN_MS = 20 * SECOND_MS;

export interface KafkaOptions extends Partial<KafkaLimits> {
  host: string;
  port: number;
  /** The address that clients are told to connect to. The host and the port default to those being listened on. */
  advertised?: Partial<KafkaAddress>;
  /** A second listener, for clients that reach this server by another address. Its host defaults to localhost. */
  external?: { port: number; advertised?: Partial<Pick<KafkaAddress, "host" | "port">> };
  /** Gives the zone of a client whose id names none. */
  zoneSubnets?: readonly ZoneSubnet[];
  keyless?: Keyless;
  /** In PEM. */
  tls?: { cert: Buffer; key: Buffer };
}

export interface KafkaServer {
  port: number;
  externalPort: number | undefined;
  advertised: KafkaAddress;
  /** Stops accepting requests, and resolves when those in progress have finished or timed out. */
  close(): Promise<void>;
}

/** A failure to listen is thrown as the system's own error. */
export async function listenForKafka(bucketlog: Bucketlog, options: KafkaOptions): Promise<KafkaServer> {
  const { tls, keyless = "loopback", zoneSubnets, external } = options;
  const { maxConnections, maxFrameBytes, idleMs } = { ...DEFAULT_KAFKA_LIMITS, ...options };
  const host = options.host.replace(/^\[(.*)\]$/, "$1");
  // With `allowHalfOpen`, a client that has sent its last request and closed its side still gets the response.
  const tcp = { ...TCP_KEEPALIVE, allowHalfOpen: true };
  const listenOn = async (port: number): Promise<{ server: Server; port: number }> => {
    const server = tls ? createTlsServer({ ...tcp, ...tls, handshakeTimeout: HANDSHAKE_MS }) : createServer(tcp);
    limitConnections(server, maxConnections, "Kafka", bucketlog.context);
    await once(server.listen(port, host), "listening");
    return { server, port: (server.address() as AddressInfo).port };
  };
  const [first, second] = await Promise.allSettled([listenOn(options.port), external && listenOn(external.port)]);
  if (first.status === "rejected" || second.status === "rejected") {
    for (const one of [first, second]) if (one.status === "fulfilled") one.value?.server.close();
    throw [first, second].find((one) => one.status === "rejected")?.reason;
  }

  const { port } = first.value;
  const advertised: KafkaAddress = {
    ...options.advertised,
    host: options.advertised?.host ?? host,
    port: options.advertised?.port ?? port,
    ...(second.value && {
      external: {
        host: external?.advertised?.host ?? "localhost",
        port: external?.advertised?.port ?? second.value.port,
      },
    }),
  };
  const budget = new ByteBudget(MAX_FRAMES_BYTES);
  const clock = new ArrivalClock(bucketlog.context.runtime, nextTurn);
  const groups = groupFrontEndsOf(bucketlog);
  const listener = { usesTls: tls !== undefined, maxConnections, maxFrameBytes, idleMs };
  const sockets = new Set<Socket>();
  const connections = new Map<Connection, Promise<unknown>>();
  const servers = [first.value.server, ...(second.value ? [second.value.server] : [])];
  for (const server of servers) {
    const brokers = new Brokers(bucketlog, advertised, server !== first.value.server);
    server.on("connection", (socket: Socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
    server.on("tlsClientError", (_, socket: Socket) => socket.destroy());
    server.on(tls ? "secureConnection" : "connection", (socket: Socket) => {
      const own = { peer: {}, positions: new FetchPositions(), login: new Login(bucketlog, keyless) };
      const caller = { bucketlog, brokers, groups, listener, zoneSubnets, ...own };
      const connection = new Connection(socket, caller, { maxFrameBytes, idleMs, budget, clock });
      connections.set(
        connection,
        connection
          // Over TLS, nothing can have been sent before the handshake.
          .serve(tls ? undefined : clock.noteAccept())
          .then(() => groups.shareSessions.closeAllOf(own.peer))
          .finally(() => connections.delete(connection)),
      );
    });
  }

  return {
    port,
    externalPort: second.value?.port,
    advertised,
    async close() {
      for (const server of servers) server.close();
      const destroyAll = (): void => sockets.forEach((socket) => socket.destroy());
      const deadline = setTimeout(destroyAll, DRAIN_MS);
      for (const connection of connections.keys()) void connection.stop();
      await Promise.all(connections.values());
      clearTimeout(deadline);
      clock.stop();
      destroyAll();
    },
  };
}
