import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { afterEach, expect, inject, onTestFinished, test } from "vitest";
import { apiAt } from "../support/api.js";
import { newAwsStorage } from "../support/aws-services.js";
import { int32, NULL_TEXT, request, text } from "../support/frames.js";
import { openWire } from "../support/kafka.js";
import { startServer, stopAll } from "../support/program.js";

afterEach(stopAll);

/** In version 2, for partition 0 of t, from a consumer that is not a member. */
function commitRequest(group, offset) {
  const [generation, member, retention] = [int32(-1), text(""), Buffer.alloc(8, 0xff)];
  const partition = [int32(0), int32(0), int32(offset), NULL_TEXT];
  return request(8, 2, 1, text(group), generation, member, retention, int32(1), text("t"), int32(1), ...partition);
}

test("commits that waited in the sockets of a stopped server do not undo later ones made elsewhere", async () => {
  const flags = [...newAwsStorage(inject("services")).flags, "--create-storage"];
  const servers = [await startServer(flags), await startServer(flags)];
  const [stopped, other] = servers;
  const api = apiAt(other.url);
  await api.post("/v1/topics", { name: "t" });
  await api.produce("t", Array(3).fill({ value: "v" }));
  const wires = await Promise.all(servers.map(({ broker }) => openWire(Number(broker.split(":")[1]))));
  const bodyOf = (offset) => JSON.stringify({ offsets: [{ topic: "t", partition: 0, offset }] });

  stopped.child.kill("SIGSTOP");
  await delay(600);
  wires[0].send(commitRequest("kafka", 1));
  // Connections are accepted one at a time, and each of these gives the server work before it comes to the next.
  const [httpPort, kafkaPort] = [new URL(stopped.url).port, Number(stopped.broker.split(":")[1])];
  const crowd = [];
  for (let count = 0; count < 400; count++) {
    crowd.push(connect(httpPort, "127.0.0.1"), connect(kafkaPort, "127.0.0.1"));
    crowd.at(-2).write("GET /v1/topics/t/partitions/0/records HTTP/1.1\r\nHost: localhost\r\n\r\n");
    crowd.at(-1).write(request(3, 1, 1, int32(-1)));
  }
  onTestFinished(() => crowd.forEach((one) => one.destroy()));
  await Promise.all(
    crowd.map((one) =>
      once(
        one.on("error", () => undefined),
        "connect",
      ),
    ),
  );
  const behindCrowd = await openWire(kafkaPort);
  behindCrowd.send(commitRequest("behind", 1));
  const socket = connect(httpPort, "127.0.0.1");
  socket.write(
    `POST /v1/groups/http/commit HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: ${bodyOf(1).length}\r\n\r\n${bodyOf(1)}`,
  );
  wires[1].send(commitRequest("kafka", 2));
  wires[1].send(commitRequest("behind", 2));
  await Promise.all([wires[1].next().then(() => wires[1].next()), api.post("/v1/groups/http/commit", bodyOf(2))]);
  stopped.child.kill("SIGCONT");
  await Promise.all([wires[0].next(), behindCrowd.next(), socket.toArray()]);

  const committedBy = async (group) => (await api.get(`/v1/groups/${group}`)).body.partitions[0].committed;
  expect(await Promise.all(["kafka", "behind", "http"].map(committedBy))).toEqual([2, 2, 2]);
});
