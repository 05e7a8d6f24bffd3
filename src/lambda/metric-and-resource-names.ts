// What the functions and the CDK construct must agree on.

export const MAINTENANCE_INTERVAL_MS = 300_000;

export const METRIC_NAMESPACE = "Bucketlog";
/** 1 for a maintenance run that ran out of time, and otherwise 0. */
export const BEHIND_METRIC = "MaintenanceBehind";

/** The other metrics, with CloudWatch's unit for each. */
export const METRIC_UNITS = {
  RecordsIn: "Count",
  BytesIn: "Bytes",
  BytesOut: "Bytes",
  ProduceLatency: "Milliseconds",
  CacheHits: "Count",
  CacheMisses: "Count",
  StorageRequests: "Count",
  StorageMicrodollars: "None",
  MaxGroupLag: "Count",
  MaxQueueReady: "Count",
  MaxTimeStuck: "Seconds",
  OldestTransactionAge: "Seconds",
  UnsealedBytes: "Bytes",
} as const;
export type MetricName = keyof typeof METRIC_UNITS;

/** The metrics of one group, queue or subscription, which are published only on request. */
export const BACKLOG_METRIC_UNITS = {
  GroupLag: "Count",
  OldestRecordAge: "Seconds",
  QueueDepth: "Count",
  OldestMessageAge: "Seconds",
  DeadLetters: "Count",
  SubscriptionLag: "Count",
  TimeStuck: "Seconds",
} as const;
export type BacklogMetricName = keyof typeof BACKLOG_METRIC_UNITS;

export interface Watched {
  dimensions: { Topic: string; Group: string } | { Queue: string } | { Subscription: string };
  metrics: BacklogMetricName[];
}

/** An event for the maintenance function, which makes it publish these metrics and do nothing else. */
export interface MetricsRequest {
  /** The value of the dimension `Log`. */
  log: string;
  watched: Watched[];
}

export const RESOURCE_TYPES = {
  key: "Custom::BucketlogKey",
  role: "Custom::BucketlogRole",
  topic: "Custom::BucketlogTopic",
  queue: "Custom::BucketlogQueue",
  subscription: "Custom::BucketlogSubscription",
  target: "Custom::BucketlogTarget",
  storage: "Custom::BucketlogStorage",
};

/** These three are set only while a stack has triggers: the dispatcher's name, the timer queue's URL, and "true". */
export const DISPATCHER_VARIABLE = "BUCKETLOG_DISPATCHER_FUNCTION";
export const TIMER_QUEUE_VARIABLE = "BUCKETLOG_TIMER_QUEUE";
export const TRIGGERS_VARIABLE = "BUCKETLOG_TRIGGERS";

/** On a secret: the setup function that may read and rotate it, by ARN. */
export const SETUP_TAG = "bucketlog:setup";
/** On a secret that rotates: for how many milliseconds the old value goes on working. */
export const OVERLAP_TAG = "bucketlog:overlap-ms";

/** Names the stack that must deploy successfully before maintenance raises the format level. If unset, it never does. */
export const UPGRADE_STACK_VARIABLE = "BUCKETLOG_UPGRADE_AFTER_STACK";
/** Names the stack whose rollback may give up new storage. It is unset while the log has only storage that it was given. */
export const STORAGE_STACK_VARIABLE = "BUCKETLOG_STORAGE_STACK";

/** Names the Glue database that shows the topics' tables. It is set only with the option `glue`. */
export const GLUE_DATABASE_VARIABLE = "BUCKETLOG_GLUE_DATABASE";
