import { once } from "node:events";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { APIS } from "../../../src/kafka/apis/index.ts";
import { until } from "../../support/wait.js";
import { start, tool } from "../processes.js";

/** Apache Kafka gives these while a change is on its way from the controller, and clients try again. */
const PASSING_ERRORS = /"ErrorCode":(?:5|6|14|15|16|51)\b/;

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

/** Sends requests through the codec, each on a connection of its own unless `keep` is set, and notes the answers. */
export class Session {
  /** By label: the API, its version and the answer. */
  answers = new Map();

  constructor(codec, broker, versionOf, suffix) {
    Object.assign(this, { codec, broker, versionOf, suffix });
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

  async send(api, Request, Version = this.versionOf(api)) {
    const Key = APIS.find(({ name }) => name === api).key;
    const socket = this.socket ?? connect(Number(this.broker.split(":")[1]), "127.0.0.1");
    socket.write(Buffer.from(await this.codec({ Key, Version, CorrelationID: 1, Request }), "base64"));
    let frame = Buffer.alloc(0);
    for await (const chunk of socket.iterator({ destroyOnReturn: socket !== this.socket })) {
      frame = Buffer.concat([frame, chunk]);
      if (frame.length < 4 || frame.length < 4 + frame.readInt32BE(0)) continue;
      const { body, isExact } = await this.codec({ Key, Version, Response: frame.subarray(4).toString("base64") });
      return isExact ? body : { ...body, IsInexact: true };
    }
    return { IsClosed: true };
  }

  /** The requests of `work` share a connection. */
  async onOneConnection(work) {
    this.socket = connect(Number(this.broker.split(":")[1]), "127.0.0.1");
    await once(this.socket, "connect");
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
