import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { upTo } from "../../src/base/collections.ts";
import { APIS } from "../../src/kafka/apis/index.ts";
import { allow } from "../suites/access.js";
import { apiAt } from "../support/api.js";
import { byLength } from "../support/length.js";
import "../support/seed.js";
import { aclScript } from "./differential/acls.js";
import { adminScript } from "./differential/admin.js";
import { differences } from "./differential/compare.js";
import { consumerGroupScript } from "./differential/consumer-groups.js";
import { dataScript } from "./differential/data.js";
import { AFTER_MAINTENANCE, DELIBERATE, DELIBERATE_FOR_ODD } from "./differential/deliberate.js";
import { groupScript } from "./differential/groups.js";
import { CHANGES, describeChanges, errorsIn, oddRequest } from "./differential/odd-requests.js";
import { base64, Session, startCodec } from "./differential/session.js";
import { shareGroupScript } from "./differential/share-groups.js";
import { transactionScript } from "./differential/transactions.js";
import { cleanUp, startBucketlog, startKafka } from "./servers.js";

const SCRIPTS = [
  dataScript,
  adminScript,
  groupScript,
  transactionScript,
  consumerGroupScript,
  shareGroupScript,
  aclScript,
];

let codec, kafka, bucketlog, ours, theirs, principal;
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
    startKafka({
      "auto.create.topics.enable": false,
      "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
      "super.users": "User:ANONYMOUS",
      "group.consumer.assignment.interval.ms": 0,
      "group.share.assignment.interval.ms": 0,
    }),
    startBucketlog(["--auto-create-topics", "false"]),
  ]);
  const newKey = async (http, permission) =>
    (await http.post("/v1/keys", { name: "k", permissions: [allow(permission)] })).body;
  bucketlog.key = (await newKey(bucketlog.http, "admin:cluster")).key;
  // A permission on a queue is no ACL, so this key begins with none.
  principal = `User:${(await newKey(apiAt(bucketlog.url, bucketlog.key), "read:queue:q")).id}`;
  [theirs, ours] = [await rangesOf(kafka), await rangesOf(bucketlog)];
  // Apache Kafka advertises three more for librdkafka's sake, and refuses them.
  theirs.Produce[0] = 3;
});
afterAll(cleanUp);

const sessionWith = (server, versionOf, suffix) =>
  Object.assign(new Session(codec, server.broker, versionOf, suffix, server.key), { principal });

/** Each script has a session of its own. Returns one that has all their answers. */
async function converse(server, versionOf, suffix, scripts = SCRIPTS) {
  const all = sessionWith(server, versionOf, suffix);
  const run = async (script) => {
    const session = Object.assign(sessionWith(server, versionOf, suffix), { answers: all.answers });
    await script(session);
  };
  await Promise.all(scripts.map(run));
  if (server === bucketlog) note(all);
  return all;
}

function note({ answers }) {
  for (const [label, { api, version, body }] of answers) {
    expect([label, version, body.IsInexact, body.IsClosed]).toEqual([label, version, undefined, undefined]);
    exercised.add(`${api} ${version}`);
  }
}

const within = (version, ...ranges) =>
  Math.min(Math.max(version, ...ranges.map(([first]) => first)), ...ranges.map(([, last]) => last));

/** Every line must be in `deliberate`, whose every pattern must match a line and have its row in the manual. */
function expectOnly(lines, deliberate, ...tolerated) {
  const patterns = Object.values(deliberate).flat();
  const unexplained = lines.filter((line) => ![...patterns, ...tolerated].some((pattern) => pattern.test(line)));
  expect(unexplained.sort().join("\n")).toBe("");
  expect(patterns.filter((pattern) => !lines.some((line) => pattern.test(line)))).toEqual([]);
  const manual = readFileSync(join(import.meta.dirname, "../../docs/kafka.md"), "utf8");
  expect(Object.keys(deliberate).filter((subject) => !manual.includes(`\n| ${subject} |`))).toEqual([]);
}

test("every API that is served has Apache Kafka's newest version", () => {
  expect(Object.keys(ours).filter((api) => ours[api][1] !== theirs[api][1])).toEqual([]);
});

/** The last round in which each script meets a version of its own APIs that is new. */
const LAST_ROUNDS = new Map([
  [dataScript, 18],
  [consumerGroupScript, 10],
  [shareGroupScript, 2],
  [aclScript, 3],
  [groupScript, 10],
]);
/** The rounds between these differ only in APIs that other scripts are about. */
const SKIPPED_ROUNDS = new Map([
  [consumerGroupScript, [2, 3, 4, 6, 7, 8]],

  [aclScript, [0]],
]);

test("in every version that both have, the answers are Apache Kafka's, but for the documented differences", async () => {
  const found = new Set();
  for (const round of upTo(1 + Math.max(...Object.values(ours).flat()))) {
    const versionOf = (api) => within(round, ours[api], theirs[api]);
    const scripts = SCRIPTS.filter(
      (script) => round <= (LAST_ROUNDS.get(script) ?? 13) && !SKIPPED_ROUNDS.get(script)?.includes(round),
    );
    const sessions = await Promise.all([kafka, bucketlog].map((server) => converse(server, versionOf, round, scripts)));
    for (const line of differences(...sessions)) found.add(line.replaceAll(`-${round}"`, '"'));
  }
  expectOnly([...found], DELIBERATE, AFTER_MAINTENANCE);
});

test("odd requests get Apache Kafka's errors, but for the documented differences", async () => {
  const sessions = [kafka, bucketlog].map((server) => sessionWith(server, undefined, "odd"));
  await Promise.all(sessions.map((session) => session.createTopic("odd", 1)));
  let serial = 0;
  async function errorsFor(api, version, changes) {
    const request = oddRequest(api, changes, "odd", `odd-${serial++}`);
    return (await Promise.all(sessions.map((session) => session.send(api, request, version)))).map(errorsIn);
  }
  const [found, agreed] = [new Set(), []];
  for (const [api, changes] of Object.entries(CHANGES)) {
    for (const version of new Set([0, Infinity].map((end) => within(end, ours[api], theirs[api])))) {
      for (const change of changes) {
        const [expected, actual] = await errorsFor(api, version, [change]);
        if (expected !== actual) found.add(`${api}: ${describeChanges([change])} | ${expected} | ${actual}`);
        else agreed.push({ api, version, change });
      }
    }
  }
  expectOnly([...found], DELIBERATE_FOR_ODD);

  // With two faults, a broker may report either. So only whether the request is refused is compared.
  const alike = (one) => agreed.filter(({ api, version }) => api === one.api && version === one.version);
  const pairs = fc.constantFrom(...agreed).chain((one) => fc.tuple(fc.constant(one), fc.constantFrom(...alike(one))));
  const differing = new Set();
  for (const [{ api, version, change }, other] of fc.sample(pairs, byLength({ short: 150, long: 3000 }))) {
    const [expected, actual] = await errorsFor(api, version, [change, other.change]);
    const what = `${api} ${version}: ${describeChanges([change, other.change])}`;
    if ((actual === "none") !== (expected === "none")) differing.add(what);
  }
  // Apache Kafka answers only the last mention of a partition, so it does not see what is wrong with the first.
  expect([...differing].filter((what) => !/^Fetch \d+: \S+="twice" Topics\.0/.test(what))).toEqual([]);
});

test("versions that Apache Kafka has dropped give the same errors as the oldest that it has", async () => {
  const errorsOf = ({ answers }, labels) =>
    labels.map((label) => [label, JSON.stringify(answers.get(label).body).match(/"ErrorCode":-?\d+/g)]);
  const scripts = [dataScript, adminScript, groupScript, transactionScript];
  const oldest = await converse(bucketlog, (api) => within(0, ours[api], theirs[api]), "oldest", scripts);
  for (const round of upTo(3)) {
    const versionOf = (api) => Math.min(within(round, ours[api]), oldest.versionOf(api));
    const session = await converse(bucketlog, versionOf, `dropped${round}`, scripts);
    const labels = [...oldest.answers.keys()].filter((label) => session.answers.has(label));
    expect(errorsOf(session, labels)).toEqual(errorsOf(oldest, labels));
  }
});

test("every version of SASL's requests logs in", async () => {
  const { key } = bucketlog;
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
