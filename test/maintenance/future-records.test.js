import { expect } from "vitest";
import { DAY_MS, HOUR_MS } from "../../src/base/sizes.ts";
import { upgrade } from "../../src/cluster/upgrade.ts";
import { createTopic, maintain } from "../support/maintenance.js";
import { produce, readValues, scenario } from "../support/world.js";

const nextYear = (world, value) => ({ value, timestamp: world.runtime.nowMs() + 365 * DAY_MS });

for (const [where, segmentMs] of Object.entries({ sealed: 1, "not yet sealed": DAY_MS })) {
  scenario(
    `a record dated next year, ${where}, ages from its arrival and keeps nothing behind it`,
    async (world, time) => {
      const process = await createTopic(world, { "retention.ms": HOUR_MS, "segment.ms": segmentMs });
      await produce(process, "t", [nextYear(world, "future"), "behind"]);
      await time.sleep(HOUR_MS - 1000).then(() => maintain(world));
      expect(await readValues(process, "t")).toEqual(["future", "behind"]);
      await time.sleep(1000).then(() => maintain(world));
      expect(await readValues(process, "t")).toEqual([]);
    },
  );
}

scenario(
  "a record that was accepted before the upgrade keeps the time that it was promised",
  async (world, time) => {
    const process = await createTopic(world, { "retention.ms": HOUR_MS }, { partitions: 2 });
    await produce(process, "t", [{ ...nextYear(world, "before"), partition: 0 }]);
    await time.sleep(DAY_MS).then(() => maintain(world));
    await upgrade(process);
    await produce(process, "t", [{ ...nextYear(world, "after"), partition: 1 }]);
    await time.sleep(DAY_MS).then(() => maintain(world));
    expect([await readValues(process, "t", 0), await readValues(process, "t", 1)]).toEqual([["before"], []]);
  },
  { level: 1 },
);
