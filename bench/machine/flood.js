// A Kafka client that costs almost nothing to run, since it sends the same frames again and again.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { upTo } from "../../src/base/collections.ts";
import { ByteBudget } from "../../src/base/byte-budget.ts";
import { framesOf } from "../../src/kafka/frames.ts";
import { batchOf, int16, int32, NULL_TEXT, request, sized, text } from "../../test/support/frames.js";

const ANSWER_BYTES_PER_PARTITION = 22;

/** A request with one batch of 1 KB records for each of these partitions. */
export function floodFrame(topic, partitions, recordsPerBatch) {
  const batch = sized(batchOf(upTo(recordsPerBatch).map(() => randomBytes(1000))));
  const parts = partitions.flatMap((partition) => [int32(partition), batch]);
  return request(
    0,
    3,
    1,
    NULL_TEXT,
    int16(-1),
    int32(30_000),
    int32(1),
    text(topic),
    int32(partitions.length),
    ...parts,
  );
}

/** `send` resolves once the request has been stored. */
export async function openFlood(broker) {
  const socket = connect({ port: Number(broker.split(":")[1]), host: "127.0.0.1", noDelay: true });
  await once(socket, "connect");
  const answers = framesOf(
    socket.map((bytes) => ({ bytes })),
    () => Infinity,
    new ByteBudget(Infinity),
  );
  async function send(frame) {
    socket.write(frame);
    const value = (await answers.next()).value.bytes;
    for (let at = 14 + value.readInt16BE(8); at < value.length - 4; at += ANSWER_BYTES_PER_PARTITION)
      assert.equal(value.readInt16BE(at + 4), 0);
  }
  return { send, close: () => socket.destroy() };
}

/** Sends `count` requests, going round the frames, with this many under way on each connection. */
export async function flood(broker, frames, count, { connections = 1, depth = 5 } = {}) {
  const opened = [];
  while (opened.length < connections) opened.push(await openFlood(broker));
  let sent = 0;
  async function keepSending({ send }) {
    while (sent < count) await send(frames[sent++ % frames.length]);
  }
  await Promise.all(opened.flatMap((connection) => upTo(depth).map(() => keepSending(connection))));
  for (const { close } of opened) close();
}
