// The program with all four protocols, and a real client of each.
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import kafkajs from "kafkajs";
import mqtt from "mqtt";
import rhea from "rhea";
import { afterAll, beforeAll, expect, test } from "vitest";
import { apiAt } from "../support/api.js";
import { scratchFolder } from "../support/folders.js";
import { run, startServer, stopAll } from "../support/program.js";
import { until } from "../support/wait.js";

const WRITERS = ["amqp", "http", "kafka", "mqtt"];
const folder = mkdtempSync(join(tmpdir(), "bucketlog-test-"));
let server, http;

beforeAll(async () => {
  const env = { BUCKETLOG_MQTT_PORT: "0", BUCKETLOG_MQTT_ROUTE: "from/#=events,other/#=unused" };
  server = await startServer(["--data-dir", folder, "--amqp-port", "0"], { env });
  http = apiAt(server.url);
});
afterAll(() => stopAll().then(() => rmSync(folder, { recursive: true })));

const connectMqtt = (url, options) =>
  mqtt.connectAsync(url, { protocolVersion: 5, reconnectPeriod: 0, ...options }, false);

test("a record written through any protocol is read through every other, with its key, value and header", async () => {
  await http.post("/v1/topics", { name: "events" });
  await http.call("PUT", "/v1/queues/work", { topic: "events" });
  await http.call("PATCH", "/v1/cluster", { config: { "group.initial.rebalance.delay.ms": "0" } });
  const seen = { amqp: [], kafka: [], mqtt: [] };

  const device = await connectMqtt(`${server.url.replace("http", "ws")}/mqtt`);
  device.on("message", (topic, payload, { properties }) =>
    seen.mqtt.push([topic, `${payload}`, properties.userProperties.by]),
  );
  await device.subscribeAsync("from/+", { qos: 2 });

  const connection = rhea
    .create_container()
    .connect({ host: "127.0.0.1", port: new URL(server.amqpUrl).port, reconnect: false });
  connection
    .open_receiver("/queues/work")
    .on("message", ({ message: { subject, body, application_properties } }) =>
      seen.amqp.push([subject, `${body.content ?? body}`, application_properties.by]),
    );
  const sender = connection.open_sender("/topics/events");
  await once(sender, "sendable");

  const kafka = new kafkajs.Kafka({ brokers: [server.broker], logLevel: kafkajs.logLevel.NOTHING });
  const [producer, consumer] = [
    kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner }),
    kafka.consumer({ groupId: "g", maxWaitTimeInMs: 100 }),
  ];
  await Promise.all([producer.connect(), consumer.connect()]);
  await consumer.subscribe({ topic: "events", fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ message: { key, value, headers } }) =>
      void seen.kafka.push([key, value, headers.by].map(String)),
  });

  sender.send({ subject: "from/amqp", body: "é amqp", application_properties: { by: "amqp" } });
  await once(sender, "accepted");
  await http.produce("events", [{ key: "from/http", value: "é http", headers: [{ key: "by", value: "http" }] }]);
  await producer.send({
    topic: "events",
    messages: [{ key: "from/kafka", value: "é kafka", headers: { by: "kafka" } }],
  });
  await device.publishAsync("from/mqtt", "é mqtt", { qos: 2, properties: { userProperties: { by: "mqtt" } } });

  await until("every reader to have all four", () =>
    Object.values(seen).every(({ length }) => length >= WRITERS.length),
  );
  const { records } = (await http.get("/v1/topics/events/partitions/0/records")).body;
  seen.http = records.map(({ key, value, headers }) => [
    key,
    value,
    headers.find((header) => header.key === "by").value,
  ]);
  const expected = WRITERS.map((name) => [`from/${name}`, `é ${name}`, name]);
  expect(seen).toEqual(Object.fromEntries(WRITERS.map((name) => [name, expected])));

  const metrics = await (await fetch(`${server.url}/metrics`)).text();
  for (const protocol of ["mqtt", "amqp"]) {
    expect(metrics).toContain(`bucketlog_connections{protocol="${protocol}"} 1\n`);
    expect(metrics).toContain(`bucketlog_messages_total{protocol="${protocol}",outcome="delivered"} 4\n`);
  }
  connection.close();
  await Promise.all([device.endAsync(), producer.disconnect(), consumer.disconnect()]);
});

test("MQTT's own port takes WebSockets too, and neither port takes one from another site's page", async () => {
  const urls = [server.url.replace("http", "ws"), server.mqttUrl.replace("mqtt", "ws")].map((base) => `${base}/mqtt`);
  for (const url of urls) {
    const client = await connectMqtt(url, { protocolVersion: 4 });
    await client.publishAsync("ws", Buffer.alloc(200_000), { qos: 1 });
    await client.endAsync();
    await expect(connectMqtt(url, { wsOptions: { origin: "https://elsewhere.example" } })).rejects.toThrow();
  }
  expect((await http.get("/v1/topics/mqtt/partitions/0/records")).body.records).toHaveLength(2);
});

test("a request that offers an upgrade to HTTP/2 is still answered", async () => {
  const headers = { connection: "Upgrade, HTTP2-Settings", upgrade: "h2c", "http2-settings": "" };
  const sent = request(`${server.url}/v1/topics/upgraded/records`, { method: "POST", headers }).end(
    '{"records":[{"value":"a"}]}',
  );
  expect((await once(sent, "response"))[0].resume().statusCode).toBe(200);
});

test("the program lists, describes and deletes sessions", async () => {
  const client = await connectMqtt(server.mqttUrl, {
    clientId: "pumps/7",
    clean: false,
    properties: { sessionExpiryInterval: 60 },
  });
  await client.subscribeAsync("commands/7/#", { qos: 1 });
  const closed = once(client, "disconnect");
  const sessions = (...args) => run(["sessions", ...args, "--url", server.url]);
  const [listed, described] = await Promise.all([sessions("list"), sessions("describe", "pumps/7")]);
  expect([listed.stdout, described.stdout]).toEqual([
    expect.stringMatching(/^pumps\/7 +connected /m),
    expect.stringMatching(/^commands\/7\/# +1$/m),
  ]);
  expect((await sessions("delete", "pumps/7")).code).toBe(0);
  expect((await closed)[0].reasonCode).toBe(0x8e);
  expect((await http.get("/v1/mqtt/sessions/pumps%2F7")).status).toBe(404);
});

test("a mistake in the flags is named", async () => {
  const mistakes = [
    [["--mqtt-route", "a/#=t"], /needs --mqtt-port/],
    [["--mqtt-port", "0", "--mqtt-route", "a/#/b=t"], /--mqtt-route: "a\/#\/b" is not an MQTT topic filter/],
    [
      ["--mqtt-port", "0", "--amqp-port", new URL(server.amqpUrl).port],
      /already in use\. Choose another with --amqp-port/,
    ],
  ];
  const results = await Promise.all(
    mistakes.map(([flags]) =>
      run(["serve", "--data-dir", scratchFolder(), "--port", "0", "--kafka-port", "0", ...flags]),
    ),
  );
  expect(results.map(({ code, stderr }) => [code > 0, stderr])).toEqual(
    mistakes.map(([, cause]) => [true, expect.stringMatching(cause)]),
  );
});

test("a server that is told to stop tells its clients, and ends", async () => {
  const client = await connectMqtt(`${server.url.replace("http", "ws")}/mqtt`);
  const connection = rhea
    .create_container()
    .connect({ host: "127.0.0.1", port: new URL(server.amqpUrl).port, reconnect: false });
  await once(
    connection.on("disconnected", () => undefined),
    "connection_open",
  );
  const [[packet], [{ error }], { code }] = await Promise.all([
    once(client, "disconnect"),
    once(connection, "connection_error"),
    server.stop(),
  ]);
  expect([packet.reasonCode, error.condition, code]).toEqual([0x8b, "amqp:connection:forced", 0]);
});
