import { CfnOutput, Stack } from "aws-cdk-lib/core";
import type { Bucketlog } from "./bucketlog.ts";
import type { Storage } from "./storage.ts";

/** The SHA-256 of an empty request body. */
const EMPTY_SHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

export function addOutputs(log: Bucketlog, { fastIntake }: Storage): void {
  const { url, attributes, kafka, mqttUrl, amqpUrl } = log;
  const stack = Stack.of(log);
  const prefix = log.node.path.slice(stack.node.path.length).replaceAll(/[^a-z\d]/gi, "");
  const isSigned = attributes.signedApiArn !== undefined;
  const readKey = `aws secretsmanager get-secret-value --region ${stack.region} --secret-id ${log.adminKey.secretArn} --query SecretString --output text`;
  const signing =
    ` --aws-sigv4 aws:amz:${stack.region}:lambda --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"` +
    ` -H "X-Amz-Security-Token: $AWS_SESSION_TOKEN" -H "X-Amz-Content-SHA256: ${EMPTY_SHA256}"`;
  const outputs = {
    Url: url,
    Bucket: log.bucket.bucketName,
    Table: log.table.tableName,
    ...(fastIntake && { FastIntakeBuckets: fastIntake.names }),
    ...(kafka && { KafkaBootstrapServers: kafka.bootstrapServers }),
    ...(mqttUrl && { MqttUrl: mqttUrl }),
    ...(amqpUrl && { AmqpUrl: amqpUrl }),
    AdminSecret: log.adminKey.secretArn,
    Attributes: stack.toJsonString(attributes),
    Step1GetKey: `export BUCKETLOG_URL=${url}${isSigned ? " BUCKETLOG_IAM_AUTH=true" : ""} BUCKETLOG_KEY=$(${readKey})`,
    Step2FirstCall: `curl ${url}v1/topics -H "X-Api-Key: $BUCKETLOG_KEY"${isSigned ? signing : ""}`,
  };
  for (const [name, value] of Object.entries(outputs))
    new CfnOutput(log, `${name}Output`, { key: prefix + name, value });
}
