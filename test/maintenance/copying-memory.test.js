// The lanes that a server maintains at once share a bound on the bytes that they copy.
import { expect } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { joinCluster } from "../../src/scheduler/join-cluster.ts";
import { createTopic, problemsIn, segmentsOf } from "../support/maintenance.js";
import { produce, scenario } from "../support/world.js";

const NAMES = upTo(12).map((index) => `t${index}`);
const SEGMENT_PUT = /^objects\.put log\/segments\/[\w-]+\/(?!manifest)/;
const OPTIONS = { maintenance: { sealBytes: 16_000, maxCopyingBytes: 48_000 }, cluster: { parallelVisits: 32 } };

/** A server that finds every topic due to be sealed, and takes a second to write each segment object. */
async function startSealing(world, time, valueBytes, failures = 0) {
  for (const name of NAMES) await produce(await createTopic(world, {}, { name }), name, ["x".repeat(valueBytes)]);
  const process = world.process(OPTIONS);
  const puts = { underWay: 0, most: 0, begun: 0 };
  const putSlowly = async (proceed) => {
    puts.begun++;
    puts.most = Math.max(puts.most, ++puts.underWay);
    await time.sleep(1000);
    puts.underWay--;
    return proceed();
  };
  process.intercept(SEGMENT_PUT, () => Promise.reject(new Error("The disk is full.")), failures);
  process.intercept(SEGMENT_PUT, putSlowly, Infinity);
  return { puts, server: await joinCluster(process, { name: "a" }) };
}

async function sealedCount(world) {
  return (await Promise.all(NAMES.map((name) => segmentsOf(world, name)))).flat().length;
}

for (const [size, valueBytes, most] of [
  ["small", 100, 12],
  ["large", 15_000, 2],
]) {
  scenario(`${most} ${size} seals are under way at once, and all are done`, async (world, time) => {
    const { puts, server } = await startSealing(world, time, valueBytes);
    await time.sleep(20_000);
    await server.leave();
    expect([puts.most, await sealedCount(world), await problemsIn(world)]).toEqual([most, 12, []]);
  });
}

scenario("a server that stops does not begin the seals that were waiting for memory", async (world, time) => {
  const { puts, server } = await startSealing(world, time, 15_000);
  for (let waits = 0; puts.begun === 0 && waits < 100; waits++) await time.sleep(100);
  await server.leave();
  expect([puts.begun, await sealedCount(world)]).toEqual([2, 2]);
});

scenario("a seal that fails gives its memory back", async (world, time) => {
  const { server } = await startSealing(world, time, 15_000, 6);
  await time.sleep(30_000);
  await server.leave();
  expect([world.warnings.length, await sealedCount(world)]).toEqual([6, 12]);
});
