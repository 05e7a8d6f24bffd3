// What the release tests ask of any server, old or new.
import kafkajs from "kafkajs";
import { expect } from "vitest";
import { apiAt } from "../support/api.js";
import { startWebhook } from "../support/loopback-webhook.js";
import { until } from "../support/wait.js";

export const kafkaAt = ({ broker }) => new kafkajs.Kafka({ brokers: [broker], logLevel: kafkajs.logLevel.NOTHING });

export async function produceOverKafka(server, topic, messages) {
  const producer = kafkaAt(server).producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  await producer.send({ topic, messages }).finally(() => producer.disconnect());
}

/** Reads on from where the group has got to, commits, and gives the values. */
export async function consumeOverKafka(server, topic, groupId, count) {
  const consumer = kafkaAt(server).consumer({ groupId, maxWaitTimeInMs: 100 });
  const values = [];
  await consumer.connect();
  try {
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({ eachMessage: async ({ message }) => void values.push(`${message.value}`) });
    await until(`${count} records for ${groupId}`, () => values.length >= count);
  } finally {
    await consumer.disconnect();
  }
  return values;
}

/** The topic "t", with a group of each protocol and a queue on it, and a note of all that it should hold. */
export class Traffic {
  acknowledged = [];
  #consumed = 0;

  static async begin(server) {
    const api = apiAt(server.url);
    expect((await api.post("/v1/topics", { name: "t", config: { "segment.ms": 200 } })).status).toBe(201);
    expect((await api.call("PUT", "/v1/queues/q", { topic: "t" })).status).toBe(201);
    return new Traffic();
  }

  /** One record rides in its entry, one is too large to, and one comes over Kafka. */
  async produce(server) {
    const next = () => `record ${this.acknowledged.length}`;
    for (const length of [0, 70_000]) {
      const value = next().padEnd(length);
      const { body } = await apiAt(server.url).produce("t", [{ value }]);
      expect(body.results).toEqual([{ partition: 0, offset: this.acknowledged.length }]);
      this.acknowledged.push(value);
    }
    await produceOverKafka(server, "t", [{ value: next() }]);
    this.acknowledged.push(next());
  }

  /** The log is whole, and both groups and the queue get exactly what is new since the last call, on whichever server. */
  async consume(server) {
    const api = apiAt(server.url);
    const valuesOf = (records) => records.map(({ value }) => value);
    const fresh = this.acknowledged.slice(this.#consumed);
    expect(valuesOf(await api.readAll("t"))).toEqual(this.acknowledged);

    const polled = [];
    let cursor;
    await until("the HTTP group's records", async () => {
      const { body } = await api.post("/v1/groups/http/poll", { topics: ["t"], cursor, waitMs: 100 });
      ({ cursor } = body);
      return polled.push(...valuesOf(body.records)) >= fresh.length;
    });
    for (const action of ["commit", "leave"])
      expect((await api.post(`/v1/groups/http/${action}`, { cursor })).status).toBeLessThan(300);

    const { messages } = (await api.post("/v1/queues/q/receive", { maxMessages: 100 })).body;
    expect((await api.post("/v1/queues/q/ack", { receipts: messages.map(({ receipt }) => receipt) })).status).toBe(200);

    const overKafka = await consumeOverKafka(server, "t", "kafka", fresh.length);
    expect({ polled, received: valuesOf(messages), overKafka }).toEqual({
      polled: fresh,
      received: fresh,
      overKafka: fresh,
    });
    this.#consumed = this.acknowledged.length;
  }

  /** The topic gets a table, which must come to hold all that it has had. It needs level 8. */
  async tabulate(server) {
    const api = apiAt(server.url);
    await api.call("PATCH", "/v1/cluster", { config: { "log.retention.check.interval.ms": 1000 } });
    expect((await api.call("PATCH", "/v1/topics/t", { config: { "table.enabled": true } })).status).toBe(200);
    await until("the table", async () => (await api.get("/v1/topics/t")).body.table.rows === this.acknowledged.length);
  }

  /** Subscriptions take over the HTTP group and the queue, and deliver exactly what those have left. It needs level 4. */
  async subscribe(server) {
    const api = apiAt(server.url);
    const fresh = this.acknowledged.slice(this.#consumed);
    expect(fresh).not.toEqual([]);
    for (const [name, source] of Object.entries({ http: { topics: ["t"] }, q: { queue: "q" } })) {
      const { target, values } = await startWebhook();
      const path = `/v1/subscriptions/${name}`;
      expect((await api.call("PUT", path, { ...source, target })).status).toBe(201);
      await until(`subscription ${name} to catch up`, async () => (await api.get(path)).body.lag === 0);
      expect(values).toEqual(fresh);
    }
  }
}
