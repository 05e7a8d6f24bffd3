import { expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { newApp } from "../support/app.js";

async function searchable(records, options) {
  const api = newApp(options);
  await api.post("/v1/topics", { name: "t", partitions: 3 });
  await api.produce("t", records);
  const once = async (query) => (await api.get(`/v1/topics/t/search?${query}`)).body;
  async function all(query) {
    const answers = [await once(query)];
    while (answers.at(-1).cursor) answers.push(await once(`${query}&cursor=${answers.at(-1).cursor}`));
    return answers;
  }
  return {
    api,
    once,
    all,
    values: async (query) => (await all(query)).flatMap((answer) => answer.records.map(({ value }) => value)),
  };
}

test("records are found by key, header and text, which must all match", async () => {
  const { values } = await searchable([
    { partition: 0, key: "k", value: "Émile", timestamp: 1000 },
    { partition: 0, key: "kk", value: "b", headers: [{ key: "h", value: "a=b" }], timestamp: 2000 },
    { partition: 1, value: "οδοσ (α" },
    { partition: 2, key: "k", value: null, headers: [{ key: "h", value: null }], timestamp: 3000 },
  ]);
  const expected = {
    "key=k": ["Émile", null],
    "header=h": ["b", null],
    "header=h%3Da%3Db": ["b"],
    "header=h%3D": [],
    "text=%C3%A9MI": ["Émile"],
    "text=A%3DB": ["b"],
    "text=k&timestamp=1500&maxRecords=1": ["b", null],
    "key=k&header=h": [null],
    "text=ΟΔΟΣ (": ["οδοσ (α"],
    "text=.": [],
    "text=k&partition=0&offset=1": ["b"],
  };
  for (const [query, found] of Object.entries(expected)) expect(await values(query), query).toEqual(found);
});

test("each call is bounded, and a search goes on from its cursor without repeating or skipping", async () => {
  const { api, all, values } = await searchable(upTo(250).map((n) => ({ partition: n % 3, value: `n${n}` })));
  expect((await values("text=n")).sort()).toEqual(
    upTo(250)
      .map((n) => `n${n}`)
      .sort(),
  );
  for (const partition of [0, 0, 1])
    await api.produce("t", Array(15).fill({ partition, value: "x".repeat(1_000_000) }));
  const answers = await all("text=absent");
  expect(answers.length).toBeGreaterThan(1);
  expect(answers[0].scanned + answers[0].remaining).toBe(295);
  expect([answers.reduce((total, { scanned }) => total + scanned, 0), answers.at(-1).remaining]).toEqual([295, 0]);
});

test("an answer keeps within a function's limit", async () => {
  const { all } = await searchable(Array(3).fill({ value: "x".repeat(1000) }), {
    platform: { maxRecordsJsonBytes: 2000 },
  });
  expect((await all("text=x")).map(({ records }) => records.length)).toEqual([1, 1, 1]);
});

test("a cursor outlives retention, but not its topic", async () => {
  const { api, once } = await searchable(upTo(5).map((n) => ({ partition: 0, value: `n${n}` })));
  const { cursor } = await once("maxRecords=1");
  await api.call("DELETE", "/v1/topics/t/partitions/0/records?before=4");
  expect((await once(`cursor=${cursor}`)).records).toMatchObject([{ value: "n4" }]);
  expect((await once(`cursor=${cursor}&partition=1`)).field).toBe("cursor");
  expect([(await once("cursor=x")).field, (await once("partition=3")).code]).toEqual(["cursor", "partition_not_found"]);
  await api.call("DELETE", "/v1/topics/t");
  await api.post("/v1/topics", { name: "t" });
  expect((await once(`cursor=${cursor}`)).detail).toMatch(/a new one has its name/);
});

test("a search does not take a lane that the cache has dropped for a damaged one", async () => {
  const api = newApp();
  await api.produce("t", [{ value: "v" }]);
  const { fetcher, lanes } = api.process;
  const describe = fetcher.describe.bind(fetcher);
  fetcher.describe = (name) =>
    describe(name).finally(() => upTo(5000).forEach((serial) => lanes.get(`other-${serial}`)));
  expect((await api.get("/v1/topics/t/search")).body).toMatchObject({ records: [{ value: "v" }] });
});
