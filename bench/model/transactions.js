import assert from "node:assert/strict";
import { upTo } from "../../src/base/collections.ts";
import { dollarsOf } from "../../src/base/meter.ts";
import { AtomicWrites } from "../../src/transactions/atomic-writes.ts";
import { median, quantile } from "../statistics.js";
import { newBill } from "./cloud.js";
import { inModel, newFunction, numbered, readBack, Schedule } from "./parts.js";

const POLL = { topics: ["in"], autoOffsetReset: "earliest", maxRecords: 1, maxBytes: 1 << 20, minBytes: 1, waitMs: 0 };

/** A warm function polls one record, and writes one of 200 B to each of two topics in a transaction with its cursor. */
export function smallTransactions(seed, { minutes = 10, perSecond = 5, instances = 1 } = {}) {
  return inModel(seed, async (cloud) => {
    const count = minutes * 60 * perSecond;
    const { topics, producer } = cloud.process();
    for (const name of ["in", "a", "b"]) await topics.create({ name });
    await producer.produce({ topic: "in", records: upTo(count).map((serial) => numbered(serial, 200)) });
    const schedule = new Schedule(cloud).start();
    // Polls are made by another instance, so that they are not counted, and leave nothing in a writer's cache.
    const poller = newFunction(cloud, schedule, newBill());
    const writers = upTo(instances).map(() => newFunction(cloud, schedule));
    const latenciesMs = [];
    cloud.closeBill();
    const startMs = cloud.nowMs();
    let cursor;
    for (const serial of upTo(count)) {
      await cloud.sleep(startMs + (1000 * serial) / perSecond - cloud.nowMs());
      ({ cursor } = await poller(({ consumers }) => consumers.poll("g", { ...POLL, cursor })));
      const writes = ["a", "b"].map((topic) => ({ topic, records: [numbered(serial, 200)] }));
      const request = { writes, commit: { group: "g", cursor }, idempotencyKey: `${serial}` };
      const sentAtMs = cloud.nowMs();
      await writers[serial % instances](({ transactions }) => new AtomicWrites(transactions).write(request));
      latenciesMs.push(cloud.nowMs() - sentAtMs);
    }
    await poller(({ consumers }) => consumers.leave("g", cursor));
    await schedule.finish();
    const { bill } = cloud;
    assert.deepEqual([await readBack(cloud, "a"), await readBack(cloud, "b")], [count, count]);
    return {
      "committed, p50 ms": median(latenciesMs),
      "committed, p99 ms": quantile(latenciesMs, 0.99),
      "$ for a million transactions": (dollarsOf(bill) / count) * 1e6,
      "write units for each": bill.writeUnits / count,
      "read units for each": bill.readUnits / count,
    };
  });
}
