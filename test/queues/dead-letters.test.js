import { expect } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { maintain } from "../support/maintenance.js";
import { newQueue } from "../support/queues.js";
import { failureOf, produce, scenario } from "../support/world.js";

const rejectAll = async (queue, by) => queue.settle(await queue.receive(), "reject", {}, by);
const valuesIn = async (queue, name) => (await queue.letters(name)).map(({ value }) => value);

for (const step of upTo(4)) {
  for (const when of ["before", "after"]) {
    scenario(
      `a process that freezes ${when} write ${step} of a rejection leaves one dead letter`,
      async (world, time) => {
        const queue = await newQueue(world, { maxAttempts: 1 });
        await queue.send(["job"]);
        const frozen = world.process();
        let writes = 0;
        const freezeAt = (moment) => (writes === step && when === moment ? time.sleep(600_000) : undefined);
        const handle = async (proceed) => {
          await freezeAt("before");
          return proceed().finally(async () => (await freezeAt("after"), writes++));
        };
        frozen.intercept(/metadata.put entries/, handle, Infinity);
        const rejecting = rejectAll(queue, frozen).catch(() => undefined);
        await time.sleep(60_000);
        expect(writes).toBe(step);
        await maintain(world);
        expect(await valuesIn(queue)).toEqual(["job"]);
        await rejecting;
        expect([await valuesIn(queue), await queue.counts()]).toEqual([["job"], { dead: 1 }]);
      },
    );
  }
}

scenario(
  "a dead letter is written though others write to its topic, and whatever that topic's limit",
  async (world) => {
    await world.process().topics.create({ name: "q-dead", config: { "max.message.bytes": "200" } });
    const queue = await newQueue(world);
    await queue.send(["x".repeat(1000)]);
    const racing = world.process();
    racing.intercept(/put entries.(?!queue)/, (proceed) => produce(world.process(), "q-dead", ["other"]).then(proceed));
    await rejectAll(queue, racing);
    expect([await valuesIn(queue), world.paths.dead_letters_planned_again]).toEqual([["other", "x".repeat(1000)], 1]);
  },
);

scenario("dead letters wait while their topic is compacted, and a deleted one is made again", async (world) => {
  const queue = await newQueue(world);
  const { topics } = world.process();
  await queue.send(["kept", "removed"].toReversed());
  await topics.change("q-dead", { config: { "cleanup.policy": "compact" } });
  await rejectAll(queue);
  expect(world.warnings).toEqual([expect.stringMatching(/could not write its dead letters yet.*compacted/)]);
  await topics.deleteRecords("t", 0, 1);
  await topics.delete("q-dead");
  await maintain(world);
  expect(await queue.letters()).toMatchObject([{ value: null, removed: "true", offset: "0" }, { value: "kept" }]);
});

scenario("dead letters go back to the queue that failed them, once and as they were", async (world, time) => {
  const queue = await newQueue(world);
  const { queues, messages } = world.process();
  await queues.put("other", { topic: "t", deadLetterTopic: "q-dead" });
  await queue.send([
    { key: "k", value: "job", priority: 3, delayMs: 100 },
    { value: "brief", ttlMs: 5000 },
  ]);
  await time.sleep(100);
  const first = await queue.receive();
  await queue.settle(first, "reject");
  const [{ receipt }] = (await messages.receive("other", { maxMessages: 1, maxBytes: 1000, waitMs: 0 })).messages;
  await messages.settle("other", [receipt], { action: "reject" });
  await time.sleep(5000);

  expect([await queues.redrive("q"), (await queues.redrive("q")).redriven]).toEqual([
    { redriven: 2, complete: true },
    0,
  ]);
  const again = await queue.receive();
  expect(again).toEqual([{ ...first[0], serial: 5, receipt: expect.any(String) }]);
  await queue.settle(again, "reject");
  expect([await queue.take(), await queue.counts()]).toEqual([[], { dead: 1, expired: 1 }]);
  expect((await queue.letters()).at(-1)).toMatchObject({ value: "job", topic: "t", offset: "0" });
  await queues.redrive("q");
  expect([await queue.take(), (await queues.describe("other")).counts.dead]).toEqual([["job"], 1]);
});

scenario("without a dead-letter topic they are only counted", async (world) => {
  const queue = await newQueue(world, { deadLetterTopic: null });
  await queue.send(["job"]);
  await rejectAll(queue);
  expect([await queue.counts(), (await world.process().topics.list(10)).topics.length]).toEqual([{ dead: 1 }, 1]);
  expect((await failureOf(world.process().queues.redrive("q"))).message).toMatch(/no dead-letter topic/);
});

scenario(
  "a redrive and a deletion first write the dead letters of messages that have timed out",
  async (world, time) => {
    const queue = await newQueue(world, { maxAttempts: 1, visibilityTimeoutMs: 1000 });
    const { queues, topics } = world.process();
    await queue.send(["job"]);
    await queue.receive().then(() => time.sleep(1000));
    expect((await queues.redrive("q")).redriven).toBe(1);
    await queue.receive().then(() => time.sleep(1000));
    await topics.change("q-dead", { config: { "cleanup.policy": "compact" } });
    expect((await failureOf(queues.delete("q"))).message).toMatch(/compacted/);
    await topics.change("q-dead", { config: { "cleanup.policy": "delete" } });
    await queues.delete("q");
    expect(await valuesIn(queue)).toEqual(["job", "job"]);
  },
);

scenario("a queue over dead letters ignores their delays and expiry", async (world, time) => {
  const queue = await newQueue(world);
  await queue.send([{ value: "job", delayMs: 1000, ttlMs: 2000 }]);
  await time.sleep(1000).then(() => rejectAll(queue));
  const { queues } = world.process();
  expect((await queues.put("repair", { topic: "q-dead" })).queue.counts.ready).toBe(1);
  await time.sleep(5000);
  expect((await queues.describe("repair")).counts.ready).toBe(1);
});

scenario(
  "a dead letter that is redriven by itself goes back once, and a redrive of all leaves it out",
  async (world) => {
    const queue = await newQueue(world);
    await queue.send(["a", "b", "c", "d", "e"]);
    await rejectAll(queue);
    await produce(world.process(), "q-dead", ["not a dead letter"]);
    const redrive = async (offset) =>
      (await queue.fresh().queues.redrive("q", undefined, offset === undefined ? undefined : { partition: 0, offset }))
        .redriven;
    expect((await Promise.all([redrive(3), redrive(3), redrive(1)])).sort()).toEqual([0, 1, 1]);
    expect([(await queue.take()).sort(), await queue.counts()]).toEqual([["b", "d"], { dead: 3, acknowledged: 2 }]);
    expect(await queue.fresh().queues.describeRedriven("q")).toEqual([{ partition: 0, before: 0, offsets: [1, 3] }]);
    for (const offset of [5, 6])
      expect((await failureOf(redrive(offset))).message).toMatch(/has no dead letter of this queue/);
    await maintain(world);
    expect([await redrive(), await redrive(0), await redrive(3), await queue.take()]).toEqual([
      3,
      0,
      0,
      ["a", "c", "e"],
    ]);
    expect(await queue.fresh().queues.describeRedriven("q")).toEqual([{ partition: 0, before: 6, offsets: [] }]);
  },
);

for (const delayMs of [0, 5, 10, 20, 40, 80, 5000])
  scenario(
    `a redrive of one that lands ${delayMs} ms late, beside a redrive of all, repeats nothing`,
    async (world, time) => {
      const queue = await newQueue(world);
      await queue.send(["a", "b", "c"]);
      await rejectAll(queue);
      const late = world.process();
      late.intercept(/metadata.put entries/, (proceed) => time.sleep(delayMs).then(proceed));
      await Promise.all([
        late.queues.redrive("q", undefined, { partition: 0, offset: 1 }),
        queue.fresh().queues.redrive("q"),
      ]);
      expect([(await queue.take()).sort(), await queue.counts()]).toEqual([["a", "b", "c"], { acknowledged: 3 }]);
    },
  );

scenario("a redrive counts the dead letters that their topic has lost as expired, and no later one", async (world) => {
  const queue = await newQueue(world);
  await queue.send(["a", "b"]);
  await rejectAll(queue);
  await world.process().topics.delete("q-dead");
  await queue.send(["c"]);
  await rejectAll(queue);
  expect([(await queue.fresh().queues.redrive("q")).redriven, await queue.counts()]).toEqual([
    1,
    { expired: 2, ready: 1 },
  ]);
  await rejectAll(queue);
  expect(await queue.counts()).toEqual({ expired: 2, dead: 1 });
});
