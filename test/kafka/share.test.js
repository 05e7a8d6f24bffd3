import { expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { splitBatches } from "../../src/records/batch.ts";
import { ShareAdmin } from "../../src/share/share-admin.ts";
import { allow } from "../suites/access.js";
import { errorsIn, newClient } from "../support/kafka-client.js";
import { newBroker } from "../support/kafka.js";
import { runMaintenance } from "../support/maintenance.js";
import { messagesIn } from "../support/share.js";
import { until } from "../support/wait.js";
import { produce, readValues, World } from "../support/world.js";

const [ACCEPT, RELEASE, REJECT, RENEW] = [1, 2, 3, 4];

/** Topic t, and a way to make share consumers. Only `clock` moves the time on. */
async function sharing({ partitions = 2, ...options } = {}) {
  const clock = { nowMs: Date.now() };
  const broker = await newBroker({ world: new World({ ...systemRuntime, nowMs: () => clock.nowMs }), ...options });
  const topic = await broker.process.topics.create({ name: "t", partitions });
  const admin = await newClient(broker.server.port);
  let members = 0;
  async function consumer({ group = "g", names = ["t"], own = upTo(partitions), key } = {}) {
    const [client, memberId] = [await newClient(broker.server.port, { key }), `m${members++}`];
    const joined = await client.ask("ShareGroupHeartbeat", { group, memberId, names });
    let epoch = 0;
    const send = (api, fields) => client.ask(api, { group, memberId, epoch: epoch++, ...fields });
    return {
      ...client,
      joined,
      send,
      leave: () => client.ask("ShareGroupHeartbeat", { group, memberId, epoch: -1 }),
      /** Each record as its value, its place and its delivery count. */
      async fetch(fields) {
        const topics = joined.assignment.topics.map(({ topicId: id }) => ({
          id,
          partitions: own.map((partition) => ({ partition })),
        }));
        const answer = await send("ShareFetch", { topics, maxRecords: 1000, maxBytes: 1 << 20, ...fields });
        return errorsIn(answer).length > 0 ? errorsIn(answer) : recordsIn(answer);
      },
      async settle(partition, firstOffset, ...types) {
        const batches = [{ firstOffset, lastOffset: firstOffset + types.length - 1, types }];
        const topics = [{ id: topic.id, partitions: [{ partition, batches }] }];
        return errorsIn(await send("ShareAcknowledge", { topics, isRenewal: types.includes(RENEW) }));
      },
    };
  }
  const send = (...records) =>
    broker.http.produce(
      "t",
      records.map((one) => ({ partition: 0, ...(one.value ? one : { value: one }) })),
    );
  const configure = async (settings, name = "g") => {
    const configs = Object.entries(settings).map(([setting, value]) => ({ name: setting, value }));
    return errorsIn(await admin.ask("IncrementalAlterConfigs", { resources: [{ type: 32, name, configs }] }));
  };
  const positions = async () => {
    const [{ topics }] = (await admin.ask("DescribeShareGroupOffsets", { groups: [{ group: "g" }] })).groups;
    return topics[0].partitions.map(({ startOffset, lag }) => [startOffset, lag]);
  };
  return {
    ...broker,
    clock,
    admin,
    consumer,
    send,
    configure,
    positions,
    queue: async (name = "g") => (await broker.http.get(`/v1/queues/${name}`)).body,
  };
}

async function recordsIn({ topics }) {
  const partitions = topics
    .flatMap((topic) => topic.partitions)
    .map((one) => ({ ...one, batches: splitBatches(one.records) }));
  return (await messagesIn(partitions)).map(
    ({ partition, record, deliveryCount }) => `${record.value} ${partition}/${record.offset} #${deliveryCount}`,
  );
}

test("a new group begins at the end, is a queue, and shares its messages with HTTP workers", async () => {
  const { consumer, send, queue, http } = await sharing();
  await send("before");
  const member = await consumer();
  await send("a", "b", "c");
  expect(await member.fetch({ maxRecords: 2 })).toEqual(["a 0/1 #1", "b 0/2 #1"]);
  expect((await http.post("/v1/queues/g/receive", {})).body.messages).toMatchObject([{ value: "c" }]);
  expect([await member.settle(0, 1, ACCEPT), await member.settle(0, 3, ACCEPT)]).toEqual([
    [],
    ["INVALID_RECORD_STATE"],
  ]);
  expect(await queue()).toMatchObject({ topic: "t", backoffMs: 0, counts: { acknowledged: 1, inFlight: 2 } });
  expect((await http.post("/v1/groups/g/poll", { topics: ["t"] })).body.detail).toMatch(/is a Kafka share group/);
});

test("a fetch has one priority and only its own partitions, and waits for a delay", async () => {
  const { consumer, send, clock } = await sharing();
  const [first, second] = [await consumer({ own: [0] }), await consumer({ own: [1] })];
  await send(
    "low",
    { value: "high", priority: 5 },
    { value: "later", delayMs: 5000 },
    { value: "other", partition: 1, priority: 9 },
  );
  expect([await first.fetch(), await first.fetch(), await first.fetch()]).toEqual([
    ["high 0/1 #1"],
    ["low 0/0 #1"],
    [],
  ]);
  clock.nowMs += 5000;
  expect([await second.fetch(), await second.fetch(), await first.fetch()]).toEqual([
    ["other 1/0 #1"],
    [],
    ["later 0/2 #1"],
  ]);
});

test("a fetch that waits makes few reads while only another partition has messages due", async () => {
  const { consumer, send, process } = await sharing();
  const [member, other] = [await consumer({ own: [0] }), await consumer({ own: [1] })];
  await send({ value: "v", partition: 1 });
  await other.fetch();
  await other.settle(1, 0, RELEASE);
  const callsBefore = process.calls.length;
  expect(await member.fetch({ waitMs: 300 })).toEqual([]);
  expect(process.calls.length - callsBefore).toBeLessThan(50);
});

test("a long run is sent in its stored batch, still compressed, and its accept shares an entry with the next receive", async () => {
  const { consumer, send, http, process, queue } = await sharing();
  await http.call("PATCH", "/v1/topics/t", { config: { "compression.type": "gzip" } });
  const member = await consumer();
  await send(...upTo(100).map((serial) => `${serial}`.padEnd(1000)));
  const id = member.joined.assignment.topics[0].topicId;
  const fetch = (batches) =>
    member.send("ShareFetch", { topics: [{ id, partitions: [{ batches }] }], maxRecords: 40, maxBytes: 1 << 20 });
  await fetch([]);
  const entriesBefore = process.count(/put entries/);
  const answer = await fetch([{ firstOffset: 0, lastOffset: 39, types: [ACCEPT] }]);
  expect([process.count(/put entries/) - entriesBefore, answer.topics[0].partitions[0].records.length < 5000]).toEqual([
    1,
    true,
  ]);
  expect((await recordsIn(answer)).map((one) => parseInt(one))).toEqual(upTo(80).slice(40));
  expect((await queue()).counts).toMatchObject({ acknowledged: 40, inFlight: 40, ready: 20 });
});

test("a long run that compaction has thinned since it was scanned gives what is left, and counts the rest as lost", async () => {
  const { consumer, send, http, process, queue, clock } = await sharing();
  await http.call("PATCH", "/v1/topics/t", {
    config: { "cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0 },
  });
  const member = await consumer();
  await send(...upTo(40).map((serial) => ({ key: `${serial === 5 ? 6 : serial}`, value: `${serial}` })));
  expect((await queue()).counts.ready).toBe(40);
  clock.nowMs += 10;
  await runMaintenance(process, { waitForTrim: false });
  expect((await member.fetch()).map((one) => parseInt(one))).toEqual(upTo(40).filter((serial) => serial !== 5));
  expect((await queue()).counts).toMatchObject({ inFlight: 39, lost: 1 });
});

test("a lock runs out unless it is renewed, and then only the new holder can settle", async () => {
  const { consumer, send, clock, configure } = await sharing();
  await configure({ "share.record.lock.duration.ms": "10000" });
  const [slow, other] = [await consumer(), await consumer()];
  await send("renewed", "dropped");
  await slow.fetch();
  clock.nowMs += 6000;
  await slow.settle(0, 0, RENEW);
  clock.nowMs += 6000;
  expect(await other.fetch()).toEqual(["dropped 0/1 #2"]);
  expect([await slow.settle(0, 1, ACCEPT), await slow.settle(0, 0, ACCEPT), await other.settle(0, 1, ACCEPT)]).toEqual([
    ["INVALID_RECORD_STATE"],
    [],
    [],
  ]);
});

test("a lost connection releases what it held, and the last delivery or a rejection makes a dead letter that can be redriven", async () => {
  const { consumer, send, configure, http, queue } = await sharing();
  const [lost, member] = [await consumer(), await consumer()];
  await configure({ "share.delivery.count.limit": "2" });
  await send("fails", "refused");
  await lost.fetch();
  lost.close();
  await until("the release", async () => (await queue()).counts.ready === 2);
  expect(await member.fetch()).toEqual(["fails 0/0 #2", "refused 0/1 #2"]);
  await member.settle(0, 0, RELEASE, REJECT);
  expect((await http.readAll("g-dead")).map(({ value }) => value).sort()).toEqual(["fails", "refused"]);

  await http.post("/v1/queues/g/redrive");
  expect(await (await consumer({ own: [1] })).fetch()).toEqual([]);
  expect([await member.fetch(), await member.settle(0, 0, ACCEPT, ACCEPT)]).toEqual([
    ["fails 0/0 #1", "refused 0/1 #1"],
    [],
  ]);
});

test("each topic has a queue, under any group id, and deleting the group deletes only those that it made", async () => {
  const { consumer, http, admin } = await sharing();
  await http.post("/v1/topics", { name: "u", partitions: 2 });
  await http.call("PUT", "/v1/queues/g", { topic: "t" });
  const members = [await consumer({ names: ["t", "u", "absent"] }), await consumer({ group: "é/1" })];
  const names = async () => (await http.get("/v1/queues")).body.queues.map(({ name }) => name);
  expect(await names()).toEqual([expect.stringMatching(/^__1-[\da-f]{16}$/), "g", "g--u"]);
  const waiting = members[0].fetch({ waitMs: 30_000 });
  await http.produce("u", [{ value: "v", partition: 1 }]);
  expect(await waiting).toEqual(["v 1/0 #1"]);

  expect(errorsIn(await admin.ask("DeleteGroups", { groups: ["g"] }))).toEqual(["NON_EMPTY_GROUP"]);
  for (const member of members) await member.leave();
  expect([errorsIn(await admin.ask("DeleteGroups", { groups: ["g", "é/1"] })), await names()]).toEqual([[], ["g"]]);
});

test("moving one partition's offset leaves the other's messages as they are, though they have been spilled", async () => {
  const { consumer, send, admin, positions, queue, clock, process } = await sharing({
    processOptions: { queues: { chunkSpans: 1 } },
  });
  const member = await consumer();
  await send(...upTo(20).map((serial) => ({ value: `${serial}`, partition: serial % 2, delayMs: 1000 + serial })));
  clock.nowMs += 1002;
  expect([await member.fetch(), await member.fetch()].flat().sort()).toEqual(["0 0/0 #1", "1 1/0 #1", "2 0/1 #1"]);
  await member.settle(1, 0, ACCEPT);
  expect([await positions(), process.count(/objects.put log\/queues/) > 0]).toEqual([
    [
      [0, 10],
      [1, 9],
    ],
    true,
  ]);

  const move = async () =>
    errorsIn(
      await admin.ask("AlterShareGroupOffsets", {
        group: "g",
        topics: [{ name: "t", partitions: [{ partition: 0, startOffset: 8 }] }],
      }),
    );
  expect(await move()).toEqual(["NON_EMPTY_GROUP"]);
  await member.leave();
  expect([await move(), await positions()]).toEqual([
    [],
    [
      [8, 2],
      [1, 9],
    ],
  ]);
  expect((await queue()).counts).toMatchObject({ ready: 0, inFlight: 0, delayed: 11, lost: 0 });
  clock.nowMs += 1000;
  const [next, values] = [await consumer(), []];
  for (let got; (got = await next.fetch()).length > 0;) values.push(...got.map((one) => parseInt(one)));
  expect(values.sort((left, right) => left - right)).toEqual([3, 5, 7, 9, 11, 13, 15, 16, 17, 18, 19]);
});

test("a group can begin at a time, and its settings show what its queue has", async () => {
  const { consumer, send, clock, configure, http, admin } = await sharing();
  await send({ value: "old", timestamp: clock.nowMs - 7_200_000 }, "new");
  expect(await configure({ "share.auto.offset.reset": "by_duration:PT1H" })).toEqual([]);
  for (const bad of [{ "share.auto.offset.reset": "by_duration:1h" }, { "share.heartbeat.interval.ms": "50000" }])
    expect(await configure(bad)).toEqual(["INVALID_CONFIG"]);
  expect(await (await consumer()).fetch()).toEqual(["new 0/1 #1"]);
  await http.call("PUT", "/v1/queues/g", { topic: "t", maxAttempts: 9 });
  const described = await admin.ask("DescribeConfigs", {
    resources: [{ type: 32, name: "g", keys: ["share.delivery.count.limit"] }],
  });
  expect(described.resources[0].configs).toMatchObject([{ value: "9", source: 8 }]);
});

test("a group's permission covers its own queues, but not another queue of its name, or a topic named like its dead letters", async () => {
  const { consumer, http, process } = await sharing();
  await http.call("PUT", "/v1/queues/mailer", { topic: "t" });
  await http.post("/v1/topics", { name: "orders-dead" });
  await process.keys.create({ name: "admin", permissions: [allow("admin:cluster")] });
  const joinAs = async (group, ...more) => {
    const { key } = await process.keys.create({
      name: "k",
      permissions: ["read:group:*", "read:topic:t", ...more].map(allow),
    });
    return errorsIn((await consumer({ group, key })).joined);
  };
  expect([await joinAs("new"), await joinAs("mailer"), await joinAs("mailer", "read:queue:mailer")]).toEqual([
    [],
    ["GROUP_AUTHORIZATION_FAILED"],
    [],
  ]);
  expect([await joinAs("orders"), await joinAs("orders", "write:topic:orders-dead")]).toEqual([
    ["TOPIC_AUTHORIZATION_FAILED"],
    [],
  ]);
});

test("a range of any length is refused at once, and a connection has at most 16 sessions", async () => {
  const { consumer, process } = await sharing();
  const member = await consumer();
  await member.fetch();
  const batches = [{ firstOffset: 0, lastOffset: 2 ** 60, types: [ACCEPT] }];
  const topics = [{ id: (await process.topics.require("t")).id, partitions: [{ partition: 0, batches }] }];
  expect(errorsIn(await member.ask("ShareAcknowledge", { group: "g", memberId: "m0", epoch: 1, topics }))).toEqual([
    "INVALID_RECORD_STATE",
  ]);
  const errors = [];
  for (const serial of upTo(16))
    errors.push(...errorsIn(await member.ask("ShareFetch", { group: "g", memberId: `more ${serial}` })));
  expect(errors).toEqual(["SHARE_SESSION_LIMIT_REACHED"]);
});

test("records of a partition that is added during a fetch wait for a fetch that names it", async () => {
  const { consumer, process, http, queue, clock } = await sharing();
  const member = await consumer();
  const readsBefore = process.count(/entries\/queue-/);
  const waiting = member.fetch({ waitMs: 30_000 });
  await until("the fetch to begin", () => process.count(/entries\/queue-/) > readsBefore);
  await process.topics.change("t", { partitions: 4 });
  await http.produce("t", [{ partition: 3, value: "added" }]);
  // A fetch that waits has the queue scan the topic again only once its copy of the topic is old.
  clock.nowMs += 2000;
  await until("the queue to count it", async () => (await queue()).counts.ready === 1);
  await http.produce("t", [{ partition: 0, value: "known" }]);
  expect(await waiting).toEqual([expect.stringContaining("known")]);
  expect(await (await consumer({ own: [3] })).fetch()).toEqual([expect.stringContaining("added")]);
});

test("a partition that is acknowledged twice in a request is refused, and HTTP does not reset a share group", async () => {
  const { consumer, send, http } = await sharing();
  const member = await consumer();
  await send("a");
  await member.fetch();
  const [{ topicId: id }] = member.joined.assignment.topics;
  const once = { id, partitions: [{ partition: 0, batches: [{ firstOffset: 0, lastOffset: 0, types: [ACCEPT] }] }] };
  expect(errorsIn(await member.send("ShareAcknowledge", { topics: [once, once] }))).toContain("INVALID_REQUEST");
  await member.leave();
  const refusal = { status: 400, body: { detail: expect.stringMatching(/share group/) } };
  expect(await http.post("/v1/groups/g/reset", { to: "earliest", topics: ["t"] })).toMatchObject(refusal);
});

test("a deleted group can use its own dead-letter topic again, and deleting a topic's offsets frees its place", async () => {
  const { consumer, process } = await sharing();
  const permissions = ["read:topic:t", "read:group:g"].map(allow);
  await process.keys.create({ name: "admin", permissions: [allow("admin:cluster")] });
  const { key } = await process.keys.create({ name: "k", permissions });
  const member = await consumer({ key });
  await produce(process, "t", [{ value: "a", partition: 0 }]);
  await member.fetch();
  expect(await member.settle(0, 0, REJECT)).toEqual([]);
  await member.leave();
  const shareAdmin = new ShareAdmin(process);
  await shareAdmin.deleteOffsets("g", "t");
  expect([await shareAdmin.topicsOf("g"), await readValues(process, "g-dead")]).toEqual([[], ["a"]]);
  await process.groups.delete("g");
  expect(errorsIn((await consumer({ key })).joined)).toEqual([]);
});
