import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const FROM_RUNTIME = "The core takes time, chance and ids from its Runtime, so that a simulation can replay it.";

export default typescript.config(
  { ignores: ["dist", ".tools", ".releases", ".bucketlog", "cdk.out"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["test/browser/**"], languageOptions: { globals: globals.browser } },
  { files: ["test/**/*.ts"], extends: [typescript.configs.base] },
  {
    files: ["{src,functions,infra}/**/*.{ts,tsx}"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "no-console": "error",
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true, allowNullish: true }],
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/no-invalid-void-type": "off",
      "@typescript-eslint/no-unnecessary-type-parameters": "off",
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    files: ["src/**/*.ts"],
    ignores: [
      "src/{amqp,cli,client,console,http,kafka,lambda,monitor,mqtt,sockets,storage/adapters,targets/adapters}/**",
      "src/base/system-runtime.ts",
    ],
    rules: {
      "no-restricted-globals": [
        "error",
        ...["Date", "performance", "setTimeout", "setInterval", "setImmediate", "process", "crypto"].map((name) => ({
          name,
          message: FROM_RUNTIME,
        })),
      ],
      "no-restricted-properties": ["error", { object: "Math", property: "random", message: FROM_RUNTIME }],
      "no-restricted-imports": [
        "error",
        {
          name: "node:crypto",
          allowImportNames: ["createHash", "createHmac", "hash", "pbkdf2Sync", "timingSafeEqual"],
          message: FROM_RUNTIME,
        },
        { name: "node:timers/promises", message: FROM_RUNTIME },
      ],
    },
  },
);
