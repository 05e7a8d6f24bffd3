import { BucketlogClient } from "bucketlog/client";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  cloudFormation,
  deleteStack,
  deployApp,
  findResource,
  invoke,
  readSecret,
  resourcesOf,
} from "../../scripts/aws-check/aws.js";
import { incidentSuite } from "../browser/incident-suite.js";
import { withPage } from "../browser/page.js";
import { apiAt } from "../support/api.js";

let resources, template, admin, access;
const run = (id, event) => invoke(findResource(resources, id), event);

beforeAll(async () => {
  const { Shop } = await deployApp("node examples/cdk/app.js");
  resources = await resourcesOf("Shop");
  template = JSON.parse((await cloudFormation().getTemplate({ StackName: "Shop" })).TemplateBody).Resources;
  const key = await readSecret(findResource(resources, "LogAdminSecret"));
  // A browser cannot be redirected as `fetch` is, so this is the emulator's own address for the function's URL.
  access = {
    url: `${process.env.AWS_ENDPOINT_URL}/_aws/lambda-url/${new URL(Shop.LogUrl).hostname.split(".")[0]}`,
    key,
  };
  ({ admin } = new BucketlogClient(access));
});
afterAll(() => deleteStack("Shop"));

test("the example's functions place, bill and mail an order", async () => {
  const order = { id: "order-1", customer: "c-7", total: 12.5 };
  expect((await run("placeOrder", order)).result).toEqual((await run("placeOrder", order)).result);
  await expect.poll(() => admin.describeGroup("billing"), { timeout: 60_000, interval: 500 }).toMatchObject({ lag: 0 });
  expect((await admin.describeGroup("billing")).partitions.filter(({ committed }) => committed > 0)).toMatchObject([
    { committed: 1 },
  ]);
  await expect
    .poll(async () => (await admin.describeQueue("receipts")).counts, { timeout: 60_000, interval: 500 })
    .toMatchObject({ ready: 0, acknowledged: 1 });
});

test("the metrics that its alarms watch are published, and no others", async () => {
  const { Input } = findResource(template, "LogMetrics1").Properties.Targets[0];
  const { log } = await run("LogMaintenance", JSON.parse(Input));
  const published = log.match(/\{"_aws".*/g).flatMap((text) => {
    const line = JSON.parse(text);
    const [{ Namespace, Dimensions, Metrics }] = line._aws.CloudWatchMetrics;
    const dimensions = Dimensions[0].toSorted().map((Name) => ({ Name, Value: line[Name] }));
    return Metrics.map(({ Name }) => ({ Namespace, MetricName: Name, Dimensions: dimensions, value: line[Name] }));
  });
  const watched = ["ReceiptsFailed", "BillingIsLate"].map((id) => {
    const { Namespace, MetricName, Dimensions } = findResource(template, id).Properties;
    return { Namespace, MetricName, Dimensions, value: 0 };
  });
  expect(published.toSorted((a, b) => a.MetricName.localeCompare(b.MetricName))).toEqual(watched);
});

describe("the console, from the deployed function", () => {
  withPage(() => access);
  incidentSuite(() => ({ client: new BucketlogClient(access), api: apiAt(access.url, access.key) }));
});
