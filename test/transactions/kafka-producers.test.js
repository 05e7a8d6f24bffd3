import { describe, expect } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { upTo } from "../../src/base/collections.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../src/base/sizes.ts";
import { MAX_EPOCH } from "../../src/transactions/commands.ts";
import { committedIn } from "../support/groups.js";
import { fetchAsKafka, produceInTransaction, producersOf } from "../support/kafka-transactions.js";
import { maintain, problemsIn } from "../support/maintenance.js";
import { adminOf, startProducer, TestProducer, valuesAsKafka } from "../support/transactions.js";
import { failureOf, produce, readValues, scenario, toRecord, valuesOf } from "../support/world.js";

const AT_5 = [{ topic: "t", partition: 0, offset: 5 }];
const reasonOf = async (work) => (await failureOf(work)).reason;
const createTopic = (world, fields) => world.process().topics.create({ name: "t", ...fields });

describe.each([true, false])("with KIP-890 %s", (usesKip890) => {
  const start = (world, options) => startProducer(world, { usesKip890, ...options });

  scenario("only what is committed is read, and nothing behind an open transaction", async (world) => {
    await createTopic(world);
    const [first, second] = [await start(world), await start(world, { transactionalId: "q" })];
    await first.send("t", ["aborted"]);
    await second.run(true, "t", ["committed"]);
    await produce(world.process(), "t", ["plain"]);
    expect(await readValues(world.process(), "t")).toEqual([]);
    await first.abort();
    await first.run(true, "t", ["next"]);
    const expected = ["committed", "plain", "next"];
    expect([await readValues(world.process(), "t"), await valuesAsKafka(world.process(), "t")]).toEqual([
      expected,
      expected,
    ]);
    const all = await fetchAsKafka(world.process(), { topic: "t", partition: 0, offset: 0, readsUncommitted: true });
    expect([valuesOf(all.records), all.latest]).toEqual([["aborted", ...expected], 7]);
  });

  scenario("offsets take effect with the commit, and are withheld from a stable fetch until then", async (world) => {
    await createTopic(world);
    const producer = await start(world);
    const stable = async () =>
      (await world.process().coordinator.committed("g", ["t"], undefined, true)).get("t")?.get(0);
    await producer.sendOffsets("g", AT_5);
    expect([await stable(), await committedIn(world)]).toEqual([{ offset: -1, isPending: true }, [null]]);
    await producer.abort();
    expect(await stable()).toBeUndefined();
    await producer.sendOffsets("g", AT_5);
    await producer.commit();
    expect(await stable()).toMatchObject({ offset: 5 });
    const stranger = producer.sendOffsets("g", AT_5, { generation: 3, memberId: "gone" });
    expect(await reasonOf(stranger)).toBe("unknown_member");
  });

  scenario("a new instance aborts the old one's transaction, and fences it", async (world) => {
    await createTopic(world);
    const zombie = await start(world);
    await zombie.send("t", ["zombie"]);
    const next = await start(world);
    expect(next.producer).toEqual({ id: zombie.producer.id, epoch: 1 });
    const steps = [() => zombie.send("t", ["late"]), () => zombie.sendOffsets("g", AT_5), zombie.commit, zombie.abort];
    for (const step of [...steps, () => zombie.start(zombie.producer)]) expect(await reasonOf(step())).toBe("fenced");
    await next.run(true, "t", ["new"]);
    expect(await readValues(world.process(), "t")).toEqual(["new"]);
  });

  scenario("a transaction that times out cannot commit, and its producer can start again", async (world, time) => {
    await createTopic(world);
    const producer = await start(world);
    await producer.send("t", ["slow"]);
    await producer.sendOffsets("g", AT_5);
    await time.sleep(MINUTE_MS + 1);
    await maintain(world);
    const lane = world.process().lanes.of(await world.process().topics.require("t"), 0);
    await lane.catchUp();
    expect([lane.state.transactions.open, await reasonOf(producer.commit())]).toEqual([[], "fenced"]);
    await (await producer.start(producer.producer)).run(true, "t", ["in time"]);
    expect([await readValues(world.process(), "t"), await committedIn(world)]).toEqual([["in time"], [null]]);
  });

  scenario("an end may be sent again, but not changed", async (world) => {
    await createTopic(world);
    const producer = await start(world);
    await producer.send("t", ["v"]);
    const { by } = producer;
    await producer.commit();
    expect(await producersOf(world.process()).end(by, true)).toEqual(producer.producer);
    expect(await reasonOf(producersOf(world.process()).end(by, false))).toBe("invalid_state");
    expect(producer.producer.epoch).toBe(usesKip890 ? 1 : 0);
  });

  for (const [keptEnds, reason] of [
    [500, "transaction_ended"],
    [1, "transaction_forgotten"],
  ]) {
    scenario(`a write that lands after the end is refused as ${reason}`, async (world, time) => {
      const { id } = await createTopic(world);
      const options = { transactions: { keptEnds }, retries: { metadataDeadlineMs: HOUR_MS } };
      const slow = world.process(options);
      const [held, released] = [deferred(), deferred()];
      slow.intercept(
        new RegExp(`metadata.put entries/${id}`),
        (proceed) => (held.resolve(), released.promise.then(proceed)),
      );
      const late = failureOf((await start(world, { process: slow })).send("t", ["late"]));
      await held.promise;
      await start(world, { options });
      await time.sleep(10);
      await (await start(world, { options, transactionalId: "q" })).run(true, "t", ["other"]);
      released.resolve();
      expect((await late).reason).toBe(reason);
      expect(await world.process().fetcher.offsets("t", 0)).toMatchObject({ latest: 2, stable: 2 });
    });
  }
});

scenario("with KIP-890, no request of one transaction is taken for the next", async (world) => {
  await createTopic(world);
  const producer = await startProducer(world);
  await producer.send("t", ["first"]);
  const { by } = producer;
  await producer.commit();
  await producer.send("t", ["second"]);
  const batch = { topic: "t", partition: 0, sequence: 1, records: [toRecord("late")] };
  expect(await reasonOf(produceInTransaction(world.process(), by, batch))).toBe("fenced");
  expect(await reasonOf(producersOf(world.process()).end(by, true))).toBe("fenced");
  await producer.abort();
  expect(await readValues(world.process(), "t")).toEqual(["first"]);
});

scenario("with KIP-890, an abort fences a first write that has yet to arrive", async (world) => {
  await createTopic(world);
  const producer = await startProducer(world);
  const { by } = producer;
  expect(await reasonOf(producer.commit())).toBe("invalid_state");
  await producer.abort();
  const batch = { topic: "t", partition: 0, sequence: 0, records: [toRecord("late")] };
  expect(await reasonOf(produceInTransaction(world.process(), by, batch))).toBe("fenced");
});

scenario("with KIP-890, a warm server's transaction reads its journal only to end it", async (world) => {
  await createTopic(world, { partitions: 4 });
  const process = world.process();
  const producer = await startProducer(world, { process });
  await producer.run(true, "t", ["warm"]);
  process.calls.length = 0;
  for (const partition of upTo(4)) await producer.send("t", ["v"], partition);
  await producer.commit();
  const counts = [/put entries\/transaction/, /range entries\/transaction/, /put entries\/[\da-f]+-0/].map(
    process.count,
  );
  expect(counts).toEqual([2, 1, 5]);
});

scenario(
  "without KIP-890, a write needs its partition added, and an end that a server held up is refused",
  async (world, time) => {
    await createTopic(world, { partitions: 2 });
    const producer = await startProducer(world, { usesKip890: false });
    await producer.send("t", ["first"]);
    const batch = { topic: "t", partition: 1, sequence: 0, records: [toRecord("v")] };
    expect(await reasonOf(produceInTransaction(world.process(), producer.by, batch))).toBe("invalid_state");
    const heldUp = { ...producersOf(world.process()).trusted() };
    await producer.commit();
    await time.sleep(5);
    await producer.send("t", ["second"]);
    expect((await failureOf(producersOf(world.process()).end(producer.by, true, heldUp))).code).toBe("request_expired");
    await producer.abort();
    expect(await readValues(world.process(), "t")).toEqual(["first"]);
  },
);

scenario("a long timeout that has been forgotten does not shut out a short one", async (world) => {
  await createTopic(world);
  const options = { transactions: { keptEnds: 1 } };
  for (const transactionalId of ["a", "b"])
    await (
      await startProducer(world, { options, transactionalId, timeoutMs: 15 * MINUTE_MS })
    ).run(true, "t", ["long"]);
  const process = world.process(options);
  await readValues(process, "t");
  await (await startProducer(world, { process })).run(true, "t", ["short"]);
  expect([await readValues(process, "t"), world.paths.transaction_confirmed_open]).toEqual([
    ["long", "long", "short"],
    1,
  ]);
});

scenario("a producer whose epochs run out gets a new id", async (world) => {
  await createTopic(world);
  const process = world.process();
  const producer = await startProducer(world, { process });
  const { id } = producer.producer;
  for (let epoch = 0; epoch < MAX_EPOCH - 1; epoch += 1000) {
    const count = Math.min(1000, MAX_EPOCH - 1 - epoch);
    const inits = upTo(count).map((index) => ({
      kind: "init",
      inits: 1 + epoch + index,
      timeoutMs: 1000,
      arrivalMs: 0,
    }));
    await process.transactions.directory.using("p", ({ journal }) => journal.appendAll(inits));
  }
  expect((await producer.start()).producer).toEqual({ id, epoch: MAX_EPOCH });
  await producer.run(true, "t", ["last"]);
  expect([producer.producer.id > id, producer.producer.epoch]).toEqual([true, 0]);
  await producer.run(true, "t", ["first"]);
  expect(await valuesAsKafka(process, "t")).toEqual(["last", "first"]);
});

scenario("an id that is not used for a week is deleted, and comes back with a new producer id", async (world, time) => {
  await createTopic(world);
  const producer = await startProducer(world);
  await producer.run(true, "t", ["old"]);
  for (const waitMs of [6 * DAY_MS, DAY_MS, HOUR_MS, HOUR_MS]) {
    expect(await adminOf(world.process()).listIds(10, () => true)).toMatchObject({
      found: { length: waitMs > HOUR_MS ? 1 : 0 },
    });
    await time.sleep(waitMs);
    await maintain(world);
  }
  expect(world.items(/^(?:transactions$|entries\/transaction)/)).toEqual([]);
  expect(await reasonOf(producer.send("t", ["late"]))).toBe("unknown_producer");
  expect((await startProducer(world)).producer.id).toBeGreaterThan(producer.producer.id);
});

scenario("a timeout is bounded by a cluster setting, and some ids are refused", async (world) => {
  const start = (options) => new TestProducer(world, options).start();
  for (const timeoutMs of [0, 15 * MINUTE_MS + 1]) expect(await reasonOf(start({ timeoutMs }))).toBe("invalid_timeout");
  await world.process().catalogue.changeDefaults({ "transaction.max.timeout.ms": `${HOUR_MS}` });
  await start({ timeoutMs: HOUR_MS });
  for (const transactionalId of ["", "a\nb", "x".repeat(256), "__http-3"])
    expect((await failureOf(start({ transactionalId }))).message).toMatch(/^transactionalId: /);
});

scenario("a deleted topic counts as having the end", async (world) => {
  await createTopic(world);
  await createTopic(world, { name: "gone" });
  const producer = await startProducer(world);
  for (const topic of ["gone", "t"]) await producer.send(topic, ["v"]);
  await world.process().topics.delete("gone");
  await producer.commit();
  expect(await readValues(world.process(), "t")).toEqual(["v"]);
});

scenario("an operator lists the open transactions, and aborts one", async (world, time) => {
  await createTopic(world, { partitions: 3 });
  const [older, newer] = [await startProducer(world), await startProducer(world, { transactionalId: "a" })];
  for (const partition of [2, 1]) await older.send("t", ["v"], partition);
  await older.sendOffsets("g", AT_5);
  await time.sleep(10);
  await newer.send("t", ["v"]);
  const listed = async () => (await adminOf(world.process()).listOpen()).transactions;
  expect(await listed()).toMatchObject([
    { transactionalId: "p", serial: 1, state: "open", topics: [{ name: "t", partitions: [1, 2] }], groups: ["g"] },
    { transactionalId: "a" },
  ]);
  expect((await failureOf(adminOf(world.process()).abort("p", 2))).code).toBe("transaction_not_found");
  expect(await adminOf(world.process()).abort("p")).toBe("aborted");
  await newer.commit();
  expect([await listed(), await reasonOf(older.commit())]).toEqual([[], "fenced"]);
});

scenario("a damaged id holds up only its own partitions, until an operator deletes it", async (world, time) => {
  await createTopic(world);
  const producer = await startProducer(world);
  await producer.send("t", ["stuck"]);
  await produce(world.process(), "t", ["behind it"]);
  world.items(/^entries\/transaction/)[0].value[30] ^= 1;
  await time.sleep(MINUTE_MS + 1);
  expect([await readValues(world.process(), "t"), world.warnings]).toEqual([
    [],
    [expect.stringContaining("is damaged")],
  ]);
  expect([(await problemsIn(world)).length, (await adminOf(world.process()).listOpen()).damaged]).toEqual([1, ["p"]]);
  await adminOf(world.process()).abort("p");
  expect([await readValues(world.process(), "t"), await problemsIn(world)]).toEqual([["behind it"], []]);
});
