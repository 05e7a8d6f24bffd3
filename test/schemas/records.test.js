import { expect, test } from "vitest";
import { schema } from "../../src/client/index.ts";
import { newApp } from "../support/app.js";
import { collect, newClient } from "../support/client.js";
import { batchOf, produceAnswer, produceRequest } from "../support/frames.js";
import { newBroker, openWire } from "../support/kafka.js";
import { field, framed, produceBySchema, proto, record, registryOf } from "../support/schemas.js";

const INVALID_RECORD = 87;
const price = { type: "bytes", logicalType: "decimal", precision: 25, scale: 2 };
const ORDER = record("Order", field("id", "long"), field("price", price), field("note", "string", { default: "" }));
const COUNT = record("Count", field("n", "int"));

test.each([
  ["AVRO", ORDER, '{"id":9223372036854775807,"price":"12345678901234567890.12","note":"é"}'],
  ["JSON", { type: "object" }, '{"id":9223372036854775807,"price":12345678901234567890.120,"note":"é"}'],
  ["PROTOBUF", proto("message Order { int64 id = 1; string note = 2; }"), '{"id":"9223372036854775807","note":"é"}'],
])("%s values are written, read and searched as exact JSON", async (schemaType, definition, json) => {
  const api = newApp();
  const id = await registryOf(api).register("t-value", definition, { schemaType });
  expect((await produceBySchema(api, "t", [json, "null"])).status).toBe(200);
  await api.produce("t", [{ value: "plain" }]);

  const [stored] = (await api.fetch("t", "?encoding=base64")).body.records;
  expect(Buffer.from(stored.value, "base64").subarray(0, 5)).toEqual(framed(id, []));
  const { text, body } = await api.fetch("t", "?encoding=schema");
  expect(text).toContain(`"value":${json}`);
  expect(body.records).toMatchObject([
    { schemaId: id },
    { value: null },
    { value: btoa("plain"), valueEncoding: "base64", schemaError: expect.stringMatching(/schema's id/) },
  ]);
  expect((await api.fetch("t", "?encoding=schema-text")).body.records[0].value).toBe(json);
  const found = await api.get("/v1/topics/t/search?encoding=schema&text=9223372036854775807");
  expect(found.body.records.map(({ offset }) => offset)).toEqual([0]);
});

test("a request with one bad value stores nothing, and only the topic's own subjects can be chosen", async () => {
  const api = newApp();
  const { register } = registryOf(api);
  expect((await produceBySchema(api, "t", [{ n: 1 }])).body.detail).toMatch(/no schema under "t-value"/);
  await register("t-value", COUNT);
  const otherId = await register("other", ORDER);
  const refusals = [[[{ n: 1 }, { n: "x" }]], [[{}], `&schemaId=${otherId}`], [[{}], "&subject=other"]];
  expect(
    await Promise.all(refusals.map(async (rest) => (await produceBySchema(api, "t", ...rest)).body.detail)),
  ).toEqual([
    expect.stringMatching(/records\[1\]\.value: at "n"/),
    expect.stringMatching(/no version of the topic's subjects/),
    expect.stringMatching(/no schema under "other"/),
  ]);
  expect((await api.get("/v1/topics")).body.topics).toEqual([]);
});

test("a new version can be used at once, and a retry from before it is still recognised", async () => {
  const api = newApp();
  const { register } = registryOf(api);
  const first = await register("t-value", COUNT);
  const keyed = () => produceBySchema(api, "t", [{ n: 1 }], "", { "idempotency-key": "once" });
  await keyed();
  const second = await register("t-value", record("Count", field("n", "long")));
  await produceBySchema(api, "t", [{ n: 2 ** 40 }]);
  expect((await keyed()).status).toBe(200);
  expect((await api.fetch("t", "?encoding=schema")).body.records.map(({ schemaId }) => schemaId)).toEqual([
    first,
    second,
  ]);
});

test.each([
  ["none", "yes yes yes yes"],
  ["id", "yes yes no  no"],
  ["full", "yes no  no  no"],
])("every way to write follows schema.validation=%s", async (level, verdicts) => {
  const { http, server } = await newBroker();
  const { register } = registryOf(http);
  const [id, otherId] = [await register("t-value", COUNT), await register("other", ORDER)];
  await http.post("/v1/topics", { name: "t", config: { "schema.validation": level } });
  const wire = await openWire(server.port);
  const isTaken = ({ status, body }) => status === 200 || void expect(body.code).toBe("invalid_request");
  const inJson = (value) => [{ value: value.toString("base64"), valueEncoding: "base64" }];
  const ways = {
    produce: (value) => http.produce("t", inJson(value)).then(isTaken),
    transaction: (value) =>
      http.post("/v1/transactions", { writes: [{ topic: "t", records: inJson(value) }] }).then(isTaken),
    async kafka(value) {
      wire.send(produceRequest(0, "t", batchOf([value])));
      const { error } = produceAnswer(await wire.next());
      return error === 0 || void expect(error).toBe(INVALID_RECORD);
    },
  };
  const values = [framed(id, [2]), framed(id, [2, 2]), framed(otherId, [2]), Buffer.from("plain")];
  const expected = verdicts.split(/ +/);
  for (const [name, write] of Object.entries(ways)) {
    const found = [];
    for (const value of values) found.push((await write(value)) ? "yes" : "no");
    expect(found, name).toEqual(expected);
  }
  expect(await http.readAll("t")).toHaveLength(3 * expected.filter((one) => one === "yes").length);
  expect((await http.produce("t", [{ key: "tombstone", value: null }])).status).toBe(200);
});

test("a record may name its schema in a header, and a topic may have several subjects", async () => {
  const api = newApp();
  const { offer } = registryOf(api);
  const { guid } = (await offer("shop.Count", COUNT)).body;
  await api.post("/v1/topics", { name: "t", config: { "schema.validation": "full", "schema.subjects": "shop.*" } });
  const name = Buffer.from(`01${guid.replaceAll("-", "")}`, "hex").toString("base64");
  const headers = [{ key: "__value_schema_id", value: name, valueEncoding: "base64" }];
  expect((await api.produce("t", [{ value: "\x06", headers }])).status).toBe(200);
  expect((await api.fetch("t", "?encoding=schema")).body.records[0].value).toEqual({ n: 3 });
});

test("records that each seem to name another schema are all read, a bounded number at a time", async () => {
  const api = newApp();
  const records = Array.from({ length: 250 }, (_, at) => ({ value: framed(at + 1, []).toString("base64") }));
  await api.produce("t", records, "?encoding=base64");
  const { body } = await api.fetch("t", "?encoding=schema&maxRecords=1000");
  expect([body.records.length, body.nextOffset]).toEqual([100, 100]);
  expect(body.records[99].schemaError).toMatch(/100, is not in the registry/);
});

test("the client's serializer keeps bigints, in readers, groups, queues and transactions", async () => {
  const { client, api } = await newClient();
  await registryOf(api).register("t-value", ORDER);
  const [value, order] = [schema(), { id: 2n ** 63n - 1n, price: "0.10", note: "12345678901234567890" }];
  await client.admin.putQueue("q", { topic: "t" });
  const producer = client.producer("t", { value });
  await producer.send({ value: order });
  await client.transaction({ writes: [{ topic: "t", records: [{ value: order }], value }] });
  await expect(producer.send({ value: { id: 1 } })).rejects.toThrow(/"price" is missing/);

  const valuesOf = (records) => records.map((one) => one.value);
  expect(valuesOf(await collect(client.reader("t", { value, untilEnd: true })))).toEqual([order, order]);
  const consumed = [];
  await client
    .consumer({ group: "g", topics: ["t"], value })
    .drain((records) => consumed.push(...records), Date.now() + 40_000);
  expect(valuesOf(consumed)).toEqual([order, order]);
  expect(valuesOf(await client.queue("q", { value }).receive({ maxMessages: 2 }))).toEqual([order, order]);
});

test("a topic with no validation never reads the registry", async () => {
  const api = newApp();
  await api.produce("t", [{ value: "v" }]);
  await api.readAll("t");
  expect(api.process.count(/subjects|schema|tables/)).toBe(0);
});
