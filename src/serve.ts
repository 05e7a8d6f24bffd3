import { hostname } from "node:os";
import type { AmqpServer } from "./amqp/server.ts";
import { lazily } from "./base/async.ts";
import { messageOf } from "./base/errors.ts";
import { warnOf } from "./base/repeat.ts";
import type { Bucketlog } from "./bucketlog.ts";
import { listenForScrapes } from "./http/metrics-server.ts";
import { type HttpServer, listen, type ListenOptions } from "./http/server.ts";
import type { KafkaServer } from "./kafka/server.ts";
import type { MqttServer } from "./mqtt/server.ts";
import { type ClusterMember, joinCluster } from "./scheduler/join-cluster.ts";
import { serverTargetPolicy } from "./targets/allowed-targets.ts";
import type { RunningDispatch } from "./targets/running-dispatch.ts";

export interface ServeOptions extends ListenOptions {
  metricsPort?: number;
  /** False leaves subscriptions to other servers, or to a stack's functions. */
  dispatch?: boolean;
  allowPrivateWebhooks?: boolean;
}

/** Each starts a listener, or returns undefined if that protocol is turned off. */
export interface Protocols {
  kafka(): Promise<KafkaServer | undefined>;
  mqtt(): Promise<MqttServer | undefined>;
  amqp(): Promise<AmqpServer | undefined>;
}

export interface Server {
  url: string;
  kafka: KafkaServer["advertised"] | undefined;
  mqttPort: number | undefined;
  amqpPort: number | undefined;
  metricsUrl: string | undefined;
  /** Answers what is under way, waits a while for subscriptions' batches, and hands over its lanes. It leaves the stores open. */
  stop(): Promise<void>;
}

/** Listens for HTTP and the other protocols, joins the cluster, and delivers its share of the subscriptions. */
export async function serveOn(
  bucketlog: Bucketlog,
  { metricsPort, dispatch = true, allowPrivateWebhooks = false, ...options }: ServeOptions,
  protocols: Protocols,
): Promise<Server> {
  const { meter, observer } = bucketlog.context;
  let member: ClusterMember | undefined = undefined;
  // Loaded once the first request has been answered, so that it does not slow the start.
  const metrics = lazily(
    async () =>
      new (await import("./monitor/prometheus.ts")).Prometheus(
        bucketlog,
        () => member?.ledLanes() ?? { count: 0, active: [] },
      ),
  );
  meter.onRequest((report) => {
    metrics().then(
      (loaded) => loaded.observe(report),
      (error: unknown) => observer.warn(`Metrics: ${messageOf(error)}`),
    );
  });

  const scrape = async (): Promise<string> => (await metrics()).scrape();
  const { checkTarget = serverTargetPolicy(allowPrivateWebhooks) } = options;
  const mqtt = await protocols.mqtt();
  let http: HttpServer | undefined;
  let scrapes: Awaited<ReturnType<typeof listenForScrapes>> | undefined;
  let kafka: KafkaServer | undefined;
  let amqp: AmqpServer | undefined;
  const closeRequests = (): Promise<unknown> => {
    scrapes?.close();
    return Promise.all([http?.close(), kafka?.close(), amqp?.close()]);
  };
  try {
    http = await listen(bucketlog, { ...options, checkTarget, scrape, onWebSocket: mqtt?.upgrade });
    if (metricsPort !== undefined) scrapes = await listenForScrapes(options.host, metricsPort, scrape);
    amqp = await protocols.amqp();
    kafka = await protocols.kafka();
  } catch (error) {
    await Promise.all([closeRequests(), mqtt?.close()]);
    throw error;
  }
  const { url } = http;
  const joined = (member = await joinCluster(bucketlog, {
    name: `${hostname()}/${new URL(url).host}`,
    url,
    kafka: kafka?.advertised,
    ...(dispatch && { dispatches: true }),
    ...(mqtt && { speaksMqtt: true }),
  }));
  mqtt?.begin(joined);
  async function startDispatch(): Promise<RunningDispatch> {
    const { dispatchOnServer } = await import("./targets/running-dispatch.ts");
    return dispatchOnServer(bucketlog, ({ id }) => joined.isMine(id), allowPrivateWebhooks);
  }
  // Not waited for, so that loading it does not slow the start.
  const dispatching = dispatch ? startDispatch().catch(warnOf({ observer }, "Starting to deliver")) : undefined;
  return {
    url,
    kafka: kafka?.advertised,
    mqttPort: mqtt?.port,
    amqpPort: amqp?.port,
    metricsUrl: scrapes?.url,
    async stop() {
      await Promise.all([
        closeRequests(),
        // The sessions are saved while the lease is live, or another server would take their clients for lost.
        mqtt ? mqtt.close().then(() => joined.leave()) : joined.leave(),
        dispatching?.then((running) => running?.stop()),
      ]);
    },
  };
}
