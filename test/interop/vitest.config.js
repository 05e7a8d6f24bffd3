import { defineConfig } from "vitest/config";
import base from "../../vitest.config.js";

import { byLength } from "../support/length.js";

/** MirrorMaker 2 takes minutes to copy offsets. The short run has the Java clients and tools that it is built on. */
const exclude = byLength({ short: ["test/interop/mirror.test.js"], long: [] });

export default defineConfig({
  test: { ...base.test, include: ["test/interop/*.test.js"], exclude, testTimeout: 300_000, hookTimeout: 120_000 },
});
