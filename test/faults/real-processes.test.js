import { setTimeout as delay } from "node:timers/promises";
import { afterEach, expect, inject, onTestFinished, test } from "vitest";
import { groupBy, upTo } from "../../src/base/collections.ts";
import { DAY_MS } from "../../src/base/sizes.ts";
import { DEFAULT_JOURNAL_TUNING } from "../../src/journal/tuning.ts";
import { openBucketlog } from "../../src/open.ts";
import { objectPages } from "../../src/storage/paging.ts";
import { checkHistory } from "../history/checker.js";
import { diceFrom } from "../history/dice.js";
import { CHECKED_GROUP, DOOMED_GROUP, GroupClients } from "../history/group-workloads.js";
import { History } from "../history/history.js";
import { leakedObjects } from "../history/leaks.js";
import { topicKinds } from "../history/topics.js";
import { Clients } from "../history/workloads.js";
import { apiAt } from "../support/api.js";
import { newAwsStorage } from "../support/aws-services.js";
import { byLength } from "../support/length.js";
import { launch, run, startServer, stopAll } from "../support/program.js";
import { seededRandom } from "../support/virtual-time.js";
import { until } from "../support/wait.js";
import { HttpCluster } from "./http-cluster.js";
import { faultyNetwork, NETWORK_FAULTS } from "./network.js";

const STORM_MS = 1000 * Number(process.env.FAULT_SECONDS ?? byLength({ short: 40, long: 300 }));
/** It chooses the faults and the requests. Real timing does the rest, so a run cannot be replayed exactly. */
const SEED = Number(process.env.TEST_SEED ?? 1);
const LONG_WINDOW = { count: 100_000, ms: DAY_MS };

afterEach(stopAll);

test(
  "the promises hold for real processes that are killed, frozen and cut off",
  { timeout: STORM_MS + 240_000 },
  async () => {
    const dice = diceFrom(seededRandom(SEED));
    const services = inject("services");
    const { flags, options } = newAwsStorage(services);
    const servers = [];
    const cluster = new HttpCluster(servers, dice);
    const struck = {};
    const note = (fault) => (struck[fault] = (struck[fault] ?? 0) + 1);
    const network = await faultyNetwork(services, dice, note);
    onTestFinished(network.close);
    // Starting can itself fail while the network is faulty.
    const start = (...more) =>
      until("a server", () => startServer([...flags, ...network.flags, "--checkpoint-entries", "16", ...more]));
    for (const index of upTo(3)) servers[index] = await start("--create-storage");

    const kinds = topicKinds(dice, {
      retentionMs: 5000,
      segmentMs: 1000,
      segmentBytes: 50_000,
      largeBytes: 6000,
      keyWindow: LONG_WINDOW,
    });
    const topics = Object.fromEntries(kinds.filter(([, { isReplaced }]) => !isReplaced));
    const api = apiAt(servers[0].url);
    await api.call("PATCH", "/v1/cluster", { config: { "log.retention.check.interval.ms": 3000 } });
    for (const { definition } of Object.values(topics))
      expect((await api.post("/v1/topics", definition)).status).toBe(201);

    const history = new History(() => ({ lowMs: Date.now(), highMs: Date.now() }));
    const isGoing = () => cluster.isStormy;
    const pause = (slowness) => delay(dice.between(0, 100 * slowness));
    const clients = new Clients({ cluster, history, topics, dice, nowMs: Date.now, pause, isGoing });

    async function freeze(index, forMs) {
      note("SIGSTOP");
      servers[index].child.kill("SIGSTOP");
      await delay(forMs);
      servers[index].child.kill("SIGCONT");
    }
    async function killAndFreeze() {
      for (let turn = 0; await delay(dice.between(1000, 4000)).then(isGoing); turn++) {
        const index = dice.below(2);
        if (turn % 2 === 1) {
          await freeze(index, dice.between(100, 4000));
          continue;
        }
        note("SIGKILL");
        await servers[index].stop("SIGKILL");
        servers[index] = await start(...(dice.chance(0.5) ? ["--port", new URL(servers[index].url).port] : []));
      }
    }
    /** For longer than its lease, and than the journals keep entries. */
    async function freezeLong() {
      while (await delay(15_000).then(isGoing)) await freeze(2, DEFAULT_JOURNAL_TUNING.trimDelayMs + 5000);
    }
    async function maintainAndKill() {
      while (await delay(dice.between(3000, 8000)).then(isGoing)) {
        const round = launch(["maintain", ...flags, ...network.flags]);
        await Promise.race([round.ended, delay(dice.between(800, 4000))]);
        await round.stop("SIGKILL");
      }
    }

    const groups = new GroupClients(clients, 4000);
    network.isFaulty = true;
    const workloads = upTo(3).flatMap(() => [
      clients.plainProducer(),
      clients.keyedProducer(),
      clients.sequencedProducer({ kind: "producers", count: 10_000, ms: DAY_MS }),
      clients.conditionalProducer(),
      clients.tailingReader(),
      clients.seekingReader(),
      groups.member(CHECKED_GROUP),
    ]);
    const ending = delay(STORM_MS).then(() => (cluster.isStormy = network.isFaulty = false));
    await Promise.all([
      ...workloads,
      clients.administrator(),
      groups.member(DOOMED_GROUP),
      groups.administrator(),
      killAndFreeze(),
      freezeLong(),
      maintainAndKill(),
      ending,
    ]);
    await cluster.settle();

    for (const name of Object.keys(topics)) {
      expect((await clients.write(clients.newRequest(name))).error).toBeUndefined();
      const { partitionCount } = (await apiAt(servers[0].url).get(`/v1/topics/${name}`)).body;
      expect(await clients.readEverything(name, partitionCount)).toBeUndefined();
    }
    expect(await groups.drain()).toBeUndefined();
    const outcomes = groupBy(
      history.attempts.flatMap(({ results }) => results),
      ({ outcome }) => outcome,
    );
    const records = Object.fromEntries(Array.from(outcomes, ([name, all]) => [name, all.length]));
    console.log({ seed: SEED, reads: history.reads.length, records, struck });
    expect(checkHistory(history, topics)).toEqual([]);
    expect([...Object.keys(NETWORK_FAULTS), "SIGKILL", "SIGSTOP"].filter((fault) => !struck[fault])).toEqual([]);
    expect([records.stored > 100, records.unknown > 0]).toEqual([true, true]);

    const stopped = await Promise.all(servers.map((server) => server.stop()));
    expect(stopped.filter(({ code, stderr }) => code !== 0 || /damaged|Unexpected error/.test(stderr))).toEqual([]);
    const auditor = await openBucketlog(options, { warn: () => undefined, count: () => undefined });
    onTestFinished(() => auditor.close());
    async function isCollected() {
      expect(await run(["maintain", ...flags])).toMatchObject({ code: 0 });
      const keys = [];
      for await (const page of objectPages(auditor.context.objects, "log/")) keys.push(...page.map(({ key }) => key));
      expect(await leakedObjects(auditor, keys)).toEqual([]);
      return true;
    }
    // A killed process's lease keeps its lanes from maintenance for a few seconds.
    await until("the garbage to be collected", isCollected, 90_000);
    expect(await run(["verify", ...flags])).toMatchObject({ code: 0 });
  },
);
