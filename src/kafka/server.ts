import type { Socket } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Keyless } from "../auth/keys.ts";
import { deferred } from "../base/async.ts";
import { ByteBudget } from "../base/byte-budget.ts";
import { MIB } from "../base/sizes.ts";
import type { Bucketlog } from "../bucketlog.ts";
import type { KafkaAddress } from "../cluster/leases.ts";
import { Brokers } from "./brokers.ts";
import { Connection } from "./connection.ts";
import { groupFrontEndsOf } from "./group-front-ends.ts";
import { DEFAULT_KAFKA_LIMITS, type KafkaLimits } from "./limits.ts";
import { Login } from "./sasl/login.ts";
import { ArrivalClock } from "../base/arrival-clock.ts";
import { FetchPositions } from "./fetch-positions.ts";
import { type Listener, openListener, type TlsFiles } from "../sockets/listener.ts";
import type { ZoneSubnet } from "./zones.ts";

const MAX_FRAMES_BYTES = 512 * MIB;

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
  tls?: TlsFiles;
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
  // Each listener's clients are told its own addresses, which are known once both have their ports.
  const ready = deferred<(socket: Socket, isExternal: boolean) => void>();
  const listenOn = (port: number, isExternal: boolean): Promise<Listener> =>
    openListener(
      bucketlog.context,
      { protocol: "Kafka", host, port, tls, maxConnections, allowHalfOpen: true },
      (socket) => {
        socket.on("error", () => undefined);
        void ready.promise.then((serve) => serve(socket, isExternal));
      },
    );
  const [first, second] = await Promise.allSettled([
    listenOn(options.port, false),
    external && listenOn(external.port, true),
  ]);
  if (first.status === "rejected" || second.status === "rejected") {
    for (const one of [first, second]) if (one.status === "fulfilled") await one.value?.close();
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
  const connections = new Map<Connection, Promise<unknown>>();
  const inside = new Brokers(bucketlog, advertised, false);
  const outside = new Brokers(bucketlog, advertised, true);
  ready.resolve((socket, isExternal) => {
    const own = { peer: {}, positions: new FetchPositions(), login: new Login(bucketlog, keyless) };
    const caller = { bucketlog, brokers: isExternal ? outside : inside, groups, listener, zoneSubnets, ...own };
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

  return {
    port,
    externalPort: second.value?.port,
    advertised,
    async close() {
      for (const connection of connections.keys()) void connection.stop();
      const draining = Promise.all(connections.values());
      await Promise.all([first.value.close(draining), second.value?.close(draining)]);
      clock.stop();
    },
  };
}
