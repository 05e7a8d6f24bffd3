// An earlier release's client and program, against today's server on a cluster at the newest format level.
import { join } from "node:path";
import kafkajs from "kafkajs";
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from "vitest";
import { BucketlogClient } from "../../src/client/index.ts";
import { apiAt } from "../support/api.js";
import { newAwsStorage } from "../support/aws-services.js";
import { collect } from "../support/client.js";
import { run, startServer, stopAll } from "../support/program.js";
import { RELEASES } from "./releases.js";
import { kafkaAt } from "./traffic.js";

describe.each(RELEASES)("release $name", (release) => {
  const startOnNewStorage = (start) => start([...newAwsStorage(inject("services")).flags, "--create-storage"]);
  let server;
  beforeAll(async () => void (server = await startOnNewStorage(startServer)));
  afterAll(stopAll);

  test("its client produces, consumes, reads, works a queue and administers", async () => {
    const { BucketlogClient: ReleasedClient, json } = await import(join(release.folder, "dist/client.js"));
    const client = new ReleasedClient({ url: server.url });
    const { admin } = client;
    await admin.createTopic("orders", { partitions: 2 });
    await admin.putQueue("mail", { topic: "orders", maxAttempts: 1 });
    const producer = client.producer("orders", { value: json(), compression: "gzip" });
    await Promise.all([1, 2, 3].map((value) => producer.send({ partition: 0, value })));
    await producer.append([{ partition: 1, value: 4 }], { expectedOffset: 0 });
    await expect(producer.append([{ partition: 1, value: 5 }], { expectedOffset: 0 })).rejects.toMatchObject({
      code: "offset_conflict",
    });

    async function drain() {
      const values = [];
      const consumer = client.consumer({ group: "billing", topics: ["orders"], value: json(), maxRecords: 2 });
      await consumer.drain((records) => values.push(...records.map(({ value }) => value)), Date.now() + 40_000);
      return values.sort();
    }
    expect([await drain(), await drain()]).toEqual([[1, 2, 3, 4], []]);
    await admin.resetOffsets("billing", { topics: ["orders"], to: "earliest" });
    expect(await drain()).toEqual([1, 2, 3, 4]);

    const read = [];
    for await (const { value } of client.reader("orders", { partition: 0, untilEnd: true, value: json() }))
      read.push(value);
    expect(read).toEqual([1, 2, 3]);

    const handle = async ({ value }, { reject }) => (value === 4 ? reject("no") : undefined);
    await client.queue("mail", { value: json() }).work(handle, { untilEmpty: true });
    expect((await admin.describeQueue("mail")).counts).toMatchObject({ acknowledged: 3, dead: 1, ready: 0 });
    await admin.deleteQueue("mail");
    await admin.deleteTopic("orders");
    await expect(admin.describeTopic("orders")).rejects.toMatchObject({ code: "topic_not_found" });
  });

  test("its program produces, consumes, searches and administers", async () => {
    async function printed(line, input) {
      const { code, stdout, stderr } = await release.run([...line.split(" "), "--url", server.url], { input });
      expect(code, `${line}: ${stderr}`).toBe(0);
      return stdout;
    }
    await printed("topics create lines --config retention.ms=86400000");
    await printed("produce lines", "one\ntwo\nthree\n");
    expect(await printed("consume lines --exit-at-end")).toBe("one\ntwo\nthree\n");
    expect(await printed("consume lines --group g --exit-at-end")).toBe("one\ntwo\nthree\n");
    expect(JSON.parse(await printed("groups describe g --json")).partitions).toMatchObject([{ committed: 3, lag: 0 }]);
    expect(await printed("search lines thr")).toContain("three");
    await printed("topics delete-records lines --partition 0 --before 1");
    expect(JSON.parse(await printed("topics describe lines --json")).partitions).toMatchObject([
      { earliest: 1, latest: 3 },
    ]);
    expect(await printed("topics list")).toContain("lines");
    expect(await printed("groups list")).toMatch(/^g\b/m);
  });

  test("its client and its program read a topic that has committed, aborted and open transactions", async () => {
    const { BucketlogClient: ReleasedClient } = await import(join(release.folder, "dist/client.js"));
    const client = new ReleasedClient({ url: server.url });
    await client.admin.createTopic("atomic");
    await client.admin.putQueue("atomic", { topic: "atomic" });
    const producer = kafkaAt(server).producer({
      transactionalId: "t",
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
    });
    await producer.connect();
    onTestFinished(() => producer.disconnect());
    for (const [value, end] of [
      ["one", "commit"],
      ["aborted", "abort"],
      ["two", "commit"],
      ["aborted", "abort"],
      ["open"],
    ]) {
      const transaction = await producer.transaction();
      await transaction.send({ topic: "atomic", messages: [{ value }] });
      await transaction[end]?.();
    }

    const valuesOf = (records) => records.map(({ value }) => value);
    const drained = [];
    const consumer = client.consumer({ group: "atomic", topics: ["atomic"], maxRecords: 1 });
    const { caughtUp } = await consumer.drain((records) => drained.push(...records), Date.now() + 40_000);
    const read = await collect(client.reader("atomic", { untilEnd: true, maxRecords: 1 }));
    const received = await client.queue("atomic").receive({ maxMessages: 10, waitMs: 0 });
    expect([drained, read, received].map(valuesOf)).toEqual(Array(3).fill(["one", "two"]));
    expect([caughtUp, (await client.admin.describeGroup("atomic")).lag]).toEqual([true, 0]);
    const printed = await release.run(["consume", "atomic", "--exit-at-end", "--url", server.url]);
    expect(printed).toMatchObject({ code: 0, stdout: "one\ntwo\n" });
  });

  test("gzipped requests pass from its client to today's server, and from today's client to its server", async () => {
    const released = await import(join(release.folder, "dist/client.js"));
    const value = "long enough to be compressed ".repeat(100);
    for (const client of [
      new released.BucketlogClient({ url: server.url }),
      new BucketlogClient({ url: (await startOnNewStorage(release.startServer)).url }),
    ]) {
      await client.admin.createTopic("gzipped");
      await client.producer("gzipped", { compression: "gzip" }).send({ value });
      const read = await collect(client.reader("gzipped", { untilEnd: true }));
      expect(read).toMatchObject([{ value }]);
    }
  });

  test("each of its routes is still there, with each of its parameters", async () => {
    async function routesOf({ url }) {
      const { paths } = (await apiAt(url).get("/openapi.json")).body;
      return Object.entries(paths).flatMap(([path, methods]) =>
        Object.entries(methods).flatMap(([method, { parameters = [] }]) =>
          ["", ...parameters.map(({ name }) => name)].map((name) => `${method} ${path} ${name}`),
        ),
      );
    }
    const [released, today] = [await routesOf(await startOnNewStorage(release.startServer)), await routesOf(server)];
    expect([released.length > 50, released.filter((route) => !today.includes(route))]).toEqual([true, []]);
  });

  test.each(["serve", "produce", "consume", "search", "maintain", "verify", "dump"])(
    "each flag of its %s is still there",
    async (command) => {
      const flagsOf = ({ stdout }) => stdout.match(/(?<=^ {2}(?:-\w, )?)--[\w-]+/gm);
      const [released, today] = (await Promise.all([release.run, run].map((runOf) => runOf([command, "--help"])))).map(
        flagsOf,
      );
      expect(today).toEqual(expect.arrayContaining(released));
    },
  );
});
