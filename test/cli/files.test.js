import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { serve } from "@hono/node-server";
import { once } from "node:events";
import { parquetWriteBuffer } from "hyparquet-writer";
import { afterEach, expect, onTestFinished, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { readParquet } from "../../src/cli/files/parquet.ts";
import { newApp } from "../support/app.js";
import { collect } from "../support/client.js";
import { scratchFolder } from "../support/folders.js";
import { launch, run, stopAll } from "../support/program.js";
import { field, record, registryOf } from "../support/schemas.js";

afterEach(stopAll);

/** The program, against an app in this process. `network.interfere` may stand between them. */
async function newSetting() {
  const [api, folder, network] = [newApp(), scratchFolder(), {}];
  const fetch = (request) => network.interfere?.(request, () => api.app.fetch(request)) ?? api.app.fetch(request);
  const server = serve({ fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const options = { env: { BUCKETLOG_URL: url, XDG_STATE_HOME: folder } };
  const argsOf = (command) => command.split(" ").map((word) => word.replace(/^@/, `${folder}/`));
  return {
    api,
    url,
    network,
    write: (name, content) => writeFileSync(join(folder, name), content),
    read: (name) => readFileSync(join(folder, name), "utf8"),
    /** A word that begins with @ is a file in the folder. */
    program: (command, input) => run(argsOf(command), { ...options, input }),
    start: (command) => launch(argsOf(command), options),
  };
}

test("JSON lines and Parquet carry every byte, header, timestamp and partition there and back", async () => {
  const { api, program, read } = await newSetting();
  await api.post("/v1/topics", { name: "t", partitions: 5 });
  const binary = { key: "/w==", keyEncoding: "base64", value: "AP8K", valueEncoding: "base64" };
  const timestamp = Date.now() - 5000;
  await api.produce("t", [
    { partition: 0, value: '{"n": 9007199254740993}', timestamp },
    { partition: 0, key: "", value: "", timestamp: timestamp - 1000 },
    {
      partition: 2,
      key: "é\n",
      value: null,
      timestamp,
      headers: [binary, { key: "h", value: null }, { key: "h", value: "" }],
    },
    { partition: 2, ...binary, timestamp },
  ]);
  const contentOf = async (topic) =>
    (await Promise.all(upTo(3).map((partition) => api.readAll(topic, partition))))
      .flat()
      .map((one) => ({ ...one, topic: "" }));
  await Promise.all(
    ["jsonl", "parquet"].map(async (format) => {
      expect((await program(`export t @t.${format}`)).stdout).toMatch(/^Exported 4 records/);
      expect((await program(`import ${format} @t.${format}`)).stdout).toBe(`Imported 4 records to ${format}.\n`);
      expect(await contentOf(format)).toEqual(await contentOf("t"));
      expect((await api.get(`/v1/topics/${format}`)).body.partitionCount).toBe(5);
    }),
  );
  await program(`export t @early.jsonl --until ${new Date(timestamp).toISOString()}`);
  expect(JSON.parse(read("early.jsonl"))).toMatchObject({ partition: 0, offset: 1 });
});

test("a mistake anywhere in a file is named, and nothing is stored", async () => {
  const { api, program, write } = await newSetting();
  write("a.jsonl", '{"value":"a"}\n\n{"valu":"b"}\n');
  write("a.parquet", "not Parquet");
  const [lines, parquet] = await Promise.all(["jsonl", "parquet"].map((format) => program(`import t @a.${format}`)));
  expect([lines.code, lines.stderr]).toEqual([1, expect.stringMatching(/Line 3: .* Nothing was stored/)]);
  expect([parquet.code, parquet.stderr]).toEqual([1, expect.stringMatching(/as Parquet/)]);
  expect((await api.get("/v1/topics")).body.topics).toEqual([]);
  write("b.jsonl", [600_000, 600_000, 2_000_000].map((length) => `{"value":"${"x".repeat(length)}"}\n`).join(""));
  expect((await program("import t @b.jsonl")).stderr).toMatch(/Line 3: .*max.message.bytes. Nothing was stored/);
  expect(await api.readAll("t")).toEqual([]);
});

test.each([
  ["while its idempotency key is remembered", {}],
  ["after that has been forgotten", { "idempotency.window.ms": "1" }],
])("an import that is killed before it hears an answer goes on without duplicates, %s", async (_, config) => {
  const { api, program, start, write, network } = await newSetting();
  await api.post("/v1/topics", { name: "t", partitions: 2, config });
  const values = upTo(30).map((at) => `${at} `.padEnd(100_000, "."));
  write("a.jsonl", values.map((value, at) => JSON.stringify({ key: `${at}`, value })).join("\n"));
  let writes = 0;
  const first = start("import t @a.jsonl");
  network.interfere = (request, send) =>
    request.method === "POST" && ++writes === 2
      ? send().then((answer) => first.stop("SIGKILL").then(() => answer))
      : send();
  await first.ended;
  const stored = async () => [...(await api.readAll("t", 0)), ...(await api.readAll("t", 1))].map(({ key }) => +key);
  expect((await stored()).length).toBe(22);

  expect((await program("import t @a.jsonl")).stdout).toMatch(/Imported 19 records/);
  expect((await program("import t @a.jsonl")).stdout).toMatch(/Imported 0 records.*--again/);
  expect((await stored()).sort((left, right) => left - right)).toEqual(upTo(30));
});

test("a schema is registered and checked, and then reads CSV, lines and searches", async () => {
  const { program, write } = await newSetting();
  const price = { type: "bytes", logicalType: "decimal", precision: 9, scale: 2 };
  const fields = [field("id", "long"), field("price", price), field("count", ["null", "int"])];
  write("order.avsc", `\ufeff${JSON.stringify(record("Order", ...fields))}`);
  write("next.avsc", JSON.stringify(record("Order", ...fields, field("buyer", "string"))));
  write("orders.csv", "shop;id;price;count\r\nnorth;9007199254740993;1.50;\r\n");
  expect((await program("schemas register t-value @order.avsc")).stdout).toMatch(/version 1 .* id 1\./);
  const [checked, imported] = await Promise.all([
    program("schemas check t-value @next.avsc"),
    program("import t @orders.csv --schema --key-column shop"),
  ]);
  expect([checked.code, checked.stdout, imported.code]).toEqual([1, expect.stringContaining('"buyer"'), 0]);
  await program("produce t --schema", '{"id":2,"price":3,"count":4}\n');
  const [consumed, found] = await Promise.all([
    program("consume t --schema --exit-at-end"),
    program("search t 3.00 --schema"),
  ]);
  expect(consumed.stdout).toBe(
    '{"id":9007199254740993,"price":"1.50","count":null}\n{"id":2,"price":"3.00","count":4}\n',
  );
  expect(found.stdout).toMatch(/^[^\n]*"price":"3.00"[^\n]*\n$/);
});

test("another registry is copied with its ids, references, deletions and levels, and can be copied again", async () => {
  const [source, target] = [await newSetting(), await newSetting()];
  const [from, to] = [source, target].map(({ api }) => registryOf(api));
  await from.register("gone", record("Gone"));
  await from.register("z-place", record("Place"));
  await from.register("a-trip", record("Trip", field("to", "Place")), {
    references: [{ name: "Place", subject: "z-place", version: 1 }],
  });
  await from.call("DELETE", "/subjects/gone");
  await from.call("PUT", "/config/a-trip", { compatibility: "FULL" });
  const copy = async () => (await target.program(`schemas copy --source ${source.url}/registry`)).stdout;
  expect([await copy(), await copy()]).toEqual([
    expect.stringMatching(/^Copied 3 versions/),
    expect.stringMatching(/^Copied 0 .* 3 had/),
  ]);
  const stateOf = async ({ get }) => [
    (await get("/schemas?deleted=true")).map((one) => ({ ...one, ts: 0 })),
    await get("/config/a-trip"),
  ];
  expect(await stateOf(to)).toEqual(await stateOf(from));
  expect(await to.register("new", record("New"))).toBeGreaterThan(3);
});

test("another program's Parquet file gives its text and JSON as they were written", async () => {
  const path = join(scratchFolder(), "other.parquet");
  const columnData = [
    { name: "key", type: "STRING", data: ["\ufeffk", "k"] },
    { name: "value", type: "JSON", data: [{ a: 1 }, "abc"] },
  ];
  writeFileSync(path, Buffer.from(parquetWriteBuffer({ columnData })));
  const records = (await collect(readParquet(path))).flat();
  expect(records.map(({ key, value }) => `${key} ${value}`)).toEqual(['\ufeffk {"a":1}', 'k "abc"']);
});
