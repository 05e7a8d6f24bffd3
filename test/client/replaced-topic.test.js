// Whoever reads without a group must notice that its topic has been deleted and made again.
import { expect, onTestFinished, test, vi } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { TopicConsumer } from "../../src/cli/topic-consumer.ts";
import { Follower } from "../../src/console/records/follower.ts";
import { RecordWindow } from "../../src/console/records/record-window.ts";
import { collect, newClient } from "../support/client.js";
import { failureOf, produce } from "../support/world.js";

const REPLACED = { code: "topic_not_found", message: expect.stringMatching(/deleted and created again/) };

async function withOldTopic(count = 2) {
  const made = await newClient();
  const { process } = made.api;
  const fill = (prefix, length) =>
    produce(
      process,
      "t",
      upTo(length).map((serial) => `${prefix} ${serial}`),
    );
  await fill("old", count);
  async function replace() {
    await process.topics.delete("t");
    await process.topics.create({ name: "t" });
    await fill("new", 3 * count);
  }
  return { ...made, replace, session: { admin: made.client.admin, transport: made.client.transport } };
}

test("a reader fails, and so does one that resumes from it", async () => {
  const { client, replace } = await withOldTopic();
  const reader = client.reader("t");
  const batches = reader.batches();
  expect((await batches.next()).value).toHaveLength(2);
  await replace();
  expect(await failureOf(batches.next())).toMatchObject(REPLACED);

  const resumed = client.reader("t", { from: reader.nextOffset, topicId: reader.topicId, untilEnd: true });
  expect(await failureOf(collect(resumed))).toMatchObject(REPLACED);
});

test("a reader that is given no partition says once that it leaves the others unread", async () => {
  const { client, api } = await withOldTopic();
  const warn = vi.spyOn(console, "warn").mockImplementation(() => undefined);
  onTestFinished(() => warn.mockRestore());
  const read = (options) => collect(client.reader("t", { untilEnd: true, maxRecords: 1, ...options }));
  await read();
  await api.process.topics.change("t", { partitions: 3 });
  await read({ partition: 0 });
  expect(warn).not.toHaveBeenCalled();
  expect(await read()).toHaveLength(2);
  expect(warn.mock.calls).toEqual([
    [expect.stringMatching(/has 3 partitions, and this reader reads only partition 0/)],
  ]);
});

test("the program's consume fails, even with --exit-at-end", async () => {
  const { session, replace, network } = await withOldTopic();
  network.interfere = (request, send) => (request.action === "records" ? replace().then(send) : send());
  const consumer = new TopicConsumer(session.transport, { topic: "t", from: { offset: 1 }, exitAtEnd: true });
  expect(await failureOf(collect(consumer.records()))).toMatchObject(REPLACED);
});

const { signal } = new AbortController();

test("the console's next page fails", async () => {
  const { session, replace } = await withOldTopic(200);
  const window = new RecordWindow(session, { topic: await session.admin.describeTopic("t"), offset: 0 });
  expect(await window.extend("newer", signal)).toBe(50);
  await replace();
  expect(await failureOf(window.extend("newer", signal))).toMatchObject(REPLACED);
});

test("the console's live view fails", async () => {
  const { session, replace } = await withOldTopic();
  const follower = new Follower(session, { topic: await session.admin.describeTopic("t") });
  await follower.step(signal);
  await replace();
  expect(await failureOf(follower.step(signal))).toMatchObject(REPLACED);
});

test("a fetch or a tail that names the old topic's id is refused", async () => {
  const { api, replace } = await withOldTopic();
  const { topicId, nextOffset } = (await api.fetch("t")).body;
  expect(topicId).toBe((await api.get("/v1/topics/t")).body.id);
  const query = `?offset=${nextOffset}&topicId=${topicId}`;
  expect((await api.fetch("t", query)).status).toBe(200);
  await replace();

  const tail = "/v1/topics/t/partitions/0/tail";
  const answers = [api.fetch("t", query), api.get(tail + query), api.get(tail, { "last-event-id": `1@${topicId}` })];
  for (const { body } of await Promise.all(answers))
    expect(body).toMatchObject({ code: "topic_not_found", detail: expect.stringMatching(/a new one has its name/) });
  expect((await api.fetch("t", "?topicId=t")).body).toMatchObject({ code: "invalid_request", field: "topicId" });
});
