import { afterEach, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { allow } from "../suites/access.js";
import { apiAt } from "../support/api.js";
import { scratchFolder } from "../support/folders.js";
import { byLength } from "../support/length.js";
import { startServer, stopAll } from "../support/program.js";
import { startWebhook } from "../support/loopback-webhook.js";
import { choose, eventually, expectAccessible, fill, page, places, press, see, stat, visit, withPage } from "./page.js";
import { fillShop, PAGES } from "./shop.js";

let url, api, shop;

afterEach(stopAll);
withPage(async () => {
  ({ url } = await startServer(["--data-dir", scratchFolder(), "--allow-private-webhooks"]));
  [api, shop] = [apiAt(url), await fillShop(url)];
  return { url };
});

const placesOf = (orders) => orders.map((n) => `${n % 4} · ${Math.floor(n / 4)}`);

test("a topic is created, produced to, changed and, once its name is typed, deleted", async () => {
  await visit("/topics");
  await press("Create topic");
  await fill("Name", "not valid");
  await press("Create");
  await see("is not a topic name");
  await fill("Name", "notes");
  await page.keyboard.press("Enter");
  await see("No records");
  await press("Produce");
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Value").fill('{"n": 12345678901234567890}');
  await dialog.getByLabel("Headers").fill("a=b=c");
  await press("Produce record");
  await see("1 record shown");
  expect(await api.readAll("notes")).toMatchObject([
    { key: null, value: '{"n": 12345678901234567890}', headers: [{ key: "a", value: "b=c" }] },
  ]);

  await page.getByRole("link", { name: "Settings" }).click();
  await page
    .getByRole("row", { name: /^retention.ms/ })
    .getByRole("button")
    .click();
  await fill("Value", "1");
  await choose("Value unit", "hours");
  await press("Save");
  await eventually(() => stat("Retention")).toBe("1 h");
  await press("Delete");
  await fill("Type its name to confirm", "orders");
  await press("Delete topic");
  await see("That is not the topic's name");
  await fill("Type its name to confirm", "notes");
  await press("Delete topic");
  await see("1,200");
  expect((await api.get("/v1/topics/notes")).status).toBe(404);
});

test("records are merged newest first, and a jump to an offset or a time is a link", async () => {
  await visit("/topics/orders");
  await press("Show older");
  await eventually(places).toEqual(placesOf(upTo(100).map((back) => 1199 - back)));
  await page.getByLabel("Start at").selectOption("offset");
  await fill("Partition", "2");
  await fill("Offset", "298");
  await press("Show");
  await page.reload();
  await eventually(places).toEqual(["2 · 298", "2 · 299"]);

  await fill("Partition", "");
  await page.getByLabel("Start at").selectOption("time");
  const local = new Date(shop.firstMs + 1_197_000 + 5.5 * 3_600_000).toISOString().slice(0, 19);
  await page.getByLabel("Time in").fill(local.replace(/:00$/, ""));
  await press("Show");
  await eventually(places).toEqual(placesOf([1197, 1198, 1199]));
});

test("JSON keeps its numbers, binary is hex, and a tombstone says so", async () => {
  await visit("/topics/orders/records/1/0");
  await eventually(() => page.locator("pre").first().innerText()).toMatch(
    /^\{\n {2}"order": 9007199254740993001,\n[^]*"total": 9\.50,[^]*"tags": \[\]\n\}$/,
  );
  await visit("/topics/readings/records/0/0");
  await see("000000  ff 34 69");
  await visit("/topics/stock");
  await see("tombstone");
});

test("a long value and a long header are shown as they are", async () => {
  const trace = `Error\n${"    at work (file.js:1:1)\n".repeat(20)}the end`;
  await api.produce("long", [
    { value: JSON.stringify({ body: "a, b: [c] ".repeat(9000) }), headers: [{ key: "trace", value: trace }] },
  ]);
  await visit("/topics/long/records/0/0");
  await see("Show all of it");
  const [value, header] = await page.locator("pre").allTextContents();
  expect([value.slice(0, 33), header]).toEqual(['{\n  "body": "a, b: [c] a, b: [c] ', trace]);
});

test("browsing goes on past records that are deleted meanwhile, and over a gap without reading what lies behind it", async () => {
  await visit("/topics/orders?partition=1");
  await see("50 records shown");
  await api.call("DELETE", "/v1/topics/orders/partitions/1/records?before=230");
  await press("Show older");
  await see("70 records shown");

  await api.post("/v1/topics", { name: "gap", config: { "cleanup.policy": "compact", "segment.ms": 1 } });
  await api.produce(
    "gap",
    upTo(20_000).map((n) => ({ key: `${Math.min(n, 10_000)}`, value: "v" })),
  );
  await eventually(async () => (await api.fetch("gap", "?offset=10000&maxRecords=1")).body.records[0].offset).toBe(
    19_999,
  );
  const answers = [];
  page.on("response", (response) => response.url().includes("/records") && answers.push(response.json()));
  await visit("/topics/gap");
  await eventually(places).toEqual([19_999, ...upTo(49).map((back) => 9999 - back)].map((offset) => `0 · ${offset}`));
  expect((await Promise.all(answers)).flatMap(({ records }) => records).length).toBeLessThan(1500);
});

test("following shows new records as they come, and outlasts an outage", async () => {
  await visit("/topics/readings");
  await press("Follow live");
  await api.produce("readings", [{ value: "first", partition: 7 }]);
  await see("first");
  await page.route("**/v1/topics/readings", (route) => route.abort());
  await see("No answer came");
  await page.unrouteAll();
  await api.produce("readings", [{ value: "second", partition: 3 }]);
  await eventually(places).toEqual(["3 · 0", "7 · 0", "0 · 0"]);
});

test("a search shows its progress, and can be stopped and resumed", async () => {
  for (const value of Array(5).fill("x".repeat(500_000))) await api.produce("big", Array(20).fill({ value }));
  await api.produce("big", [{ value: "a Needle" }]);
  await page.route(/cursor=/, () => undefined, { times: 1 });
  await visit("/topics/big");
  await see("records shown");
  await page.keyboard.press("/");
  await page.keyboard.type("needle\n");
  await see(/Searching: [1-9]\d* records searched, up to \d+ to go/);
  await press("Stop");
  await see("Paused");
  await press("Go on");
  await see("Finished: 101 records searched");
  expect(await places()).toEqual(["0 · 100"]);
  await visit("/topics/orders?key=customer-37&header=source%3Dweb");
  await eventually(places).toEqual(
    placesOf([1056, 212, 1, 845, 634, 423].toSorted((a, b) => (a % 4) - (b % 4) || a - b)),
  );
});

test("a group shows its lag and trend, and a reset stores what was previewed", async () => {
  await visit("/groups/billing");
  await eventually(() => stat("Lag")).toBe("125");
  await api.produce("orders", Array(10).fill({ value: "v", partition: 0 }));
  await page.getByRole("img", { name: "Lag, from 125 to 135" }).waitFor();
  expect(await stat("Trend")).toMatch(/^rising/);
  await press("Reset offsets");
  await page.getByLabel("Move to").selectOption("latest");
  await press("Preview");
  await see("skips 105");
  await page.keyboard.press("Enter");
  await api.produce("orders", [{ value: "after the preview" }]);
  expect((await api.get("/v1/groups/billing")).body.lag).toBe(136);
  await press("Reset offsets");
  await eventually(() => stat("Lag")).toBe("1");
});

test("a queue shows its counts and dead letters, which can be sent back", async () => {
  await visit("/queues/mailer");
  await see("mailbox does not exist");
  expect(await Promise.all(["Ready", "In flight", "Delayed", "Dead"].map(stat))).toEqual(["7", "3", "5", "3"]);
  await press("Send dead letters back");
  await press("Send back");
  await see("Sent 3 dead letters back");
  await eventually(() => stat("Ready")).toBe("10");
});

test("a subscription shows why it is held up, with the target's answer as text, and is resumed and paused", async () => {
  const markup = "<img src=x onerror=alert(1)>";
  const webhook = await startWebhook(() => [500, markup]);
  const settings = {
    topics: ["orders"],
    target: webhook.target,
    deadLetterTopic: "dead",
    batchSize: 1,
    backoffMs: 60_000,
  };
  await shop.client.admin.putSubscription("shipping", { ...settings, paused: true });
  await visit("/subscriptions");
  await page.getByRole("link", { name: "shipping" }).click();
  await eventually(() => stat("State")).toBe("paused");
  await press("Resume");
  await press("Resume delivery");
  await eventually(async () => (await shop.client.admin.describeSubscription("shipping")).retries).toHaveLength(4);
  await press("Pause");
  await press("Pause delivery");
  // The page may have loaded the retries before the pause, so they do not show that it has loaded again.
  await eventually(() => stat("State")).toBe("paused");
  await eventually(() => page.locator("tbody tr").filter({ hasText: markup }).count()).toBe(4);
  expect([await stat("Lag"), await page.locator("main img").count()]).toEqual(["1,200", 0]);
  const links = await page.locator(".pairs a").evaluateAll((all) => all.map(({ hash }) => hash));
  expect(links).toEqual(["#/topics/orders", "#/groups/shipping", "#/topics/dead"]);
});

test("HTML and script in records and names stay text", async () => {
  const markup = `<img src=x onerror="alert(1)"><script>alert(2)</script><a href="javascript:alert(3)">x</a>`;
  const records = [markup, JSON.stringify({ [markup]: markup })].map((value) => ({
    key: markup,
    value,
    headers: [{ key: markup, value: markup }],
  }));
  await api.produce("html", records);
  await api.post(`/v1/groups/${encodeURIComponent(markup)}/poll`, { topics: ["html"], instanceId: markup });
  const injected = () => page.locator('main :is(img, script, [href^="javascript"])').count();

  const response = await visit(`/topics/html?text=${encodeURIComponent(markup)}`);
  expect(response.headers()["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';(?!.*unsafe)/);
  await see("Finished");
  for (const row of await page.locator(".record").all()) await row.click();
  expect([await page.locator("pre").first().innerText(), await page.locator("pre").count(), await injected()]).toEqual([
    markup,
    4,
    0,
  ]);
  await visit("/groups");
  await page.getByRole("link", { name: markup }).click();
  await see("Last heard");
  expect([await page.locator("h1").innerText(), await injected()]).toEqual([markup, 0]);
});

test("a read-only key sees what it may, is offered no change, and is signed out when it is revoked", async () => {
  const admin = apiAt(url, (await api.post("/v1/keys", { name: "a", permissions: [allow("admin:cluster")] })).body.key);
  const permissions = ["read:topic:orders", "read:group:*", "read:queue:*", "read:subscription:*"].map(allow);
  const { key, id } = (await admin.post("/v1/keys", { name: "r", permissions })).body;
  await visit("/topics/orders");
  await fill("API key", "wrong");
  await press("Sign in");
  await page.getByRole("alert").waitFor();
  await fill("API key", key);
  await press("Sign in");
  await see("50 records shown");
  expect(page.url()).not.toContain(key);

  const seen = {
    ...PAGES,
    queue: ["/queues/mailer", "may not read"],
    servers: ["/servers", "may not see"],
    keys: ["/keys", "may not see"],
  };
  for (const name of [
    "records",
    "partitions",
    "settings",
    "group",
    "queues",
    "queue",
    "subscription",
    "servers",
    "keys",
    "topics",
  ]) {
    await visit(seen[name][0]);
    await see(seen[name][1]);
    expect(
      await page.getByRole("button", { name: /(Create|Produce|Delete|Change|Add|Reset|Send|Resume)\b/ }).count(),
      name,
    ).toBe(0);
  }
  expect(await page.locator("tbody a").allInnerTexts()).toEqual(["orders"]);
  await visit("/topics/stock");
  await see("has no permission");
  await admin.call("DELETE", `/v1/keys/${id}`);
  await see("no longer accepted");
});

test("a key is created, rotated and revoked, and each secret stays on the page until it has been copied", async () => {
  const statusWith = async (key) => (await apiAt(url, key).get("/v1/topics")).status;
  async function copySecret() {
    const secret = await page.getByRole("status").locator("pre").innerText();
    await press("Done");
    return secret;
  }
  async function create(name, permissions, expires = "") {
    await press("Create key");
    await fill("Name", name);
    await fill("Permissions", permissions);
    await fill("Expires", expires);
    await press("Create");
    return copySecret();
  }
  await visit("/keys");
  const admin = await create("root", "admin:cluster");
  await fill("API key", admin);
  await press("Sign in");
  const first = await create("billing", "read:topic:orders\nread:group:billing", "2099-01-01T05:30");
  const row = page.getByRole("row", { name: /^billing/ });
  await row.getByRole("button", { name: "Rotate" }).click();
  await press("Rotate key");
  const second = await copySecret();
  await row.getByText("rotating").waitFor();
  expect([await statusWith(first), await statusWith(second)]).toEqual([200, 200]);
  expect((await apiAt(url, admin).get("/v1/keys")).body.keys.find(({ name }) => name === "billing")).toMatchObject({
    permissions: ["read:topic:orders", "read:group:billing"].map(allow),
    expiresAt: Date.UTC(2099, 0),
  });
  await expectAccessible();
  await row.getByRole("button", { name: "Revoke" }).click();
  await press("Revoke key");
  await row.getByText("revoked").waitFor();
  expect(await statusWith(second)).toBe(401);
});

test("a role is given a grant, and loses it", async () => {
  await visit("/keys/roles");
  await press("Add grant");
  await fill("ARN", "arn:aws:iam::111122223333:role/team/billing");
  await fill("Permissions", "orders");
  await press("Grant");
  await see("is not a permission");
  await fill("Permissions", "read:topic:orders");
  await press("Grant");
  await page
    .getByRole("row", { name: /role\/billing manual read:topic:orders/ })
    .getByRole("button")
    .click();
  await press("Withdraw grant");
  await eventually(() => page.locator("tbody tr").count()).toBe(1);
  expect((await api.get("/v1/roles")).body.roles).toMatchObject([{ arn: expect.stringMatching(/shop-checkout$/) }]);
});

test("a failure is shown and tried again, and an empty list says so", async () => {
  await api.call("DELETE", "/v1/queues/mailer");
  await page.route("**/v1/queues", (route) => route.abort());
  await visit("/queues");
  await see("No answer came");
  await page.getByRole("button", { name: "Try again" }).waitFor();
  await page.unrouteAll();
  await see("No queues yet");
});

test("the keyboard alone opens a record, and closes a dialog", async () => {
  await visit("/topics");
  await see("1,200");
  await page.keyboard.type("/ord");
  await eventually(() => page.locator("tbody tr").count()).toBe(1);
  for (const key of ["Tab", "Tab", "Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await see("50 records shown");
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("dialog").waitFor();
  await page.keyboard.press("Escape");
  for (let tabs = 0; tabs < 40 && (await page.locator(".record :focus").count()) === 0; tabs++)
    await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  expect(await page.locator("pre").first().innerText()).toContain("9007199254740994199");
});

test.each([
  ["light", 1280],
  ["dark", 375],
])("every page passes axe's checks and fits its screen, %s and %i wide", async (colorScheme, width) => {
  await page.emulateMedia({ colorScheme });
  await page.setViewportSize({ width, height: 800 });
  // The short form checks each page in one of the two themes.
  const pages = Object.entries(PAGES);
  const half = pages.filter((_, index) => index % 2 === Number(colorScheme === "light"));
  for (const [name, [fragment, text]] of byLength({ short: half, long: pages })) {
    await visit(fragment);
    await see(text);
    await expectAccessible(name);
  }
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const before = await background();
  await press("Theme");
  await page.reload();
  await see("Topics");
  expect(await background()).not.toBe(before);
});
