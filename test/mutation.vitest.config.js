// For scripts/mutate.js, which names the test files.
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: process.env.MUTATION_TESTS.split(" "),
    setupFiles: ["test/support/seed.js"],
    isolate: false,
    testTimeout: 60_000,
  },
});
