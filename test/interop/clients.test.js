import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { splitBatches } from "../../src/records/batch.ts";
import { CODEC_NAMES } from "../../src/records/codec.ts";
import { fetchAnswer, fetchRequest } from "../support/frames.js";
import { openWire } from "../support/kafka.js";
import { byLength } from "../support/length.js";
import { run } from "../support/program.js";
import { until } from "../support/wait.js";
import { CLIENTS, linesOf, linesOverHttp, platformatic } from "./clients.js";
import { attempt, java, start, succeed } from "./processes.js";
import { cleanUp, newCertificate, newFolder, startBucketlog } from "./servers.js";

const NAMES = Object.keys(CLIENTS);
let server, http;
beforeAll(async () => ({ http } = server = await startBucketlog()));
afterAll(cleanUp);

const saidBy = (name, count = 40) => upTo(count).map((serial) => `${name} ${serial}\t${"é ".repeat(serial)}${serial}`);
const signed = (name, count) => saidBy(name, count).map((line) => `${line}\tfrom=${name}`);
const produce = (name, topic, settings = [], { broker } = server) =>
  succeed(CLIENTS[name](["produce", broker, topic, ...settings]), `${saidBy(name).join("\n")}\n`);
const consumer = (name, topic, group, count, settings = [], { broker } = server) =>
  CLIENTS[name](["consume", broker, topic, group, String(count), ...settings]);
const consume = async (...args) => linesOf(await succeed(consumer(...args))).sort();

function produceOverHttp(topic, count) {
  const headers = [{ key: "from", value: "http" }];
  const records = saidBy("http", count).map((line) => ({
    key: line.split("\t")[0],
    value: line.split("\t")[1],
    headers,
  }));
  return http.produce(topic, records);
}

describe("with default settings", () => {
  const everything = [...NAMES, "http"].flatMap((name) => signed(name)).sort();
  beforeAll(async () => {
    await http.post("/v1/topics", { name: "all", partitions: 3 });
    await Promise.all([...NAMES.map((name) => produce(name, "all")), produceOverHttp("all")]);
  });

  test("HTTP reads what every client wrote", async () =>
    expect((await linesOverHttp(http, "all")).sort()).toEqual(everything));

  test.each(NAMES)("%s reads it all in a group, commits and leaves", async (name) => {
    expect(await consume(name, "all", name, everything.length)).toEqual(everything);
    const { memberCount, partitions } = (await http.get(`/v1/groups/${name}`)).body;
    expect([memberCount, partitions.map(({ lag }) => lag)]).toEqual([0, [0, 0, 0]]);
  });
});

test("each codec, from each library, is stored as sent and read by the others", async () => {
  await http.post("/v1/topics", { name: "codecs" });
  const wire = await openWire(Number(server.broker.split(":")[1]));
  const expected = [];
  for (const [index, name] of NAMES.filter((one) => one !== "kcat").entries()) {
    for (const codec of byLength({ short: [CODEC_NAMES[index % CODEC_NAMES.length]], long: CODEC_NAMES })) {
      await produce(name, "codecs", [`compression.type=${codec}`]);
      wire.send(fetchRequest(1, "codecs", expected.length));
      const stored = splitBatches(fetchAnswer(await wire.next()).records).map(
        ({ attributes }) => CODEC_NAMES[(attributes & 7) - 1],
      );
      expect(stored, name).toContain(codec);
      expected.push(...signed(name));
    }
  }
  for (const codec of CODEC_NAMES) {
    await http.call("PATCH", "/v1/topics/codecs", { config: { "compression.type": codec } });
    await produceOverHttp("codecs");
    expected.push(...signed("http"));
  }
  expect(await linesOverHttp(http, "codecs")).toEqual(expected);
  for (const name of NAMES)
    expect(await consume(name, "codecs", `codecs-${name}`, expected.length)).toEqual(expected.toSorted());
});

test("the textbook Java producer and consumer work", async () => {
  await http.post("/v1/topics", { name: "book", partitions: 3 });
  const lines = linesOf(await succeed([...java("Textbook"), server.broker, "book"]));
  const beginning = (word) => lines.filter((line) => line.startsWith(word));
  expect(beginning("sent")).toEqual(upTo(50).map((offset) => `sent book-2@${offset}`));
  expect(beginning("got")).toEqual(upTo(50).map((offset) => `got value ${offset}`));
  expect(new Set(beginning("committed"))).toEqual(new Set(["committed null"]));
  expect((await http.get("/v1/groups/textbook")).body.partitions[2]).toMatchObject({ committed: 50 });
});

test("cooperative members of two libraries share a group, and a static one comes back without a rebalance", async () => {
  await http.post("/v1/topics", { name: "shared", partitions: 4 });
  const quick = ["heartbeat.interval.ms=200"];
  const cooperative = "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor";
  const startJava = () =>
    start(consumer("java", "shared", "shared", 1e6, [...quick, cooperative, "group.instance.id=one"]));
  const members = async () => (await http.get("/v1/groups/shared")).body.members;
  const settled = (counts, isWanted = () => true) =>
    until(`members with ${counts}`, async () => {
      const all = await members();
      return `${all.map(({ assignment }) => assignment.length)}` === counts && isWanted(all) && all;
    });
  const first = startJava();
  await settled("4");
  const other = start(
    consumer("kcat", "shared", "shared", 1e6, [...quick, "partition.assignment.strategy=cooperative-sticky"]),
  );
  const before = await settled("2,2");
  await until("kcat to say so", () => /incremental assignment of 2/.test(other.output.stderr));
  const rebalances = () => other.output.stderr.match(/rebalanced/g).length;
  const rebalancesBefore = rebalances();

  await first.stop();
  const second = startJava();
  const after = await settled("2,2", ([{ id }]) => id !== before[0].id);
  expect(after.map(({ assignment }) => assignment)).toEqual(before.map(({ assignment }) => assignment));
  await produceOverHttp("shared");
  await until("its records", () => second.output.stdout !== "");
  expect(rebalances()).toBe(rebalancesBefore);
  await Promise.all([second.stop(), other.stop()]);
});

test("each library commits and aborts transactions, and each reads only what was committed", async () => {
  await http.post("/v1/topics", { name: "atomic", partitions: 3 });
  const writers = ["java", "confluent-kafka", "sarama"];
  const transact = (name) =>
    succeed(CLIENTS[name](["transact", server.broker, "atomic", `from-${name}`]), `${saidBy(name).join("\n")}\n`);
  await Promise.all([...writers.map(transact), produce("kcat", "atomic", ["transactional.id=kcat"])]);
  for (const name of writers)
    expect((await http.get(`/v1/groups/from-${name}`)).body.partitions[0].committed, name).toBe(1);

  const committed = [...writers, "kcat"].flatMap((name) => signed(name)).sort();
  expect((await linesOverHttp(http, "atomic")).sort()).toEqual(committed);
  for (const name of NAMES) {
    const group = `atomic-${name}`;
    expect(await consume(name, "atomic", group, committed.length, ["isolation.level=read_committed"])).toEqual(
      committed,
    );
    expect((await http.get(`/v1/groups/${group}`)).body.lag, name).toBe(0);
  }
});

test("@platformatic/kafka produces and consumes", async () => {
  await http.post("/v1/topics", { name: "recent", partitions: 3 });
  await succeed(platformatic(["produce", server.broker, "recent"]), `${saidBy("platformatic").join("\n")}\n`);
  const consumed = await succeed(platformatic(["consume", server.broker, "recent", "recent", "40"]));
  expect(linesOf(consumed).sort()).toEqual(signed("platformatic").sort());
  expect((await http.get("/v1/groups/recent")).body.lag).toBe(0);
});

test("TLS and SASL work with the same keys as HTTP", async () => {
  const [folder, { cert, keyFile }] = [newFolder(), await newCertificate()];
  const { id, key } = JSON.parse(
    (await run(["keys", "create", "a", "--admin", "--json", "--data-dir", folder])).stdout,
  );
  const secure = await startBucketlog(["--kafka-tls-cert", cert, "--kafka-tls-key", keyFile], folder);
  const common = (mechanism) => ["security.protocol=SASL_SSL", `sasl.mechanism=${mechanism}`];
  const forJava = (mechanism, module, password = key) => [
    ...common(mechanism),
    "ssl.truststore.type=PEM",
    `ssl.truststore.location=${cert}`,
    `sasl.jaas.config=org.apache.kafka.common.security.${module} required username="${id}" password="${password}";`,
  ];
  const forKcat = (mechanism) => [
    ...common(mechanism),
    `ssl.ca.location=${cert}`,
    `sasl.username=${id}`,
    `sasl.password=${key}`,
  ];

  await produce("java", "t", forJava("SCRAM-SHA-512", "scram.ScramLoginModule"), secure);
  await produce("kcat", "t", forKcat("SCRAM-SHA-256"), secure);
  const expected = [...signed("java"), ...signed("kcat")].sort();
  expect(await consume("java", "t", "a", 80, forJava("PLAIN", "plain.PlainLoginModule"), secure)).toEqual(expected);
  expect(await consume("kcat", "t", "b", 80, forKcat("PLAIN"), secure)).toEqual(expected);
  const refused = await attempt(
    consumer("java", "t", "c", 1, forJava("SCRAM-SHA-256", "scram.ScramLoginModule", "wrong"), secure),
  );
  expect([refused.code, refused.stderr]).toEqual([1, expect.stringContaining("The key is not known here")]);
  expect((await secure.stop()).code).toBe(0);
});

test("none of that made the server report a bug", async () => {
  const { code, stderr } = await server.stop();
  expect([code, linesOf(stderr)]).toEqual([0, []]);
});
