// MQTT beside Mosquitto, idle and fanned-out MQTT connections, and AMQP beside the HTTP queue, all on a data folder.
import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import mqttPacket from "mqtt-packet";
import { mapLimited } from "../../src/base/async.ts";
import { upTo } from "../../src/base/collections.ts";
import { sum } from "../../src/base/sizes.ts";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { start, succeed, tool } from "../../test/interop/processes.js";
import { newFolder, startBucketlog } from "../../test/interop/servers.js";
import { TestClient } from "../../test/support/mqtt.js";
import { freePort, until } from "../../test/support/wait.js";
import { peakMb, residentMb } from "./probes.js";

const PUBLISHERS = 200;
/** How many messages each publisher has unacknowledged. 20 is the default of Mosquitto's clients and of paho. */
const PUBLISH_WINDOWS = [1, 20];
const PUBLISH_MS = { warmUp: 2000, measured: 5000 };
const IDLE = { connections: 10_000, periodMs: 20_000 };
const SUBSCRIBERS = 1000;
/** With each number of messages under way, how many are sent. */
const QUEUE_LOADS = { 10: 10_000, 100: 60_000, 1000: 150_000 };

const portOf = (url) => Number(new URL(url).port);
const startOurs = () => startBucketlog(["--mqtt-port", "0", "--amqp-port", "0"]);

async function connected(port, fields) {
  const client = await new TestClient(systemRuntime, connect(port, "127.0.0.1").setNoDelay(), 4).connect(fields);
  assert.equal(client.connack.returnCode, 0);
  return client;
}

async function startMosquitto() {
  const [folder, port] = [newFolder(), await freePort()];
  const settings = [
    `listener ${port} 127.0.0.1`,
    "allow_anonymous true",
    "persistence true",
    `persistence_location ${folder}/`,
    "set_tcp_nodelay true",
    "user root",
  ];
  writeFileSync(join(folder, "mosquitto.conf"), `${settings.join("\n")}\n`);
  const running = start([tool("mosquitto/sbin/mosquitto"), "-c", join(folder, "mosquitto.conf")]);
  await until("Mosquitto to listen", () => running.output.stderr.includes(" running"));
  return { port, ...running };
}

/** The publishers only count PUBACKs and send packets that were encoded beforehand, so that they take little of the two cores. */
async function publishRate(port, window) {
  let [acknowledged, isRunning] = [0, true];
  const publishers = upTo(PUBLISHERS).map(async (index) => {
    const { stream } = await connected(port, { clientId: `publisher ${index}` });
    const packets = upTo(window).map((id) =>
      mqttPacket.generate({
        cmd: "publish",
        topic: `sensors/${index}`,
        payload: Buffer.alloc(200, "x"),
        qos: 1,
        messageId: id + 1,
      }),
    );
    const twice = Buffer.concat([...packets, ...packets]);
    const { length: size } = packets[0];
    let [answeredBytes, unanswered] = [0, window];
    stream.removeAllListeners("data").on("data", ({ length }) => {
      const first = Math.floor(answeredBytes / 4);
      const count = Math.floor((answeredBytes += length) / 4) - first;
      acknowledged += count;
      if (isRunning) stream.write(twice.subarray((first % window) * size, ((first % window) + count) * size));
      else if ((unanswered -= count) === 0) stream.end();
    });
    stream.write(twice.subarray(0, window * size));
    await once(stream, "close");
  });
  await delay(PUBLISH_MS.warmUp);
  const [before, beganMs] = [acknowledged, performance.now()];
  await delay(PUBLISH_MS.measured);
  const rate = (1000 * (acknowledged - before)) / (performance.now() - beganMs);
  isRunning = false;
  await Promise.all(publishers);
  return { rate, acknowledged };
}

async function besideMosquitto() {
  const figures = {};
  for (const window of PUBLISH_WINDOWS) {
    const mosquitto = await startMosquitto();
    const theirs = await publishRate(mosquitto.port, window);
    await mosquitto.stop();
    const server = await startOurs();
    const ours = await publishRate(portOf(server.mqttUrl), window);
    assert.equal((await server.http.get("/v1/topics/mqtt")).body.partitions[0].latest, ours.acknowledged);
    const name = `publish, ${window} under way`;
    figures[`${name}, messages/s: Bucketlog`] = ours.rate;
    figures[`${name}, messages/s: Mosquitto`] = theirs.rate;
    figures[`${name}: ratio to Mosquitto`] = ours.rate / theirs.rate;
    figures[`${name}, peak MB`] = peakMb(server.child.pid);
    assert.equal((await server.stop()).stderr, "");
  }
  return figures;
}

/** What the server's storage requests and the bytes that it has read for clients grow by while `work` runs. */
async function storageUsedBy({ url }, work) {
  const read = async () => {
    const metrics = await (await fetch(`${url}/metrics`)).text();
    const total = (name) =>
      sum(metrics.matchAll(new RegExp(`^bucketlog_${name} (\\d+)`, "gm")), ([, value]) => Number(value));
    return {
      requests: total("storage_requests_total\\S+"),
      reads: total('storage_requests_total{kind="(?:gets|table_reads)"}'),
      bytes: total("read_bytes_total"),
    };
  };
  const before = await read();
  await work();
  return Object.fromEntries(Object.entries(await read()).map(([name, count]) => [name, count - before[name]]));
}

async function idleConnections() {
  const server = await startOurs();
  const open = async (index) => {
    const client = await connected(portOf(server.mqttUrl), { clientId: `device ${index}`, expiry: 1, keepalive: 600 });
    await client.subscribe(`commands/${index}/#`);
    return client;
  };
  await (await open("first")).publish("creates/the/topic", "");
  await delay(IDLE.periodMs);
  const [beforeMb, one] = [residentMb(server.child.pid), await storageUsedBy(server, () => delay(IDLE.periodMs))];
  const beganMs = performance.now();
  const clients = await mapLimited(upTo(IDLE.connections), 200, open);
  const connectSeconds = (performance.now() - beganMs) / 1000;
  const pingAll = async () => {
    const period = delay(IDLE.periodMs);
    for (let round = 0; round < 4; round++)
      await mapLimited(clients, 200, async (client) =>
        assert.equal((await client.ask({ cmd: "pingreq" })).cmd, "pingresp"),
      );
    await period;
  };
  const many = await storageUsedBy(server, pingAll);
  const figures = {
    "idle, MB more": residentMb(server.child.pid) - beforeMb,
    "idle, MB more at the peak": peakMb(server.child.pid) - beforeMb,
    "idle, seconds to connect and subscribe": connectSeconds,
    "idle, storage requests with one connection and no pings": one.requests,
    "idle, storage requests with all, and four pings from each": many.requests,
  };
  const stoppingMs = performance.now();
  assert.equal((await server.stop()).stderr, "");
  return { ...figures, "idle, seconds to stop": (performance.now() - stoppingMs) / 1000 };
}

/** A second server takes the message, so that the first must read it from storage. */
async function fanOut() {
  const figures = {};
  for (const count of [1, SUBSCRIBERS]) {
    const server = await startOurs();
    const other = await startBucketlog([], server.folder);
    await other.http.post("/v1/topics", { name: "mqtt" });
    const clients = await mapLimited(upTo(count), 200, async (index) => {
      const client = await connected(portOf(server.mqttUrl), { clientId: `device ${index}`, expiry: 1 });
      await client.subscribe("all");
      return client;
    });
    await delay(8000);
    const used = await storageUsedBy(server, async () => {
      const period = delay(6000);
      await other.http.produce("mqtt", [{ key: "all", value: "x".repeat(100_000) }]);
      for (const payloads of await Promise.all(clients.map((client) => client.payloads(3000))))
        assert.equal(payloads.length, 1);
      await period;
    });
    figures[`fan-out to ${count}, storage reads in 6 s`] = used.reads;
    figures[`fan-out to ${count}, bytes of records read`] = used.bytes;
    await Promise.all([server.stop(), other.stop()]);
  }
  return figures;
}

async function amqpBesideHttp() {
  const server = await startOurs();
  const { http } = server;
  async function rateOver(url, count, window) {
    const name = crypto.randomUUID();
    await http.post("/v1/topics", { name });
    await http.call("PUT", `/v1/queues/${name}`, { topic: name });
    const seconds = (await succeed([tool("go/clients"), "queue-rate", url, name, `${count}`, window]))
      .trim()
      .split("\n");
    assert.equal((await http.get(`/v1/queues/${name}`)).body.counts.acknowledged, count);
    return count / sum(seconds, Number);
  }
  const figures = {};
  for (const url of [server.url, server.amqpUrl]) await rateOver(url, 30_000, "100");
  for (const [window, count] of Object.entries(QUEUE_LOADS)) {
    const [overHttp, overAmqp] = [
      await rateOver(server.url, count, window),
      await rateOver(server.amqpUrl, count, window),
    ];
    const name = `queue, ${window} under way`;
    figures[`${name}, messages/s: AMQP`] = overAmqp;
    figures[`${name}, messages/s: HTTP`] = overHttp;
    figures[`${name}: ratio to HTTP`] = overAmqp / overHttp;
  }
  assert.equal((await server.stop()).stderr, "");
  return figures;
}

const PARTS = [besideMosquitto, idleConnections, fanOut, amqpBesideHttp];

/** `part` chooses one of them, from 1. */
export async function mqttAndAmqp(_, { part } = {}) {
  const figures = {};
  for (const measure of part ? [PARTS[part - 1]] : PARTS) Object.assign(figures, await measure());
  return figures;
}
