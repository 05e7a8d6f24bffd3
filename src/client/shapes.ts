// What the HTTP API takes and gives.

export interface Abortable {
  signal?: AbortSignal;
}

export interface TopicPartition {
  topic: string;
  partition: number;
}

export interface Placement {
  partition: number;
  offset: number;
}

/** An offset, an end of the partition, or the first record from a time on. */
export type Start = number | "earliest" | "latest" | Date | { timestamp: number };

export interface TopicSummary {
  name: string;
  id: string;
  partitionCount: number;
  lanes: number;
  replicationFactor: number;
  createdAt: number;
}

export interface PartitionDescription {
  partition: number;
  earliest: number;
  latest: number;
  /** The id of a live server, if one leads the partition. */
  leader: string | null;
  leaderEpoch: number;
  /** As stored. Only when it is asked for. */
  sizeBytes?: number;
}

export interface ClusterDescription {
  servers: {
    id: string;
    name: string;
    url?: string;
    kafka?: { host: string; port: number };
    startedAt: number;
    renewedAt: number;
  }[];
  /** The highest format level in use. A server that knows only level 1 does not say. */
  formatLevel?: number;
  leases: { id: string; role: "server" | "maintenance"; startedAt: number; expiresAt: number }[];
  config: Record<string, string>;
  overridden: string[];
}

export interface TopicDescription extends TopicSummary {
  config: Record<string, string>;
  overridden: string[];
  inert: string[];
  partitions: PartitionDescription[];
}

/** A key and a value in the `text` encoding. */
export interface WirePayload {
  key?: string | null;
  keyEncoding?: "base64";
  value: string | null;
  valueEncoding?: "base64";
}

export interface WireRecord extends WirePayload {
  topic: string;
  partition: number;
  offset: number;
  timestamp: number;
  headers: WirePayload[];
}

export interface FetchAnswer {
  records: WireRecord[];
  nextOffset: number;
  highWatermark: number;
  /** An older server gives neither of these. */
  topicId?: string;
  partitionCount?: number;
}

export interface PollAnswer {
  records: WireRecord[];
  cursor: string;
  rejoined: boolean;
  heartbeatIntervalMs: number;
  assignment: (TopicPartition & { epoch: number; nextOffset: number; highWatermark: number })[];
  revoking: TopicPartition[];
  pending: number;
}

export interface OffsetCommit extends TopicPartition {
  /** Of the next record to read. */
  offset: number;
  metadata?: string;
}

export interface OffsetChange extends TopicPartition {
  previous: number | null;
  offset: number;
}

export interface GroupSummary {
  name: string;
  state: "empty" | "stable" | "rebalancing";
  memberCount: number;
  topics: string[];
  createdAt: number;
}

export interface MemberDescription {
  id: string;
  protocol: "http" | "kafka";
  instanceId: string | null;
  topics: string[];
  sessionTimeoutMs: number;
  joinedAt: number;
  lastHeardAt: number;
  assignment: TopicPartition[];
}

export interface GroupDescription extends GroupSummary {
  lag: number;
  members: MemberDescription[];
  partitions: (TopicPartition & {
    committed: number | null;
    metadata: string | null;
    committedAt: number | null;
    earliest: number;
    latest: number;
    lag: number | null;
    /** A member's id. */
    owner: string | null;
  })[];
}

export interface Permission {
  access: "read" | "write" | "admin";
  resource: "topic" | "group" | "queue" | "cluster";
  /** A name, or a prefix followed by `*`. The cluster has none. */
  name?: string;
}

export interface KeyDescription {
  id: string;
  name: string;
  permissions: readonly Permission[];
  createdAt: number;
  revokedAt: number | null;
}

export function keyOf({ topic, partition }: TopicPartition): string {
  return `${topic}/${partition}`;
}

export function startOnWire(start: Start): Exclude<Start, Date> {
  return start instanceof Date ? { timestamp: start.getTime() } : start;
}

export interface QueueSettings {
  topic: string;
  /** How long a worker holds a message. 30,000 by default. */
  visibilityTimeoutMs: number;
  /** How often a message is delivered before it is dead-lettered. 5 by default. */
  maxAttempts: number;
  /** The wait before the second attempt, which doubles after each. 1,000 by default. */
  backoffMs: number;
  /** The longest such wait. 15 minutes by default. */
  maxBackoffMs: number;
  /** The queue's name with `-dead` by default. Null discards dead letters. */
  deadLetterTopic: string | null;
}

export interface QueueDescription extends QueueSettings {
  name: string;
  createdAt: number;
  counts: Record<"ready" | "inFlight" | "delayed" | "dead" | "acknowledged" | "expired" | "lost", number>;
}

export interface Delivery {
  /** Settles this delivery, and no other. */
  receipt: string;
  /** 1 for the first delivery. */
  attempt: number;
  /** How long it is held, unless that is extended. */
  visibilityTimeoutMs: number;
}
