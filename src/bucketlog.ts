import { AccessChanges } from "./auth/access-changes.ts";
import { Keys } from "./auth/keys.ts";
import { Roles } from "./auth/roles.ts";
import type { TokenIssuer } from "./auth/token-issuer.ts";
import { Tokens } from "./auth/tokens.ts";
import { AnswerBudget } from "./base/answer-budget.ts";
import { lazily } from "./base/async.ts";
import { DEFAULT_TABLE_TUNING, type TableTuning } from "./tables/tuning.ts";
import type { Schemas } from "./schemas/schemas.ts";
import { Background } from "./base/background.ts";
import { ByteCache } from "./base/byte-cache.ts";
import { Meter } from "./base/meter.ts";
import type { Observer } from "./base/observer.ts";
import type { Runtime } from "./base/runtime.ts";
import { MIB, SECOND_MS } from "./base/sizes.ts";
import { Leases } from "./cluster/leases.ts";
import type { ClusterServices } from "./cluster/services.ts";
import { type ClusterTuning, DEFAULT_CLUSTER_TUNING } from "./cluster/tuning.ts";
import { BatchFetcher } from "./fetch/batch-fetcher.ts";
import { Fetcher } from "./fetch/fetcher.ts";
import { LogReader } from "./fetch/log-reader.ts";
import { Searcher } from "./fetch/searcher.ts";
import { StoredBatches } from "./fetch/stored-batches.ts";
import { GroupAdmin } from "./groups/admin.ts";
import type { GroupApiServices } from "./groups/api.ts";
import { Coordinator } from "./groups/classic/coordinator.ts";
import { Consumers } from "./groups/consumers.ts";
import { groupKind } from "./groups/kind.ts";
import type { Group } from "./groups/group.ts";
import { GroupSettings } from "./groups/settings.ts";
import { Directory } from "./journal/directory.ts";
import { DEFAULT_JOURNAL_TUNING, type JournalTuning } from "./journal/tuning.ts";
import { Lanes } from "./lane/lanes.ts";
import { GarbageCollector } from "./maintenance/garbage-collector.ts";
import { laneKind } from "./maintenance/lane-kind.ts";
import { LaneMaintenance } from "./maintenance/lane-maintenance.ts";
import { DEFAULT_MAINTENANCE_TUNING, type MaintenanceTuning } from "./maintenance/tuning.ts";
import { Producer } from "./produce/producer.ts";
import { DEFAULT_PRODUCE_TUNING, type ProduceTuning } from "./produce/tuning.ts";
import type { SessionAdmin } from "./pubsub/session-admin.ts";
import { QueueAdmin } from "./queues/admin.ts";
import { queueKind } from "./queues/kind.ts";
import { Messages } from "./queues/messages.ts";
import type { OpenQueue } from "./queues/open-queue.ts";
import { DEFAULT_QUEUE_TUNING, type QueueTuning } from "./queues/tuning.ts";
import { ClusterFormat } from "./storage/cluster-format.ts";
import type { Context } from "./storage/context.ts";
import { DueIndex } from "./storage/due-index.ts";
import { type OpenFastIntake, withFastIntake } from "./storage/express/route.ts";
import type { OpenStores, Stores } from "./storage/stores.ts";
import { TableMarks } from "./storage/table-marks.ts";
import { withMeter } from "./storage/with-meter.ts";
import { DEFAULT_RETRY_POLICY, type RetryPolicy, withRetries } from "./storage/with-retries.ts";
import { WriteCheck } from "./storage/write-check.ts";
import { SubscriptionStore } from "./subscriptions/store.ts";
import { Catalogue } from "./topics/catalogue.ts";
import { Topics } from "./topics/topics.ts";
import type { TransactionApiServices } from "./transactions/api.ts";
import { transactionKind } from "./transactions/kind.ts";
import { endingOverdue } from "./transactions/overdue.ts";
import { newMissedEnds, type TransactionalId } from "./transactions/transactional-id.ts";
import { DEFAULT_TRANSACTION_TUNING, TRANSACTION_FRESHNESS, type TransactionTuning } from "./transactions/tuning.ts";

const DEFAULT_CACHE_BYTES = 64 * MIB;

export interface Options {
  autoCreateTopics?: boolean;
  cacheBytes?: number;
  /** Bounds the answers that are being read or sent. By default it is the same as `produce.maxBufferedBytes`. */
  maxAnswerBytes?: number;
  /** Segments are read and cached in pages of about this size. */
  pageBytes?: number;
  readAhead?: boolean;
  /** How long a process may go on using a topic's old settings and partition count. */
  catalogueCacheMs?: number;
  /** For stores that can tell in advance: throws while they are too full to take writes. */
  checkRoom?: () => void;
  fastIntake?: OpenFastIntake;
  /** Accept this issuer's JWTs in place of keys. */
  tokenIssuer?: TokenIssuer | undefined;
  retries?: Partial<RetryPolicy>;
  journal?: Partial<JournalTuning>;
  produce?: Partial<ProduceTuning>;
  maintenance?: Partial<MaintenanceTuning>;
  cluster?: Partial<ClusterTuning>;
  queues?: Partial<QueueTuning>;
  transactions?: Partial<TransactionTuning>;
  tables?: Partial<TableTuning>;
  /** What turns an object's key into the path by which other programs read it, such as `s3://bucket/`. */
  objectsRoot?: string;
}

/** The services of one process. Whatever they hold in memory between requests is a cache. */
export interface Bucketlog extends ClusterServices {
  producer: Producer;
  fetcher: Fetcher;
  reader: LogReader;
  searcher: Searcher;
  consumers: Consumers;
  groups: GroupAdmin;
  coordinator: Coordinator;
  /** `Kip848Coordinator` and `ShareGroups` are built on this by the servers that speak Kafka. */
  groupServices: GroupApiServices;
  groupSettings: GroupSettings;
  messages: Messages;
  queues: QueueAdmin;
  /** `SubscriptionAdmin` and `Dispatcher` are built on these two by whoever needs them, so that others do not load them. */
  subscriptions: SubscriptionStore;
  directories: { groups: Directory<Group>; queues: Directory<OpenQueue> };
  /** `AtomicWrites`, `KafkaProducers` and `TransactionAdmin` are built on this in the same way. */
  transactions: TransactionApiServices & { producer: Producer; consumers: Consumers };
  batchFetcher: BatchFetcher;
  keys: Keys;
  accessChanges: AccessChanges;
  roles: Roles;
  tokens: Tokens | undefined;
  /** Each is loaded at its first use. */
  schemas(): Promise<Schemas>;
  mqttSessions(): Promise<SessionAdmin>;
  answerBudget: AnswerBudget;
}

export interface OpenBucketlog extends Bucketlog {
  /** Where the data is, for a person to read. */
  location: string;
  /** Finishes the work in hand, then lets go of the stores. */
  close(): Promise<void>;
}

/** The composition root. It does no I/O. */
export function createBucketlog(
  stores: Stores,
  runtime: Runtime,
  observer: Observer,
  options: Options = {},
): Bucketlog {
  const meter = new Meter();
  const retried = withRetries(
    withMeter(stores, meter),
    { ...DEFAULT_RETRY_POLICY, ...options.retries },
    runtime,
    observer,
  );
  const writeCheck = new WriteCheck(retried, options.checkRoom);
  const { objects, metadata } = writeCheck.watched;
  const format = new ClusterFormat({ metadata, runtime });
  const background = new Background(observer);
  const fastIntake = options.fastIntake?.({ metadata, runtime, observer, background, meter, format });
  const context: Context = {
    objects: withFastIntake(objects, fastIntake),
    fastIntake,
    metadata,
    format,
    due: new DueIndex({ metadata, runtime, format, observer }),
    runtime,
    observer,
    background,
    cache: new ByteCache(options.cacheBytes ?? DEFAULT_CACHE_BYTES, meter.counts),
    meter,
    writeCheck,
  };
  const journalTuning = { ...DEFAULT_JOURNAL_TUNING, ...options.journal };
  const produceTuning = { ...DEFAULT_PRODUCE_TUNING, ...options.produce };
  const maintenanceTuning = { ...DEFAULT_MAINTENANCE_TUNING, ...options.maintenance };
  const clusterTuning = { ...DEFAULT_CLUSTER_TUNING, ...options.cluster };

  const lanes = new Lanes(context, journalTuning);
  const catalogue = new Catalogue(context, options.catalogueCacheMs ?? SECOND_MS);
  const topics = new Topics(context, catalogue, lanes);
  const stored = new StoredBatches(context, options.pageBytes ?? MIB, options.readAhead ?? true);
  const transactionTuning = { ...DEFAULT_TRANSACTION_TUNING, ...options.transactions };
  const endOverdue = endingOverdue(context, () => transactionalIds, transactionTuning);
  const reader = new LogReader(context, stored, endOverdue);
  const fetcher = new Fetcher(context, topics, lanes, reader);
  const subscriptions = new SubscriptionStore(context);
  const forReading = { context, topics, lanes, fetcher, reader, isSubscribed: subscriptions.isSubscribed };
  const groupServices = { ...forReading, defaults: catalogue.defaults };
  const groups = new Directory(context, groupKind(groupServices), journalTuning);
  const forGroups = { ...groupServices, directory: groups };
  const schemas = lazily(async () => new (await import("./schemas/schemas.ts")).Schemas(context));
  const schemaRules = async () => (await schemas()).rules;
  const producer = new Producer(context, topics, lanes, produceTuning, options.autoCreateTopics ?? false, schemaRules);
  const forQueues = { ...forReading, producer, tuning: { ...DEFAULT_QUEUE_TUNING, ...options.queues } };
  const queues = new Directory(context, queueKind(forQueues), journalTuning);
  const consumers = new Consumers(forGroups);
  const forTransactions = {
    context,
    topics,
    defaults: catalogue.defaults,
    lanes,
    groups,
    tuning: transactionTuning,
    missedEnds: newMissedEnds(),
  };
  const transactionalIds: Directory<TransactionalId> = new Directory(context, transactionKind(forTransactions), {
    ...journalTuning,
    freshMs: journalTuning.freshMs * TRANSACTION_FRESHNESS,
  });
  const kinds = [
    laneKind({ context, catalogue, topics, lanes }, clusterTuning.renewMs),
    groups,
    queues,
    transactionalIds,
  ];
  const accessChanges = new AccessChanges(context);
  const roles = new Roles(context, accessChanges);
  const marks = new TableMarks(context);
  const queueServices = { messages: new Messages(context, queues), queues: new QueueAdmin(forQueues, queues) };
  return {
    context,
    catalogue,
    lanes,
    topics,
    producer,
    fetcher,
    reader,
    searcher: new Searcher(context, fetcher, lanes, reader),
    consumers,
    groups: new GroupAdmin(forGroups),
    coordinator: new Coordinator(forGroups),
    groupServices: forGroups,
    groupSettings: new GroupSettings(context, catalogue.defaults),
    ...queueServices,
    subscriptions,
    directories: { groups, queues },
    transactions: { ...forTransactions, directory: transactionalIds, producer, consumers },
    endOverdue,
    batchFetcher: new BatchFetcher(context, topics, lanes, reader),
    keys: new Keys(context, accessChanges),
    accessChanges,
    roles,
    tokens: options.tokenIssuer && new Tokens(runtime, roles, options.tokenIssuer),
    schemas,
    mqttSessions: lazily(
      async () => new (await import("./pubsub/session-admin.ts")).SessionAdmin({ context, ...queueServices }),
    ),
    answerBudget: new AnswerBudget(runtime, observer, options.maxAnswerBytes ?? produceTuning.maxBufferedBytes),
    kinds,
    leases: new Leases(context, clusterTuning.leaseMs),
    laneMaintenance: new LaneMaintenance(context, catalogue, maintenanceTuning),
    marks,
    garbageCollector: new GarbageCollector(context, lanes, marks, kinds),
    tables: lazily(async () => {
      const { TableMaintenance } = await import("./tables/table-maintenance.ts");
      const tuning = { ...DEFAULT_TABLE_TUNING, ...options.tables };
      const root = options.objectsRoot ?? "";
      return new TableMaintenance({ context, catalogue, lanes, reader, schemas: await schemas(), tuning, root });
    }),
    clusterTuning,
    trimDelayMs: journalTuning.trimDelayMs,
  };
}

export function closable(bucketlog: Bucketlog, stores: OpenStores, location: string): OpenBucketlog {
  return { ...bucketlog, location, close: () => bucketlog.context.background.drain().then(() => stores.close()) };
}
