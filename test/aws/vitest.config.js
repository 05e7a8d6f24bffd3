import { defineConfig } from "vitest/config";
import base from "../../vitest.config.js";

export default defineConfig({
  test: {
    ...base.test,
    include: ["test/aws/*.test.js"],
    exclude: [],
    globalSetup: ["test/aws/start-services.js"],
    fileParallelism: false,
  },
});
