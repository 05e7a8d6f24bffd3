// Times the console's list of 10,000 topics in Chromium, against a server on a data folder.
import { BucketlogClient } from "../dist/client.js";
import { startBucketlog } from "../dist/testing.js";
import { mapLimited } from "../src/base/async.ts";
import { upTo } from "../src/base/collections.ts";
import { launchChromium } from "../test/browser/chromium.js";

const [TOPICS, RUNS] = [10_000, 3];
const [server, browser] = await Promise.all([startBucketlog(), launchChromium()]);
try {
  const { admin } = new BucketlogClient({ url: server.url });
  await mapLimited(upTo(TOPICS), 50, (index) => admin.createTopic(`topic-${index}`));
  const runs = [];
  while (runs.length < RUNS) {
    const page = await browser.newPage();
    const msUntil = async (text, sinceMs) => {
      await page.waitForFunction((wanted) => globalThis.document.body.innerText.includes(wanted), text);
      return Math.round(performance.now() - sinceMs);
    };
    const openedMs = performance.now();
    await page.goto(`${server.url}/#/topics`);
    const [firstRows, allRows] = [await msUntil("topic-0", openedMs), await msUntil("of 10,000", openedMs)];
    const typedMs = performance.now();
    await page.getByLabel("Filter topics").fill("-9999");
    runs.push({ firstRows, allRows, filter: await msUntil("topic-9999", typedMs) });
    await page.close();
  }
  console.table(runs);
} finally {
  await Promise.all([browser.close(), server.stop()]);
}
