import { fileURLToPath } from "node:url";
import { Duration } from "aws-cdk-lib/core";
import type { Role } from "aws-cdk-lib/aws-iam";
import { Architecture, Code, Function as LambdaFunction, type FunctionOptions, Runtime } from "aws-cdk-lib/aws-lambda";
import type { Construct } from "constructs";
import { UPGRADE_STACK_VARIABLE } from "../src/lambda/metric-and-resource-names.ts";
import { acknowledge } from "./cdk-nag.ts";
import type { BucketlogProps } from "./props.ts";
import { allow, createRole, type Job, usesObjects } from "./roles.ts";
import { rootStackOf } from "./stacks.ts";
import type { Storage } from "./storage.ts";

/** The bundles are built beside this module, and hold no native code. */
export function bundlePath(name: string): string {
  return fileURLToPath(new URL(`functions/${name}`, import.meta.url));
}

export function environmentOf(
  job: Job,
  { bucket, table, fastIntake }: Storage,
  { metrics }: BucketlogProps = {},
): Record<string, string> {
  return {
    BUCKETLOG_BUCKET: bucket.bucketName,
    BUCKETLOG_TABLE: table.tableName,
    ...(usesObjects(job) && fastIntake?.environment),
    ...(metrics === false && { BUCKETLOG_METRICS: "false" }),
  };
}

export function createFunction(
  scope: Construct,
  job: Job,
  storage: Storage,
  props: BucketlogProps,
  options: FunctionOptions,
  role?: Role,
): LambdaFunction {
  const made = new LambdaFunction(scope, job, {
    code: Code.fromAsset(bundlePath(job.toLowerCase())),
    handler: "index.handler",
    runtime: Runtime.NODEJS_24_X,
    architecture: Architecture.ARM_64,
    memorySize: 1024,
    timeout: Duration.minutes(5),
    ...createRole(scope, job, storage, props, role),
    ...options,
    environment: { ...environmentOf(job, storage, props), ...options.environment },
  });
  acknowledge(made, {
    L1: "The runtime is the one that the bundles are tested on, and moves with Bucketlog's releases.",
  });
  return made;
}

/** Lets the function raise the format level once the stack has been deployed, unless the level is held. */
export function allowUpgrade(upgrader: LambdaFunction, { holdFormatLevel }: BucketlogProps): void {
  if (holdFormatLevel) return;
  const { stackId } = rootStackOf(upgrader);
  upgrader.addEnvironment(UPGRADE_STACK_VARIABLE, stackId);
  allow(upgrader, ["cloudformation:DescribeStacks"], [stackId]);
}

export function jwtEnvironmentOf({ jwt }: Pick<BucketlogProps, "jwt">): Record<string, string> {
  if (!jwt) return {};
  return {
    BUCKETLOG_JWT_ISSUER: jwt.issuer,
    BUCKETLOG_JWT_AUDIENCE: jwt.audience,
    BUCKETLOG_JWT_KEY_SET: jwt.keySetUrl,
  };
}
