import kafkajs from "kafkajs";
import { expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { newBroker } from "../support/kafka.js";
import { until } from "../support/wait.js";

test("Kafka clients and HTTP read each other's records, with null and empty kept apart", async () => {
  const { http, producer, member } = await newBroker();
  await http.post("/v1/topics", { name: "t" });
  const messages = [
    { key: null, value: "", timestamp: "1000", headers: { h: ["a", ""] } },
    { key: "", value: null, timestamp: "2000" },
  ];
  await (await producer()).send({ topic: "t", messages, compression: kafkajs.CompressionTypes.GZIP });
  await http.produce("t", [{ key: "é", value: "over HTTP", timestamp: 3000, headers: [{ key: "h", value: null }] }]);

  expect(await http.readAll("t")).toMatchObject([
    { offset: 0, key: null, value: "", timestamp: 1000, headers: ["a", ""].map((value) => ({ key: "h", value })) },
    { offset: 1, key: "", value: null, timestamp: 2000, headers: [] },
    { offset: 2 },
  ]);
  const seen = await member("g", "t");
  await until("the records", () => seen.messages.length === 3);
  expect(seen.messages).toMatchObject([
    { offset: "0", key: null, value: Buffer.alloc(0) },
    { offset: "1", key: Buffer.alloc(0), value: null },
    { offset: "2", key: Buffer.from("é"), value: Buffer.from("over HTTP"), timestamp: "3000", headers: { h: null } },
  ]);
});

test("a key goes to the same partition either way, and a missing topic is created where that is on", async () => {
  const { http, producer, process } = await newBroker({ processOptions: { autoCreateTopics: true } });
  await process.catalogue.changeDefaults({ "num.partitions": "5" });
  const records = upTo(30).map((serial) => ({ key: `key ${serial}`, value: "v" }));
  await (await producer({ idempotent: true })).send({ topic: "t", messages: records });
  const { results } = (await http.produce("t", records)).body;
  for (const partition of upTo(5)) {
    const keys = records.filter((_, index) => results[index].partition === partition).map(({ key }) => key);
    expect((await http.readAll("t", partition)).map(({ key }) => key)).toEqual([...keys, ...keys]);
  }
});

test("a topic's settings hold for batches as they do over HTTP", async () => {
  const { http, producer } = await newBroker();
  const sender = await producer({ retry: { retries: 0 } });
  async function sendTo(name, config, message) {
    await http.post("/v1/topics", { name, config });
    return sender.send({ topic: name, messages: [message] }).catch((error) => error.type);
  }
  expect(await sendTo("small", { "max.message.bytes": 100 }, { value: "x".repeat(100) })).toBe("MESSAGE_TOO_LARGE");
  expect(await sendTo("keyed", { "cleanup.policy": "compact" }, { value: "v" })).toBe("INVALID_RECORD");
  const [stamped] = await sendTo(
    "stamped",
    { "message.timestamp.type": "LogAppendTime" },
    { value: "v", timestamp: "5" },
  );
  expect(Number(stamped.logAppendTime)).toBeGreaterThan(5);
  expect(await http.readAll("stamped")).toMatchObject([{ timestamp: Number(stamped.logAppendTime) }]);
});
