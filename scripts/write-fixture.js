// Writes a small data folder with everything that this version can store, and beside it what it holds:
//   npx tsx scripts/write-fixture.js test/fixtures/data-NAME
// A released fixture is never written again. A new format gets a new one.
import assert from "node:assert/strict";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { trustedCaller } from "../src/auth/required-permissions.ts";
import { deferred } from "../src/base/async.ts";
import { upTo } from "../src/base/collections.ts";
import { SingleRun } from "../src/scheduler/single-run.ts";
import { upgrade } from "../src/cluster/upgrade.ts";
import { CODEC_NAMES } from "../src/records/codec.ts";
import { encodeAssignment } from "../src/groups/classic/consumer-protocol.ts";
import { Kip848Coordinator } from "../src/groups/kip848/coordinator.ts";
import { ShareAdmin } from "../src/share/share-admin.ts";
import { ShareGroups } from "../src/share/share-groups.ts";
import { ShareSession } from "../src/share/share-session.ts";
import { Dispatcher } from "../src/subscriptions/dispatcher.ts";
import { contentsOf, deviceWith, kafkaContentsOf, mqttOn, onFunction, openAt } from "../test/fixtures/contents.js";
import { subscribedTo } from "../test/support/classic.js";
import { produceInTransaction, producersOf } from "../test/support/kafka-transactions.js";
import { field, produceBySchema, proto, record, registryOf } from "../test/support/schemas.js";
import { ACCEPTED, failed, outage, RecordingTarget } from "../test/support/subscriptions.js";

const [target] = process.argv.slice(2);
mkdirSync(target);
const timeMs = Date.now();
const { bucketlog, withKey, close } = await openAt(join(target, "folder"), timeMs, {
  produce: { maxInlineBytes: 600, adoptable: { sliceBytes: 2500, runBytes: 1000, blockBytes: 2000 } },
  journal: { checkpointEntries: 8, inlineCheckpointBytes: 700, trimDelayMs: 0 },
  maintenance: { ownObjectBytes: 1500, objectsPerPage: 2 },
  queues: { chunkSpans: 2 },
  tables: { mergeCount: 2 },
});
await upgrade(bucketlog);
const { key } = await bucketlog.keys.create({ name: "admin", permissions: [{ access: "admin", resource: "cluster" }] });
const api = withKey(key);
async function call(method, path, body, headers) {
  const answer = await api.call(method, `/v1/${path}`, body, headers);
  assert.ok(answer.status < 300, answer.text);
  return answer.body;
}
const post = (...request) => call("POST", ...request);
const produce = (topic, records) => post(`topics/${topic}/records`, { records });

await call("PATCH", "cluster", {
  config: { "log.retention.ms": -1, "log.roll.ms": 1, "group.initial.rebalance.delay.ms": 50 },
});
const revoked = await post("keys", {
  name: "revoked",
  permissions: [
    { access: "read", resource: "queue", name: "m*" },
    { access: "write", resource: "subscription", name: "s*" },
    { access: "create", resource: "topic", name: "t*" },
  ],
});
await call("DELETE", `keys/${revoked.id}`);
const permissions = [{ access: "read", resource: "topic", name: "orders" }];
const hourMs = 3_600_000;
const expiring = await post("keys", { name: "expiring", permissions, expiresAt: timeMs + hourMs });
const replaced = await post("keys", { name: "rotated", permissions });
const rotated = await post(`keys/${replaced.id}/rotate`, { overlapMs: hourMs });
const grant = (role, grantId) =>
  post("roles/grant", { arn: `arn:aws:iam::111122223333:role/${role}`, grantId, permissions });
await grant("team/billing", "cdk:orders");
await grant("billing", "manual");
await post("roles/grant", { arn: "jwt:Billing service", grantId: "kafka-acls", permissions });
await post("roles/withdraw", { arn: (await grant("gone", "manual")).arn, grantId: "manual" });
await post("topics", { name: "orders", partitions: 3, lanes: 2 });
await post("topics", { name: "state", config: { "cleanup.policy": "compact" } });
for (const name of ["jobs", "deleted", "codecs"]) await post("topics", { name });
await call("DELETE", "topics/deleted");
await produce(
  "orders",
  upTo(30).map((n) => ({
    key: `k${n}`,
    value: `order ${n} é`.padEnd(n % 3 ? 0 : 300, "."),
    headers: [{ key: "h", value: n % 2 ? null : "v" }],
  })),
);
await produce(
  "state",
  upTo(12).map((n) => ({ key: `k${n % 4}`, value: n === 11 ? null : `${n}` })),
);
for (const codec of CODEC_NAMES) {
  await call("PATCH", "topics/codecs", { config: { "compression.type": codec } });
  await produce("codecs", [{ value: codec.repeat(30) }, { value: "AP8=", valueEncoding: "base64" }]);
}
await call("DELETE", "topics/orders/partitions/0/records?before=2");
await post("topics", { name: "busy", partitions: 2 });
const flushBusy = (serial) =>
  produce(
    "busy",
    [1, 0].map((partition) => ({ partition, value: `${partition}/${serial}`.padEnd(1300, ".") })),
  );
for (const serial of upTo(7)) await flushBusy(serial);

const { cursor } = await post("groups/billing/poll", { topics: ["orders"], maxRecords: 7 });
for (const action of ["commit", "leave"]) await post(`groups/billing/${action}`, { cursor });
const joining = {
  id: "",
  clientId: "c",
  clientHost: "",
  sessionTimeoutMs: 3_600_000,
  rebalanceTimeoutMs: 1000,
  protocols: [["range", ""]],
};
const { signal } = new AbortController();
const claim = { ...(await bucketlog.coordinator.join("kafka", "consumer", joining, signal)), instanceId: null };
await bucketlog.coordinator.sync("kafka", { ...claim, protocolType: null, protocol: null, assignments: [] }, signal);
await bucketlog.coordinator.commit("kafka", claim, [{ topic: "state", partition: 0, offset: 5, metadata: "note" }]);

// A classic group is being rolled to KIP-848: its classic member has yet to give up a partition. A static member is away.
const requester = () => trustedCaller(bucketlog.context.runtime);
const sessions = { "consumer.session.timeout.ms": "3600000", "share.session.timeout.ms": "3600000" };
const shareSettings = { "share.auto.offset.reset": "earliest", "share.record.lock.duration.ms": "3600000" };
await bucketlog.groupSettings.change("rolling", sessions, requester());
await bucketlog.groupSettings.change("sharing", { ...sessions, ...shareSettings }, requester());
const classic = { ...joining, rebalanceTimeoutMs: hourMs, protocols: subscribedTo("busy") };
const rolled = { ...(await bucketlog.coordinator.join("rolling", "consumer", classic, signal)), instanceId: null };
const both = encodeAssignment([0, 1].map((partition) => ({ topic: "busy", partition })));
const assignments = [{ memberId: rolled.memberId, assignment: both }];
await bucketlog.coordinator.sync("rolling", { ...rolled, protocolType: null, protocol: null, assignments }, signal);
const kip848 = new Kip848Coordinator(bucketlog.groupServices, bucketlog.groupSettings);
const profile = { clientId: "c", clientHost: "", rebalanceTimeoutMs: hourMs };
const beat = (memberId, epoch, fields) =>
  kip848.heartbeat("rolling", { memberId, epoch, instanceId: memberId, profile: { ...profile, ...fields } });
await beat("running", 0, { pattern: "bus.", assignor: "range" });
await bucketlog.coordinator.commit("rolling", rolled, [{ topic: "busy", partition: 0, offset: 2 }]);
await beat("away", 0, { names: ["state"] });
await beat("away", -2);

// A share group has spilled messages, some of which a reset has dropped, and a member that has settled a run and holds another.
await post("topics", { name: "tasks", partitions: 2 });
await produce(
  "tasks",
  upTo(40).map((n) => ({ partition: n % 2, value: `task ${n}`, delayMs: n > 15 ? 86_400_000 - n : 0 })),
);
const [shareGroups, tasks] = [new ShareGroups(bucketlog), await bucketlog.topics.find("tasks")];
const shareBeat = (epoch) => shareGroups.heartbeat("sharing", { ...profile, memberId: "m", epoch, names: ["tasks"] });
await shareBeat(0);
const session = new ShareSession(bucketlog, "sharing");
const limits = { maxMessages: 6, maxBytes: 1 << 20, waitMs: 0 };
await session.fetch([{ topic: tasks, partitions: new Set([0]) }], limits, requester());
const runs = [{ firstOffset: 0, lastOffset: 2, verdict: "accept" }];
session.acknowledge(tasks, [{ partition: 0, runs }], requester());
await session.flush();
await shareBeat(-1);
await new ShareAdmin(bucketlog).reset("sharing", "tasks", [[1, 18]]);
await shareBeat(0);

await produce(
  "jobs",
  upTo(30).map((n) => ({ value: `job ${n}`, priority: n === 4 ? 9 : 0, delayMs: n > 5 ? 86_400_000 - n : 0 })),
);
await call("PUT", "queues/mailer", { topic: "jobs", visibilityTimeoutMs: 3_600_000 });
const [acked, rejected, held] = (await post("queues/mailer/receive", { maxMessages: 3 })).messages;
await post("queues/mailer/ack", { receipts: [acked.receipt] });
await post("queues/mailer/reject", { receipts: [rejected.receipt], reason: "why" });
// Both kinds of transaction are sealed, committed and aborted. Later ones stay unsealed, and one stays open.
await post("topics", { name: "ledger" });
await call("PUT", "queues/postings", { topic: "ledger", deadLetterTopic: null });
const teller = { transactionalId: "teller", usesKip890: true };
teller.producer = await producersOf(bucketlog).init("teller", 900_000);
async function tell(value, isCommit) {
  await produceInTransaction(bucketlog, teller, {
    topic: "ledger",
    partition: 0,
    sequence: 0,
    records: [{ value: Buffer.from(value) }],
  });
  const outsider = { group: "tellers", generation: -1, memberId: "", instanceId: null };
  await producersOf(bucketlog).commitOffsets(teller, outsider, [{ topic: "jobs", partition: 0, offset: value.length }]);
  if (isCommit !== undefined) teller.producer = await producersOf(bucketlog).end(teller, isCommit);
}
await tell("committed", true);
await tell("aborted", false);
const transaction = {
  body: { writes: [{ topic: "ledger", records: [{ value: "over HTTP" }] }] },
  headers: { "idempotency-key": "once" },
};
transaction.answer = await post("transactions", transaction.body, transaction.headers);

// Schemas of each type, one of them imported and referred to, and a table that has had two versions and a merge.
const registry = registryOf(api);
await registry.call("PUT", "/mode/place", { mode: "IMPORT" });
await registry.register("place", record("Place", field("city", "string")), { id: 70, guid: crypto.randomUUID() });
await registry.register("proto/é", proto("message M { int64 id = 1; }"), { schemaType: "PROTOBUF" });
await registry.register("json", { type: "object" }, { schemaType: "JSON", metadata: { properties: { owner: "a" } } });
await registry.call("DELETE", "/subjects/json");
await registry.call("PUT", "/config", { compatibility: "BACKWARD_TRANSITIVE" });
await post("topics", { name: "trips", config: { "table.enabled": true, "schema.validation": "full" } });
for (const type of ["int", "long"]) {
  const references = [{ name: "Place", subject: "place", version: 1 }];
  const id = await registry.register("trips-value", record("Trip", field("km", type), field("to", "Place")), {
    references,
  });
  await produceBySchema(api, "trips", [{ km: type.length, to: { city: "Lyon" } }], `&schemaId=${id}`);
  assert.deepEqual((await new SingleRun(bucketlog, { budgetMs: 60_000 }).run()).failures, []);
}
await produceBySchema(api, "trips", [{ km: 5, to: { city: "Oslo" } }]);

// These stay unsealed: two in entries, and one in an intake object.
const producer = { ...(await post("producers")), sequences: { 1: 0 } };
const retries = [
  { body: { records: [{ value: "keyed" }] }, headers: { "idempotency-key": "once" } },
  { body: { records: [{ value: "sequenced", partition: 1 }], producer } },
];
for (const retry of retries) retry.answer = await post("topics/orders/records", retry.body, retry.headers);
await produce("orders", [{ value: "large".repeat(200) }]);
// So do a flush object, and a request that reserved its key.
await flushBusy(7);
const spread = [0, 1].map((partition) => ({ partition, value: "reserved".repeat(50) }));
retries.push({ body: { records: spread }, headers: { "idempotency-key": "reserved" } });
retries[2].answer = await post("topics/orders/records", retries[2].body, retries[2].headers);

await tell("aborted, unsealed", false);
await tell("open");

// One subscription has a dead letter and a retry, one an outage, one is paused, and one's dispatcher dies with the claim.
const webhook = { url: "https://example.com/hook" };
const lambda = { lambda: "arn:aws:lambda:us-east-1:111122223333:function:notify" };
const subscribe = (name, definition) => call("PUT", `subscriptions/${name}`, { backoffMs: hourMs, ...definition });
function dispatch(name, answer) {
  const target = Object.assign(new RecordingTarget(bucketlog.context.runtime), { answer });
  return new Dispatcher(bucketlog, () => target, { claimMs: hourMs }).dispatch(name, onFunction);
}
const shipping = { topics: ["orders"], target: webhook, batchSize: 2, deadLetterTopic: "shipping-dead" };
const failing = (value) => (values) => (values.some((one) => one.startsWith(value)) ? failed() : ACCEPTED);
const made = await subscribe("shipping", { ...shipping, maxAttempts: 1, filter: { keyPrefix: "k", headers: {} } });
await dispatch("shipping", failing("order 7 "));
await produce("orders", [
  { key: "k", value: "poison" },
  { key: "k", value: "behind it" },
]);
await subscribe("shipping", shipping);
await dispatch("shipping", failing("poison"));
await subscribe("unreachable", { topics: ["codecs"], target: lambda, from: { timestamp: 0 } });
await dispatch("unreachable", () => outage(hourMs));
await subscribe("waiting", { topics: ["codecs", "state"], target: webhook, group: "waiting/1", paused: true });
await call("PUT", "queues/notifier", { topic: "codecs", deadLetterTopic: null });
const { secret } = await subscribe("notify", { queue: "notifier", target: webhook, batchSize: 3, concurrency: 1 });
const newer = await post("subscriptions/notify/rotate-secret", { overlapMs: hourMs });
const called = deferred();
void dispatch("notify", () => (called.resolve(), deferred().promise));
await called.promise;

// An MQTT session's server dies at every step at once: it has released one message and sent another, holds one back, and is storing two.
const device = await (
  await mqttOn(bucketlog)
).connect({ ...deviceWith(key), will: { topic: "will", payload: "gone", qos: 1 }, properties: { receiveMaximum: 2 } });
await device.publish("kept", "retained", { retain: true });
for (const filter of ["to/#", "$share/g/shared"]) await device.subscribe(filter, { qos: 2 });
await device.ask({ cmd: "publish", topic: "from", payload: "stored", qos: 2, messageId: 50 });
await produce(
  "mqtt",
  ["released", "sent", "waiting"].map((value) => ({ key: "to/device", value })),
);
await device.ask({ cmd: "pubrec", messageId: (await device.rest(500))[0].messageId });
bucketlog.producer.path.flusher.submit = () => [deferred().promise];
device.send({ cmd: "publish", topic: "from", payload: "unknown", qos: 2, messageId: 51 });
await device.rest(500);

const expected = {
  timeMs,
  key,
  revokedKey: revoked.key,
  // Each works when the folder is opened. This is the status that it gets a day later.
  secrets: { [expiring.key]: 401, [replaced.key]: 401, [rotated.key]: 200 },
  webhookSecrets: { shipping: [made.secret], notify: [newer.secret, secret] },
  heldReceipt: held.receipt,
  retries,
  transaction,
  contents: await contentsOf(api),
  kafkaContents: await kafkaContentsOf(bucketlog),
};
writeFileSync(join(target, "expected.json"), `${JSON.stringify(expected)}\n`);
await close({ waits: false });
rmSync(join(target, "folder/metadata/lock.mdb"));
// The last dispatcher is still waiting for its target, and the MQTT server for its write.
process.exit();
