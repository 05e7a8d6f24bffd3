import { describe, expect } from "vitest";
import { newQueue } from "../support/queues.js";
import { outcomeOf, stalled, STALLS } from "../support/stalls.js";
import { failureOf, scenario } from "../support/world.js";

const put = ({ queues }, maxAttempts) => queues.put("q", { topic: "t", maxAttempts });
const attemptsIn = async (world) => (await world.process().queues.describe("q")).maxAttempts;

describe.each(Object.entries(STALLS))("a server that stalls %s", (_, stall) => {
  for (const [what, maxAttempts] of Object.entries({ "new settings": 9, "the old settings, put again": 5 })) {
    scenario(`does not undo ${what}`, async (world) => {
      await newQueue(world);
      const wake = await stalled(world, stall, (slow) => put(slow, 1));
      await put(world.process(), maxAttempts);
      expect([await wake(), await attemptsIn(world)]).toEqual(["request_expired", maxAttempts]);
    });
  }

  scenario("succeeds if another request has put the same settings", async (world) => {
    await newQueue(world);
    const wake = await stalled(world, stall, (slow) => put(slow, 9));
    await put(world.process(), 9);
    expect([await wake(), await attemptsIn(world)]).toEqual(["done", 9]);
  });

  for (const [what, meanwhile] of Object.entries({
    "has been put again": () => undefined,
    "has been deleted and made again": ({ queues }) => queues.delete("q"),
  })) {
    scenario(`does not delete a queue that ${what}`, async (world) => {
      await newQueue(world);
      const wake = await stalled(world, stall, ({ queues }) => queues.delete("q"));
      await meanwhile(world.process());
      await put(world.process(), 9);
      expect([await wake(), await attemptsIn(world)]).toEqual(["request_expired", 9]);
    });
  }

  scenario(
    "does not shorten a visibility timeout that has been extended since, though its worker can",
    async (world, time) => {
      const { send, receive, settle } = await newQueue(world, { backoffMs: 0 });
      await send(["job"]);
      const held = await receive();
      const wake = await stalled(world, stall, (slow) => settle(held, "extend", { visibilityTimeoutMs: 1000 }, slow));
      await settle(held, "extend", { visibilityTimeoutMs: 60_000 });
      const outcome = await wake();
      await time.sleep(2000);
      expect([await receive(), outcome]).toEqual([[], "request_expired"]);
      await settle(held, "extend", { visibilityTimeoutMs: 1000 });
      await time.sleep(2000);
      expect(await receive()).toMatchObject([{ attempt: 2 }]);
    },
  );
});

scenario("settings that stall do not bring back a queue that has been deleted", async (world) => {
  await newQueue(world);
  const wake = await stalled(world, /put entries/, (slow) => put(slow, 1));
  await world.process().queues.delete("q");
  expect([await wake(), await outcomeOf(attemptsIn(world))]).toEqual(["request_expired", "queue_not_found"]);
});

scenario("a redrive that stalls for 30 s does not send back what has failed since", async (world) => {
  const { send, receive, settle, counts } = await newQueue(world);
  const wake = await stalled(world, /^metadata/, ({ queues }) => queues.redrive("q"));
  await send(["job"]);
  await settle(await receive(), "reject");
  expect([await wake(30_000), await counts()]).toEqual(["request_expired", { dead: 1 }]);
});

scenario("a receipt of a deleted queue does not settle the same serial in the next of that name", async (world) => {
  const { send, receive, settle, counts, fresh } = await newQueue(world);
  await send(["job"]);
  const old = await receive();
  await fresh().queues.delete("q");
  await put(fresh());
  await receive();
  expect([await outcomeOf(settle(old, "ack")), await counts()]).toEqual(["receipt_stale", { inFlight: 1 }]);
});

scenario("a queue that began at latest gets a new topic of the same name from its start", async (world) => {
  const { send, take, fresh } = await newQueue(world, { from: "latest" });
  await send(["old"]);
  await take();
  await fresh().topics.delete("t");
  await fresh().topics.create({ name: "t" });
  await send(["first", "second"]);
  expect(await take()).toEqual(["first", "second"]);
});

scenario("of several processes that create one queue, one succeeds, and its settings stay", async (world) => {
  await world.process().topics.create({ name: "t" });
  const create = (maxAttempts) => world.process().queues.create("q", { topic: "t", maxAttempts });
  const outcomes = await Promise.allSettled([1, 2, 3].map(create));
  const created = outcomes.flatMap(({ value }) => value?.maxAttempts ?? []);
  expect((await failureOf(create(4))).code).toBe("queue_exists");
  expect(created).toEqual([(await world.process().queues.describe("q")).maxAttempts]);
});

scenario("a change keeps the other settings, and does not bring back a deleted queue", async (world) => {
  const queue = await newQueue(world, { maxAttempts: 9 });
  const change = () => queue.fresh().queues.change("q", { backoffMs: 5 });
  expect(await change()).toMatchObject({ maxAttempts: 9, backoffMs: 5 });
  await queue.fresh().queues.delete("q");
  expect((await failureOf(change())).code).toBe("queue_not_found");
});

for (const delayMs of [0, 10, 20, 40, 80])
  scenario(
    `of two changes to different settings, ${delayMs} ms apart, neither undoes the other`,
    async (world, time) => {
      const queue = await newQueue(world);
      const change = (changes) =>
        queue
          .fresh()
          .queues.change("q", changes)
          .catch((error) => (error.retriable ? change(changes) : Promise.reject(error)));
      await Promise.all([change({ maxAttempts: 9 }), time.sleep(delayMs).then(() => change({ backoffMs: 5 }))]);
      expect(await queue.fresh().queues.describe("q")).toMatchObject({ maxAttempts: 9, backoffMs: 5 });
    },
  );
