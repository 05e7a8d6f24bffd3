import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, test } from "vitest";
import { deleteStack } from "../../scripts/aws-check/aws.js";
import { scratchFolder } from "../support/folders.js";
import { follow, linkPackages, ROOT, stepsOf } from "../support/manual.js";

afterAll(() => deleteStack("Orders"));

// The steps before the deployment are in test/package.
test("the tutorial's stack is deployed, and its trigger writes an order's receipt", async () => {
  const [cwd, steps] = [scratchFolder(), stepsOf("tutorial.md")];
  writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
  writeFileSync(join(cwd, "package-lock.json"), "{}");
  linkPackages(cwd, ["bucketlog", "aws-cdk", "aws-cdk-lib", "constructs", "esbuild"]);
  const NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ""} --import ${join(ROOT, "scripts/emulator-function-urls.js")}`;
  await follow([...steps.filter(({ file }) => file), ...steps.slice(-2)], {
    cwd,
    env: { ...process.env, NODE_OPTIONS },
    rewrite: (code) => code.replace("cdk deploy", "cdk deploy --require-approval never"),
  });
});
