// A server's peak memory when its answers pile up. Each case has a new server on a local folder.
import assert from "node:assert/strict";
import { connect } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { upTo } from "../../src/base/collections.ts";
import { KIB, MIB } from "../../src/base/sizes.ts";
import { cleanUp, startBucketlog } from "../../test/interop/servers.js";
import { fetchRequest } from "../../test/support/frames.js";
import { peakMb, residentMb } from "./probes.js";

/** Long enough for a server to have taken in every request. */
const SETTLE_MS = 5000;

async function clientsThatNeverRead({ http, broker, child }, clients) {
  // Too few to be sealed: answers from a segment share its cached pages, and these are copied for each client.
  for (let count = 0; count < 32; count++)
    assert.equal((await http.produce("t", [{ value: "x".repeat(MIB / 2) }])).status, 200);
  const before = residentMb(child.pid);
  const sockets = upTo(clients).map(() => {
    const socket = connect(Number(broker.split(":")[1]), "127.0.0.1").on("error", () => undefined);
    // Several each, since the kernel's buffers take the first few megabytes.
    socket.pause().write(Buffer.concat(upTo(4).map((id) => fetchRequest(id, "t", 0, { maxBytes: 16 * MIB }))));
    return socket;
  });
  let slowestMs = 0;
  for (const endMs = performance.now() + 2 * SETTLE_MS; performance.now() < endMs; await delay(100)) {
    const startedMs = performance.now();
    assert.equal((await http.fetch("t", "?maxRecords=1")).body.records.length, 1);
    slowestMs = Math.max(slowestMs, performance.now() - startedMs);
  }
  for (const socket of sockets) socket.destroy();
  return {
    "never reading: MB before": before,
    "never reading: peak MB": peakMb(child.pid),
    "never reading: another client's slowest fetch, ms": slowestMs,
  };
}

async function wakingLongPolls({ http, url, child }, polls, recordBytes) {
  await http.post("/v1/topics", { name: "t" });
  async function poll() {
    const response = await fetch(`${url}/v1/topics/t/partitions/0/records?offset=0&waitMs=60000`);
    return response.status === 200 && (await response.json()).records[0].value.length === recordBytes;
  }
  const answers = [];
  // A few at a time, so that the queue of connections to accept does not overflow.
  while (answers.length < polls) if (answers.push(poll()) % 100 === 0) await delay(100);
  await delay(SETTLE_MS);
  const [before, startedMs] = [residentMb(child.pid), performance.now()];
  await http.produce("t", [{ value: "x".repeat(recordBytes) }]);
  const served = (await Promise.all(answers)).filter(Boolean).length;
  return {
    "long polls: MB while they wait": before,
    "long polls: peak MB": peakMb(child.pid),
    "long polls: refused": polls - served,
    "long polls: all answered, ms": performance.now() - startedMs,
  };
}

export async function answerMemory(seed, { clients = 100, polls = 2000, recordBytes = 256 * KIB }) {
  try {
    const first = await startBucketlog();
    const neverReading = await clientsThatNeverRead(first, clients);
    await first.stop();
    return { ...neverReading, ...(await wakingLongPolls(await startBucketlog(), polls, recordBytes)) };
  } finally {
    await cleanUp();
  }
}
