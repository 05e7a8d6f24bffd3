import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { apiAt } from "../support/api.js";
import { freePort, until } from "../support/wait.js";
import { linesOf } from "./clients.js";
import { java, start } from "./processes.js";
import { cleanUp, newFolder, propertiesFile, startBucketlog } from "./servers.js";

afterAll(cleanUp);

test("Kafka Connect, distributed and with exactly-once sources, copies a file in and out, though a worker is killed", async () => {
  const server = await startBucketlog(["--auto-create-topics", "false"]);
  await server.http.post("/v1/topics", { name: "lines" });
  const [input, output] = ["in.txt", "out.txt"].map((name) => join(newFolder(), name));
  const converter = "org.apache.kafka.connect.storage.StringConverter";
  async function startWorker() {
    const url = `http://127.0.0.1:${await freePort()}`;
    const settings = propertiesFile({
      "bootstrap.servers": server.broker,
      "group.id": "connect",
      listeners: url,
      "exactly.once.source.support": "enabled",
      "key.converter": converter,
      "value.converter": converter,
      ...Object.fromEntries(["config", "offset", "status"].map((kind) => [`${kind}.storage.topic`, `connect-${kind}`])),
      "plugin.discovery": "service_load",
      "scheduled.rebalance.max.delay.ms": 0,
      "offset.flush.interval.ms": 500,
      "consumer.isolation.level": "read_committed",
      "consumer.session.timeout.ms": 6000,
    });
    const worker = start([...java("org.apache.kafka.connect.cli.ConnectDistributed"), settings]);
    const rest = apiAt(url);
    await until("the worker", async () => (await rest.get("/health")).status === 200, 120_000);
    return { ...worker, rest };
  }
  const lines = upTo(2000).map((serial) => `line ${serial}`);
  const copied = () => (existsSync(output) ? linesOf(readFileSync(output, "utf8")) : []);
  writeFileSync(input, `${lines.slice(0, 1000).join("\n")}\n`);

  const first = await startWorker();
  for (const [name, config] of Object.entries({
    source: { "connector.class": "FileStreamSource", file: input, topic: "lines", "exactly.once.support": "required" },
    sink: { "connector.class": "FileStreamSink", file: output, topics: "lines" },
  })) {
    const { status, text } = await first.rest.post(
      "/connectors",
      { name, config },
      { "content-type": "application/json" },
    );
    expect(status, text).toBe(201);
  }
  const isCommitted = async () =>
    (await server.http.get("/v1/groups/connect-sink")).body.partitions[0].committed >= 1000;
  await until("the first half", async () => copied().length >= 1000 && (await isCommitted()), 120_000);
  appendFileSync(input, `${lines.slice(1000).join("\n")}\n`);
  await first.stop("SIGKILL");

  const second = await startWorker();
  await until("the second half", () => new Set(copied()).size === lines.length, 120_000);
  // A file sink writes at least once, so only the topic must have each line once.
  expect((await server.http.readAll("lines")).map(({ value }) => value)).toEqual(lines);
  expect([...new Set(copied())]).toEqual(lines);
  // The transactions' markers take offsets too.
  expect((await server.http.fetch("lines")).body.highWatermark).toBeGreaterThan(lines.length);
  await second.stop("SIGTERM");
  expect((await server.stop()).stderr).toBe("");
});
