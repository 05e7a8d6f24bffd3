// The public API of `bucketlog/client`. It stays compatible from one release to the next.
export { BucketlogClient } from "./client.ts";
export { BucketlogClientError, type ErrorCode, hasCode } from "./errors.ts";
export { schema } from "./schema-serializer.ts";
export { bytes, json, type SchemaChoice, type Serializer, text } from "./serializers.ts";

export type { AppendOptions } from "./produce-request.ts";
export type { Admin, NewTopic, OffsetReset, QueueDefinition, SubscriptionDefinition, TopicChanges } from "./admin.ts";
export type { Batch, BatchHandler } from "./consumer-loop.ts";
export type { Consumer, ConsumerOptions } from "./consumer.ts";
export type { Deadline, DrainResult } from "./drain.ts";
export type { EnvironmentOptions } from "./environment.ts";
export type { Processor, ProcessorOptions, Transform } from "./processor.ts";
export type { Producer, ProducerOptions } from "./producer.ts";
export type { Queue, Receipts } from "./queue.ts";
export type { Message, ReceiveOptions } from "./queue-requests.ts";
export type { Reader, ReaderOptions } from "./reader.ts";
export type { Header, NewRecord, StoredRecord } from "./records.ts";
export type {
  ClusterDescription,
  GroupDescription,
  GroupSummary,
  KeyDescription,
  MqttSession,
  OffsetChange,
  OffsetCommit,
  Permission,
  Placement,
  QueueDescription,
  RoleDescription,
  Start,
  SubscriptionDescription,
  TopicDescription,
  TopicPartition,
  TopicSummary,
  TransactionDescription,
} from "./api-types.ts";
export type { Transaction, TransactionResult, TransactionWrite } from "./transaction.ts";
export type { ClientOptions } from "./transport.ts";
export type { Handling, MessageHandler, WorkOptions } from "./queue-worker.ts";
