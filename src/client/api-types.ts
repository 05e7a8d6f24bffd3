// The HTTP API's requests and responses. The types come from the routes' schemas, which stay out of the bundle.
import type * as wire from "../http/wire-schemas.ts";

type Wire<Name extends Exclude<keyof typeof wire, "base64Marks">> = ReturnType<(typeof wire)[Name]["parse"]>;
type Replacing<Shape, Fields> = Omit<Shape, keyof Fields> & Fields;

export type TopicPartition = Wire<"topicPartition">;
export type Placement = Wire<"placement">;
export type TopicSummary = Wire<"topicSummary">;
export type TopicDescription = Wire<"topicDescription">;
export type PartitionDescription = TopicDescription["partitions"][number];
export type GroupSummary = Wire<"groupSummary">;
export type GroupWithLag = Wire<"groupWithLag">;
type Optional<Shape, Name extends keyof Shape> = Omit<Shape, Name> & Partial<Pick<Shape, Name>>;
/** An older server returns none of the optional fields. */
export type GroupDescription = Replacing<
  Optional<Wire<"groupDescription">, "isLagComplete">,
  { members: Optional<Wire<"groupDescription">["members"][number], "clientId" | "clientHost">[] }
>;
export type RedrivenAnswer = Wire<"redrivenAnswer">;
export type OffsetCommit = Wire<"offsetCommit">;
export type OffsetChange = Wire<"offsetChange">;
export type QueueDescription = Wire<"queueDescription">;
export type SubscriptionDescription = Wire<"subscriptionDescription">;
export type WriteResult = Wire<"writeResult">;
export type TransactionDescription = Wire<"transactionDescription">;
export type MqttSession = Wire<"mqttSession">;
export type Permission = Wire<"permission">;
/** An older server returns none of the optional fields. */
export type KeyDescription = Replacing<
  Wire<"keyDescription">,
  { permissions: readonly Permission[] } & Partial<
    Pick<Wire<"keyDescription">, "expiresAt" | "lastUsedAt" | "rotatedAt" | "earlierSecrets">
  >
>;
export type RoleDescription = Replacing<
  Wire<"roleDescription">,
  { grants: { id: string; permissions: readonly Permission[] }[] }
>;
/** A server that knows only format level 1 does not return `formatLevel`. */
export type ClusterDescription = Replacing<Wire<"clusterDescription">, { formatLevel?: number }>;

/** The client asks only for the `text` encoding, in which a value is a string. */
export type WireRecord = Replacing<Wire<"storedRecord">, { value: string | null }>;
export type WirePayload = Pick<WireRecord, "value" | "valueEncoding"> &
  Partial<Pick<WireRecord, "key" | "keyEncoding">>;
export type Delivery = Omit<Wire<"message">, keyof WireRecord>;

type WithRecords<Answer> = Replacing<Answer, { records: WireRecord[] }>;
/** An older server returns neither `topicId` nor `partitionCount`. */
export type FetchAnswer = Replacing<WithRecords<Wire<"fetchAnswer">>, { topicId?: string; partitionCount?: number }>;
export type SearchAnswer = WithRecords<Wire<"searchAnswer">>;
export type PollAnswer = WithRecords<Wire<"pollAnswer">>;
export type ReceiveAnswer = Replacing<Wire<"receiveAnswer">, { messages: (WireRecord & Delivery)[] }>;

export interface Abortable {
  signal?: AbortSignal;
}

/** An offset, an end of the partition, or the first record from a time on. */
export type Start = number | "earliest" | "latest" | Date | { timestamp: number };

export function keyOf({ topic, partition }: TopicPartition): string {
  return `${topic}/${partition}`;
}

export function startOnWire(start: Start): Exclude<Start, Date> {
  return start instanceof Date ? { timestamp: start.getTime() } : start;
}
