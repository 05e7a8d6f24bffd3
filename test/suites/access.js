import { expect, test } from "vitest";
import { until } from "../support/wait.js";

const PUBLIC = ["health", "ready", "openapi"];
/** Any key may call these, and sees only what it has a permission on. */
const FILTERED = ["listTopics", "listGroups", "listQueues", "listSubscriptions", "listTransactions"];

const OF_NO_TOPIC = { createProducer: 201, ownPermissions: 200 };

export const allow = (text) => {
  const [access, resource, name] = text.split(":");
  return { access, resource, name };
};

/** Walks every route in the OpenAPI document. `open` gives `admin`, an API with an admin's key, and `withKey`. */
export function everyRouteSuite(open) {
  test("every route refuses no key, a wrong key, a revoked key and a key for another topic", async () => {
    const { admin, withKey } = await open();
    const newKey = async (...texts) =>
      (await admin.post("/v1/keys", { name: "k", permissions: texts.map(allow) })).body;
    await admin.produce("secret", [{ value: "v" }]);
    const { cursor } = (await admin.post("/v1/groups/secret/poll", { topics: ["secret"] })).body;
    await admin.post("/v1/groups/secret/leave", { cursor });
    await admin.call("PUT", "/v1/queues/secret", { topic: "secret", deadLetterTopic: null });
    const revoked = await newKey("admin:cluster");
    expect((await withKey(revoked.key).get("/v1/keys")).status).toBe(200);
    await admin.call("DELETE", `/v1/keys/${revoked.id}`);
    const refusals = async () =>
      Promise.all([1, 2, 3, 4].map(async () => (await withKey(revoked.key).get("/v1/keys")).status));
    await until("the revocation", async () => (await refusals()).every((status) => status === 401));
    const other = await newKey("admin:topic:other", "admin:topic:secret-*", "admin:group:other", "admin:queue:other");
    const sameGroup = await newKey(
      "admin:topic:other",
      "write:group:secret",
      "read:group:secret",
      "admin:queue:secret",
    );

    const bodies = {
      createTopic: { name: "secret" },
      poll: { cursor },
      heartbeat: { cursor },
      commit: { cursor },
      leave: { cursor },
      resetOffsets: { to: "latest" },
      putQueue: { topic: "secret" },
      createQueue: { name: "secret", topic: "secret" },
      transact: { writes: [{ topic: "secret", records: [{ value: "v" }] }] },
      ...Object.fromEntries(
        ["ack", "release", "extend", "reject"].map((action) => [action, { receipts: ["000000000000.1"] }]),
      ),
    };
    const { paths } = (await withKey().get("/openapi.json")).body;
    const operations = Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, one]) => ({ path, method, ...one })),
    );
    const [found, expected] = [{}, {}];
    for (const { path, method, operationId, requestBody, security } of operations) {
      const url = path
        .replace("{partition}", "0")
        .replace("{id}", other.id)
        .replaceAll(/\{\w+\}/g, "secret");
      const call = (key) => withKey(key).call(method.toUpperCase(), url, requestBody && (bodies[operationId] ?? {}));
      const answers = [];
      for (const key of [undefined, `${other.key.slice(0, -1)}x`, revoked.key, other.key])
        answers.push(await call(key));
      found[operationId] = [security.length > 0, ...answers.map(({ status }) => status)];
      const forOther = FILTERED.includes(operationId) ? 200 : (OF_NO_TOPIC[operationId] ?? 403);
      expected[operationId] = PUBLIC.includes(operationId)
        ? [false, 200, 200, 200, 200]
        : [true, 401, 401, 401, forOther];
      if (FILTERED.includes(operationId)) expect(answers[3].text).not.toContain("secret");
      if (!/^.v1.(?:groups|queues)/.test(path) || !requestBody) continue;
      found[operationId].push((await call(sameGroup.key)).status);
      expected[operationId].push(403);
    }
    expect(found).toEqual(expected);
    expect(operations.length).toBeGreaterThan(24);
    expect((await withKey(sameGroup.key).get("/v1/groups/secret")).body).toMatchObject({
      topics: [],
      partitions: [],
      lag: 0,
    });
    expect((await withKey().get("/v1/unknown")).status).toBe(401);
  });
}
