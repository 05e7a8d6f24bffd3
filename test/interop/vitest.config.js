import { defineConfig } from "vitest/config";
import base from "../../vitest.config.js";

import { byLength } from "../support/length.js";

/** Each of these takes half a minute or more. The short run has the Java and Go clients that they are built on. */
const exclude = byLength({
  short: ["test/interop/{mirror,tools,franz-etl,failover,exactly-once,connect}.test.js"],
  long: [],
});

export default defineConfig({
  test: { ...base.test, include: ["test/interop/*.test.js"], exclude, testTimeout: 300_000, hookTimeout: 120_000 },
});
