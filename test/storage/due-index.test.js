import { expect } from "vitest";
import { HOUR_MS, MINUTE_MS } from "../../src/base/sizes.ts";
import { notInIndex } from "../../src/storage/due-index.ts";
import { scenario, throttled, failureOf } from "../support/world.js";

const OWNER = { journalId: "lane-0", name: "t" };
const STILL = { position: 3, catchUp: async () => undefined };
const indexOf = (world) => world.process().context.due;
const dueOf = async (world) => (await indexOf(world).readDue()).get(OWNER.journalId);
const timesIn = (world) =>
  world
    .items(/^due\/[0-3]$/)
    .map(({ name }) => name.split("."))
    .map(([dueMs, , keptMs]) => [+dueMs, +keptMs]);
const visit = async (world, nextMs, journal = STILL) =>
  indexOf(world).reschedule((await dueOf(world)) ?? notInIndex(OWNER), journal, () => nextMs);

scenario(
  "an active journal is due at once, and its item is shared and is kept for over four minutes",
  async (world, time) => {
    const [index, told] = [indexOf(world), []];
    const untilMs = time.nowMs() + 4.5 * MINUTE_MS;
    index.onActive = (owner) => told.push(owner);
    for (const afterMs of [1, 29_999])
      expect(await time.sleep(afterMs).then(() => index.markActive(OWNER))).toBe(untilMs);
    await time.sleep(4 * MINUTE_MS).then(() => visit(world, time.nowMs() + HOUR_MS));
    expect([await dueOf(world), timesIn(world), told.length]).toEqual([
      { ...OWNER, finishedItems: [], isActive: true },
      [[0, untilMs]],
      2,
    ]);
    await time.sleep(1).then(() => index.markActive(OWNER));
    await visit(world, Infinity);
    expect(timesIn(world)).toEqual([[0, untilMs + 4.5 * MINUTE_MS]]);
    await time.sleep(5 * MINUTE_MS).then(() => visit(world, Number.MAX_SAFE_INTEGER));
    expect(timesIn(world)).toEqual([]);
  },
);

scenario("an item from a clock that is far ahead is not kept", async (world, time) => {
  const isKept = (aheadMs) => indexOf(world).isStillKept(time.nowMs() + aheadMs);
  expect([-1, 0, 5.5 * MINUTE_MS, 5.5 * MINUTE_MS + 1].map(isKept)).toEqual([false, true, true, false]);
});

scenario("later work replaces the item and is due on time, and work within a minute keeps it", async (world, time) => {
  const startMs = time.nowMs();
  await visit(world, startMs);
  await visit(world, startMs + MINUTE_MS);
  expect(timesIn(world)).toEqual([[0, 0]]);
  await visit(world, startMs + MINUTE_MS + 0.5);
  expect(timesIn(world)).toEqual([[startMs + MINUTE_MS + 1, 0]]);
  expect(await time.sleep(MINUTE_MS).then(() => dueOf(world))).toBeUndefined();
  expect(await time.sleep(1).then(() => dueOf(world))).toMatchObject({ isActive: false });
});

scenario(
  "a journal that moves while its item is deleted is due again, and one that keeps its item is not read",
  async (world) => {
    const moving = { position: 3, catchUp: async () => void moving.position++ };
    for (const nextMs of [0, 0]) await visit(world, nextMs, moving);
    expect(moving.position).toBe(3);
    await visit(world, Infinity, moving);
    expect(timesIn(world)).toEqual([[0, 0]]);
  },
);

scenario("a visit that fails leaves one item, however many there were", async (world, time) => {
  await indexOf(world).keepDue(notInIndex(OWNER));
  await indexOf(world).markActive(OWNER);
  await time.sleep(HOUR_MS);
  await indexOf(world).keepDue(await dueOf(world));
  expect(timesIn(world)).toEqual([[0, 0]]);
  const process = world.process();
  await process.context.due.remove(notInIndex(OWNER));
  expect(process.calls).toEqual([]);
});

scenario("a damaged item is reported and dropped, and any other failure is thrown", async (world) => {
  await indexOf(world).markActive(OWNER);
  const failing = world.process();
  failing.intercept(/range due/, () => Promise.reject(throttled()), Infinity);
  expect((await failureOf(failing.context.due.readDue())).retriable).toBe(true);
  world.items(/due/)[0].value[25] ^= 1;
  expect([await dueOf(world), timesIn(world), world.warnings]).toEqual([
    undefined,
    [],
    [expect.stringContaining("Item due/")],
  ]);
});

scenario(
  "at level 1 the index is neither written nor read",
  async (world) => {
    const process = world.process();
    const { due } = process.context;
    await due.reschedule(notInIndex(OWNER), STILL, () => 0);
    await due.keepDue(notInIndex(OWNER));
    expect([await due.markActive(OWNER), (await due.readDue()).size, process.count(/due/)]).toEqual([0, 0, 0]);
  },
  { level: 1 },
);
