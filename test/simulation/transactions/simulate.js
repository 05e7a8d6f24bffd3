import { upTo } from "../../../src/base/collections.ts";
import { DAY_MS, MINUTE_MS } from "../../../src/base/sizes.ts";
import { diceFrom } from "../../history/dice.js";
import { VirtualTime } from "../../support/virtual-time.js";
import { checkQuiet, checkStorage } from "../calm.js";
import { Cluster } from "../cluster.js";
import { disturb, scheduleRounds } from "../simulate.js";
import { reliableProcess } from "../subscriptions/workloads.js";
import { watchMachines } from "../watch-machines.js";
import { checkAllEnded, checkAtomicity, checkExactlyOnce, checkFencing, checkQueue, checkReads } from "./checks.js";
import { KafkaWorkloads } from "./kafka-workloads.js";
import { planTransactions } from "./plan.js";
import { Workloads } from "./workloads.js";

const MAX_CALM_MS = 5 * MINUTE_MS;
const MAX_STEPS_TO_DRAIN = 300;
const OUTPUT_OF = { processors: "processed", copier: "copied" };

/** Like `simulate`, for transactions: over HTTP and from Kafka's producers, beside readers and maintenance. */
export async function simulateTransactions(seed, log) {
  const time = new VirtualTime(seed);
  const dice = diceFrom(time.random);
  const plan = planTransactions(dice);
  log?.(JSON.stringify(plan));
  const cluster = new Cluster(time, dice, plan, log);
  const workloads = new Workloads(cluster);
  const outputs = plan.workloads.flatMap((name) => OUTPUT_OF[name] ?? []);
  const topics = ["whole", ...plan.otherTopics, ...(outputs.length > 0 ? ["input", ...outputs] : [])];
  const run = { cluster, workloads, kafka: new KafkaWorkloads(workloads), topics, outputs };
  const { violations } = cluster;
  const stopWatching = watchMachines(violations);
  const stuck = () => time.sleep(MAX_CALM_MS).then(() => violations.push(["no progress", "work never ended"]));
  await time
    .run(() => Promise.race([stuck(), storm(run).then(() => calm(run))]))
    .catch((error) => violations.push(["unexpected error", error.stack]))
    .finally(stopWatching);
  return { violations, counts: cluster.counts, digest: cluster.digest.digest("hex") };
}

async function storm({ cluster, workloads, kafka, topics, outputs }) {
  const { plan, time } = cluster;
  const bucketlog = reliableProcess(cluster);
  for (const name of topics) {
    const policy = name === "compacted" ? "compact" : "delete";
    const config = { "retention.ms": "-1", "segment.ms": `${plan.segmentMs}`, "cleanup.policy": policy };
    await bucketlog.topics.create({ name, partitions: plan.partitions, lanes: plan.lanes, config });
  }
  if (plan.hasQueue) await bucketlog.queues.put("queue", { topic: "whole", visibilityTimeoutMs: 10 * MINUTE_MS });

  cluster.isStormy = true;
  cluster.startServers();
  const isStormy = () => cluster.isStormy;
  const starters = {
    requests: () => [workloads.requests(), workloads.requests()],
    producers: () => ["a", "b"].map((id) => kafka.withZombies(id, kafka.produce)),
    processors: () => [workloads.processor(isStormy), workloads.processor(isStormy)],
    copier: () => [kafka.withZombies("copier", kafka.copy)],
  };
  const running = [
    ...plan.workloads.flatMap((name) => starters[name]()),
    workloads.plainProducer(["whole", ...plan.otherTopics]),
    outputs.length > 0 && workloads.plainProducer(["input"]),
    workloads.reader(topics.filter((name) => name !== "input")),
    plan.hasQueue && scanQueue(workloads),
    workloads.operator(),
    scheduleRounds(cluster),
    disturb(cluster),
  ];
  await time.sleep(plan.durationMs);
  cluster.isStormy = false;
  await Promise.all(running);
}

async function scanQueue(workloads) {
  while (workloads.cluster.isStormy) await workloads.ask("describeQueue", ["queue"]).then(() => workloads.pause(2));
}

async function calm(run) {
  const { cluster, workloads, kafka, outputs } = run;
  const { plan, violations } = cluster;
  const note = async (check) => {
    for await (const violation of check) violations.push(violation);
  };
  await cluster.settle();
  await Promise.all(cluster.servers.map((server) => server.stop()));
  cluster.retireHandlers();
  await cluster.settle();
  // Maintenance alone must end what is open, even by a deadline that the fastest clock has set.
  do {
    cluster.leapMs += 40 * DAY_MS;
    await note(checkQuiet(cluster));
    await note(checkAllEnded(reliableProcess(cluster)));
  } while (await landHeldWrites(cluster));

  const forSomeSteps =
    (left = MAX_STEPS_TO_DRAIN) =>
    () =>
      left-- > 0;
  const drained = await Promise.all([
    !plan.workloads.includes("processors") || workloads.processor(forSomeSteps()),
    !plan.workloads.includes("copier") || kafka.runInstance("copier", kafka.copy, forSomeSteps()),
  ]);
  if (drained.includes(false)) violations.push(["no progress", "the input is never all processed"]);

  const stored = await readEverything(run);
  await note(checkAtomicity(workloads, stored));
  await note(checkReads(workloads, stored));
  await note(checkFencing(kafka));
  for (const topic of outputs) await note(checkExactlyOnce(stored, topic));
  if (plan.hasQueue) await note(checkQueue(reliableProcess(cluster), stored));
  if (!plan.checksStorage || violations.length > 0) return;
  await cluster.finishHandlers();
  cluster.leapMs += 40 * DAY_MS;
  await note(checkQuiet(cluster));
  await note(checkStorage(cluster));
}

/** Writes that were in doubt land when their transactions have long ended. */
async function landHeldWrites(cluster) {
  const held = cluster.heldWrites.splice(0);
  for (const effect of held) await effect();
  return held.length > 0;
}

/** It is read over HTTP. A Kafka consumer reads it too, for `checkReads` to compare. */
async function readEverything({ cluster, workloads, topics }) {
  const stored = {};
  for (const topic of topics) {
    const { partitions } = await reliableProcess(cluster).fetcher.describe(topic);
    stored[topic] = { records: [], starts: partitions.map(({ earliest }) => earliest) };
    for (const partition of upTo(partitions.length)) {
      for (const asKafka of [false, true]) {
        for (let from = partitions[partition].earliest; from < partitions[partition].latest;) {
          const page = await workloads.read(topic, partition, from, asKafka);
          if (!(page.nextOffset > from)) throw new Error(`${topic} cannot be read from ${from}: ${page.detail}`);
          if (!asKafka) stored[topic].records.push(...page.records.map((record) => ({ ...record, partition })));
          from = page.nextOffset;
        }
      }
    }
  }
  return stored;
}
