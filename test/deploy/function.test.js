import { setTimeout as delay } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { DeleteObjectsCommand, ListObjectsV2Command, S3Client } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { wrap } from "../../src/base/envelope.ts";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { BucketlogClient } from "../../src/client/index.ts";
import { CODEC_NAMES } from "../../src/records/codec.ts";
import { openAwsStores } from "../../src/storage/adapters/aws.ts";
import { ClusterFormat, NEWEST_LEVEL } from "../../src/storage/cluster-format.ts";
import { everyRouteSuite } from "../suites/access.js";
import { httpApiSuite } from "../suites/http-api.js";
import { apiAt, apiOver } from "../support/api.js";
import { newIssuer } from "../support/issuer.js";
import { run, startServer, stopAll } from "../support/program.js";
import { field, produceBySchema, proto, record, registryOf } from "../support/schemas.js";
import { deploy, emptied } from "./deployment.js";
import { functionUrl, Instances } from "./instances.js";
import { compareWithRole } from "./recorder.js";
import { synthesise } from "./synthesis.js";

const JSON_TYPE = { "content-type": "application/json" };
const PAYLOAD = "private-payload";

let synthesis, stack, api, storageFlags, schedule;
const withKey = (key, timeoutMs) => apiOver(functionUrl(stack.functions.Api, timeoutMs), "", key);
const produceGzipped = (topic, records) =>
  api.post(`/v1/topics/${topic}/records`, gzipSync(JSON.stringify({ records }), { level: 1 }), {
    "content-encoding": "gzip",
  });

/** With too little time to wait for entries to age, unless it is given the function's own. */
async function maintain(timeoutMs = 15_000) {
  const { result, error } = await stack.functions.Maintenance.invoke({ source: "aws.events" }, timeoutMs);
  expect(error, stack.functions.Maintenance.log).toBeUndefined();
  return result;
}

beforeAll(async () => {
  synthesis = await synthesise("Bucketlog", "-c", "autoCreateTopics=true");
  stack = await deploy(synthesis);
  api = withKey(stack.adminKey);
  const { BUCKETLOG_BUCKET: bucket, BUCKETLOG_TABLE: table } = stack.functions.Api.env;
  storageFlags = [
    "--bucket",
    bucket,
    "--table",
    table,
    "--s3-endpoint",
    stack.services.s3Endpoint,
    "--dynamodb-endpoint",
    stack.services.dynamodbEndpoint,
  ];
});
afterAll(() => Promise.all([stopAll(), stack?.stop()]));

test("with an issuer, the function takes its tokens as well as keys", async () => {
  const issuer = await newIssuer();
  const instances = new Instances(synthesis, stack.functions.Api.definition, {
    ...stack.recorders.Api.endpoints,
    BUCKETLOG_JWT_ISSUER: issuer.name,
    BUCKETLOG_JWT_AUDIENCE: issuer.audience,
    BUCKETLOG_JWT_KEY_SET: `${issuer.url}/keys`,
  });
  onTestFinished(() => instances.stop());
  const callWith = (credential) => apiOver(functionUrl(instances), "", credential);
  const permissions = [{ access: "read", resource: "topic", name: "orders" }];
  await callWith(stack.adminKey).post("/v1/roles/grant", { arn: "jwt:billing", grantId: "manual", permissions });
  const answers = [];
  for (const claims of [{}, { aud: "another" }])
    answers.push(await callWith(await issuer.sign("billing", { claims })).get("/v1/permissions"));
  expect(answers).toMatchObject([{ status: 200, body: { permissions } }, { status: 401 }]);
  await api.post("/v1/roles/withdraw", { arn: "jwt:billing", grantId: "manual" });
});

test("a new stack is at the newest format level, and an older cluster is raised only once nothing can go back", async () => {
  const { BUCKETLOG_BUCKET: bucket, BUCKETLOG_TABLE: table } = stack.functions.Api.env;
  const { metadata, close } = await openAwsStores({ bucket, table, ...stack.services });
  onTestFinished(close);
  const format = new ClusterFormat({ metadata, runtime: systemRuntime });
  async function afterRunWith(stackStatus) {
    stack.recorders.Maintenance.stackStatus = stackStatus;
    const loggedBefore = stack.functions.Maintenance.log.length;
    await maintain();
    return [(await format.read()).level, stack.functions.Maintenance.log.slice(loggedBefore)];
  }
  expect(await afterRunWith(undefined)).toEqual([NEWEST_LEVEL, expect.not.stringContaining("format level")]);

  // Without this item, the cluster is as the first release would have left it.
  await metadata.purge("cluster", ["defaults"]);
  stack.functions.Maintenance.stop();
  for (const status of ["UPDATE_IN_PROGRESS", "UPDATE_FAILED", "UPDATE_ROLLBACK_COMPLETE"])
    expect(await afterRunWith(status)).toEqual([1, expect.stringContaining(`The stack is ${status}.`)]);
  expect(await afterRunWith(undefined)).toEqual([1, expect.stringContaining("format level failed: Denied")]);

  const lease = { id: "old", role: "server", name: "old", renewedAtMs: Date.now(), lengthMs: 600_000 };
  await metadata.put({ space: "leases", name: "old" }, { version: "1", value: wrap("lease", lease) }, null);
  expect(await afterRunWith("UPDATE_COMPLETE")).toEqual([
    1,
    expect.stringContaining("An older release is still running"),
  ]);
  await metadata.purge("leases", ["old"]);
  expect(await afterRunWith("UPDATE_COMPLETE")).toEqual([NEWEST_LEVEL, expect.stringContaining("Raised the cluster")]);
});

describe("with maintenance every two seconds", () => {
  let isGoing = true;
  beforeAll(() => {
    schedule = (async () => {
      while (await delay(2000).then(() => isGoing)) await maintain();
    })();
    schedule.catch(() => undefined);
    return () => ((isGoing = false), schedule);
  });

  httpApiSuite(() => emptied(api));
  everyRouteSuite(() => ({ admin: api, withKey }));

  test.each(CODEC_NAMES)("%s works in the bundles, with a body given as text", async (codec) => {
    await api.post("/v1/topics", {
      name: codec,
      config: { "compression.type": codec, "cleanup.policy": "compact", "segment.ms": 1 },
    });
    await api.produce(
      codec,
      ["old", "new é"].map((value) => ({ key: "k", value: value.repeat(3000) })),
      "",
      JSON_TYPE,
    );
    await expect
      .poll(() => api.readAll(codec), { timeout: 30_000 })
      .toMatchObject([{ offset: 1, value: "new é".repeat(3000) }]);
  });

  test("instances that race for one partition, and overlapping drains, lose and repeat nothing", async () => {
    const client = new BucketlogClient({
      url: "https://function",
      key: stack.adminKey,
      fetch: functionUrl(stack.functions.Api),
    });
    await client.admin.createTopic("busy", { config: { "segment.ms": 1 } });
    const write = async (writer) => {
      for (const serial of upTo(140))
        await client.producer("busy").append([{ value: `${PAYLOAD} ${writer} ${serial}` }]);
    };
    await Promise.all(upTo(4).map(write));
    const values = [];
    const drain = () =>
      client
        .consumer({ group: "w", topics: ["busy"], maxRecords: 50 })
        .drain((records) => values.push(...records.map(({ value }) => value)), Date.now() + 60_000);
    await Promise.all([drain(), drain()]);
    expect([values.length, new Set(values).size]).toEqual([560, 560]);
  });
});

test("acks=0 is stored by the time that the function returns", async () => {
  expect((await api.produce("quick", [{ value: "v" }], "?acks=0")).status).toBe(202);
  expect(await api.readAll("quick")).toHaveLength(1);
});

test("polls and tails end before the deadline, and a tail resumes", async () => {
  const hurried = withKey(stack.adminKey, 3000);
  await api.produce("waits", [{ value: "first" }]);
  const [fetched, polled, idle] = await Promise.all([
    hurried.fetch("waits", "?offset=1&waitMs=60000"),
    hurried.post("/v1/groups/waits/poll", { topics: ["waits"], autoOffsetReset: "latest", waitMs: 60_000 }),
    hurried.get("/v1/topics/waits/partitions/0/tail"),
  ]);
  expect([fetched.body.records, polled.body.records, idle.text]).toEqual([
    [],
    [],
    expect.stringMatching(/event: end\ndata: \{\}\n\n$/),
  ]);
  await api.produce("waits", [{ value: "second" }]);
  const resumed = await api.get("/v1/topics/waits/partitions/0/tail", {
    "last-event-id": /id: (.*)/.exec(idle.text)[1],
  });
  expect(resumed.text).toMatch(/^retry: \d+\n\nid: 1@\w+\ndata: .*"second".*\n\nevent: end/);
});

test("whatever can be produced can be read back, and what cannot says why", async () => {
  await api.post("/v1/topics", { name: "large", config: { "max.message.bytes": 10_000_000 } });
  const values = ["\0".repeat(3_100_000), '"'.repeat(2_000_000), "\x01".repeat(600_000), "\x01".repeat(600_000)];
  for (const value of values)
    expect((await api.produce("large", [{ value: btoa(value) }], "?encoding=base64", JSON_TYPE)).status).toBe(200);
  const textOf = ({ value, valueEncoding }) => (valueEncoding ? atob(value) : value);
  const isWhole = (records) =>
    records.length === values.length && records.every((record, index) => textOf(record) === values[index]);
  const [fetched, polled] = [[], []];
  for (let cursor; polled.length < values.length;) {
    fetched.push(...(await api.fetch("large", `?offset=${fetched.length}&maxBytes=8000000`)).body.records);
    const { body } = await api.post("/v1/groups/large/poll", { topics: ["large"], cursor, maxBytes: 8_000_000 });
    polled.push(...body.records);
    cursor = body.cursor;
  }
  expect([isWhole(fetched), isWhole(polled)]).toEqual([true, true]);

  const tooLarge = [
    { value: "x".repeat(3_200_000) },
    { value: "", headers: Array(100_000).fill({ key: "", value: "" }) },
  ];
  for (const record of tooLarge)
    expect((await produceGzipped("large", [record])).body.detail).toMatch(/a function could not return it/);
  const client = new BucketlogClient({
    url: "https://function",
    key: stack.adminKey,
    fetch: functionUrl(stack.functions.Api),
  });
  await expect(client.producer("large").send({ value: "x".repeat(7_000_000) })).rejects.toMatchObject({
    code: "too_large",
  });

  const server = await startServer(storageFlags);
  await apiAt(server.url, stack.adminKey).produce("large", [{ value: "x".repeat(5_000_000) }]);
  await server.stop();
  expect((await api.fetch("large", "?offset=4")).body).toMatchObject({ code: "too_large", offset: 4 });
});

test("a queue works on functions alone, and maintenance does what no worker comes to do", async () => {
  const delayed = upTo(2500).map((serial) => ({ value: "later", delayMs: 3_600_000 + serial }));
  const large = { value: "\x01".repeat(400_000) };
  expect((await produceGzipped("jobs", [large, large, ...delayed])).status).toBe(200);
  const settings = { topic: "jobs", maxAttempts: 1, visibilityTimeoutMs: 3000 };
  expect((await api.call("PUT", "/v1/queues/jobs", settings)).status).toBe(201);
  const receive = async (by = api) => (await by.post("/v1/queues/jobs/receive", { waitMs: 60_000 })).body.messages;
  // Two would make an answer too large for a function.
  const [[first, ...others], [second]] = [await receive(), await receive()];
  expect([first.offset, others, second.offset, second.attempt]).toEqual([0, [], 1, 1]);
  expect((await api.post("/v1/queues/jobs/ack", { receipts: [second.receipt] })).status).toBe(200);
  await api.produce("jobs", delayed);
  await delay(3000);
  await maintain();
  expect(await api.readAll("jobs-dead")).toHaveLength(1);
  expect(await receive(withKey(stack.adminKey, 3000))).toEqual([]);
  expect((await api.get("/v1/queues/jobs")).body.counts).toMatchObject({ delayed: 5000, dead: 1, acknowledged: 1 });
  await api.call("DELETE", "/v1/queues/jobs");
  expect((await maintain()).objectsDeleted).toBeGreaterThan(1);
});

test("the bundles take schemas of each type, and maintenance writes a table and deletes it with its topic", async () => {
  const schemas = {
    AVRO: record("R", field("n", "int")),
    JSON: { type: "object" },
    PROTOBUF: proto("message R { int32 n = 1; }"),
  };
  for (const [schemaType, schema] of Object.entries(schemas)) {
    await registryOf(api).register(`${schemaType}-value`, schema, { schemaType });
    await api.post("/v1/topics", { name: schemaType, config: { "table.enabled": true, "schema.validation": "full" } });
  }
  for (const round of [1, 2]) {
    for (const name of Object.keys(schemas)) await produceBySchema(api, name, [{ n: round }]);
    expect((await maintain()).tableRows).toBe(3);
  }
  for (const name of Object.keys(schemas)) {
    expect((await api.fetch(name, "?encoding=schema")).body.records).toMatchObject([
      { value: { n: 1 } },
      { value: { n: 2 } },
    ]);
    const { body } = await api.get(`/iceberg/v1/namespaces/bucketlog/tables/${name}`);
    expect(body["metadata-location"]).toContain(`s3://${stack.functions.Api.env.BUCKETLOG_BUCKET}/log/tables/`);
    await api.call("DELETE", `/v1/topics/${name}`);
  }
  await maintain();
});

test("a large backlog starts maintenance early, once, and that copes with writers racing it", async () => {
  // A compacted topic's flushes are not adopted, so this backlog has to be copied, which takes several seals.
  await api.post("/v1/topics", { name: "backlog", config: { "cleanup.policy": "compact" } });
  for (const request of upTo(11)) {
    expect([
      request,
      (await produceGzipped("backlog", Array(15).fill({ key: "k", value: "x".repeat(1_000_000) }))).status,
    ]).toEqual([request, 200]);
    if (request === 7) expect(stack.invoked).toEqual([]);
  }
  expect(stack.invoked).toEqual([[stack.functions.Maintenance.definition.name, "Event"]]);

  await api.call("PATCH", "/v1/topics/backlog", { config: { "cleanup.policy": "delete" } });
  const { id } = (await api.get("/v1/topics/backlog")).body;
  let races = 0;
  stack.recorders.Maintenance.before = ({ headers, body }) =>
    /PutItem/.test(headers["x-amz-target"]) &&
    body.includes(`entries/${id}`) &&
    races++ < 3 &&
    api.produce("backlog", [{ key: "k", value: "v" }]);
  expect((await maintain(300_000)).seals).toBeGreaterThan(4);
  expect((await api.get("/v1/topics/backlog")).body.partitions[0].latest).toBe(168);
  expect(JSON.parse(stack.functions.Maintenance.log.trim().split("\n").at(-1))).toMatchObject({
    _aws: { CloudWatchMetrics: [{ Namespace: "Bucketlog", Dimensions: [["Table"]] }] },
    Table: synthesis.one("AWS::CloudWatch::Alarm", "LogMaintenanceBehind").Dimensions[0].Value,
    [synthesis.one("AWS::CloudWatch::Alarm", "LogMaintenanceBehind").MetricName]: 0,
  });
});

test("a busy group's large checkpoints are replaced by the API and by maintenance", async () => {
  await api.post("/v1/topics", { name: "wide", partitions: 40 });
  const commit = (offsets) => api.post("/v1/groups/wide/commit", { offsets });
  const offsetIn = (partition) => ({
    topic: "wide",
    partition,
    offset: 0,
    metadata: upTo(8)
      .map(() => crypto.randomUUID())
      .join(),
  });
  await commit(upTo(40).map(offsetIn));
  await maintain();
  for (const index of upTo(260)) await commit([offsetIn(index % 40)]);
  await maintain();
  expect((await api.get("/v1/groups/wide")).body.partitions).toHaveLength(40);
  expect(await run(["verify", ...storageFlags])).toMatchObject({ code: 0 });
});

test("declared topics and keys are created, changed and withdrawn, and a failure is reported", async () => {
  const topic = (definition) => ({
    id: "T",
    Type: "Custom::BucketlogTopic",
    Definition: JSON.stringify({ name: "declared", ...definition }),
  });
  // A later deployment finds the function cold.
  stack.functions.Setup.stop();
  const first = topic({ partitions: 3, config: { "retention.ms": "5", "segment.ms": "7" } });
  const { PhysicalResourceId } = await stack.customResource("Create", first);
  await stack.customResource("Update", topic({ partitions: 2, config: { "segment.ms": "8" } }), {
    PhysicalResourceId,
    OldResourceProperties: first,
  });
  expect(await stack.customResource("Delete", first, { PhysicalResourceId })).toMatchObject({
    Status: "SUCCESS",
    PhysicalResourceId,
  });
  expect((await api.get("/v1/topics/declared")).body).toMatchObject({
    partitionCount: 3,
    overridden: ["segment.ms"],
    config: { "segment.ms": "8" },
  });
  const failed = await stack.customResource("Create", topic({ config: { nope: "1" } }));
  expect(failed).toMatchObject({ Status: "FAILED", Reason: expect.stringContaining('"nope" is not a setting') });

  const key = synthesis.one("Custom::BucketlogKey");
  stack.secrets[key.SecretArn] = "r".repeat(48);
  const rotated = await stack.customResource("Update", key, { PhysicalResourceId: "old" });
  expect(rotated.Data).toEqual({ SecretArn: key.SecretArn });
  const stateOf = async () =>
    (await api.get("/v1/keys")).body.keys.find(({ id }) => id === rotated.PhysicalResourceId).revokedAt;
  expect([(await withKey("r".repeat(48)).get("/v1/cluster")).status, await stateOf()]).toEqual([200, null]);
  for (const gone of [rotated, failed])
    expect((await stack.customResource("Delete", key, gone)).Status).toBe("SUCCESS");
  expect(await stateOf()).toBeGreaterThan(0);
});

test("the console is served, and the functions' logs carry their metrics", async () => {
  expect((await withKey().get("/console/main.js")).text).toContain("Follow live");
  await api.post("/v1/groups/behind/reset", { topics: ["quick"], to: "earliest" });
  const { headers } = await api.produce("quick", [{ value: "v" }]);
  await maintain();
  const linesOf = (job) =>
    stack.functions[job].log
      .split("\n")
      .filter((line) => line.startsWith('{"_aws"'))
      .map((line) => JSON.parse(line));
  const produced = linesOf("Api").find(({ requestId }) => requestId === headers.get("x-request-id"));
  expect(produced).toMatchObject({ operation: "produce", status: 200, RecordsIn: 1 });
  const declared = produced._aws.CloudWatchMetrics[0].Metrics.map(({ Name }) => Name);
  expect(declared).toEqual(
    expect.arrayContaining(["ProduceLatency", "BytesIn", "StorageRequests", "StorageMicrodollars"]),
  );
  expect(declared.filter((name) => !(produced[name] > 0))).toEqual([]);
  expect(linesOf("Maintenance").at(-1)).toMatchObject({
    MaintenanceBehind: 0,
    MaxGroupLag: expect.any(Number),
    lags: { behind: 2 },
  });
});

test("nothing was left running after any answer, and no log has a key or a payload", () => {
  expect(stack.functions.Api.started).toBeGreaterThanOrEqual(3);
  expect([...stack.functions.Api.leftRunning, ...stack.functions.Maintenance.leftRunning]).toEqual([]);
  const logs = Object.values(stack.functions)
    .map(({ log }) => log)
    .join();
  expect([stack.adminKey, "blk_", PAYLOAD].filter((secret) => logs.includes(secret))).toEqual([]);
});

test("when storage hangs, the function answers before its deadline that the outcome is unknown", async () => {
  stack.recorders.Api.before = () => new Promise(() => undefined);
  const { body } = await withKey(stack.adminKey, 2000)
    .produce("quick", [{ value: "v" }])
    .finally(() => (stack.recorders.Api.before = undefined));
  expect(body).toMatchObject({ code: "outcome_unknown", retriable: false });
});

test("a declared topic takes the place of one whose deletion was left half done", async () => {
  const { id } = (await api.post("/v1/topics", { name: "half" })).body;
  stack.recorders.Api.before = ({ headers }) =>
    /DeleteItem/.test(headers["x-amz-target"]) && new Promise(() => undefined);
  await withKey(stack.adminKey, 2000).call("DELETE", "/v1/topics/half");
  stack.functions.Api.stop();
  stack.recorders.Api.before = undefined;
  const declared = { id: "H", Type: "Custom::BucketlogTopic", Definition: JSON.stringify({ name: "half" }) };
  expect((await stack.customResource("Create", declared)).Status).toBe("SUCCESS");
  expect((await api.get("/v1/topics/half")).body.id).toMatch(new RegExp(`^(?!${id})\\w+$`));
});

test("a read of an object that is missing is told so", async () => {
  const s3 = new S3Client({
    endpoint: stack.services.s3Endpoint,
    forcePathStyle: true,
    requestChecksumCalculation: "WHEN_REQUIRED",
  });
  const Bucket = stack.functions.Api.env.BUCKETLOG_BUCKET;
  const { id } = (await withKey(stack.adminKey).get("/v1/topics/backlog")).body;
  const { Contents } = await s3.send(new ListObjectsV2Command({ Bucket, Prefix: `log/segments/${id}-0/` }));
  await s3.send(new DeleteObjectsCommand({ Bucket, Delete: { Objects: Contents.map(({ Key }) => ({ Key })) } }));
  expect((await api.fetch("backlog")).body.code).toBe("data_damaged");
  // A maintenance run looks at a lane's objects only when it may have work there.
  await api.call("PATCH", "/v1/topics/backlog", { config: { "retention.ms": 86_400_000 } });
  stack.functions.Maintenance.stop();
  expect((await stack.functions.Maintenance.invoke({}, 15_000)).error).toMatch(/Some of the run failed/);
});

// The setup function's role is compared in test/emulator, which has the services for all that it does.
test.each(["Api", "Maintenance"])("the role of %s allows all that it did above, and nothing else", (job) => {
  expect(compareWithRole(synthesis, stack.functions[job], stack.recorders[job])).toEqual({ denied: [], unused: [] });
  expect(synthesis.all("AWS::IAM::Role").filter((role) => role.ManagedPolicyArns ?? role.Policies)).toEqual([]);
});

test("the role of Setup allows all that it did above", () =>
  expect(compareWithRole(synthesis, stack.functions.Setup, stack.recorders.Setup).denied).toEqual([]));
