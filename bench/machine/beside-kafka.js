// Bucketlog on a data folder and Apache Kafka, one after the other, each with its defaults.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { BucketlogClient } from "../../dist/client.js";
import { newFolder, prepareKafka } from "../../test/interop/servers.js";
import { apiAt } from "../../test/support/api.js";
import { batchOf, int32, produceAnswer, produceRequest, request, text } from "../../test/support/frames.js";
import { launch } from "../../test/support/program.js";
import { freePort, until } from "../../test/support/wait.js";
import { startPerfTools } from "./perf-tools.js";
import { peakMb, writtenBytes } from "./probes.js";

/** Those of kafka-server-start.sh. */
export const KAFKA_JVM = [
  "-Xmx1G",
  "-Xms1G",
  "-XX:+UseG1GC",
  "-XX:MaxGCPauseMillis=20",
  "-XX:InitiatingHeapOccupancyPercent=35",
];
const LARGE_BATCHES = ["batch.size=262144"];
const LOADS = {
  "1 KB": [400_000, 1000],
  "1 KB in 256 KB batches": [400_000, 1000, LARGE_BATCHES],
  "100 B": [2_000_000, 100],
  "100 B in 256 KB batches": [2_000_000, 100, LARGE_BATCHES],
};

async function isAcknowledged(port) {
  const socket = connect(port, "127.0.0.1");
  const ask = (frame) => (socket.write(frame), once(socket, "data", { signal: AbortSignal.timeout(30_000) }));
  try {
    await ask(request(3, 4, 1, int32(1), text("first"), Buffer.of(1)));
    return produceAnswer((await ask(produceRequest(2, "first", batchOf(["v"]))))[0].subarray(4)).error === 0;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}

async function started(port, start) {
  const startedMs = performance.now();
  const server = start();
  while (!(await isAcknowledged(port))) await delay(10).then(() => assert.ok(performance.now() - startedMs < 60_000));
  return { ...server, broker: `127.0.0.1:${port}`, startMs: performance.now() - startedMs };
}

async function throughputs(tools, { broker }, topicFlags = "", share = 1) {
  const rates = {};
  for (const [name, [count, sizeBytes, settings]] of Object.entries(LOADS)) {
    const topic = crypto.randomUUID();
    await tools.topics(broker, `--create --topic ${topic} --partitions 12${topicFlags}`);
    // Kafka refuses records for a moment after it has created a topic.
    await delay(1000);
    rates[`produce ${name}`] = await tools.produce(broker, topic, share * count, sizeBytes, settings);
    rates[`consume ${name}`] = await tools.consume(broker, topic, share * count, sizeBytes);
    await tools.topics(broker, `--delete --topic ${topic}`);
  }
  return rates;
}

/** For each byte of values, with the default producer, until all of it has been sealed. */
async function writtenForEachByte(tools, { broker, child }, url) {
  // Its one record would wait five minutes to be sealed.
  await tools.topics(broker, "--delete --topic first");
  await tools.topics(broker, "--create --topic written --partitions 12 --config segment.ms=2000");
  const before = writtenBytes(child.pid);
  await tools.produce(broker, "written", 100_000, 1000);
  const isSealed = async () => /^bucketlog_unsealed_flushes 0$/m.test((await apiAt(url).get("/metrics")).text);
  await until("sealing", () => delay(1000).then(isSealed), 120_000);
  return (writtenBytes(child.pid) - before) / 100e6;
}

async function throughClient(url, count) {
  const client = new BucketlogClient({ url });
  const topic = `http-${count}`;
  await client.admin.createTopic(topic, { partitions: 12 });
  const [producer, value] = [client.producer(topic), "x".repeat(1000)];
  const startedMs = performance.now();
  for (let serial = 0; serial < count; serial++) await producer.enqueue({ value });
  await producer.flush();
  return { topic, rate: count / (performance.now() - startedMs) };
}

export async function besideKafka() {
  const tools = startPerfTools();
  const warmUp = (server) => throughputs(tools, server, "", 1 / 4);
  const prepared = await prepareKafka({});
  const kafka = await started(prepared.port, () => prepared.launch(KAFKA_JVM, { timeoutMs: 900_000 }));
  await warmUp(kafka);
  const theirs = await throughputs(tools, kafka);
  const theirPeakMb = peakMb(kafka.child.pid);
  const syncing = await throughputs(tools, kafka, " --config flush.messages=1", 1 / 2);
  await kafka.stop();

  const [port, httpPort] = [await freePort(), await freePort()];
  const bucketlog = await started(port, () =>
    launch(["serve", "--data-dir", newFolder(), "--port", httpPort, "--kafka-port", port]),
  );
  await warmUp(bucketlog);
  const ours = await throughputs(tools, bucketlog);
  const ourPeakMb = peakMb(bucketlog.child.pid);
  const written = await writtenForEachByte(tools, bucketlog, `http://127.0.0.1:${httpPort}`);
  await throughClient(`http://127.0.0.1:${httpPort}`, 50_000);
  const http = await throughClient(`http://127.0.0.1:${httpPort}`, 200_000);
  await tools.consume(bucketlog.broker, http.topic, 200_000, 1000);
  assert.equal((await bucketlog.stop()).stderr, "");
  await tools.stop();

  const pair = (name, own, other) => ({
    [`${name}: Bucketlog`]: own,
    [`${name}: Kafka`]: other,
    [`${name}: ratio`]: own / other,
  });
  return Object.assign(
    ...Object.keys(ours).map((name) => ({
      ...pair(`${name}, MB/s`, ours[name], theirs[name]),
      ...(name.startsWith("produce") && { [`${name}, MB/s: Kafka with flush.messages=1`]: syncing[name] }),
    })),
    pair("peak memory, MB", ourPeakMb, theirPeakMb),
    pair("start to first record, ms", bucketlog.startMs, kafka.startMs),
    {
      "bytes written for each byte": written,
      "HTTP produce 1 KB, MB/s": http.rate,
      "HTTP produce 1 KB: ratio to Kafka's protocol": http.rate / ours["produce 1 KB"],
    },
  );
}
