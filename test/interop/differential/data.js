import { Batch } from "../../../src/records/batch.ts";
import { CODEC_NAMES } from "../../../src/records/codec.ts";
import { loadCodec } from "../../../src/records/compression.ts";
import { encodeBatch } from "../../../src/records/encode-batch.ts";
import { batchOf } from "../../support/frames.js";
import { base64 } from "./session.js";

/** Within retention, and the same for both servers. */
const TIME = Date.now() - 3_600_000;
const at = (afterMs, values, options, fields) => batchOf(values, options, { timestamp: TIME + afterMs, ...fields });

function altered(bytes, change) {
  change(bytes);
  bytes.writeUInt32BE(new Batch(bytes).computeChecksum(), 17);
  return bytes;
}

export async function dataScript(session) {
  const [Topic, strict, missing] = ["data", "strict", "missing"].map((stem) => session.name(stem));
  const settings = {
    "cleanup.policy": "compact",
    "max.message.bytes": "200",
    "message.timestamp.after.max.ms": "1000",
  };
  const Configs = Object.entries(settings).map(([Name, Value]) => ({ Name, Value }));
  const topics = [
    { Topic, NumPartitions: 3 },
    { Topic: strict, NumPartitions: 1, Configs },
  ];
  await session.send(
    "CreateTopics",
    { Topics: topics.map((one) => ({ ...one, ReplicationFactor: 1 })), TimeoutMillis: 10_000 },
    5,
  );
  await session.settle();
  const inPartition = (fields, name = Topic) => [{ Topic: name, Partitions: [{ Partition: 0, ...fields }] }];

  const produce = (label, bytes, { Partition = 0, name, Acks = -1 } = {}) =>
    session.ask(label, "Produce", {
      Acks,
      TimeoutMillis: 10_000,
      Topics: inPartition({ Partition, Records: base64(bytes) }, name),
    });
  await produce("three records", at(0, ["a", "b", "c"]));
  await produce(
    "acks=1 and a leader epoch",
    altered(at(200, ["d"]), (bytes) => bytes.writeInt32BE(9, 12)),
    { Acks: 1 },
  );
  await produce(
    "no max timestamp",
    altered(at(100, ["e"]), (bytes) => bytes.writeBigInt64BE(-1n, 35)),
  );
  await produce(
    "null and empty",
    at(150, [""], {}, { key: Buffer.alloc(0), value: null, headers: [{ key: Buffer.alloc(0), value: null }] }),
  );
  for (const codec of CODEC_NAMES)
    await produce(codec, at(0, ["x".repeat(100)], { codec: await loadCodec(codec) }), { Partition: 1 });
  await produce("acks=2", at(0, ["v"]), { Acks: 2 });
  await produce("no such topic", at(0, ["v"]), { name: missing });
  await produce("no such partition", at(0, ["v"]), { Partition: 3 });
  await produce("a negative partition", at(0, ["v"]), { Partition: -1 });
  await produce("a wrong checksum", at(0, ["v"]).fill(0, 17, 21));
  await produce("two batches", Buffer.concat([at(0, ["v"]), at(0, ["v"])]));
  await produce("no batch", Buffer.alloc(0));
  await produce("a batch that is cut short", at(0, ["value"]).subarray(0, 65));
  await produce(
    "a wrong count",
    altered(at(0, ["v"]), (bytes) => bytes.writeInt32BE(2, 57)),
  );
  await produce(
    "a control batch",
    altered(at(0, ["v"]), (bytes) => bytes.writeInt16BE(0x20, 21)),
  );
  const key = Buffer.from("k");
  await produce("too large", at(0, ["x".repeat(200)], {}, { key }), { name: strict });
  await produce("no key in a compacted topic", at(0, ["v"]), { name: strict });
  const keyed = (keys) =>
    encodeBatch(keys.map((one, offset) => ({ offset, timestamp: TIME, key: one, value: key, headers: [] })));
  await produce("some records without a key", keyed([key, null, key, null]).bytes, { name: strict });
  await produce("from the future", at(10 * 3_600_000, ["v"], {}, { key }), { name: strict });

  const { ProducerID: id } = await session.ask("a new producer", "InitProducerId", { TransactionTimeoutMillis: 1000 });
  const numbered = (label, sequence, epoch = 1) =>
    produce(label, at(0, ["p", "q"], { producer: { id, epoch, sequence } }), { Partition: 2 });
  await numbered("sequence 0", 0);
  await numbered("sequence 2", 2);
  await numbered("sequence 0 again", 0);
  await numbered("a gap in the sequence", 9);
  await numbered("an overlap in the sequence", 3);
  await numbered("an older epoch", 4, 0);
  await numbered("a newer epoch, not from 0", 4, 2);
  await numbered("a newer epoch", 0, 2);

  const fetch = (
    label,
    FetchOffset,
    { name, PartitionMaxBytes = 1 << 20, Partition = 0, CurrentLeaderEpoch = -1, ...rest } = {},
  ) =>
    session.ask(label, "Fetch", {
      MaxBytes: 1 << 20,
      SessionEpoch: -1,
      ...rest,
      Topics: inPartition({ Partition, FetchOffset, PartitionMaxBytes, CurrentLeaderEpoch }, name),
    });
  await fetch("everything", 0);
  await fetch("the codecs", 0, { Partition: 1 });
  await fetch("from within a batch", 1);
  await fetch("read committed", 3, { IsolationLevel: 1 });
  await fetch("a first batch above the limit", 0, { PartitionMaxBytes: 10 });
  await fetch("at the end, with a wait", 6, { MaxWaitMillis: 20, MinBytes: 1 });
  await fetch("beyond the end", 7);
  await fetch("a negative offset", -1);
  await fetch("no such topic", 0, { name: missing });
  await fetch("no such partition", 0, { Partition: 3 });
  await fetch("asking for a session", 6, { SessionEpoch: 0 });
  await fetch("an unknown session", 6, { SessionID: 12_345, SessionEpoch: 3 });
  await fetch("an unknown leader epoch", 6, { CurrentLeaderEpoch: 99 });
  await session.ask("nothing", "Fetch", { SessionEpoch: -1 });

  const list = (label, Timestamp, name) =>
    session.ask(label, "ListOffsets", { Topics: inPartition({ Timestamp }, name) });
  const times = {
    latest: -1,
    earliest: -2,
    newest: -3,
    "earliest local": -4,
    "latest tiered": -5,
    "earliest to be tiered": -6,
    "an unknown kind": -7,
    "time 0": 0,
    between: TIME + 50,
    exact: TIME + 200,
    "after all": TIME + 201,
  };
  for (const [label, time] of Object.entries(times)) await list(label, time);
  await list("by time in an empty partition", 0, strict);
  await list("no such topic", -1, missing);
  await session.ask("epoch 0", "OffsetForLeaderEpoch", { Topics: inPartition({ LeaderEpoch: 0 }) });
  await session.ask("no such topic", "OffsetForLeaderEpoch", { Topics: inPartition({ LeaderEpoch: 0 }, missing) });

  const { Dirs } = await session.ask("two partitions", "DescribeLogDirs", {
    Topics: [
      { Topic, Partitions: [0, 2, 9] },
      { Topic: missing, Partitions: [0] },
    ],
  });
  for (const one of Dirs)
    Object.assign(one, { TotalBytes: Math.sign(one.TotalBytes), UsableBytes: Math.sign(one.UsableBytes) });

  const cut = (label, Offset, name) =>
    session.ask(label, "DeleteRecords", { Topics: inPartition({ Offset }, name), TimeoutMillis: 10_000 });
  await cut("within a batch", 2);
  await cut("backwards", 1);
  await cut("beyond the end", 7);
  await cut("a negative offset", -5);
  await cut("no such topic", 0, missing);
  await cut("a compacted topic", 0, strict);
  await fetch("before the start", 1);
  await fetch("at the start", 2);
  await list("earliest after a cut", -2);
  await list("by time after a cut", 0);
  await cut("everything", -1);

  await session.send("DeleteTopics", { TopicNames: [Topic], TimeoutMillis: 10_000 }, 4);
  await session.send("CreateTopics", { Topics: [{ ...topics[0], ReplicationFactor: 1 }], TimeoutMillis: 10_000 }, 5);
  await session.settle();
  await numbered("the next sequence, in a topic made anew", 2, 2);
}
