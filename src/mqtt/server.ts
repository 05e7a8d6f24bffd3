import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { browserRefusalOf } from "../auth/browser-requests.ts";
import type { Keyless } from "../auth/keys.ts";
import { Logins } from "../auth/logins.ts";
import { ArrivalClock } from "../base/arrival-clock.ts";
import { deferred } from "../base/async.ts";
import type { Bucketlog } from "../bucketlog.ts";
import type { Routes } from "../pubsub/routes.ts";
import type { ServerView } from "../pubsub/services.ts";
import { Sessions } from "../pubsub/sessions.ts";
import { DEFAULT_PUBSUB_TUNING, type PubSubTuning } from "../pubsub/tuning.ts";
import { Connections, LOGIN_MS } from "../sockets/connections.ts";
import { type ProtocolOptions, withDefaultLimits } from "../sockets/limits.ts";
import { openListener } from "../sockets/listener.ts";
import { Connection, type MqttServices } from "./connection.ts";
import { WebSockets } from "./websocket.ts";

/** No MQTT packet that may come first begins with the G of GET. */
const HTTP_FIRST_BYTE = 0x47;

export interface MqttOptions extends ProtocolOptions {
  routes: Routes;
  /** Pages of these sites may connect over WebSocket while the cluster has no keys. */
  corsOrigins?: readonly string[] | undefined;
  tuning?: Partial<PubSubTuning>;
}

export interface MqttServer {
  port: number;
  /** Connections wait until this is called, since a session must name a server that has a lease. */
  begin(server: ServerView): void;
  /** For a WebSocket that was asked for on the HTTP port. */
  upgrade: (request: IncomingMessage, socket: Duplex, head: Buffer) => void;
  /** Stores what has been read, saves the sessions and publishes their wills. */
  close(): Promise<void>;
}

/** All of the front end but its sockets. `stop` closes the connections that have been added. */
export function mqttServicesOf(
  bucketlog: Bucketlog,
  server: ServerView,
  {
    routes,
    keyless,
    maxMessageBytes,
    tuning,
  }: Pick<MqttOptions, "routes" | "tuning"> & { keyless: Keyless; maxMessageBytes: number },
  arrivalMs: () => number,
): MqttServices & { stop(): Promise<void> } {
  const { context, answerBudget } = bucketlog;
  const logins = new Logins(bucketlog, keyless);
  const sessions = new Sessions({
    ...bucketlog,
    logins,
    routes,
    server,
    tuning: { ...DEFAULT_PUBSUB_TUNING, ...tuning },
  });
  const connections = new Connections(context, "mqtt");
  async function stop(): Promise<void> {
    await connections.stop();
    logins.stop();
    await sessions.stop();
  }
  return {
    runtime: context.runtime,
    answerBudget,
    logins,
    sessions,
    connections,
    maxPacketBytes: maxMessageBytes,
    arrivalMs,
    stop,
  };
}

/** A failure to listen is thrown as the system's own error. */
export async function listenForMqtt(bucketlog: Bucketlog, given: MqttOptions): Promise<MqttServer> {
  const options = withDefaultLimits(given);
  const { context, keys } = bucketlog;
  const { keyless, corsOrigins = [], tls } = options;
  const ready = deferred<MqttServices>();
  const accept = (stream: Duplex, address: string, waitedSinceMs?: number): void => {
    stream.on("error", () => undefined);
    void ready.promise.then((services) => {
      if (!stream.destroyed) services.connections.add(new Connection(stream, address, services, waitedSinceMs));
    });
  };
  const refusalOf = async ({ headers: { host = "", origin } }: IncomingMessage): Promise<string | undefined> => {
    const refusal = browserRefusalOf({ host, origin }, keyless, corsOrigins);
    return refusal && keyless !== "nobody" && !(await keys.exist()) ? refusal.message : undefined;
  };
  const webSockets = new WebSockets(
    options.maxMessageBytes,
    ready.promise.then(({ connections }) => connections),
    refusalOf,
    accept,
  );

  const clock = new ArrivalClock(context.runtime, nextTurn);
  const onSocket = (socket: Socket): void => {
    // Over TLS, nothing can have been sent before the handshake.
    const waitedSinceMs = tls ? undefined : clock.noteAccept();
    // Not an idle timeout, which a client could put off by sending its HTTP request a byte at a time.
    const deadline = setTimeout(() => socket.bytesWritten === 0 && socket.destroy(), LOGIN_MS);
    socket.on("error", () => undefined).once("close", () => clearTimeout(deadline));
    socket.once("data", (first: Buffer) => {
      socket.pause().unshift(first);
      if (first[0] === HTTP_FIRST_BYTE) {
        webSockets.readRequest(socket.resume());
        return;
      }
      clearTimeout(deadline);
      accept(socket, socket.remoteAddress ?? "", waitedSinceMs);
    });
  };
  const listener = await openListener(context, { ...options, protocol: "MQTT" }, onSocket).catch((error: unknown) => {
    clock.stop();
    throw error;
  });

  let services: ReturnType<typeof mqttServicesOf> | undefined;
  return {
    port: listener.port,
    begin: (server) => ready.resolve((services = mqttServicesOf(bucketlog, server, options, () => clock.arrivalMs()))),
    upgrade: (request, socket, head) => webSockets.upgrade(request, socket, head),
    close: () => listener.close(services?.stop()).finally(() => clock.stop()),
  };
}
