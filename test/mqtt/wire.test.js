import fc from "fast-check";
import mqttPacket from "mqtt-packet";
import { expect, test } from "vitest";
import { filterCovers, problemWithFilter } from "../../src/base/mqtt-names.ts";
import { Routes, splitRoutes } from "../../src/pubsub/routes.ts";
import { TopicTree } from "../../src/pubsub/topic-tree.ts";
import { InputBudget } from "../../src/sockets/input-budget.ts";
import { byLength } from "../support/length.js";
import { mqttServer } from "../support/mqtt.js";
import { damaged } from "../support/damage-bytes.js";
import { readValues, scenario } from "../support/world.js";

const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");
const encode = (packet, protocolVersion = 5) => mqttPacket.generate(packet, { protocolVersion });

const BAD_PACKETS = [
  ["30 ff ff ff 7f", 0x95, /announces 268435460 bytes/],
  ["30 ff ff ff ff 01", 0x81, /four bytes/],
  ["30 05 0002 c328 00", 0x81, /not UTF-8/],
  ["30 05 0002 6100 00", 0x81, /control character/],
  ["30 04 0001 23 00", 0x90, /wildcards/],
  ["30 03 0000 00", 0x90, /empty/],
  ["32 06 0001 61 0000 00", 0x82, /must not be 0/],
  ["36 06 0001 61 0001 00", 0x81, /QoS 3/],
  ["30 07 0001 61 03 230041", 0x94, /from 1 to 64/],
  ["30 06 0001 61 02 0b01", 0x81, /property 11/],
  ["30 08 0001 61 04 0100 0100", 0x82, /twice/],
  ["30 03 0009 61", 0x81, /too soon/],
  ["80 07 0001 00 0001 61 00", 0x81, /flags/],
  ["82 03 0001 00", 0x82, /from 1 to 1000/],
  ["c0 01 00", 0x81, /longer/],
  ["20 02 0000", 0x82, /type 2/],
  [encode({ cmd: "connect", protocolVersion: 5, clientId: "a" }).toString("hex"), 0x82, /twice/],
];

scenario(
  "a malformed or oversized packet closes its own connection with the cause, after those before it",
  async (world) => {
    const server = await mqttServer(world);
    const bystander = await server.connect();
    for (const [bytes, reasonCode, cause] of BAD_PACKETS) {
      const client = await server.connect();
      client.send({ cmd: "publish", topic: "ok", payload: "good", qos: 1, messageId: 1 }, hex(bytes));
      expect(await client.rest(), bytes).toMatchObject([
        { cmd: "puback" },
        { cmd: "disconnect", reasonCode, properties: { reasonString: expect.stringMatching(cause) } },
      ]);
      expect(client.isClosed).toBe(true);
    }
    await bystander.publish("ok", "good");
    expect(await readValues(server.process, "mqtt")).toEqual(Array(BAD_PACKETS.length + 1).fill("good"));
  },
);

scenario("a connection must begin with a small CONNECT of a known version, and soon", async (world, time) => {
  const server = await mqttServer(world);
  const cases = [
    [hex("c0 00"), [], /must be CONNECT/],
    [hex("16 03 01 02 00"), [], /TLS handshake/],
    [hex("10 ff ff 07"), [], /limit is 98304/],
    [
      encode({ cmd: "connect", protocolId: "MQIsdp", protocolVersion: 3, clientId: "a" }, 3),
      [1],
      /Use MQTT 3.1.1 or 5/,
    ],
    [hex("10 0c 0004 4d515454 04 00 0000 0000"), [2], /needs a client id/],
    [encode({ cmd: "connect", protocolVersion: 4, clientId: "é".repeat(129) }, 4), [2], /256 bytes/],
    [hex("10"), [], /no whole packet for 30 s/],
  ];
  for (const [bytes, returnCodes, cause] of cases) {
    const client = server.open(4);
    client.send(bytes);
    expect((await client.rest(31_000)).map(({ returnCode }) => returnCode)).toEqual(returnCodes);
    expect([client.isClosed, world.warnings.at(-1)]).toEqual([true, expect.stringMatching(cause)]);
    await time.sleep(300);
  }
});

scenario("packets may come a byte at a time, or all at once behind CONNECT", async (world, time) => {
  const server = await mqttServer(world);
  const packets = [
    { cmd: "connect", protocolVersion: 5, clientId: "a" },
    { cmd: "publish", topic: "a", payload: "x".repeat(200), qos: 0 },
    { cmd: "pingreq" },
    { cmd: "disconnect" },
  ];
  const bytes = Buffer.concat(packets.map((packet) => encode(packet)));
  for (const size of [1, 3, 100, bytes.length]) {
    const client = server.open();
    for (let start = 0; start < bytes.length; start += size) client.send(bytes.subarray(start, start + size));
    expect((await client.rest()).map(({ cmd }) => cmd)).toEqual(["connack", "pingresp"]);
  }
  await time.sleep(100);
  expect(await readValues(server.process, "mqtt")).toEqual(Array(4).fill("x".repeat(200)));
});

scenario("a publisher is not read while its earlier messages wait for storage", async (world, time) => {
  const server = await mqttServer(world);
  const client = await server.connect({ keepalive: 1 });
  await client.publish("a", "creates the topic");
  const restore = server.process.intercept(
    /^objects\.put/,
    async (proceed) => (await time.sleep(5000), proceed()),
    Infinity,
  );
  for (let count = 0; count < 100; count++)
    client.send({ cmd: "publish", topic: "a", payload: Buffer.alloc(50_000), qos: 0 });
  await time.sleep(4000);
  expect(server.services.connections.budget.waitingBytes).toBeLessThan(1_200_000);
  restore();
  await time.sleep(2000);
  expect(await readValues(server.process, "mqtt")).toHaveLength(101);
});

test("beyond the budget for incomplete frames, those that have taken longest are given up", () => {
  const budget = new InputBudget({ waitingBytes: 0, incompleteBytes: 100 });
  const evicted = [];
  const [first, second, third] = [1, 2, 3].map((number) => ({ evict: () => evicted.push(number) }));
  for (const [holder, sizeBytes] of [
    [first, 10],
    [second, 40],
    [first, 50],
    [third, 30],
    [third, 60],
  ])
    budget.setIncomplete(holder, sizeBytes);
  expect(evicted).toEqual([1]);
});

for (const version of [4, 5])
  scenario(
    `fuzzing at level ${version}: damaged conversations end cleanly, and leave nothing held`,
    async (world, time) => {
      const server = await mqttServer(world);
      const watcher = await server.connect();
      await watcher.subscribe("#", { qos: 0 });
      const properties = {
        contentType: "a",
        responseTopic: "r",
        correlationData: Buffer.of(1),
        messageExpiryInterval: 9,
        userProperties: { a: "b" },
      };
      const conversation = [
        {
          cmd: "connect",
          protocolVersion: version,
          clientId: "c",
          clean: false,
          keepalive: 1,
          will: { topic: "w", payload: "x", qos: 1, properties },
          username: "u",
          password: "p",
          properties: { sessionExpiryInterval: 5, receiveMaximum: 3 },
        },
        {
          cmd: "subscribe",
          messageId: 1,
          subscriptions: [
            { topic: "a/+", qos: 2 },
            { topic: "$share/g/#", qos: 1 },
          ],
          properties: { subscriptionIdentifier: 1 },
        },
        ...[0, 1, 2].map((qos) => ({
          cmd: "publish",
          topic: "a/b",
          payload: "p",
          qos,
          retain: qos === 1,
          messageId: 2 + qos,
          properties: { topicAlias: 1, ...properties },
        })),
        ...["pubrel", "puback", "pubrec", "pubcomp"].map((cmd) => ({ cmd, messageId: cmd === "pubrel" ? 4 : 1 })),
        { cmd: "unsubscribe", messageId: 5, unsubscriptions: ["a/+", "$share/g/#"] },
        { cmd: "pingreq" },
      ].map((packet) => encode(packet, version));

      let connected = 0;
      for (let run = 0; run < byLength({ short: 120, long: 10_000 }); run++) {
        const client = server.open(version);
        for (const piece of damaged(conversation, time.random)) client.send(piece);
        connected += (await client.rest(200)).length > 1;
        client.cut();
      }
      await time.sleep(10_000);
      expect(connected).toBeGreaterThan(40);
      expect(
        world.warnings.filter((warning) => !/^(Closed the MQTT|Refused a subscription|More MQTT)/.test(warning)),
      ).toEqual([]);
      const { connections } = server.services;
      expect([
        connections.size,
        connections.budget.waitingBytes,
        connections.budget.incompleteBytes,
        watcher.isClosed,
      ]).toEqual([1, 0, 0, false]);
      expect(server.process.answerBudget.heldBytes).toBe(0);
    },
  );

const level = fc.constantFrom("a", "b", "", "$s");
const name = fc.array(level, { minLength: 1, maxLength: 4 }).map((levels) => levels.join("/"));
const filter = fc
  .array(fc.oneof(level, fc.constantFrom("+", "#")), { minLength: 1, maxLength: 4 })
  .map((levels) => levels.join("/"))
  .filter((text) => problemWithFilter(text) === undefined);
const matches = (one, text) =>
  new RegExp(
    `^${one[0] === "$" ? "" : "(?!\\$)"}${one.replaceAll("$", "\\$").replaceAll("+", "[^/]*").replace("/#", "(/.*)?").replace("#", ".*")}$`,
  ).test(text);

test("the trees and permissions match names as a regular expression of the filter does", () => {
  fc.assert(
    fc.property(fc.uniqueArray(filter, { minLength: 2 }), fc.uniqueArray(name, { minLength: 1 }), (filters, names) => {
      const [byFilter, byName] = [filters, names].map((paths) =>
        paths.reduce((tree, path) => (tree.set(path, path), tree), new TopicTree()),
      );
      for (const one of names) {
        expect(byFilter.filtersMatching(one).sort()).toEqual(filters.filter((other) => matches(other, one)).sort());
        expect(filterCovers(filters[0], one)).toBe(matches(filters[0], one));
        if (filterCovers(filters[0], filters[1]) && matches(filters[1], one))
          expect(matches(filters[0], one)).toBe(true);
      }
      expect(byName.namesMatching(filters[0], 1000).sort()).toEqual(
        names.filter((one) => matches(filters[0], one)).sort(),
      );
      for (const one of names) byName.delete(one);
      expect(byName.levels).toBe(0);
    }),
    { numRuns: 300 },
  );
});

test("routes are read as people type them, and a mistake is named", () => {
  const routes = new Routes(splitRoutes(" a,b/# = first, x=y/+=second,"));
  expect([routes.topics, ["a,b", "x=y/1", "z"].map((one) => routes.topicOf(one))]).toEqual([
    ["first", "second", "mqtt"],
    ["first", "second", "mqtt"],
  ]);
  const mistakes = {
    "a/#": /FILTER=TOPIC/,
    "a/#/b=t": /must be the last/,
    "a=b/c": /not a topic name/,
    "a=mqtt-retained": /retained messages alone/,
    "#=t,a=u": /never be used/,
  };
  for (const [text, cause] of Object.entries(mistakes)) expect(() => new Routes(splitRoutes(text))).toThrow(cause);
});
