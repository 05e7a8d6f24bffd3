import fc from "fast-check";
import { expect, test } from "vitest";
import { HOUR_MS } from "../../src/base/sizes.ts";
import { avroVersions } from "../support/avro-generator.js";
import { byLength } from "../support/length.js";
import { field, framed, produceBySchema, proto, record, registryOf } from "../support/schemas.js";
import { newTable, textOf } from "../support/tables.js";

const R = (...fields) => record("R", ...fields);
const columnsIn = ({ metadata }) =>
  Object.fromEntries(metadata.schemas[0].fields.map(({ name, type }) => [name, type]));
const fieldsIn = (table) => columnsIn(table).value.fields.map(({ id, name, type }) => [id, name, type.type ?? type]);
const sendBytes = (api, ...values) =>
  api.produce(
    "t",
    values.map((one) => ({ value: one.toString("base64") })),
    "?encoding=base64",
  );

test("with no schema, a row has the record's bytes, and is in the file of its day", async () => {
  const { api, maintain, read } = await newTable({ config: { "retention.ms": "-1" } });
  const headers = [
    { key: "h", value: "1" },
    { key: "h", value: null },
  ];
  await api.produce("t", [
    { key: "k", value: "v", headers, timestamp: 86_399_999 },
    { value: null, timestamp: 86_400_000 },
  ]);
  await maintain();
  const table = await read();
  expect(Object.keys(columnsIn(table))).toEqual(["partition", "offset", "timestamp", "key", "headers", "value"]);
  const [first, second] = table.rows;
  expect([first.timestamp.getTime(), textOf(first.key), textOf(first.value), second.value]).toEqual([
    86_399_999,
    "k",
    "v",
    null,
  ]);
  expect(first.headers.map(({ key, value }) => ({ key, value: textOf(value) }))).toEqual(headers);
  expect(table.files.map(({ day }) => day).sort()).toEqual([0, 1]);
});

test("columns follow compatible changes, keep their ids, and hold every version's rows after a merge", async () => {
  const { api, register, maintain, read } = await newTable();
  await api.produce("t", [{ value: "before any schema" }]);
  await maintain();
  await register(R(field("n", "int"), field("old", "string"), field("gone", "boolean")));
  await produceBySchema(api, "t", [{ n: 1, old: "a", gone: true }]);
  await maintain();
  const [[nId], [oldId], gone] = fieldsIn(await read());
  await register(
    R(field("n", "long"), field("new", "string", { aliases: ["old"] }), field("added", "double", { default: 0 })),
  );
  await produceBySchema(api, "t", ['{"n":9007199254740993,"new":"b","added":0.5}']);
  await maintain();
  await maintain(2 * HOUR_MS);

  const table = await read();
  expect(fieldsIn(table)).toEqual([
    [nId, "n", "long"],
    [oldId, "new", "string"],
    gone,
    [expect.any(Number), "added", "double"],
  ]);
  expect(textOf(table.rows[0].value_raw)).toBe("before any schema");
  expect(table.rows.slice(1).map(({ value }) => value)).toEqual([
    { n: 1n, new: "a", gone: true, added: null },
    { n: 9007199254740993n, new: "b", gone: null, added: 0.5 },
  ]);
});

test("a field whose type changes altogether gets a column beside the first", async () => {
  const { api, register, maintain, read } = await newTable();
  await registryOf(api).call("PUT", "/config", { compatibility: "NONE" });
  for (const [type, a] of [
    ["int", 1],
    ["string", "x"],
  ])
    await produceBySchema(api, "t", [{ a }], `&schemaId=${await register(R(field("a", type)))}`);
  await maintain();
  const table = await read();
  expect(fieldsIn(table).map(([, ...rest]) => rest)).toEqual([
    ["a", "string"],
    ["a_int", "int"],
  ]);
  expect(table.rows.map(({ value }) => value)).toEqual([
    { a: null, a_int: 1 },
    { a: "x", a_int: null },
  ]);
});

test("a record that does not decode keeps its bytes and the reason, and stops nothing", async () => {
  const { api, register, maintain, rows } = await newTable();
  const id = await register(R(field("n", "int")));
  const secretId = await registryOf(api).register("other", R(field("secret", "int")));
  const bad = [Buffer.from("plain"), framed(id, [0x80]), framed(99, [2]), framed(secretId, [2])];
  await sendBytes(api, ...bad, framed(id, [2]));
  await maintain();
  const found = await rows();
  expect(found.slice(0, 4).map(({ value_raw }) => Buffer.from(value_raw))).toEqual(bad);
  expect(found.map(({ value_error }) => value_error)).toEqual([
    ...[/schema's id/, /"n"/, /99, is no version/, /no version/].map((pattern) => expect.stringMatching(pattern)),
    null,
  ]);
  expect(found[4]).toMatchObject({ value: { n: 1 }, schema_id: id, value_raw: null });
});

test.each([
  [
    "PROTOBUF",
    proto(
      'import "google/protobuf/timestamp.proto"; message M { int64 id = 1; repeated string tags = 2; google.protobuf.Timestamp at = 3; }',
    ),
    "timestamptz",
    false,
  ],
  [
    "JSON",
    { properties: { id: { type: "integer" }, tags: { type: "array", items: { type: "string" } } } },
    undefined,
    true,
  ],
])(
  "%s has typed columns too, and what they leave out stays in value_raw",
  async (schemaType, schema, atType, hasRaw) => {
    const { api, register, maintain, read } = await newTable();
    await register(schema, { schemaType });
    await produceBySchema(api, "t", ['{"id":9007199254740993,"tags":["a"],"at":"2026-01-31T09:00:00Z"}']);
    await maintain();
    const table = await read();
    expect(fieldsIn(table).map(([, , type]) => type)).toEqual(["long", "list", ...(atType ? [atType] : [])]);
    expect([table.rows[0].value, table.rows[0].value_raw !== null]).toEqual([
      expect.objectContaining({ id: 9007199254740993n, tags: ["a"] }),
      hasRaw,
    ]);
  },
);

test("whatever the schemas, every record gets typed columns, and a merge changes no row", () =>
  fc.assert(
    fc.asyncProperty(avroVersions(3, 3), async (versions) => {
      const [stepwise, atOnce] = [await newTable(), await newTable()];
      for (const table of [stepwise, atOnce]) {
        await registryOf(table.api).call("PUT", "/config", { compatibility: "NONE" });
        for (const { schema, values } of [...versions, ...versions]) {
          const { status } = await produceBySchema(table.api, "t", values, `&schemaId=${await table.register(schema)}`);
          expect(status).toBe(200);
          await table.maintain(1000);
        }
        if (table === stepwise) await table.maintain(2 * HOUR_MS);
      }
      // The last version's rows were written straight into the final columns in one table, and were merged in the other.
      const [merged, direct] = [await stepwise.read(), await atOnce.read()];
      const valuesOf = (rows) => rows.map(({ value, value_error }) => [value, value_error]);
      expect(merged.files.length).toBeLessThan(direct.files.length);
      expect(merged.rows.map(({ value_error }) => value_error)).toEqual(Array(18).fill(null));
      expect(valuesOf(merged.rows)).toEqual(valuesOf([...direct.rows.slice(9), ...direct.rows.slice(9)]));
    }),
    { numRuns: byLength({ short: 8, long: 500 }) },
  ));

test.each([
  ["PROTOBUF", ["string a = 1;", "string a = 2; string b = 1;"].map((fields) => proto(`message M { ${fields} }`))],
  [
    "PROTOBUF",
    ["string a = 1; string b = 2;", "string b = 1; string a = 2;"].map((fields) => proto(`message M { ${fields} }`)),
  ],
  [
    "AVRO",
    [
      R(field("a", "string")),
      R(field("b", "string", { aliases: ["a"] })),
      R(field("a", "string", { default: "" }), field("b", "string")),
    ],
  ],
])("a %s field keeps its column when another takes its old name: %#", async (schemaType, versions) => {
  const { api, register, maintain, rows } = await newTable();
  const ids = [];
  for (const schema of versions) {
    ids.push(await register(schema, { schemaType }));
    await produceBySchema(api, "t", [{ [ids.length === 1 ? "a" : "b"]: "first" }], `&schemaId=${ids.at(-1)}`);
    await maintain();
  }
  await produceBySchema(api, "t", [{ a: "first" }], `&schemaId=${ids[0]}`);
  await maintain();
  await maintain(2 * HOUR_MS);
  expect((await rows()).map(({ value }) => ({ ...value, a: value.a || "" }))).toEqual(
    Array(ids.length + 1).fill({ a: "", b: "first" }),
  );
});

const NESTED = proto(
  'import "google/protobuf/timestamp.proto"; message M { google.protobuf.Timestamp at = 1; M next = 2; }',
);
test.each([
  ["PROTOBUF", NESTED, ["000a0310e807", "00120412021200"], ["004807", "000a021001", "00120412024807"], "hex"],
  [
    "JSON",
    { type: "number" },
    ["0.30000000000000004", "1.50E3", "0.1000000000000000000"],
    ["9007199254740993", "1e400"],
    "utf8",
  ],
])(
  "a %s value is kept in value_raw just when its columns lose something",
  async (schemaType, schema, whole, lossy, encoding) => {
    const { api, register, maintain, rows } = await newTable();
    const id = await register(schema, { schemaType });
    await sendBytes(api, ...[...whole, ...lossy].map((text) => framed(id, Buffer.from(text, encoding))));
    await maintain();
    const found = (await rows()).map(
      (row) => row.value_error ?? (row.value_raw && Buffer.from(row.value_raw).toString(encoding, 5)),
    );
    expect(found).toEqual([...whole.map(() => null), ...lossy]);
  },
);
