// KIP-848 groups, share groups and OAUTHBEARER, with real clients.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { apiAt } from "../support/api.js";
import { newIssuer } from "../support/issuer.js";
import { longTest } from "../support/long-test.js";
import { run } from "../support/program.js";
import { until } from "../support/wait.js";
import { CLIENTS, KIP_848_CLIENTS, linesOf } from "./clients.js";
import { java, start, succeed } from "./processes.js";
import { cleanUp, newFolder, startBucketlog } from "./servers.js";

const NEW_PROTOCOL = "group.protocol=consumer";
let server, http;
beforeAll(async () => {
  ({ http } = server = await startBucketlog());
  await http.call("PATCH", "/v1/cluster", { config: { "group.consumer.heartbeat.interval.ms": "200" } });
});
afterAll(cleanUp);

const consumer = (name, topic, group, ...settings) =>
  start(CLIENTS[name](["consume", server.broker, topic, group, "1000000", ...settings]));
const keysIn = (...consumers) =>
  consumers.flatMap(({ output }) => linesOf(output.stdout).map((line) => line.split("\t")[0]));
const describe = async (group) => (await http.get(`/v1/groups/${group}`)).body;
const sharedAs = (group, sizes) =>
  until(
    `the shares ${sizes}`,
    async () => {
      const { state, members = [] } = await describe(group);
      return state === "stable" && `${members.map(({ assignment }) => assignment.length).sort()}` === sizes && members;
    },
    60_000,
  );

/** One record for each partition. Returns their keys. */
async function fill(topic, partitions, round) {
  const records = upTo(partitions).map((partition) => ({
    partition,
    key: `${round} ${partition}`,
    value: "v",
    headers: [{ key: "from", value: "http" }],
  }));
  await http.produce(topic, records);
  return records.map(({ key }) => key);
}

test("Java, librdkafka and franz-go share a KIP-848 group, and each record is read once", async () => {
  await http.post("/v1/topics", { name: "mixed", partitions: 6 });
  const all = KIP_848_CLIENTS.map((name) => consumer(name, "mixed", "mixed", NEW_PROTOCOL));
  await sharedAs("mixed", "2,2,2");
  const keys = await fill("mixed", 6, "first");
  await until(
    "the commits",
    async () => (await describe("mixed")).partitions.every(({ committed }) => committed === 1),
    60_000,
  );
  expect([keysIn(...all).sort(), all.map((one) => keysIn(one).length)]).toEqual([keys, [2, 2, 2]]);

  await http.call("PATCH", "/v1/topics/mixed", { partitions: 9 });
  await sharedAs("mixed", "3,3,3");
  await Promise.all(all.map(({ stop }) => stop()));
});

test("a running group of classic members takes a KIP-848 member, and becomes classic again when that leaves", async () => {
  await http.post("/v1/topics", { name: "rolled", partitions: 6 });
  const quick = ["heartbeat.interval.ms=200", "auto.commit.interval.ms=100"];
  const classic = [
    consumer(
      "java",
      "rolled",
      "rolled",
      ...quick,
      "partition.assignment.strategy=org.apache.kafka.clients.consumer.RangeAssignor",
    ),
    consumer("confluent-kafka", "rolled", "rolled", ...quick),
  ];
  const before = await sharedAs("rolled", "3,3");
  const sent = await fill("rolled", 6, "a");
  await until("the commits", async () =>
    (await describe("rolled")).partitions.every(({ committed }) => committed === 1),
  );

  const newer = start(CLIENTS["franz-go"](["consume", server.broker, "rolled", "rolled", "2", NEW_PROTOCOL]));
  await sharedAs("rolled", "2,2,2");
  sent.push(...(await fill("rolled", 6, "b")));
  expect((await newer.ended).code).toBe(0);
  const after = await sharedAs("rolled", "3,3");
  sent.push(...(await fill("rolled", 6, "c")));
  await until("the records", () => keysIn(...classic, newer).length >= sent.length);
  expect([keysIn(...classic, newer).sort(), after.map(({ id }) => id)]).toEqual([sent, before.map(({ id }) => id)]);
  await Promise.all(classic.map(({ stop }) => stop()));
});

longTest.each(["java", "confluent-kafka"])("%s follows a pattern, and a topic that is made again", async (name) => {
  const topic = (stem) => `${name}-${stem}`;
  await http.post("/v1/topics", { name: topic("first") });
  const reader = consumer(name, `^${name}-.*`, topic("pattern"), NEW_PROTOCOL);
  const read = (keys) => until(`${keys}`, () => keys.every((key) => keysIn(reader).includes(key)), 60_000);
  await read(await fill(topic("first"), 1, "first"));
  await http.post("/v1/topics", { name: topic("later") });
  await read(await fill(topic("later"), 1, "later"));
  await http.call("DELETE", `/v1/topics/${topic("first")}`);
  await http.post("/v1/topics", { name: topic("first") });
  await read(await fill(topic("first"), 1, "again"));
  await reader.stop();
});

test("Java's share consumer gets a queue's priorities, delays, retries and dead letters", async () => {
  for (const name of ["jobs", "more"]) await http.post("/v1/topics", { name, partitions: 2 });
  const worker = start([...java("Share"), server.broker, "jobs,more", "workers", "14"]);
  const queues = () => http.get("/v1/queues").then(({ body }) => body.queues);
  await until("both queues", async () => (await queues()).length === 2, 60_000);
  const values = ["plain", "reject", "release", "renew", "fail"].map((value) => ({ value }));
  await http.produce("jobs", [{ value: "delayed", delayMs: 2000 }, ...values, { value: "urgent", priority: 9 }]);
  await until("the first records", () => worker.output.stdout.includes("plain"));
  await http.produce("more", [{ value: "other" }]);

  const lines = linesOf((await worker.ended).stdout);
  expect([lines[0], lines.at(-1)]).toEqual(["urgent 1", "delayed 1"]);
  expect(lines.slice(1, -1).sort()).toEqual([
    ...upTo(5).map((index) => `fail ${index + 1}`),
    ...["other 1", "plain 1", "reject 1", "release 1", "release 2", "renew 1", "renew 1"],
  ]);
  const { name, counts } = (await queues()).find(({ topic }) => topic === "jobs");
  expect(counts).toMatchObject({ ready: 0, inFlight: 0, acknowledged: 5, dead: 2 });
  expect((await http.readAll(`${name}-dead`)).map(({ value }) => value)).toEqual(["reject", "fail"]);
});

test("Java logs in with a JWT, and again on the same connection as its tokens expire", async () => {
  const issuer = await newIssuer({ lifetimeSeconds: 5 });
  const [folder, keySet] = [newFolder(), join(newFolder(), "keys.json")];
  writeFileSync(keySet, JSON.stringify(issuer.keySet));
  await run(["roles", "grant", "jwt:billing", "--admin", "--data-dir", folder]);
  const secure = await startBucketlog(
    ["--jwt-issuer", issuer.name, "--jwt-audience", issuer.audience, "--jwt-key-set", keySet],
    folder,
  );
  const secureHttp = apiAt(secure.url, await issuer.sign("billing", { lifetimeSeconds: 600 }));
  await secureHttp.post("/v1/topics", { name: "t" });

  const [program, ...flags] = java("Steady");
  const allowed = `-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=${issuer.url}/token`;
  const producer = start([
    program,
    allowed,
    ...flags,
    secure.broker,
    "t",
    "security.protocol=SASL_PLAINTEXT",
    "sasl.mechanism=OAUTHBEARER",
    "sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
    `sasl.oauthbearer.token.endpoint.url=${issuer.url}/token`,
    "sasl.login.refresh.window.factor=0.5",
    'sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required clientId="billing" clientSecret="s";',
  ]);
  await until("a record", () => producer.output.stdout !== "", 60_000);
  const tokensBefore = issuer.issued.length;
  await until("its first token to have expired", () => issuer.issued.length >= tokensBefore + 3, 60_000);
  producer.child.stdin.end();
  const { code, stdout } = await producer.ended;
  expect([code, (await secureHttp.readAll("t")).length]).toEqual([0, linesOf(stdout).length]);
  // The log would name each connection that was closed for an expired token.
  expect((await secure.stop()).stderr).toBe("");
});

longTest("librdkafka logs in with a JWT from a client's credentials", async () => {
  const issuer = await newIssuer();
  const folder = newFolder();
  await run(["roles", "grant", "jwt:billing", "--admin", "--data-dir", folder]);
  const secure = await startBucketlog(
    ["--jwt-issuer", issuer.name, "--jwt-audience", issuer.audience, "--jwt-key-set", `${issuer.url}/keys`],
    folder,
  );
  const settings = [
    "security.protocol=SASL_PLAINTEXT",
    "sasl.mechanism=OAUTHBEARER",
    "sasl.oauthbearer.method=oidc",
    "sasl.oauthbearer.client.id=billing",
    "sasl.oauthbearer.client.secret=s",
    `sasl.oauthbearer.token.endpoint.url=${issuer.url}/token`,
  ];
  await succeed(CLIENTS["confluent-kafka"](["produce", secure.broker, "t", ...settings]), "k\tv\n");
  expect(await apiAt(secure.url, await issuer.sign("billing")).readAll("t")).toMatchObject([{ value: "v" }]);
});

test("none of that made the server report a bug", async () => {
  const { code, stderr } = await server.stop();
  expect([code, linesOf(stderr)]).toEqual([0, []]);
});
