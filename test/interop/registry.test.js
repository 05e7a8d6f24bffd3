// Each client of the registry has a small program with the same arguments, and takes its key from REGISTRY_KEY:
//   produce REGISTRY BROKER TYPE TOPIC SCHEMA SCHEMA SCHEMA   sends a record of each of the first two versions, and prints
//                                                             the status with which the third is refused
//   consume REGISTRY BROKER TYPE TOPIC COUNT                  prints each value as JSON
// For Protobuf, Confluent's clients register the descriptors of their message classes instead of the given text.
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { avroVersions } from "../support/avro-generator.js";
import { byLength } from "../support/length.js";
import { field, parsed, produceBySchema, proto, record, registryOf } from "../support/schemas.js";
import { linesOf } from "./clients.js";
import { java, succeed, tool } from "./processes.js";
import { cleanUp, startBucketlog } from "./servers.js";

afterAll(cleanUp);

const CLIENTS = {
  python: () => [tool("kafka-python/bin/python"), join(import.meta.dirname, "python/registry.py")],
  node: () => [process.execPath, join(import.meta.dirname, "schemaregistry.js")],
  go: () => [tool("go/clients"), "registry"],
};
const object = (properties) =>
  JSON.stringify({ title: "Order", type: "object", properties, additionalProperties: false });
const [WHOLE, TEXT] = [{ type: "integer" }, { type: "string" }];
const NOTE = field("note", "string", { default: "" });
const VERSIONS = {
  AVRO: [[field("id", "long")], [field("id", "long"), NOTE], [field("id", "string"), NOTE]].map((fields) =>
    JSON.stringify(record("Order", ...fields)),
  ),
  JSON: [{ id: WHOLE }, { id: WHOLE, note: TEXT }, { id: TEXT, note: TEXT }].map(object),
  PROTOBUF: ["int64 id = 1;", "int64 id = 1; string note = 2;", "string id = 1; string note = 2;"].map((fields) =>
    proto(`package shop; message Order { ${fields} }`),
  ),
};

test.each(Object.keys(VERSIONS))(
  "in %s, each client registers, evolves and produces, and reads what all have written",
  async (type) => {
    const { url, broker, http, stop } = await startBucketlog();
    await http.post("/v1/topics", { name: "t", partitions: 1, config: { "schema.validation": "full" } });
    const run = (client, action, rest) =>
      succeed([...client(), action, `${url}/registry`, broker, type, "t", ...rest], "", { env: { REGISTRY_KEY: "" } });
    for (const [name, client] of Object.entries(CLIENTS))
      expect(await run(client, "produce", VERSIONS[type]), name).toBe("409\n");
    expect(await registryOf(http).get("/subjects/t-value/versions")).toEqual([1, 2]);
    await produceBySchema(http, "t", [{ id: 3, note: "HTTP" }]);

    const expected = [
      ...Array(3)
        .fill([{ id: 1 }, { id: 2, note: "é" }])
        .flat(),
      { id: 3, note: "HTTP" },
    ];
    for (const [name, client] of Object.entries(CLIENTS))
      expect(
        linesOf(await run(client, "consume", ["7"])).map((line) => JSON.parse(line)),
        name,
      ).toEqual(expected);
    const overHttp = (await http.fetch("t", "?encoding=schema")).body.records;
    expect(overHttp.map(({ value }) => ({ ...value, id: Number(value.id) }))).toEqual(expected);
    await stop();
  },
);

test("our verdicts on generated pairs of Avro schemas are Apache Avro's, and it reads our payloads", async () => {
  const [lines, ours] = [[], []];
  for (const versions of fc.sample(avroVersions(2, 1), byLength({ short: 2000, long: 30_000 }))) {
    const both = await Promise.all(versions.map(async (one) => ({ ...one, ...(await parsed("AVRO", one.schema)) })));
    for (const [reader, writer] of [both, both.toReversed()]) {
      const payload = writer.encode(writer.values[0]);
      lines.push([JSON.stringify(reader.schema), JSON.stringify(writer.schema), payload.toString("hex")].join("\t"));
      ours.push(`${reader.own.problemsReading(writer.own).length > 0 ? "IN" : ""}COMPATIBLE ${payload.length}`);
    }
  }
  const theirs = linesOf(await succeed(java("AvroJudge"), lines.join("\n")));
  expect(lines.flatMap((line, at) => (ours[at] === theirs[at] ? [] : `${line} ${theirs[at]}`)).slice(0, 3)).toEqual([]);
  const share = ours.filter((one) => one.startsWith("IN")).length / ours.length;
  expect([share > 0.25, share < 0.75]).toEqual([true, true]);
});
