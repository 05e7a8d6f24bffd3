import { Duration, Resource, Stack } from "aws-cdk-lib/core";
import type { Alarm } from "aws-cdk-lib/aws-cloudwatch";
import type { ITable } from "aws-cdk-lib/aws-dynamodb";
import { Rule, Schedule } from "aws-cdk-lib/aws-events";
import { LambdaFunction as FunctionTarget } from "aws-cdk-lib/aws-events-targets";
import type { Grant, IGrantable } from "aws-cdk-lib/aws-iam";
import { Key } from "aws-cdk-lib/aws-kms";
import type { Function as LambdaFunction, IFunction } from "aws-cdk-lib/aws-lambda";
import type { IBucket } from "aws-cdk-lib/aws-s3";
import { type Construct, DependencyGroup } from "constructs";
import { CLUSTER_ADMIN } from "../src/auth/permissions.ts";
import { invalid } from "../src/base/errors.ts";
import { MAINTENANCE_INTERVAL_MS } from "../src/lambda/metric-and-resource-names.ts";
import { type Api, createApi } from "./api.ts";
import { checkAttributes, checkProps } from "./check-props.ts";
import { Declarations, type Log } from "./declarations.ts";
import { allowUpgrade, createFunction } from "./functions.ts";
import { BucketlogBase, type IBucketlog } from "./log-base.ts";
import { createMonitoring, createTriggerAlarms } from "./monitoring.ts";
import { addOutputs } from "./outputs.ts";
import type { BucketlogAttributes, BucketlogProps, DeclaredKey, GrantProps, KafkaEndpoint } from "./props.ts";
import { Servers } from "./servers.ts";
import { createSetup } from "./setup.ts";
import { deployedNameOf, rootStackOf } from "./stacks.ts";
import { createStorage, type Storage } from "./storage.ts";
import { allowReadingTables, createGlueDatabase, type GlueDatabase } from "./tables.ts";
import { Triggers } from "./triggers.ts";

/** Bucketlog on Lambda, S3 and DynamoDB: an HTTPS endpoint that needs a key or a role, and scales to zero. */
export class Bucketlog extends BucketlogBase {
  /** Reaches a log that another app has deployed, in the same account and region. */
  static fromAttributes(scope: Construct, id: string, attributes: BucketlogAttributes & GrantProps): IBucketlog {
    return new ImportedBucketlog(scope, id, attributes);
  }

  /** The HTTP API's base URL. It ends with a slash. */
  readonly url: string;
  readonly bucket: IBucket;
  readonly table: ITable;
  /** An API key that may do everything. */
  readonly adminKey: DeclaredKey;
  /** Those for triggers join these when triggers are turned on. */
  readonly alarms: readonly Alarm[];
  /** Present only with the `servers` option. */
  readonly kafka?: KafkaEndpoint;
  /** Present with `servers.mqtt` and `servers.amqp`. They lead to the load balancer of `kafka`. */
  readonly mqttUrl?: string;
  readonly amqpUrl?: string;
  /** What `Bucketlog.fromAttributes` takes. */
  readonly attributes: BucketlogAttributes;
  protected readonly log: Log;
  protected override readonly setup: IFunction;
  private readonly api: Api;
  private readonly glueDatabase: GlueDatabase | undefined;

  constructor(scope: Construct, id: string, props: BucketlogProps = {}) {
    super(scope, id);
    checkProps(props);
    const { encryptionKey, keyRotation, variablePrefix } = props;
    const storage = createStorage(this, props);
    ({ bucket: this.bucket, table: this.table } = storage);
    const maintenance = createMaintenance(this, storage, props);
    this.glueDatabase = props.glue && createGlueDatabase(this, props.glue, maintenance);
    const { setup, declarations } = createSetup(this, storage, props);
    this.setup = setup;
    this.api = createApi(this, storage, maintenance, props);
    // No request is served before the table is protected.
    this.api.runner.node.addDependency(declarations.prerequisites);
    this.url = this.api.url;
    const alarms = (this.alarms = createMonitoring(this, this.api, maintenance, this.table, props));
    const servers = (this.kafka = props.servers && new Servers(this, storage, props.servers, props));
    ({ mqtt: this.mqttUrl, amqp: this.amqpUrl } = servers?.urls ?? {});
    const triggers = new Triggers(this, storage, props, {
      setup,
      maintenance,
      onCreated: (functions) => {
        alarms.push(...createTriggerAlarms(this, functions, this.table, props));
        servers?.leaveDispatchToFunctions();
      },
    });
    this.attributes = {
      name: deployedNameOf(this),
      url: this.url,
      setupFunctionArn: setup.functionArn,
      maintenanceFunctionArn: maintenance.functionArn,
      ...(props.iamAuth && { signedApiArn: this.api.arn, compute: props.compute ?? "function" }),
      ...(encryptionKey && { encryptionKeyArn: encryptionKey.keyArn }),
      ...(props.triggers && { dispatcherRoleArn: triggers.role.roleArn }),
    };
    this.log = {
      ...this.attributes,
      construct: this,
      declarations,
      encryptionKey,
      keyRotation,
      variablePrefix,
      turnOnTriggers: () => triggers.turnOn(),
    };

    this.adminKey = this.addKey("Admin", [CLUSTER_ADMIN]);
    const firstKey = this.node.findChild("AdminKey");
    const schedule = new Rule(this, "Schedule", {
      schedule: Schedule.rate(Duration.millis(MAINTENANCE_INTERVAL_MS)),
      targets: [new FunctionTarget(maintenance)],
    });
    // Maintenance must wait for the first key, since registering that key pairs a new bucket and table.
    schedule.node.addDependency(firstKey);
    // A server refuses to listen beyond loopback until there is a key.
    for (const service of servers?.services ?? []) service.node.addDependency(firstKey);
    if (props.triggers === true || props.allowWebhooks) triggers.turnOn();
    for (const [name, topic] of Object.entries(props.topics ?? {})) this.addTopic(name, topic);
    addOutputs(this, storage);
    this.exportWhatGrantsImport();
    rootStackOf(this).exportValue(triggers.role.roleArn);
  }

  /** With `iamAuth`, lets a principal reach the endpoint. It still needs a key, or permissions for its role. */
  grantInvoke(grantee: IGrantable): Grant {
    return this.api.grantInvoke(grantee);
  }

  /** Lets a principal read every topic's table from the bucket, and with the option `glue`, find them in Glue. */
  grantReadTables(grantee: IGrantable): void {
    allowReadingTables(grantee, this.bucket, this.bucket.encryptionKey ?? this.log.encryptionKey, this.glueDatabase);
  }

  /**
   * The CDK exports a value only while another stack's code uses it. So removing the last grant from that stack would
   * remove the export while it was still imported, and CloudFormation refuses that. Turning `iamAuth` off would do
   * the same to the API's ARN, so that is exported even without it.
   */
  private exportWhatGrantsImport(): void {
    const { setupFunctionArn, encryptionKey: key } = this.log;
    // An alias's ARN is put together from its name, and is not an attribute that could be exported.
    const ownsKey = key && !("aliasName" in key) && Resource.isOwnedResource(key) && Stack.of(key) === Stack.of(this);
    for (const value of [this.api.address, this.api.arn, setupFunctionArn, ownsKey ? key.keyArn : undefined])
      if (value !== undefined) rootStackOf(this).exportValue(value);
  }
}

class ImportedBucketlog extends BucketlogBase {
  readonly url: string;
  protected readonly log: Log;

  constructor(scope: Construct, id: string, attributes: BucketlogAttributes & GrantProps) {
    super(scope, id);
    checkAttributes(attributes);
    const { url, setupFunctionArn, encryptionKeyArn, dispatcherRoleArn } = attributes;
    this.url = url;
    this.log = {
      ...attributes,
      construct: this,
      declarations: new Declarations(this, setupFunctionArn),
      encryptionKey:
        encryptionKeyArn === undefined ? undefined : Key.fromKeyArn(this, "EncryptionKey", encryptionKeyArn),
      turnOnTriggers() {
        if (dispatcherRoleArn !== undefined) return { roleArn: dispatcherRoleArn, ready: new DependencyGroup() };
        const remedy = "Deploy the log with the option triggers: true, and take its attributes again.";
        throw invalid("dispatcherRoleArn", `a trigger needs this attribute. ${remedy}`);
      },
    };
  }
}

function createMaintenance(scope: Construct, storage: Storage, props: BucketlogProps): LambdaFunction {
  const maintenance = createFunction(scope, "Maintenance", storage, props, {
    description: "Bucketlog's sealing, retention, compaction and garbage collection",
    // No retries are needed: the next maintenance run continues any unfinished work.
    retryAttempts: 0,
    maxEventAge: Duration.minutes(5),
  });
  allowUpgrade(maintenance, props);
  return maintenance;
}
