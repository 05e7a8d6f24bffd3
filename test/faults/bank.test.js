// The client's processor moves money between accounts, while it and the servers are killed and frozen.
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { afterAll, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { sum } from "../../src/base/sizes.ts";
import { BucketlogClient, json } from "../../src/client/index.ts";
import { diceFrom } from "../history/dice.js";
import { apiAt } from "../support/api.js";
import { scratchFolder } from "../support/folders.js";
import { byLength } from "../support/length.js";
import { launch, run, startServer, stopAll } from "../support/program.js";
import { seededRandom } from "../support/virtual-time.js";
import { freePort, until } from "../support/wait.js";

const ACCOUNTS = ["a", "b", "c", "d", "e"];
const PARTITIONS = 3;
afterAll(stopAll);

test("every transfer is booked once, and the total never changes", async () => {
  const [folder, dice] = [scratchFolder(), diceFrom(seededRandom(1))];
  const ports = [await freePort(), await freePort()];
  const starters = [
    ...ports.map((port) => () => startServer(["--data-dir", folder, "--port", port])),
    ...ports.map(
      (port) => () => launch([`http://127.0.0.1:${port}`], { program: join(import.meta.dirname, "bank-teller.js") }),
    ),
  ];
  // This one serves only the test, so that no fault reaches the transfers or the checks.
  const { url } = await startServer(["--data-dir", folder]);
  const [http, client] = [apiAt(url), new BucketlogClient({ url })];
  for (const name of ["transfers", "debits", "credits"])
    await client.admin.createTopic(name, { partitions: PARTITIONS, lanes: 2, config: { "segment.ms": 500 } });
  const processes = [];
  for (const start of starters) processes.push(await start());

  const transfers = [];
  let isStormy = true;
  async function order() {
    for (const producer = client.producer("transfers", { value: json() }); isStormy; await delay(10)) {
      const value = {
        id: transfers.length,
        from: dice.pick(ACCOUNTS),
        to: dice.pick(ACCOUNTS),
        amount: 1 + dice.below(99),
      };
      transfers.push(value);
      await producer.send({ key: value.from, value });
    }
  }
  const entriesIn = async (topic) =>
    (await Promise.all(upTo(PARTITIONS).map((partition) => http.readAll(topic, partition))))
      .flat()
      .map(({ key, value }) => ({ key, ...JSON.parse(value) }));
  /** A partition shows a transaction once it has its marker, so a reader can see one side for a moment before the other. */
  const seen = [];
  async function audit() {
    for (; isStormy; await delay(300)) seen.push(await entriesIn("debits"), await entriesIn("credits"));
  }
  const running = [order(), audit()];

  for (const round of upTo(byLength({ short: 8, long: 64 }))) {
    await delay(dice.between(300, 900));
    const index = round % processes.length;
    if (Math.floor(round / processes.length) % 2 === 0) {
      await processes[index].stop("SIGKILL");
      processes[index] = await starters[index]();
    } else {
      // A server that froze inside a commit would hold the folder's lock, so its freeze is kept short.
      processes[index].child.kill("SIGSTOP");
      await delay(index < ports.length ? 1000 : 2500);
      processes[index].child.kill("SIGCONT");
    }
  }
  isStormy = false;
  await Promise.all(running);
  const isBooked = async () =>
    (await client.admin.describeGroup("tellers")).lag === 0 &&
    (await client.admin.listTransactions()).transactions.length === 0;
  await until("the tellers to catch up", isBooked, 90_000);

  const [debits, credits] = [await entriesIn("debits"), await entriesIn("credits")];
  const byId = (entries) => entries.toSorted((left, right) => left.id - right.id);
  expect(byId(debits)).toEqual(transfers.map(({ id, from, amount }) => ({ key: from, id, change: -amount })));
  expect(byId(credits)).toEqual(transfers.map(({ id, to, amount }) => ({ key: to, id, change: amount })));
  expect(sum([...debits, ...credits], ({ change }) => change)).toBe(0);
  for (const entries of seen) expect(new Set(entries.map(({ id }) => id)).size).toBe(entries.length);
  expect((await run(["verify", "--data-dir", folder])).code).toBe(0);
});
