import { describe, expect } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { headersOf, mqttServer } from "../support/mqtt.js";
import { produce, readAll, readValues, scenario, timeout } from "../support/world.js";

const header = (key, value) => ({ key: Buffer.from(key), value: value === null ? null : Buffer.from(value) });

describe.each([4, 5])("protocol level %i", (version) => {
  scenario("a message is delivered at the lower of its own QoS and the subscription's", async (world) => {
    const server = await mqttServer(world);
    const subscribers = await Promise.all([0, 1, 2].map(() => server.connect({ version })));
    for (const [qos, client] of subscribers.entries()) expect(await client.subscribe("a/+", { qos })).toBe(qos);
    const publisher = await server.connect({ version });
    for (const qos of [0, 1, 2]) await publisher.publish("a/b", `at ${qos}`, { qos });
    await publisher.publish("a/b/c", "matches nothing");
    for (const [granted, client] of subscribers.entries()) {
      const got = (await client.drain()).map(({ topic, payload, qos }) => [topic, `${payload}`, qos]);
      expect(got).toEqual([0, 1, 2].map((qos) => ["a/b", `at ${qos}`, Math.min(qos, granted)]));
    }
  });

  scenario("PUBACK waits for the commit, and a failure closes the connection without one", async (world, time) => {
    const server = await mqttServer(world);
    const client = await server.connect({ version });
    await client.publish("a", "first");
    server.process.intercept(/^metadata\.put .*-0 /, async (proceed) => (await time.sleep(2000), proceed()));
    client.send({ cmd: "publish", topic: "a", payload: "slow", qos: 1, messageId: 7 });
    expect(await client.next(1900)).toBeUndefined();
    expect(await client.next()).toMatchObject({ cmd: "puback", messageId: 7 });
    expect(await readValues(world.process(), "mqtt")).toEqual(["first", "slow"]);

    server.process.intercept(/^metadata\./, () => Promise.reject(timeout()), Infinity);
    client.send({ cmd: "publish", topic: "a", payload: "lost", qos: 1, messageId: 8 });
    expect((await client.rest(60_000)).map(({ cmd, reasonCode }) => [cmd, reasonCode])).toEqual(
      version === 5 ? [["disconnect", 0x89]] : [],
    );
    expect(client.isClosed).toBe(true);
  });

  scenario("a refused message is never acknowledged as stored, and harms no other", async (world) => {
    const server = await mqttServer(world);
    await server.process.topics.create({ name: "mqtt", config: { "max.message.bytes": "500" } });
    const [client, other] = [await server.connect({ version }), await server.connect()];
    const packets = ["a", "x".repeat(600), "b"].map((payload, index) => ({
      cmd: "publish",
      topic: "t",
      payload,
      qos: 1,
      messageId: index + 1,
    }));
    client.send(...packets);
    expect(await other.publish("t", "other")).toMatchObject({ reasonCode: 0 });
    const answers = await client.rest();
    expect(answers.map(({ messageId, reasonCode = 0 }) => [messageId, reasonCode])).toEqual(
      version === 5
        ? [
            [1, 0],
            [2, 0x97],
            [3, 0],
          ]
        : [[1, 0]],
    );
    expect(version === 5 ? answers[1].properties.reasonString : world.warnings.join()).toMatch(
      /max.message.bytes is 500/,
    );
    expect(client.isClosed).toBe(version === 4);
    expect((await readValues(server.process, "mqtt")).sort()).toEqual(
      version === 5 ? ["a", "b", "other"] : ["a", "other"],
    );
  });

  scenario("the last retained message of each name goes to later subscribers, on any server", async (world) => {
    const [first, second] = [await mqttServer(world), await mqttServer(world)];
    const publisher = await first.connect({ version });
    for (const [topic, payload] of [
      ["a/1", "old"],
      ["a/1", "new"],
      ["a/2", "gone"],
      ["a/2", ""],
      ["a", "parent"],
      ["$a/1", "hidden"],
    ])
      await publisher.publish(topic, payload, { retain: true });
    const client = await second.connect({ version });
    await client.subscribe("#");
    await publisher.publish("a/3", "live", { retain: true });
    expect((await client.drain()).map(({ payload, retain }) => [`${payload}`, retain])).toEqual([
      ["new", true],
      ["parent", true],
      ["live", false],
    ]);
    const { settings } = await first.process.topics.require("mqtt-retained");
    expect(settings["cleanup.policy"]).toMatchObject({ compact: true, delete: false });
  });
});

scenario(
  "routes choose the topic, and a record from any producer reaches the subscribers of its key",
  async (world) => {
    const server = await mqttServer(world, { routes: ["sensors/#=readings"] });
    const client = await server.connect();
    await client.subscribe("#", { qos: 2 });
    await server.process.topics.create({ name: "readings", partitions: 3 });
    const headers = [header("unit", "°C"), header("lines", "a\nb"), header("empty", null), header("bytes", [0xff])];
    const keys = [
      { key: "other/1", value: "any key", headers },
      { key: "a/#", value: "wildcard" },
      "no key",
      { key: Buffer.of(0xff), value: "binary" },
    ];
    await produce(world.process(), "readings", keys);
    const [message, ...others] = await client.drain();
    expect([message.topic, `${message.payload}`, message.qos, others]).toEqual(["other/1", "any key", 2, []]);
    expect({ ...message.properties.userProperties }).toEqual({ unit: "°C", empty: "" });

    const publisher = await server.connect({ clientId: "pump" });
    await publisher.publish("sensors/7", "routed");
    await publisher.publish("elsewhere", "default");
    expect((await client.payloads()).sort()).toEqual(["default", "routed"]);
    const routed = (
      await Promise.all(upTo(3).map((partition) => readAll(server.process, "readings", partition)))
    ).flat();
    const record = routed.find(({ value }) => `${value}` === "routed");
    expect([`${record.key}`, headersOf(record)]).toEqual([
      "sensors/7",
      [
        ["bucketlog-mqtt-qos", "1"],
        ["bucketlog-mqtt-client-id", "pump"],
      ],
    ]);
    expect(await readValues(server.process, "mqtt")).toEqual(["default"]);
  },
);

scenario("a subscriber follows a topic that gains partitions, and one that is made again", async (world) => {
  const [server, other] = [await mqttServer(world), world.process()];
  await other.topics.create({ name: "mqtt", partitions: 1, lanes: 2 });
  await produce(other, "mqtt", [{ key: "a", value: "before" }]);
  const client = await server.connect();
  await client.subscribe("a");
  await other.topics.change("mqtt", { partitions: 2 });
  await produce(other, "mqtt", [{ key: "a", value: "new partition", partition: 1 }]);
  expect(await client.payloads()).toEqual(["new partition"]);
  await other.topics.delete("mqtt");
  await other.topics.create({ name: "mqtt" });
  await produce(other, "mqtt", [{ key: "a", value: "new topic" }]);
  expect(await client.payloads()).toEqual(["new topic"]);
  expect(world.warnings).toEqual([]);
});

scenario("a subscription gets nothing from before it, though the server has yet to read that", async (world) => {
  const [server, other] = [await mqttServer(world), world.process({ autoCreateTopics: true })];
  await produce(other, "mqtt", [{ key: "x", value: "creates it" }]);
  const client = await server.connect();
  await client.subscribe("a");
  await client.rest(20_000);
  await produce(other, "mqtt", [
    { key: "b", value: "too early" },
    { key: "a", value: "for the first" },
  ]);
  await client.subscribe("b");
  await produce(other, "mqtt", [{ key: "b", value: "in time" }]);
  expect(await client.payloads()).toEqual(["for the first", "in time"]);
});

scenario(
  "properties come back as they were sent, and user properties are headers in their order",
  async (world, time) => {
    const server = await mqttServer(world);
    const properties = {
      payloadFormatIndicator: true,
      messageExpiryInterval: 60,
      contentType: "text/plain",
      responseTopic: "replies/1",
      correlationData: Buffer.of(0, 0xff),
      userProperties: { z: ["1", "2"], a: "" },
    };
    const publisher = await server.connect();
    await publisher.publish("a", "text", { properties, retain: true });
    await publisher.publish("b", "expires", { properties: { messageExpiryInterval: 5 }, retain: true });
    await time.sleep(10_000);
    const client = await server.connect();
    await client.subscribe("+", { properties: { subscriptionIdentifier: 300 } });
    const messages = await client.drain();
    expect(messages.map((message) => message.properties)).toEqual([
      { ...properties, messageExpiryInterval: 50, subscriptionIdentifier: 300 },
    ]);
    expect(headersOf((await readAll(server.process, "mqtt"))[0]).slice(0, 3)).toEqual([
      ["z", "1"],
      ["z", "2"],
      ["a", ""],
    ]);

    const refusalOf = async (payload, own) =>
      (await publisher.publish("a", payload, { properties: own })).properties.reasonString;
    expect(await refusalOf(Buffer.of(0xff), { payloadFormatIndicator: true })).toMatch(/marked as UTF-8/);
    expect(await refusalOf("", { userProperties: { "bucketlog-mqtt-client-id": "somebody else" } })).toMatch(
      /server's to set/,
    );
  },
);

scenario("subscription options: no local, retain as published, retain handling, and overlaps", async (world) => {
  const server = await mqttServer(world);
  const [client, other] = [await server.connect(), await server.connect()];
  await other.publish("r", "retained", { retain: true });
  const retainedWith = async (filter, rh) => (
    await client.subscribe(filter, { rh, nl: true, rap: true }),
    client.payloads()
  );
  expect([
    await retainedWith("r", 1),
    await retainedWith("r", 1),
    await retainedWith("r", 0),
    await retainedWith("r/#", 2),
  ]).toEqual([["retained"], [], ["retained"], []]);
  await client.publish("r", "its own");
  await other.publish("r", "flagged", { retain: true });
  expect((await client.drain()).map(({ payload, retain }) => [`${payload}`, retain])).toEqual([["flagged", true]]);

  await client.subscribe("o/+", { qos: 0, properties: { subscriptionIdentifier: 1 } });
  await client.subscribe("o/#", { qos: 2, properties: { subscriptionIdentifier: 2 } });
  await other.publish("o/1", "once", { qos: 2 });
  expect((await client.drain()).map(({ qos, properties }) => [qos, properties.subscriptionIdentifier.sort()])).toEqual([
    [2, [1, 2]],
  ]);
  expect(
    (await client.ask({ cmd: "unsubscribe", messageId: 9, unsubscriptions: ["o/+", "o/#", "never"] })).granted,
  ).toEqual([0, 0, 0x11]);
  await other.publish("o/1", "too late");
  expect(await client.drain()).toEqual([]);
  for (const filter of ["a/#/b", "a+", "", "$share/g", "$share//a", "$share/+/a"])
    expect(await client.subscribe(filter)).toBe(0x8f);
});

scenario("a topic alias stands for the name that it was last given", async (world) => {
  const server = await mqttServer(world);
  const client = await server.connect();
  expect(client.connack.properties).toMatchObject({
    topicAliasMaximum: 64,
    assignedClientIdentifier: expect.stringMatching(/^auto-/),
  });
  for (const topic of ["a", "", "b", ""]) await client.publish(topic, "x", { properties: { topicAlias: 3 } });
  expect((await readAll(server.process, "mqtt")).map(({ key }) => `${key}`)).toEqual(["a", "a", "b", "b"]);
  expect(await client.publish("", "x", { properties: { topicAlias: 4 } })).toMatchObject({
    cmd: "disconnect",
    reasonCode: 0x82,
  });
});

scenario(
  "a client gets no more than its receive maximum, and nothing larger than its maximum packet size",
  async (world) => {
    const server = await mqttServer(world);
    const client = await server.connect({ properties: { receiveMaximum: 2, maximumPacketSize: 100 } });
    await client.subscribe("a");
    const publisher = await server.connect();
    for (const payload of ["1", "x".repeat(93), "2", "3", "y".repeat(92)]) await publisher.publish("a", payload);
    const first = await client.rest();
    expect(first.map(({ payload }) => `${payload}`)).toEqual(["1", "2"]);
    client.send({ cmd: "puback", messageId: first[1].messageId });
    expect(await client.payloads()).toEqual(["3", "y".repeat(92)]);
  },
);

scenario("many retained messages come in order within the window, and before the live ones", async (world) => {
  const server = await mqttServer(world);
  const publisher = await server.connect();
  const names = upTo(2500).map((index) => `many/${index}`);
  publisher.send(
    ...names.map((topic, index) => ({
      cmd: "publish",
      topic,
      payload: topic,
      qos: 1,
      retain: true,
      messageId: index + 1,
    })),
  );
  expect(await publisher.rest()).toHaveLength(names.length);
  const client = await server.connect({ clientId: "c", expiry: 100 });
  await client.subscribe("many/#");
  await publisher.publish("many/0", "live");
  const unacknowledged = await client.rest();
  expect(unacknowledged).toHaveLength(128);
  await client.disconnect();
  expect(await (await (await mqttServer(world)).connect({ clientId: "c", expiry: 100 })).payloads()).toEqual([
    ...names,
    "live",
  ]);
});

scenario(
  "new names are refused at the limit of retained ones, and old ones can still be replaced and cleared",
  async (world, time) => {
    const client = await (await mqttServer(world, { tuning: { maxLevels: 2 } })).connect();
    const retain = async (topic, payload) => (
      await time.sleep(6000),
      (await client.publish(topic, payload, { retain: true })).reasonCode
    );
    expect([await retain("a", "1"), await retain("b", "1"), await retain("c", "1"), await retain("a", "2")]).toEqual([
      0, 0, 0x97, 0,
    ]);
    expect([await retain("a", ""), await retain("c", "1")]).toEqual([0, 0]);
  },
);

scenario(
  "a connection that is silent for one and a half times its keep-alive is closed, and pings use no storage",
  async (world, time) => {
    const server = await mqttServer(world);
    const [client, endless] = [await server.connect({ keepalive: 10 }), await server.connect()];
    const before = server.process.calls.length;
    for (let count = 0; count < 120; count++) await Promise.all([client.ask({ cmd: "pingreq" }), time.sleep(100)]);
    // In those twelve seconds the server reads its takeover notices twice a second, and now and then checks for a first key.
    const calls = server.process.calls.slice(before);
    expect(calls.filter((call) => !/^metadata\.range (mqtt-takeovers|keys) /.test(call))).toEqual([]);
    expect(calls.length).toBeLessThan(30);
    expect(await client.next(14_800)).toBeUndefined();
    expect(await client.next(1000)).toMatchObject({ cmd: "disconnect", reasonCode: 0x8d });
    expect(await endless.ask({ cmd: "pingreq" })).toMatchObject({ cmd: "pingresp" });
  },
);

scenario("a server's own freeze is not taken for its clients' silence", async (world, time) => {
  const server = await mqttServer(world);
  const client = await server.connect({ keepalive: 2 });
  server.freeze();
  client.send({ cmd: "pingreq" });
  await time.sleep(60_000);
  server.thaw();
  expect((await client.rest(1000)).map(({ cmd }) => cmd)).toEqual(["pingresp"]);
});
