import { once } from "node:events";
import { type Command, InvalidArgumentError } from "commander";
import type { Keyless } from "../../auth/keys.ts";
import { checkOrigins } from "../../base/origins.ts";
import { MIB, SECOND_MS } from "../../base/sizes.ts";
import { DEFAULT_JOURNAL_TUNING } from "../../journal/tuning.ts";
import type { OpenBucketlog } from "../../open.ts";
import { DEFAULT_PRODUCE_TUNING } from "../../produce/tuning.ts";
import { targetPolicyFromEnvironment } from "../../targets/allowed-targets.ts";
import { EXIT } from "../exit-codes.ts";
import { flag, notEmpty, numberFlag, portNumber } from "../flags.ts";
import { type JwtFlags, tokenIssuerOf, withJwtFlags } from "../jwt-flags.ts";
import { type KafkaFlags, startKafka, withKafkaFlags } from "../kafka-flags.ts";
import type { Log, LogFormat } from "../log.ts";
import { type MqttAmqpFlags, mqttAndAmqpOf, withMqttAmqpFlags } from "../mqtt-amqp-flags.ts";
import { carryOnWithoutOutput, printLines } from "../output.ts";
import { stopRequest } from "../signals.ts";
import { type StorageFlags, storageOf, withStorageFlags } from "../storage-flags.ts";

interface ServeFlags extends StorageFlags, KafkaFlags, MqttAmqpFlags, JwtFlags {
  port: number;
  corsOrigin?: string;
  autoCreateTopics?: boolean;
  dispatch: boolean;
  allowPrivateWebhooks?: boolean;
  lingerMs: number;
  maxBufferedBytes: number;
  cacheBytes?: number;
  checkpointEntries: number;
  logFormat?: LogFormat;
  logRequests?: boolean;
  metricsPort?: number;
}

const WARN_AFTER_MS = 3 * SECOND_MS;
const MAX_STOPPING_MS = 25 * SECOND_MS;

function trueOrFalse(text: string): boolean {
  if (text === "true" || text === "false") return text === "true";
  throw new InvalidArgumentError("It must be true or false.");
}

export function addServe(program: Command): void {
  const command = program
    .command("serve")
    .description("run a server, on a local folder or on S3 and DynamoDB")
    .addOption(
      flag("--host <address>", "listen on this address; beyond loopback, the cluster must have a key")
        .default("127.0.0.1")
        .argParser(notEmpty),
    )
    .addOption(flag("--allow-keyless", "while there are no keys, let in anybody who can reach the server"))
    .addOption(
      flag(
        "--cors-origin <origins>",
        "let these sites' pages call, such as https://app.example.com; separate with commas",
      ),
    )
    .addOption(flag("--port <port>", "for HTTP; 0 picks a free one").default(8080).argParser(portNumber));
  withStorageFlags(withMqttAmqpFlags(withKafkaFlags(withJwtFlags(command))))
    .addOption(
      flag(
        "--auto-create-topics [true|false]",
        "create a topic when it is first produced to (default: only on a local folder)",
      )
        .preset("true")
        .argParser(trueOrFalse),
    )
    .addOption(
      flag(
        "--dispatch [true|false]",
        "deliver subscriptions; false leaves that to other servers or a stack's functions",
      )
        .default(true)
        .preset("true")
        .argParser(trueOrFalse),
    )
    .addOption(
      flag("--allow-private-webhooks", "let webhooks be at loopback and private addresses, and use plain HTTP"),
    )
    .addOption(
      numberFlag("--linger-ms <ms>", "how long a busy server gathers records for one flush", 0, 10_000).default(
        DEFAULT_PRODUCE_TUNING.lingerMs,
      ),
    )
    .addOption(
      numberFlag("--max-buffered-bytes <bytes>", "refuse produces while this much is waiting for storage", MIB).default(
        DEFAULT_PRODUCE_TUNING.maxBufferedBytes,
      ),
    )
    .addOption(
      numberFlag(
        "--cache-bytes <bytes>",
        "memory for records read or written lately (default: 64 MiB; 24 on a local folder)",
        8 * MIB,
      ),
    )
    .addOption(
      numberFlag("--checkpoint-entries <count>", "checkpoint a journal after this many entries", 1, 100_000).default(
        DEFAULT_JOURNAL_TUNING.checkpointEntries,
      ),
    )
    .addOption(
      flag("--log-format <format>", "for standard error (default: text on a terminal, and otherwise json)").choices([
        "text",
        "json",
      ]),
    )
    .addOption(
      flag("--metrics-port <port>", "also serve /metrics here, to anybody who can reach it").argParser(portNumber),
    )
    .addOption(flag("--log-requests", "log a line for each request"))
    .action(serve);
}

async function serve(flags: ServeFlags): Promise<void> {
  const [storage, tokenIssuer] = [storageOf(flags), tokenIssuerOf(flags)];
  // Imported lazily, so that the client commands start without loading the server.
  const [{ openBucketlog }, { keylessFor }, { serveOn }, { standardLog }, { waitForStorage }] = await Promise.all([
    import("../../open.ts"),
    import("../../http/server.ts"),
    import("../../serve.ts"),
    import("../log.ts"),
    import("../wait-for-storage.ts"),
  ]);
  const corsOrigins = flags.corsOrigin ? flags.corsOrigin.split(",") : [];
  checkOrigins(corsOrigins, "--cors-origin");
  const mqttAndAmqp = mqttAndAmqpOf(flags, corsOrigins);
  const { autoCreateTopics, cacheBytes, lingerMs, maxBufferedBytes, checkpointEntries } = flags;
  const log = standardLog(flags.logFormat ?? (process.stderr.isTTY ? "text" : "json"));
  // Node would otherwise print its warnings as plain text, even in a JSON log.
  process.removeAllListeners("warning").on("warning", ({ name, message }) => log.warn(`${name}: ${message}`));
  const { host, allowKeyless = false, dispatch, allowPrivateWebhooks } = flags;

  async function open(): Promise<{ bucketlog: OpenBucketlog; keyless: Keyless; needsKey: boolean }> {
    const bucketlog = await openBucketlog(storage, log, {
      autoCreateTopics,
      cacheBytes,
      tokenIssuer,
      produce: { lingerMs, maxBufferedBytes },
      journal: { checkpointEntries },
    });
    try {
      const keyless = await keylessFor(bucketlog, host, allowKeyless);
      return { bucketlog, keyless, needsKey: tokenIssuer !== undefined || (await bucketlog.keys.exist()) };
    } catch (error) {
      await bucketlog.close();
      throw error;
    }
  }

  const stop = stopRequest();
  // Until the stores are open there is no work to finish, so a signal exits at once.
  const exit = (): never => process.exit(EXIT.done);
  stop.addEventListener("abort", exit);
  const { opened, port } =
    "dataDir" in storage ? { opened: await open(), port: flags.port } : await waitForStorage(open, flags, log);
  stop.removeEventListener("abort", exit);
  const { bucketlog, keyless, needsKey } = opened;
  try {
    if (flags.logRequests) bucketlog.context.meter.onRequest(log.request);
    const options = { host, port, maxBufferedBytes, keyless, corsOrigins, metricsPort: flags.metricsPort };
    // Whatever delivers in its place decides which targets may be put.
    const checkTarget = dispatch
      ? undefined
      : targetPolicyFromEnvironment(process.env, { allowPrivate: allowPrivateWebhooks });
    const server = await serveOn(
      bucketlog,
      { ...options, dispatch, allowPrivateWebhooks, checkTarget },
      {
        kafka: () => startKafka(bucketlog, flags, keyless),
        ...mqttAndAmqp(bucketlog, keyless),
      },
    );
    const { kafka, mqttPort, amqpPort } = server;
    const { hostname } = new URL(server.url);
    if (allowKeyless && !needsKey) log.warn("There are no keys, so anybody who can reach this server can do anything.");
    carryOnWithoutOutput();
    const example =
      (autoCreateTopics ?? "dataDir" in storage)
        ? `curl ${server.url}/v1/topics/hello/records -d '{"records":[{"value":"Hello, log"}]}'`
        : `curl ${server.url}/v1/topics -d '{"name":"hello"}'`;
    await printLines([
      `Bucketlog is listening on ${server.url}`,
      ...(kafka ? [`Kafka clients can bootstrap from ${kafka.host}:${kafka.port}`] : []),
      ...(kafka?.external
        ? [`External Kafka clients can bootstrap from ${kafka.external.host}:${kafka.external.port}`]
        : []),
      ...(mqttPort === undefined
        ? []
        : [
            `MQTT clients can connect to ${flags.mqttTlsCert ? "mqtts" : "mqtt"}://${hostname}:${mqttPort}`,
            `MQTT over WebSocket is at ${server.url.replace("http", "ws")}/mqtt`,
          ]),
      ...(amqpPort === undefined
        ? []
        : [`AMQP 1.0 clients can connect to ${flags.amqpTlsCert ? "amqps" : "amqp"}://${hostname}:${amqpPort}`]),
      `The console is at ${server.url}/`,
      ...(server.metricsUrl ? [`Metrics are at ${server.metricsUrl}`] : []),
      `Data is in ${bucketlog.location}`,
      `Try: ${example}${needsKey ? ' -H "Authorization: Bearer $BUCKETLOG_KEY"' : ""}`,
    ]);
    // Last, since a change of flags makes Node compile its own modules afresh.
    (await import("../tune-heap.ts")).tuneHeapForBuffers();
    if (!stop.aborted) await once(stop, "abort");
    limitStopping(log);
    await server.stop();
  } finally {
    await bucketlog.close();
  }
}

/** Storage that hangs must not keep the process from ending. Nothing that was acknowledged depends on a clean stop. */
function limitStopping(log: Log): void {
  setTimeout(() => log.warn("Stopping: waiting for requests and writes that are under way."), WARN_AFTER_MS).unref();
  setTimeout(() => {
    log.warn("Stopped before storage had answered. Records sent with acks=0 may not be stored.");
    process.exit(EXIT.unknown);
  }, MAX_STOPPING_MS).unref();
}
