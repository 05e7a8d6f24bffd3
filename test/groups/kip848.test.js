import { expect } from "vitest";
import { trustedCaller } from "../../src/auth/required-permissions.ts";
import { upTo } from "../../src/base/collections.ts";
import { compilePattern } from "../../src/base/patterns.ts";
import { MINUTE_MS } from "../../src/base/sizes.ts";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { encodeAssignment } from "../../src/groups/classic/consumer-protocol.ts";
import { Kip848Coordinator } from "../../src/groups/kip848/coordinator.ts";
import { fetchedOffset, NEVER, newMember, settled, subscribedTo } from "../support/classic.js";
import { failureOf, scenario } from "../support/world.js";

// Virtual time cannot wait for the library to load.
await compilePattern(systemRuntime, "");

const coordinatorOf = ({ groupServices, groupSettings }) => new Kip848Coordinator(groupServices, groupSettings);

/** A member of group g that takes up each assignment at once. `has` lists its partitions, such as t/0. */
function newConsumer(process, memberId, { instanceId = null, ...profile } = {}) {
  const coordinator = coordinatorOf(process);
  const consumer = { epoch: 0, has: [], assignment: [] };
  const send = (fields) =>
    coordinator.heartbeat("g", {
      memberId,
      instanceId,
      epoch: consumer.epoch,
      profile: { clientId: "c", clientHost: "", names: ["t"], ...profile },
      ...fields,
    });
  return Object.assign(consumer, {
    send,
    async beat() {
      const { epoch, assignment = consumer.assignment } = await send({ owned: consumer.assignment });
      const has = assignment.flatMap(({ name, partitions }) => partitions.map((partition) => `${name}/${partition}`));
      return Object.assign(consumer, { epoch, assignment, has });
    },
    commit: (partition, offset, generation = consumer.epoch) =>
      process.coordinator.commit("g", { memberId, instanceId, generation }, [{ topic: "t", partition, offset }]),
  });
}

async function withTopic(world, partitions) {
  const process = world.process();
  await process.topics.create({ name: "t", partitions });
  return process;
}

async function beatAll(consumers, rounds = 3) {
  for (let round = 0; round < rounds; round++) for (const consumer of consumers) await consumer.beat();
}

const reasonOf = async (promise) => (await failureOf(promise)).reason;
const ENTRY = /metadata.put entries/;

scenario(
  "a member that joins 100 others moves three partitions, and the rest are never paused or written for",
  async (world) => {
    const process = await withTopic(world, 303);
    const consumers = upTo(100).map((serial) => newConsumer(process, `m${serial}`));
    await beatAll(consumers);
    const before = consumers.map(({ has, epoch }) => ({ has, epoch }));
    const [newcomer, entriesBefore] = [newConsumer(process, "new"), process.count(ENTRY)];
    for (let round = 0; round < 4; round++) {
      await beatAll([newcomer, ...consumers], 1);
      const missing = before.flatMap(({ has }, place) => has.filter((one) => !consumers[place].has.includes(one)));
      expect(missing).toHaveLength(3);
    }
    expect([newcomer.has.length, consumers.filter(({ epoch }, place) => epoch !== before[place].epoch).length]).toEqual(
      [3, 3],
    );
    // The join, two steps for each of three members, and the newcomer's.
    expect(process.count(ENTRY) - entriesBefore).toBe(8);
  },
);

scenario("an idle member makes no more writes than a classic one", async (world, time) => {
  const process = await withTopic(world, 1);
  async function writesWhileIdle(intervalMs, beat) {
    const before = process.count(/metadata.(?:put|delete)/);
    for (let waitedMs = 0; waitedMs < 10 * MINUTE_MS; waitedMs += intervalMs) await time.sleep(intervalMs).then(beat);
    return process.count(/metadata.(?:put|delete)/) - before;
  }
  const classic = await settled(world, { sessionTimeoutMs: 45_000, protocols: subscribedTo("t") }, ["t"]);
  const ofClassic = await writesWhileIdle(3000, () => process.coordinator.heartbeat("g", classic));
  await process.coordinator.leave("g", classic);
  const consumer = await newConsumer(process, "m", { pattern: "t.*" }).beat();
  expect([await writesWhileIdle(5000, consumer.beat), ofClassic]).toEqual([60, 67]);
});

scenario("a partition moves only once its owner lets go, and then the old owner cannot commit it", async (world) => {
  const process = await withTopic(world, 2);
  const [first, second] = [await newConsumer(process, "a").beat(), await newConsumer(process, "b").beat()];
  const oldEpoch = first.epoch;
  await first.beat();
  await first.commit(1, 5);
  expect([first.has, (await second.beat()).has]).toEqual([["t/0"], []]);
  await beatAll([first, second], 1);
  expect([second.has, await reasonOf(first.commit(1, 6, oldEpoch))]).toEqual([["t/1"], "stale_epoch"]);
  await first.commit(0, 7, oldEpoch);
  expect((await process.groups.describe("g")).partitions).toMatchObject([
    { committed: 7, owner: "a" },
    { committed: 5, owner: "b" },
  ]);
});

scenario(
  "a heartbeat from before a partition was given does not release it, and lost answers fence nobody",
  async (world) => {
    const process = await withTopic(world, 2);
    const [first, second] = [await newConsumer(process, "a").beat(), await newConsumer(process, "b").beat()];
    await first.send({ epoch: -1 });
    const early = { epoch: second.epoch, owned: [] };
    await second.beat();
    const third = await newConsumer(process, "c").beat();
    expect((await second.send(early)).assignment).toMatchObject([{ partitions: [0, 1] }]);
    expect((await third.beat()).has).toEqual([]);
    await beatAll([second, third]);
    expect([third.has, await reasonOf(second.send(early))]).toEqual([["t/1"], "fenced_epoch"]);
  },
);

scenario(
  "a member that keeps a partition beyond its rebalance timeout is removed, though it beats",
  async (world, time) => {
    const process = await withTopic(world, 2);
    const stuck = await newConsumer(process, "a", { rebalanceTimeoutMs: 8000 }).beat();
    const waiting = await newConsumer(process, "b").beat();
    for (const waitMs of [0, 7000]) await time.sleep(waitMs).then(() => stuck.send({ owned: stuck.assignment }));
    await time.sleep(2000);
    expect([(await waiting.beat()).has, await reasonOf(stuck.beat())]).toEqual([["t/0", "t/1"], "unknown_member"]);
  },
);

scenario(
  "the range assignor shares topics out alike, and a static member keeps its partitions across a restart",
  async (world) => {
    const process = await withTopic(world, 3);
    await process.topics.create({ name: "u", partitions: 3 });
    const member = (id, instanceId) => newConsumer(process, id, { names: ["t", "u"], assignor: "range", instanceId });
    const [second, first] = [member("a", "two"), member("b", "one")];
    await beatAll([second, first]);
    expect([first.has.sort(), second.has.sort()]).toEqual([
      ["t/0", "t/1", "u/0", "u/1"],
      ["t/2", "u/2"],
    ]);
    expect(await reasonOf(member("c", "one").beat())).toBe("unreleased_instance");
    await first.send({ epoch: -2 });
    const { epoch } = await second.beat();
    expect([(await member("c", "one").beat()).has.sort(), (await second.beat()).epoch]).toEqual([first.has, epoch]);
    expect(await reasonOf(first.beat())).toBe("fenced_instance");
  },
);

scenario(
  "a pattern follows the topics, and one that would make a backtracking matcher hang is matched",
  async (world) => {
    const process = await withTopic(world, 1);
    await process.topics.create({ name: "a".repeat(249) });
    const consumer = await newConsumer(process, "m", { names: [], pattern: "(a+)+b|logs-.*" }).beat();
    expect(consumer.has).toEqual([]);
    for (const name of ["logs-1", "old-logs-1"]) await world.process().topics.create({ name });
    expect((await consumer.beat()).has).toEqual(["logs-1/0"]);
    await world.process().topics.delete("logs-1");
    expect((await consumer.beat()).has).toEqual([]);
    for (const [pattern, cause] of [
      ["(?<=a)\\1", /RE2's syntax/],
      ["a".repeat(5000), /at most 4096/],
      ["(a{1000})".repeat(20), /instructions/],
      [`(${"a".repeat(4000)}){1000}`, /instructions/],
      [`(?i)${"[B-\\x{1e942}]".repeat(290)}`, /ignores case/],
    ])
      expect((await failureOf(newConsumer(process, "bad", { pattern }).beat())).message).toMatch(cause);
  },
);

scenario(
  "an empty group keeps its offsets as it changes protocol, and cannot have HTTP members beside Kafka's",
  async (world) => {
    const process = await withTopic(world, 1);
    const classic = await settled(world, { protocols: subscribedTo("t") }, ["t"]);
    await classic.commit(3);
    await process.coordinator.leave("g", classic);
    const consumer = await newConsumer(process, "m").beat();
    expect(await fetchedOffset(world)).toBe(3);
    const poll = () =>
      process.consumers.poll("g", {
        topics: ["t"],
        autoOffsetReset: "earliest",
        maxRecords: 1,
        maxBytes: 1,
        waitMs: 0,
      });
    expect((await failureOf(poll())).code).toBe("group_active");
    await consumer.commit(0, 0);
    await consumer.send({ epoch: -1 });
    await poll();
    expect([await fetchedOffset(world), await reasonOf(newConsumer(process, "n").beat())]).toEqual([0, "mixed"]);
  },
);

scenario(
  "a classic member keeps its partition and its commits as the group is converted, and converted back",
  async (world) => {
    const process = await withTopic(world, 1);
    const classic = await settled(world, { protocols: subscribedTo("t") }, ["t"]);
    const consumer = await newConsumer(process, "m").beat();
    await classic.commit(1);
    expect([consumer.has, await classic.beat()]).toEqual([[], "ok"]);
    await consumer.send({ epoch: -1 });
    await classic.commit(2);
    expect([await classic.beat(), await fetchedOffset(world)]).toEqual(["rebalancing", 2]);
    expect(await classic.join()).toMatchObject({ leaderId: classic.memberId });
  },
);

scenario("a group whose assignor sends data of its own is not converted", async (world) => {
  const process = await withTopic(world, 1);
  const classic = await newMember(world, { protocols: subscribedTo("t") }).join();
  const assignment = Buffer.concat([encodeAssignment([]).subarray(0, -4), Buffer.of(0, 0, 0, 1, 7)]);
  const request = {
    ...classic,
    protocolType: null,
    protocol: null,
    assignments: [{ memberId: classic.memberId, assignment }],
  };
  await process.coordinator.sync("g", request, NEVER);
  expect([await reasonOf(newConsumer(process, "m").beat()), await classic.beat()]).toEqual(["not_convertible", "ok"]);
});

scenario("ten classic members that start together rebalance once, after the initial delay", async (world, time) => {
  const startedMs = time.nowMs();
  const members = await Promise.all(
    upTo(10).map((serial) => time.sleep(200 * serial).then(() => newMember(world).join())),
  );
  expect([members.map(({ generation }) => generation), members[0].members.length]).toEqual([Array(10).fill(1), 10]);
  expect(time.nowMs() - startedMs).toBeGreaterThanOrEqual(1800 + 3000);
  expect(time.nowMs() - startedMs).toBeLessThan(1800 + 4500);
});

scenario(
  "a group's own session timeout reaches its running members, and damaged settings can be replaced",
  async (world, time) => {
    const process = await withTopic(world, 1);
    const consumer = await newConsumer(process, "m").beat();
    const change = () =>
      world.process().groupSettings.change("g", { "consumer.session.timeout.ms": "6000" }, trustedCaller(time));
    await change();
    await time.sleep(30_000);
    expect((await consumer.send({})).heartbeatIntervalMs).toBe(2000);
    await time.sleep(8000);
    expect(await reasonOf(consumer.beat())).toBe("unknown_member");
    world.items(/group-settings/)[0].value.fill(1, 20);
    expect((await failureOf(process.groupSettings.read("g"))).code).toBe("data_damaged");
    expect((await change()).given).toEqual({ "consumer.session.timeout.ms": "6000" });
  },
);
