import type { Command } from "commander";
import type { AmqpServer } from "../amqp/server.ts";
import type { Keyless } from "../auth/keys.ts";
import { messageOf, systemCodeOf } from "../base/errors.ts";
import { HOUR_MS, KIB, MIB } from "../base/sizes.ts";
import type { Bucketlog } from "../bucketlog.ts";
import type { MqttServer } from "../mqtt/server.ts";
import { Routes, splitRoutes } from "../pubsub/routes.ts";
import { DEFAULT_AMQP_IDLE_MS, DEFAULT_PROTOCOL_LIMITS, type ProtocolOptions } from "../sockets/limits.ts";
import { CommandFailed, EXIT } from "./exit-codes.ts";
import { flag, numberFlag, portNumber } from "./flags.ts";
import { readTls, withTlsFlags } from "./tls-flags.ts";

type Protocol = "mqtt" | "amqp";
type FlagsOf<Name extends Protocol> = Partial<
  Record<`${Name}Port`, number | "off"> & Record<`${Name}Tls${"Cert" | "Key"}`, string>
> &
  Record<`${Name}Max${"MessageBytes" | "Connections"}`, number>;

export interface MqttAmqpFlags extends FlagsOf<"mqtt">, FlagsOf<"amqp"> {
  host: string;
  mqttRoute?: string[];
  amqpIdleMs: number;
}

export function withMqttAmqpFlags(command: Command): Command {
  withListenerFlags(
    command,
    "mqtt",
    "for MQTT clients, usually 1883; also serves MQTT over WebSocket at /mqtt",
  ).addOption(
    flag(
      "--mqtt-route <filter=topic>",
      "store matching MQTT messages in this topic instead of mqtt; may be repeated",
    ).argParser((text, earlier: string[] | undefined) => [...(earlier ?? []), ...splitRoutes(text)]),
  );
  return withListenerFlags(command, "amqp", "for AMQP 1.0 clients, usually 5672").addOption(
    numberFlag(
      "--amqp-idle-ms <ms>",
      "ask for a heartbeat this often, and close after twice as long",
      100,
      HOUR_MS,
    ).default(DEFAULT_AMQP_IDLE_MS),
  );
}

function withListenerFlags(command: Command, name: Protocol, about: string): Command {
  const { maxMessageBytes, maxConnections } = DEFAULT_PROTOCOL_LIMITS;
  command.addOption(
    flag(`--${name}-port <port|off>`, `${about} (default: off)`).argParser((text) =>
      text === "off" ? text : portNumber(text),
    ),
  );
  return withTlsFlags(command, name.toUpperCase())
    .addOption(
      numberFlag(`--${name}-max-message-bytes <bytes>`, "the largest message", KIB, 128 * MIB).default(maxMessageBytes),
    )
    .addOption(
      numberFlag(`--${name}-max-connections <count>`, "further connections are closed at once", 1).default(
        maxConnections,
      ),
    );
}

/** Checks the flags at once. Each of the two functions returns undefined if its protocol is off. */
export function mqttAndAmqpOf(
  flags: MqttAmqpFlags,
  corsOrigins: readonly string[],
): (
  bucketlog: Bucketlog,
  keyless: Keyless,
) => { mqtt(): Promise<MqttServer | undefined>; amqp(): Promise<AmqpServer | undefined> } {
  const routes = new Routes(flags.mqttRoute, "--mqtt-route");
  const [mqtt, amqp] = [optionsOf(flags, "mqtt"), optionsOf(flags, "amqp")];
  if (flags.mqttRoute?.length && flags.mqttPort === undefined)
    throw new CommandFailed("--mqtt-route needs --mqtt-port.", EXIT.usage);
  return (bucketlog, keyless) => ({
    mqtt: async () =>
      mqtt &&
      (await import("../mqtt/server.ts"))
        .listenForMqtt(bucketlog, { ...mqtt, keyless, routes, corsOrigins })
        .catch(cannotListen("mqtt", mqtt)),
    amqp: async () =>
      amqp &&
      (await import("../amqp/server.ts"))
        .listenForAmqp(bucketlog, { ...amqp, keyless, idleMs: flags.amqpIdleMs })
        .catch(cannotListen("amqp", amqp)),
  });
}

function optionsOf(flags: MqttAmqpFlags, name: Protocol): ProtocolOptions | undefined {
  const port = flags[`${name}Port`];
  if (port === "off") return undefined;
  const tls = readTls(name, flags[`${name}TlsCert`], flags[`${name}TlsKey`]);
  if (port === undefined && tls) throw new CommandFailed(`--${name}-tls-cert needs --${name}-port.`, EXIT.usage);
  const limits = { maxMessageBytes: flags[`${name}MaxMessageBytes`], maxConnections: flags[`${name}MaxConnections`] };
  return port === undefined ? undefined : { host: flags.host, port, tls, ...limits };
}

function cannotListen(name: Protocol, { host, port }: ProtocolOptions): (error: unknown) => never {
  return (error) => {
    if (systemCodeOf(error) === "EADDRINUSE")
      throw new CommandFailed(`Port ${port} on ${host} is already in use. Choose another with --${name}-port.`);
    throw new CommandFailed(`Cannot serve ${name.toUpperCase()} clients: ${messageOf(error)}`);
  };
}
