import { expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { CLUSTER_ADMIN, parsePermission, problemWith } from "../../src/auth/permissions.ts";
import { createApp } from "../../src/http/app.ts";
import { apiOver } from "../support/api.js";
import { newIssuer, trusting } from "../support/issuer.js";
import { mqttServer } from "../support/mqtt.js";
import { realTime } from "../support/real-time.js";
import { record, registryOf } from "../support/schemas.js";
import { produce, readValues, scenario, World } from "../support/world.js";

async function withKeys(world, options) {
  const server = await mqttServer(world, options);
  const operator = world.process({ autoCreateTopics: true });
  const admin = await operator.keys.create({ name: "admin", permissions: [CLUSTER_ADMIN] });
  const keyWith = (permissions, more) =>
    operator.keys.create({ name: "k", permissions: permissions.map(parsePermission), ...more });
  return { server, operator, admin, keyWith };
}

scenario("a key is the password, and a missing or wrong one is refused in each version's own way", async (world) => {
  const { server, admin } = await withKeys(world);
  const codeFor = async (fields) => {
    const { connack } = await server.connect(fields);
    return connack.reasonCode ?? connack.returnCode;
  };
  const attempts = [{}, { password: "x".repeat(40) }, { password: admin.key }, { username: admin.key }];
  for (const [version, codes] of [
    [4, [5, 4, 0, 0]],
    [5, [0x87, 0x86, 0, 0]],
  ])
    expect(await Promise.all(attempts.map((fields) => codeFor({ version, ...fields })))).toEqual(codes);
  expect(world.warnings.join()).not.toContain("xxxx");
});

scenario("a device's key can be limited to topic filters", async (world) => {
  const { server, operator, admin, keyWith } = await withKeys(world);
  const { key: password } = await keyWith(["write:mqtt:devices/42/up/#", "read:mqtt:devices/42/down/+"]);
  const device = await server.connect({ password });
  expect((await device.publish("devices/42/up", "mine")).reasonCode).toBe(0);
  expect(await device.publish("devices/43/up", "theirs", { retain: true })).toMatchObject({
    reasonCode: 0x87,
    properties: { reasonString: expect.stringContaining('"devices/43/up"') },
  });
  expect(await readValues(operator, "mqtt")).toEqual(["mine"]);
  const filters = ["#", "devices/+/down/x", "devices/42/down/#", "$share/g/devices/42/down/x", "devices/42/down/+"];
  const codes = [];
  for (const filter of filters) codes.push(await device.subscribe(filter));
  expect(codes).toEqual([0x87, 0x87, 0x87, 0x87, 1]);
  await (await server.connect({ password: admin.key })).publish("devices/42/down/x", "for it");
  expect(await device.payloads()).toEqual(["for it"]);
  expect((await server.connect({ password, will: { topic: "devices/43/up", payload: "x" } })).connack.reasonCode).toBe(
    0x87,
  );
});

scenario(
  "a permission on a topic covers what is routed there, retained messages too, and nothing else",
  async (world) => {
    const { server, admin, keyWith } = await withKeys(world, { routes: ["sensors/#=readings"] });
    const publisher = await server.connect({ password: admin.key });
    for (const name of ["sensors/1", "secret"]) await publisher.publish(name, `retained ${name}`, { retain: true });
    const reader = await server.connect({ password: (await keyWith(["read:topic:readings"])).key });
    await reader.subscribe("#");
    for (const name of ["sensors/1", "secret"]) await publisher.publish(name, name);
    expect(await reader.payloads()).toEqual(["retained sensors/1", "sensors/1"]);
    expect((await reader.publish("sensors/1", "x")).reasonCode).toBe(0x87);
  },
);

scenario("a session belongs to its key for as long as that works", async (world, time) => {
  const { server, operator, keyWith } = await withKeys(world);
  const [own, other] = [await keyWith(["read:mqtt:#"]), await keyWith(["read:mqtt:#"])];
  const client = await server.connect({ clientId: "d", password: own.key, expiry: 600 });
  const intruder = await server.connect({ clientId: "d", password: other.key });
  expect([intruder.connack.reasonCode, await client.rest(), client.isClosed]).toEqual([0x87, [], false]);
  await operator.keys.revoke(own.id);
  await time.sleep(10_000);
  expect((await server.connect({ clientId: "d", password: other.key, expiry: 600 })).connack.sessionPresent).toBe(true);
});

const ENDINGS = {
  revoked: ({ keys }, { id }) => keys.revoke(id),
  rotated: ({ keys }, { id }) => keys.rotate(id, 0),
  expired: () => undefined,
};
for (const [reason, end] of Object.entries(ENDINGS))
  scenario(
    `an idle connection whose key is ${reason} is closed, and its will is not published`,
    async (world, time) => {
      const { server, operator, keyWith } = await withKeys(world);
      const key = await keyWith(["write:mqtt:a"], reason === "expired" ? { expiresAt: time.nowMs() + 60_000 } : {});
      const client = await server.connect({ password: key.key, will: { topic: "a", payload: "will" } });
      await time.sleep(60_000);
      await end(operator, key);
      expect(await client.next(5000)).toMatchObject({
        cmd: "disconnect",
        reasonCode: 0x87,
        properties: { reasonString: expect.stringContaining(reason) },
      });
      await time.sleep(5000);
      expect(await readValues(operator, "mqtt")).toEqual([]);
    },
  );

scenario(
  "a change takes effect within five seconds, even on a connection that logged in from the cache just after it",
  async (world, time) => {
    const { server, operator, keyWith } = await withKeys(world);
    const [{ id, key: password }, bystander] = [await keyWith(["read:mqtt:#"]), await keyWith(["read:mqtt:#"])];
    await server.connect({ password: bystander.key });
    await time.sleep(20_000);
    await server.process.keys.authenticate(password);
    await operator.keys.editPermissions(id, () => [parsePermission("read:mqtt:b")], time.nowMs());
    await time.sleep(3000);
    const client = await server.connect({ password });
    await client.subscribe("#");
    await time.sleep(2000);
    await produce(
      operator,
      "mqtt",
      ["a", "b"].map((key) => ({ key, value: key })),
    );
    expect(await client.payloads()).toEqual(["b"]);
  },
);

scenario("connections without a key are closed once the cluster has one", async (world) => {
  const client = await (await mqttServer(world)).connect({ password: "ignored" });
  await world.process().keys.create({ name: "admin", permissions: [CLUSTER_ADMIN] });
  expect(await client.next(8000)).toMatchObject({ cmd: "disconnect", reasonCode: 0x87 });
});

scenario("idle connections' keys are not read, until one of them changes", async (world, time) => {
  const { server, operator, keyWith } = await withKeys(world);
  const keys = await Promise.all(upTo(30).map(() => keyWith(["read:mqtt:#"])));
  const clients = await Promise.all(keys.map(({ key }) => server.connect({ password: key })));
  await time.sleep(20_000);
  const before = server.process.count(/ keys /);
  await time.sleep(120_000);
  expect(server.process.count(/ keys /)).toBe(before);
  await operator.keys.revoke(keys[0].id);
  await time.sleep(20_000);
  expect(clients.map(({ isClosed }) => isClosed)).toEqual(keys.map((_, index) => index === 0));
  expect(server.process.count(/ keys /) - before).toBeLessThan(10);
});

test("a token logs in, and its connection is closed when it expires", async () => {
  const [issuer, time] = [await newIssuer(), realTime()];
  const server = await mqttServer(new World(time), { processOptions: trusting(issuer) });
  const { roles, keys } = server.process;
  await keys.create({ name: "admin", permissions: [CLUSTER_ADMIN] });
  await roles.grant("jwt:pump", "manual", [parsePermission("write:mqtt:a")]);
  const client = await server.connect({ password: await issuer.sign("pump") });
  expect((await client.publish("a", "x")).reasonCode).toBe(0);
  await roles.withdraw("jwt:pump", "manual");
  expect((await client.publish("a", "x")).reasonCode).toBe(0x87);
  time.skip(3_700_000);
  expect(await client.publish("a", "x")).toMatchObject({
    cmd: "disconnect",
    properties: { reasonString: expect.stringContaining("expired") },
  });
  await server.services.stop();
});

test("a topic's schema validation applies to messages and to wills", async () => {
  const server = await mqttServer(new World(realTime()));
  const registry = registryOf(apiOver(createApp(server.process).request));
  await registry.offer("mqtt-value", record("Empty"));
  await server.process.topics.create({ name: "mqtt", config: { "schema.validation": "full" } });
  const client = await server.connect();
  expect((await client.publish("a", Buffer.of(0, 0, 0, 0, 1))).reasonCode).toBe(0);
  expect(await client.publish("a", "plain", { retain: true })).toMatchObject({
    reasonCode: 0x99,
    properties: { reasonString: expect.stringMatching(/^message\.value: /) },
  });
  expect((await server.connect({ will: { topic: "a", payload: "plain" } })).connack.reasonCode).toBe(0x99);
  expect([
    (await readValues(server.process, "mqtt")).length,
    await server.process.topics.find("mqtt-retained"),
  ]).toEqual([1, undefined]);
  expect((await client.publish("a", "", { retain: true })).reasonCode, "clearing a retained message").toBe(0);
  await server.services.stop();
});

test("a permission on an MQTT filter must name one", () => {
  for (const name of ["a/#/b", "a+", "", "x".repeat(256)])
    expect(problemWith({ access: "read", resource: "mqtt", name })).toMatch(/MQTT topic filter/);
  expect(problemWith(parsePermission("write:mqtt:a b/+/*:é/#"))).toBeUndefined();
});
