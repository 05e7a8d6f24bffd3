// Turns each transfer into a debit and a credit, exactly once, until it is killed. Its argument is a server's URL.
import { BucketlogClient, json } from "../../dist/client.js";

const client = new BucketlogClient({ url: process.argv[2], timeoutMs: 2000, retryMs: 60_000 });
const processor = client.processor({
  group: "tellers",
  topics: ["transfers"],
  value: json(),
  maxRecords: 5,
  sessionTimeoutMs: 2000,
  waitMs: 500,
});
await processor.run((records) => {
  const entries = (side, sign) => ({
    topic: side === "from" ? "debits" : "credits",
    value: json(),
    records: records.map(({ value }) => ({ key: value[side], value: { id: value.id, change: sign * value.amount } })),
  });
  return [entries("from", -1), entries("to", 1)];
});
