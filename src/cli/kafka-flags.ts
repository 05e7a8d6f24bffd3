import { hostname, networkInterfaces } from "node:os";
import { type Command, InvalidArgumentError } from "commander";
import type { Keyless } from "../auth/keys.ts";
import { messageOf, systemCodeOf } from "../base/errors.ts";
import { KIB, MIB } from "../base/sizes.ts";
import type { KafkaAddress } from "../cluster/leases.ts";
import { DEFAULT_KAFKA_LIMITS } from "../kafka/limits.ts";
import type { KafkaServer } from "../kafka/server.ts";
import { Subnet } from "../kafka/zones.ts";
import type { OpenBucketlog } from "../open.ts";
import { CommandFailed, EXIT } from "./exit-codes.ts";
import { flag, numberFlag, portNumber, wholeNumber } from "./flags.ts";
import { readTls, withTlsFlags } from "./tls-flags.ts";
import { checkZoneFlags, withZoneFlags, type ZoneFlags } from "./zone-flags.ts";

const DEFAULT_PORT = 9092;

export interface KafkaFlags extends ZoneFlags {
  host: string;
  kafkaPort?: number | "off";
  kafkaAdvertise?: Partial<KafkaAddress>;
  kafkaExternalPort?: number;
  kafkaExternalAdvertise?: Partial<KafkaAddress>;
  kafkaTlsCert?: string;
  kafkaTlsKey?: string;
  kafkaMaxFrameBytes: number;
  kafkaMaxConnections: number;
  kafkaIdleMs: number;
}

function address(text: string): Partial<KafkaAddress> {
  if (text.includes("/")) return { host: ownAddressIn(text) };
  const [, name, literal, digits] = /^(?:([\w.-]+)|\[([\da-f:.]+)\])(?::(\d+))?$/i.exec(text) ?? [];
  if ((name ?? literal) === undefined)
    throw new InvalidArgumentError("It must be a host, or a host, a colon and a port.");
  if (name === "0.0.0.0" || literal === "::")
    throw new InvalidArgumentError("It must be an address that clients can reach.");
  return { host: name ?? literal, port: digits === undefined ? undefined : wholeNumber(1, 65_535)(digits) };
}

/** For a container, whose address is not known until it has started, and which may have several. */
function ownAddressIn(range: string): string {
  const subnet = Subnet.parse(range);
  if (!subnet) throw new InvalidArgumentError("With a slash, it must be a subnet, such as 10.0.0.0/20.");
  const own = Object.values(networkInterfaces()).flatMap((addresses = []) => addresses.map(({ address }) => address));
  const found = own.find((candidate) => subnet.has(candidate));
  if (found !== undefined) return found;
  throw new InvalidArgumentError(`This machine has no address in that subnet. It has ${own.join(", ")}.`);
}

export function withKafkaFlags(command: Command): Command {
  const { maxFrameBytes, maxConnections, idleMs } = DEFAULT_KAFKA_LIMITS;
  command
    .addOption(
      flag(
        "--kafka-port <port|off>",
        `for Kafka clients; 0 picks a free one (default: ${DEFAULT_PORT}, if it is free)`,
      ).argParser((text) => (text === "off" ? text : portNumber(text))),
    )
    .addOption(
      flag(
        "--kafka-advertise <host[:port]>",
        "where Kafka clients are told to find this server; each server needs its own. A subnet means its address there",
      ).argParser(address),
    )
    .addOption(
      flag(
        "--kafka-external-port <port>",
        "a second listener, for clients that reach this server by another address",
      ).argParser(portNumber),
    )
    .addOption(
      flag(
        "--kafka-external-advertise <host[:port]>",
        "where its clients are told to find this server (default: localhost)",
      ).argParser(address),
    );
  withTlsFlags(command, "Kafka")
    .addOption(
      numberFlag("--kafka-max-frame-bytes <bytes>", "the largest request", 64 * KIB, 256 * MIB).default(maxFrameBytes),
    )
    .addOption(
      numberFlag("--kafka-max-connections <count>", "further connections are closed at once", 1).default(
        maxConnections,
      ),
    )
    .addOption(
      numberFlag("--kafka-idle-ms <ms>", "close a connection that is silent this long", 100, 2 ** 31 - 1).default(
        idleMs,
      ),
    );
  return withZoneFlags(command);
}

/** Returns undefined if Kafka is turned off, or if no port was specified and the default is in use. */
export async function startKafka(
  bucketlog: OpenBucketlog,
  flags: KafkaFlags,
  keyless: Keyless,
): Promise<KafkaServer | undefined> {
  const { host, kafkaPort = DEFAULT_PORT, kafkaExternalPort: externalPort } = flags;
  checkZoneFlags(flags);
  checkExternalFlags(flags);
  if (kafkaPort === "off") return undefined;
  const { listenForKafka } = await import("../kafka/server.ts");
  const isEveryAddress = ["0.0.0.0", "::", "[::]"].includes(host);
  const advertised = flags.kafkaAdvertise ?? (isEveryAddress ? { host: hostname() } : undefined);
  try {
    return await listenForKafka(bucketlog, {
      host,
      port: kafkaPort,
      keyless,
      advertised: { ...advertised, ...(flags.zone !== undefined && { zone: flags.zone }) },
      external:
        externalPort === undefined ? undefined : { port: externalPort, advertised: flags.kafkaExternalAdvertise },
      zoneSubnets: flags.zoneSubnets,
      tls: readTls("Kafka", flags.kafkaTlsCert, flags.kafkaTlsKey),
      maxFrameBytes: flags.kafkaMaxFrameBytes,
      maxConnections: flags.kafkaMaxConnections,
      idleMs: flags.kafkaIdleMs,
    });
  } catch (error) {
    if (error instanceof CommandFailed) throw error;
    if (systemCodeOf(error) !== "EADDRINUSE")
      throw new CommandFailed(`Cannot serve Kafka clients: ${messageOf(error)}`);
    if ((error as { port?: number }).port === externalPort)
      throw new CommandFailed(
        `Port ${externalPort} on ${host} is already in use. Choose another with --kafka-external-port.`,
      );
    const problem = `Port ${kafkaPort} on ${host} is already in use`;
    if ((flags.kafkaPort ?? externalPort) !== undefined)
      throw new CommandFailed(`${problem}. Choose another with --kafka-port, or pass --kafka-port off.`);
    bucketlog.context.observer.warn(
      `${problem}, so this server speaks only HTTP. Choose another for Kafka clients with --kafka-port.`,
    );
    return undefined;
  }
}

function checkExternalFlags({ kafkaPort = DEFAULT_PORT, kafkaExternalPort, kafkaExternalAdvertise }: KafkaFlags): void {
  const refuse = (problem: string): never => {
    throw new CommandFailed(problem, EXIT.usage);
  };
  if (kafkaExternalPort === undefined) {
    if (kafkaExternalAdvertise) refuse("--kafka-external-advertise needs --kafka-external-port.");
  } else if (kafkaPort === "off")
    refuse("--kafka-external-port adds a second listener, so --kafka-port cannot be off.");
  else if (kafkaPort === kafkaExternalPort && kafkaPort !== 0)
    refuse("--kafka-external-port must differ from --kafka-port.");
}
