import { expect } from "vitest";
import { boolean, composite, string, symbol, uint, ulong } from "../../src/amqp/types.ts";
import { upTo } from "../../src/base/collections.ts";
import { amqpServer, frame } from "../support/amqp.js";
import { headersOf } from "../support/mqtt.js";
import { produce, readAll, scenario } from "../support/world.js";

const textsOf = (messages) => messages.map(({ text }) => text);
const send = (world, ...values) => produce(world.process(), "jobs", values);

scenario("a receiver takes no more than its credit, and a drain uses up the rest", async (world) => {
  const server = await amqpServer(world);
  await send(world, "a", "b", "c");
  const [client, link] = await server.link("receiver");
  expect(await client.messages()).toEqual([]);
  client.flow(link, 2);
  expect(textsOf(await client.messages())).toEqual(["a", "b"]);
  expect(await server.counts()).toMatchObject({ ready: 1, inFlight: 2 });

  const drained = async () =>
    (await client.rest(500)).map(({ name, fields }) => (name === "flow" ? fields.slice(5, 7) : name));
  client.flow(link, 5, { drain: true });
  expect(await drained()).toEqual(["transfer", [7, 0]]);
  client.flow(link, 5);
  await client.rest();
  client.flow(link, 5, { drain: true });
  expect(await drained()).toEqual([[12, 0]]);

  client.flow(link, 5);
  await client.rest();
  client.flow(link, 0);
  await client.rest(100);
  await send(world, "d");
  expect([await client.messages(), (await server.counts()).ready]).toEqual([[], 1]);
});

scenario("each outcome has its settlement", async (world) => {
  const server = await amqpServer(world, { queue: { backoffMs: 10_000 } });
  const outcomes = {
    accepted: ["accepted"],
    released: ["released"],
    unchanged: ["modified", [boolean(false)]],
    failed: ["modified", [boolean(true)]],
    "not here": ["modified", [boolean(true), boolean(true)]],
    rejected: ["rejected", [composite("error", [symbol("app:bad"), string("no such user")])]],
    "no outcome": [undefined],
  };
  await send(world, ...Object.keys(outcomes));
  const [client, link] = await server.link("receiver");
  client.flow(link, 100);
  for (const message of await client.messages()) client.settle(message, ...outcomes[message.text]);
  const counted = (messages) => messages.map(({ text, deliveryCount }) => [text, deliveryCount]).sort();
  expect(counted(await client.messages())).toEqual([
    ["no outcome", 1],
    ["released", 0],
    ["unchanged", 0],
  ]);
  expect(counted(await client.messages(10_000))).toEqual([["failed", 1]]);
  const details = (await readAll(world.process(), "jobs-dead")).map(
    (record) => Object.fromEntries(headersOf(record))["bucketlog-dead-detail"],
  );
  expect(details).toEqual(["undeliverable-here", "no such user"]);
  expect(await server.counts()).toMatchObject({ acknowledged: 1, dead: 2, inFlight: 4 });
});

scenario(
  "a message stays with its receiver beyond the visibility timeout, and holds up no other",
  async (world, time) => {
    const server = await amqpServer(world, { queue: { visibilityTimeoutMs: 100 } });
    await send(world, ...upTo(2500).map(String));
    const [client, link] = await server.link("receiver", { window: 10_000 });
    client.flow(link, 10_000);
    const [first, ...others] = await client.messages(500);
    client.write(
      frame("disposition", [
        boolean(true),
        uint(others[0].id),
        uint(others.at(-1).id),
        boolean(true),
        composite("accepted"),
      ]),
    );
    await time.sleep(60_000);
    expect([others.length, client.waiting, await server.counts()]).toEqual([
      2499,
      [],
      expect.objectContaining({ inFlight: 1, acknowledged: 2499 }),
    ]);
    client.settle(first, "accepted", [], false);
    expect((await client.next()).fields.slice(3)).toEqual([true, ["accepted"]]);
    expect((await server.counts()).acknowledged).toBe(2500);
  },
);

const FAILURE = composite("error", [symbol("amqp:internal-error")]);
const ENDINGS = {
  "is cut": [({ client }) => client.cut(), 1, 1000],
  "detaches its link": [({ client }) => client.write(frame("detach", [uint(0), boolean(true)])), 0, 1000],
  "ends its session": [({ client }) => client.write(frame("end")), 0, 1000],
  "closes its connection": [({ client }) => client.write(frame("close")), 0, 1000],
  "detaches with an error": [({ client }) => client.write(frame("detach", [uint(0), boolean(true), FAILURE])), 1, 1000],
  "ends with an error": [({ client }) => client.write(frame("end", [FAILURE])), 1, 1000],
  "closes with an error": [({ client }) => client.write(frame("close", [FAILURE])), 1, 1000],
  "is stopped with its server": [({ server }) => void server.services.stop(), 0, 1000],
  "loses its server": [({ server }) => server.kill(), 1, 8000],
};
for (const [how, [end, deliveryCount, withinMs]] of Object.entries(ENDINGS))
  scenario(`what a receiver held goes to another when it ${how}`, async (world) => {
    const options = { queue: { visibilityTimeoutMs: 5000 } };
    const [server, other] = [await amqpServer(world, options), await amqpServer(world, options)];
    await send(world, "settled", "held");
    const [client, link] = await server.link("receiver");
    client.flow(link, 2);
    client.settle((await client.messages())[0], "accepted");
    const [successor, own] = await other.link("receiver");
    successor.flow(own, 5);
    end({ client, server });
    expect(await successor.messages(withinMs + 1000)).toMatchObject([{ text: "held", deliveryCount }]);
  });

scenario(
  "a receiver that has stopped reading gives its messages back soon after its connection is closed",
  async (world, time) => {
    const server = await amqpServer(world);
    await send(world, ...upTo(3).map(() => "x".repeat(300_000)));
    const [client, link] = await server.link("receiver");
    client.stream.pause();
    client.flow(link, 3);
    await time.sleep(1000);
    expect((await server.counts()).inFlight).toBe(3);
    void server.services.stop();
    await time.sleep(3000);
    expect(await server.counts()).toMatchObject({ inFlight: 0, ready: 3 });
  },
);

scenario(
  "a receiver that settles too late, after its server froze, is not told that its message was accepted",
  async (world, time) => {
    const server = await amqpServer(world, { queue: { visibilityTimeoutMs: 2000 } });
    await send(world, "a");
    const [client, link] = await server.link("receiver");
    client.flow(link, 1);
    const [message] = await client.messages(100);
    server.freeze();
    client.settle(message, "accepted", [], false);
    await time.sleep(10_000);
    server.thaw();
    expect((await client.next()).fields[4]).toEqual(["modified", true]);
    expect(await server.counts()).toMatchObject({ acknowledged: 0, ready: 1 });
  },
);

scenario("a receiver that asks for settled messages gets each at most once", async (world) => {
  const server = await amqpServer(world);
  await send(world, "a");
  const [client, link] = await server.link("receiver", { modes: [1] });
  client.flow(link, 1);
  expect(await client.messages()).toMatchObject([{ text: "a", isSettled: true }]);
  client.cut();
  expect(await server.counts()).toMatchObject({ acknowledged: 1, ready: 0 });
});

scenario("frames keep to the client's size and window, and two links' messages are not mixed", async (world) => {
  const server = await amqpServer(world);
  const [client, first] = await server.link("receiver", { maxFrameBytes: 512, window: 3 });
  const second = await client.attach("receiver", "jobs");
  await send(world, "x".repeat(3000), "y".repeat(3000));
  client.flow(first, 1);
  client.flow(second, 1);
  const frames = [];
  for (
    let more;
    (more = await client.rest(500)).length > 0;
    client.write(frame("flow", [uint(client.transfersSeen), uint(3), uint(0), uint(9)]))
  ) {
    expect([more.length <= 3, Math.max(...more.map(({ size }) => size)) <= 512]).toEqual([true, true]);
    frames.push(...more);
  }
  expect(frames.map(({ fields }) => fields[1]).join("")).toMatch(/^0{7}1{7}$/);
  expect(Buffer.concat(frames.map(({ payload }) => payload)).toString()).toMatch(
    /x{3000}[^]*y{3000}|y{3000}[^]*x{3000}/,
  );
});

scenario("a receiver whose window stays shut gives up its memory when others need it", async (world) => {
  const server = await amqpServer(world, { processOptions: { maxAnswerBytes: 100_000 } });
  await send(world, "x".repeat(200_000));
  const [stuck, link] = await server.link("receiver", { maxFrameBytes: 512, window: 1 });
  stuck.flow(link, 1);
  expect((await stuck.rest()).at(-1).fields[2][2]).toMatch(/window stayed shut/);
  expect([server.process.answerBudget.heldBytes, (await server.counts()).ready]).toEqual([0, 1]);
});

scenario("a link is closed when its queue is deleted, or a message is larger than it takes", async (world) => {
  const server = await amqpServer(world, { queue: { maxAttempts: 1 } });
  const [small, limited] = await server.link("receiver", { extra: [ulong(100)] });
  await send(world, "x".repeat(200));
  small.flow(limited, 1);
  expect((await small.next()).fields[2][1]).toBe("amqp:link:message-size-exceeded");
  expect((await server.counts()).dead).toBe(1);

  const [client, link] = await server.link("receiver");
  client.flow(link, 1);
  await world.process().queues.delete("jobs");
  expect((await client.next()).fields[2][1]).toBe("amqp:not-found");
});
