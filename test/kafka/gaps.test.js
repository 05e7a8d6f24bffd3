import { expect, test } from "vitest";
import { GAPS, signedRecord, watchFetches, worldWithGaps } from "../support/gaps.js";
import { newBroker } from "../support/kafka.js";
import { until } from "../support/wait.js";
import { produce } from "../support/world.js";

test.each(Object.entries(GAPS))("kafkajs is moved to the end past gaps %s", async (_, gaps) => {
  const { world, endOffset } = await worldWithGaps(gaps);
  const { process, member } = await newBroker({ world });
  const offsets = watchFetches(process);
  // So small that each fetch gets one batch, and the next begins among the records that were removed from it.
  const seen = await member("g", "t", { maxBytesPerPartition: 1 });
  await until("it to reach the end, or to keep asking", () => offsets.includes(endOffset) || offsets.length > 5);
  expect(offsets.slice(0, 5)).toContain(endOffset);

  await produce(process, "t", [signedRecord("new")]);
  await until("the new record", () => seen.messages.length > gaps.keys.length);
  expect(seen.messages.map(({ key }) => String(key))).toEqual([...gaps.keys, "new"]);
});

test.each(Object.entries(GAPS))("HTTP fetches, searches and polls reach the end past gaps %s", async (_, gaps) => {
  const { world, endOffset } = await worldWithGaps(gaps);
  const { http } = await newBroker({ world });
  const keysOf = ({ records }) => records.map(({ key }) => key);
  const fetched = (await http.fetch("t")).body;
  expect([keysOf(fetched), fetched.nextOffset]).toEqual([gaps.keys, endOffset]);
  expect((await http.fetch("t", `?offset=${endOffset - 2}`)).body).toMatchObject({
    records: [],
    nextOffset: endOffset,
  });
  const found = (await http.get("/v1/topics/t/search")).body;
  expect([keysOf(found), found.cursor]).toEqual([gaps.keys, null]);
  const polled = (await http.post("/v1/groups/g/poll", { topics: ["t"] })).body;
  expect([keysOf(polled), polled.assignment[0].nextOffset]).toEqual([gaps.keys, endOffset]);
});
