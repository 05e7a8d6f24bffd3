// Avro records of 1 KB from Java's producer: what validating them costs, and how fast they are written to a table.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { upTo } from "../../src/base/collections.ts";
import { newFolder, startBucketlog } from "../../test/interop/servers.js";
import { launch, run } from "../../test/support/program.js";
import { field, framed, parsed, record, registryOf } from "../../test/support/schemas.js";
import { startPerfTools } from "./perf-tools.js";
import { peakMb } from "./probes.js";

const RECORD_BYTES = 1000;
const SCHEMA = record(
  "Event",
  ...upTo(20).map((at) => field(`text${at}`, "string")),
  ...upTo(15).map((at) => field(`number${at}`, "long")),
);
const LEVELS = ["none", "id", "full"];

/** The producer's tool reads its payloads as lines of text, so the numbers are those that Avro writes as one printable byte. */
async function payloadFile() {
  const { encode } = await parsed("AVRO", SCHEMA);
  const valueOf = ({ name, type }) => [
    name,
    type === "string" ? randomBytes(36).toString("base64") : 16 + (randomBytes(1)[0] % 40),
  ];
  const payloads = upTo(20_000).map(() => framed(1, encode(Object.fromEntries(SCHEMA.fields.map(valueOf)))));
  assert.equal(payloads[0].length, RECORD_BYTES);
  const path = join(newFolder(), "payloads");
  writeFileSync(path, payloads.join("\n"));
  return path;
}

async function startSetting() {
  const [tools, server, file] = [startPerfTools(), await startBucketlog(), await payloadFile()];
  async function fill(name, config, count) {
    assert.equal(await registryOf(server.http).register(`${name}-value`, SCHEMA), 1);
    await server.http.post("/v1/topics", { name, partitions: 12, config });
    await delay(1000);
    return tools.produce(server.broker, name, count, RECORD_BYTES, [], "", file);
  }
  return { tools, server, fill };
}

export async function validation() {
  const { tools, server, fill } = await startSetting();
  const means = Object.fromEntries(LEVELS.map((level) => [level, 0]));
  // The first three warm it up. The server goes on getting faster, so the order turns back on itself.
  for (const [index, level] of [...LEVELS, ...upTo(2).flatMap(() => [...LEVELS, ...LEVELS.toReversed()])].entries()) {
    const rate = await fill(`t${index}`, { "schema.validation": level }, 250_000);
    if (index >= LEVELS.length) means[level] += rate / 4;
    await tools.consume(server.broker, `t${index}`, 250_000, RECORD_BYTES);
    await server.http.call("DELETE", `/v1/topics/t${index}`);
  }
  await tools.stop();
  assert.equal((await server.stop()).stderr, "");
  return {
    ...Object.fromEntries(LEVELS.map((level) => [`${level}, MB/s`, means[level]])),
    "id: ratio": means.id / means.none,
    "full: ratio": means.full / means.none,
  };
}

/** The whole of one `bucketlog maintain`, held to one core, on a backlog that has been sealed. */
async function writeTable(count) {
  const { tools, server, fill } = await startSetting();
  await fill("t", { "segment.ms": 1000 }, count);
  await Promise.all([tools.stop(), server.stop()]);
  const flags = ["maintain", "--json", "--data-dir", server.folder];
  assert.equal((await run(flags)).code, 0);
  const second = await startBucketlog([], server.folder);
  await second.http.call("PATCH", "/v1/topics/t", { config: { "table.enabled": true } });
  await second.stop();

  const [startedMs, maintaining] = [performance.now(), launch(flags, { shell: 'exec taskset -c 0 "$@"' })];
  let peak = 0;
  const watching = setInterval(() => (peak = maintaining.printed().stdout ? peak : peakMb(maintaining.child.pid)), 50);
  const { stdout, stderr } = await maintaining.ended.finally(() => clearInterval(watching));
  const seconds = (performance.now() - startedMs) / 1000;
  assert.deepEqual([JSON.parse(stdout).tableRows, stderr], [count, ""]);
  return { rate: (count * RECORD_BYTES) / 1e6 / seconds, peak };
}

export async function tableWriting() {
  const [small, large] = [await writeTable(200_000), await writeTable(2_000_000)];
  return {
    "200 MB, MB/s": small.rate,
    "2 GB, MB/s": large.rate,
    "200 MB, peak memory in MB": small.peak,
    "2 GB, peak memory in MB": large.peak,
    "memory: ratio": large.peak / small.peak,
  };
}
