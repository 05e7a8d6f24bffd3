import { describe, expect, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { httpApiSuite } from "../suites/http-api.js";
import { newApp } from "../support/app.js";

httpApiSuite(newApp);

test("acks=0 answers before the commit, which still happens", async () => {
  const api = newApp();
  await api.post("/v1/topics", { name: "t" });
  const stall = deferred();
  api.process.intercept(/put entries/, (proceed) => stall.promise.then(proceed));
  expect(await api.produce("t", [{ value: "v" }], "?acks=0")).toMatchObject({ status: 202, text: "{}" });
  stall.resolve();
  await api.process.context.background.drain();
  expect(await api.readAll("t")).toHaveLength(1);
});

test("the OpenAPI document has every route of Bucketlog's own, with its parameters and limits", async () => {
  const api = newApp();
  const { paths, components } = (await api.get("/openapi.json")).body;
  const served = api.app.routes.filter(
    ({ method, path }) => method !== "ALL" && !/^\/(?:$|console\/|registry|iceberg)/.test(path),
  );
  const described = served.map(
    ({ method, path }) => paths[path.replaceAll(/:(\w+)/g, "{$1}")][method.toLowerCase()].operationId,
  );
  expect(new Set(described).size).toBe(served.length);
  expect(components.schemas.NewRecord).toMatchObject({ required: ["value"], additionalProperties: false });
  expect(paths["/v1/topics/{topic}/partitions/{partition}/records"].get.parameters).toContainEqual(
    expect.objectContaining({
      name: "maxRecords",
      required: false,
      schema: expect.objectContaining({ type: "integer", minimum: 1 }),
    }),
  );
});

describe("the tail", () => {
  async function openTail(api, query = "", headers) {
    const response = await api.app.request(`/v1/topics/t/partitions/0/tail${query}`, { headers });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let text = "";
    return async (marker) => {
      while (!text.includes(marker))
        text += (await reader.read()).value ?? expect.unreachable(`No ${marker} in ${text}`);
      return text;
    };
  }

  test("follows from the end, resumes from Last-Event-ID, and ends with a marker when the server stops", async () => {
    const stopping = new AbortController();
    const api = newApp({ stopping: stopping.signal });
    await api.produce("t", [{ value: "before" }]);
    const live = await openTail(api);
    expect(await live("\n\n")).toMatch(/^id: 0@\w+\n\n$/);
    await api.produce("t", [{ value: "one" }, { value: "two" }]);
    expect(await live("two")).toMatch(/^id: 0@\w+\n\nid: 1@\w+\ndata: \{.*"one".*\n\nid: 2@\w+\ndata: /);

    const resumed = await openTail(api, "?offset=earliest", { "last-event-id": "1" });
    expect(await resumed("two")).toMatch(/^id: 2@\w+\n/);
    stopping.abort();
    expect(await live("event: end")).toMatch(/event: end\ndata: \{\}\n\n$/);
  });

  test("keeps a value's line breaks from making events, and reports a deleted topic", async () => {
    const api = newApp();
    await api.produce("t", [{ value: '[1,\r\r"x",\n\n2]' }]);
    const tail = await openTail(api, "?offset=0&encoding=json");
    await api.call("DELETE", "/v1/topics/t");
    const [first, second] = (await tail("topic_not_found")).split("\n\n");
    expect(
      JSON.parse(
        first
          .split("\n")
          .slice(1)
          .map((line) => line.replace(/^data: /, ""))
          .join("\n"),
      ).value,
    ).toEqual([1, "x", 2]);
    expect(second).toMatch(/^event: problem\n/);

    await api.produce("t", [{ value: "first of a new topic" }]);
    const resumed = await api.get("/v1/topics/t/partitions/0/tail", { "last-event-id": /^id: (.*)/.exec(first)[1] });
    expect(resumed.body.detail).toMatch(/was deleted, and a new one has its name/);
  });
});
