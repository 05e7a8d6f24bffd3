import { afterAll, expect, test } from "vitest";

import { attempt, tool } from "./processes.js";
import { cleanUp, startBucketlog } from "./servers.js";

afterAll(cleanUp);

test.each(["TestGroupETL", "TestTxnEtl"])("franz-go's own %s passes with its classic balancers", async (name) => {
  const server = await startBucketlog();
  const command = [tool("go/kgo.test"), "-test.v", "-test.run", `^${name}$`, "-test.skip", `${name}/.*/848`];
  const env = {
    KGO_SEEDS: server.broker,
    KGO_TEST_RF: "1",
    KGO_LOG_LEVEL: "error",
    KGO_TEST_RECORDS: "500000",
  };
  const { code, stdout, stderr } = await attempt(command, "", { env, timeoutMs: 280_000 });
  const passed = Array.from(stdout.matchAll(/--- PASS: \w+\/(\S+)/g), ([, balancer]) => balancer).sort();
  expect([code, passed], stdout + stderr.slice(-5000)).toEqual([
    0,
    ["cooperative-sticky", "cooperative-sticky/static", "range"],
  ]);
  expect((await server.stop()).stderr).toBe("");
});
