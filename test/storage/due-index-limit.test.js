import { expect } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { wrap } from "../../src/base/envelope.ts";
import { sortable } from "../../src/base/text.ts";
import { isLaneId } from "../../src/storage/due-index.ts";
import { scenario } from "../support/world.js";

scenario("a run takes 50,000 items from each part of the index, and says that the rest must wait", async (world) => {
  const value = wrap("due", { name: "t" });
  const itemOf = (index) => ({ name: `${sortable(0)}.${sortable(index)}-0.${sortable(0)}`, version: "1", value });
  world.metadata.spaces.set("due/0", upTo(50_001).map(itemOf));
  expect([(await world.process().context.due.readDue()).size, world.warnings]).toEqual([
    50_000,
    [expect.stringContaining("The rest wait")],
  ]);
  expect(["0a-0", "group-0a", "queue-0a"].map(isLaneId)).toEqual([true, false, false]);
});
