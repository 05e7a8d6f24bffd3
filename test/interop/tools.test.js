import { afterAll, beforeAll, expect, test } from "vitest";
import { formatPermission } from "../../src/auth/permissions.ts";
import { upTo } from "../../src/base/collections.ts";
import { allow } from "../suites/access.js";
import { apiAt } from "../support/api.js";
import { until } from "../support/wait.js";
import { CLIENTS, linesOf } from "./clients.js";
import { java, start, startTools, succeed } from "./processes.js";
import { cleanUp, newFolder, propertiesFile, startBucketlog } from "./servers.js";

const TOOLS = "org.apache.kafka.tools";
let server, http, jvm;
beforeAll(async () => {
  ({ http } = server = await startBucketlog());
  jvm = startTools();
});
afterAll(cleanUp);

const argsOf = (line) => ["--bootstrap-server", server.broker, ...line.split(" ")];

/** Runs a tool in the shared JVM, and gives what it printed, with runs of spaces as one. */
async function inJvm(mainClass, line, status = 0) {
  const { printed, code } = await jvm.run(mainClass, argsOf(line));
  expect(code, printed).toBe(status);
  return printed.replaceAll(/[ \t]+/g, " ").trim();
}

const topics = (...args) => inJvm(`${TOOLS}.TopicCommand`, ...args);
const configs = (...args) => inJvm("kafka.admin.ConfigCommand", ...args);
const groups = (...args) => inJvm(`${TOOLS}.consumer.group.ConsumerGroupCommand`, ...args);
const offsets = (...args) => inJvm(`${TOOLS}.GetOffsetShell`, ...args);

test("kafka-topics and kafka-configs", async () => {
  await topics("--create --topic made --partitions 2 --replication-factor 3 --config min.insync.replicas=2");
  await topics("--alter --topic made --partitions 3");
  expect(await topics("--create --topic made", 1)).toMatch(/TopicExistsException|already exists/);
  expect(await topics("--list")).toBe("made");
  expect(await topics("--describe --topic made")).toMatch(
    /PartitionCount: 3 .*min.insync.replicas=2[^]*Partition: 2 Leader: \d+/,
  );

  await configs("--alter --topic made --add-config retention.ms=5000,cleanup.policy=[compact,delete]");
  await configs("--alter --topic made --delete-config min.insync.replicas");
  expect((await http.get("/v1/topics/made")).body.overridden.sort()).toEqual(["cleanup.policy", "retention.ms"]);
  expect(await configs("--describe --topic made")).toContain("retention.ms=5000");
  expect(await configs("--describe --topic made --all")).toContain("segment.bytes=");
  expect(await configs("--alter --topic made --add-config nope=1", 1)).toContain('"nope" is not a setting');
  await configs("--alter --entity-type brokers --entity-default --add-config log.retention.ms=123456789");
  expect(await configs("--describe --entity-type brokers --entity-default")).toContain("log.retention.ms=123456789");
  expect(await configs("--describe --entity-type brokers --all")).toContain("num.partitions=1");

  await topics("--delete --topic made");
  expect(await topics("--list")).toBe("");
});

test("the console producer and consumer, kafka-get-offsets and kafka-consumer-groups", async () => {
  await succeed([...java(`${TOOLS}.ConsoleProducer`), ...argsOf("--topic lines")], "one\ntwo\nthree\n");
  const consumer = start([
    ...java(`${TOOLS}.consumer.ConsoleConsumer`),
    ...argsOf("--topic lines --group g --from-beginning"),
  ]);
  await until("the lines", () => consumer.output.stdout.endsWith("one\ntwo\nthree\n"));
  expect(await groups("--describe --group g --members")).toMatch(/\/127\.0\.0\.1 console-consumer 1/);
  expect(await groups("--describe --group g --state")).toMatch(/range Stable 1/);
  expect(await groups("--reset-offsets --group g --topic lines --to-earliest --execute")).toMatch(
    /can only be reset if .* inactive/,
  );
  await consumer.stop("SIGTERM");

  const { timestamp } = (await http.readAll("lines"))[2];
  await http.produce("lines", [{ value: "four", timestamp: timestamp + 1000 }]);
  const found = [];
  for (const time of ["earliest", "latest", "max-timestamp", timestamp + 1])
    found.push(await offsets(`--topic lines --time ${time}`));
  expect(found).toEqual(["lines:0:0", "lines:0:4", "lines:0:3", "lines:0:3"]);

  expect(await groups("--list")).toBe("g");
  expect(await groups("--describe --group g")).toContain("g lines 0 3 4 1");
  await groups("--reset-offsets --group g --topic lines --shift-by -2 --execute");
  const { records, cursor } = (await http.post("/v1/groups/g/poll", { topics: ["lines"] })).body;
  expect(records.map(({ value }) => value)).toEqual(["two", "three", "four"]);
  expect(await groups("--describe --group g")).toMatch(/g lines 0 1 4 3 \w+ http/);
  await http.post("/v1/groups/g/leave", { cursor });
  expect(await groups("--delete-offsets --group g --topic lines")).toContain("Successful");
  expect(await groups("--delete --group g")).toContain("was successful");
  expect(await groups("--describe --group g")).toMatch(/not found|does not exist/);
});

test("both perf-test tools", async () => {
  await http.post("/v1/topics", { name: "perf", partitions: 12 });
  const load = "--topic perf --num-records 20000";
  expect(await inJvm(`${TOOLS}.ProducerPerformance`, `${load} --record-size 1000 --throughput -1`)).toMatch(
    /^20000 records sent/m,
  );
  expect(await inJvm(`${TOOLS}.ConsumerPerformance`, `${load} --timeout 60000`)).toMatch(/, 19\.0735, [\d.]+, 20000, /);
});

test("kafka-transactions lists, describes and ends an open transaction", async () => {
  const transactions = (line) => inJvm(`${TOOLS}.TransactionsCommand`, line);
  await http.post("/v1/topics", { name: "open" });
  const producer = start(CLIENTS.kcat(["produce", server.broker, "open", "transactional.id=slow"]));
  // kcat reads its input in blocks, and commits when that ends.
  producer.child.stdin.write("k\tv\n".repeat(5000));
  const isOpen = async () => (await http.get("/v1/topics/open")).body.partitions[0].endOffset > 0;
  await until("its first records", isOpen);
  const [{ producerId }] = (await http.get("/v1/transactions")).body.transactions;

  expect(await transactions("list")).toMatch(new RegExp(`^slow \\d+ ${producerId} Ongoing$`, "m"));
  expect(await transactions("describe --transactional-id slow")).toMatch(/slow \d+ 0 Ongoing 60000 \d+ \d+ open-0/);
  expect(await transactions("describe-producers --topic open --partition 0")).toMatch(
    new RegExp(`^${producerId} 0 .* 0$`, "m"),
  );
  expect(linesOf(await transactions("find-hanging --topic open --partition 0"))).toHaveLength(1);
  await transactions("forceTerminateTransaction --transactionalId slow");
  expect(await transactions("list")).toContain("CompleteAbort");
  producer.child.stdin.end();
  expect([(await producer.ended).code, await http.readAll("open")]).toEqual([1, []]);
});

test("kafka-log-dirs, and what consoles ask about replicas and brokers", async () => {
  await topics("--create --topic sized --partitions 2 --replication-factor 3 --config min.insync.replicas=2");
  await topics("--create --topic single --config min.insync.replicas=2");
  await http.produce("sized", [{ partition: 1, value: "v".repeat(1000) }]);
  const { brokers } = JSON.parse(
    linesOf(await inJvm(`${TOOLS}.LogDirsCommand`, "--describe --topic-list sized")).at(-1),
  );
  const sizes = brokers[0].logDirs[0].partitions.map(({ partition, size }) => [partition, size]).sort();
  const { partitions } = (await http.get("/v1/topics/sized?sizes=true")).body;
  expect([sizes, sizes[1][1] > 1000]).toEqual([
    partitions.map((one) => [`sized-${one.partition}`, one.sizeBytes]),
    true,
  ]);
  for (const fault of ["under-min-isr", "under-replicated", "unavailable"])
    expect(await topics(`--describe --${fault}-partitions`)).toBe("");
  expect(await topics("--describe --topic sized --at-min-isr-partitions")).toBe("");
  const settings = await configs("--describe --entity-type brokers --all");
  for (const setting of [
    "default.replication.factor=1",
    "min.insync.replicas=1",
    "delete.topic.enable=true",
    "auto.create.topics.enable=true",
  ])
    expect(settings).toContain(setting);
  for (const type of ["users", "clients", "client-metrics"])
    expect(await configs(`--describe --entity-type ${type}`)).toBe("");
});

test("kafka-console-share-consumer, kafka-share-groups, kafka-groups, and kafka-configs for a group", async () => {
  const shareGroups = (...args) => inJvm(`${TOOLS}.consumer.group.ShareGroupCommand`, ...args);
  await http.post("/v1/topics", { name: "tasks" });
  await http.produce(
    "tasks",
    ["one", "two", "three"].map((value) => ({ value })),
  );
  await configs("--alter --group s --add-config share.auto.offset.reset=earliest,share.record.lock.duration.ms=20000");
  expect(await configs("--describe --entity-type groups")).toMatch(/group s are:[^]*share.auto.offset.reset=earliest/);
  const command = (line) => [
    ...java(`${TOOLS}.consumer.ConsoleShareConsumer`),
    ...argsOf(`--topic tasks --group s${line}`),
  ];
  const consumer = start(command(""));
  const newer = start([
    ...java(`${TOOLS}.consumer.ConsoleConsumer`),
    ...argsOf("--topic tasks --group c --from-beginning --command-property group.protocol=consumer"),
  ]);
  await until(
    "the lines",
    () => [consumer, newer].every(({ output }) => output.stdout.endsWith("one\ntwo\nthree\n")),
    60_000,
  );

  expect(await inJvm(`${TOOLS}.GroupsCommand`, "--list")).toMatch(/^c Consumer consumer[^]*^s Share share/m);
  expect(await groups("--describe --group c --state")).toMatch(/uniform Stable 1/);
  expect(await groups("--describe --group c --members --verbose")).toMatch(
    /console-consumer 1 \d+ tasks:0 \d+ tasks:0/,
  );
  expect(await shareGroups("--list")).toBe("s");
  expect(await shareGroups("--describe --group s --members")).toMatch(/console-share-consumer 1 tasks:0/);
  expect(await shareGroups("--describe --group s --state")).toMatch(/Stable 1/);
  await configs("--alter --group s --add-config share.delivery.count.limit=3");
  expect((await http.get("/v1/queues/s")).body).toMatchObject({
    topic: "tasks",
    visibilityTimeoutMs: 20_000,
    maxAttempts: 3,
  });
  await Promise.all([consumer.stop("SIGTERM"), newer.stop("SIGTERM")]);

  expect(await shareGroups("--describe --group s")).toMatch(/s tasks 0 3 0/);
  await shareGroups("--reset-offsets --group s --topic tasks --to-earliest --execute");
  expect(await shareGroups("--describe --group s")).toMatch(/s tasks 0 0 3/);
  expect(await succeed(command(" --max-messages 3 --reject"))).toMatch(/one\ntwo\nthree\n$/);
  expect((await http.readAll("s-dead")).map(({ value }) => value)).toEqual(["one", "two", "three"]);
  expect(await shareGroups("--delete-offsets --group s --topic tasks")).toMatch(/tasks Successful/);
  expect((await http.get("/v1/queues/s")).status).toBe(404);
  expect(await shareGroups("--delete --group s")).toContain("was successful");
  expect(await groups("--delete --group c")).toContain("was successful");
});

test("kafka-acls shows and changes what a key may do, and names what a key cannot express", async () => {
  const secure = await startBucketlog();
  const newKey = async (api, permission) =>
    (await api.post("/v1/keys", { name: "k", permissions: [allow(permission)] })).body;
  const root = await newKey(secure.http, "admin:cluster");
  const admin = apiAt(secure.url, root.key);
  const { id } = await newKey(admin, "read:queue:q");
  const settings = propertiesFile({
    "security.protocol": "SASL_PLAINTEXT",
    "sasl.mechanism": "SCRAM-SHA-256",
    "sasl.jaas.config": `org.apache.kafka.common.security.scram.ScramLoginModule required username="${root.id}" password="${root.key}";`,
  });
  const acls = (line) =>
    jvm.run(`${TOOLS}.AclCommand`, [
      "--bootstrap-server",
      secure.broker,
      "--command-config",
      settings,
      ...line.split(" "),
    ]);
  const permissions = async () =>
    (await admin.get("/v1/keys")).body.keys
      .find((key) => key.id === id)
      .permissions.map(formatPermission)
      .sort();

  for (const line of [
    "--producer --idempotent --topic out --transactional-id t",
    "--consumer --topic in --group g --resource-pattern-type prefixed",
  ])
    expect(await acls(`--add --allow-principal User:${id} ${line}`)).toMatchObject({ code: 0 });
  expect(await permissions()).toEqual([
    "create:topic:out",
    "read:group:g*",
    "read:queue:q",
    "read:topic:in*",
    "read:transaction:t",
    "write:topic:out",
    "write:transaction:t",
  ]);
  expect((await acls("--list --topic input --resource-pattern-type match")).printed).toMatch(
    new RegExp(`name=in, patternType=PREFIXED[^]*User:${id}, host=\\*, operation=READ`),
  );
  for (const [line, cause] of [
    [`--deny-principal User:${id} --operation Read`, "deny rule"],
    [`--allow-principal User:${id} --allow-host 10.0.0.1 --operation Read`, "limited to a host"],
    [`--allow-principal User:${id} --operation Delete`, "Delete on a topic"],
    ["--allow-principal User:nobody --operation Read", "is no key"],
  ])
    expect(await acls(`--add --topic x ${line}`)).toEqual({ code: 1, printed: expect.stringContaining(cause) });
  await acls(`--remove --force --allow-principal User:${id} --producer --topic out --transactional-id t`);
  expect(await permissions()).toEqual(["read:group:g*", "read:queue:q", "read:topic:in*"]);
});

test("a Kafka Streams word count is right, also once it has rebuilt its store from the changelog", async () => {
  for (const name of ["text", "counts"]) await http.post("/v1/topics", { name, partitions: name === "text" ? 2 : 1 });
  const counts = async () => Object.fromEntries((await http.readAll("counts")).map(({ key, value }) => [key, value]));
  for (const round of [1, 2]) {
    const settings = [`state.dir=${newFolder()}`, "commit.interval.ms=200", "consumer.session.timeout.ms=6000"];
    const streams = start([...java("WordCount"), server.broker, "text", "counts", ...settings]);
    await http.produce(
      "text",
      upTo(10).map((serial) => ({ key: `${serial}`, value: "to be or not to be" })),
    );
    const [twice, once] = [`${20 * round}`, `${10 * round}`];
    await expect
      .poll(counts, { timeout: 100_000, interval: 200 })
      .toEqual({ to: twice, be: twice, or: once, not: once });
    streams.child.stdin.end();
    expect(await streams.ended).toMatchObject({ code: 0, stderr: expect.not.stringContaining("ERROR") });
  }
});

test("none of that made the server complain", async () => {
  const { code, stderr } = await server.stop();
  expect([code, linesOf(stderr)]).toEqual([0, []]);
});
