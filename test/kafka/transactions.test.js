import { expect, test } from "vitest";
import { newBroker } from "../support/kafka.js";
import { until } from "../support/wait.js";

const messages = (...values) => ({ topic: "t", messages: values.map((value) => ({ value })) });

test("kafkajs commits and aborts records and offsets, and reads what is committed", async () => {
  const { producer, member, http, world } = await newBroker();
  await http.post("/v1/topics", { name: "t" });
  const [committed, all] = [await member("c", "t"), await member("u", "t", { readUncommitted: true })];
  const sender = await producer({ transactionalId: "p", idempotent: true, maxInFlightRequests: 1 });
  for (const [end, offset] of [
    ["abort", "9"],
    ["commit", "1"],
    ["abort", "9"],
  ]) {
    const transaction = await sender.transaction();
    await transaction.send(messages(`${end} 1`, `${end} 2`));
    await transaction.sendOffsets({
      consumerGroupId: "g",
      topics: [{ topic: "t", partitions: [{ partition: 0, offset }] }],
    });
    await transaction[end]();
  }
  await http.produce("t", [{ value: "last" }]);
  await until("both to read it", () => [committed, all].every(({ values }) => values.includes("last")));
  expect([committed.values, all.values.length]).toEqual([["commit 1", "commit 2", "last"], 7]);
  expect([(await http.get("/v1/groups/g")).body.partitions[0].committed, world.warnings]).toEqual([1, []]);
});

test("a second kafkajs producer with the id fences the first", async () => {
  const { producer, http } = await newBroker();
  await http.post("/v1/topics", { name: "t" });
  const begin = async () =>
    (await producer({ transactionalId: "p", idempotent: true, maxInFlightRequests: 1 })).transaction();
  const zombie = await begin();
  await zombie.send(messages("zombie"));
  const next = await begin();
  await expect(zombie.commit()).rejects.toMatchObject({ type: "INVALID_PRODUCER_EPOCH" });
  await next.send(messages("next"));
  await next.commit();
  expect((await http.readAll("t")).map(({ value }) => value)).toEqual(["next"]);
});

test("a transactional id needs its own permission", async () => {
  const { producer, process } = await newBroker();
  await process.topics.create({ name: "t" });
  await process.keys.create({ name: "admin", permissions: [{ access: "admin", resource: "cluster" }] });
  const permissions = [
    { access: "write", resource: "topic", name: "t" },
    { access: "write", resource: "transaction", name: "billing-*" },
  ];
  const { key } = await process.keys.create({ name: "k", permissions });
  const sasl = { mechanism: "plain", username: "k", password: key };
  const begin = async (transactionalId) =>
    (await producer({ transactionalId, retry: { retries: 1 } }, { sasl })).transaction();
  await expect(begin("other")).rejects.toThrow(
    /Transactional Id authorization failed|Failed to find group coordinator/i,
  );
  const transaction = await begin("billing-1");
  await transaction.send(messages("v"));
  await transaction.commit();
  expect(await process.fetcher.offsets("t", 0)).toMatchObject({ stable: 2 });
});
