import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { upTo } from "../../src/base/collections.ts";
import { HOUR_MS } from "../../src/base/sizes.ts";
import { openAwsStores } from "../../src/storage/adapters/aws.ts";
import { openEmbeddedStores } from "../../src/storage/adapters/embedded.ts";
import { avroVersions } from "../support/avro-generator.js";
import { newAwsStorage, startAwsServices } from "../support/aws-services.js";
import { byLength } from "../support/length.js";
import { follow, linkPackages, stepsOf } from "../support/manual.js";
import { run } from "../support/program.js";
import { field, produceBySchema, record, registryOf } from "../support/schemas.js";
import { newTable, SMALL_TABLES } from "../support/tables.js";
import { freePort, until } from "../support/wait.js";
import { start, succeed, tool } from "./processes.js";
import { cleanUp, newFolder, startBucketlog } from "./servers.js";

const home = newFolder();
let [services, readers] = [];
beforeAll(async () => {
  const program = [tool("table-readers/bin/python"), join(import.meta.dirname, "python/tables.py")];
  readers = start(program, { env: { HOME: home }, timeoutMs: 3_000_000 });
  services = await startAwsServices();
  await until("DuckDB to have its extensions", () => readers.output.stdout || readers.child.exitCode !== null, 100_000);
  expect(readers.output.stdout, readers.output.stderr).toBe("ready\n");
});
afterAll(() => Promise.all([cleanUp(), services?.stop()]));

/** The rows that both engines read, which must be the same. */
async function query(request) {
  const { child, output } = readers;
  output.stdout = "";
  child.stdin.write(`${JSON.stringify(request)}\n`);
  await until("the engines to answer", () => output.stdout.endsWith("\n") || child.exitCode !== null, 120_000);
  if (!output.stdout) throw new Error(output.stderr);
  const { pyiceberg, duckdb } = JSON.parse(output.stdout);
  expect(withNullLists(pyiceberg, duckdb)).toEqual(duckdb);
  return duckdb;
}

/** pyiceberg 0.12 makes a null list of structs empty after reading it, in `ArrowProjectionVisitor.list`. */
function withNullLists(value, other) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value))
    return value.length === 0 && other === null ? null : value.map((one, at) => withNullLists(one, other?.[at]));
  return Object.fromEntries(Object.entries(value).map(([name, one]) => [name, withNullLists(one, other?.[name])]));
}

const asRow = ({ partition, offset, timestamp, key, value, headers }) => ({
  partition: `${partition}`,
  offset: `${offset}`,
  timestamp: new Date(timestamp).toISOString().replace("Z", "+00:00"),
  key,
  headers,
  value,
});

const STORAGE = {
  "a folder": async () => ({ stores: await openEmbeddedStores(newFolder()) }),
  async MinIO() {
    const { options } = newAwsStorage(services);
    return {
      stores: { ...(await openAwsStores(options)), objectsRoot: `s3://${options.bucket}/` },
      endpoint: services.s3Endpoint,
    };
  },
};

async function tableOn(kind, options) {
  const { stores, endpoint } = await STORAGE[kind]();
  onTestFinished(() => stores.close());
  const table = await newTable({ stores, ...options });
  return {
    ...table,
    query: async (filter) => query({ location: (await table.describe()).metadataLocation, endpoint, filter }),
  };
}

describe.each(Object.keys(STORAGE))("on %s", (kind) => {
  test("the engines read what a consumer does, after maintenance is killed at each storage call and runs race", async () => {
    const table = await tableOn(kind, { partitions: 2, tables: SMALL_TABLES });
    const send = (label) =>
      table.api.produce(
        "t",
        [0, 1].map((partition) => ({ partition, key: "k", value: `${label}`, headers: [{ key: "h", value: "v" }] })),
      );
    const consumed = async () =>
      (await Promise.all([0, 1].map((one) => table.api.readAll("t", one)))).flat().map(asRow);
    await send("first").then(() => table.maintain());

    // From the chosen call on, nothing that the run asks of storage happens. So it is killed after the call before.
    const calls = byLength({ short: /table/, long: /./ });
    let kills = 0;
    for (let index = 0, wholeRuns = 0; wholeRuns < 3; index++) {
      await send(index);
      table.world.runtime.skip(300_000);
      const [process, killed] = [table.newProcess(), deferred()];
      process.intercept(calls, (proceed) => proceed(), index);
      process.intercept(
        calls,
        () => (process.intercept(/./, () => deferred().promise, Infinity), killed.resolve(true), deferred().promise),
        Infinity,
      );
      const isKilled = await Promise.race([killed.promise, table.run(process).then(() => false)]);
      [kills, wholeRuns] = isKilled ? [kills + 1, 0] : [kills, wholeRuns + 1];
      const [rows, all] = [await table.query(), await consumed()];
      expect([all, all.filter(({ value }) => value !== `${index}`)]).toContainEqual(rows);
      await table.maintain();
    }
    expect(kills).toBeGreaterThan(10);

    for (const round of upTo(5))
      await send(`race ${round}`).then(() => Promise.all([table.maintain(), table.maintain()]));
    await table.maintain(25 * HOUR_MS);
    expect(table.world.paths).toMatchObject({
      table_commit_lost: expect.any(Number),
      table_files_merged: expect.any(Number),
    });
    const all = await consumed();
    expect(await table.query()).toEqual(all);
    expect(await table.query('"partition" = 1 and "offset" >= 7')).toEqual(
      all.filter((row) => row.partition === "1" && row.offset >= 7),
    );
  }, 1_200_000);

  test("a server keeps a typed table up to date, and the engines find it in the catalog", async () => {
    const aws = kind === "MinIO" ? [...newAwsStorage(services).flags, "--create-storage"] : undefined;
    const { http, url, stop } = await startBucketlog(aws, aws && null);
    await http.call("PATCH", "/v1/cluster", { config: { "log.retention.check.interval.ms": "1000" } });
    const { register } = registryOf(http);
    const price = field("price", { type: "bytes", logicalType: "decimal", precision: 30, scale: 2 });
    await register("my.orders-value", record("Order", field("id", "int"), price));
    await http.post("/v1/topics", { name: "my.orders", partitions: 1, config: { "table.enabled": "true" } });
    const hasRows = (count) =>
      until("the table", async () => (await http.get("/v1/topics/my.orders")).body.table.rows === count, 100_000);
    await produceBySchema(http, "my.orders", [{ id: 1, price: "-1234567890123456789012345678.90" }]);
    await hasRows(1);
    const at = field("at", ["null", { type: "long", logicalType: "timestamp-millis" }], { default: null });
    await register(
      "my.orders-value",
      record("Order", field("id", "long"), { ...price, name: "total", aliases: ["price"] }, at),
    );
    await produceBySchema(http, "my.orders", ['{"id":9223372036854775807,"total":0.1,"at":"2026-01-31T09:00:00Z"}']);
    await http.produce("my.orders", [{ value: "plain" }]);
    await hasRows(3);

    expect(
      await query({ catalog: `${url}/iceberg`, table: "my.orders", endpoint: aws && services.s3Endpoint }),
    ).toMatchObject([
      { value: { id: "1", total: "-1234567890123456789012345678.90", at: null } },
      { value: { id: "9223372036854775807", total: "0.10", at: "2026-01-31T09:00:00.000+00:00" } },
      { value: null, value_raw: "plain", value_error: expect.stringContaining("schema's id") },
    ]);
    await stop();
  });
});

test("the engines agree on tables of generated schemas that change, before and after a merge", async () => {
  for (const versions of fc.sample(avroVersions(3, 3), byLength({ short: 8, long: 200 }))) {
    const table = await tableOn("a folder");
    await registryOf(table.api).call("PUT", "/config", { compatibility: "NONE" });
    for (const { schema, values } of versions) {
      await produceBySchema(table.api, "t", values, `&schemaId=${await table.register(schema)}`);
      await table.maintain(1000);
    }
    const before = await table.query();
    await table.maintain(2 * HOUR_MS);
    expect([await table.query(), before.map((row) => row.value_error)]).toEqual([before, Array(9).fill(null)]);
  }
}, 1_200_000);

test("the manual's commands go from an empty topic to the answer of a SQL query", async () => {
  const page = readFileSync(join(import.meta.dirname, "../../docs/tables.md"), "utf8");
  const [section] = /^## From a topic to SQL\n[^]*?(?=^## )/m.exec(page);
  const blocks = (language) =>
    Array.from(section.matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, "gm")), ([, code]) => code);
  const { url, folder, stop } = await startBucketlog();
  const shell = `set -e; program=("$@"); bucketlog() { "\${program[@]}" "$@"; }; cd ${newFolder()}\n${blocks("sh").join("")}`;
  expect(await run([], { shell, env: { BUCKETLOG_URL: url, BUCKETLOG_DATA_DIR: folder } })).toMatchObject({ code: 0 });
  const script = blocks("python")[0].replace("http://localhost:8080", url);
  expect(await succeed([tool("table-readers/bin/python"), "-"], script, { env: { HOME: home } })).toBe(
    blocks("text")[0],
  );
  await stop();
});

// It is here because one of them needs DuckDB's extensions, which this file installs.
test("every recipe prints what its page says", async () => {
  const [cwd, port, mqttPort] = [newFolder(), await freePort(), await freePort()];
  writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
  linkPackages(cwd, ["bucketlog"]);
  const PATH = [tool("table-readers/bin"), process.env.PATH, tool("mosquitto/bin")].join(":");
  const env = {
    ...process.env,
    PATH,
    HOME: home,
    BUCKETLOG_URL: `http://127.0.0.1:${port}`,
    BUCKETLOG_PORT: port,
    BUCKETLOG_KAFKA_PORT: 0,
  };
  // Each start of npx takes longer than the program's own.
  const rewrite = (code) =>
    code.replaceAll("8080", port).replaceAll("1883", mqttPort).replaceAll("npx ", "node_modules/.bin/");
  await follow(stepsOf("recipes.md"), { cwd, env, rewrite });
});
