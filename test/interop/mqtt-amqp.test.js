import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import mqtt from "mqtt";
import rhea from "rhea";
import { afterAll, beforeAll, expect, test } from "vitest";
import { BucketlogClient } from "../../src/client/index.ts";
import { run, startServer } from "../support/program.js";
import { until } from "../support/wait.js";
import { attempt, java, start, succeed, tool } from "./processes.js";
import { cleanUp, newCertificate, newFolder } from "./servers.js";

const PORTS = ["--mqtt-port", "0", "--amqp-port", "0"];
let folder, key, server, admin;

beforeAll(async () => {
  folder = newFolder();
  ({ key } = JSON.parse((await run(["keys", "create", "a", "--admin", "--json", "--data-dir", folder])).stdout));
  server = await startServer(["--data-dir", folder, ...PORTS]);
  ({ admin } = new BucketlogClient({ url: server.url, key }));
  for (const name of ["jms", "proton", "go"]) {
    await admin.createTopic(name);
    await admin.putQueue(name, { topic: name, backoffMs: 10 });
  }
});
afterAll(cleanUp);

const python = async (library, url) =>
  JSON.parse(
    await succeed([tool("messaging/bin/python"), join(import.meta.dirname, "python/messaging.py"), library, url, key]),
  );
const countsOf = async (queue) => (await admin.describeQueue(queue)).counts;
const mosquitto = (program, flags, url = server.mqttUrl) => [
  tool(`mosquitto/bin/mosquitto_${program}`),
  "-h",
  "127.0.0.1",
  "-p",
  new URL(url).port,
  "-u",
  "any",
  "-P",
  key,
  ...flags.split(" "),
];

test.each(["311", "5"])("mosquitto's clients publish, retain, resume and leave a will, with -V %s", async (version) => {
  const common = `-V ${version}`;
  const subscribe = `${common} -t m${version}/# -q 2 -c -i in${version}`;
  await succeed(mosquitto("pub", `${common} -t m${version}/kept -m kept -r -q 1`));
  expect(await succeed(mosquitto("sub", `${subscribe} -C 1 -F %t,%p,%r`))).toBe(`m${version}/kept,kept,1\n`);

  const lines = Array.from({ length: 300 }, (_, index) => `${index}\n`).join("");
  await succeed(mosquitto("pub", `${common} -t m${version}/a -l -q 2 -c -i out${version}`), lines);
  const dying = start(
    mosquitto("sub", `${common} -i dying -t none --will-topic m${version}/will --will-payload gone --will-qos 2`),
  );
  await until("it to connect", async () => (await admin.describeMqttSession("dying")).connected);
  await dying.stop();
  expect((await succeed(mosquitto("sub", `${subscribe} -C 301 -R`))).replace("gone\n", "")).toBe(lines);
  const refused = await attempt(mosquitto("pub", `${common} -t a -m a -P wrong`));
  expect([refused.code > 0, refused.stderr]).toEqual([true, expect.stringMatching(/bad user name or password/i)]);
});

test.each(["TCP", "WebSocket"])("paho-mqtt resumes a session over %s, in both versions", async (transport) => {
  const both = {
    wasPresent: [false, true],
    granted: 2,
    messages: [
      ["at 1", 1],
      ["at 2", 2],
      ["gone", 1],
    ],
  };
  expect(await python("paho", transport === "TCP" ? server.mqttUrl : server.url.replace("http", "ws"))).toEqual({
    "3.1.1": { ...both, userProperties: null },
    5: {
      ...both,
      userProperties: [
        ["b", "1"],
        ["a", "2"],
        ["b", "3"],
      ],
    },
  });
});

test("Qpid JMS sends every kind of message, with priorities and delays, and is told what is not supported", async () => {
  const printed = await succeed([...java("Jms"), server.amqpUrl, key, "jms"]);
  const refusal = (cause) => expect.stringMatching(cause);
  expect(
    printed
      .trim()
      .split("\n")
      .map((line) => line.split("\t")),
  ).toEqual([
    ["login", refusal(/failed to authenticate/)],
    ["text", "[héllo, Short, c1, greeting, true, false]"],
    ["others", `[7, ${2n ** 60n}, 0.5, object]`],
    ["drained", "[null]"],
    ["first", "[high]"],
    ["high", "[9, true, true]"],
    ["usual", "[4, true, false]"],
    ["low", "[1, true, false]"],
    ["delayed", "[4, true, false]"],
    ["short-lived", "[7]"],
    ["transaction", refusal(/Transactions are not supported/)],
    ["selector", refusal(/Selectors and other filters are not supported/)],
    ["topic", refusal(/Subscriptions to topics are not supported/)],
    ["temporary", refusal(/Temporary queues and topics are not supported/)],
    ["browser", refusal(/Queue browsers are not supported/)],
    ["missing", refusal(/no queue "missing"/)],
  ]);
  expect(await countsOf("jms")).toMatchObject({ acknowledged: 17, ready: 0, inFlight: 0, dead: 0 });
});

test("Qpid Proton gets its bodies and types back", async () => {
  expect(await python("proton", server.amqpUrl)).toEqual({
    hasSameBodies: true,
    types: ["int32", "symbol", expect.stringMatching(/bytes|memoryview/), "NoneType"],
    id: "00000000-0000-0000-0000-000000000001",
    deliveryCounts: [0, 0, 0, 0],
    condition: "amqp:not-implemented",
  });
  expect(await countsOf("proton")).toMatchObject({ acknowledged: 4, inFlight: 0 });
});

test("go-amqp sends in small frames, waits for its settlements, and drains", async () => {
  const printed = await succeed([tool("go/clients"), "amqp", server.amqpUrl.replace("//", `//any:${key}@`), "go"]);
  expect(JSON.parse(printed)).toEqual({
    sizes: [4, 200_000],
    types: "uint64 int8 uint64 encoding.UUID []int32",
    deliveryCount: 1,
    tooLarge: expect.stringMatching(/max.message.bytes/),
    selector: expect.stringMatching(/Selectors and other filters/),
  });
  expect(await countsOf("go")).toMatchObject({ acknowledged: 1, dead: 1, inFlight: 0 });
});

test("both ports speak TLS, and MQTT's also WebSocket inside it", async () => {
  const { cert, keyFile } = await newCertificate();
  const flags = ["mqtt", "amqp"].flatMap((name) => [`--${name}-tls-cert`, cert, `--${name}-tls-key`, keyFile]);
  const secure = await startServer(["--data-dir", folder, ...PORTS, ...flags]);
  const ca = readFileSync(cert);
  const client = await mqtt.connectAsync(`${secure.mqttUrl.replace("mqtts", "wss")}/mqtt`, {
    ca,
    username: "any",
    password: key,
  });
  await client.subscribeAsync("tls");
  const received = [];
  client.on("message", (_, payload) => received.push(`${payload}`));
  await succeed(mosquitto("pub", `-t tls -m mosquitto -q 1 --cafile ${cert}`, secure.mqttUrl));

  const { port } = new URL(secure.amqpUrl);
  const connection = rhea.create_container().connect({
    transport: "tls",
    host: "127.0.0.1",
    servername: "",
    port,
    ca,
    username: "any",
    password: key,
    reconnect: false,
  });
  const sender = connection.open_sender("mqtt");
  await once(sender, "sendable");
  sender.send({ subject: "tls", body: "rhea" });
  await until("both messages", () => received.length === 2);
  expect(received).toEqual(["mosquitto", "rhea"]);
  connection.close();
  await client.endAsync();
});
