// Drives @platformatic/kafka, which knows only recent versions of each API. See clients.js for the arguments.
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";
import { tool } from "./processes.js";

const library = createRequire(`${tool("platformatic")}/`)("@platformatic/kafka");
const [action, broker, topic, groupId, count] = process.argv.slice(2);
const common = { clientId: "platformatic", bootstrapBrokers: [broker] };

if (action === "produce") {
  const producer = new library.Producer({ ...common, serializers: library.stringSerializers });
  const lines = (await text(process.stdin)).split("\n").filter(Boolean);
  const messages = lines
    .map((line) => line.split("\t"))
    .map(([key, value]) => ({ topic, key, value, headers: { from: "platformatic" } }));
  await producer.send({ messages });
  await producer.close();
} else {
  const consumer = new library.Consumer({
    ...common,
    groupId,
    deserializers: library.stringDeserializers,
    maxWaitTime: 200,
  });
  const stream = await consumer.consume({
    topics: [topic],
    mode: "committed",
    fallbackMode: "earliest",
    autocommit: false,
  });
  let left = Number(count);
  for await (const message of stream) {
    console.log(`${message.key}\t${message.value}\tfrom=${message.headers.get("from")}`);
    await message.commit();
    if (--left === 0) break;
  }
  await consumer.close(true);
}
