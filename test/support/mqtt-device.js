import { TestClient } from "./mqtt.js";

/**
 * A client with a persistent session that follows MQTT's rules for resending, whatever becomes of its connections. `open`
 * gives a stream to some server. A server that is silent for `patienceMs` is given up on.
 */
export class Device {
  /** The payloads that the application was handed, and those that the server has acknowledged. */
  delivered = [];
  acknowledged = [];
  problems = [];
  connections = 0;
  /** By packet id, oldest first. */
  #outgoing = new Map();
  #awaitingRelease = new Set();
  #nextId = 1;
  #client;
  #isStopped = false;

  constructor(runtime, open, { clientId, version = 5, filter, qos, patienceMs = 3000, pauseMs = () => 50 }) {
    Object.assign(this, { runtime, open, clientId, version, filter, qos, patienceMs, pauseMs });
    this.ready = new Promise((resolve) => (this.running = this.#run(resolve)));
  }

  get unfinished() {
    return this.#outgoing.size;
  }

  /** It uses few packet ids, so that each is soon used again. */
  publish(topic, payload) {
    while (this.#outgoing.has(this.#nextId)) this.#nextId++;
    const packet = { cmd: "publish", topic, payload, qos: this.qos, messageId: this.#nextId };
    this.#nextId = (this.#nextId % 30) + 1;
    this.#outgoing.set(packet.messageId, packet);
    this.#client?.send(packet);
  }

  stop() {
    this.#isStopped = true;
    this.#client?.stream.destroy();
    return this.running;
  }

  async #run(onReady) {
    let isReady = false;
    while (!this.#isStopped) {
      const client = new TestClient(this.runtime, this.open(), this.version);
      client.send({
        cmd: "connect",
        protocolVersion: this.version,
        clientId: this.clientId,
        clean: false,
        keepalive: 60,
        properties: { sessionExpiryInterval: 0xffffffff },
      });
      const connack = await client.next(this.patienceMs);
      if (connack && !connack.reasonCode && !connack.returnCode && !this.#isStopped) {
        this.connections++;
        if (isReady && !connack.sessionPresent) this.problems.push(`${this.clientId} lost its session`);
        if (this.filter && !isReady)
          client.send({ cmd: "subscribe", messageId: 999, subscriptions: [{ topic: this.filter, qos: this.qos }] });
        else onReady((isReady = true));
        for (const packet of this.#outgoing.values()) client.send({ ...packet, dup: packet.cmd === "publish" });
        await this.#converse((this.#client = client), () => onReady((isReady = true)));
        this.#client = undefined;
      }
      client.stream.destroy();
      await new Promise((resolve) => this.runtime.after(this.pauseMs(), resolve));
    }
  }

  async #converse(client, onSubscribed) {
    for (;;) {
      const packet =
        (await client.next(this.patienceMs)) ?? (client.send({ cmd: "pingreq" }), await client.next(this.patienceMs));
      if (!packet || packet.cmd === "disconnect") return;
      if (packet.cmd === "suback") onSubscribed();
      else this.#handle(packet, (cmd) => client.send({ cmd, messageId: packet.messageId }));
    }
  }

  #handle({ cmd, messageId, qos, payload, reasonCode }, answer) {
    const sent = this.#outgoing.get(messageId);
    if (cmd === "publish") {
      if (qos < 2 || !this.#awaitingRelease.has(messageId)) this.delivered.push(`${payload}`);
      if (qos === 2) this.#awaitingRelease.add(messageId);
      if (qos > 0) answer(qos === 1 ? "puback" : "pubrec");
    } else if (cmd === "pubrel") {
      this.#awaitingRelease.delete(messageId);
      answer("pubcomp");
    } else if (cmd === "puback" || cmd === "pubrec") {
      if (reasonCode || sent?.cmd !== "publish")
        return this.problems.push(`${this.clientId} got ${cmd} ${messageId} with ${reasonCode}`);
      this.acknowledged.push(sent.payload);
      this.#outgoing.delete(messageId);
      if (cmd === "puback") return;
      this.#outgoing.set(messageId, { cmd: "pubrel", messageId });
      answer("pubrel");
    } else if (cmd === "pubcomp") this.#outgoing.delete(messageId);
  }
}

/** Payloads are a publisher's id, a space and a count. Returns what is wrong with those that one reader has seen. */
export function problemsWith(reader, seen, publishers, { isExact, isOrdered = true }) {
  return publishers.flatMap(({ clientId, qos, acknowledged }) => {
    const own = seen.filter((payload) => payload.startsWith(`${clientId} `));
    const firsts = [...new Set(own)];
    const lost = acknowledged.length - firsts.length;
    if (lost !== 0) return [`${reader} lacks ${lost} of the ${acknowledged.length} messages of ${clientId}`];
    if (isExact && qos === 2 && own.length > firsts.length)
      return [`${reader} has ${own.length - firsts.length} duplicates from ${clientId}`];
    return isOrdered && firsts.join() !== acknowledged.join()
      ? [`${reader} has the messages of ${clientId} out of order`]
      : [];
  });
}

/** What is wrong with what each subscriber has been sent, and with what the members of a share have been sent between them. */
export function deliveryProblems({ publishers, subscribers, members }) {
  const shared = members.flatMap(({ delivered }) => delivered);
  return [
    ...subscribers.flatMap(({ clientId, qos, delivered }) =>
      problemsWith(clientId, delivered, publishers, { isExact: qos === 2 }),
    ),
    ...problemsWith("the share", shared, publishers, { isExact: false, isOrdered: false }),
  ];
}
