import { describe, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { byLength } from "../support/length.js";
import { addCounts, runSeeds, SIMULATIONS } from "./run-seeds.js";

const [MIN_SEEDS, MAX_SEEDS] = [byLength({ short: 8, long: 100 }), 150];
/** Together these reach everything. When a change to the core moves their histories, the test goes on to others. */
const FIRST_SEEDS = {
  log: [197, 145, 66, 101, 155, 144, 68, 180, 122],
  subscriptions: [900, 881, 217, 951],
  transactions: [2900, 3104, 7375],
  "kafka-groups": [39, 73, 188],
};

describe.each(Object.entries(SIMULATIONS))("%s", (of, { simulate, counted }) => {
  test("the first seeds keep the promises, and reach every rare path and fault", async () => {
    const totals = {};
    const unreached = () => counted.filter((name) => !totals[name]);
    let ran = 0;
    const seeds = new Set([...FIRST_SEEDS[of], ...upTo(MAX_SEEDS).map((index) => index + 1)]);
    for await (const { seed, violations, counts } of runSeeds(seeds, { of })) {
      expect(violations, `npm run simulate -- --of ${of} --replay ${seed}`).toEqual([]);
      addCounts(totals, counts);
      if (++ran >= MIN_SEEDS && unreached().length === 0) break;
    }
    expect(unreached()).toEqual([]);
  });

  test("the same seed gives the same history, and another seed gives another", async () => {
    const [first, second] = [[], []];
    const { digest } = await simulate(2, (line) => first.push(line));
    expect((await simulate(3)).digest).not.toBe(digest);
    expect((await simulate(2, (line) => second.push(line))).digest).toBe(digest);
    expect([second, first.length > 1000]).toEqual([first, true]);
  });
});
