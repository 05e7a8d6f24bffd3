// Kafka Streams under exactly_once_v2, while its instances and the servers are killed and frozen.
import { setTimeout as delay } from "node:timers/promises";
import { afterAll, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { BucketlogClient } from "../../src/client/index.ts";
import { run, startServer } from "../support/program.js";
import { freePort, until } from "../support/wait.js";
import { apiAt } from "../support/api.js";
import { java, start } from "./processes.js";
import { cleanUp, newFolder } from "./servers.js";

const WORDS = ["to", "be", "or", "not"];
/** Longer than both the session timeout and the transaction timeout, so that the frozen process wakes as a zombie. */
const FREEZE_MS = 9000;
afterAll(cleanUp);

test("a word count is exact", async () => {
  const folder = newFolder();
  const kafkaPorts = [await freePort(), await freePort()];
  const serve = (index) => startServer(["--data-dir", folder, "--kafka-port", kafkaPorts[index]]);
  const servers = [await serve(0), await serve(1)];
  // This one serves only the test, so that no fault reaches the input or the checks.
  const steady = await startServer(["--data-dir", folder, "--kafka-port", "off"]);
  const [http, client] = [apiAt(steady.url), new BucketlogClient({ url: steady.url })];
  for (const name of ["text", "counts"])
    await client.admin.createTopic(name, { partitions: name === "text" ? 4 : 1, lanes: name === "text" ? 2 : 1 });

  const settings = [
    "processing.guarantee=exactly_once_v2",
    "consumer.session.timeout.ms=6000",
    "consumer.heartbeat.interval.ms=500",
    "producer.transaction.timeout.ms=7000",
    "commit.interval.ms=500",
    "acceptable.recovery.lag=1000000",
  ];
  const brokers = servers.map(({ broker }) => broker).join();
  const startStreams = () =>
    start([...java("WordCount"), brokers, "text", "counts", `state.dir=${newFolder()}`, ...settings], {
      timeoutMs: 600_000,
    });
  const instances = upTo(2).map(startStreams);

  let [lines, isProducing] = [0, true];
  const producing = (async () => {
    for (const producer = client.producer("text"); isProducing; await delay(20))
      await producer.send({ key: `${lines++}`, value: WORDS.join(" ") });
  })();
  const counts = async () => (await http.readAll("counts")).map(({ key, value }) => [key, Number(value)]);
  const highest = async () => Math.max(0, ...(await counts()).map(([, count]) => count));
  const progress = async (wanted = lines) =>
    until("the counts to catch up", async () => (await delay(300).then(highest)) >= wanted, 120_000);
  const freeze = ({ child }) => (child.kill("SIGSTOP"), delay(FREEZE_MS).then(() => child.kill("SIGCONT")));
  const faults = [
    async () => (await instances[0].stop(), (instances[0] = startStreams())),
    async () => (await servers[0].stop("SIGKILL"), (servers[0] = await serve(0))),
    () => freeze(instances[1]),
    () => freeze(servers[1]),
    async () => {
      await Promise.all([instances[1].stop(), servers[1].stop("SIGKILL")]);
      [instances[1], servers[1]] = [startStreams(), await serve(1)];
    },
  ];
  for (const fault of faults) await progress(lines + 10).then(fault);
  await progress(lines + 10);
  isProducing = false;
  await producing;
  await progress();
  for (const { child } of instances) child.stdin.end();
  await Promise.all(instances.map(({ ended }) => ended));

  const committed = await counts();
  expect(Object.fromEntries(committed)).toEqual(Object.fromEntries(WORDS.map((word) => [word, lines])));
  for (const word of WORDS) {
    const own = committed.filter(([key]) => key === word).map(([, count]) => count);
    expect(own, "no count is committed twice").toEqual([...new Set(own)].sort((left, right) => left - right));
  }
  expect((await run(["verify", "--data-dir", folder])).code).toBe(0);
}, 600_000);
