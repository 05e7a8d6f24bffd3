import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { App, Stack } from "aws-cdk-lib";
import { Certificate } from "aws-cdk-lib/aws-certificatemanager";
import { Vpc } from "aws-cdk-lib/aws-ec2";
import { Bucketlog } from "bucketlog/cdk";
import kafkajs from "kafkajs";
import mqtt from "mqtt";
import rhea from "rhea";
import { expect, onTestFinished, test } from "vitest";
import { apiOver } from "../support/api.js";
import { OFFLINE_AWS_ENV } from "../support/aws-env.js";
import { freePort, until } from "../support/wait.js";
import { deploy } from "./deployment.js";
import { functionUrl } from "./instances.js";
import { compare, startRecorder } from "./recorder.js";
import { newOutdir, Synthesis, tool } from "./synthesis.js";

test("the image's bundle lets a Kafka client read what the function, MQTT and AMQP wrote, within its role", async () => {
  const app = new App({ outdir: newOutdir() });
  const scope = new Stack(app, "Test");
  new Bucketlog(scope, "Log", {
    servers: { vpc: new Vpc(scope, "Vpc"), count: 1, mqtt: { routes: ["a,b/#=t"] }, amqp: true },
    topics: { t: {} },
  });
  const synthesis = new Synthesis(app.synth().directory, "Test");
  const stack = await deploy(synthesis);
  const recorder = await startRecorder(stack.services, {});
  onTestFinished(() => (recorder.close(), stack.stop()));

  const { ContainerDefinitions, TaskRoleArn } = synthesis.one("AWS::ECS::TaskDefinition");
  const [image] = Object.values(JSON.parse(readFileSync(join(synthesis.outdir, "Test.assets.json"))).dockerImages);
  const folder = join(synthesis.outdir, image.source.directory);
  const dockerfile = readFileSync(join(folder, "Dockerfile"), "utf8");
  const [, entry, ...args] = ["ENTRYPOINT", "CMD"].flatMap((word) =>
    JSON.parse(dockerfile.split(`\n${word} `)[1].split("\n")[0]),
  );
  const broker = `127.0.0.1:${await freePort()}`;
  const env = {
    ...OFFLINE_AWS_ENV,
    ...Object.fromEntries(ContainerDefinitions[0].Environment.map(({ Name, Value }) => [Name, Value])),
    ...recorder.endpoints,
    BUCKETLOG_HOST: "127.0.0.1",
    BUCKETLOG_PORT: "0",
    BUCKETLOG_KAFKA_PORT: broker.split(":")[1],
    BUCKETLOG_KAFKA_ADVERTISE: broker,
    BUCKETLOG_MQTT_PORT: `${await freePort()}`,
    BUCKETLOG_AMQP_PORT: `${await freePort()}`,
  };
  const server = spawn(tool("node24/bin/node"), [entry.replace("/app", folder), ...args], {
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => server.kill("SIGKILL"));
  await once(server.stdout, "data");

  const sasl = { mechanism: "plain", username: "admin", password: stack.adminKey };
  const client = new kafkajs.Kafka({ brokers: [broker], sasl, logLevel: kafkajs.logLevel.NOTHING });
  const producer = client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  const consumer = client.consumer({ groupId: "g", maxWaitTimeInMs: 100 });
  await Promise.all([producer.connect(), consumer.connect()]);
  await producer.send({ topic: "t", messages: [{ value: "x".repeat(10_000) }] });
  await apiOver(functionUrl(stack.functions.Api), "", stack.adminKey).produce("t", [{ value: "short" }]);
  const password = stack.adminKey;
  const device = await mqtt.connectAsync(`ws://127.0.0.1:${env.BUCKETLOG_MQTT_PORT}/mqtt`, {
    username: "any",
    password,
    clientId: "d",
    clean: false,
  });
  await device.publishAsync("a,b/c", "xx", { qos: 2 });
  await device.endAsync();
  const connection = rhea.connect({
    host: "127.0.0.1",
    port: env.BUCKETLOG_AMQP_PORT,
    username: "any",
    password,
    reconnect: false,
  });
  const [{ sender }] = await once(connection.open_sender("t"), "sendable");
  sender.send({ body: "xxx" });
  await once(sender, "accepted");
  connection.close();
  const lengths = [];
  await consumer.subscribe({ topic: "t", fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => lengths.push(message.value.length) });
  await until("all the records", () => lengths.length === 4);
  await Promise.all([producer.disconnect(), consumer.disconnect()]);

  server.kill("SIGTERM");
  expect([lengths, await once(server, "exit")]).toEqual([
    [10_000, 5, 2, 3],
    [0, null],
  ]);
  expect(compare(recorder.actions, synthesis.allowedTo(TaskRoleArn)).denied).toEqual([]);
});

test.each([false, true])("MQTT and AMQP each have a port that leads to every server (TLS: %s)", (hasTls) => {
  const synthesise = (more) => {
    const app = new App({ outdir: newOutdir() });
    const scope = new Stack(app, "Test");
    const certificate = Certificate.fromCertificateArn(
      scope,
      "Certificate",
      "arn:aws:acm:us-east-1:111122223333:certificate/a",
    );
    const tls = hasTls ? { certificate, hostname: "log.example" } : undefined;
    new Bucketlog(scope, "Log", { servers: { vpc: new Vpc(scope, "Vpc"), tls, mqtt: true, amqp: true, ...more } });
    return new Synthesis(app.synth().directory, "Test");
  };
  const stack = synthesise();
  const ports = hasTls ? [8883, 5671] : [1883, 5672];
  const listeners = stack.all("AWS::ElasticLoadBalancingV2::Listener");
  const portOf = (arn) => listeners.find(({ DefaultActions }) => DefaultActions[0].TargetGroupArn === arn).Port;
  const routesOf = ({ LoadBalancers }) =>
    LoadBalancers.slice(2).map(({ TargetGroupArn, ContainerPort }) => [portOf(TargetGroupArn), ContainerPort]);
  expect(stack.all("AWS::ECS::Service").map(routesOf)).toEqual(
    Array(2).fill([
      [ports[0], 1883],
      [ports[1], 5672],
    ]),
  );
  const openPorts = (rules) => rules.map(({ FromPort }) => FromPort);
  expect(
    openPorts(stack.all("AWS::EC2::SecurityGroup").flatMap(({ SecurityGroupIngress = [] }) => SecurityGroupIngress)),
  ).toEqual([9092, ...ports]);
  expect(openPorts(stack.all("AWS::EC2::SecurityGroupIngress"))).toEqual(expect.arrayContaining([1883, 5672]));
  expect(stack.all("AWS::ECS::TaskDefinition")[0].ContainerDefinitions[0].Environment).toEqual(
    expect.arrayContaining([
      { Name: "BUCKETLOG_MQTT_PORT", Value: "1883" },
      { Name: "BUCKETLOG_AMQP_PORT", Value: "5672" },
    ]),
  );
  const { LogMqttUrl, LogAmqpUrl } = stack.template.Outputs;
  if (hasTls)
    expect([LogMqttUrl.Value, LogAmqpUrl.Value]).toEqual(["mqtts://log.example:8883", "amqps://log.example:5671"]);
  else
    expect(() => synthesise({ mqtt: { routes: ["a/#/b=t"] } })).toThrow(
      /servers.mqtt.routes: "a\/#\/b" is not an MQTT topic filter/,
    );
});
