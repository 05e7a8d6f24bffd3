import { fork } from "node:child_process";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { afterEach, expect, inject, onTestFinished, test } from "vitest";
import { groupBy, upTo } from "../../src/base/collections.ts";
import { apiAt } from "../support/api.js";
import { newAwsStorage } from "../support/aws-services.js";
import { startServer, stopAll } from "../support/program.js";
import { until } from "../support/wait.js";

afterEach(stopAll);

const JOBS = 400;
const KILLED = 5;

test("20 workers share one partition through two servers, though some are killed and some messages are poisoned", async () => {
  const flags = [...newAwsStorage(inject("services")).flags, "--create-storage"];
  const servers = [await startServer(flags), await startServer(flags)];
  const api = apiAt(servers[0].url);
  await api.post("/v1/topics", { name: "t" });
  await api.call("PUT", "/v1/queues/q", { topic: "t", visibilityTimeoutMs: 5000, maxAttempts: 3, backoffMs: 50 });
  const kindOf = (serial) => ({ 7: "poisoned", 8: "rejected", 9: "expired" })[serial % 20] ?? "sound";
  const jobs = upTo(JOBS).map((serial) => ({
    value: `${kindOf(serial)} ${serial}`,
    ...(kindOf(serial) === "expired" && {
      headers: [
        { key: "bucketlog-ttl-ms", value: "100" },
        { key: "bucketlog-sent-at", value: `${Date.now() - 200}` },
      ],
    }),
  }));

  const handlings = new Map();
  const workers = upTo(20).map((index) => {
    const fate = index < KILLED ? "hangs" : "lives";
    const child = fork(join(import.meta.dirname, "queue-worker-main.js"), [servers[index % 2].url, fate], {
      execArgv: [],
    });
    child.on("message", async (event) => {
      const name = `${event.value} ${event.attempt} ${index}`;
      handlings.set(name, { ...handlings.get(name), ...event, index });
      if (fate === "lives") return;
      // Longer than a hold lasts, so only its extensions keep the message from the others.
      await delay(6000);
      child.kill("SIGKILL");
      handlings.get(name).endedMs = Date.now();
    });
    return child;
  });
  onTestFinished(() => workers.forEach((child) => child.kill("SIGKILL")));
  for (const [serial, job] of jobs.entries()) {
    await api.produce("t", [job]);
    if (serial < 40 && new Set(Array.from(handlings.values(), ({ index }) => index)).size < 20) await delay(100);
  }
  const counts = async () => (await api.get("/v1/queues/q")).body.counts;
  const isSettled = ({ acknowledged, expired, dead }) => acknowledged + expired + dead === JOBS;
  await until("every message to end", () => counts().then(isSettled), 100_000);

  expect(await counts()).toEqual({
    ready: 0,
    inFlight: 0,
    delayed: 0,
    lost: 0,
    acknowledged: 340,
    expired: 20,
    dead: 40,
  });
  expect(workers.filter(({ signalCode }) => signalCode === "SIGKILL").length).toBeGreaterThan(1);
  const valuesOf = (records) => records.map(({ value }) => value).sort();
  expect(valuesOf(await api.readAll("q-dead"))).toEqual(
    valuesOf(jobs).filter((value) => /poisoned|rejected/.test(value)),
  );
  const byValue = groupBy(handlings.values(), ({ value }) => value);
  expect([...byValue.keys()].sort()).toEqual(valuesOf(jobs).filter((value) => !value.startsWith("expired")));
  for (const [value, own] of byValue) {
    own.sort((left, right) => left.beganMs - right.beganMs);
    expect(
      own.map(({ attempt }) => attempt),
      value,
    ).toEqual(upTo(own.length).map((index) => index + 1));
    expect(
      own.filter((one, index) => index > 0 && !(own[index - 1].endedMs <= one.beganMs)),
      value,
    ).toEqual([]);
  }
}, 180_000);
