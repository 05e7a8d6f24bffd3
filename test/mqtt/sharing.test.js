import { expect } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { mqttServer } from "../support/mqtt.js";
import { produce, scenario } from "../support/world.js";

const numbers = (count, size = 0) => upTo(count).map((index) => `${index}`.padEnd(size));
const send = (process, key, values) =>
  produce(
    process,
    "mqtt",
    values.map((value) => ({ key, value })),
  );

async function subscribed(server, filter, fields, options) {
  const client = await server.connect(fields);
  await client.subscribe(filter, options);
  return client;
}

async function withTopic(world, partitions = 1) {
  const process = world.process();
  await process.topics.create({ name: "mqtt", partitions });
  return process;
}

scenario("one message to many subscribers takes the reads of one", async (world, time) => {
  const producer = await withTopic(world);
  async function readsWith(count) {
    const server = await mqttServer(world);
    const clients = await Promise.all(
      upTo(count).map((index) => subscribed(server, "a", { clientId: `${count}-${index}`, expiry: 60 })),
    );
    await time.sleep(20_000 - (time.nowMs() % 10_000));
    const before = server.process.count(/\.(get|range) /);
    await send(producer, "a", ["x".repeat(10_000)]);
    for (const payloads of await Promise.all(clients.map((client) => client.payloads(1000))))
      expect(payloads).toHaveLength(1);
    await time.sleep(10_000 - (time.nowMs() % 10_000));
    return server.process.count(/\.(get|range) /) - before;
  }
  const [one, many] = [await readsWith(1), await readsWith(200)];
  expect(one).toBeGreaterThan(0);
  expect(many).toBeLessThanOrEqual(one + 2);
});

scenario(
  "a subscriber that stops acknowledging holds bounded memory, delays nobody, and later gets everything in order",
  async (world) => {
    const producer = await withTopic(world, 3);
    const server = await mqttServer(world, {
      tuning: { maxQueued: { messages: 50, sizeBytes: 1e6 }, page: { records: 40, sizeBytes: 1e6 }, maxInFlight: 10 },
    });
    const [slow, quick] = [await subscribed(server, "#"), await subscribed(server, "#")];
    const keys = ["a", "b", "c", "d"];
    const quickly = quick.drain();
    for (const key of keys) await send(producer, key, numbers(300));
    const byKey = (messages) =>
      keys.map((key) => messages.filter(({ topic }) => topic === key).map(({ payload }) => `${payload}`));
    expect(byKey(await quickly)).toEqual(keys.map(() => numbers(300)));
    const { queued } = server.services.sessions.parts;
    expect([slow.waiting.length, queued.heldBytes < 50 * 700]).toEqual([10, true]);
    expect(byKey(await slow.drain())).toEqual(keys.map(() => numbers(300)));
    expect(queued.heldBytes).toBe(0);
  },
);

scenario(
  "stuck subscribers lose their queues, and no messages, when the server's memory for those is full",
  async (world) => {
    const producer = await withTopic(world);
    const server = await mqttServer(world, {
      tuning: { maxQueuedBytesInAll: 50_000, maxInFlight: 2, page: { records: 10, sizeBytes: 1e6 } },
    });
    const clients = await Promise.all(upTo(10).map((index) => subscribed(server, `own/${index}`)));
    for (const index of upTo(10)) await send(producer, `own/${index}`, numbers(30, 1000));
    await world.runtime.sleep(3000);
    expect(server.services.sessions.parts.queued.heldBytes).toBeLessThan(50_000 + 10 * 1700);
    for (const client of clients) expect(await client.payloads()).toEqual(numbers(30, 1000));
  },
);

scenario(
  "a subscriber that stops reading its socket is dropped, and its session has lost nothing",
  async (world, time) => {
    const producer = await withTopic(world);
    const server = await mqttServer(world);
    const device = { clientId: "d", expiry: 600 };
    const [stuck, other] = [await subscribed(server, "a", device), await subscribed(server, "a")];
    stuck.stream.pause();
    await send(producer, "a", numbers(20, 50_000));
    expect(await other.payloads()).toHaveLength(20);
    await time.sleep(35_000);
    expect([world.warnings.join(), server.process.answerBudget.heldBytes]).toEqual([
      expect.stringMatching(/stopped reading/),
      0,
    ]);
    expect(await (await server.connect(device)).payloads()).toEqual(numbers(20, 50_000));
  },
);

scenario("sessions that resume together share one pass over what they have missed", async (world) => {
  const producer = await withTopic(world);
  const devices = upTo(50).map((index) => ({ clientId: `d${index}`, expiry: 600 }));
  const first = await mqttServer(world);
  await Promise.all(
    devices.map(async (device) => (await subscribed(first, `to/${device.clientId}`, device)).disconnect()),
  );
  await send(producer, "noise", numbers(5000));
  for (const { clientId } of devices) await send(producer, `to/${clientId}`, [clientId]);

  const second = await mqttServer(world);
  const got = await Promise.all(devices.map(async (device) => (await second.connect(device)).payloads()));
  expect(got).toEqual(devices.map(({ clientId }) => [clientId]));
  expect(second.process.context.meter.counts.bytesOut).toBeLessThan(5 * producer.context.meter.counts.bytesIn);
});

scenario(
  "a shared subscription gives each message to one member, on any server, and ends with its last member",
  async (world) => {
    const producer = await withTopic(world);
    const [first, second] = [await mqttServer(world), await mqttServer(world)];
    await send(producer, "jobs/1", ["before it began"]);
    const options = { properties: { receiveMaximum: 5 } };
    const members = [];
    for (const server of [first, first, second])
      members.push(await subscribed(server, "$share/g/jobs/#", options, { qos: 2 }));
    expect(members[0].suback.granted).toEqual([1]);
    const otherShare = await subscribed(second, "$share/h/jobs/#");
    await send(producer, "other", numbers(50));
    await send(producer, "jobs/1", numbers(60));
    await world.runtime.sleep(3000);
    const got = await Promise.all(members.map((member) => member.payloads()));
    expect(got.flat().sort()).toEqual(numbers(60).sort());
    expect(Math.min(...got.map(({ length }) => length))).toBeGreaterThan(0);
    expect(await otherShare.payloads()).toEqual(numbers(60));

    await otherShare.ask({ cmd: "unsubscribe", messageId: 9, unsubscriptions: ["$share/h/jobs/#"] });
    for (const member of members) await member.disconnect();
    expect(world.items(/^(mqtt-shares|queues)$/)).toEqual([]);
    await send(producer, "jobs/1", ["with no members"]);
    expect(await (await subscribed(first, "$share/g/jobs/#")).payloads()).toEqual([]);
    expect(world.warnings).toEqual([]);
  },
);

scenario(
  "a member's unacknowledged messages go to another when it or its server dies, and not before",
  async (world, time) => {
    const producer = await withTopic(world);
    const [first, second] = [await mqttServer(world), await mqttServer(world)];
    for (const [value, die] of [
      ["cut", (client) => client.cut()],
      ["killed", () => first.kill()],
    ]) {
      const holder = await subscribed(first, "$share/g/a");
      await send(producer, "a", [value]);
      expect(`${(await holder.next()).payload}`).toBe(value);
      const other = await subscribed(second, "$share/g/a");
      await time.sleep(60_000);
      expect(other.waiting).toEqual([]);
      die(holder);
      expect(await other.payloads(value === "cut" ? 2000 : 15_000)).toEqual([value]);
      await other.disconnect();
    }
  },
);

scenario(
  "a share keeps its messages for a persistent member that is away, and survives the deletion of its queue",
  async (world) => {
    const producer = await withTopic(world);
    const server = await mqttServer(world);
    const device = { clientId: "worker", expiry: 600 };
    await (await subscribed(server, "$share/g/a", device)).disconnect();
    await send(producer, "a", ["kept"]);
    const worker = await server.connect(device);
    expect(await worker.payloads()).toEqual(["kept"]);
    await producer.queues.delete((await producer.queues.list(10)).queues[0].name);
    await worker.rest(5000);
    await send(producer, "a", ["afterwards"]);
    expect(await worker.payloads()).toEqual(["afterwards"]);
  },
);

scenario(
  "a session and a cluster each have a limit of shared subscriptions, and one that exists can still be joined",
  async (world) => {
    const server = await mqttServer(world, { tuning: { maxShares: { inSession: 2, inCluster: 3, members: 10 } } });
    const granted = async (client, numbers) => {
      const codes = [];
      for (const number of numbers) codes.push(await client.subscribe(`$share/g/${number}`));
      return codes;
    };
    expect(await granted(await server.connect({ clientId: "a" }), [1, 2, 3])).toEqual([1, 1, 0x97]);
    expect(await granted(await server.connect({ clientId: "b" }), [3, 4, 1])).toEqual([1, 0x97, 1]);
  },
);
