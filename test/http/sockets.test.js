import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { MIB } from "../../src/base/sizes.ts";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { listen } from "../../src/http/server.ts";
import { apiAt } from "../support/api.js";
import { World } from "../support/world.js";

async function serve(maxBufferedBytes) {
  const process = new World(systemRuntime).process({ autoCreateTopics: true });
  const server = await listen(process, { host: "127.0.0.1", port: 0, maxBufferedBytes });
  const sockets = [];
  onTestFinished(() => (sockets.forEach((socket) => socket.destroy()), server.close()));
  async function open(requestLine, headers = "") {
    const socket = connect(new URL(server.url).port, "127.0.0.1");
    sockets.push(socket);
    await once(socket, "connect");
    socket.write(`${requestLine} HTTP/1.1\r\nHost: localhost\r\n${headers}\r\n`);
    return socket;
  }
  return { api: apiAt(server.url), open };
}

test("uploads that stall do not use up the room for others", async () => {
  const { api, open } = await serve(4 * MIB);
  const upload = () => open("POST /v1/topics/t/records", `Content-Length: ${2 * MIB}\r\nExpect: 100-continue\r\n`);
  for (const socket of await Promise.all(upTo(4).map(upload))) await once(socket, "data");
  expect((await api.produce("t", [{ value: "v" }])).status).toBe(200);
});

test("a slow client that sends too much gets its refusal, and can go on using the connection", async () => {
  const { open } = await serve();
  const socket = await open("POST /v1/topics/t/records", "Transfer-Encoding: chunked\r\n");
  for (const chunk of upTo(20)) {
    socket.write(`100000\r\n${" ".repeat(MIB)}\r\n`);
    if (chunk > 16) await delay(400);
  }
  socket.write("0\r\n\r\nGET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
  expect((await socket.toArray()).join("")).toMatch(/^HTTP\/1.1 413[^]*"too_large"[^]*HTTP\/1.1 200/);
});
