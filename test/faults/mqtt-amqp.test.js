// MQTT and AMQP clients under load, while their three servers are killed and frozen.
import { connect } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import rhea from "rhea";
import { afterAll, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { systemRuntime } from "../../src/base/system-runtime.ts";
import { BucketlogClient } from "../../src/client/index.ts";
import { diceFrom } from "../history/dice.js";
import { apiAt } from "../support/api.js";
import { scratchFolder } from "../support/folders.js";
import { byLength } from "../support/length.js";
import { deliveryProblems, Device, problemsWith } from "../support/mqtt-device.js";
import { run, startServer, stopAll } from "../support/program.js";
import { seededRandom } from "../support/virtual-time.js";
import { freePort, until } from "../support/wait.js";

const PARTITIONS = 3;
afterAll(stopAll);

/** Keeps a connection to some server, and calls `use` with each. */
function amqpClient(pickPort, use) {
  let [isStopped, current] = [false];
  const open = () => {
    if (isStopped) return;
    const socket = connect(pickPort(), "127.0.0.1");
    current = socket.setTimeout(3000, () => socket.destroy()).once("close", () => setTimeout(open, 50));
    const connection = rhea.create_container().connect({
      reconnect: false,
      idle_time_out: 2000,
      connection_details: () => ({ connect: (_port, _host, _options, ready) => socket.once("connect", ready) }),
    });
    for (const event of ["disconnected", "error", "connection_error", "sender_error", "receiver_error"])
      connection.on(event, () => socket.destroy());
    use(connection, socket);
  };
  open();
  return () => ((isStopped = true), current.destroy());
}

test("no acknowledged message is lost, and QoS 2 gives no duplicate", async () => {
  const [folder, dice] = [scratchFolder(), diceFrom(seededRandom(1))];
  const ports = await Promise.all(
    upTo(3).map(async () => ({ http: await freePort(), mqtt: await freePort(), amqp: await freePort() })),
  );
  const start = ({ http, mqtt, amqp }) =>
    startServer(["--data-dir", folder, "--port", http, "--mqtt-port", mqtt, "--amqp-port", amqp]);
  const servers = [];
  for (const own of ports) servers.push(await start(own));
  const [http, { admin }] = [apiAt(servers[0].url), new BucketlogClient({ url: servers[0].url })];
  for (const name of ["mqtt", "jobs"])
    await admin.createTopic(name, { partitions: PARTITIONS, lanes: 2, config: { "segment.ms": 2000 } });
  await admin.putQueue("jobs", { topic: "jobs", visibilityTimeoutMs: 2000, maxAttempts: 1000, backoffMs: 0 });

  const openMqtt = () =>
    connect(dice.pick(ports).mqtt, "127.0.0.1")
      .setNoDelay()
      .on("error", () => undefined);
  const device = (clientId, fields) =>
    new Device(systemRuntime, openMqtt, { clientId, version: dice.pick([4, 5]), patienceMs: 2500, ...fields });
  const publishers = [2, 2, 2, 1, 1].map((qos, index) => device(`p${index}`, { qos }));
  const subscribers = [2, 2, 1].map((qos, index) => device(`s${index}`, { qos, filter: "from/#" }));
  const members = upTo(2).map((index) => device(`m${index}`, { qos: 1, filter: "$share/g/from/#" }));
  const devices = [...publishers, ...subscribers, ...members];
  await Promise.all(devices.map(({ ready }) => ready));

  let isStormy = true;
  const jobs = { sent: 0, accepted: new Set(), received: new Set() };
  const pickAmqp = () => dice.pick(ports).amqp;
  const stopAmqp = upTo(2).flatMap(() => [
    amqpClient(pickAmqp, (connection, socket) => {
      const sender = connection.open_sender("jobs").on("accepted", ({ delivery }) => jobs.accepted.add(delivery.job));
      const timer = setInterval(() => {
        const job = `${jobs.sent++}`;
        if (isStormy && sender.sendable()) sender.send({ body: job }).job = job;
      }, 10);
      socket.once("close", () => clearInterval(timer));
    }),
    amqpClient(pickAmqp, (connection) =>
      connection
        .open_receiver({ source: "jobs", credit_window: 20 })
        .on("message", ({ message }) => jobs.received.add(message.body)),
    ),
  ]);
  const counts = publishers.map(() => 0);
  const load = setInterval(() => {
    for (const [index, one] of publishers.entries())
      if (one.unfinished < 20) one.publish(`from/${one.clientId}`, `${one.clientId} ${counts[index]++}`);
  }, 10);

  for (let fault = 0; fault < byLength({ short: 6, long: 60 }); fault++) {
    await delay(300 + dice.below(700));
    const index = fault % servers.length;
    if (fault % 2 === 0) {
      await servers[index].stop("SIGKILL");
      servers[index] = await start(ports[index]);
    } else {
      // It is frozen for longer than its clients wait, and wakes to find that they have gone on elsewhere.
      servers[index].child.kill("SIGSTOP");
      await delay(5500);
      servers[index].child.kill("SIGCONT");
    }
  }
  isStormy = false;
  clearInterval(load);

  async function readLog() {
    const values = [];
    for (const partition of upTo(PARTITIONS)) {
      for (
        let page = { nextOffset: 0 };
        page.records?.length !== 0;
        values.push(...page.records.map(({ value }) => value))
      )
        page = (await http.get(`/v1/topics/mqtt/partitions/${partition}/records?offset=${page.nextOffset}`)).body;
    }
    return values;
  }
  const findProblems = async () => [
    ...devices.flatMap(({ problems }) => problems),
    ...publishers.flatMap(({ clientId, unfinished }) => (unfinished === 0 ? [] : [`${clientId} is not finished`])),
    ...deliveryProblems({ publishers, subscribers, members }),
    ...[...jobs.accepted].flatMap((job) => (jobs.received.has(job) ? [] : [`job ${job} is lost`])),
  ];
  await until("everything to be delivered", async () => (await findProblems()).length === 0, 90_000).catch(
    () => undefined,
  );
  await delay(1000);
  expect([
    ...(await findProblems()),
    ...problemsWith("the log", await readLog(), publishers, { isExact: true }),
  ]).toEqual([]);
  expect(Math.min(...counts, jobs.accepted.size)).toBeGreaterThan(50);
  expect(devices.filter(({ connections }) => connections > 1).length).toBeGreaterThan(devices.length / 2);

  stopAmqp.forEach((stop) => stop());
  await Promise.all(devices.map((one) => one.stop()));
  for (const server of servers) expect((await server.stop()).stderr).not.toMatch(/Unexpected|Invariant/);
  expect((await run(["verify", "--data-dir", folder])).code).toBe(0);
});
