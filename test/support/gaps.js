import { upTo } from "../../src/base/collections.ts";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { createTopic, maintain } from "./maintenance.js";
import { VirtualTime } from "./virtual-time.js";
import { produce, World } from "./world.js";

const HEADERS = [{ key: Buffer.from("from"), value: Buffer.from("test") }];
export const signedRecord = (key, value = "v") => ({ key, value, headers: HEADERS });
const removed = (count) => upTo(count).map(() => signedRecord("removed"));
const TOMBSTONE = [signedRecord("removed", null)];

/** Batches for a compacted topic, and the keys that are left once it has been cleaned. */
export const GAPS = {
  "in the middle and at the end": {
    batches: [
      [signedRecord("a"), signedRecord("b"), ...removed(50)],
      removed(50),
      [signedRecord("c"), ...removed(50)],
      removed(50),
      TOMBSTONE,
    ],
    keys: ["a", "b", "c"],
  },
  "from start to end": { batches: [removed(50), TOMBSTONE], keys: [] },
};

/** A world, now in real time, whose topic t has had these batches compacted. `endOffset` is where the topic ends. */
export async function worldWithGaps({ batches }) {
  const time = new VirtualTime();
  const world = new World(time);
  await time.run(async () => {
    const config = { "cleanup.policy": "compact", "delete.retention.ms": 1, "compression.type": "gzip" };
    const process = await createTopic(world, { ...config, "min.cleanable.dirty.ratio": 0 });
    for (const batch of batches) await produce(process, "t", batch);
    for (let rounds = 0; rounds < 3; rounds++) await time.sleep(3_600_000).then(() => maintain(world));
  });
  world.runtime = systemRuntime;
  return { world, endOffset: batches.flat().length };
}

/** The offsets that Kafka clients fetch from this process, in order. */
export function watchFetches({ batchFetcher }) {
  const offsets = [];
  const fetch = batchFetcher.fetch.bind(batchFetcher);
  batchFetcher.fetch = (sources, limits) => (
    offsets.push(...sources.map(({ offset }) => offset)),
    fetch(sources, limits)
  );
  return offsets;
}
