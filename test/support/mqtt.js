import mqttPacket from "mqtt-packet";
import { Connection } from "../../src/mqtt/connection.ts";
import { mqttServicesOf } from "../../src/mqtt/server.ts";
import { Routes } from "../../src/pubsub/routes.ts";
import { joinCluster } from "../../src/scheduler/join-cluster.ts";
import { freezable, pipes, Received } from "./pipes.js";

/** A client that sends just what it is told to. Its packets are encoded and decoded by mqtt-packet. */
export class TestClient extends Received {
  #nextId = 1;

  constructor(runtime, stream, protocolVersion = 5) {
    super(runtime, stream);
    Object.assign(this, { stream, protocolVersion });
    const parser = mqttPacket.parser({ protocolVersion });
    parser.on("packet", (packet) => this.add(packet));
    stream.on("data", (chunk) => parser.parse(chunk));
  }

  send(...packets) {
    const encode = (packet) => (Buffer.isBuffer(packet) ? packet : mqttPacket.generate(packet, this));
    if (this.stream.writable) this.stream.write(Buffer.concat(packets.map(encode)));
  }

  ask(packet) {
    this.send(packet);
    return this.next();
  }

  /** `expiry` is the session's, in seconds. */
  async connect({ expiry, properties, ...fields } = {}) {
    const { protocolVersion } = this;
    const all = { ...properties, ...(expiry !== undefined && { sessionExpiryInterval: expiry }) };
    const packet = {
      cmd: "connect",
      protocolVersion,
      clientId: "",
      clean: expiry === undefined,
      keepalive: 0,
      ...fields,
    };
    this.connack = await this.ask({ ...packet, ...(fields.password && { username: "any" }), properties: all });
    return this;
  }

  /** Gives the last answer. A QoS 2 message that is accepted is also released. */
  async publish(topic, payload, { qos = 1, ...fields } = {}) {
    const messageId = this.#nextId++;
    this.send({ cmd: "publish", topic, payload, qos, messageId, ...fields });
    const answer = qos === 0 ? undefined : await this.next();
    return answer?.cmd === "pubrec" && !answer.reasonCode ? this.ask({ cmd: "pubrel", messageId }) : answer;
  }

  /** Gives SUBACK's code. */
  async subscribe(topic, { qos = 1, properties, ...options } = {}) {
    this.suback = await this.ask({
      cmd: "subscribe",
      messageId: this.#nextId++,
      subscriptions: [{ topic, qos, ...options }],
      properties,
    });
    return this.suback.granted[0];
  }

  /** Acknowledges all that comes until there is a pause, and gives the messages. */
  async drain(pauseMs = 3000) {
    const messages = [];
    for (let packet; (packet = await this.next(pauseMs));) {
      const { cmd, qos, messageId } = packet;
      if (cmd === "publish") messages.push(packet);
      const answer = cmd === "pubrel" ? "pubcomp" : [undefined, "puback", "pubrec"][qos];
      if (answer) this.send({ cmd: answer, messageId });
    }
    return messages;
  }

  async payloads(pauseMs) {
    return (await this.drain(pauseMs)).map(({ payload }) => payload.toString());
  }

  async disconnect(fields) {
    this.send({ cmd: "disconnect", ...fields });
    await this.rest();
  }
}

/** An MQTT server with no sockets. With `joins`, it is a member of the cluster, with a lease and maintenance. */
export async function mqttServer(
  world,
  { routes, tuning, joins = false, delay, processOptions, maxMessageBytes = 1 << 21 } = {},
) {
  const { runtime } = world;
  const control = freezable(world, processOptions);
  const { process } = control;
  const id = runtime.newId();
  const alone = { id, serverIds: () => [id], sweepsSessions: () => false };
  const member = joins ? await joinCluster(process, { name: id, speaksMqtt: true }) : alone;
  const options = { routes: new Routes(routes), keyless: "anybody", maxMessageBytes, tuning };
  const services = mqttServicesOf(process, member, options, runtime.nowMs);
  const open = new Set();
  const server = {
    ...control,
    services,
    control,
    /** A client that has sent nothing. */
    open(version) {
      const pipe = pipes(async () => (await delay?.(), control.whenRunning()));
      open.add(pipe);
      services.connections.add(new Connection(pipe.server, "192.0.2.1", services, runtime.nowMs()));
      pipe.server.once("close", () => open.delete(pipe));
      return Object.assign(new TestClient(runtime, pipe.client, version), { cut: pipe.cut });
    },
    connect: ({ version, ...fields } = {}) => server.open(version).connect(fields),
    kill() {
      control.arm();
      control.freeze();
      for (const pipe of open) pipe.cut();
    },
  };
  return server;
}

export const headersOf = ({ headers }) => headers.map(({ key, value }) => [key.toString(), value?.toString()]);
