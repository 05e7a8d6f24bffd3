import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { BucketlogError } from "../base/errors.ts";
import { listenOn } from "./listening.ts";
import { problemResponse, toProblem } from "./problems.ts";
import { getRequestListener } from "@hono/node-server";

const MAX_CONNECTIONS = 100;
/** Nobody's key can be checked yet, and the cause names the bucket or the table. */
const NOT_READY = new BucketlogError(
  "storage_unavailable",
  "This server is starting, and is waiting for storage to answer. Its log has the cause.",
);

export interface StartingServer {
  url: string;
  port: number;
  close(): Promise<void>;
}

/** Holds the HTTP port of a server that cannot open its stores yet. It is alive, and refuses every other request. */
export async function listenWhileStarting(host: string, port: number): Promise<StartingServer> {
  const problem = toProblem(NOT_READY, { warn: () => undefined, count: () => undefined });
  const handle = getRequestListener(({ url }) =>
    new URL(url).pathname === "/health" ? Response.json({ status: "ok" }) : problemResponse(problem),
  );
  const server = createServer((request, response) => {
    // So that no client is left with a connection that the real server does not have.
    response.setHeader("connection", "close");
    void handle(request, response);
  });
  server.maxConnections = MAX_CONNECTIONS;
  const url = await listenOn(server, host, port, "--port");
  return {
    url,
    port: (server.address() as AddressInfo).port,
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
