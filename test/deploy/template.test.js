import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { App, Duration, NestedStack, Stack, Validations } from "aws-cdk-lib";
import { Certificate } from "aws-cdk-lib/aws-certificatemanager";
import { Table } from "aws-cdk-lib/aws-dynamodb";
import { Vpc } from "aws-cdk-lib/aws-ec2";
import { Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { Key } from "aws-cdk-lib/aws-kms";
import { Function as LambdaFunction } from "aws-cdk-lib/aws-lambda";
import { Bucket } from "aws-cdk-lib/aws-s3";
import { Topic } from "aws-cdk-lib/aws-sns";
import { Bucketlog, QueueSource } from "bucketlog/cdk";
import { AwsSolutionsChecks } from "cdk-nag";
import fc from "fast-check";
import { expect, test } from "vitest";
import { crc32c } from "../../functions/portable-crc32.js";
import { checksum } from "../../src/base/checksum.ts";
import { newOutdir, Synthesis, synthesise, tool } from "./synthesis.js";
import { longTest } from "../support/long-test.js";

const JWT = { issuer: "https://login.example", audience: "log", keySetUrl: "https://login.example/keys" };
const VARIANTS = {
  default: () => ({}),
  web: () => ({ compute: "web", iamAuth: true, maxConcurrency: 5, keyRotation: { every: Duration.days(30) } }),
  everything: (stack) => ({
    iamAuth: true,
    maxConcurrency: 7,
    corsOrigins: ["https://app.example"],
    encryptionKey: new Key(stack, "Key", { enableKeyRotation: true }),
    backup: Duration.days(7),
    glue: { databaseName: "events" },
    alarmTopic: Topic.fromTopicArn(stack, "Alarms", "arn:aws:sns:us-east-1:111122223333:alarms"),
    topics: { "orders.v1": { partitions: 6, config: { "retention.ms": -1 } } },
  }),
  servers: (stack) => ({
    servers: {
      vpc: new Vpc(stack, "Vpc", { flowLogs: { all: {} } }),
      count: 3,
      tls: {
        hostname: "kafka.example",
        certificate: Certificate.fromCertificateArn(stack, "C", "arn:aws:acm:us-east-1:111122223333:certificate/c"),
      },
    },
  }),
  zones: (stack) => ({
    servers: { vpc: new Vpc(stack, "Vpc", { flowLogs: { all: {} } }), direct: true },
    fastIntake: { zoneIds: ["use1-az4", "use1-az5"] },
    encryptionKey: new Key(stack, "Key", { enableKeyRotation: true }),
  }),
  existing: (stack) => ({
    bucket: Bucket.fromBucketName(stack, "B", "my-bucket"),
    table: Table.fromTableAttributes(stack, "T", {
      tableName: "my-table",
      tableStreamArn: "arn:aws:dynamodb:us-east-1:111122223333:table/my-table/stream/2026-01-01T00:00:00.000",
    }),
    dashboard: false,
  }),
};

/** Synthesis throws if cdk-nag finds anything that has not been acknowledged. */
function build(propsFor, use) {
  const app = new App({ outdir: newOutdir() });
  const stack = new Stack(app, "Test");
  const log = new Bucketlog(stack, "Log", propsFor(stack));
  use?.(log, stack);
  Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
  return new Synthesis(app.synth().directory, "Test");
}

function lint(...stacks) {
  // W3005 is about DependsOn entries that are redundant, which the CDK writes for every function.
  const { status, stdout, stderr } = spawnSync(
    tool("python/bin/cfn-lint"),
    ["--region", "us-east-1", "--ignore-checks", "W3005", "--template", ...stacks.map(({ path }) => path)],
    { encoding: "utf8" },
  );
  expect([stdout + stderr, status]).toEqual(["", 0]);
}

function grantAndWatch(log, stack) {
  const queue = log.addQueue("mail");
  queue.grantConsume(new Role(stack, "Mailer", { assumedBy: new ServicePrincipal("lambda.amazonaws.com") }));
  queue.metricDepth();
  const analyst = new Role(stack, "Analyst", { assumedBy: new ServicePrincipal("lambda.amazonaws.com") });
  log.grantReadTables(analyst);
  Validations.of(analyst).acknowledge({ id: "AwsSolutions-IAM5", reason: "It may read every table." });
  const handler = LambdaFunction.fromFunctionName(stack, "Handler", "handler");
  handler.addEventSource(new QueueSource(queue));
  log.allowTarget(handler);
}

test("each variant of the stack, with a grant and a trigger, passes cdk-nag's AWS Solutions pack and cfn-lint", () =>
  lint(...Object.values(VARIANTS).map((variant) => build(variant, grantAndWatch))));

test("cdk-nag does stop a stack that breaks its rules", () => {
  expect(() => build((stack) => ({ bucket: new Bucket(stack, "Plain") }))).toThrow(/AwsSolutions-S10/);
});

longTest("the example passes cfn-lint", async () =>
  lint(await synthesise("Shop", "--app", "node examples/cdk/app.js")),
);

test("by default storage is private, encrypted and retained, and the bundles have no native code", () => {
  const stack = build(VARIANTS.default);
  const retained = { DeletionPolicy: "RetainExceptOnCreate", UpdateReplacePolicy: "Retain" };
  const bucket = stack.one("AWS::S3::Bucket");
  expect(bucket).toMatchObject({ ...retained, BucketEncryption: expect.anything() });
  expect(Object.values(bucket.PublicAccessBlockConfiguration)).toEqual([true, true, true, true]);
  expect(stack.one("AWS::S3::BucketPolicy").DeletionPolicy).toBe("Retain");
  // Turning backups off leaves old versions behind.
  expect(bucket.LifecycleConfiguration.Rules).toEqual([
    { NoncurrentVersionExpiration: { NoncurrentDays: 1 }, ExpiredObjectDeleteMarker: true, Status: "Enabled" },
  ]);
  const protection = stack.one("Custom::BucketlogStorage");
  for (const user of [stack.one("AWS::Lambda::Function", "LogApi"), stack.one("Custom::BucketlogKey")])
    expect(user.DependsOn).toContain(protection.id);
  expect(protection.TableSettings).not.toBe(build(VARIANTS.everything).one("Custom::BucketlogStorage").TableSettings);
  // Each alarm is charged for by the metrics that it watches.
  expect(stack.all("AWS::CloudWatch::Alarm").map(({ MetricName }) => MetricName)).toEqual([
    "Url5xxCount",
    "Throttles",
    "ReadThrottleEvents",
    "WriteThrottleEvents",
    "Errors",
    "MaintenanceBehind",
  ]);
  expect(stack.one("AWS::S3::BucketPolicy").PolicyDocument.Statement).toMatchObject([
    { Effect: "Deny", Condition: { Bool: { "aws:SecureTransport": "false" } } },
  ]);
  expect(stack.one("AWS::DynamoDB::Table")).toMatchObject({ ...retained, BillingMode: "PAY_PER_REQUEST" });
  expect(stack.one("AWS::SecretsManager::Secret").GenerateSecretString).toEqual({
    PasswordLength: 48,
    ExcludePunctuation: true,
  });
  expect(stack.one("AWS::Events::Rule").ScheduleExpression).toBe("rate(5 minutes)");
  expect(
    stack
      .all("AWS::Lambda::Permission", "LogApi")
      .map(({ Action }) => Action)
      .sort(),
  ).toEqual(["lambda:InvokeFunction", "lambda:InvokeFunctionUrl"]);
  expect(stack.all("AWS::Logs::LogGroup").map(({ RetentionInDays }) => RetentionInDays)).toEqual([30, 30, 30]);
  expect(Object.keys(stack.template.Outputs).filter((name) => !name.startsWith("Exports"))).toEqual([
    "LogUrl",
    "LogBucket",
    "LogTable",
    "LogAdminSecret",
    "LogAttributes",
    "LogStep1GetKey",
    "LogStep2FirstCall",
  ]);

  for (const { Runtime, Architectures, Code } of stack.all("AWS::Lambda::Function")) {
    expect([Runtime, Architectures]).toEqual(["nodejs24.x", ["arm64"]]);
    expect(
      readdirSync(stack.assetAt(Code.S3Key), { recursive: true }).filter(
        (name) =>
          !/\.(?:mjs|wasm)$|^(?:LICENSE|THIRD-PARTY-NOTICES\.txt)$|^console(?:\/\w+\.(?:js|css|html|svg))?$/.test(name),
      ),
    ).toEqual([]);
  }
});

test("each option reaches the template", () => {
  const stack = build(VARIANTS.everything);
  const api = stack.one("AWS::Lambda::Function", "LogApi");
  expect([api.ReservedConcurrentExecutions, stack.one("AWS::Lambda::Url")]).toMatchObject([
    7,
    { AuthType: "AWS_IAM", Cors: { AllowOrigins: ["https://app.example"] } },
  ]);
  expect(stack.all("AWS::Lambda::Permission", "LogApi")).toEqual([]);
  expect(stack.allowedTo(api.Role).map(([action]) => action)).toEqual(
    expect.arrayContaining(["kms:Decrypt", "kms:GenerateDataKey"]),
  );
  expect(stack.one("AWS::S3::Bucket").LifecycleConfiguration.Rules).toMatchObject([
    { NoncurrentVersionExpiration: { NoncurrentDays: 8 } },
  ]);
  expect(stack.one("AWS::DynamoDB::Table")).toMatchObject({
    PointInTimeRecoverySpecification: { RecoveryPeriodInDays: 7 },
    SSESpecification: { SSEType: "KMS" },
  });
  expect(stack.all("AWS::CloudWatch::Alarm").map(({ AlarmActions }) => AlarmActions.length)).toEqual(Array(6).fill(1));
  expect(JSON.parse(stack.one("Custom::BucketlogTopic").Definition)).toEqual({
    name: "orders.v1",
    partitions: 6,
    config: { "retention.ms": "-1" },
  });

  const existing = build(VARIANTS.existing);
  expect(
    ["AWS::S3::Bucket", "AWS::DynamoDB::Table", "AWS::CloudWatch::Dashboard", "Custom::BucketlogStorage"].flatMap(
      (type) => existing.all(type),
    ),
  ).toEqual([]);
  expect(existing.one("AWS::Lambda::Function", "LogApi").Environment.Variables).toMatchObject({
    BUCKETLOG_BUCKET: "my-bucket",
    BUCKETLOG_TABLE: "my-table",
  });
  const web = build(VARIANTS.web);
  expect(web.all("AWS::CloudWatch::Alarm", "LogApi").map(({ MetricName }) => MetricName)).toEqual([
    "HTTPResponseStatusClass5XX",
    "EndpointActiveEnvironmentThrottles",
    "AccountRequestThrottles",
    "AccountActiveVCPUArm64Throttles",
  ]);
  for (const logs of web.all("AWS::Logs::LogGroup"))
    expect(logs).toMatchObject({ RetentionInDays: 30, DeletionPolicy: "Delete" });
  expect(web.one("AWS::Lambda::WebFunctionEndpoint")).toMatchObject({
    AuthType: "IamAuth",
    ScalingConfig: { MaxEnvironments: 5 },
  });
});

test("maintenance may ask after the root stack, unless the format level is held", () => {
  function stackIdsIn(stack) {
    const { Environment, Role } = stack.one("AWS::Lambda::Function", "LogMaintenance");
    const allowed = stack.allowedTo(Role).filter(([action]) => action.startsWith("cloudformation:"));
    return [Environment.Variables.BUCKETLOG_UPGRADE_AFTER_STACK, ...allowed.map(([, resource]) => resource)];
  }
  const plain = build(VARIANTS.default);
  expect(stackIdsIn(plain)).toEqual(Array(2).fill(plain.resolve({ Ref: "AWS::StackId" })));
  expect(stackIdsIn(build(() => ({ holdFormatLevel: true })))).toEqual([undefined]);

  const app = new App({ outdir: newOutdir() });
  const inner = new NestedStack(new Stack(app, "Test"), "Inner");
  new Bucketlog(inner, "Log");
  const { directory } = app.synth();
  const nested = new Synthesis(directory, inner.templateFile.replace(".template.json", ""));
  const [{ Properties }] = Object.values(new Synthesis(directory, "Test").template.Resources);
  const [name] = Object.entries(Properties.Parameters).find(([, { Ref }]) => Ref === "AWS::StackId");
  expect(stackIdsIn(nested)).toEqual(Array(2).fill(nested.resolve({ Ref: name })));
});

test("each server advertises a port that leads to it alone, behind TLS, with gateway endpoints", () => {
  const stack = build(VARIANTS.servers, grantAndWatch);
  const listeners = stack.all("AWS::ElasticLoadBalancingV2::Listener");
  const portOf = ({ TargetGroupArn }) =>
    listeners.find(({ DefaultActions }) => DefaultActions[0].TargetGroupArn === TargetGroupArn).Port;
  const routes = stack.all("AWS::ECS::Service").map(({ TaskDefinition, LoadBalancers, DependsOn }) => {
    expect(DependsOn).toContain(stack.one("Custom::BucketlogKey", "LogAdmin").id);
    const [{ Environment }] = stack
      .all("AWS::ECS::TaskDefinition")
      .find(({ name }) => name === TaskDefinition).ContainerDefinitions;
    expect(Environment).toContainEqual({ Name: "BUCKETLOG_DISPATCH", Value: "false" });
    return [Environment.find(({ Name }) => Name === "BUCKETLOG_KAFKA_ADVERTISE").Value, ...LoadBalancers.map(portOf)];
  });
  expect(routes).toEqual([9093, 9094, 9095].map((port) => [`kafka.example:${port}`, 9092, port]));
  expect(listeners.map(({ Protocol }) => Protocol)).toEqual(Array(4).fill("TLS"));
  expect(stack.one("AWS::ElasticLoadBalancingV2::LoadBalancer").Scheme).toBe("internal");
  expect(
    stack.all("AWS::EC2::VPCEndpoint").map(({ ServiceName, VpcEndpointType }) => `${VpcEndpointType} ${ServiceName}`),
  ).toEqual(["s3", "dynamodb"].map((service) => `Gateway com.amazonaws.us-east-1.${service}`));
  expect(stack.template.Outputs.LogKafkaBootstrapServers.Value).toBe("kafka.example:9092");

  const storageActions = (...roles) =>
    new Set(
      roles
        .flatMap((role) => stack.allowedTo(role))
        .map(String)
        .filter((one) => /^(?:s3|dynamodb):/.test(one)),
    );
  const functionRoles = ["LogApi", "LogMaintenance"].map((id) => stack.one("AWS::Lambda::Function", id).Role);
  expect(storageActions(stack.all("AWS::ECS::TaskDefinition")[0].TaskRoleArn)).toEqual(
    storageActions(...functionRoles),
  );
});

test("a key's user may be in another stack, and waits for the key and the topics", () => {
  const app = new App({ outdir: newOutdir() });
  const [stack, other] = [new Stack(app, "Test"), new Stack(app, "User")];
  const log = new Bucketlog(stack, "Log", VARIANTS.everything(stack));
  const role = new Role(other, "Role", { assumedBy: new ServicePrincipal("lambda.amazonaws.com") });
  log.addKey("Shop", [{ access: "read", resource: "cluster" }]).grantRead(role);
  const [own, user] = ["Test", "User"].map((name) => new Synthesis(app.synth().directory, name));
  expect(user.one("AWS::IAM::Policy").PolicyDocument.Statement.map(({ Action }) => Action)).toEqual([
    "secretsmanager:GetSecretValue",
    "kms:Decrypt",
  ]);
  const key = own.one("Custom::BucketlogKey", "LogShop");
  expect(key.DependsOn).toContain(own.one("Custom::BucketlogTopic").id);
  expect(Object.values(own.template.Outputs).map(({ Value }) => Value)).toContainEqual({
    "Fn::GetAtt": [key.id, "SecretArn"],
  });
});

test("the app takes a restored pair and an issuer from its context, and refuses what it would ignore", async () => {
  const context = ["bucket=restored", "table=restored-too", "jwtIssuer=i", "jwtAudience=a", "jwtKeySetUrl=https://k"];
  const restored = await synthesise("Bucketlog", ...context.flatMap((one) => ["-c", one]));
  expect(restored.one("AWS::Lambda::Function", "LogApi").Environment.Variables).toMatchObject({
    BUCKETLOG_BUCKET: "restored",
    BUCKETLOG_TABLE: "restored-too",
    BUCKETLOG_JWT_ISSUER: "i",
    BUCKETLOG_JWT_AUDIENCE: "a",
    BUCKETLOG_JWT_KEY_SET: "https://k",
  });
  await expect(synthesise("Bucketlog", "-c", "backup=7")).rejects.toThrow(/Use backupDays/);
  const half = (stack) => ({ bucket: Bucket.fromBucketName(stack, "B", "my-bucket"), backup: Duration.days(1) });
  expect(() => build(half)).toThrow(/only a new bucket and table together/);
});

test.each([
  [{ compute: "fargate" }, /compute/],
  [{ maxConcurrency: 0 }, /maxConcurrency/],
  [{ compute: "web", maxConcurrency: 1 }, /^maxConcurrency: it must be at least 2/],
  [{ keyRotation: { every: Duration.hours(36) } }, /keyRotation.every, in days/],
  [{ keyRotation: { every: 30 } }, /must be a Duration/],
  [{ keyRotation: { every: Duration.days(1), overlap: Duration.days(1) } }, /shorter than/],
  [{ variablePrefix: "my-log" }, /variablePrefix/],
  [{ corsOrigins: ["https://app.example/"] }, /no path/],
  [{ jwt: { ...JWT, keySetUrl: "http://login.example/keys" } }, /jwt.keySetUrl: it must be an https URL/],
  [{ jwt: { ...JWT, audience: "" } }, /jwt.audience: it is required/],
  [{ backup: Duration.hours(1) }, /backup/],
  [{ topics: { "a b": {} } }, /not a topic name/],
  [{ topics: { a: { config: { "retention.days": 1 } } } }, /not a setting/],
])("%j is refused at synthesis", (props, message) => expect(() => build(() => props)).toThrow(message));

test("servers are told of the issuer of JWTs too", () => {
  const synthesis = build((stack) => ({ ...VARIANTS.servers(stack), jwt: JWT }));
  const told = synthesis
    .all("AWS::ECS::TaskDefinition")
    .map(({ ContainerDefinitions: [{ Environment }] }) =>
      Environment.filter(({ Name }) => Name.includes("JWT")).map(({ Value }) => Value),
    );
  expect(told).toEqual(Array(3).fill(Object.values(JWT)));
});

test("the bundles' checksum is the native one's", () => {
  fc.assert(
    fc.property(
      fc.uint8Array({ maxLength: 300 }),
      fc.nat(2 ** 32 - 1),
      (bytes, previous) => crc32c(bytes, previous) === checksum(bytes, previous),
    ),
  );
});
