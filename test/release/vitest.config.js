import { defineConfig } from "vitest/config";
import aws from "../aws/vitest.config.js";

export default defineConfig({
  test: { ...aws.test, include: ["test/release/*.test.js"], server: { deps: { external: [/\/\.releases\//] } } },
});
