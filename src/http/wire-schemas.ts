// The schemas from which the client's types come. The routes use them too, so the two cannot drift apart. The client is
// checked without Node's types, so this file may import nothing that needs them.
import { z } from "@hono/zod-openapi";
import { ACCESSES, RESOURCES } from "../auth/permissions.ts";

export const topicName = z.string().openapi({ pattern: "^[a-zA-Z0-9._-]{1,249}$", example: "orders" });
export const topicPartition = z.strictObject({ topic: topicName, partition: z.int().min(0) });
export const placement = z.object({ partition: z.int(), offset: z.int() });

const base64Mark = z
  .literal("base64")
  .optional()
  .describe("Present when the field beside it is base64, whatever encoding was asked for.");
export const base64Marks = { keyEncoding: base64Mark, valueEncoding: base64Mark };

export const storedRecord = z
  .object({
    topic: z.string(),
    partition: z.int(),
    offset: z.int(),
    timestamp: z.number(),
    key: z.string().nullable(),
    value: z.unknown().describe("A string, or with encoding=json any value. Null is a tombstone."),
    headers: z.array(z.object({ key: z.string(), value: z.string().nullable(), ...base64Marks })),
    ...base64Marks,
    schemaId: z.int().optional().describe("With encoding=schema, the schema that the value was written with."),
    schemaError: z.string().optional().describe("With encoding=schema, why the value is base64 instead."),
  })
  .openapi("Record");

export const fetchAnswer = z.object({
  records: z.array(storedRecord),
  nextOffset: z.int(),
  highWatermark: z.int(),
  topicId: z.string().describe("Send it with nextOffset."),
  partitionCount: z.int(),
});

export const searchAnswer = z.object({
  records: z.array(storedRecord),
  cursor: z.string().nullable(),
  scanned: z.int().describe("How many records this call scanned."),
  remaining: z.int().describe("At most this many are left."),
});

export const pollAnswer = z.object({
  records: z.array(storedRecord),
  cursor: z.string(),
  memberId: z.string(),
  rejoined: z.boolean().describe("The member had been removed, and starts again from the committed offsets."),
  heartbeatIntervalMs: z.int(),
  assignment: z.array(topicPartition.extend({ epoch: z.int(), nextOffset: z.int(), highWatermark: z.int() })),
  revoking: z.array(topicPartition).describe("The next poll revokes these partitions. Commit first."),
  pending: z.int().describe("How many partitions other members have yet to hand over."),
});

export const topicSummary = z
  .object({
    name: z.string(),
    id: z.string().describe("Differs from that of any earlier topic of the same name."),
    partitionCount: z.int(),
    lanes: z.int(),
    replicationFactor: z.int(),
    createdAt: z.int(),
  })
  .openapi("TopicSummary");

export const topicDescription = topicSummary
  .extend({
    config: z.record(z.string(), z.string()).describe("Every setting, defaults included."),
    overridden: z.array(z.string()).describe("The settings that were given for this topic."),
    inert: z.array(z.string()).describe("The overridden settings that have no effect in Bucketlog."),
    table: z
      .object({
        metadataLocation: z
          .string()
          .nullable()
          .describe("Of its Iceberg metadata. Null until maintenance has written it."),
        rows: z.int(),
        files: z.int(),
        sizeBytes: z.int(),
        lag: z.int().describe("How many committed offsets it has yet to read."),
        skippedOffsets: z.int().describe("How many were deleted from the topic before it had read them."),
        updatedAt: z.int().nullable(),
      })
      .optional()
      .describe("Present with table.enabled."),
    partitions: z.array(
      z.object({
        partition: z.int(),
        earliest: z.int(),
        latest: z.int().describe("The offset that the next record will get, or else the first of an open transaction."),
        endOffset: z
          .int()
          .optional()
          .describe("While a transaction is open, the offset that the next record will get."),
        leader: z.string().nullable().describe("The id of the live server that leads it."),
        leaderEpoch: z.int(),
        sizeBytes: z.int().optional().describe("As stored, with sizes=true."),
      }),
    ),
  })
  .openapi("Topic");

export const groupSummary = z
  .object({
    name: z.string(),
    state: z.enum(["empty", "stable", "rebalancing"]),
    memberCount: z.int(),
    topics: z.array(z.string()),
    createdAt: z.int(),
  })
  .openapi("GroupSummary");

export const groupWithLag = groupSummary.extend({
  lag: z.int(),
  isLagComplete: z.boolean().describe("False if lag leaves out records whose lag is not known."),
});

export const groupDescription = groupWithLag
  .extend({
    members: z.array(
      z.object({
        id: z.string(),
        protocol: z.enum(["http", "kafka"]),
        instanceId: z.string().nullable(),
        clientId: z.string().nullable(),
        clientHost: z.string().nullable().describe("The address that it joined from, which may be a proxy's."),
        topics: z.array(z.string()),
        sessionTimeoutMs: z.int(),
        joinedAt: z.int(),
        lastHeardAt: z.int(),
        assignment: z.array(topicPartition),
      }),
    ),
    partitions: z.array(
      topicPartition.extend({
        committed: z.int().nullable(),
        metadata: z.string().nullable(),
        committedAt: z.int().nullable(),
        earliest: z.int(),
        latest: z.int(),
        lag: z.int().nullable().describe("The offsets between where a new owner would begin and the last record."),
        owner: z.string().nullable().describe("A member's id."),
      }),
    ),
  })
  .openapi("Group");

export const offsetChange = topicPartition.extend({ previous: z.int().nullable(), offset: z.int() });
export const offsetCommit = topicPartition.extend({
  offset: z.int().min(0).describe("Of the next record to read."),
  metadata: z.string().optional(),
});

export const writeResult = z.object({
  results: z.array(placement).describe("In the order sent."),
  endOffsets: z
    .array(z.object({ partition: z.int(), endOffset: z.int() }))
    .describe("Each partition's next expectedOffset. It is past the transaction's marker."),
});

export const transactionDescription = z
  .object({
    transactionalId: z.string().describe("A Kafka producer's, or one of those that requests over HTTP share."),
    serial: z.int().describe("It rises with each transaction of that id."),
    protocol: z.enum(["http", "kafka"]),
    state: z.enum(["open", "committing", "aborting"]),
    producerId: z.int(),
    producerEpoch: z.int(),
    startedAt: z.int(),
    deadline: z.int().describe("After this it is aborted."),
    topics: z.array(z.object({ name: z.string(), partitions: z.array(z.int()) })),
    groups: z.array(z.string()),
  })
  .openapi("Transaction");

export const queueDescription = z
  .object({
    name: z.string(),
    topic: z.string(),
    visibilityTimeoutMs: z.int().describe("How long a received message stays in flight. 30,000 by default."),
    maxAttempts: z.int().describe("How often a message is delivered before it is dead-lettered. 5 by default."),
    backoffMs: z.int().describe("The wait before the second attempt, which doubles after each. 1,000 by default."),
    maxBackoffMs: z.int().describe("The longest such wait. 15 minutes by default."),
    deadLetterTopic: z.string().nullable().describe("QUEUE-dead by default. Null discards dead letters."),
    createdAt: z.int(),
    counts: z.object({
      ready: z.int().describe("Could be received now."),
      inFlight: z.int().describe("Received, and within their visibility timeout."),
      delayed: z.int().describe("Waiting for a delay or a backoff to end."),
      dead: z.int().describe("Dead-lettered, and not sent back."),
      acknowledged: z.int(),
      expired: z.int(),
      lost: z.int().describe("Removed from the topic before they could be delivered."),
    }),
  })
  .openapi("Queue");

export const redrivenAnswer = z.object({
  partitions: z.array(
    z.object({
      partition: z.int(),
      before: z.int().describe("Every dead letter before this offset has been sent back, or is about to be."),
      offsets: z.array(z.int()).describe("Later ones that were sent back one by one."),
    }),
  ),
});

export const message = storedRecord
  .extend({
    receipt: z.string().describe("Settles this delivery, and no other."),
    attempt: z.int().describe("1 for the first delivery."),
    visibilityTimeoutMs: z.int().describe("How long the message stays in flight, from when it was received."),
  })
  .openapi("Message");

export const receiveAnswer = z.object({
  messages: z.array(message),
  incomplete: z.literal(true).optional().describe("The time ran out, and more messages may be ready."),
});

export const subscriptionDescription = z
  .object({
    name: z.string(),
    topics: z.array(z.string()).optional().describe("It has either these, with group and from, or a queue."),
    group: z.string().optional().describe("The group that keeps its offsets. The subscription's name by default."),
    from: z
      .union([z.enum(["earliest", "latest"]), z.strictObject({ timestamp: z.int().min(0) })], {
        error: 'it must be "earliest", "latest" or {"timestamp": MILLISECONDS}.',
      })
      .optional()
      .describe("Where a group that has no offsets for a topic begins. earliest by default."),
    queue: z.string().optional().describe("The queue whose messages it delivers."),
    target: z.union([z.object({ url: z.string() }), z.object({ lambda: z.string() })]),
    batchSize: z.int().describe("The most records in a batch. 100 by default, or 10 from a queue."),
    batchWindowMs: z.int().describe("How long a batch that is not full waits for more. 0 by default."),
    concurrency: z.int().describe("The most batches under way at once. 50 by default, or 10 from a queue."),
    concurrencyPerPartition: z.int().describe("How many ways a partition is split by key. 1 by default."),
    timeoutMs: z.int().describe("How long a batch may take. 30,000 by default, or 14 minutes for a function."),
    maxAttempts: z.int().optional().describe("Attempts before dead-lettering. 5 by default, or the queue's own."),
    backoffMs: z
      .int()
      .optional()
      .describe("The wait after a first failure, which doubles after each. 1,000 by default, or the queue's own."),
    maxBackoffMs: z.int().describe("The longest such wait. 5 minutes by default."),
    deadLetterTopic: z
      .string()
      .optional()
      .describe("Created if need be. Without one, a topic's failing batch is retried for ever. A queue has its own."),
    filter: z
      .strictObject({ keyPrefix: z.string().optional(), headers: z.record(z.string(), z.string()).optional() })
      .optional()
      .describe("Only records that meet every condition are delivered."),
    paused: z.boolean(),
    createdAt: z.int(),
    state: z.enum(["paused", "blocked", "unreachable", "retrying", "active"]).describe("The first that applies."),
    stateReason: z.string().nullable().describe("Why it is not active. Null if it is, or if a user paused it."),
    stuckSince: z.int().nullable().describe("When the outage began, or the longest hold-up of a partition."),
    lag: z.int().describe("The records beyond the group's offsets, or the queue's ready and in-flight messages."),
    lastError: z
      .object({ message: z.string(), at: z.int() })
      .nullable()
      .describe("It stays after its cause has passed."),
    retries: z
      .array(
        z.object({
          topic: z.string(),
          partition: z.int(),
          offset: z.int(),
          attempts: z.int(),
          error: z.string(),
          since: z.int(),
          nextAttemptAt: z.int(),
        }),
      )
      .describe("The partitions that a failure holds up, longest first, up to 100."),
    previousSecretUntil: z.int().nullable().describe("When the last secret that was replaced stops signing."),
  })
  .openapi("Subscription");

export const permission = z
  .strictObject({
    access: z.enum(ACCESSES),
    resource: z.enum(RESOURCES),
    name: z.string().optional().describe("A name, or a prefix followed by *. The cluster has none."),
  })
  .openapi("Permission");

export const keyDescription = z
  .object({
    id: z.string(),
    name: z.string(),
    permissions: z.array(permission),
    createdAt: z.int(),
    revokedAt: z.int().nullable(),
    expiresAt: z.int().nullable().describe("When the key stops working. Null if it never does."),
    lastUsedAt: z.int().nullable().describe("Up to an hour before its last use. Null if no use has been recorded."),
    rotatedAt: z.int().nullable().describe("When it last got a new secret."),
    earlierSecrets: z
      .array(z.object({ expiresAt: z.int().nullable().describe("Null while its rotation is unfinished.") }))
      .describe("Those that still work, oldest first."),
  })
  .openapi("Key");

export const roleDescription = z
  .object({
    arn: z.string().describe("Of an IAM role or user, without its path, or else jwt: and the subject of tokens."),
    grants: z
      .array(z.object({ id: z.string(), permissions: z.array(permission) }))
      .describe("The role has the permissions of all of them."),
  })
  .openapi("Role");

export const clusterDescription = z
  .object({
    servers: z.array(
      z.object({
        id: z.string().describe("New each time that a server starts. A partition's leader is one of these."),
        name: z.string(),
        url: z.string().optional(),
        kafka: z
          .object({
            host: z.string(),
            port: z.int(),
            zone: z.string().optional(),
            external: z.object({ host: z.string(), port: z.int() }).optional().describe("Its second listener."),
          })
          .optional(),
        startedAt: z.int(),
        renewedAt: z.int(),
      }),
    ),
    leases: z
      .array(
        z.object({ id: z.string(), role: z.enum(["server", "maintenance"]), startedAt: z.int(), expiresAt: z.int() }),
      )
      .describe("The leases of servers, and of maintenance runs in progress."),
    config: z.record(z.string(), z.string()).describe("The defaults for all topics, as they take effect."),
    overridden: z.array(z.string()).describe("The defaults that were set explicitly."),
    formatLevel: z.int().describe("The highest format level in use. bucketlog upgrade raises it."),
  })
  .openapi("Cluster");

export const mqttSession = z
  .object({
    clientId: z.string(),
    connected: z.boolean(),
    persistent: z.boolean().describe("Whether it outlives its connection."),
    server: z.string().nullable().describe("The id of the server that it is connected to."),
    address: z.string().describe("Where it last connected from."),
    caller: z.string().nullable().describe("The id of its key, or jwt: and its subject."),
    connectedAt: z.int(),
    disconnectedAt: z.int().nullable(),
    expiresAt: z.int().nullable().describe("Null while it is connected, and if it never expires."),
    hasWill: z.boolean(),
    subscriptions: z
      .array(z.object({ filter: z.string(), qos: z.int() }))
      .describe("A session that is not persistent stores these only if it has a shared one."),
    inFlight: z.int().describe("Messages sent and not yet acknowledged, when it was last saved."),
  })
  .openapi("MqttSession");
