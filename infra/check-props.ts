// What can be refused at synthesis is, since a deployment takes minutes to fail. A token is checked when it is deployed.
import { type Duration, Token } from "aws-cdk-lib/core";
import { checkFields } from "../src/base/check-fields.ts";
import { invalid } from "../src/base/errors.ts";
import { checkOrigins } from "../src/base/origins.ts";
import { Routes } from "../src/pubsub/routes.ts";
import type {
  BucketlogAttributes,
  BucketlogProps,
  FastIntakeProps,
  GlueProps,
  GrantProps,
  JwtProps,
  KeyRotation,
} from "./props.ts";

export function checkProps(props: BucketlogProps): void {
  const { compute = "function", maxConcurrency, corsOrigins = [], backup, bucket, table, servers } = props;
  checkCount("servers.count", servers?.count, 20);
  checkCompute(compute);
  checkCount("maxConcurrency", maxConcurrency, 1_000_000);
  if (compute === "web" && maxConcurrency === 1)
    throw invalid("maxConcurrency", 'it must be at least 2 when compute is "web".');
  checkOrigins(
    corsOrigins.filter((origin) => !Token.isUnresolved(origin)),
    "corsOrigins",
  );
  checkCount("backup, in days,", backup?.toDays({ integral: false }), 35);
  if (backup && (bucket ?? table)) {
    throw invalid(
      "backup",
      "it covers only a new bucket and table together. With your own, set it up on both yourself.",
    );
  }
  if (servers?.direct && servers.tls) {
    const problem = "the load balancer terminates TLS, so direct connections would not be encrypted";
    throw invalid("servers.direct", `${problem}. Leave out either direct or tls.`);
  }
  if (typeof servers?.mqtt === "object") {
    checkFields("servers.mqtt", servers.mqtt, ["routes"]);
    const known = servers.mqtt.routes?.filter((route) => !Token.isUnresolved(route));
    new Routes(known, "servers.mqtt.routes");
  }
  if (props.jwt !== undefined) checkJwt(props.jwt);
  if (props.glue !== undefined) checkGlue(props.glue);
  if (props.fastIntake !== undefined) checkFastIntake(props.fastIntake, props);
  checkGrantProps(props);
}

function checkFastIntake(fastIntake: FastIntakeProps, { backup, encryptionKey }: BucketlogProps): void {
  checkFields("fastIntake", fastIntake, ["zoneIds", "drainOnly"]);
  const zoneIds: unknown = fastIntake.zoneIds;
  // A token is refused too, since each bucket's logical id is made from its zone's.
  const isZoneId = (id: unknown): boolean => typeof id === "string" && /^[a-z]+\d+-az\d+$/.test(id);
  if (!Array.isArray(zoneIds) || zoneIds.length !== 2 || zoneIds[0] === zoneIds[1] || !zoneIds.every(isZoneId)) {
    const rule = 'it must be two different zone ids, written out, such as ["use1-az4", "use1-az5"]';
    throw invalid("fastIntake.zoneIds", `${rule}. A name such as us-east-1a is not an id.`);
  }
  if (backup) {
    const problem = "S3 Express keeps no old versions, so a restore would lack the records that were not yet sealed";
    throw invalid("fastIntake", `${problem}. Leave out either fastIntake or backup.`);
  }
  if (encryptionKey && "aliasName" in encryptionKey)
    throw invalid("encryptionKey", "S3 Express does not take an alias. With fastIntake, give the key itself.");
}

const REQUIRED_ATTRIBUTES = ["name", "url", "setupFunctionArn", "maintenanceFunctionArn"] as const;
const OTHER_ATTRIBUTES = [
  "signedApiArn",
  "compute",
  "encryptionKeyArn",
  "dispatcherRoleArn",
  "keyRotation",
  "variablePrefix",
];

export function checkAttributes(attributes: BucketlogAttributes & GrantProps): void {
  checkFields("attributes", attributes, [...REQUIRED_ATTRIBUTES, ...OTHER_ATTRIBUTES]);
  for (const field of REQUIRED_ATTRIBUTES) {
    if (!attributes[field])
      throw invalid(
        field,
        'it is missing. The log\'s stack has every attribute in its output that ends in "Attributes".',
      );
  }
  checkCompute(attributes.compute ?? "function");
  checkGrantProps(attributes);
}

function checkCompute(compute: string): void {
  if (!["function", "web"].includes(compute)) throw invalid("compute", 'it must be "function" or "web".');
}

function checkGrantProps({ keyRotation, variablePrefix }: GrantProps): void {
  if (keyRotation) checkRotation("keyRotation", keyRotation);
  if (variablePrefix !== undefined && !/^(?!AWS(?:_|$))[A-Za-z]\w*$/.test(variablePrefix))
    throw invalid(
      "variablePrefix",
      'it must be a letter followed by letters, digits and "_", and not begin with "AWS_".',
    );
}

export function checkRotation(field: string, rotation: KeyRotation): void {
  checkFields(field, rotation, ["every", "overlap"]);
  const everyDays = daysOf(`${field}.every`, rotation.every);
  checkCount(`${field}.every, in days,`, everyDays, 999);
  const overlapDays = rotation.overlap === undefined ? undefined : daysOf(`${field}.overlap`, rotation.overlap);
  if (overlapDays !== undefined && !(overlapDays >= 1 / 1440 && overlapDays < everyDays && overlapDays <= 90))
    throw invalid(`${field}.overlap`, `it must be from a minute to 90 days, and shorter than ${field}.every.`);
}

function daysOf(field: string, duration: KeyRotation["every"]): number {
  checkDuration(field, duration);
  return duration.toDays({ integral: false });
}

export function millisecondsOf(field: string, duration: Duration | undefined): number | undefined {
  if (duration !== undefined) checkDuration(field, duration);
  return duration?.toMilliseconds();
}

function checkDuration(field: string, value: unknown): void {
  if (typeof value !== "object" || value === null || !("toMilliseconds" in value))
    throw invalid(field, "it must be a Duration, such as Duration.minutes(5).");
}

export function checkCount(field: string, count: number | undefined, max: number): void {
  if (count === undefined || Token.isUnresolved(count) || (Number.isInteger(count) && count >= 1 && count <= max))
    return;
  throw invalid(field, `it must be a whole number from 1 to ${max}.`);
}

function checkJwt(jwt: JwtProps): void {
  const fields = ["issuer", "audience", "keySetUrl"] as const;
  checkFields("jwt", jwt, fields);
  for (const field of fields) if (!jwt[field]) throw invalid(`jwt.${field}`, "it is required.");
  if (!Token.isUnresolved(jwt.keySetUrl) && !(URL.canParse(jwt.keySetUrl) && /^https:/i.test(jwt.keySetUrl)))
    throw invalid("jwt.keySetUrl", "it must be an https URL.");
}

function checkGlue(glue: GlueProps): void {
  checkFields("glue", glue, ["databaseName"]);
  const name: unknown = glue.databaseName;
  if (typeof name !== "string" || !(Token.isUnresolved(name) || /^[a-z\d_]{1,255}$/.test(name)))
    throw invalid("glue.databaseName", 'it must be lower-case letters, digits and "_", as Athena needs.');
}
