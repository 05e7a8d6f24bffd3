import type { Duration } from "aws-cdk-lib/core";
import type { ICertificate } from "aws-cdk-lib/aws-certificatemanager";
import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import type { IVpc, SubnetSelection } from "aws-cdk-lib/aws-ec2";
import type { ContainerImage } from "aws-cdk-lib/aws-ecs";
import type { INetworkLoadBalancer } from "aws-cdk-lib/aws-elasticloadbalancingv2";
import type { IGrantable } from "aws-cdk-lib/aws-iam";
import type { IKey } from "aws-cdk-lib/aws-kms";
import type { RetentionDays } from "aws-cdk-lib/aws-logs";
import type { IBucket } from "aws-cdk-lib/aws-s3";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import type { TopicHandle } from "./handles.ts";

export interface TopicProps {
  /** The count can be raised later. A lower number than the topic has is ignored. */
  readonly partitions?: number;
  /** How many journals the partitions share. Used only when the topic is created. */
  readonly lanes?: number;
  /** Settings by Kafka's names, such as `retention.ms`. */
  readonly config?: Readonly<Record<string, string | number | boolean>>;
}

export interface QueueProps {
  /** The topic whose records are its messages. By default a topic with the queue's name is declared too. */
  readonly topic?: TopicHandle | string;
  /** How long a received message stays in flight, from 100 ms to 12 hours. 30 s by default. */
  readonly visibilityTimeout?: Duration;
  /** How often a message is delivered before it is dead-lettered, from 1 to 1,000. 5 by default. */
  readonly maxAttempts?: number;
  /** The wait before the second attempt, which doubles after each. 1 s by default. */
  readonly backoff?: Duration;
  /** The longest such wait, up to a day. 15 minutes by default. */
  readonly maxBackoff?: Duration;
  /** `QUEUE-dead` by default, and created if need be. Null discards dead letters. */
  readonly deadLetterTopic?: TopicHandle | string | null;
  /** Where a new queue begins. `earliest` by default. */
  readonly from?: "earliest" | "latest";
}

export interface QueueSourceProps {
  /** The most records in one invocation, up to 10,000. 100 by default for topics, and 10 for a queue. */
  readonly batchSize?: number;
  /** How long a batch that is not full waits for more, up to 5 minutes. It does not wait by default. */
  readonly batchWindow?: Duration;
  /** The most batches under way at once, up to 200. 50 by default for topics, and 10 for a queue. */
  readonly concurrency?: number;
  /**
   * How long to wait for the handler, up to 14 minutes. By default it is the function's timeout and 15 s more, or 14 minutes
   * for a function that is imported.
   */
  readonly timeout?: Duration;
  /** A record's attempts before it is dead-lettered. 5 by default for topics. A queue's own is its default and its limit. */
  readonly maxAttempts?: number;
  /** The wait before the second attempt, which doubles after each. By default 1 s for topics, and a queue's own. */
  readonly backoff?: Duration;
  /** The longest such wait, up to an hour. 5 minutes by default. */
  readonly maxBackoff?: Duration;
  /** Only the records that meet every condition are delivered. The rest count as done. */
  readonly filter?: { readonly keyPrefix?: string; readonly headers?: Readonly<Record<string, string>> };
  /** If it is left out, a pause that was made through the API outlasts a deployment. */
  readonly paused?: boolean;
}

export interface TopicSourceProps extends QueueSourceProps {
  /** The consumer group that keeps its offsets. The subscription has the same name. */
  readonly group: string;
  /** Where a group with no offsets begins. `earliest` by default. */
  readonly from?: "earliest" | "latest" | Date;
  /** Splits each partition's batch by key among up to 10 invocations, which keeps each key's order. 1 by default. */
  readonly concurrencyPerPartition?: number;
  /** It is created if need be. Without one, a record that keeps failing holds up its partition. */
  readonly deadLetterTopic?: TopicHandle | string;
}

export interface KeyRotation {
  /** A whole number of days, from 1 to 999. */
  readonly every: Duration;
  /** How long the old secret goes on working. It must be shorter than `every`, and is an hour by default. */
  readonly overlap?: Duration;
}

export interface KeyProps {
  /** When the key stops working. */
  readonly expiresAt?: Date;
  /** The key's users must read the secret again within each overlap, as `BucketlogClient` does with `keySecret`. */
  readonly rotation?: KeyRotation;
}

export interface KeyPermission {
  readonly access: "read" | "write" | "admin" | "create";
  readonly resource: "topic" | "group" | "queue" | "subscription" | "transaction" | "subject" | "mqtt" | "cluster";
  /** A name, or a prefix followed by `*`. The cluster has none. */
  readonly name?: string;
}

export interface DeclaredKey {
  /** A resource that uses this ARN is created only once the key works, and the topics and queues declared before it exist. */
  readonly secretArn: string;
  /** Lets a principal read the key from Secrets Manager. */
  grantRead(grantee: IGrantable): void;
}

export interface ServersProps {
  readonly vpc: IVpc;
  /** Private subnets by default. They must reach ECR and CloudWatch Logs, by a NAT gateway or interface endpoints. */
  readonly vpcSubnets?: SubnetSelection;
  /** From 1 to 20. There are 2 by default. */
  readonly count?: number;
  /** For each server. The defaults are 1024 and 2048. A server gains little from more than one CPU. */
  readonly cpu?: number;
  readonly memoryLimitMiB?: number;
  /** The load balancer terminates TLS. Point `hostname`, which the certificate must cover, at the load balancer. */
  readonly tls?: { readonly certificate: ICertificate; readonly hostname: string };
  /**
   * Puts the servers in the subnets' zones in turn, and has each client connect straight to those in its own zone. The load
   * balancer then carries only a client's first requests. It cannot be combined with `tls`.
   */
  readonly direct?: boolean;
  /** Serves MQTT, and MQTT over WebSocket, on the load balancer's port 1883, or 8883 with `tls`. */
  readonly mqtt?: boolean | MqttProps;
  /** Serves AMQP 1.0 on the load balancer's port 5672, or 5671 with `tls`. */
  readonly amqp?: boolean;
  /** False if the VPC has gateway endpoints already: for S3 and DynamoDB, and with `fastIntake` for S3 Express. */
  readonly gatewayEndpoints?: boolean;
  /** An arm64 image of the same release, in place of one that Docker builds when the stack is deployed. */
  readonly image?: ContainerImage;
}

export interface MqttProps {
  /** Each is FILTER=TOPIC, such as `sensors/#=readings`. The first that matches decides, and other messages go to `mqtt`. */
  readonly routes?: readonly string[];
}

export interface KafkaEndpoint {
  /** For a client's `bootstrap.servers`. */
  readonly bootstrapServers: string;
  /** Accepts connections from the VPC's own address range. Use its `connections` to allow more, with `direct` too. */
  readonly loadBalancer: INetworkLoadBalancer;
}

export interface FastIntakeProps {
  /** Two availability zones that have S3 Express, by id, such as `use1-az4`. Drain the buckets before changing them. */
  readonly zoneIds: readonly string[];
  /**
   * The buckets are read and emptied, and nothing new is written to them. On a log that is in use, deploy with this before
   * turning fast intake on or off, so that every process can read what any other has written.
   */
  readonly drainOnly?: boolean;
}

export interface GrantProps {
  /** Rotates the keys that grants make. By default they are not rotated. */
  readonly keyRotation?: KeyRotation;
  /**
   * What the names of a granted function's variables begin with. It is `BUCKETLOG` by default. A function that uses two
   * logs needs two prefixes, and gives each to `BucketlogClient.fromEnv({ prefix })`.
   */
  readonly variablePrefix?: string;
}

/** What another app needs in order to use a log. The stack has these as JSON, in an output that ends in `Attributes`. */
export interface BucketlogAttributes {
  /** Tells logs apart in metrics: it is the stack's name and the construct's path. */
  readonly name: string;
  readonly url: string;
  readonly setupFunctionArn: string;
  readonly maintenanceFunctionArn: string;
  /** Present with `iamAuth`: the function, or the web function's endpoint, that signed requests invoke. */
  readonly signedApiArn?: string;
  readonly compute?: "function" | "web";
  readonly encryptionKeyArn?: string;
  /** Present with `triggers: true`: the role that invokes handlers. */
  readonly dispatcherRoleArn?: string;
}

export interface BucketlogProps extends GrantProps {
  /**
   * A `function` handles one request at a time, behind a function URL. A `web` function handles many, so they share
   * writes, and it streams responses; not every region has web functions. The default is `function`.
   */
  readonly compute?: "function" | "web";
  /** Requests must be signed with SigV4. A granted role then needs no key, except with a web function. */
  readonly iamAuth?: boolean;
  /**
   * The most instances of the API. There is no cap by default. For a function this is reserved concurrency, which an
   * account that is limited to 10 concurrent executions cannot have. A web function needs at least 2.
   */
  readonly maxConcurrency?: number;
  /** Topics to create, by name. Removing an entry leaves the topic and its records as they are. */
  readonly topics?: Readonly<Record<string, TopicProps>>;
  /** Lets a key that may create a topic do so by producing to it. */
  readonly autoCreateTopics?: boolean;
  /** The origins of web pages that may call the API, or `*`. There are none by default. */
  readonly corsOrigins?: readonly string[];
  /** Lets callers of the API and of the servers send this issuer's JWTs in place of keys. */
  readonly jwt?: JwtProps;
  /** Creates a Glue database that has each topic's table, so that Athena can query them. */
  readonly glue?: GlueProps;

  /** Keeps triggers on, so that other apps can add them. Within this app, the first trigger turns them on by itself. */
  readonly triggers?: boolean;
  /** Lets a subscription that is made through the API call any public HTTPS address. It turns triggers on. */
  readonly allowWebhooks?: boolean;
  /**
   * Once triggers are on, adds alarms for any subscription that is stuck, and for errors of the two functions that deliver.
   * They cost $0.30 a month, and by default are added only with `alarmTopic`.
   */
  readonly triggerAlarms?: boolean;

  /** Also runs servers on Fargate, for Kafka clients. They are charged for when idle. */
  readonly servers?: ServersProps;

  /** An existing bucket to use instead of creating one. Only keys under `log/` are used. */
  readonly bucket?: IBucket;
  /** An existing table to use instead of creating one. It needs the string keys `pk` and `sk`, and no other use. Triggers need its `tableStreamArn`. */
  readonly table?: ITable;
  /** Encrypts the new bucket, table and secrets. The functions may use it through those services. */
  readonly encryptionKey?: IKey;
  /** Keeps the new bucket and table restorable to any time this far back, from 1 to 35 days. It is off by default. */
  readonly backup?: Duration;
  /** Keeps records in two S3 Express buckets until they are sealed, so produces are faster. It cannot be combined with `backup`. */
  readonly fastIntake?: FastIntakeProps;
  /**
   * Keeps the cluster at its format level, so that an earlier release can be deployed again. By default the level is raised
   * within five minutes of a deployment that succeeds. A new cluster always begins at the newest.
   */
  readonly holdFormatLevel?: boolean;

  /** A month by default. */
  readonly logRetention?: RetentionDays;
  /** The SNS topic that is notified of each alarm. */
  readonly alarmTopic?: ITopic;
  /** False leaves out the dashboard, which costs $3 a month beyond an account's first three. */
  readonly dashboard?: boolean;
  /** False turns off the functions' request log and metrics, except for the one metric that an alarm needs. */
  readonly metrics?: boolean;
}

export interface GlueProps {
  /** Lower-case letters, digits and `_`. It must not exist yet. */
  readonly databaseName: string;
}

export interface JwtProps {
  /** What a token's `iss` must be. */
  readonly issuer: string;
  /** What its `aud` must include. For Amazon Cognito's access tokens, this is the app client's id. */
  readonly audience: string;
  /** The https URL of the issuer's JSON Web Key Set. The API and the servers must be able to reach it. */
  readonly keySetUrl: string;
}
