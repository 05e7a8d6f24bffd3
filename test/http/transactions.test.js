import { expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { apiOver } from "../support/api.js";
import { newApp } from "../support/app.js";
import { startProducer } from "../support/transactions.js";

const PATH = "/v1/transactions";
const to = (topic, ...values) => ({ topic, records: values.map((value) => ({ value })) });
const valuesIn = async (api, topic) => (await api.readAll(topic)).map(({ value }) => value);

test("it writes to topics that it creates, and commits a cursor", async () => {
  const api = newApp();
  await api.produce("in", [{ value: "v" }]);
  const { cursor } = (await api.post("/v1/groups/g/poll", { topics: ["in"] })).body;
  const request = {
    writes: [{ ...to("a", "one"), expectedOffset: 0 }, to("b", "two")],
    commit: { group: "g", cursor },
  };
  const send = (key) => api.post(PATH, request, { "idempotency-key": key });
  const written = { results: [{ partition: 0, offset: 0 }], endOffsets: [{ partition: 0, endOffset: 2 }] };
  for (let attempt = 0; attempt < 2; attempt++)
    expect(await send("k")).toMatchObject({ status: 200, body: { writes: [written, written] } });
  expect(await send("another")).toMatchObject({ status: 409, body: { code: "offset_conflict" } });
  expect([await valuesIn(api, "a"), await valuesIn(api, "b")]).toEqual([["one"], ["two"]]);
  expect((await api.get("/v1/groups/g")).body).toMatchObject({ lag: 0, partitions: [{ committed: 1 }] });
});

test("payloads are kept as they were sent, in each encoding", async () => {
  const api = newApp();
  await api.post(
    `${PATH}?encoding=json`,
    '{"writes":[{"topic":"a","records":[{"value":{"n": 12345678901234567890}}]}]}',
  );
  await api.post(`${PATH}?encoding=base64`, { writes: [to("a", "aGk=")] });
  expect(await valuesIn(api, "a")).toEqual(['{"n": 12345678901234567890}', "hi"]);
});

test.each([
  [{}, 400, /^writes/],
  [{ writes: [] }, 400, /^writes: there must be at least one/],
  [{ writes: [null] }, 400, /^writes\[0\]/],
  [{ writes: [to("a")] }, 400, /^writes\[0\]\.records/],
  [{ writes: [{ ...to("a", "v"), acks: 0 }] }, 400, /acks/],
  [
    { writes: [to("a", "v"), { topic: "b", records: [{ value: "*", valueEncoding: "base64" }] }] },
    400,
    /^writes\[1\]\.records\[0\]\.value: it must be a base64/,
  ],
  [{ writes: [to("a", "v")], commit: { group: "none", cursor: "c" } }, 404, /no group "none"/],
  [{ writes: upTo(101).map(() => to("a", "v")) }, 400, /^writes/],
  [{ writes: upTo(2).map(() => to("a", ...upTo(25_001))) }, 413, /^writes: together they have more records than 50000/],
])("a bad request is refused by name, and stores nothing (%#)", async (request, status, detail) => {
  const api = newApp();
  await api.post("/v1/topics", { name: "a" });
  expect(await api.post(PATH, request)).toMatchObject({ status, body: { detail: expect.stringMatching(detail) } });
  expect((await api.get("/v1/topics/a/partitions/0/offsets")).body.latest).toBe(0);
});

test("an open transaction is listed, holds back latest, and can be aborted", async () => {
  const api = newApp();
  await api.produce("t", [{ value: "before" }]);
  await (await startProducer(api.world, { transactionalId: "pay/1 é" })).send("t", ["open"]);
  expect((await api.get("/v1/topics/t")).body.partitions).toMatchObject([{ latest: 1, endOffset: 2 }]);
  expect((await api.get(PATH)).body).toMatchObject({
    isComplete: true,
    transactions: [{ transactionalId: "pay/1 é", protocol: "kafka" }],
  });
  const abort = () => api.call("DELETE", `${PATH}/${encodeURIComponent("pay/1 é")}?serial=1`);
  expect([(await abort()).body, (await abort()).body.code]).toEqual([{ outcome: "aborted" }, "transaction_not_found"]);
  expect((await api.get("/v1/topics/t/partitions/0/offsets")).body).toEqual({ earliest: 0, latest: 3, offset: null });
});

test("it needs each topic and the group, and an operator needs the transactional id", async () => {
  const { app, world, process, ...api } = newApp();
  for (const topic of ["in", "a", "b"]) await api.produce(topic, [{ value: "v" }]);
  const { cursor } = (await api.post("/v1/groups/g/poll", { topics: ["in"] })).body;
  await (await startProducer(world)).send("b", ["open"]);
  await process.keys.create({ name: "admin", permissions: [{ access: "admin", resource: "cluster" }] });
  async function holding(...texts) {
    const permissions = texts
      .map((text) => text.split(":"))
      .map(([access, resource, name]) => ({ access, resource, name }));
    return apiOver(app.request, "", (await process.keys.create({ name: "k", permissions })).key);
  }
  const needed = ["write:topic:a", "read:group:g", "read:topic:in"];
  const statusWith = async (texts) =>
    (await (await holding(...texts)).post(PATH, { writes: [to("a", "v")], commit: { group: "g", cursor } })).status;
  for (const lacking of needed) expect(await statusWith(needed.filter((text) => text !== lacking))).toBe(403);
  expect(await statusWith(needed)).toBe(200);

  const [writer, reader] = [await holding(...needed), await holding("read:transaction:p")];
  expect((await writer.get(PATH)).body.transactions).toEqual([]);
  expect((await reader.get(PATH)).body.transactions).toMatchObject([{ transactionalId: "p", topics: [] }]);
  expect((await reader.call("DELETE", `${PATH}/p`)).status).toBe(403);
  expect((await (await holding("admin:transaction:*")).call("DELETE", `${PATH}/p`)).status).toBe(200);
});
