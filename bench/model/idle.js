// A large cluster in which nothing happens.
import assert from "node:assert/strict";
import { mapLimited } from "../../src/base/async.ts";
import { upTo } from "../../src/base/collections.ts";
import { dollarsOf } from "../../src/base/meter.ts";
import { inModel, MINUTE_MS, MONTH_MS, numbered, Schedule } from "./parts.js";
import { startServer } from "./servers.js";

const HOUR_MS = 60 * MINUTE_MS;

/** Each topic has a sealed record. Each group has an offset, and each queue a message, in a topic of its own. */
async function fill(cloud, topics, readers) {
  const process = cloud.process({}, {});
  await mapLimited(upTo(topics), 4, async (serial) => {
    const topic = `topic-${serial}`;
    await process.topics.create({ name: topic, config: { "segment.ms": "1", "retention.ms": `${12 * MONTH_MS}` } });
    await process.producer.produce({ topic, records: [numbered(serial, 200)] });
    if (serial >= readers) return;
    await process.groups.reset(`group-${serial}`, { topics: [topic], to: "earliest" });
    await process.queues.put(`queue-${serial}`, { topic, deadLetterTopic: null });
  });
}

async function runRounds(cloud, schedule, count) {
  for (let round = 0; round < count; round++) await Promise.all([cloud.sleep(5 * MINUTE_MS), schedule.round()]);
}

const isSettled = async (cloud) => (await cloud.process({}, {}).context.due.readDue()).size === 0;

/** The requests that one listing of everything makes. */
async function requestsToList(cloud) {
  const process = cloud.process({}, {});
  let requests = 0;
  cloud.onCharge = () => requests++;
  const listed = await Promise.all([
    process.topics.list(Infinity),
    process.groups.list(Infinity),
    process.queues.list(Infinity),
  ]);
  cloud.onCharge = () => undefined;
  return { requests, counts: [listed[0].topics.length, listed[1].groups.length, listed[2].queues.length] };
}

/**
 * The bill of `hours` on functions, and then of as many with one server. A day holds one whole pass of the slow sweep,
 * so a shorter time sweeps more often, to match.
 */
export function idleCluster(seed, { topics = 10_000, readers = 1000, hours = 24 } = {}) {
  return inModel(seed, async (cloud) => {
    await fill(cloud, topics, readers);
    const options = { cluster: { sweepIntervalMs: hours * HOUR_MS } };
    const schedule = new Schedule(cloud, options);
    while (!(await isSettled(cloud))) await runRounds(cloud, schedule, 1);
    cloud.closeBill();
    await runRounds(cloud, schedule, 12 * hours);
    const onFunctions = cloud.closeBill();
    const { requests, counts } = await requestsToList(cloud);
    assert.deepEqual(counts, [topics, readers, readers]);

    // Taking the lead of each lane is paid for once, and so is trimming that entry in the first pass.
    const server = await startServer(cloud, "server", options);
    await cloud.sleep((hours + 2) * HOUR_MS);
    const atStart = cloud.closeBill();
    await cloud.sleep(hours * HOUR_MS);
    const onServer = cloud.closeBill();
    assert.equal(server.ledLanes().count, topics);
    await server.leave();
    const perMonth = (bill) => (dollarsOf(bill) * MONTH_MS) / (hours * HOUR_MS);
    return {
      "$ a month on functions": perMonth(onFunctions),
      "$ a month with a server": perMonth(onServer),
      "read units on functions": onFunctions.readUnits,
      "write units on functions": onFunctions.writeUnits,
      "read units a second with a server": onServer.readUnits / (hours * 3600),
      "$ for the server's first pass": dollarsOf(atStart),
      "requests to list everything": requests,
    };
  });
}
