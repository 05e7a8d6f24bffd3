// The app that cdk.json runs. Options come from the context in that file.
import { App, Duration, Stack } from "aws-cdk-lib/core";
import { Table } from "aws-cdk-lib/aws-dynamodb";
import { Bucket } from "aws-cdk-lib/aws-s3";

import { Bucketlog, type BucketlogProps } from "./index.ts";

const app = new App();
const option = <Value>(name: string, parse: (text: string) => Value): Value | undefined => {
  const given = app.node.tryGetContext(name) as string | number | boolean | undefined;
  return given === undefined ? undefined : parse(String(given));
};
const isOn = (name: string): boolean | undefined =>
  option(name, (text) => {
    if (text === "true" || text === "false") return text === "true";
    throw new Error(`${name} must be true or false.`);
  });

const SPELLINGS: Partial<Record<string, string>> = {
  backup: "backupDays",
  fastIntake: "fastIntakeZoneIds",
  glue: "glueDatabaseName",
  jwt: "jwtIssuer, jwtAudience and jwtKeySetUrl",
};
for (const name of [
  "backup",
  "topics",
  "encryptionKey",
  "logRetention",
  "alarmTopic",
  "servers",
  "keyRotation",
  "fastIntake",
  "jwt",
  "glue",
]) {
  const remedy = `Use ${SPELLINGS[name] ?? "the construct in an app of your own"}.`;
  if (option(name, String) !== undefined) throw new Error(`${name} cannot be set from the context. ${remedy}`);
}
const drainOnly = isOn("fastIntakeDrainOnly");
const fastIntake = option("fastIntakeZoneIds", (text) => ({ zoneIds: text.split(","), drainOnly }));
if (drainOnly && !fastIntake)
  throw new Error("fastIntakeDrainOnly needs fastIntakeZoneIds, until the buckets are empty.");
const [issuer = "", audience = "", keySetUrl = ""] = ["jwtIssuer", "jwtAudience", "jwtKeySetUrl"].map((name) =>
  option(name, String),
);

const stack = new Stack(app, option("stackName", String) ?? "Bucketlog", {
  description: "Bucketlog: an event log on S3 and DynamoDB",
});
new Bucketlog(stack, "Log", {
  compute: option("compute", (text) => text as BucketlogProps["compute"]),
  iamAuth: isOn("iamAuth"),
  maxConcurrency: option("maxConcurrency", Number),
  autoCreateTopics: isOn("autoCreateTopics"),
  corsOrigins: option("corsOrigins", (text) => text.split(",")),
  jwt: issuer || audience || keySetUrl ? { issuer, audience, keySetUrl } : undefined,
  glue: option("glueDatabaseName", (databaseName) => ({ databaseName })),
  triggers: isOn("triggers"),
  allowWebhooks: isOn("allowWebhooks"),
  triggerAlarms: isOn("triggerAlarms"),
  backup: option("backupDays", (text) => Duration.days(Number(text))),
  fastIntake,
  holdFormatLevel: isOn("holdFormatLevel"),
  dashboard: isOn("dashboard"),
  metrics: isOn("metrics"),
  bucket: option("bucket", (name) => Bucket.fromBucketName(stack, "GivenBucket", name)),
  table: option("table", (tableName) =>
    Table.fromTableAttributes(stack, "GivenTable", { tableName, tableStreamArn: option("tableStreamArn", String) }),
  ),
});
