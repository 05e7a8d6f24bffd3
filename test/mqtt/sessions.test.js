import { describe, expect } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { EVERYTHING } from "../../src/auth/permissions.ts";
import { SessionAdmin } from "../../src/pubsub/session-admin.ts";
import { mqttServer } from "../support/mqtt.js";
import { failureOf, readValues, scenario, timeout } from "../support/world.js";

const DEVICE = { clientId: "device", expiry: 3600 };
const WILL = { topic: "status/device", payload: "offline", qos: 1, retain: true };
const LANE_PUT = /^metadata\.put .*-0 /;
const twoServers = async (world, options) => [await mqttServer(world, options), await mqttServer(world, options)];
const once = (payload, messageId = 1) => ({ cmd: "publish", topic: "a", payload, qos: 2, messageId });

async function watching(server, filter = "status/#") {
  const client = await server.connect();
  await client.subscribe(filter);
  return client;
}

describe.each([4, 5])("protocol level %i", (version) => {
  const device = { ...DEVICE, version };

  scenario(
    "a session resumes on another server with what it has not acknowledged, and then what it has missed",
    async (world) => {
      const [first, second] = await twoServers(world);
      const [client, publisher] = [await first.connect(device), await second.connect()];
      expect(client.connack.sessionPresent).toBe(false);
      await client.subscribe("a");
      await publisher.publish("a", "acknowledged");
      await client.drain();
      await publisher.publish("a", "unacknowledged");
      const { messageId } = await client.next();
      await client.disconnect();
      await publisher.publish("a", "QoS 0", { qos: 0 });
      await publisher.publish("a", "missed");

      const again = await second.connect(device);
      expect(again.connack.sessionPresent).toBe(true);
      const messages = await again.drain();
      expect(messages.map(({ payload, dup }) => [`${payload}`, dup])).toEqual([
        ["unacknowledged", true],
        ["missed", false],
      ]);
      expect(messages[0].messageId).toBe(messageId);
      await again.disconnect();

      const clean = await first.connect({ clientId: "device", version });
      await publisher.publish("a", "after a clean start");
      expect([clean.connack.sessionPresent, await clean.payloads()]).toEqual([false, []]);
      await clean.disconnect();
      await publisher.disconnect();
      expect(world.items(/^mqtt-/)).toEqual([]);
    },
  );

  for (const where of ["the same", "another"])
    scenario(`a connection to ${where} server takes over, and the old one's will is published once`, async (world) => {
      const [first, second] = await twoServers(world);
      const [watcher, old] = [await watching(second), await first.connect({ ...device, will: WILL })];
      await old.subscribe("a");
      await (await first.connect()).publish("a", "just acknowledged");
      await old.drain(100);
      const successor = await (where === "another" ? second : first).connect(device);
      expect((await old.rest(1)).map(({ reasonCode }) => reasonCode)).toEqual(version === 5 ? [0x8e] : []);
      expect([successor.connack.sessionPresent, await successor.payloads(), old.isClosed]).toEqual([true, [], true]);
      expect(await watcher.payloads(30_000)).toEqual(["offline"]);
    });
});

scenario("a session ends at its expiry, which DISCONNECT may change", async (world, time) => {
  const server = await mqttServer(world);
  const isPresentAfter = async (waitMs, disconnect) => {
    const client = await server.connect({ clientId: "c", expiry: 10, clean: true });
    await client.disconnect(disconnect);
    await time.sleep(waitMs);
    return (await server.connect({ clientId: "c", expiry: 10 })).connack.sessionPresent;
  };
  const expiry = (sessionExpiryInterval) => ({ properties: { sessionExpiryInterval } });
  expect([
    await isPresentAfter(9000),
    await isPresentAfter(11_000),
    await isPresentAfter(11_000, expiry(20)),
    await isPresentAfter(0, expiry(0)),
  ]).toEqual([true, false, true, false]);
  expect(await (await server.connect()).ask({ cmd: "disconnect", ...expiry(5) })).toMatchObject({ reasonCode: 0x82 });
});

scenario("a message that expires while its subscriber is away is not delivered", async (world, time) => {
  const server = await mqttServer(world);
  const client = await server.connect(DEVICE);
  await client.subscribe("a");
  await client.disconnect();
  const publisher = await server.connect();
  for (const seconds of [5, 50])
    await publisher.publish("a", `${seconds}`, { properties: { messageExpiryInterval: seconds } });
  await time.sleep(10_000);
  const messages = await (await server.connect(DEVICE)).drain();
  expect(messages.map(({ payload, properties }) => [`${payload}`, properties.messageExpiryInterval])).toEqual([
    ["50", 40],
  ]);
});

scenario(
  "a will is published unless the client says goodbye, and waits for its delay or the session's end",
  async (world, time) => {
    const [first, second] = await twoServers(world);
    const watcher = await watching(second);
    const connect = (name, willDelayInterval, expiry = 3600) =>
      first.connect({ clientId: name, expiry, will: { ...WILL, payload: name, properties: { willDelayInterval } } });
    await (await connect("polite", 0)).disconnect();
    await (await connect("asked", 0)).disconnect({ reasonCode: 4 });
    (await connect("cut", 0)).cut();
    (await connect("delayed", 30)).cut();
    (await connect("short session", 300, 15)).cut();
    (await connect("returns", 30)).cut();
    expect(await watcher.payloads(5000)).toEqual(["asked", "cut"]);
    await second.connect({ clientId: "returns", expiry: 3600 });
    await time.sleep(8000);
    expect(await watcher.payloads(5000)).toEqual(["short session"]);
    expect(await watcher.payloads(60_000)).toEqual(["delayed"]);
    expect(await (await watching(first)).payloads()).toEqual(["delayed"]);
  },
);

scenario(
  "another server publishes the wills of one that has died, and deletes the sessions that have ended",
  async (world, time) => {
    const [first, second] = await twoServers(world, { joins: true, tuning: { sweepMs: 60_000 } });
    const watcher = await watching(second);
    await first.connect({ clientId: "at once", will: { ...WILL, payload: "at once" } });
    (
      await first.connect({
        clientId: "timer",
        expiry: 40,
        will: { ...WILL, payload: "timer", properties: { willDelayInterval: 30 } },
      })
    ).cut();
    await time.sleep(3000);
    first.kill();
    expect(await watcher.payloads(30_000)).toEqual(["at once", "timer"]);
    await watcher.disconnect();
    await time.sleep(61_000);
    expect(world.items(/^mqtt-sessions/)).toEqual([]);
  },
);

scenario(
  "a server that freezes while it publishes a will cannot publish it after the client has come back",
  async (world, time) => {
    const [first, second] = await twoServers(world);
    const client = await first.connect({ ...DEVICE, will: WILL });
    await client.publish("status/device", "online", { retain: true });
    first.process.intercept(LANE_PUT, (proceed) => (first.freeze(), first.whenRunning().then(proceed)));
    client.cut();
    await time.sleep(100);
    await (await second.connect(DEVICE)).publish("status/device", "online again", { retain: true });
    first.thaw();
    await time.sleep(20_000);
    expect(await readValues(second.process, "mqtt")).toEqual(["online", "offline", "online again"]);
    expect(await (await watching(second)).payloads()).toEqual(["online again"]);
  },
);

scenario(
  "a CONNECT that waited in a frozen server does not take the session from a newer connection",
  async (world, time) => {
    const [first, second] = await twoServers(world);
    first.freeze();
    const stale = first.open();
    const connecting = stale.connect({ ...DEVICE, clean: true });
    await time.sleep(1000);
    const client = await second.connect(DEVICE);
    first.thaw();
    expect((await connecting).connack.reasonCode).toBe(0x88);
    expect([await client.rest(), client.isClosed]).toEqual([[], false]);
  },
);

describe("QoS 2 from a publisher is stored once", () => {
  const cases = {
    "before the write": (server) => () => (server.kill(), server.whenRunning()),
    "after the write": (server) => (proceed) => proceed().then(() => (server.kill(), server.whenRunning())),
  };
  for (const [when, dies] of Object.entries(cases))
    for (const isForgotten of [false, true])
      scenario(
        `when its server dies ${when}, and the lane has ${isForgotten ? "forgotten" : "kept"} its key`,
        async (world, time) => {
          const [first, second] = await twoServers(world);
          await first.process.topics.create({ name: "mqtt", config: { "idempotency.window.ms": "1000" } });
          const client = await first.connect(DEVICE);
          await client.publish("a", "warm", { qos: 2 });
          first.process.intercept(LANE_PUT, dies(first));
          client.send(once("one", 5), once("two", 6));
          expect(await client.rest()).toEqual([]);
          if (isForgotten) {
            await time.sleep(120_000);
            await (await second.connect({ clientId: "other", expiry: 10 })).publish("b", "other", { qos: 2 });
          }
          const again = await second.connect(DEVICE);
          for (const packet of [once("one", 5), once("two", 6)])
            expect(await again.ask({ ...packet, dup: true })).toMatchObject({ cmd: "pubrec", reasonCode: 0 });
          expect(await again.ask({ cmd: "pubrel", messageId: 5 })).toMatchObject({ cmd: "pubcomp", reasonCode: 0 });
          await again.ask(once("the id again", 5));

          // The dead server was only frozen, and goes on with its write.
          first.thaw();
          await time.sleep(20_000);
          expect((await readValues(second.process, "mqtt")).filter((value) => value !== "other")).toEqual([
            "warm",
            "one",
            "two",
            "the id again",
          ]);
        },
      );
});

scenario("QoS 2 to a subscriber goes on from the step that it had reached when its server died", async (world) => {
  const [first, second] = await twoServers(world);
  const [client, publisher] = [await first.connect(DEVICE), await second.connect()];
  await client.subscribe("a", { qos: 2 });
  for (const payload of ["released", "sent"]) await publisher.publish("a", payload, { qos: 2 });
  const [released, sent] = await client.rest();
  expect(await client.ask({ cmd: "pubrec", messageId: released.messageId })).toMatchObject({ cmd: "pubrel" });
  first.kill();
  const packets = await (await second.connect(DEVICE)).rest();
  expect(packets.map(({ cmd, messageId, dup }) => [cmd, messageId, dup])).toEqual([
    ["pubrel", released.messageId, false],
    ["publish", sent.messageId, true],
  ]);
});

scenario("a session whose last save fails is let go of once storage is back", async (world, time) => {
  const [first, second] = await twoServers(world);
  const [watcher, client] = [await watching(second), await first.connect({ ...DEVICE, will: WILL })];
  const restore = first.process.intercept(/mqtt-sessions/, () => Promise.reject(timeout()), Infinity);
  client.cut();
  await time.sleep(30_000);
  restore();
  expect(await watcher.payloads(20_000)).toEqual(["offline"]);
});

scenario(
  "a stopping server stores what it has read, says why it closes, and saves its sessions",
  async (world, time) => {
    const [first, second] = await twoServers(world);
    const client = await first.connect(DEVICE);
    await client.subscribe("a");
    await (await second.connect()).publish("a", "acknowledged");
    await client.drain(1000);
    first.process.intercept(LANE_PUT, async (proceed) => (await time.sleep(1000), proceed()));
    client.send({ cmd: "publish", topic: "b", payload: "last", qos: 1, messageId: 1 });
    await time.sleep(10);
    await first.services.stop();
    expect((await client.rest()).map(({ cmd, reasonCode }) => [cmd, reasonCode])).toEqual([
      ["puback", 0],
      ["disconnect", 0x8b],
    ]);
    expect(await (await second.connect(DEVICE)).payloads()).toEqual([]);
  },
);

scenario(
  "sessions are listed in pages, and deleting one closes its connection without its will",
  async (world, time) => {
    const server = await mqttServer(world);
    const admin = new SessionAdmin(world.process());
    const ids = upTo(40).map((index) => `dev/ä ${index}`);
    const [client] = await Promise.all(ids.map((clientId) => server.connect({ clientId, expiry: 60, will: WILL })));
    await client.subscribe("$share/g/a");
    const listed = [];
    for (let page = {}; listed.length === 0 || page.next; listed.push(...page.sessions))
      page = await admin.list(7, page.next);
    expect(listed.map(({ clientId }) => clientId).sort()).toEqual(ids.toSorted());
    expect(await admin.describe(ids[0])).toMatchObject({
      connected: true,
      hasWill: true,
      subscriptions: [{ filter: "$share/g/a", qos: 1 }],
    });

    await admin.delete(ids[0], { grants: EVERYTHING, arrivalMs: time.nowMs() });
    expect(await client.rest()).toMatchObject([{ cmd: "disconnect", reasonCode: 0x8e }]);
    expect((await failureOf(admin.describe(ids[0]))).code).toBe("not_found");
    await time.sleep(1000);
    expect([
      await readValues(server.process, "mqtt"),
      world.items(/^(mqtt-shares|queues)$/).map(({ name }) => name),
    ]).toEqual([[], []]);
  },
);

scenario("a damaged session is reported, and stops only a client that wants to resume it", async (world) => {
  const server = await mqttServer(world);
  await (await server.connect(DEVICE)).disconnect();
  world.items(/^mqtt-sessions/)[0].value[30] ^= 1;
  expect((await new SessionAdmin(world.process()).list(10)).damaged).toEqual(["device"]);
  expect((await server.connect(DEVICE)).connack.properties.reasonString).toMatch(/is damaged/);
  expect((await server.connect({ ...DEVICE, clean: true })).connack.reasonCode).toBe(0);
});

scenario(
  "below its format level, MQTT says which command to run",
  async (world) => {
    const { connack } = await (await mqttServer(world)).connect();
    expect([connack.reasonCode, connack.properties.reasonString]).toEqual([
      0x88,
      expect.stringContaining("bucketlog upgrade"),
    ]);
    expect(world.items(/^mqtt-/)).toEqual([]);
  },
  { level: 8 },
);
