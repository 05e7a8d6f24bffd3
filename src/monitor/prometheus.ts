import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { coalesce } from "../base/async.ts";
import { messageOf } from "../base/errors.ts";
import { type Counts, dollarsOf, type RequestReport, STORAGE_REQUESTS } from "../base/meter.ts";
import { isRecent } from "../base/runtime.ts";
import { SECOND_MS, sum } from "../base/sizes.ts";
import { STORED } from "../base/stored-names.ts";
import { TimeLimit } from "../base/time-limit.ts";
import type { Bucketlog } from "../bucketlog.ts";
import type { Lane } from "../lane/lanes.ts";
import { unsealedBytesOf } from "../lane/state.ts";
import { reportLag, reportSubscriptions } from "./lag-report.ts";

const LAG_REPORT_EVERY_MS = 10 * SECOND_MS;
/** A lag report that takes long is followed by a pause of this many times its length. */
const LAG_REPORT_PAUSE_FACTOR = 10;
/** Of groups, and again of queues and of subscriptions. Those that are furthest behind are shown. */
const MAX_LABELS = 100;
/** A scrape does not wait longer than this for storage, so that the rest is still seen during an outage. */
const LAG_REPORT_WAIT_MS = 4 * SECOND_MS;
const BUCKET_SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60];

const TOTALS: [name: string, help: string, valueOf: (counts: Counts) => number][] = [
  ["produced_records", "Records committed.", ({ recordsIn }) => recordsIn],
  ["produced_bytes", "Bytes of batches committed.", ({ bytesIn }) => bytesIn],
  ["read_bytes", "Bytes of batches read for consumers, queues and searches.", ({ bytesOut }) => bytesOut],
  ["cache_hits", "Reads that the cache answered.", ({ cacheHits }) => cacheHits],
  ["cache_misses", "Reads that went to storage.", ({ cacheMisses }) => cacheMisses],
  ["storage_cost_dollars", "An estimate of what its storage requests would cost in us-east-1.", dollarsOf],
];

const inSnakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/** A server's metrics. */
export class Prometheus {
  private readonly registry = new Registry();
  private readonly totals = TOTALS.map(([name, help, valueOf]) => ({
    counter: new Counter(this.named(`${name}_total`, help)),
    valueOf,
  }));
  private readonly storage = new Counter(
    this.named("storage_requests_total", "Requests to the bucket and the table.", "kind"),
  );
  private readonly requests = new Counter(
    this.named("http_requests_total", "Answers over HTTP.", "operation", "status"),
  );
  private readonly durations = new Histogram({
    ...this.named("request_duration_seconds", "The time to answer, with any long poll.", "protocol", "operation"),
    buckets: BUCKET_SECONDS,
  });
  private readonly connections = new Gauge(this.named("connections", "Open MQTT and AMQP connections.", "protocol"));
  private readonly protocolMessages = new Counter(
    this.named("messages_total", "MQTT and AMQP messages stored, refused and delivered.", "protocol", "outcome"),
  );
  private readonly lag = new Gauge(this.named("group_lag_records", "How far a group is behind.", "group"));
  private readonly messages = new Gauge(this.named("queue_messages", "A queue's counts.", "queue", "state"));
  private readonly subscriptionLag = new Gauge(
    this.named("subscription_lag_records", "How far a subscription is behind.", "subscription"),
  );
  private readonly subscriptionState = new Gauge(
    this.named("subscription_state", "1, for the state that a subscription is in.", "subscription", "state"),
  );
  private readonly subscriptionStuck = new Gauge(
    this.named("subscription_stuck_seconds", "How long a subscription has been held up.", "subscription"),
  );
  private readonly oldestTransaction = new Gauge(
    this.named("oldest_transaction_seconds", "The age of the oldest open transaction, or 0."),
  );
  private readonly isLagComplete = new Gauge(
    this.named(STORED.lagReportComplete, "1 if every group, queue and subscription is shown."),
  );
  private readonly lanes = new Gauge(this.named("led_lanes", "Lanes that this server leads."));
  private readonly unsealedBytes = new Gauge(
    this.named("unsealed_bytes", "Bytes in those lanes that wait to be sealed."),
  );
  private readonly unsealedFlushes = new Gauge(
    this.named("unsealed_flushes", "Flushes in those lanes that wait to be sealed."),
  );
  private readonly memory = new Gauge({ ...this.named("", "Resident memory."), name: "process_resident_memory_bytes" });
  private lagReportedAtMs = -Infinity;
  private pauseMs = LAG_REPORT_EVERY_MS;

  private readonly refresh = coalesce(async () => {
    const { runtime, observer } = this.bucketlog.context;
    if (isRecent(runtime, this.lagReportedAtMs, this.pauseMs)) return;
    const startedMs = runtime.nowMs();
    const found = await reportLag(this.bucketlog)
      .then(async (report) => ({ ...report, ...(await reportSubscriptions(this.bucketlog, report)) }))
      .catch((error: unknown) => observer.warn(`Measuring lag: ${messageOf(error)}`));
    this.lagReportedAtMs = runtime.nowMs();
    this.pauseMs = Math.max(
      LAG_REPORT_EVERY_MS,
      found ? LAG_REPORT_PAUSE_FACTOR * (this.lagReportedAtMs - startedMs) : 0,
    );
    for (const gauge of [this.lag, this.messages, this.subscriptionLag, this.subscriptionState, this.subscriptionStuck])
      gauge.reset();
    if (found) this.oldestTransaction.set(found.oldestTransactionMs / SECOND_MS);
    const groups = found?.groups.toSorted((left, right) => right.lag - left.lag) ?? [];
    const queues = found?.queues.toSorted((left, right) => right.counts.ready - left.counts.ready) ?? [];
    const subscriptions = found?.subscriptions ?? [];
    const mostOfAKind = Math.max(groups.length, queues.length, subscriptions.length);
    this.isLagComplete.set(Number(found?.isComplete === true && mostOfAKind <= MAX_LABELS));
    for (const { name: subscription, lag, state, stuckMs } of subscriptions.slice(0, MAX_LABELS)) {
      this.subscriptionLag.set({ subscription }, lag);
      this.subscriptionState.set({ subscription, state }, 1);
      this.subscriptionStuck.set({ subscription }, stuckMs / SECOND_MS);
    }
    for (const { name, lag } of groups.slice(0, MAX_LABELS)) this.lag.set({ group: name }, lag);
    for (const { name, counts } of queues.slice(0, MAX_LABELS)) {
      for (const [state, count] of Object.entries(counts))
        this.messages.set({ queue: name, state: inSnakeCase(state) }, count);
    }
  });

  constructor(
    private readonly bucketlog: Bucketlog,
    private readonly ledLanes: () => { count: number; active: Lane[] },
  ) {}

  observe({ protocol, operation, status, durationMs }: RequestReport): void {
    this.durations.observe({ protocol, operation }, durationMs / SECOND_MS);
    if (status !== undefined) this.requests.inc({ operation, status });
  }

  async scrape(): Promise<string> {
    const { runtime, meter } = this.bucketlog.context;
    const limit = new TimeLimit(runtime, LAG_REPORT_WAIT_MS);
    const isFresh = await Promise.race([this.refresh().then(() => true), limit.ended]).finally(limit.end);
    if (!isFresh) this.isLagComplete.set(0);
    const counts = meter.takeNew();
    for (const { counter, valueOf } of this.totals) counter.inc(valueOf(counts));
    for (const kind of STORAGE_REQUESTS) this.storage.inc({ kind: inSnakeCase(kind) }, counts[kind]);
    this.protocolMessages.reset();
    for (const [protocol, { connections, ...totals }] of meter.messageCounts) {
      this.connections.set({ protocol }, connections);
      for (const [outcome, total] of Object.entries(totals)) this.protocolMessages.inc({ protocol, outcome }, total);
    }
    const { count, active: lanes } = this.ledLanes();
    this.lanes.set(count);
    this.unsealedFlushes.set(sum(lanes, ({ state }) => state.slices.length));
    this.unsealedBytes.set(sum(lanes, ({ state }) => unsealedBytesOf(state)));
    this.memory.set(process.memoryUsage.rss());
    return this.registry.metrics();
  }

  private named(name: string, help: string, ...labelNames: string[]) {
    return { name: `bucketlog_${name}`, help, labelNames, registers: [this.registry] };
  }
}
