import axe from "axe-core";
import { afterAll, afterEach, beforeAll, beforeEach, expect } from "vitest";
import { launchChromium } from "./chromium.js";

/** The current test's page. */
export let page;
let browser, complaints, base;

/** Gives each test a page on the server that `start` returns. A script's error, or a request to another site, fails the test. */
export function withPage(start) {
  beforeAll(async () => void (browser = await launchChromium()));
  afterAll(() => browser?.close());
  beforeEach(async () => {
    const { url, key } = await start();
    [base, complaints] = [url.replace(/\/$/, ""), []];
    page = await browser.newPage({ timezoneId: "Asia/Kolkata" });
    page.setDefaultTimeout(20_000);
    page.on("pageerror", (error) => complaints.push(error.message));
    page.on("dialog", (dialog) => complaints.push(dialog.message()));
    page.on("console", (line) => /Content.Security|Trusted/i.test(line.text()) && complaints.push(line.text()));
    page.on("request", (request) => request.url().startsWith(base) || complaints.push(request.url()));
    if (!key) return;
    await visit("");
    await fill("API key", key);
    await press("Sign in");
    await see("Sign out");
  });
  afterEach(async () => {
    await page.close();
    expect(complaints).toEqual([]);
  });
}

export const visit = (fragment) => page.goto(`${base}/#${fragment}`);
export const see = (text) => page.getByText(text).first().waitFor();
export const press = (name) => page.getByRole("button", { name, exact: true }).last().click();
export const fill = (label, text) => page.getByLabel(label, { exact: true }).last().fill(text);
export const choose = (label, option) =>
  page.getByRole("combobox", { name: label, exact: true }).selectOption({ label: option });
export const eventually = (read) => expect.poll(read, { timeout: 20_000 });
export const places = () => page.locator(".record .place").allInnerTexts();
export const row = (name) => page.getByRole("row", { name });
export const column = (title, table) =>
  page.getByRole("region", { name: table }).locator(`td[data-title="${title}"]`).allInnerTexts();
export const stat = (name) =>
  page
    .locator(".stats > div")
    .filter({ has: page.getByText(name, { exact: true }) })
    .locator("dd")
    .innerText();

/** Runs axe's checks on the page as it is, and checks that it fits its screen. */
export async function expectAccessible(name) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
  expect(
    violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
    name,
  ).toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth), name).toBe(page.viewportSize().width);
}
