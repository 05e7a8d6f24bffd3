// Java's share consumer on a backlog, against Apache Kafka and then a server on a data folder.
import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { startBucketlog, startKafka } from "../../test/interop/servers.js";
import { KAFKA_JVM } from "./beside-kafka.js";
import { startPerfTools } from "./perf-tools.js";

const LOADS = { "1 KB": [300_000, 1000], "100 B": [600_000, 100] };
/** Each backlog is read this many times by a new group, and the last is measured, so that both servers are warm. */
const PASSES = 3;
/** Otherwise Apache Kafka's time would include a wait of five seconds for the member's second heartbeat. */
const QUICK_ASSIGNMENT = {
  "group.share.min.heartbeat.interval.ms": 100,
  "group.share.heartbeat.interval.ms": 100,
  "group.share.assignment.interval.ms": 0,
};

export async function shareGroupsBesideKafka() {
  const tools = startPerfTools();
  async function measure(server) {
    const rates = {};
    for (const [name, [count, sizeBytes]] of Object.entries(LOADS)) {
      const topic = crypto.randomUUID();
      await tools.topics(server.broker, `--create --topic ${topic} --partitions 12`);
      await delay(1000);
      await tools.produce(server.broker, topic, count, sizeBytes);
      for (let pass = 0; pass < PASSES; pass++) rates[name] = await tools.shareConsume(server.broker, topic, count);
    }
    return { rates, ...(await server.stop()) };
  }
  const [theirs, ours] = [
    await measure(await startKafka(QUICK_ASSIGNMENT, KAFKA_JVM)),
    await measure(await startBucketlog()),
  ];
  await tools.stop();
  assert.equal(ours.stderr, "");
  return Object.fromEntries(
    Object.keys(LOADS).flatMap((name) => [
      [`${name}, records/s: Bucketlog`, ours.rates[name]],
      [`${name}, records/s: Kafka`, theirs.rates[name]],
      [`${name}: ratio`, ours.rates[name] / theirs.rates[name]],
    ]),
  );
}
