import { expect } from "vitest";
import { binary, boolean, composite, map, NULL, string, symbol, symbols, ubyte, uint } from "../../src/amqp/types.ts";
import { CLUSTER_ADMIN, parsePermission } from "../../src/auth/permissions.ts";
import { upTo } from "../../src/base/collections.ts";
import { StorageError } from "../../src/storage/storage-error.ts";
import { amqpServer, data, encoded, frame } from "../support/amqp.js";
import { readValues, scenario, timeout } from "../support/world.js";

const LANE_PUT = /^metadata\.put .*-0 /;
const ACCEPTED = ["accepted"];
const rejected = (condition, cause) => ["rejected", ["error", condition, expect.stringMatching(cause)]];

scenario("a message is accepted only once it is committed, and credit keeps coming", async (world, time) => {
  const server = await amqpServer(world);
  const [client, link] = await server.link("sender");
  server.process.intercept(LANE_PUT, async (proceed) => (await time.sleep(2000), proceed()));
  client.send(link, ["slow"]);
  expect(await client.next(1900)).toBeUndefined();
  expect(await client.outcomes()).toEqual([ACCEPTED]);
  const values = upTo(4500).map(String);
  for (let start = 0; start < values.length; start += 1500) {
    client.send(link, values.slice(start, start + 1500));
    expect(await client.outcomes()).toHaveLength(1500);
  }
  expect(await readValues(world.process(), "jobs")).toEqual(["slow", ...values]);
});

scenario("a refused message between accepted ones is reported as rejected, with its cause", async (world) => {
  const server = await amqpServer(world, { topic: { config: { "max.message.bytes": "500" } } });
  const [client, link] = await server.link("sender");
  const reserved = encoded(
    { descriptor: "application-properties", ...map([[string("bucketlog-priority"), string("9")]]) },
    data(""),
  );
  client.send(link, ["a", "x".repeat(600), "b", "c", Buffer.from("not a message"), reserved, "d"]);
  expect(await client.outcomes()).toEqual([
    ACCEPTED,
    rejected("amqp:link:message-size-exceeded", /max.message.bytes is 500/),
    ACCEPTED,
    ACCEPTED,
    rejected("amqp:decode-error", /malformed/),
    rejected("amqp:invalid-field", /"bucketlog-priority" is reserved/),
    ACCEPTED,
  ]);
  expect(await readValues(server.process, "jobs")).toEqual(["a", "b", "c", "d"]);

  client.send(link, ["x".repeat(600)], { isSettled: true });
  expect(await client.rest()).toMatchObject([
    { name: "detach", fields: [0, true, ["error", "amqp:link:message-size-exceeded", expect.any(String)]] },
  ]);
});

scenario("a write that has failed is rejected, and one that is in doubt is left unsettled", async (world) => {
  const server = await amqpServer(world);
  const [client, link] = await server.link("sender");
  server.process.intercept(LANE_PUT, () => Promise.reject(new StorageError("rejected", "The disk is full.")));
  client.send(link, ["refused"]);
  expect(await client.outcomes()).toEqual([rejected("amqp:internal-error", /disk is full/)]);

  server.process.intercept(LANE_PUT, async (proceed) => {
    await proceed();
    server.process.intercept(/^metadata/, () => Promise.reject(timeout()), Infinity);
    throw timeout();
  });
  client.send(link, ["in doubt"]);
  expect((await client.rest(60_000)).map(({ name }) => name)).toEqual(["detach"]);
  expect(await readValues(world.process(), "jobs")).toEqual(["in doubt"]);
});

scenario(
  "a message may come in several frames or be aborted, and one beyond the limit closes its link",
  async (world) => {
    const server = await amqpServer(world, { maxMessageBytes: 2000 });
    const [client, link] = await server.link("sender");
    const part = (id, payload, { more = false, aborted = false }) =>
      frame(
        "transfer",
        [
          uint(link.handle),
          id === undefined ? NULL : uint(id),
          binary(Buffer.of(1)),
          uint(0),
          NULL,
          boolean(more),
          NULL,
          NULL,
          NULL,
          boolean(aborted),
        ],
        payload,
      );
    const message = encoded(data("x".repeat(1000)));
    client.write(part(0, message.subarray(0, 5), { more: true }), part(undefined, Buffer.alloc(0), { aborted: true }));
    client.write(part(1, message.subarray(0, 5), { more: true }), part(undefined, message.subarray(5), {}));
    expect(await client.outcomes()).toEqual([ACCEPTED]);
    client.write(...[2, 2, 2].map((id) => part(id, message, { more: true })));
    expect((await client.rest()).map(({ name, fields }) => [name, fields[2][1]])).toEqual([
      ["detach", "amqp:link:message-size-exceeded"],
    ]);
    expect([await readValues(server.process, "jobs"), server.services.connections.budget.incompleteBytes]).toEqual([
      ["x".repeat(1000)],
      0,
    ]);
  },
);

scenario("what is not supported is refused by name, and the connection goes on", async (world) => {
  const client = await (await amqpServer(world)).connect();
  const source = (fields) => ({
    terminus: composite("source", Object.assign(Array(11).fill(NULL), { 0: string("jobs") }, fields)),
  });
  const cases = [
    [
      "sender",
      "",
      { terminus: composite("coordinator", [symbols(["amqp:local-transactions"])]) },
      "not-implemented",
      /^Transactions/,
    ],
    ["sender", "", { terminus: composite("target") }, "not-implemented", /^Senders without an address/],
    ["sender", "/queues/jobs", {}, "not-allowed", /Send to its topic/],
    ["sender", "/exchanges/a/b", {}, "not-found", /is not an address/],
    ["sender", "/topics/missing", {}, "not-found", /no topic "missing"/],
    ["sender", "two words", {}, "invalid-field", /not a topic name/],
    ["receiver", "/queues/missing", {}, "not-found", /no queue "missing"/],
    ["receiver", "/topics/jobs", {}, "not-implemented", /^Subscriptions to topics/],
    ["receiver", "", source({ 10: symbol("topic") }), "not-implemented", /^Subscriptions to topics/],
    ["receiver", "", source({ 7: map([[symbol("jms-selector"), string("a = 1")]]) }), "not-implemented", /^Selectors/],
    ["receiver", "", source({ 6: symbol("copy") }), "not-implemented", /^Queue browsers/],
    ["receiver", "", source({ 0: NULL, 4: boolean(true) }), "not-implemented", /^Temporary queues/],
  ];
  for (const [role, address, options, condition, cause] of cases)
    expect((await client.attach(role, address, options)).error).toEqual([
      `amqp:${condition}`,
      expect.stringMatching(cause),
    ]);
  for (const [role, address] of [
    ["sender", "/topics/jobs"],
    ["sender", "jobs"],
    ["receiver", "/queues/jobs"],
    ["receiver", "jobs"],
  ])
    expect((await client.attach(role, address)).error).toBeUndefined();
});

scenario("priority, time to live and each client's delivery time are the queue's own", async (world, time) => {
  const server = await amqpServer(world);
  const [[sender, out], [receiver, link]] = [await server.link("sender"), await server.link("receiver")];
  const header = (priority, ttlMs) =>
    composite("header", [NULL, priority === undefined ? NULL : ubyte(priority), ttlMs && uint(ttlMs)]);
  const annotated = (name, type, value) => ({
    descriptor: "message-annotations",
    ...map([[symbol(name), { type, value: BigInt(value) }]]),
  });
  const nowMs = time.nowMs();
  sender.send(out, [
    encoded(header(3), data("low")),
    encoded(data("default")),
    encoded(header(200), data("highest")),
    encoded(header(9, 1000), data("expires")),
    encoded(
      composite("properties", [...Array(8).fill(NULL), { type: "timestamp", value: BigInt(nowMs + 1000) }]),
      data("expires at a time"),
    ),
    encoded(annotated("x-opt-delivery-time", "long", nowMs + 20_000), data("JMS")),
    encoded(annotated("x-opt-scheduled-enqueue-time", "timestamp", nowMs + 21_000), data("Azure")),
    encoded(annotated("x-opt-delivery-delay", "long", 22_000), data("Artemis")),
  ]);
  await sender.outcomes(5000);
  receiver.flow(link, 10);
  expect((await receiver.messages()).map(({ text, priority }) => [text, priority])).toEqual([
    ["highest", 200],
    ["default", 4],
    ["low", 3],
  ]);
  expect(await receiver.messages(nowMs + 19_900 - time.nowMs())).toEqual([]);
  expect((await receiver.messages()).map(({ text }) => text)).toEqual(["JMS", "Azure", "Artemis"]);
  expect((await server.counts()).expired).toBe(2);
});

scenario(
  "links need their permissions, and lose them within five seconds, as a connection does its key",
  async (world) => {
    const server = await amqpServer(world);
    const { keys } = world.process();
    await keys.create({ name: "admin", permissions: [CLUSTER_ADMIN] });
    await world.runtime.sleep(5000);
    const { id, key: password } = await keys.create({
      name: "k",
      permissions: ["write:topic:jobs", "read:queue:jobs"].map(parsePermission),
    });
    expect((await server.connect({ password: "x".repeat(40) })).last).toMatchObject({
      name: "sasl-outcome",
      fields: [1],
    });
    expect((await server.connect()).last.fields[0]).toEqual([
      "error",
      "amqp:unauthorized-access",
      expect.stringMatching(/needs an API key/),
    ]);

    const client = await server.connect({ password });
    expect((await client.attach("sender", "other")).error[0]).toBe("amqp:unauthorized-access");
    expect((await client.attach("receiver", "jobs")).error[1]).toMatch(/no read permission on topic "jobs"/);
    expect((await client.attach("sender", "jobs")).error).toBeUndefined();
    await client.rest(20_000);
    await keys.editPermissions(id, () => [parsePermission("read:queue:jobs")], world.runtime.nowMs());
    expect((await client.next(5000)).fields[2]).toEqual([
      "error",
      "amqp:unauthorized-access",
      expect.stringMatching(/no write permission/),
    ]);
    await keys.revoke(id);
    expect((await client.next(5000)).fields[0]).toEqual([
      "error",
      "amqp:unauthorized-access",
      expect.stringMatching(/revoked/),
    ]);
  },
);
