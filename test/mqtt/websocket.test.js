import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { WebSockets } from "../../src/mqtt/websocket.ts";
import { InputBudget } from "../../src/sockets/input-budget.ts";
import { until } from "../support/wait.js";

test("WebSocket messages that have partly arrived count against the budget for input, and whole ones do not", async () => {
  const [warnings, streams] = [[], []];
  const connections = { budget: new InputBudget({ incompleteBytes: 500_000 }), warn: (text) => warnings.push(text) };
  let receivedBytes = 0;
  const read = (stream) =>
    streams.push(stream.on("data", ({ length }) => (receivedBytes += length)).on("error", () => undefined));
  const webSockets = new WebSockets(2_000_000, Promise.resolve(connections), async () => undefined, read);
  const server = createServer((socket) => webSockets.readRequest(socket)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const clients = [0, 1, 2].map(() => new WebSocket(`ws://127.0.0.1:${server.address().port}/mqtt`, "mqtt"));
  onTestFinished(() => [server.close(), clients.forEach((client) => client.terminate())]);
  await Promise.all(clients.map((client) => once(client, "open")));

  const [whole, first, second] = clients;
  for (const size of [400_000, 400_000, ...Array(2000).fill(200)]) whole.send(Buffer.alloc(size));
  await until("the whole messages", () => receivedBytes === 1_200_000);
  await new Promise((resolve) => first.send(Buffer.alloc(300_000), { fin: false }, resolve));
  second.send(Buffer.alloc(300_000), { fin: false });
  await until("one to be closed", () => clients.some(({ readyState }) => readyState === WebSocket.CLOSED));
  expect([whole.readyState, warnings]).toEqual([WebSocket.OPEN, [expect.stringMatching(/limit of 500000 bytes/)]]);
});
