import { afterAll, beforeAll, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { until } from "../support/wait.js";
import { CLIENTS, linesOf } from "./clients.js";
import { java, start, startTools, succeed } from "./processes.js";
import { cleanUp, newFolder, startBucketlog } from "./servers.js";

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

test("a share consumer fails, and says why", async () => {
  const consumer = start([...java(`${TOOLS}.consumer.ConsoleShareConsumer`), ...argsOf("--topic perf")]);
  await expect
    .poll(() => consumer.output.stderr, { timeout: 60_000 })
    .toMatch(/ERROR .*does not support the share group protocol[^]*transitioned to fatal state/);
  await consumer.stop();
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
