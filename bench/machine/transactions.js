// Java's producer with and without transactions, against Apache Kafka and then a server on a data folder.
import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { startBucketlog, startKafka } from "../../test/interop/servers.js";
import { KAFKA_JVM } from "./beside-kafka.js";
import { startPerfTools } from "./perf-tools.js";

const [COUNT, RECORD_BYTES] = [250_000, 1000];
const FLAGS = { plain: "", transactional: " --transaction-duration-ms 100" };
/** Both servers go on getting faster after they are warm, so each kind is run once early and once late. */
const ORDER = ["plain", "transactional", "transactional", "plain"];

async function rateOf(tools, { broker }, name) {
  const topic = crypto.randomUUID();
  await tools.topics(broker, `--create --topic ${topic} --partitions 12`);
  await delay(1000);
  const rate = await tools.produce(broker, topic, COUNT, RECORD_BYTES, [], FLAGS[name]);
  await tools.consume(broker, topic, COUNT, RECORD_BYTES);
  await tools.topics(broker, `--delete --topic ${topic}`);
  return rate;
}

export async function transactionsBesideKafka() {
  const tools = startPerfTools();
  async function measure(server) {
    for (const name of ["transactional", "plain", "transactional"]) await rateOf(tools, server, name);
    const means = { plain: 0, transactional: 0 };
    for (const name of ORDER) means[name] += (await rateOf(tools, server, name)) / 2;
    return { ...means, ...(await server.stop()) };
  }
  const [theirs, ours] = [await measure(await startKafka({}, KAFKA_JVM)), await measure(await startBucketlog())];
  await tools.stop();
  assert.equal(ours.stderr, "");
  const figures = {};
  for (const name of ["plain", "transactional"]) {
    figures[`${name}, MB/s: Bucketlog`] = ours[name];
    figures[`${name}, MB/s: Kafka`] = theirs[name];
    figures[`${name}: ratio`] = ours[name] / theirs[name];
  }
  return { ...figures, "one ratio to the other": figures["transactional: ratio"] / figures["plain: ratio"] };
}
