import { expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { DAY_MS, HOUR_MS } from "../../src/base/sizes.ts";
import { byLength } from "../support/length.js";
import { problemsIn } from "../support/maintenance.js";
import { consumed, newTable, SMALL_TABLES, summaryOf, textOf } from "../support/tables.js";
import { timeout } from "../support/world.js";

const TABLE_OBJECTS = /^log\/tables\//;
const send = (api, ...values) =>
  api.produce(
    "t",
    values.map((value) => ({ key: "k", value })),
  );
const valuesIn = async (table) => (await table.rows()).map(({ value }) => textOf(value));
const configure = (api, config) => api.call("PATCH", "/v1/topics/t", { config });

test("a table exists before it has rows, gains partitions, and costs nothing while its topic is idle", async () => {
  const table = await newTable();
  expect(await table.describe()).toMatchObject({ metadataLocation: null, rows: 0 });
  await table.maintain();
  expect(await table.rows()).toEqual([]);
  await table.api.call("PATCH", "/v1/topics/t", { partitions: 40 });
  await table.api.produce("t", [{ partition: 39, value: "v" }]);
  expect((await table.describe()).lag).toBe(1);
  expect((await table.maintain()).tableRows).toBe(1);
  for (let run = 0; run < 5; run++) await table.maintain(HOUR_MS);
  table.world.runtime.skip(300_000);
  const idle = table.newProcess();
  await table.run(idle);
  expect(idle.calls.filter((call) => /table/.test(call))).toEqual([]);
});

test("a record is in the table after the next run, however long the topic has been idle", async () => {
  const table = await newTable();
  for (const [index, idleMs] of [0, 60_000, 600_000, HOUR_MS, 3 * DAY_MS].entries()) {
    await table.maintain(idleMs);
    await send(table.api, "v");
    await table.maintain();
    expect(await table.describe()).toMatchObject({ rows: index + 1, lag: 0 });
  }
});

test("a table that is enabled later begins with the records that the topic has", async () => {
  const table = await newTable({ config: { "table.enabled": "false" } });
  await send(table.api, "a");
  for (let run = 0; run < 3; run++) await table.maintain(HOUR_MS);
  expect(table.world.keys(TABLE_OBJECTS)).toEqual([]);
  await configure(table.api, { "table.enabled": "true" });
  await table.maintain();
  expect(await valuesIn(table)).toEqual(["a"]);
});

test("files, snapshots and objects stay few, however many runs there are", async () => {
  const table = await newTable({ tables: { maxSnapshots: 5 } });
  for (const round of upTo(byLength({ short: 60, long: 600 }))) {
    await send(table.api, `${round}`);
    await table.maintain();
    const { files, metadata } = await table.read();
    expect(files.length).toBeLessThan(20 + round / 100);
    expect(metadata.snapshots.length).toBeLessThanOrEqual(5);
    expect(table.world.keys(TABLE_OBJECTS).length).toBeLessThan(60);
  }
  await table.maintain(2 * HOUR_MS);
  const { files, rows } = await table.read();
  expect([files.length, rows.map(summaryOf)]).toEqual([
    new Set(files.map(({ day }) => day)).size,
    await consumed(table.api),
  ]);
});

test("history that arrives in no order ends as one file for each day, in a few commits", async () => {
  const table = await newTable({ config: { "retention.ms": "-1" }, tables: { manifestFiles: 4 } });
  for (const round of upTo(3)) {
    await table.api.produce(
      "t",
      upTo(40).map((day) => ({ value: `${round}`, timestamp: day * DAY_MS })),
    );
    await table.maintain();
  }
  await table.maintain(2 * HOUR_MS);
  expect([(await table.describe()).files, table.world.paths.table_files_merged]).toEqual([40, 1]);
  const { manifests, rows } = await table.read();
  expect([manifests.length > 5, rows.map(summaryOf)]).toEqual([true, await consumed(table.api)]);
});

test("a query that is under way keeps its files for an hour", async () => {
  const table = await newTable({ tables: { mergeCount: 2 } });
  await send(table.api, "a").then(() => table.maintain());
  const before = table.world.keys(TABLE_OBJECTS);
  await send(table.api, "b").then(() => table.maintain());
  await send(table.api, "c").then(() => table.maintain(HOUR_MS - 60_000));
  expect(table.world.keys(TABLE_OBJECTS)).toEqual(expect.arrayContaining(before));
  await send(table.api, "d").then(() => table.maintain());
  expect(table.world.keys(TABLE_OBJECTS).filter((key) => before.includes(key))).toEqual([]);
});

test.each([
  ["retention", { "retention.ms": "60000" }],
  ["compaction", { "cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0" }],
])("%s waits for a table that is stuck, and each run says why", async (_, config) => {
  const table = await newTable({ config: { "segment.ms": "1", ...config } });
  await send(table.api, "a", "b");
  for (const afterMs of [HOUR_MS, HOUR_MS, 2 * DAY_MS]) {
    table.world.runtime.skip(afterMs);
    const stuck = table.newProcess();
    stuck.intercept(/objects.put log\/tables/, () => Promise.reject(timeout()), Infinity);
    expect((await table.run(stuck)).failures.join()).toMatch(/table of topic "t" is not up to date/);
  }
  expect(await consumed(table.api)).toHaveLength(2);
  for (let run = 0; run < 3; run++) await table.maintain(HOUR_MS);
  expect([await valuesIn(table), (await consumed(table.api)).length < 2]).toEqual([["a", "b"], true]);
});

test("deleting records leaves their rows, and counts those that the table had not read", async () => {
  const table = await newTable();
  await send(table.api, "a").then(() => table.maintain());
  await send(table.api, "b", "c");
  await table.newProcess().topics.deleteRecords("t", 0, 2);
  await table.maintain();
  expect([await valuesIn(table), (await table.describe()).skippedOffsets]).toEqual([["a", "c"], 1]);
  expect(table.world.warnings.join()).toMatch(/Offsets 1 to 1 .* were deleted before its table had read them/);
});

test("a table that is disabled keeps its rows, and one that is dropped is filled again from the topic", async () => {
  const table = await newTable();
  await send(table.api, "a").then(() => table.maintain());
  await configure(table.api, { "table.enabled": "false" });
  await send(table.api, "b").then(() => table.maintain(2 * DAY_MS));
  await configure(table.api, { "table.enabled": "true" });
  await table.maintain();
  expect(await valuesIn(table)).toEqual(["a", "b"]);

  const before = table.world.keys(TABLE_OBJECTS);
  await table.newProcess().topics.deleteRecords("t", 0, 1);
  expect((await table.api.call("DELETE", "/v1/topics/t/table")).status).toBe(204);
  await table.maintain();
  expect([await valuesIn(table), table.world.keys(TABLE_OBJECTS).filter((key) => before.includes(key))]).toEqual([
    ["b"],
    [],
  ]);
});

test("deleting a topic deletes its table, and another of that name starts empty", async () => {
  const table = await newTable();
  await send(table.api, "old").then(() => table.maintain());
  await table.api.call("DELETE", "/v1/topics/t");
  await table.maintain();
  expect(table.world.keys(TABLE_OBJECTS)).toEqual([]);
  await table.api.post("/v1/topics", { name: "t", config: { "table.enabled": "true" } });
  await send(table.api, "new").then(() => table.maintain());
  expect(await valuesIn(table)).toEqual(["new"]);
});

test("a table that has been moved gets its new paths within a day", async () => {
  const table = await newTable({ tables: { ...SMALL_TABLES, smallFileBytes: 0 } });
  for (const round of upTo(6))
    await send(table.api, `${round}`).then(() => table.maintain(300_000, { objectsRoot: "/old/" }));
  await table.maintain(2 * DAY_MS, { objectsRoot: "s3://new/" });
  const { metadata, manifests, rows } = await table.read();
  expect([metadata.location, manifests.length > 1, rows.length]).toEqual([
    expect.stringMatching(/^s3:\/\/new\//),
    true,
    6,
  ]);
  for (const { key } of manifests) expect((await table.world.objects.get(key)).includes("/old/")).toBe(false);
});

test.each([
  ["a data file", /parquet$/],
  ["a manifest list", /list\.avro$/],
])("the loss of %s is found by verify, and dropping the table repairs it", async (_, pattern) => {
  const table = await newTable();
  await send(table.api, "a").then(() => table.maintain());
  await table.world.objects.delete(table.world.keys(pattern));
  expect(JSON.stringify(await problemsIn(table.world))).toMatch(/log\/tables.*missing/);
  await table.api.call("DELETE", "/v1/topics/t/table");
  await table.maintain();
  expect([await valuesIn(table), await problemsIn(table.world)]).toEqual([["a"], []]);
});

test("the catalog lists and loads tables, and changes nothing", async () => {
  const { api, maintain, describe } = await newTable();
  for (const name of ["u", "v"]) await api.post("/v1/topics", { name, config: { "table.enabled": `${name === "v"}` } });
  const TABLES = "/iceberg/v1/namespaces/bucketlog/tables";
  expect((await api.get(`${TABLES}/t`)).body.error).toMatchObject({
    code: 404,
    message: expect.stringMatching(/yet to write/),
  });
  await maintain();
  const first = (await api.get(`${TABLES}?pageSize=1`)).body;
  const rest = (await api.get(`${TABLES}?pageToken=${first["next-page-token"]}`)).body;
  expect([first, rest].map(({ identifiers }) => identifiers.map(({ name }) => name))).toEqual([["t"], ["v"]]);
  expect((await api.get(`${TABLES}/t`)).body["metadata-location"]).toBe((await describe()).metadataLocation);
  const refusals = [
    api.get(`${TABLES}/u`),
    api.get("/iceberg/v1/namespaces/other/tables"),
    api.call("DELETE", `${TABLES}/t`),
  ];
  expect((await Promise.all(refusals)).map(({ body }) => body.error.type)).toEqual([
    "NoSuchTableException",
    "NoSuchNamespaceException",
    "UnsupportedOperationException",
  ]);
});
