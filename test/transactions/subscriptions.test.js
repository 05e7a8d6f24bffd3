import { describe, expect } from "vitest";
import { MINUTE_MS } from "../../src/base/sizes.ts";
import { FunctionHost, newSubscription, ServerHost } from "../support/subscriptions.js";
import { startProducer } from "../support/transactions.js";
import { scenario } from "../support/world.js";

describe.each([
  ["a topic, on Lambda", FunctionHost, {}],
  ["a queue, on Lambda", FunctionHost, { queue: {} }],
  ["a topic, on a server", ServerHost, {}],
  ["a queue, on a server", ServerHost, { queue: {} }],
])("a subscription to %s", (_, Host, settings) => {
  scenario("gets records once they commit, and has no lag behind markers", async (world, time) => {
    const { target, send, fresh, describe } = await newSubscription(world, Host, settings);
    const producer = await startProducer(world, { process: fresh() });
    await producer.send("t", ["committed"]);
    await send(["plain"]);
    await time.sleep(20_000);
    expect(target.accepted).toEqual([]);
    await producer.commit();
    await producer.run(false, "t", ["aborted"]);
    await time.sleep(2000);
    expect([target.accepted, (await describe()).lag]).toEqual([["committed", "plain"], 0]);
    await fresh().topics.deleteRecords("t", 0, "latest");
    await send(["later"]);
    await time.sleep(2000);
    expect([target.accepted.at(-1), (await describe()).lastError]).toEqual(["later", null]);
  });

  scenario("goes on once a transaction that was left open is past its deadline", async (world, time) => {
    const { target, send, fresh } = await newSubscription(world, Host, settings);
    await (await startProducer(world, { process: fresh(), timeoutMs: MINUTE_MS })).send("t", ["left open"]);
    await send(["plain"]);
    await time.sleep(MINUTE_MS + 5000);
    expect(target.accepted).toEqual(["plain"]);
  });
});
