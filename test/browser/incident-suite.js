// What an operator does in an incident. It runs against a server, and against the stack on the emulator.
import { expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import {
  choose,
  column,
  eventually,
  expectAccessible,
  fill,
  page,
  places,
  press,
  row,
  see,
  stat,
  visit,
} from "./page.js";

const at = (partition, offsets) => offsets.map((offset) => `${partition} · ${offset}`);
const range = (from, to) => upTo(to - from).map((step) => from + step);

/** `cluster()` gives a `client` and an `api`. Each test makes topics of its own. */
export function incidentSuite(cluster) {
  async function topicWith(name, records, options) {
    const { client } = cluster();
    await client.admin.createTopic(name, options);
    if (records.length > 0) await client.producer(name).append(records);
    return client;
  }

  test("from an offset or a time, there are older pages as well as newer ones", async () => {
    const firstMs = Date.now() - 1_000_000;
    await topicWith(
      "paged",
      upTo(300).map((n) => ({ value: `${n}`, timestamp: firstMs + 1000 * n })),
    );
    await visit("/topics/paged?offset=120");
    await eventually(places).toEqual(at(0, range(120, 170)));
    await press("Show older");
    await eventually(places).toEqual(at(0, range(70, 170)));
    await press("Show newer");
    await eventually(places).toEqual(at(0, range(70, 220)));
    await visit(`/topics/paged?timestamp=${firstMs + 20_000}`);
    await eventually(places).toEqual(at(0, range(20, 70)));
    await press("Show older");
    await eventually(places).toEqual(at(0, range(0, 70)));
    expect(await page.getByRole("button", { name: "Show older" }).isDisabled()).toBe(true);
    await expectAccessible();
  });

  test("following can be paused to read a record, and counts what arrived and what was skipped", async () => {
    const client = await topicWith("busy", [{ value: "before" }]);
    const burst = (count) => client.producer("busy").append(Array(count).fill({ value: "v" }));
    await visit("/topics/busy?follow=1");
    await see("before");
    await burst(200);
    await see("200 arrived, of which 150 came too fast and were skipped");
    await page.locator(".record").first().click();
    await burst(30);
    await see("Paused, with 30 new since");
    expect((await places())[0]).toBe("0 · 200");
    await expectAccessible();
    await press("Resume");
    await see("230 arrived, of which 150");
    expect((await places())[0]).toBe("0 · 230");
  });

  test("a record whose answer is lost is stored once, whether it is sent again in the dialog or after closing it", async () => {
    await topicWith("stalled", []);
    const values = async () => (await cluster().api.readAll("stalled")).map(({ value }) => value);
    async function produceUnanswered(value) {
      await page.route("**/topics/stalled/records", (route) => route.fetch().then(() => route.abort()));
      await press("Produce");
      await page.getByRole("dialog").getByLabel("Value").fill(value);
      await press("Produce record");
      await see("It is unknown whether this was done");
      await page.unrouteAll({ behavior: "wait" });
    }
    await visit("/topics/stalled");
    await produceUnanswered("one");
    await expectAccessible();
    await press("Produce record");
    await see("partition 0, offset 0");
    await produceUnanswered("two");
    await press("Close");
    await press("Send again");
    await see("It was done");
    expect(await values()).toEqual(["one", "two"]);
  });

  test("a retention has a unit, and one that would delete records must be confirmed", async () => {
    const client = await topicWith(
      "kept",
      [5, 4, 1].map((days) => ({ value: "v", timestamp: Date.now() - days * 86_400_000 })),
    );
    const retentionOf = async (name) => (await client.admin.describeTopic(name)).config["retention.ms"];
    await visit("/topics/kept/settings");
    await row(/^retention.ms/)
      .getByRole("button")
      .click();
    await fill("Value", "3");
    await page.keyboard.press("Enter");
    await see("older than 3 d: up to 2 records now");
    await page.keyboard.press("Enter");
    await expectAccessible();
    expect(await retentionOf("kept")).toBe("604800000");
    await press("Save anyway");
    await eventually(() => stat("Retention")).toBe("3 d");

    await visit("/topics");
    await press("Create topic");
    await fill("Name", "brief");
    await fill("Retention", "3");
    await choose("Retention unit", "milliseconds");
    await press("Create");
    await see("can be deleted 3 ms after");
    await choose("Retention unit", "hours");
    await press("Create");
    await see("No records");
    expect(await retentionOf("brief")).toBe("10800000");
  });

  test("groups sort by lag and refresh, a partition shows its owner, and an unknown lag says so", async () => {
    const client = await topicWith(
      "read",
      upTo(30).map((n) => ({ value: "v", partition: n < 10 ? 0 : 1 })),
      { partitions: 2 },
    );
    const { api } = cluster();
    const commit = (group, offsets) =>
      client.admin.commitOffsets(
        group,
        offsets.map((offset, partition) => ({ topic: "read", partition, offset })),
      );
    await commit("by-lag-a", [10, 18]);
    await commit("by-lag-b", [5, 0]);
    await commit("by-lag-c", [10]);
    await api.post("/v1/groups/by-lag-b/poll", {
      topics: ["read"],
      clientId: "billing-2",
      maxRecords: 1,
      sessionTimeoutMs: 600_000,
    });
    await visit("/groups?filter=by-lag");
    await press("Lag");
    await eventually(() => column("Lag", "Groups")).toEqual(["25", "2", "unknown"]);
    await client.producer("read").append(Array(5).fill({ value: "v", partition: 0 }));
    await eventually(() => column("Lag", "Groups")).toEqual(["30", "7", "at least 5"]);
    await see(/Updated [1-9] s ago/);
    await expectAccessible();
    await page.getByRole("link", { name: "by-lag-b" }).click();
    await eventually(() => column("Lag", "Partitions")).toEqual(["20", "10"]);
    expect(await column("Owner", "Partitions")).toEqual(Array(2).fill("billing-2 at 127.0.0.1"));
    await expectAccessible();
  });

  test("dead letters appear by themselves, the overview names their queue, and one is sent back alone", async () => {
    const client = await topicWith(
      "jobs",
      ["a", "b", "c"].map((value) => ({ value })),
    );
    await client.admin.putQueue("workers", { topic: "jobs" });
    await visit("/queues/workers");
    await see("No dead letters");
    const queue = client.queue("workers");
    await queue.reject(await queue.receive({ maxMessages: 3 }), { reason: "no such user" });
    await eventually(places).toEqual(at(0, [2, 1, 0]));
    await visit("");
    await row(/workers queue failing It has 3 dead letters/).waitFor();
    await expectAccessible();
    await page.getByRole("link", { name: "workers" }).click();
    await row(/0 · 1 /)
      .getByRole("button", { name: "Send back" })
      .click();
    await press("Send it back");
    await eventually(() => column("State", "Records")).toEqual(["Send back", "sent back", "Send back"]);
    await expectAccessible();
    expect((await queue.receive({ maxMessages: 3 })).map(({ value }) => value)).toEqual(["b"]);
  });
}
