// How long a server takes over small requests, when it is quiet and while it compacts another topic.
import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { upTo } from "../../src/base/collections.ts";
import { loadCodec } from "../../src/records/compression.ts";
import { encodeBatch } from "../../src/records/encode-batch.ts";
import { startBucketlog } from "../../test/interop/servers.js";
import { produceRequest } from "../../test/support/frames.js";
import { until } from "../../test/support/wait.js";
import { quantile } from "../statistics.js";
import { openFlood } from "./flood.js";

const REQUEST_INTERVAL_MS = 20;
const QUIET_MS = 3000;
const MAX_COMPACTION_MS = 600_000;

/** Each key is written twice. Every other record is the older of a pair, so that compaction rewrites every batch. */
async function fill({ broker }, { keys, recordsPerBatch, codec }) {
  const connection = await openFlood(broker);
  for (let first = 0; first < 2 * keys; first += recordsPerBatch) {
    const records = upTo(Math.min(recordsPerBatch, 2 * keys - first)).map((offset) => ({
      offset,
      timestamp: Date.now(),
      key: Buffer.from(`customer-${Math.floor((first + offset) / 2)}`),
      value: Buffer.from(crypto.randomUUID()),
      headers: [],
    }));
    await connection.send(produceRequest(1, "keys", encodeBatch(records, { codec }).bytes));
  }
  connection.close();
}

/** Produces one record at a steady rate, without waiting for earlier answers, and gives the time that each took. */
async function latenciesUntil(http, ended) {
  let isGoing = true;
  const stopped = ended.finally(() => (isGoing = false));
  const timed = [];
  while (await delay(REQUEST_INTERVAL_MS).then(() => isGoing)) {
    const startMs = performance.now();
    const answered = http.produce("other", [{ value: "v" }]);
    timed.push(answered.then(({ status }) => (assert.equal(status, 200), performance.now() - startMs)));
  }
  await stopped;
  return Promise.all(timed);
}

export async function whileCompacting(_, { keys = 2_000_000, recordsPerBatch = 1000, isGzipped = false } = {}) {
  const server = await startBucketlog();
  const { http } = server;
  await http.post("/v1/topics", { name: "other" });
  await http.post("/v1/topics", { name: "keys", config: { "segment.ms": 1000 } });
  await fill(server, { keys, recordsPerBatch, codec: isGzipped ? await loadCodec("gzip") : undefined });
  await delay(QUIET_MS);
  const quiet = await latenciesUntil(http, delay(QUIET_MS));

  await http.call("PATCH", "/v1/topics/keys", { config: { "cleanup.policy": "compact" } });
  const startMs = performance.now();
  // Compaction goes from the front, so the older record of the last key is the last to go.
  const isCompacted = async () => (await http.fetch("keys", `?offset=${2 * keys - 2}`)).body.records.length === 1;
  const busy = await latenciesUntil(
    http,
    until("compaction", () => delay(250).then(isCompacted), MAX_COMPACTION_MS),
  );
  const seconds = (performance.now() - startMs) / 1000;
  const { records } = (await http.fetch("keys", "?maxRecords=3")).body;
  assert.deepEqual(
    records.map(({ offset }) => offset),
    [1, 3, 5],
  );
  assert.equal((await server.stop()).stderr, "");
  return {
    "quiet, p50 ms": quantile(quiet, 0.5),
    "quiet, p99 ms": quantile(quiet, 0.99),
    "compacting, p50 ms": quantile(busy, 0.5),
    "compacting, p99 ms": quantile(busy, 0.99),
    "compacting, most ms": quantile(busy, 1),
    "compaction, s": seconds,
  };
}
