import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { apiAt } from "../support/api.js";
import { startServer, stopAll } from "../support/program.js";
import { freePort, until } from "../support/wait.js";
import { java, start, stopStarted, succeed } from "./processes.js";

const folders = [];

export function newFolder() {
  folders.push(mkdtempSync(join(tmpdir(), "bucketlog-interop-")));
  return folders.at(-1);
}

export function propertiesFile(settings) {
  const path = join(newFolder(), "settings.properties");
  writeFileSync(
    path,
    Object.entries(settings)
      .map(([name, value]) => `${name}=${value}\n`)
      .join(""),
  );
  return path;
}

/** The paths of a certificate for 127.0.0.1 and of its key. */
export async function newCertificate() {
  const folder = newFolder();
  const [cert, keyFile] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"];
  await succeed([
    ..."openssl req -x509 -newkey rsa:2048 -nodes".split(" "),
    ...subject,
    "-out",
    cert,
    "-keyout",
    keyFile,
  ]);
  return { cert, keyFile };
}

export async function cleanUp() {
  await Promise.all([stopStarted(), stopAll()]);
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true });
}

/** Like the Apache Kafka of `startKafka`, it does not delay a group's first rebalance. With a null folder, the flags name its storage. */
export async function startBucketlog(flags = [], folder = newFolder()) {
  const server = await startServer(folder ? ["--data-dir", folder, ...flags] : flags);
  const http = apiAt(server.url);
  await http.call("PATCH", "/v1/cluster", { config: { "group.initial.rebalance.delay.ms": "0" } });
  return { ...server, folder, http };
}

/** A formatted Apache Kafka node on loopback, ready to be started. It has its defaults, but for being alone. */
export async function prepareKafka(settings) {
  const [port, controllerPort] = [await freePort(), await freePort()];
  const file = propertiesFile({
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.quorum.voters": `1@127.0.0.1:${controllerPort}`,
    listeners: `PLAINTEXT://127.0.0.1:${port},CONTROLLER://127.0.0.1:${controllerPort}`,
    "controller.listener.names": "CONTROLLER",
    "log.dirs": newFolder(),
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    ...settings,
  });
  await succeed([...java("kafka.tools.StorageTool"), "format", "-t", "b3JkaW5hcnktY2x1c3Rlcg", "-c", file]);
  return {
    port,
    broker: `127.0.0.1:${port}`,
    launch: (flags, options) => start([...java("kafka.Kafka", flags), file], options),
  };
}

export async function startKafka(settings, jvmFlags) {
  const quick = {
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
  };
  const kafka = await prepareKafka({ ...quick, ...settings });
  const running = kafka.launch(jvmFlags, { timeoutMs: 900_000 });
  const accepts = async () => {
    const socket = connect(kafka.port, "127.0.0.1");
    return once(socket, "connect").finally(() => socket.destroy());
  };
  await until("Apache Kafka to listen", accepts, 100_000);
  return { ...kafka, ...running };
}
