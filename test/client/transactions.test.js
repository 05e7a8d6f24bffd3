import { once } from "node:events";
import { expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { json } from "../../src/client/index.ts";
import { collect, filled, loseAnswer, newClient } from "../support/client.js";
import { startProducer } from "../support/transactions.js";
import { failureOf } from "../support/world.js";

const valuesIn = async (client, topic) =>
  (await collect(client.reader(topic, { untilEnd: true }))).map(({ value }) => value);
const copy = (records) => [{ topic: "out", records: records.map(({ value }) => ({ value })) }];
const soon = () => Date.now() + 40_000;
const SIX = upTo(6).map((offset) => `0.${offset}`);

test("each write has its own serializers, and a lost answer is retried without a duplicate", async () => {
  const { client, network, sent } = await newClient();
  network.interfere = ({ action }, send) =>
    action === "transactions" && sent(action).length === 1 ? loseAnswer(send) : undefined;
  const { writes } = await client.transaction({
    writes: [
      { topic: "t", records: [{ value: "text" }], expectedOffset: 0 },
      { topic: "u", records: [{ value: { n: 1 } }], value: json() },
    ],
  });
  expect([writes[0].endOffsets, sent("transactions").length]).toEqual([[{ partition: 0, endOffset: 2 }], 2]);
  expect([await valuesIn(client, "t"), await valuesIn(client, "u")]).toEqual([["text"], ['{"n":1}']]);
});

test("a processor drains its input, also when it writes nothing for some of it", async () => {
  const { client, committed } = await filled(1, 6);
  const processor = client.processor({ group: "g", topics: ["t"], maxRecords: 2 });
  const result = await processor.drain((records) => copy(records.filter(({ offset }) => offset > 1)), soon());
  expect([result, await committed(), await valuesIn(client, "out")]).toEqual([
    { records: 6, caughtUp: true },
    [6],
    SIX.slice(2),
  ]);
  expect((await client.admin.describeGroup("g")).memberCount).toBe(0);
});

test.each([
  ["every answer to one transaction is lost", (send) => loseAnswer(send)],
  ["one transaction never arrives", () => Promise.reject(new TypeError("fetch failed"))],
])("a processor writes each record once though %s", async (_, interfere) => {
  const { client, api, network } = await newClient({ retryMs: 0 });
  await api.produce(
    "t",
    SIX.map((value) => ({ value })),
  );
  let count = 0;
  network.interfere = ({ action }, send) => (action === "transactions" && ++count === 2 ? interfere(send) : undefined);
  const refusals = [];
  await client
    .processor({ group: "g", topics: ["t"], maxRecords: 2, onRefused: ({ code }) => refusals.push(code) })
    .drain(copy, soon());
  expect([await valuesIn(client, "out"), refusals]).toEqual([SIX, ["outcome_unknown"]]);
});

test("a processor that has been replaced writes nothing", async () => {
  const { client } = await filled(1, 6);
  const options = { group: "g", topics: ["t"], instanceId: "only" };
  const refusals = [];
  const zombie = client.processor({ ...options, onRefused: ({ code }) => (refusals.push(code), zombie.stop()) });
  await zombie.run(async (records) => {
    await client.processor(options).drain(copy, soon());
    return copy(records);
  });
  expect([await valuesIn(client, "out"), refusals]).toEqual([SIX, ["member_fenced"]]);
});

test("a conflict on expectedOffset makes it read the batch again", async () => {
  const { client } = await filled(1, 1);
  let calls = 0;
  const guess = (records) => [{ ...copy(records)[0], expectedOffset: ++calls < 3 ? 9 : 0 }];
  await client.processor({ group: "g", topics: ["t"] }).drain(guess, soon());
  expect([calls, await valuesIn(client, "out")]).toEqual([3, ["0.0"]]);
});

test("if the transform throws or returns no list, the processor leaves and commits nothing", async () => {
  const { client, committed } = await filled(1, 2);
  const processor = client.processor({ group: "g", topics: ["t"] });
  expect((await failureOf(processor.run(() => Promise.reject(new Error("Bad."))))).message).toBe("Bad.");
  expect((await failureOf(processor.run(() => undefined))).code).toBe("wrong_usage");
  expect([await committed(), (await client.admin.describeGroup("g")).memberCount]).toEqual([[null], 0]);
});

test("a processor commits past aborted records, so that their removal is no loss", async () => {
  const { client, api } = await filled(1, 1);
  const drain = () => client.processor({ group: "g", topics: ["t"], autoOffsetReset: "error" }).drain(copy, soon());
  await client.admin.commitOffsets("g", [{ topic: "t", partition: 0, offset: 0 }]);
  await drain();
  await (await startProducer(api.world)).run(false, "t", ["aborted"]);
  await drain();
  await client.admin.deleteRecords("t", 0, "latest");
  await api.produce("t", [{ value: "later" }]);
  await drain();
  expect(await valuesIn(client, "out")).toEqual(["0.0", "later"]);
});

test.each([
  ["transactions", "outcome_unknown", (signal) => once(signal, "abort").then(() => Promise.reject(signal.reason))],
  ["poll", "outcome_unknown", () => Promise.reject(new TypeError("fetch failed"))],
])("a processor's drain throws by its deadline if %s get no answer", async (failing, code, answer) => {
  const { client, network } = await filled(1, 1);
  network.interfere = ({ action, signal }) => (action === failing ? answer(signal) : undefined);
  const error = await failureOf(client.processor({ group: "g", topics: ["t"] }).drain(copy, Date.now() + 600));
  expect(error.code).toBe(code);
});

test("an operator lists and aborts", async () => {
  const { client, api } = await newClient();
  await (await startProducer(api.world)).send("t", ["open"]);
  const [{ transactionalId, serial }] = (await client.admin.listTransactions()).transactions;
  expect(await client.admin.abortTransaction(transactionalId, { serial })).toBe("aborted");
  expect(await client.admin.listTransactions()).toEqual({ transactions: [], isComplete: true });
});
