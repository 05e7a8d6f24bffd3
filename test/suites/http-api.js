import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { badRequests } from "./bad-requests.js";

const RECORDS = "/v1/topics/t/records";
const base64 = (value) => Buffer.from(value).toString("base64");
const valuesIn = async (api) => (await api.readAll("t")).map(({ value }) => value);

export async function withRecords(api) {
  await api.post("/v1/topics/t/records", '{"records":[{"value":{"n":12345678901234567890}},{"value":"b"}]}');
  return { ...api, group: (action, body, name = "g") => api.post(`/v1/groups/${name}/${action}`, body) };
}

/** What the HTTP API must do wherever it runs. `newApi` gives one with no topics or groups, which creates topics on use. */
export function httpApiSuite(newApi) {
  test("a topic is created, listed, described, changed and deleted", async () => {
    const api = await newApi();
    const config = { "retention.ms": 86_400_000, "min.insync.replicas": "2" };
    const created = await api.post("/v1/topics", { name: "orders", partitions: 2, replicationFactor: 3, config });
    expect(created).toMatchObject({ status: 201, body: (await api.get("/v1/topics/orders")).body });
    expect(created.body).toMatchObject({
      replicationFactor: 3,
      inert: ["min.insync.replicas"],
      config: { "retention.ms": "86400000" },
    });

    const changed = await api.call("PATCH", "/v1/topics/orders", { partitions: 3, config: { "retention.ms": null } });
    expect(changed.body).toMatchObject({
      partitionCount: 3,
      overridden: ["min.insync.replicas"],
      config: { "retention.ms": "604800000" },
    });

    await api.post("/v1/topics", { name: "audit" });
    expect((await api.get("/v1/topics?limit=1")).body).toMatchObject({ topics: [{ name: "audit" }], next: "audit" });
    expect((await api.get("/v1/topics?after=audit")).body).toMatchObject({ topics: [{ name: "orders" }] });
    expect((await api.call("DELETE", "/v1/topics/orders")).status).toBe(204);
    expect((await api.call("DELETE", "/v1/topics/orders")).body.code).toBe("topic_not_found");
  });

  test("results are in the order sent, and offsets can be found by time", async () => {
    const api = await newApi();
    await api.post("/v1/topics", { name: "t", partitions: 2 });
    const { body } = await api.produce(
      "t",
      [1, 0, 1].map((partition, index) => ({ value: "v", partition, timestamp: 10 * index })),
    );
    expect(body).toEqual({
      results: [
        { partition: 1, offset: 0 },
        { partition: 0, offset: 0 },
        { partition: 1, offset: 1 },
      ],
    });
    expect((await api.get("/v1/topics/t/partitions/1/offsets?timestamp=5")).body).toEqual({
      earliest: 0,
      latest: 2,
      offset: 1,
    });
    expect((await api.get("/v1/topics/t/partitions/1/offsets?timestamp=21")).body.offset).toBeNull();
    expect((await api.fetch("t", "?offset=latest", 1)).body).toEqual({
      topicId: (await api.get("/v1/topics/t")).body.id,
      partitionCount: 2,
      records: [],
      nextOffset: 2,
      highWatermark: 2,
    });
  });

  test("retries and conflicts have their own status codes", async () => {
    const api = await newApi();
    const { body: producer } = await api.post("/v1/producers");
    const post = (fields, headers) =>
      api.post("/v1/topics/t/records", { records: [{ value: "v", partition: 0 }], ...fields }, headers);
    const sequenced = (sequence) => post({ producer: { ...producer, sequences: { 0: sequence } } });
    expect((await sequenced(0)).body).toEqual((await sequenced(0)).body);
    expect((await sequenced(5)).body).toMatchObject({ status: 409, code: "out_of_sequence", expectedSequence: 1 });
    expect((await post({ expectedOffset: 0 })).body).toMatchObject({
      status: 409,
      code: "offset_conflict",
      endOffset: 1,
    });
    expect((await post({}, { "idempotency-key": "k" })).status).toBe(200);
    expect((await post({ records: [{ value: "w" }] }, { "idempotency-key": "k" })).status).toBe(422);
  });

  test("text: strings are stored as their bytes, other values exactly as sent, and null is a tombstone", async () => {
    const api = await newApi();
    const sent = [
      "12345678901234567890",
      '{ "a" : 1.0, "a":[1e3,"\\u00e9"] }',
      "true",
      '"\\u00e9\\n😀"',
      '""',
      '"null"',
      "null",
    ];
    await api.post(RECORDS, `{"records":[${sent.map((value) => `{"value": ${value} }`)}]}`);
    const stored = [...sent.slice(0, 3), "é\n😀", "", "null", null];
    expect((await api.readAll("t")).map(({ key, value }) => [key, value])).toEqual(
      stored.map((value) => [null, value]),
    );
  });

  test("json: values are JSON both ways, keys stay text, and what is not JSON comes back as base64", async () => {
    const api = await newApi();
    await api.post(
      `${RECORDS}?encoding=json`,
      '{"records":[{"key":"k","value":{"n": 12345678901234567890}},{"value":"s"},{"value":null}]}',
    );
    await api.produce("t", [{ value: "not json" }, { value: "null" }, { value: "" }]);
    const { text, body } = await api.fetch("t", "?encoding=json");
    expect(text).toContain('"key":"k","value":{"n": 12345678901234567890}');
    expect((await valuesIn(api))[1]).toBe('"s"');
    expect(body.records.slice(1).map(({ value, valueEncoding }) => [value, valueEncoding])).toEqual([
      ["s", undefined],
      [null, undefined],
      ...["not json", "null", ""].map((value) => [base64(value), "base64"]),
    ]);
  });

  test("base64: any bytes survive, headers keep order, repeats and nulls, and what is read can be sent back", async () => {
    const api = await newApi();
    const binary = base64([0xff, 0, 0xfe]);
    const headers = [
      { key: "h", value: binary },
      { key: "a", value: null },
      { key: "h", value: "" },
    ];
    await api.produce("t", [{ key: binary, value: binary, headers, timestamp: 0 }], "?encoding=base64");
    const [{ topic, offset, ...asText }] = await api.readAll("t");
    expect([topic, offset, asText.keyEncoding, asText.valueEncoding, asText.headers[0].valueEncoding]).toEqual([
      "t",
      0,
      "base64",
      "base64",
      "base64",
    ]);
    await api.produce("t", [asText]);
    const { body } = await api.fetch("t", `?encoding=base64&key=${encodeURIComponent(binary)}`);
    expect(body.records).toEqual(
      [0, 1].map((offset) => ({ topic, partition: 0, offset, timestamp: 0, key: binary, value: binary, headers })),
    );
  });

  test("a body may be JSON Lines, gzipped, begin with a byte order mark, or have curl's content type", async () => {
    const api = await newApi();
    const lines = '\ufeff{"value":"a"}\r\n\r\n  \n{"value":{"b":1},"key":"k"}';
    await api.post(RECORDS, gzipSync(lines), {
      "content-type": "application/x-ndjson; charset=utf-8",
      "content-encoding": "gzip",
    });
    await api.post(RECORDS, '{"records":[{"value":"c+%20&"}]}', {
      "content-type": "application/x-www-form-urlencoded",
    });
    expect(await valuesIn(api)).toEqual(["a", '{"b":1}', "c+%20&"]);
  });

  test("a member polls, commits and leaves, and payloads pass through exactly", async () => {
    const api = await withRecords(await newApi());
    const polled = await api.group("poll?encoding=json", { topics: ["t"], maxRecords: 1 });
    expect(polled.text).toContain('"value":{"n":12345678901234567890}');
    const { cursor, memberId } = polled.body;
    expect(polled.body).toMatchObject({
      rejoined: false,
      revoking: [],
      pending: 0,
      assignment: [{ nextOffset: 1, highWatermark: 2 }],
    });
    for (const action of ["heartbeat", "commit"]) expect((await api.group(action, { cursor })).status).toBe(200);
    expect((await api.get("/v1/groups/g")).body).toMatchObject({
      state: "stable",
      lag: 1,
      members: [{ id: memberId, assignment: [{ partition: 0 }] }],
    });
    expect((await api.group("poll", { cursor })).body.records).toMatchObject([{ topic: "t", offset: 1, value: "b" }]);
    expect((await api.call("DELETE", "/v1/groups/g")).status).toBe(409);
    expect((await api.group("leave", { cursor })).status).toBe(200);
    expect(await api.group("commit", { cursor })).toMatchObject({
      status: 409,
      body: { code: "member_fenced", retriable: false },
    });
    expect((await api.call("DELETE", "/v1/groups/g")).status).toBe(204);
    expect((await api.get("/v1/groups/g")).body.code).toBe("group_not_found");
  });

  test("any text names a group, and the list pages", async () => {
    const api = await withRecords(await newApi());
    const names = ["%41", "<b>é 😀", "A", "a/b?c"];
    for (const name of names) {
      const { records, cursor } = (await api.group("poll", { topics: ["t"] }, encodeURIComponent(name))).body;
      expect([records.length, (await api.group("leave", { cursor }, encodeURIComponent(name))).status]).toEqual([
        2, 200,
      ]);
    }
    const listed = [];
    for (let after = ""; after !== undefined;) {
      const { groups, next } = (await api.get(`/v1/groups?limit=3${after}`)).body;
      listed.push(...groups.map(({ name }) => name));
      after = next && `&after=${encodeURIComponent(next)}`;
    }
    expect(listed).toEqual(names);
  });

  test("each bad request gets a problem document that names the cause", async () => {
    const api = await newApi();
    await api.post("/v1/topics", { name: "t", partitions: 2 });
    for (const [request, status, detail] of badRequests((await api.post("/v1/producers")).body.id)) {
      const answer = await api.call(...request);
      expect(answer.body).toMatchObject({ status, detail: expect.stringMatching(detail), retriable: false });
      expect([answer.status, answer.headers.get("content-type")]).toEqual([status, "application/problem+json"]);
    }
    expect((await api.get("/v1/topics/t")).body.partitions).toMatchObject([{ latest: 0 }, { latest: 0 }]);
  });
}
