import { DAY_MS, MINUTE_MS } from "../../../src/base/sizes.ts";
import { diceFrom } from "../../history/dice.js";
import { VirtualTime } from "../../support/virtual-time.js";
import { checkQuiet, checkStorage } from "../calm.js";
import { Cluster } from "../cluster.js";
import { disturb, scheduleRounds } from "../simulate.js";
import { reliableProcess } from "../subscriptions/workloads.js";
import { watchMachines } from "../watch-machines.js";
import { Kip848Run } from "./kip848-run.js";
import { planKafkaGroups } from "./plan.js";
import { Requests } from "./requests.js";
import { ShareRun } from "./share-run.js";

const MAX_CALM_MS = 5 * MINUTE_MS;

/** Like `simulate`, for KIP-848 groups, their changes of protocol, and share groups. */
export async function simulateKafkaGroups(seed, log) {
  const time = new VirtualTime(seed);
  const dice = diceFrom(time.random);
  const plan = planKafkaGroups(dice);
  log?.(JSON.stringify(plan));
  const cluster = new Cluster(time, dice, plan, log);
  const { violations } = cluster;
  const stopWatching = watchMachines(violations);
  const stuck = () => time.sleep(MAX_CALM_MS).then(() => violations.push(["no progress", "work never ended"]));
  await time
    .run(() => Promise.race([stuck(), stormAndCalm(cluster)]))
    .catch((error) => violations.push(["unexpected error", error.stack]))
    .finally(stopWatching);
  return { violations, counts: cluster.counts, digest: cluster.digest.digest("hex") };
}

async function stormAndCalm(cluster) {
  const { plan, time, violations } = cluster;
  const config = { "retention.ms": "-1" };
  await reliableProcess(cluster).topics.create({ name: "t", partitions: plan.partitions, lanes: 2, config });
  const run = new (plan.kind === "share" ? ShareRun : Kip848Run)(new Requests(cluster));
  await run.prepare?.();

  cluster.isStormy = true;
  cluster.startServers();
  const running = [...run.storm(), scheduleRounds(cluster), disturb(cluster)];
  await time.sleep(plan.durationMs);
  cluster.isStormy = false;
  await Promise.all(running);
  await cluster.settle();
  await run.calm();

  for (const effect of cluster.heldWrites.splice(0)) await effect();
  await run.check?.();
  await Promise.all(cluster.servers.map((server) => server.stop()));
  await cluster.settle();
  await cluster.finishHandlers();
  if (!plan.checksStorage || violations.length > 0) return;
  cluster.leapMs += 40 * DAY_MS;
  for await (const violation of checkQuiet(cluster)) violations.push(violation);
  for await (const violation of checkStorage(cluster)) violations.push(violation);
}
