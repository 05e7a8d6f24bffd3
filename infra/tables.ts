import { Aws, Stack } from "aws-cdk-lib/core";
import { CfnDatabase } from "aws-cdk-lib/aws-glue";
import type { IGrantable } from "aws-cdk-lib/aws-iam";
import type { IKey } from "aws-cdk-lib/aws-kms";
import type { Function as LambdaFunction } from "aws-cdk-lib/aws-lambda";
import type { IBucket } from "aws-cdk-lib/aws-s3";
import type { Construct } from "constructs";
import { GLUE_DATABASE_VARIABLE } from "../src/lambda/metric-and-resource-names.ts";
import type { GlueProps } from "./props.ts";
import { allow, allowKey, TABLES } from "./roles.ts";

export interface GlueDatabase {
  name: string;
  /** Of the catalog, the database and its tables. Glue checks an action against all three. */
  arns: string[];
}

/** The maintenance function keeps the database's tables up to date. */
export function createGlueDatabase(
  scope: Construct,
  { databaseName }: GlueProps,
  maintenance: LambdaFunction,
): GlueDatabase {
  const { ref: name } = new CfnDatabase(scope, "GlueDatabase", {
    catalogId: Aws.ACCOUNT_ID,
    databaseInput: { name: databaseName, description: "The tables of Bucketlog's topics" },
  });
  const arns = ["catalog", `database/${name}`, `table/${name}/*`].map((resource) =>
    Stack.of(scope).formatArn({ service: "glue", resource }),
  );
  maintenance.addEnvironment(GLUE_DATABASE_VARIABLE, name);
  allow(maintenance, ["glue:GetTables", "glue:CreateTable", "glue:UpdateTable", "glue:DeleteTable"], arns);
  return { name, arns };
}

export function allowReadingTables(
  grantee: IGrantable,
  bucket: IBucket,
  key: IKey | undefined,
  database: GlueDatabase | undefined,
): void {
  allow(grantee, ["s3:GetObject"], [bucket.arnForObjects(`${TABLES}*`)]);
  allow(grantee, ["s3:ListBucket"], [bucket.bucketArn], { StringLike: { "s3:prefix": `${TABLES}*` } });
  allow(grantee, ["s3:GetBucketLocation"], [bucket.bucketArn]);
  allowKey(grantee, key, "s3", ["kms:Decrypt"]);
  const reads = ["GetDatabase", "GetDatabases", "GetTable", "GetTables", "GetPartition", "GetPartitions"];
  allow(
    grantee,
    reads.map((action) => `glue:${action}`),
    database?.arns ?? [],
  );
}
