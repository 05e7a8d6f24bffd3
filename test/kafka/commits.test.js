import { setTimeout as delay } from "node:timers/promises";
import { expect, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { upTo } from "../../src/base/collections.ts";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { int32, request, text } from "../support/frames.js";
import { newBroker, openWire } from "../support/kafka.js";
import { World } from "../support/world.js";

const COORDINATOR_LOAD_IN_PROGRESS = 14;
const FIRST_OF_T = [int32(1), text("t"), int32(1), int32(0)];

/** A connection that commits for partition 0 of topic t from outside the group. Each call gives the error's code. */
async function committer({ server }, group = "g") {
  const wire = await openWire(server.port);
  const frameFor = (offset) =>
    request(8, 5, 0, text(group), int32(-1), text(""), ...FIRST_OF_T, int32(0), int32(offset), text(""));
  return {
    async commit(...offsets) {
      wire.send(...offsets.map(frameFor));
      const codes = [];
      while (codes.length < offsets.length) codes.push((await wire.next()).subarray(-2).readInt16BE());
      return codes;
    },
    async fetch() {
      wire.send(request(9, 1, 0, text(group), ...FIRST_OF_T));
      const answer = (await wire.next()).subarray(-8);
      return { offset: answer.readInt32BE(), error: answer.readInt16BE(6) };
    },
  };
}

async function withTopic(options) {
  const broker = await newBroker(options);
  await broker.process.topics.create({ name: "t" });
  return broker;
}

test("an OffsetCommit that stalls on one server is refused once the client has committed on another", async () => {
  const slow = await withTopic();
  const [first, second] = [await committer(slow), await committer(await newBroker({ world: slow.world }))];
  await first.commit(50);
  const [reached, woken] = [deferred(), deferred()];
  slow.process.intercept(/put entries\/group/, (proceed) => (reached.resolve(), woken.promise.then(proceed)));
  const late = first.commit(100);
  await reached.promise;
  await second.commit(200);
  woken.resolve();
  expect([await late, await second.fetch()]).toEqual([[COORDINATOR_LOAD_IN_PROGRESS], { offset: 200, error: 0 }]);
});

test.each([
  [2, [5, 9, 3, 3, 8, 1]],
  [1, upTo(6)],
])("at level %i, commits that are pipelined on one connection are all taken, in order", async (level, offsets) => {
  const broker = await withTopic({ world: new World({ ...systemRuntime, sleep: delay }, () => 2, level) });
  const { commit, fetch } = await committer(broker);
  expect([await commit(...offsets), await fetch()]).toEqual([
    offsets.map(() => 0),
    { offset: offsets.at(-1), error: 0 },
  ]);
});

test("the empty group id has offsets, as in Kafka", async () => {
  const broker = await withTopic();
  const { commit, fetch } = await committer(broker, "");
  expect([await fetch(), await commit(7), await fetch()]).toEqual([
    { offset: -1, error: 0 },
    [0],
    { offset: 7, error: 0 },
  ]);
  expect((await (await broker.admin()).listGroups()).groups).toMatchObject([{ groupId: "" }]);
  expect((await broker.http.get("/v1/groups/__empty_group_id")).body.partitions).toMatchObject([{ committed: 7 }]);
});
