// What `bucketlog/testing` exports. All of it is kept working from one release to the next.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { lazily } from "./base/async.ts";
import { checkFields } from "./base/check-fields.ts";
import { SECOND_MS } from "./base/sizes.ts";
import { standardLog } from "./cli/log.ts";
import { listenForKafka } from "./kafka/server.ts";
import { openBucketlog } from "./open.ts";
import { Routes } from "./pubsub/routes.ts";
import { serveOn } from "./serve.ts";
import { SUBSCRIPTION_RANGES } from "./subscriptions/subscription.ts";

const HOST = "127.0.0.1";
const DRAIN_TIMEOUT_MS = 10 * SECOND_MS;
/** A handler that hangs must not hang the test's clean-up too. */
const FINISH_MS = SECOND_MS;
const SUBSCRIPTION_FIELDS = [
  "topics",
  "group",
  "from",
  "queue",
  ...Object.keys(SUBSCRIPTION_RANGES),
  "deadLetterTopic",
  "filter",
];

export interface TestServerOptions {
  /** It is kept afterwards. By default there is a temporary folder, which is not. */
  dataDir?: string;
  /** Each is any free one by default. */
  port?: number;
  kafkaPort?: number;
  /** MQTT and AMQP 1.0 are each off unless given a port. 0 picks a free one. */
  mqttPort?: number;
  amqpPort?: number;
  /** Each is FILTER=TOPIC, as `--mqtt-route` takes it. */
  mqttRoutes?: readonly string[];
  /** True by default. */
  autoCreateTopics?: boolean;
  /** Lets a subscription's webhook be a server of the test's own, on loopback and with plain HTTP. */
  allowPrivateWebhooks?: boolean;
}

/** A Lambda handler, which is called with an event, a context and a callback. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- any handler's own types must fit
export type TestHandler = (...parameters: any[]) => unknown;

/** A subscription's source and settings, as the HTTP API takes them. `concurrency` is 1 by default. */
export interface TestSubscriptionOptions {
  topics?: readonly string[];
  /** Each subscription has a group of its own by default. */
  group?: string;
  from?: "earliest" | "latest" | { timestamp: number };
  queue?: string;
  batchSize?: number;
  batchWindowMs?: number;
  concurrency?: number;
  concurrencyPerPartition?: number;
  timeoutMs?: number;
  maxAttempts?: number;
  backoffMs?: number;
  maxBackoffMs?: number;
  deadLetterTopic?: string;
  filter?: { keyPrefix?: string; headers?: Record<string, string> };
}

export interface TestSubscription {
  /**
   * Resolves once every record has been accepted, filtered out or dead-lettered. After `timeoutMs`, which is 10 s by
   * default, it rejects with the handler's last error.
   */
  drained(options?: { timeoutMs?: number }): Promise<void>;
  /** Stopping the server does this too. */
  stop(): Promise<void>;
}

export interface TestServer {
  /** For `BucketlogClient`. */
  url: string;
  /** For a Kafka client's `bootstrap.servers`. */
  bootstrapServers: string;
  /** Such as `mqtt://127.0.0.1:1883`, if it was given that port. */
  mqttUrl?: string;
  amqpUrl?: string;
  /** Feeds a handler in this process with the events that a deployed one gets. The topics or the queue must exist. */
  subscribe(handler: TestHandler, options: TestSubscriptionOptions): Promise<TestSubscription>;
  /** Afterwards, nothing of it keeps the process alive. */
  stop(): Promise<void>;
}

/** Starts a whole server in this process, on loopback and on a local folder. */
export async function startBucketlog(options: TestServerOptions = {}): Promise<TestServer> {
  const { port = 0, kafkaPort = 0, mqttPort, amqpPort, autoCreateTopics, allowPrivateWebhooks } = options;
  const routes = new Routes(options.mqttRoutes);
  const cleanUps: (() => Promise<void>)[] = [];
  const stop = lazily(async () => {
    for (let cleanUp; (cleanUp = cleanUps.pop());) await cleanUp();
  });
  try {
    const dataDir = options.dataDir ?? (await mkdtemp(join(tmpdir(), "bucketlog-")));
    if (options.dataDir === undefined) cleanUps.push(() => rm(dataDir, { recursive: true, force: true }));
    const bucketlog = await openBucketlog({ dataDir }, standardLog(), { autoCreateTopics });
    cleanUps.push(() => bucketlog.close());
    const server = await serveOn(
      bucketlog,
      { host: HOST, port, portOption: "port", allowPrivateWebhooks },
      {
        kafka: () => listenForKafka(bucketlog, { host: HOST, port: kafkaPort }),
        mqtt: async () =>
          mqttPort === undefined
            ? undefined
            : (await import("./mqtt/server.ts")).listenForMqtt(bucketlog, { host: HOST, port: mqttPort, routes }),
        amqp: async () =>
          amqpPort === undefined
            ? undefined
            : (await import("./amqp/server.ts")).listenForAmqp(bucketlog, { host: HOST, port: amqpPort }),
      },
    );
    cleanUps.push(() => server.stop());
    let subscribed = 0;
    const subscribe: TestServer["subscribe"] = async (handler, definition) => {
      const name = `local-${++subscribed}`;
      const { subscribeLocally } = await import("./targets/local-subscription.ts");
      if (typeof handler !== "function")
        throw new TypeError("subscribe takes the handler first, and then its options.");
      checkFields("subscribe's options", definition, SUBSCRIPTION_FIELDS);
      if (cleanUps.length === 0) throw new Error("The test server has been stopped.");
      const local = await subscribeLocally(bucketlog, { name, handler, definition, finishMs: FINISH_MS });
      cleanUps.push(local.stop);
      return { drained: ({ timeoutMs = DRAIN_TIMEOUT_MS } = {}) => local.drained(timeoutMs), stop: local.stop };
    };
    return {
      url: server.url,
      bootstrapServers: `${HOST}:${server.kafka?.port}`,
      ...(server.mqttPort !== undefined && { mqttUrl: `mqtt://${HOST}:${server.mqttPort}` }),
      ...(server.amqpPort !== undefined && { amqpUrl: `amqp://${HOST}:${server.amqpPort}` }),
      subscribe,
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
