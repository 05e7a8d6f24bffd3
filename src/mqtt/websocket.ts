import { createServer, type IncomingMessage, STATUS_CODES } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { createWebSocketStream, type WebSocket, WebSocketServer } from "ws";
import { KIB } from "../base/sizes.ts";
import type { Connections } from "../sockets/connections.ts";

const WEBSOCKET_PATH = "/mqtt";
/** The headers of a message's later frames are never subtracted, and must not make an idle connection count. */
const UNCOUNTED_BYTES = KIB;

/** Carries MQTT in a WebSocket's binary messages. A packet may span several, and one may hold several packets. */
export class WebSockets {
  private readonly server: WebSocketServer;
  /** Reads the requests that come to MQTT's own port. It listens on none itself. */
  private readonly http = createServer((_, response) =>
    response
      .writeHead(426, { connection: "close" })
      .end(`This port speaks MQTT, and MQTT over WebSocket at ${WEBSOCKET_PATH}.\n`),
  );

  constructor(
    maxPacketBytes: number,
    /** Resolves once the server takes connections. */
    private readonly connections: Promise<Connections>,
    /** Why a web page's request is refused, if it is. */
    private readonly refusalOf: (request: IncomingMessage) => Promise<string | undefined>,
    private readonly onStream: (stream: Duplex, address: string) => void,
  ) {
    this.server = new WebSocketServer({
      noServer: true,
      path: WEBSOCKET_PATH,
      clientTracking: false,
      // Some clients put several packets in one message.
      maxPayload: maxPacketBytes + 64 * KIB,
      handleProtocols: (offered) => offered.has("mqtt") && "mqtt",
    });
    this.http.on("upgrade", (request, socket, head) => this.upgrade(request, socket, head));
  }

  /** For a connection to MQTT's own port that has begun with an HTTP request. */
  readRequest(socket: Socket): void {
    this.http.emit("connection", socket);
  }

  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    const refuse = (status: number, detail: string): void => {
      const headers = `Connection: close\r\nContent-Type: text/plain\r\nContent-Length: ${Buffer.byteLength(detail)}`;
      socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${detail}`, () => socket.destroy());
    };
    socket.on("error", () => socket.destroy());
    Promise.all([this.refusalOf(request), this.connections]).then(
      ([refusal, connections]) =>
        refusal === undefined ? this.accept(request, socket, head, connections) : refuse(403, refusal),
      () => refuse(503, "The server cannot read its keys. Try again."),
    );
  }

  private accept(request: IncomingMessage, socket: Duplex, head: Buffer, connections: Connections): void {
    this.server.handleUpgrade(request, socket, head, (webSocket) => {
      request.socket.setTimeout(0);
      countIncomplete(webSocket, socket, connections);
      webSocket.on("message", (_, isBinary) => {
        if (!isBinary) stream.destroy();
      });
      const stream = createWebSocketStream(webSocket);
      this.onStream(stream, request.socket.remoteAddress ?? "");
    });
  }
}

/** `ws` keeps a message to itself until it is whole, so what has come of it is counted from the socket. */
function countIncomplete(webSocket: WebSocket, socket: Duplex, connections: Connections): void {
  const holder = {
    evict(reason: string): void {
      connections.warn(`Closed an MQTT WebSocket: ${reason}`);
      webSocket.terminate();
    },
  };
  let [heldBytes, lastChunkBytes] = [0, 0];
  function hold(sizeBytes: number): void {
    heldBytes = Math.max(0, sizeBytes);
    connections.budget.setIncomplete(holder, heldBytes > UNCOUNTED_BYTES ? heldBytes : 0);
  }
  const lessFrame = ({ length }: Buffer): number => heldBytes - length - (length < 126 ? 6 : length < 65_536 ? 8 : 14);
  socket.prependListener("data", ({ length }: Buffer) => hold(heldBytes + (lastChunkBytes = length)));
  // Only the rest of the last chunk can belong to the next message.
  webSocket.on("message", (message: Buffer) => hold(Math.min(lessFrame(message), lastChunkBytes)));
  for (const control of ["ping", "pong"]) webSocket.on(control, (payload: Buffer) => hold(lessFrame(payload)));
  webSocket.on("close", () => hold(0));
}
