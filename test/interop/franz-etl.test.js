import { afterAll, expect, test } from "vitest";

import { attempt, tool } from "./processes.js";
import { cleanUp, startBucketlog } from "./servers.js";

afterAll(cleanUp);

const BALANCERS = [
  "cooperative-sticky",
  "cooperative-sticky/static",
  "range",
  "range/848",
  "sticky/848",
  "sticky/848/static",
];

// Test848RegexBrokerResolves is left out, because it reads the topic __consumer_offsets.
test.each([
  ["TestGroupETL", BALANCERS],
  ["TestTxnEtl", BALANCERS],
  ["TestShareGroup", []],
  ["TestShareGroupETL", []],
  ["TestShareGroupAckOnClose", []],
  ["TestShareGroupOffsetsAdmin", []],
])("franz-go's own %s passes", async (name, cases) => {
  const server = await startBucketlog();
  const command = [tool("go/kgo.test"), "-test.v", "-test.run", `^${name}$`];
  const env = {
    KGO_SEEDS: server.broker,
    KGO_TEST_RF: "1",
    KGO_LOG_LEVEL: "error",
    KGO_TEST_RECORDS: "500000",
  };
  const { code, stdout, stderr } = await attempt(command, "", { env, timeoutMs: 280_000 });
  const passed = Array.from(stdout.matchAll(/--- PASS: (\S+)/g), ([, one]) => one).sort();
  expect([code, passed], stdout + stderr.slice(-5000)).toEqual([0, [name, ...cases.map((one) => `${name}/${one}`)]]);
  expect((await server.stop()).stderr).toBe("");
});
