import { Aws, RemovalPolicy } from "aws-cdk-lib/core";
import { type IGrantable, PolicyStatement, Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { LogGroup, RetentionDays } from "aws-cdk-lib/aws-logs";
import type { Construct } from "constructs";
import { acknowledge } from "./cdk-nag.ts";
import type { FastIntake } from "./fast-intake.ts";
import type { BucketlogProps } from "./props.ts";
import type { Storage } from "./storage.ts";

/** A function's table actions, and the prefixes that it writes and deletes. A test compares them with real use. */
interface Needs {
  table: string[];
  put: string[];
  delete: string[];
}

const WHOLE_TABLE = ["GetItem", "Query", "PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem"];
/** Whatever produces needs both, since a flush may go under either. */
const FLUSHES = ["log/intake/", "log/flushes/"];
export const TABLES = "log/tables/";
const ALL_OBJECTS = [...FLUSHES, "log/segments/", "log/queues/", "log/checkpoints/", "log/marks/", TABLES];

const PRODUCE_AND_CONSUME = {
  table: WHOLE_TABLE,
  put: [...FLUSHES, "log/queues/", "log/checkpoints/"],
  delete: ["log/checkpoints/"],
};

const NEEDS = {
  Api: PRODUCE_AND_CONSUME,
  // It produces dead letters.
  Dispatcher: PRODUCE_AND_CONSUME,
  Waker: { table: ["GetItem", "Query"], put: [], delete: [] },
  // Maintenance puts intake objects when it writes dead letters.
  Maintenance: { table: WHOLE_TABLE, put: ALL_OBJECTS, delete: ALL_OBJECTS },
  Server: {
    table: WHOLE_TABLE,
    put: ALL_OBJECTS,
    delete: ALL_OBJECTS,
  },
  // Setup deletes an item when it finds a topic whose deletion was left half done.
  Setup: { table: ["GetItem", "Query", "PutItem", "DeleteItem"], put: ["log/pairing/"], delete: [] },
} satisfies Record<string, Needs>;

export type Job = keyof typeof NEEDS;

export function createLogGroup(
  scope: Construct,
  id: string,
  { logRetention }: BucketlogProps,
  logGroupName?: string,
): LogGroup {
  return new LogGroup(scope, id, {
    logGroupName,
    retention: logRetention ?? RetentionDays.ONE_MONTH,
    removalPolicy: RemovalPolicy.DESTROY,
  });
}

export function newRole(scope: Construct, job: Job): Role {
  return new Role(scope, `${job}Role`, { assumedBy: new ServicePrincipal("lambda.amazonaws.com") });
}

/** A role of its own for each function, with a log group that it alone can write to. */
export function createRole(
  scope: Construct,
  job: Job,
  storage: Storage,
  props: BucketlogProps,
  role = newRole(scope, job),
): { role: Role; logGroup: LogGroup } {
  const logGroup = createLogGroup(scope, `${job}Logs`, props);
  logGroup.grantWrite(role);
  allowStorage(role, job, storage, props);
  return { role, logGroup };
}

/** The waker reads only the table. Setup reads records, to find where a subscription that starts from a time begins. */
export function usesObjects(job: Job): boolean {
  return job !== "Waker";
}

export function allowStorage(role: Role, job: Job, storage: Storage, props: BucketlogProps): void {
  const { bucket, table, fastIntake } = storage;
  const needs: Needs = NEEDS[job];
  const under = (prefixes: string[]): string[] => prefixes.map((prefix) => bucket.arnForObjects(`${prefix}*`));
  allow(
    role,
    needs.table.map((action) => `dynamodb:${action}`),
    [table.tableArn],
  );
  allowKey(role, table.encryptionKey ?? props.encryptionKey, "dynamodb", ["kms:Decrypt"]);
  if (!usesObjects(job)) return;

  allow(role, ["s3:GetObject"], under(["log/"]));
  allow(role, ["s3:PutObject"], under(needs.put));
  allow(role, ["s3:DeleteObject"], under(needs.delete));
  // Without this, or with a condition on it, S3 answers a read of a missing object with 403 and not 404.
  allow(role, ["s3:ListBucket"], [bucket.bucketArn]);
  acknowledge(role, { IAM5: "Objects have unique names under fixed prefixes, and the actions are all named." });

  allowKey(role, bucket.encryptionKey ?? props.encryptionKey, "s3", ["kms:Decrypt", "kms:GenerateDataKey"]);
  if (fastIntake) allowFastIntake(role, fastIntake, props);
}

/** A session covers every object of a directory bucket, so this cannot be narrowed to actions or prefixes. */
function allowFastIntake(role: Role, { buckets }: FastIntake, { encryptionKey }: BucketlogProps): void {
  const bucketArns = buckets.map(({ attrArn }) => attrArn);
  allow(role, ["s3express:CreateSession"], bucketArns);
  if (!encryptionKey) return;
  // AWS documents the encryption context that directory buckets use, so the key is limited by that.
  allow(role, ["kms:Decrypt", "kms:GenerateDataKey"], [encryptionKey.keyArn], {
    "ForAnyValue:StringEquals": { "kms:EncryptionContextKeys": "aws:s3express:arn" },
  });
}

/** Changes only the grantee's policy, so that a grantee in another stack causes no dependency cycle. */
export function allow(
  { grantPrincipal }: IGrantable,
  actions: string[],
  resources: string[],
  conditions?: Record<string, unknown>,
): void {
  if (resources.length > 0)
    grantPrincipal.addToPrincipalPolicy(new PolicyStatement({ actions, resources, conditions }));
}

export function allowKey(
  grantee: IGrantable,
  key: BucketlogProps["encryptionKey"],
  service: string,
  actions: string[],
): void {
  const viaService = `${service}.${Aws.REGION}.amazonaws.com`;
  if (key) allow(grantee, actions, [key.keyArn], { StringEquals: { "kms:ViaService": viaService } });
}
