import { Connection } from "../../src/amqp/connection.ts";
import { decodeFrame, encodeFrame, FRAME_TYPE, isProtocolHeader, PROTOCOL_HEADER } from "../../src/amqp/frames.ts";
import { readSections } from "../../src/amqp/sections.ts";
import { amqpServicesOf } from "../../src/amqp/server.ts";
import { binary, boolean, composite, NULL, string, symbol, ubyte, uint } from "../../src/amqp/types.ts";
import { ValueWriter } from "../../src/amqp/write-values.ts";
import { freezable, pipes, Received } from "./pipes.js";

/** A value without its types. A described list is an array that begins with its descriptor's name. */
export function plain({ descriptor, value }) {
  const own = Array.isArray(value) ? value.map(plain) : value;
  return descriptor ? [descriptor, ...(Array.isArray(own) ? own : [own])] : own;
}

export const encoded = (...values) => values.reduce((writer, value) => writer.write(value), new ValueWriter()).bytes;
export const data = (text) => ({ descriptor: "data", ...binary(Buffer.from(text)) });
export const frame = (name, fields, payload = Buffer.alloc(0), channel = 0) =>
  Buffer.concat([encodeFrame(channel, composite(name, fields), payload.length), payload]);
export const saslPlain = (password) =>
  encodeFrame(
    0,
    composite("sasl-init", [symbol("PLAIN"), binary(Buffer.from(`\0any\0${password}`))]),
    0,
    FRAME_TYPE.sasl,
  );

/**
 * A client with one session, which sends just what it is told to. It uses the server's own encoding, which the tests with
 * rhea and the other clients check.
 */
export class TestClient extends Received {
  heartbeats = 0;
  transfersSeen = 0;
  window = 1000;
  #sent = 0;
  #handles = 0;
  #counts = new Map();

  constructor(runtime, stream) {
    super(runtime, stream);
    this.stream = stream;
    let held = Buffer.alloc(0);
    stream.on("data", (chunk) => {
      held = Buffer.concat([held, chunk]);
      for (
        let size;
        held.length >= 8 && held.length >= (size = isProtocolHeader(held) ? 8 : held.readUInt32BE(0));
        held = held.subarray(size)
      )
        this.#onFrame(held.subarray(0, size));
    });
  }

  #onFrame(bytes) {
    if (isProtocolHeader(bytes)) return this.add({ name: "header", id: bytes[4] });
    const { body, payload } = decodeFrame(bytes);
    if (!body) return void this.heartbeats++;
    const fields = body.items.map(plain);
    if (body.descriptor === "transfer") this.transfersSeen++;
    if (body.descriptor === "transfer" && !fields[5])
      this.#counts.set(fields[0], (this.#counts.get(fields[0]) ?? 0) + 1);
    if (body.descriptor === "flow" && fields[8]) this.#counts.set(fields[4], fields[5]);
    this.add({ name: body.descriptor, fields, payload, size: bytes.length });
  }

  write(...frames) {
    if (this.stream.writable) this.stream.write(Buffer.concat(frames));
  }

  /** `last` is then the last frame of the server's answer. */
  async open({ password, maxFrameBytes = 65_536, idleMs = 0, window = 1000 } = {}) {
    this.window = window;
    const sasl = password === undefined ? [] : [PROTOCOL_HEADER.sasl, saslPlain(password)];
    const open = frame("open", [string("test"), NULL, uint(maxFrameBytes), NULL, uint(idleMs)]);
    this.write(...sasl, PROTOCOL_HEADER.amqp, open, frame("begin", [NULL, uint(0), uint(window), uint(1000)]));
    this.last = (await this.rest(200)).at(-1);
    return this;
  }

  /** Gives the handle, and the error if the link was refused. */
  async attach(role, address, { modes = [], terminus, extra = [] } = {}) {
    const handle = this.#handles++;
    const own = terminus ?? composite(role === "sender" ? "target" : "source", [string(address)]);
    const termini = role === "sender" ? [composite("source"), own] : [own, composite("target")];
    const [send = 2, receive = 0] = modes;
    this.write(
      frame("attach", [
        string(`link ${handle}`),
        uint(handle),
        boolean(role !== "sender"),
        ubyte(send),
        ubyte(receive),
        ...termini,
        NULL,
        NULL,
        uint(0),
        ...extra,
      ]),
    );
    const answers = await this.rest(200);
    return { handle, error: answers.find(({ name }) => name === "detach")?.fields[2]?.slice(1) };
  }

  /** Each message is text, or its encoded sections. */
  send({ handle }, messages, { isSettled = false } = {}) {
    const transferOf = (message) =>
      frame(
        "transfer",
        [uint(handle), uint(this.#sent++), binary(Buffer.of(1)), uint(0), boolean(isSettled)],
        Buffer.isBuffer(message) ? message : encoded(data(message)),
      );
    this.write(...messages.map(transferOf));
  }

  /** One for each delivery that is answered before there is a pause. */
  async outcomes(pauseMs) {
    const dispositions = (await this.rest(pauseMs)).filter(({ name }) => name === "disposition");
    return dispositions.flatMap(({ fields: [, first, last, , outcome] }) =>
      Array((last ?? first) - first + 1).fill(outcome),
    );
  }

  flow({ handle }, credit, { drain = false } = {}) {
    const ofSession = [uint(this.transfersSeen), uint(this.window), uint(this.#sent), uint(1000)];
    this.write(
      frame("flow", [
        ...ofSession,
        uint(handle),
        uint(this.#counts.get(handle) ?? 0),
        uint(credit),
        NULL,
        boolean(drain),
      ]),
    );
  }

  /** Those that come before there is a pause. */
  async messages(pauseMs) {
    return (await this.rest(pauseMs)).filter(({ name }) => name === "transfer").map(messageOf);
  }

  settle({ id }, outcome, fields = [], isSettled = true) {
    this.write(
      frame("disposition", [boolean(true), uint(id), NULL, boolean(isSettled), outcome && composite(outcome, fields)]),
    );
  }
}

function messageOf({ fields, payload }) {
  const { byName, body } = readSections(payload);
  const [, , priority, ttlMs, , deliveryCount] = plain(byName.header.item);
  return { id: fields[1], isSettled: fields[4], text: `${body[0].item.value}`, priority, ttlMs, deliveryCount };
}

/** An AMQP server with no sockets, and a queue `jobs` on a topic `jobs`. */
export async function amqpServer(world, { queue, topic, idleMs, maxMessageBytes = 1 << 21, processOptions } = {}) {
  const control = freezable(world, processOptions);
  const { process } = control;
  await process.topics.ensure({ name: "jobs", ...topic });
  await process.queues.declare("jobs", { topic: "jobs", ...queue });
  const services = amqpServicesOf(process, { keyless: "anybody", maxMessageBytes, idleMs });
  const open = new Set();
  const server = {
    ...control,
    services,
    /** A client that has sent nothing. */
    accept() {
      const pipe = pipes(control.whenRunning);
      open.add(pipe);
      services.connections.add(new Connection(pipe.server, "192.0.2.1", services));
      return Object.assign(new TestClient(world.runtime, pipe.client), { cut: pipe.cut });
    },
    connect: (options) => server.accept().open(options),
    /** A client with one link. */
    async link(role, options = {}) {
      const client = await server.connect(options);
      return [client, await client.attach(role, "jobs", options)];
    },
    counts: async () => (await world.process().queues.describe("jobs")).counts,
    kill() {
      control.arm();
      control.freeze();
      for (const pipe of open) pipe.cut();
    },
  };
  return server;
}
