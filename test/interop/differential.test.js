import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { APIS } from "../../src/kafka/apis/index.ts";
import { adminScript } from "./differential/admin.js";
import { differences } from "./differential/compare.js";
import { dataScript } from "./differential/data.js";
import { AFTER_MAINTENANCE, DELIBERATE } from "./differential/deliberate.js";
import { groupScript } from "./differential/groups.js";
import { base64, Session, startCodec } from "./differential/session.js";
import { transactionScript } from "./differential/transactions.js";
import { cleanUp, startBucketlog, startKafka } from "./servers.js";

let codec, kafka, bucketlog, ours, theirs;
const exercised = new Set();

async function rangesOf({ broker }) {
  const { ApiKeys } = await new Session(codec, broker).send("ApiVersions", {}, 0);
  const nameOf = (key) => APIS.find((api) => api.key === key)?.name;
  return Object.fromEntries(
    ApiKeys.map(({ ApiKey, MinVersion, MaxVersion }) => [nameOf(ApiKey), [MinVersion, MaxVersion]]),
  );
}

beforeAll(async () => {
  codec = startCodec();
  [kafka, bucketlog] = await Promise.all([
    startKafka({ "auto.create.topics.enable": false }),
    startBucketlog(["--auto-create-topics", "false"]),
  ]);
  [theirs, ours] = [await rangesOf(kafka), await rangesOf(bucketlog)];
  // Apache Kafka advertises three more for librdkafka's sake, and refuses them.
  theirs.Produce[0] = 3;
});
afterAll(cleanUp);

async function converse(server, versionOf, suffix) {
  const session = new Session(codec, server.broker, versionOf, suffix);
  await Promise.all([dataScript, adminScript, groupScript, transactionScript].map((script) => script(session)));
  if (server === bucketlog) note(session);
  return session;
}

function note({ answers }) {
  for (const [label, { api, version, body }] of answers) {
    expect([label, version, body.IsInexact, body.IsClosed]).toEqual([label, version, undefined, undefined]);
    exercised.add(`${api} ${version}`);
  }
}

const within = (version, ...ranges) =>
  Math.min(Math.max(version, ...ranges.map(([first]) => first)), ...ranges.map(([, last]) => last));

test("in every version that both have, the answers are Apache Kafka's, but for the documented differences", async () => {
  const found = new Set();
  for (const round of upTo(1 + Math.max(...Object.values(ours).flat()))) {
    const versionOf = (api) => within(round, ours[api], theirs[api]);
    const sessions = await Promise.all([kafka, bucketlog].map((server) => converse(server, versionOf, round)));
    for (const line of differences(...sessions)) found.add(line.replaceAll(`-${round}"`, '"'));
  }
  const patterns = Object.values(DELIBERATE).flat();
  expect(
    [...found]
      .filter((line) => ![...patterns, AFTER_MAINTENANCE].some((pattern) => pattern.test(line)))
      .sort()
      .join("\n"),
  ).toBe("");
  expect(patterns.filter((pattern) => ![...found].some((line) => pattern.test(line)))).toEqual([]);
  const manual = readFileSync(join(import.meta.dirname, "../../docs/kafka.md"), "utf8");
  expect(Object.keys(DELIBERATE).filter((subject) => !manual.includes(`\n| ${subject} |`))).toEqual([]);
});

test("versions that Apache Kafka has dropped give the same errors as the oldest that it has", async () => {
  const errorsOf = ({ answers }, labels) =>
    labels.map((label) => [label, JSON.stringify(answers.get(label).body).match(/"ErrorCode":-?\d+/g)]);
  const oldest = await converse(bucketlog, (api) => within(0, ours[api], theirs[api]), "oldest");
  for (const round of upTo(3)) {
    const versionOf = (api) => Math.min(within(round, ours[api]), oldest.versionOf(api));
    const session = await converse(bucketlog, versionOf, `dropped${round}`);
    const labels = [...oldest.answers.keys()].filter((label) => session.answers.has(label));
    expect(errorsOf(session, labels)).toEqual(errorsOf(oldest, labels));
  }
});

test("every version of SASL's requests logs in", async () => {
  const { key } = (
    await bucketlog.http.post("/v1/keys", { name: "a", permissions: [{ access: "admin", resource: "cluster" }] })
  ).body;
  for (const round of upTo(3)) {
    const session = new Session(codec, bucketlog.broker, (api) => within(round, ours[api]));
    const unknown = await session.ask("unknown", "SaslHandshake", { Mechanism: "GSSAPI" });
    expect(unknown).toMatchObject({ ErrorCode: 33, SupportedMechanisms: ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] });
    await session.onOneConnection(async () => {
      await session.send("SaslHandshake", { Mechanism: "PLAIN" }, 1);
      await session.ask("plain", "SaslAuthenticate", { SASLAuthBytes: base64(`\0user\0${key}`) });
      expect(await session.send("ListGroups", {})).toMatchObject({ ErrorCode: 0 });
    });
    note(session);
  }
});

test("those tests have sent every advertised version of every API through kmsg", () => {
  const advertised = Object.entries(ours).flatMap(([api, [first, last]]) =>
    upTo(last + 1)
      .slice(first)
      .map((version) => `${api} ${version}`),
  );
  expect(advertised.filter((one) => !exercised.has(one))).toEqual([]);
  expect(bucketlog.printed().stderr).not.toContain("Unexpected");
});
