import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { Kafka, logLevel } from "kafkajs";
import { connectAsync } from "mqtt";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { BucketlogClient, schema } from "../../dist/client.js";
import { deferred } from "../../src/base/async.ts";
import { upTo } from "../../src/base/collections.ts";
import { apiAt } from "../support/api.js";
import { startServer, stopAll } from "../support/program.js";
import { field, record, registryOf } from "../support/schemas.js";
import { incidentSuite } from "./incident-suite.js";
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
  visit,
  withPage,
} from "./page.js";

const folder = mkdtempSync(join(tmpdir(), "bucketlog-console-"));
let server, client, admin, api;

beforeAll(async () => {
  server = await startServer(["--data-dir", folder, "--mqtt-port", "0"]);
  [client, api] = [new BucketlogClient({ url: server.url }), apiAt(server.url)];
  ({ admin } = client);
});
afterAll(() => stopAll().then(() => rmSync(folder, { recursive: true })));
withPage(() => server);

incidentSuite(() => ({ client, api }));

test("Newest has the newest records of every partition, however many there are and whatever their times", async () => {
  const timestamp = Date.now();
  await admin.createTopic("wide", { partitions: 130 });
  await api.produce(
    "wide",
    upTo(130).map((partition) => ({ value: "v", partition, timestamp: timestamp + partition })),
  );
  await visit("/topics/wide");
  await eventually(places).toEqual(upTo(50).map((back) => `${129 - back} · 0`));

  await admin.createTopic("tied", { partitions: 3 });
  await api.produce("tied", [
    ...upTo(300).map((n) => ({ value: "v", partition: n % 3, timestamp })),
    { value: "late", partition: 2, timestamp: timestamp - 60_000 },
  ]);
  await visit("/topics/tied");
  await eventually(async () => (await places()).slice(0, 6)).toEqual([
    "0 · 99",
    "1 · 99",
    "2 · 100",
    "0 · 98",
    "1 · 98",
    "2 · 99",
  ]);
  await expectAccessible();
});

test("what a full list drops at one end comes back by paging the other way", async () => {
  await api.produce(
    "long",
    upTo(1200).map((n) => ({ value: `${n}` })),
  );
  await visit("/topics/long");
  const ends = () => places().then((all) => [all[0], all.at(-1), all.length]);
  for (let shown = 50; shown <= 1000; shown += 50) {
    await see(`${shown.toLocaleString("en-US")} records shown`);
    await page.getByText("Show older").dispatchEvent("click");
  }
  await eventually(ends).toEqual(["0 · 1149", "0 · 150", 1000]);
  await page.getByText("Show newer").dispatchEvent("click");
  await eventually(ends).toEqual(["0 · 1199", "0 · 200", 1000]);
});

test("a frozen server is noticed, a dialog that is closed meanwhile reports its outcome, and the page recovers by itself", async () => {
  await admin.createTopic("frozen");
  await visit("/topics/frozen?follow=1");
  await see("Waiting for records");
  await press("Produce");
  await page.getByRole("dialog").getByLabel("Value").fill("while frozen");
  server.child.kill("SIGSTOP");
  onTestFinished(() => server.child.kill("SIGCONT"));
  await press("Produce record");
  await press("Close");
  await see("It is not yet known whether it was done");
  await see("The server is not answering");
  await expectAccessible();
  server.child.kill("SIGCONT");
  await see("It was done");
  await api.produce("frozen", [{ value: "afterwards" }]);
  await see("2 arrived");
  await api.produce("frozen", [{ value: "later" }]);
  await see("3 arrived");
  await page.getByText("The server is not answering").waitFor({ state: "hidden" });
});

test("a dialog stays with its setting when a refresh moves the rows", async () => {
  await admin.createTopic("moving");
  await visit("/topics/moving/settings");
  await row(/^segment.ms/)
    .getByRole("button")
    .click();
  await fill("Value", "9");
  await admin.alterTopic("moving", { config: { "flush.ms": 1 } });
  await see("no effect");
  await page.getByRole("dialog", { name: "Change segment.ms" }).waitFor();
  await expectAccessible();
  await press("Save");
  await eventually(async () => (await admin.describeTopic("moving")).config).toMatchObject({
    "segment.ms": "540000",
    "segment.bytes": "134217728",
  });
});

test("a queue's name cannot be taken twice, even if the list is old, and its settings can be changed", async () => {
  await admin.createTopic("mail");
  await visit("/queues");
  await press("Create queue");
  await page.route("**/v1/queues", (route) => (route.request().method() === "GET" ? undefined : route.continue()));
  await admin.putQueue("mail", { topic: "mail", maxAttempts: 9 });
  await fill("Name", "mail");
  await fill("Topic", "mail");
  await press("Create");
  await see('There is a queue "mail" already');
  await expectAccessible();
  await visit("/queues/mail");
  await press("Change settings");
  await admin.alterQueue("mail", { maxAttempts: 7 });
  await fill("Visibility timeout", "2");
  await choose("Visibility timeout unit", "minutes");
  await press("Save");
  await see("2 min");
  expect(await admin.describeQueue("mail")).toMatchObject({
    maxAttempts: 7,
    visibilityTimeoutMs: 120_000,
    backoffMs: 1000,
    deadLetterTopic: "mail-dead",
  });
});

test("a warning is confirmed neither by a double click, nor for fields that were edited while it was being found", async () => {
  await api.produce("warned", [{ value: "v", timestamp: Date.now() - 5 * 86_400_000 }]);
  await visit("/topics/warned/settings");
  await row(/^retention.ms/)
    .getByRole("button")
    .click();
  const stall = deferred();
  await page.route(/offsets/, (route) => stall.promise.then(() => route.continue()));
  await fill("Value", "4");
  await press("Save");
  await fill("Value", "1");
  stall.resolve();
  await see("older than 4 d");
  await press("Save anyway");
  // This click comes in the moment after the next warning has appeared.
  await page.evaluate(async () => {
    while (!document.querySelector("dialog .warn")?.textContent.includes("1 d"))
      await new Promise(requestAnimationFrame);
    document.querySelector("dialog .solid").click();
  });
  await expectAccessible();
  await press("Cancel");
  expect((await admin.describeTopic("warned")).overridden).toEqual([]);
});

test("a search is for exactly what was typed", async () => {
  const withHeader = (key, value) => ({ value: "v", headers: [{ key, value }] });
  await api.produce("sought", [
    { value: "concatenate" },
    { value: "the cat sat" },
    withHeader("a=b", " c+d "),
    withHeader("a", "b= c+d "),
    withHeader("a=b", "c+d"),
  ]);
  await visit("/topics/sought");
  await fill("Text", " cat ");
  await press("Show");
  await eventually(places).toEqual(["0 · 1"]);
  await fill("Text", "");
  await fill("Header name", "a=b");
  await fill("Header value", " c+d ");
  await press("Show");
  await page.reload();
  await eventually(places).toEqual(["0 · 2"]);
  await expectAccessible();
});

test("a link keeps its time zone, and says when its topic has been replaced", async () => {
  const timestamp = Date.now() - (Date.now() % 86_400_000);
  const day = new Date(timestamp).toISOString().slice(0, 10);
  await api.produce("linked", [{ value: "old", timestamp }]);
  await visit(`/topics/linked?timestamp=${timestamp}`);
  await page.locator(".record").click();
  await page.waitForURL(/id=[\da-f]{32}&zone=Asia/);
  const links = [
    page.url(),
    await page.getByRole("link", { name: "Link to this record" }).evaluate(({ href }) => href),
  ];
  const abroad = await page.context().browser().newPage({ timezoneId: "America/New_York" });
  onTestFinished(() => abroad.close());
  for (const link of links) {
    await abroad.goto(link);
    await abroad.getByText(`${day} 05:30:00.000`).waitFor();
  }
  await admin.deleteTopic("linked");
  await api.produce("linked", [{ value: "new" }]);
  for (const link of links) {
    await page.goto("about:blank");
    await page.goto(link);
    await see("The topic in this link has been replaced");
    await expectAccessible();
  }
});

test("a phone shows a record's time and key, and a partition's owner", async () => {
  await page.setViewportSize({ width: 360, height: 700 });
  await api.produce("phone", [{ key: "customer-7", value: "x".repeat(300) }]);
  await api.post("/v1/groups/phone/poll", { topics: ["phone"], clientId: "billing-2", sessionTimeoutMs: 600_000 });
  async function expectInView(title, text) {
    const cell = page.locator(`td[data-title="${title}"]`).filter({ hasText: text });
    await cell.waitFor();
    const { x, width } = await cell.boundingBox();
    expect([width > 50, x + width <= 360], title).toEqual([true, true]);
  }
  await visit("/topics/phone");
  await expectInView("Time", /\d\d:\d\d:\d\d/);
  await expectInView("Key", "customer-7");
  await expectAccessible();
  await visit("/groups/phone");
  await expectInView("Owner", "billing-2 at 127.0.0.1");
  await expectAccessible();
});

test("a cluster default is changed after a warning, and an action's curl line does what its button would", async () => {
  await visit("/servers");
  await row(/^log.retention.bytes/)
    .getByRole("button")
    .click();
  expect(await page.getByLabel("Value", { exact: true }).isDisabled()).toBe(true);
  await choose("Value unit", "GiB");
  await fill("Value", "5");
  await press("Save");
  await see("every topic that has no such setting");
  await press("Save anyway");
  await row(/^log.retention.bytes 5368709120/).waitFor();

  const value = `it's "$(exit 1)" \`x\` \\n \u202e\né`;
  await admin.createTopic("curled");
  await visit("/topics/curled");
  await press("Produce");
  await page.getByText("With curl").click();
  await page.getByRole("dialog").getByLabel("Value").fill(value);
  await see("exit 1");
  await expectAccessible();
  await promisify(execFile)("sh", ["-c", `${await page.locator(".curl pre").innerText()} --fail`]);
  expect(await api.readAll("curled")).toMatchObject([{ value }]);
});

test("a subject shows the difference between its versions, and records are decoded and searched by their schema", async () => {
  const registry = registryOf(api);
  await registry.offer("typed-value", record("Order", field("id", "long")));
  await registry.offer(
    "typed-value",
    record("Order", field("id", "long"), field("note", "string", { default: "<b>" })),
  );
  await client
    .producer("typed", { value: schema() })
    .append([{ value: { id: 9007199254740993n, note: "x" } }, { value: { id: 1, note: "y" } }]);
  await visit("/schemas");
  await see("typed-value");
  await expectAccessible();
  await page.getByRole("link", { name: "typed-value" }).click();
  await eventually(() => page.locator("ins").allInnerTexts()).toEqual([
    expect.stringMatching(/\+ +"name": "note",[^]*"default": "<b>"/),
  ]);
  await expectAccessible();
  await choose("Version", "1");
  await eventually(() => page.locator("ins, del").count()).toBe(0);

  await visit("/topics/typed?text=9007199254740993");
  await see('{"id":9007199254740993,"note":"x"}');
  await page.locator(".record").click();
  await press("Stored bytes");
  await see("000000  00 00 00 00 02");
  await expectAccessible();
});

test("a topic's table is started, and shows what it has yet to read", async () => {
  await api.produce("tabled", [{ value: "a" }, { value: "b" }]);
  await visit("/topics/tabled/table");
  await press("Start the table");
  await press("Start");
  await see("REST catalog");
  const { rows, lag } = (await admin.describeTopic("tabled")).table;
  expect(rows + lag).toBe(2);
  await eventually(() => page.locator(".pairs").innerText()).toMatch(/Rows\s0[^]*2 offsets|Rows\s2[^]*0 offsets/);
  await expectAccessible();
});

test("an open transaction is listed and aborted", async () => {
  await admin.createTopic("held");
  const producer = new Kafka({ brokers: [server.broker], logLevel: logLevel.NOTHING }).producer({
    transactionalId: "<i>ledger</i>",
    idempotent: true,
  });
  await producer.connect();
  onTestFinished(() => producer.disconnect());
  await (await producer.transaction()).send({ topic: "held", messages: [{ value: "v" }] });
  await visit("/topics/held");
  await page.getByRole("link", { name: "transaction", exact: true }).click();
  await row(/<i>ledger<\/i> open held 1 partition/).waitFor();
  await expectAccessible();
  await press("Abort");
  await press("Abort transaction");
  await see("No open transactions");
});

test("an MQTT session is listed, described and deleted", async () => {
  const device = await connectAsync(server.mqttUrl, { clientId: "site/7 #1", clean: false, reconnectPeriod: 0 });
  onTestFinished(() => device.endAsync(true));
  await device.subscribeAsync("commands/7/#", { qos: 1 });
  await visit("/mqtt");
  await eventually(() => column("State", "MQTT sessions")).toEqual(["connected"]);
  await expectAccessible();
  await page.getByRole("link", { name: "site/7 #1" }).click();
  await see("commands/7/#");
  await expectAccessible();
  await press("Delete");
  await fill("Type its name to confirm", "site/7 #1");
  await press("Delete session");
  await see("No MQTT sessions");
  await eventually(() => device.connected).toBe(false);
});

test("of 10,000 topics, the first are shown before the rest have come, and only those in view are described", async () => {
  const names = upTo(10_000).map((n) => `t${String(n).padStart(5, "0")}`);
  const lastPages = deferred();
  const described = new Set();
  await page.route(/v1\/topics/, async (route) => {
    const { pathname, searchParams } = new URL(route.request().url());
    if (pathname !== "/v1/topics") return (described.add(pathname), route.continue());
    const from = names.indexOf(searchParams.get("after")) + 1;
    if (from > 0) await lastPages.promise;
    const topics = names.slice(from, from + 1000).map((name) => ({ name, partitionCount: 1, createdAt: 0 }));
    await route.fulfill({ json: { topics, next: from < 9000 ? topics.at(-1).name : undefined } });
  });
  await visit("/topics");
  await see("These are the first 1,000");
  lastPages.resolve();
  await see("1 to 50 of 10,000");
  await fill("Filter topics", "t09999");
  await eventually(() => column("Records", "Topics")).toEqual(["unknown"]);
  expect(described.size).toBeLessThanOrEqual(51);
});
