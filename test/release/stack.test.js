// Deploying today's construct over an earlier release's stack.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/folders.js";
import { RELEASES } from "./releases.js";

const STATEFUL = [
  "AWS::S3::Bucket",
  "AWS::DynamoDB::Table",
  "AWS::SecretsManager::Secret",
  "Custom::BucketlogKey",
  "AWS::Lambda::Url",
];

function statefulResourcesOf(root) {
  const outdir = scratchFolder();
  execFileSync(process.execPath, ["dist/aws/app.js"], { cwd: root, env: { ...process.env, CDK_OUTDIR: outdir } });
  const { Resources } = JSON.parse(readFileSync(join(outdir, "Bucketlog.template.json"), "utf8"));
  return Object.fromEntries(Object.entries(Resources).filter(([, { Type }]) => STATEFUL.includes(Type)));
}

// CloudFormation leaves a resource alone while its logical id and its properties stay the same.
test.each(RELEASES)(
  "an update from $name keeps the bucket, the table, the keys and the URL as they are",
  ({ folder }) => {
    const released = statefulResourcesOf(folder);
    expect(
      Object.values(released)
        .map(({ Type }) => Type)
        .sort(),
    ).toEqual(STATEFUL.toSorted());
    expect(statefulResourcesOf(join(import.meta.dirname, "../.."))).toEqual(released);
  },
);
