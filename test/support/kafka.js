import { once } from "node:events";
import { connect } from "node:net";
import kafkajs from "kafkajs";
import { onTestFinished } from "vitest";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { createApp } from "../../src/http/app.ts";
import { listenForKafka } from "../../src/kafka/server.ts";
import { apiOver } from "./api.js";
import { skipInitialDelay } from "./classic.js";
import { World } from "./world.js";

/** A server for Kafka and HTTP over memory stores, and kafkajs clients of it. All of them stop when the test ends. */
export async function newBroker({ world = new World(systemRuntime), processOptions, ...options } = {}) {
  const process = world.process(processOptions);
  await skipInitialDelay(world);
  const server = await listenForKafka(process, { host: "127.0.0.1", port: 0, ...options });
  const clients = [];
  onTestFinished(() => Promise.all(clients.map((client) => client.disconnect())).finally(server.close));
  const open = async (kind, settings, shared) => {
    const brokers = [`127.0.0.1:${server.port}`];
    const client = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.NOTHING, ...shared })[kind](settings);
    clients.push(client);
    await client.connect();
    return client;
  };

  /** A running member of a group. `messages` gets what it is given, and `assigned` its partitions. */
  async function member(groupId, topic, settings, shared) {
    const defaults = { groupId, maxWaitTimeInMs: 100, heartbeatInterval: 100 };
    const consumer = await open("consumer", { ...defaults, ...settings }, shared);
    const seen = { consumer, messages: [], values: [], joins: 0 };
    consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
      seen.assigned = payload.memberAssignment[topic] ?? [];
      seen.joins++;
    });
    consumer.on(consumer.events.CRASH, ({ payload }) => (seen.error = payload.error));
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({
      eachMessage: async ({ partition, message }) => {
        seen.messages.push({ partition, ...message });
        seen.values.push(message.value?.toString());
      },
    });
    return seen;
  }

  return {
    world,
    process,
    server,
    http: apiOver(createApp(process).request),
    admin: (shared) => open("admin", undefined, shared),
    producer: (settings, shared) =>
      open("producer", { createPartitioner: kafkajs.Partitioners.DefaultPartitioner, ...settings }, shared),
    member,
  };
}

/** A connection for frames that no client would send. `next` gives an answer's frame, or undefined once it is closed. */
export async function openWire(port) {
  const socket = connect(port, "127.0.0.1").on("error", () => undefined);
  onTestFinished(() => socket.destroy());
  await once(socket, "connect");
  const chunks = socket[Symbol.asyncIterator]();
  let held = Buffer.alloc(0);
  async function next() {
    while (held.length < 4 || held.length < 4 + held.readInt32BE(0)) {
      const { value } = await chunks.next().catch(() => ({}));
      if (!value) return undefined;
      held = Buffer.concat([held, value]);
    }
    const frame = held.subarray(4, 4 + held.readInt32BE(0));
    held = held.subarray(4 + frame.length);
    return frame;
  }
  return { socket, next, send: (...frames) => socket.write(Buffer.concat(frames)) };
}
