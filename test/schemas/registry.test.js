import { expect, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { upTo } from "../../src/base/collections.ts";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { createApp } from "../../src/http/app.ts";
import { allow } from "../suites/access.js";
import { apiOver } from "../support/api.js";
import { newApp } from "../support/app.js";
import { problemsIn } from "../support/maintenance.js";
import { realTime } from "../support/real-time.js";
import { field, proto, record, registryOf } from "../support/schemas.js";
import { timeout, World } from "../support/world.js";

const R = (...fields) => record("R", ...fields);
const [A, B, OPTIONAL_A] = [field("a", "int"), field("b", "int"), field("a", "int", { default: 0 })];

function newRegistry(world = new World(systemRuntime)) {
  const process = world.process();
  return { ...registryOf(apiOver(createApp(process).request)), world, process };
}

test("a schema has one id in every subject and layout, and can be found by each name", async () => {
  const { register, get, send, outcome } = newRegistry();
  const id = await register("a/b é", R(A));
  expect([await register("a/b é", JSON.stringify(R(A), null, 2)), await register("other", R(A))]).toEqual([id, id]);
  expect(await get("/subjects")).toEqual(["a/b é", "other"]);
  const latest = await get("/subjects/a%2Fb%20%C3%A9/versions/latest");
  expect(latest).toMatchObject({ subject: "a/b é", version: 1, id, schema: JSON.stringify(R(A)) });
  expect((await get(`/schemas/guids/${latest.guid}`)).schema).toBe(latest.schema);
  expect(await get(`/schemas/ids/${id}/subjects`)).toEqual(["a/b é", "other"]);
  expect((await send("/subjects/other", R(A))).body).toMatchObject({ id, version: 1 });
  const missing = [
    "/subjects/none/versions",
    "/subjects/other/versions/2",
    "/schemas/ids/99",
    "/subjects/other/versions/x",
    "/config/other",
    "/associations/x",
  ];
  expect(await Promise.all(missing.map((path) => outcome("GET", path)))).toEqual([
    40401, 40402, 40403, 42202, 40408, 404,
  ]);
  expect((await send("/subjects/other", R(B))).body.error_code).toBe(40403);
  expect((await send("/subjects/other/versions", "{")).body.error_code).toBe(42201);
});

// The subject has had a record with the field a, then with a default for it. No version has had b.
test.each([
  ["BACKWARD", "yes yes no  yes no"],
  ["BACKWARD_TRANSITIVE", "yes yes no  no  no"],
  ["FORWARD", "yes yes yes yes yes"],
  ["FORWARD_TRANSITIVE", "yes no  yes yes no"],
  ["FULL", "yes yes no  yes no"],
  ["FULL_TRANSITIVE", "yes no  no  no  no"],
  ["NONE", "yes yes yes yes yes"],
])("%s", async (compatibility, verdicts) => {
  const C = field("c", "int", { default: 0 });
  const candidates = [R(A, field("d", "int", { default: 0 })), R(), R(A, B), R(A, field("c", "int")), R(B)];
  const { register, call, offer, send } = newRegistry();
  const found = await Promise.all(
    candidates.map(async (candidate, at) => {
      for (const earlier of [R(A), R(OPTIONAL_A, C)]) await register(`s${at}`, earlier);
      await call("PUT", `/config/s${at}`, { compatibility });
      const tested = (await send(`/compatibility/subjects/s${at}/versions`, candidate)).body.is_compatible;
      expect((await offer(`s${at}`, candidate)).status).toBe(tested ? 200 : 409);
      return tested ? "yes" : "no";
    }),
  );
  expect(found).toEqual(verdicts.split(/ +/));
});

test("a refusal names the field, and another type of schema is incompatible", async () => {
  const { register, offer } = newRegistry();
  await register("s", R(A));
  expect((await offer("s", R(A, B))).body.message).toMatch(/cannot read version 1: at "b", the field has no default/);
  expect((await offer("s", proto("message R {}"), { schemaType: "PROTOBUF" })).body.message).toMatch(/of type AVRO/);
});

test("a deletion is soft, then permanent, and waits for those that refer to the schema", async () => {
  const { register, outcome, get } = newRegistry();
  const id = await register("place", record("Place", A));
  const references = [{ name: "Place", subject: "place", version: 1 }];
  const tripId = await register("trip", R(field("to", "Place")), { references });
  expect(await get("/subjects/place/versions/1/referencedby")).toEqual([tripId]);
  const outcomes = [];
  for (const path of ["place", "trip?permanent=true", "trip", "trip", "place/versions/1", "place/versions/1"])
    outcomes.push(await outcome("DELETE", `/subjects/${path}`));
  expect(outcomes).toEqual([42206, 40405, [1], 40404, 1, 40406]);
  expect([await get("/subjects"), await get("/subjects?deleted=true")]).toEqual([[], ["place", "trip"]]);
  expect((await get(`/schemas/ids/${tripId}`)).references).toEqual(references);
  expect(await outcome("DELETE", "/subjects/trip?permanent=true")).toEqual([1]);
  expect(await outcome("GET", `/schemas/ids/${tripId}`)).toBe(40403);
  expect([await register("place", record("Place", A)), await get("/subjects/place/versions")]).toEqual([id, [2]]);
});

test("import mode keeps ids and versions, and later schemas get higher ids", async () => {
  const { register, offer, outcome, get } = newRegistry();
  expect((await offer("s", R(A), { id: 50 })).body.error_code).toBe(42205);
  await outcome("PUT", "/mode/s", { mode: "IMPORT" });
  expect([await register("s", R(A), { id: 50, version: 7 }), await register("s", R(B), { id: 3 })]).toEqual([50, 3]);
  expect((await offer("s", R(), { id: 50 })).body.message).toMatch(/id 50 is taken/);
  expect(await get("/subjects/s/versions")).toEqual([7, 8]);
  expect(await register("other", R())).toBeGreaterThan(50);
  expect(await outcome("PUT", "/mode", { mode: "IMPORT" })).toBe(42205);
  await outcome("PUT", "/mode", { mode: "READONLY" });
  expect([(await offer("other", R(OPTIONAL_A))).body.error_code, await outcome("DELETE", "/subjects/other")]).toEqual([
    42205, 42205,
  ]);
});

test("processes that register one schema at once get one id and one version", async () => {
  const world = new World(realTime(), (call) => call.length % 3);
  const ids = await Promise.all(upTo(12).map((at) => newRegistry(world).register(`s${at % 2}`, R(A))));
  expect(new Set(ids).size).toBe(1);
  expect(await newRegistry(world).get("/subjects/s0/versions")).toEqual([1]);
  expect(await problemsIn(world)).toEqual([]);
});

test("a registration that stalls is checked again against the version that overtook it", async () => {
  const first = newRegistry();
  await first.register("s", R());
  const [slow, reached, woken] = [newRegistry(first.world), deferred(), deferred()];
  slow.process.intercept(/put subjects/, (proceed) => (reached.resolve(), woken.promise.then(proceed)));
  const late = slow.offer("s", R(OPTIONAL_A));
  await reached.promise;
  await first.register("s", R(field("a", "string", { default: "" })));
  woken.resolve();
  expect([(await late).status, await first.get("/subjects/s/versions")]).toEqual([409, [1, 2]]);
});

test.each([true, false])(
  "whichever write of a registration is in doubt, repeating it gives one version (landed: %s)",
  async (lands) => {
    const WRITE = /metadata\.(put|increment)/;
    const counted = newRegistry();
    await counted.register("s", R(A));
    for (const index of upTo(counted.process.count(WRITE))) {
      const { process, world, offer } = newRegistry();
      process.intercept(WRITE, (proceed) => proceed(), index);
      process.intercept(WRITE, async (proceed) => Promise.reject((lands && (await proceed()), timeout())));
      const { id } = (await offer("s", R(A))).body;
      const { register, get } = newRegistry(world);
      const again = await register("s", R(A));
      expect([again, await get("/subjects/s/versions"), await problemsIn(world)]).toEqual([id ?? again, [1], []]);
    }
  },
);

test("subjects have permissions, and a key may be given as Basic authentication", async () => {
  const api = newApp();
  const keyOf = async (...texts) => (await api.process.keys.create({ name: "k", permissions: texts.map(allow) })).key;
  const as = async (...texts) => registryOf(apiOver(api.app.request, "", await keyOf(...texts)));
  const admin = await as("admin:cluster");
  const [id, secretId] = [await admin.register("t-value", R(A)), await admin.register("secret", R(B))];
  expect((await registryOf(api).call("GET", "/subjects")).status).toBe(401);

  const producer = await as("write:topic:t");
  expect([await producer.get("/subjects"), await producer.register("t-value", R(A))]).toEqual([["t-value"], id]);
  expect((await producer.offer("t-value", R(OPTIONAL_A))).status).toBe(403);
  expect(await producer.outcome("GET", `/schemas/ids/${secretId}`)).toBe(40403);

  const owner = await as("write:subject:t-*");
  await owner.register("t-value", R(OPTIONAL_A));
  const references = [{ name: "R", subject: "secret", version: 1 }];
  expect((await owner.offer("t-key", record("S", field("r", "R")), { references })).status).toBe(403);
  const refused = [
    ["DELETE", "/subjects/t-value"],
    ["PUT", "/config/t-value", { compatibility: "NONE" }],
    ["PUT", "/config", { compatibility: "NONE" }],
  ];
  for (const request of refused) expect(await owner.outcome(...request)).toBe(40301);

  const authorization = `Basic ${btoa(`anyone:${await keyOf("read:subject:secret")}`)}`;
  expect((await api.get("/registry/subjects", { authorization })).body).toEqual(["secret"]);
  expect((await api.get("/v1/topics", { authorization })).status).toBe(401);
});

test("every route of the registry and the catalog needs a key, and a stranger's key reaches no subject or table", async () => {
  const api = newApp();
  await registryOf(api).register("hidden", R(A));
  await api.process.topics.create({ name: "hidden", config: { "table.enabled": "true" } });
  const create = (text) => api.process.keys.create({ name: "k", permissions: [allow(text)] });
  await create("admin:cluster");
  const stranger = apiOver(api.app.request, "", (await create("admin:topic:other")).key);
  const routes = api.app.routes.filter(({ path }) => /^\/(?:registry|iceberg)[^*]*$/.test(path));
  expect(routes.length).toBeGreaterThan(30);
  for (const { method, path } of routes) {
    const filled = path
      .replace(/:(?:subject|table)\b/, "hidden")
      .replace(":namespace", "bucketlog")
      .replace(/:\w+/, "1");
    const body = /^P/.test(method)
      ? { ...(/config/.test(path) ? { compatibility: "NONE" } : { mode: "READONLY", schema: '"int"' }) }
      : undefined;
    expect((await api.call(method, filled, body)).status, `${method} ${path}`).toBe(401);
    const { status, text } = await stranger.call(method, filled, body);
    if (filled.includes("hidden") || method !== "GET") expect(status, `${method} ${path}`).toBe(403);
    else expect(text).not.toMatch(/hidden|record/);
  }
});

test("a schema that is too large, and a subject with a bad name, are refused", async () => {
  const { offer } = newRegistry();
  expect((await offer("s", { ...R(), doc: "x".repeat(300_000) })).body.message).toMatch(/262144 bytes/);
  for (const name of ["a\u001bb", "x".repeat(256)]) expect((await offer(name, R())).body.error_code).toBe(42208);
});

test("below its format level, the registry and the settings say how to raise it", async () => {
  const { offer, process } = newRegistry(new World(systemRuntime, undefined, 7));
  expect((await offer("s", R())).body.message).toMatch(/level 8/);
  for (const config of [{ "table.enabled": "true" }, { "schema.validation": "id" }])
    await expect(process.topics.create({ name: "t", config })).rejects.toThrow(/level 8/);
});
