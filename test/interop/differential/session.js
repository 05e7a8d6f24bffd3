import { once } from "node:events";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { APIS } from "../../../src/kafka/apis/index.ts";
import { until } from "../../support/wait.js";
import { start, tool } from "../processes.js";

/** Apache Kafka gives these while a change is on its way from the controller, and clients try again. */
const PASSING_ERRORS = /"ErrorCode":(?:5|6|14|15|16|51)\b/;

/** The first version in which each API names topics by id. */
const IDS_FROM = {
  Produce: 13,
  Fetch: 13,
  OffsetCommit: 10,
  OffsetFetch: 10,
  ConsumerGroupHeartbeat: 0,
  ShareFetch: 1,
  ShareAcknowledge: 1,
};
export const UNKNOWN_ID = Array(16).fill(7);

/** franz-go's kmsg, in a process of its own. */
export function startCodec() {
  const { child } = start([tool("go/clients"), "codec"], { timeoutMs: 900_000 });
  const waiting = [];
  createInterface(child.stdout).on("line", (line) => waiting.shift()(JSON.parse(line)));
  return async (order) => {
    child.stdin.write(`${JSON.stringify(order)}\n`);
    const { error, result } = await new Promise((resolve) => waiting.push(resolve));
    if (error) throw new Error(`${error}, for ${JSON.stringify(order).slice(0, 300)}`);
    return result;
  };
}

/**
 * Sends requests through the codec, each on a connection of its own, and notes the answers. A request names its topics,
 * and they are sent as ids in the versions that want those.
 */
export class Session {
  /** By label: the API, its version and the answer. */
  answers = new Map();

  ids = new Map();

  /** With a key, each connection logs in first. */
  constructor(codec, broker, versionOf, suffix, key) {
    Object.assign(this, { codec, broker, versionOf, suffix, key });
  }

  async idOf(Topic) {
    if (!this.ids.has(Topic)) {
      const [found] = (await this.send("Metadata", { Topics: [{ Topic }] }, 12)).Topics;
      this.ids.set(Topic, found.ErrorCode === 0 ? found.TopicID : UNKNOWN_ID);
    }
    return this.ids.get(Topic);
  }

  async withIds(value) {
    if (typeof value !== "object" || value === null) return value;
    const entries = [];
    for (const [name, inner] of Object.entries(value))
      entries.push(name === "Topic" ? ["TopicID", await this.idOf(inner)] : [name, await this.withIds(inner)]);
    return Array.isArray(value) ? entries.map(([, inner]) => inner) : Object.fromEntries(entries);
  }

  async createTopic(Topic, NumPartitions) {
    await this.send(
      "CreateTopics",
      { Topics: [{ Topic, NumPartitions, ReplicationFactor: 1 }], TimeoutMillis: 10_000 },
      5,
    );
    await this.settle();
  }

  name(stem) {
    return `${stem}-${this.suffix}`;
  }

  async ask(label, api, request) {
    const body = await until(
      label,
      async () => {
        const answer = await this.send(api, request);
        return !PASSING_ERRORS.test(JSON.stringify(answer)) && answer;
      },
      20_000,
    );
    if (this.answers.has(`${api}: ${label}`)) throw new Error(`Two steps are called ${api}: ${label}`);
    this.answers.set(`${api}: ${label}`, { api, version: this.versionOf(api), body });
    return body;
  }

  async send(api, named, Version = this.versionOf(api)) {
    if (/^(?:Create|Delete)Topics$/.test(api)) this.ids.clear();
    const current = api === "OffsetFetch" && Version >= 8 ? { ...named, Topics: null } : named;
    const Request = Version >= IDS_FROM[api] ? await this.withIds(current) : current;
    return this.exchange(this.socket ?? (await this.connect()), api, Request, Version);
  }

  async connect() {
    const socket = connect(Number(this.broker.split(":")[1]), "127.0.0.1").setNoDelay(true);
    await once(socket, "connect");
    if (this.key) {
      await this.exchange(socket, "SaslHandshake", { Mechanism: "PLAIN" }, 1, true);
      await this.exchange(socket, "SaslAuthenticate", { SASLAuthBytes: base64(`\0user\0${this.key}`) }, 1, true);
    }
    return socket;
  }

  async exchange(socket, api, Request, Version, keepsOpen = socket === this.socket) {
    const Key = APIS.find(({ name }) => name === api).key;
    socket.write(Buffer.from(await this.codec({ Key, Version, CorrelationID: 1, Request }), "base64"));
    let frame = Buffer.alloc(0);
    for await (const chunk of socket.iterator({ destroyOnReturn: !keepsOpen })) {
      frame = Buffer.concat([frame, chunk]);
      if (frame.length < 4 || frame.length < 4 + frame.readInt32BE(0)) continue;
      const { body, isExact } = await this.codec({ Key, Version, Response: frame.subarray(4).toString("base64") });
      return isExact ? body : { ...body, IsInexact: true };
    }
    return { IsClosed: true };
  }

  /** The requests of `work` share a connection. */
  async onOneConnection(work) {
    this.socket = await this.connect();
    await work().finally(() => this.socket.destroy());
    this.socket = undefined;
  }

  /** Waits until the broker knows all that its controller does, by waiting for one more change to reach it. */
  async settle() {
    const Topic = `marker-${crypto.randomUUID()}`;
    await this.send(
      "CreateTopics",
      { Topics: [{ Topic, NumPartitions: 1, ReplicationFactor: 1 }], TimeoutMillis: 10_000 },
      5,
    );
    await until(
      "the marker",
      async () => (await this.send("Metadata", { Topics: [{ Topic }] }, 9)).Topics[0].ErrorCode === 0,
    );
    await delay(100);
    await this.send("DeleteTopics", { TopicNames: [Topic], TimeoutMillis: 10_000 }, 4);
  }
}

export const base64 = (bytes) => Buffer.from(bytes).toString("base64");
