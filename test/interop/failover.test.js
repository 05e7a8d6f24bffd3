import { afterAll, expect, onTestFinished, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { apiAt } from "../support/api.js";
import { newAwsStorage, startAwsServices } from "../support/aws-services.js";
import { run, startServer } from "../support/program.js";
import { until } from "../support/wait.js";
import { CLIENTS, KIP_848_CLIENTS, linesOf } from "./clients.js";
import { Session, startCodec } from "./differential/session.js";
import { java, start } from "./processes.js";
import { cleanUp } from "./servers.js";

const PARTITIONS = 6;
afterAll(cleanUp);

/** Three servers that each lead some partitions of topic t. The victim coordinates group g. */
async function startThree() {
  const services = await startAwsServices();
  onTestFinished(services.stop);
  const { flags } = newAwsStorage(services);
  const servers = [
    await startServer([...flags, "--create-storage"]),
    ...(await Promise.all([startServer(flags), startServer(flags)])),
  ];
  await apiAt(servers[0].url).post("/v1/topics", { name: "t", partitions: PARTITIONS, lanes: PARTITIONS });
  const session = new Session(startCodec(), servers[0].broker);
  await until("all three to lead", async () => {
    const [{ Partitions }] = (await session.send("Metadata", { Topics: [{ Topic: "t" }] }, 9)).Topics;
    return (
      new Set(Partitions.map(({ Leader }) => Leader)).size === 3 &&
      Partitions.every(({ LeaderEpoch }) => LeaderEpoch > 0)
    );
  });
  const { Port } = await session.send("FindCoordinator", { CoordinatorKey: "g" }, 3);
  const victim = servers.find(({ broker }) => broker.endsWith(`:${Port}`));
  const http = apiAt(servers.find((server) => server !== victim).url);

  return { flags, servers, victim, http, bootstrap: servers.map(({ broker }) => broker).join() };
}

test("of three servers, the one that coordinates the group and leads partitions is killed, and the log is exact", async () => {
  const { flags, victim, http, bootstrap } = await startThree();
  const producer = start([...java("Steady"), bootstrap, "t"]);
  const consumers = upTo(2).map(() => start(CLIENTS.java(["consume", bootstrap, "t", "g", "1000000000"])));
  const acknowledged = () => linesOf(producer.output.stdout);
  const memberIds = async () => (await http.get("/v1/groups/g")).body.members.map(({ id }) => id);
  await until(
    "both consumers to read",
    () => consumers.every(({ output }) => linesOf(output.stdout).length > 500),
    100_000,
  );
  const members = await memberIds();

  await victim.stop("SIGKILL");
  const before = acknowledged().length;
  const hasResumed = () =>
    new Set(
      acknowledged()
        .slice(before + 3000)
        .map((line) => line.split(" ")[1]),
    ).size === PARTITIONS;
  await until("every partition to take records again", hasResumed, 100_000);
  producer.child.stdin.end();
  expect((await producer.ended).code).toBe(0);

  const stored = [];
  for (const partition of upTo(PARTITIONS)) {
    const records = await http.readAll("t", partition);
    const serials = records.map(({ key }) => Number(key));
    expect(serials).toEqual(serials.toSorted((left, right) => left - right));
    stored.push(...records.map(({ key, offset }) => `${key} ${partition} ${offset}`));
  }
  expect(stored.sort()).toEqual(acknowledged().sort());
  const consumed = () => new Set(consumers.flatMap(({ output }) => linesOf(output.stdout)));
  await until("the group to read it all", () => consumed().size === stored.length, 100_000);
  expect(await memberIds()).toEqual(members);
  expect((await run(["verify", ...flags])).code).toBe(0);
});

/** Kills the coordinator and then a second server, each while records are being read. */
async function killTwoUnderLoad({ servers, victim, bootstrap }, readKeys) {
  const producer = start([...java("Steady"), bootstrap, "t"]);
  const second = servers.findLast((server) => server !== victim);
  for (const server of [victim, second, undefined]) {
    const wanted = linesOf(producer.output.stdout).length + 1000;
    await until("records to be read", () => readKeys().size >= wanted, 120_000);
    await server?.stop("SIGKILL");
  }
  producer.child.stdin.end();
  const acknowledged = linesOf((await producer.ended).stdout).map((line) => line.split(" ")[0]);
  await until("every record to be read", () => readKeys().size >= acknowledged.length, 120_000);
  expect([...readKeys()].sort()).toEqual(acknowledged.sort());
}

const firstWords = (programs) => new Set(programs.flatMap(({ output }) => output.stdout.match(/^\d+(?=\s)/gm) ?? []));

test("Java, librdkafka and franz-go in one KIP-848 group lose nothing and stay members as two servers are killed", async () => {
  const cluster = await startThree();
  const consumers = KIP_848_CLIENTS.map((name) =>
    start(CLIENTS[name](["consume", cluster.bootstrap, "t", "g", "1000000000", "group.protocol=consumer"])),
  );
  const shares = async () =>
    (await cluster.http.get("/v1/groups/g")).body.members.map(({ id, assignment }) => [id, assignment.length]);
  await until(
    "all three to have partitions",
    async () => `${(await shares()).map(([, size]) => size)}` === "2,2,2",
    100_000,
  );
  const before = await shares();
  await killTwoUnderLoad(cluster, () => firstWords(consumers));
  expect(await shares()).toEqual(before);
  await Promise.all(consumers.map(({ stop }) => stop()));
});

test("Java's share consumers lose nothing as two servers are killed", async () => {
  const cluster = await startThree();
  await cluster.http.call("PUT", "/v1/queues/g", { topic: "t", visibilityTimeoutMs: 5000 });
  const consumers = upTo(2).map(() => start([...java("Share"), cluster.bootstrap, "t", "g", "1000000000"]));
  await killTwoUnderLoad(cluster, () => firstWords(consumers));
  const counts = async () => (await cluster.http.get("/v1/queues/g")).body.counts;
  await expect.poll(counts, { timeout: 60_000 }).toMatchObject({ ready: 0, inFlight: 0, delayed: 0, dead: 0, lost: 0 });
  await Promise.all(consumers.map(({ stop }) => stop()));
});
