import kafkajs from "kafkajs";
import { afterEach, expect, onTestFinished, test } from "vitest";
import { apiAt } from "../support/api.js";
import { scratchFolder } from "../support/folders.js";
import { run, startServer, stopAll } from "../support/program.js";

afterEach(stopAll);

test("an operator finds the transaction that holds up a reader, and aborts it", async () => {
  const { url, broker } = await startServer(["--data-dir", scratchFolder()]);
  const api = apiAt(url);
  const program = (command) => run(command.split(" "), { env: { BUCKETLOG_URL: url } });
  await api.produce("t", [{ value: "before" }]);
  const kafka = new kafkajs.Kafka({ brokers: [broker], logLevel: kafkajs.logLevel.NOTHING });
  const producer = kafka.producer({ transactionalId: "pay/1", idempotent: true, maxInFlightRequests: 1 });
  onTestFinished(() => producer.disconnect());
  await producer.connect();
  const transaction = await producer.transaction();
  await transaction.send({ topic: "t", messages: [{ value: "open" }] });
  await api.produce("t", [{ value: "after" }]);

  const [listed, held, wrong] = await Promise.all(
    ["transactions list", "consume t --exit-at-end", "transactions abort pay/1 --serial 2"].map(program),
  );
  expect([listed.stdout, held.stdout]).toEqual([
    expect.stringMatching(/\npay\/1 +1 +open +\S+ +\S+ +t\s*$/),
    "before\n",
  ]);
  expect([wrong.code > 0, wrong.stderr]).toEqual([true, expect.stringContaining("no open transaction with serial 2")]);
  expect((await program("transactions abort pay/1")).stdout).toBe("Aborted the transaction of pay/1.\n");
  await expect(transaction.commit()).rejects.toMatchObject({ type: "INVALID_PRODUCER_EPOCH" });
  const [after, read] = await Promise.all(["transactions list --json", "consume t --exit-at-end"].map(program));
  expect([JSON.parse(after.stdout), read.stdout]).toEqual([{ transactions: [], isComplete: true }, "before\nafter\n"]);
});
