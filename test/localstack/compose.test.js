import { execFileSync } from "node:child_process";
import kafkajs from "kafkajs";
import { afterEach, expect, inject, onTestFinished, test } from "vitest";
import { apiAt } from "../support/api.js";
import { launch, stopAll } from "../support/program.js";
import { startProxy } from "../support/proxy.js";
import { freePort, until } from "../support/wait.js";
import { bucketlog, localstack } from "./compose-file.js";

// No container is started from compose.yaml. Its commands and variables run here, with loopback addresses for its own.
const { s3Endpoint, dynamodbEndpoint } = inject("services");

afterEach(stopAll);

test("LocalStack passes the compose file's health check", () => {
  const [form, program, ...args] = localstack.healthcheck.test;
  const answer = execFileSync(
    program,
    args.map((arg) => arg.replace("http://127.0.0.1:4566", s3Endpoint)),
  );
  expect([form, JSON.parse(answer).version]).toEqual(["CMD", localstack.image.split(":")[1]]);
});

test("the compose file's command and variables start a server for HTTP and Kafka clients", async () => {
  const { environment, command, ports } = bucketlog;
  expect(ports).toEqual([
    "127.0.0.1:8080:8080",
    `${environment.BUCKETLOG_KAFKA_ADVERTISE}:9092`,
    ...["MQTT", "AMQP"].map((name) => environment[`BUCKETLOG_${name}_PORT`]).map((port) => `127.0.0.1:${port}:${port}`),
  ]);
  expect([environment.BUCKETLOG_S3_ENDPOINT, environment.BUCKETLOG_DYNAMODB_ENDPOINT]).toEqual(
    Array(2).fill("http://localstack:4566"),
  );
  // In the compose network, LocalStack is called by a name that it could mistake for a bucket's.
  const named = await startProxy(s3Endpoint, async ({ headers, forward, reply }) => {
    headers.host = "localstack:4566";
    reply(await forward());
  });
  onTestFinished(named.close);
  const [port, kafkaPort] = [await freePort(), await freePort()];
  const server = launch(command, {
    env: {
      ...environment,
      BUCKETLOG_S3_ENDPOINT: named.url,
      BUCKETLOG_DYNAMODB_ENDPOINT: dynamodbEndpoint,
      BUCKETLOG_PORT: port,
      BUCKETLOG_KAFKA_PORT: kafkaPort,
      BUCKETLOG_MQTT_PORT: "0",
      BUCKETLOG_AMQP_PORT: "0",
      BUCKETLOG_KAFKA_ADVERTISE: `127.0.0.1:${kafkaPort}`,
    },
  });
  const api = apiAt(`http://127.0.0.1:${port}`);
  await until("the server to be ready", async () => (await api.get("/ready")).status === 200);

  const values = ["over HTTP".padEnd(10_000), "over Kafka's protocol"];
  expect((await api.produce("greetings", [{ value: values[0] }])).status).toBe(200);
  const kafka = new kafkajs.Kafka({ brokers: [`127.0.0.1:${kafkaPort}`], logLevel: kafkajs.logLevel.NOTHING });
  const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  await producer.send({ topic: "greetings", messages: [{ value: values[1] }] });
  await producer.disconnect();
  expect((await api.readAll("greetings")).map(({ value }) => value)).toEqual(values);
  expect((await server.stop()).code).toBe(0);
});
