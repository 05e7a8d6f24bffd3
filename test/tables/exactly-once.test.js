import { expect, test } from "vitest";
import { deferred, mapLimited } from "../../src/base/async.ts";
import { upTo } from "../../src/base/collections.ts";
import { DAY_MS } from "../../src/base/sizes.ts";
import { byLength } from "../support/length.js";
import { problemsIn } from "../support/maintenance.js";
import { consumed, newTable, SMALL_TABLES, summaryOf } from "../support/tables.js";
import { startProducer } from "../support/transactions.js";
import { timeout } from "../support/world.js";

const ABOUT_TABLES = /table/;
const send = (api, count, label) =>
  api.produce(
    "t",
    upTo(count).map((at) => ({ partition: at % 2, value: `${label}${at}`.padEnd(60, ".") })),
  );

/** Its next run has to append, merge and expire snapshots. */
async function busyTable() {
  const table = await newTable({ partitions: 2, tables: SMALL_TABLES });
  for (const label of "ab") await send(table.api, 4, label).then(() => table.maintain());
  await send(table.api, 6, "c");
  table.world.runtime.skip(300_000);
  return table;
}

async function expectExactlyOnce(table) {
  await send(table.api, 2, "last");
  await table.maintain();
  expect((await table.rows()).map(summaryOf)).toEqual(await consumed(table.api, 2));
}

/** What a reader sees at any moment is the start of each partition. */
async function expectWholePrefix(table) {
  const rows = await table.rows();
  for (const own of [0, 1].map((partition) => rows.filter((row) => row.partition === partition)))
    expect(own.map(({ offset }) => Number(offset))).toEqual(upTo(own.length));
}

async function callsOfOneRun() {
  const table = await busyTable();
  const process = table.newProcess();
  await table.run(process);
  expect(table.world.paths.table_files_merged).toBeGreaterThan(0);
  return upTo(process.count(byLength({ short: ABOUT_TABLES, long: /./ })));
}

/** Runs maintenance, and hands its call at `index`, and any after it, to `handle`. */
function runUntil(table, index, handle, times = Infinity) {
  const [process, pattern, reached] = [table.newProcess(), byLength({ short: ABOUT_TABLES, long: /./ }), deferred()];
  process.intercept(pattern, (proceed) => proceed(), index);
  process.intercept(pattern, (proceed) => handle(proceed, reached.resolve), times);
  const ended = table.run(process);
  return { ended, reached: Promise.race([reached.promise, ended.catch(() => undefined)]) };
}

test("each record is in the table once, whichever storage call a run fails from or is in doubt at", async () => {
  // They go side by side, since most of their time is spent in waiting to retry.
  await mapLimited(await callsOfOneRun(), 30, async (index) => {
    for (const lands of [false, true]) {
      const table = await busyTable();
      const fail = async (proceed) => Promise.reject((lands && (await proceed()), timeout()));
      await runUntil(table, index, fail, lands ? 1 : Infinity).ended.catch(() => undefined);
      await expectWholePrefix(table);
      await expectExactlyOnce(table);
    }
  });
});

test("a run that freezes at any storage call, and wakes days after others have gone on, harms nothing and leaves nothing", async () => {
  for (const index of await callsOfOneRun()) {
    const [table, woken] = [await busyTable(), deferred()];
    const frozen = runUntil(table, index, (proceed, onReached) => (onReached(), woken.promise.then(proceed)));
    await frozen.reached;
    await expectExactlyOnce(table);
    await table.maintain(2 * DAY_MS);
    woken.resolve();
    await frozen.ended;
    await expectWholePrefix(table);
    await expectExactlyOnce(table);
    await table.maintain(2 * DAY_MS);

    const { files } = await table.read();
    const replaced = JSON.stringify(table.world.items(/^tables$/).map(({ value }) => value.toString()));
    const unknown = table.world
      .keys(/parquet$/)
      .filter((key) => !files.some((file) => file.key === key) && !replaced.includes(key));
    expect([unknown, await problemsIn(table.world)]).toEqual([[], []]);
  }
});

test("runs that race publish each record once", async () => {
  const table = await busyTable();
  table.world.latencyMs = (call) => call.length % 3;
  for (const round of upTo(byLength({ short: 4, long: 50 }))) {
    const reports = await Promise.all([table.run(), table.run(), table.run(), send(table.api, 20, round)]);
    expect(reports.flatMap(({ failures = [] }) => failures)).toEqual([]);
  }
  await expectExactlyOnce(table);
  expect(table.world.paths.table_commit_lost).toBeGreaterThan(0);
});

test("only committed records are appended, and an open transaction is waited for", async () => {
  const { world, api, maintain, rows, describe } = await newTable();
  const producer = await startProducer(world, { timeoutMs: 900_000 });
  await producer.run(false, "t", ["aborted"]);
  await producer.run(true, "t", ["committed"]);
  await producer.send("t", ["open"]);
  await api.produce("t", [{ value: "behind" }]);
  await maintain(1000);
  expect((await rows()).map(summaryOf)).toEqual([expect.stringMatching(/committed$/)]);
  await producer.commit();
  await maintain();
  expect([(await rows()).map(summaryOf), await describe()]).toEqual([
    await consumed(api),
    expect.objectContaining({ rows: 3, lag: 0 }),
  ]);
});

test("a backlog that outlasts a run is published in parts, and finished by later runs", async () => {
  const table = await newTable({ partitions: 2, tables: { ...SMALL_TABLES, maxVisitMs: 0 } });
  for (const label of upTo(3))
    await table.api.produce(
      "t",
      upTo(400).map((at) => ({ partition: at % 2, value: `${label}`.padEnd(3000, ".") })),
    );
  const reports = [await table.maintain()];
  while (!reports.at(-1).complete && reports.length < 50) reports.push(await table.maintain());
  expect(reports.length).toBeGreaterThan(1);
  expect((await table.rows()).map(summaryOf)).toEqual(await consumed(table.api, 2));
});
