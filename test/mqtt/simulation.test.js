// Real servers in virtual time, which are killed and frozen while storage fails and connections are cut. A seed decides it all.
import { expect } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { byLength } from "../support/length.js";
import { deliveryProblems, Device, problemsWith } from "../support/mqtt-device.js";
import { mqttServer } from "../support/mqtt.js";
import { readValues, scenario, throttled, timeout } from "../support/world.js";

const FIRST_SEED = Number(process.env.TEST_SEED ?? 1);
const PARTITIONS = 3;

async function simulate(world, time) {
  const below = (count) => Math.floor(time.random() * count);
  const pick = (choices) => choices[below(choices.length)];
  let isCalm = true;
  const config = { "idempotency.window.ms": pick(["1", "3600000"]) };
  await world.process().topics.create({ name: "mqtt", partitions: PARTITIONS, lanes: pick([1, 3]), config });

  async function disturb(proceed) {
    const dice = isCalm ? 1 : time.random();
    if (dice < 0.004) throw throttled();
    if (dice < 0.008) throw timeout();
    if (dice < 0.012) await proceed();
    else if (dice < 0.016) time.after(below(20_000), () => proceed().catch(() => undefined));
    else return proceed();
    throw timeout();
  }
  const tuning = {
    maxInFlight: pick([2, 128]),
    maxQueued: { messages: pick([3, 4000]), sizeBytes: 1e6 },
    maxQueuedBytesInAll: pick([3000, 1e8]),
    page: { records: pick([4, 2000]), sizeBytes: 1e6 },
  };
  async function newServer() {
    const server = await mqttServer(world, { joins: true, tuning, delay: () => time.sleep(time.random() * 20) });
    server.control.disturb = disturb;
    server.arm();
    return server;
  }
  const servers = await Promise.all(upTo(3).map(newServer));
  const device = (clientId, fields) => {
    const open = () => {
      const { stream } = (own.latest = pick(servers).open());
      return stream.removeAllListeners("data");
    };
    const own = {};
    const pauseMs = () => (!isCalm && time.random() < 0.1 ? 70_000 : below(500));
    return Object.assign(new Device(time, open, { clientId, version: pick([4, 5]), pauseMs, ...fields }), {
      cut: () => own.latest.cut(),
    });
  };
  const publishers = [2, 2, 1].map((qos, index) => device(`p${index}`, { qos }));
  const subscribers = [2, 2, 1].map((qos, index) => device(`s${index}`, { qos, filter: "from/#" }));
  const members = upTo(2).map((index) => device(`m${index}`, { qos: 1, filter: "$share/g/from/#" }));
  const devices = [...publishers, ...subscribers, ...members];
  await Promise.all(devices.map(({ ready }) => ready));

  isCalm = false;
  const counts = publishers.map(() => 0);
  const frozen = [];
  for (let step = 0; step < 400; step++) {
    await time.sleep(step % 100 === 99 ? 30_000 : below(100));
    const [index, dice] = [below(publishers.length), time.random()];
    const publisher = publishers[index];
    for (let burst = 1 + below(3); burst > 0 && publisher.unfinished < 20; burst--)
      publisher.publish(`from/${publisher.clientId}`, `${publisher.clientId} ${counts[index]++}`);
    if (dice < 0.04) pick(devices).cut();
    else if (dice < 0.06) {
      // It strikes in the middle of the burst's work.
      await time.sleep(below(60));
      const place = below(servers.length);
      const victim = servers[place];
      if (dice < 0.05) victim.kill();
      else frozen.push((victim.freeze(), time.sleep(pick([500, 8000, 100_000])).then(victim.thaw)));
      servers[place] = await newServer();
    }
  }
  isCalm = true;
  await Promise.all(frozen);

  const readLog = async () =>
    (await Promise.all(upTo(PARTITIONS).map((partition) => readValues(world.process(), "mqtt", partition)))).flat();
  const findProblems = async () => [
    ...devices.flatMap(({ problems }) => problems),
    ...publishers.flatMap(({ clientId, acknowledged }, index) =>
      acknowledged.length === counts[index] ? [] : [`${clientId} is not finished`],
    ),
    ...problemsWith("the log", await readLog(), publishers, { isExact: true }),
    ...deliveryProblems({ publishers, subscribers, members }),
  ];
  for (let waits = 0; waits < 15 && (waits < 3 || (await findProblems()).length > 0); waits++) await time.sleep(10_000);
  expect(await findProblems()).toEqual([]);
  expect(world.warnings.filter((warning) => /Unexpected|Invariant|undefined/.test(warning))).toEqual([]);
  expect(Math.min(...counts)).toBeGreaterThan(0);
}

for (const seed of upTo(byLength({ short: 1, long: 300 })).map((index) => FIRST_SEED + index))
  scenario(`seed ${seed}: nothing acknowledged is lost, and QoS 2 is stored and delivered once`, simulate, {
    seed,
    latencyMs: (time) => time.random() * 15,
  });
