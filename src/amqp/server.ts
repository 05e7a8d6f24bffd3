import type { Keyless } from "../auth/keys.ts";
import { Logins } from "../auth/logins.ts";
import type { Bucketlog } from "../bucketlog.ts";
import { MessageWriter } from "../produce/message-writer.ts";
import { Connections } from "../sockets/connections.ts";
import { DEFAULT_AMQP_IDLE_MS, type ProtocolOptions, withDefaultLimits } from "../sockets/limits.ts";
import { openListener } from "../sockets/listener.ts";
import { type AmqpServices, Connection } from "./connection.ts";

export interface AmqpOptions extends ProtocolOptions {
  idleMs?: number | undefined;
}

export interface AmqpServer {
  port: number;
  /** Stores and answers what has been read, and gives back the messages that receivers hold. */
  close(): Promise<void>;
}

/** All of the front end but its sockets. `stop` closes the connections that have been added. */
export function amqpServicesOf(
  bucketlog: Bucketlog,
  {
    keyless,
    maxMessageBytes,
    idleMs = DEFAULT_AMQP_IDLE_MS,
  }: Pick<AmqpOptions, "idleMs"> & { keyless: Keyless; maxMessageBytes: number },
): AmqpServices & { stop(): Promise<void> } {
  const logins = new Logins(bucketlog, keyless);
  const connections = new Connections(bucketlog.context, "amqp");
  const writer = new MessageWriter(bucketlog.producer, bucketlog.topics, "amqp");
  return {
    bucketlog,
    logins,
    connections,
    writer,
    maxMessageBytes,
    idleMs,
    stop: () => connections.stop().then(() => logins.stop()),
  };
}

/** A failure to listen is thrown as the system's own error. */
export async function listenForAmqp(bucketlog: Bucketlog, given: AmqpOptions): Promise<AmqpServer> {
  const options = withDefaultLimits(given);
  const services = amqpServicesOf(bucketlog, options);
  const listener = await openListener(bucketlog.context, { ...options, protocol: "AMQP" }, (socket) =>
    services.connections.add(new Connection(socket, socket.remoteAddress ?? "", services)),
  ).catch(async (error: unknown) => {
    await services.stop();
    throw error;
  });
  return { port: listener.port, close: () => listener.close(services.stop()) };
}
