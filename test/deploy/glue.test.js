import { Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { expect, onTestFinished, test } from "vitest";
import { apiOver } from "../support/api.js";
import { startProxy } from "../support/proxy.js";
import { field, record, registryOf } from "../support/schemas.js";
import { build } from "./apps.js";
import { deploy } from "./deployment.js";
import { functionUrl } from "./instances.js";
import { synthesise } from "./synthesis.js";

/** A stand-in for Glue, which lists one table a page, and checks versions as Glue's documents say. */
async function startGlue() {
  const glue = { tables: new Map(), requests: [] };
  const proxy = await startProxy("", ({ headers, body, reply }) => {
    const [action, request] = [headers["x-amz-target"].split(".")[1], JSON.parse(body)];
    const answer = (value, status = 200) => reply({ status, body: JSON.stringify(value) });
    const { TableInput, Name = TableInput?.Name, NextToken = "0", VersionId } = request;
    const [all, known] = [[...glue.tables.values()], glue.tables.get(Name)];
    glue.requests.push({ action, ...request });
    if (glue.failure) return answer({ __type: glue.failure, Message: "Refused" }, 400);
    if (action === "GetTables")
      return answer({
        TableList: all.slice(+NextToken, +NextToken + 1),
        NextToken: all[+NextToken + 1] && `${+NextToken + 1}`,
      });
    if (action === "CreateTable" && known) return answer({ __type: "AlreadyExistsException" }, 400);
    if (action === "UpdateTable" && known.VersionId !== VersionId)
      return answer({ __type: "ConcurrentModificationException" }, 400);
    if (TableInput) glue.tables.set(Name, { ...TableInput, VersionId: `${glue.requests.length}` });
    else glue.tables.delete(Name);
    return answer({});
  });
  onTestFinished(proxy.close);
  return Object.assign(glue, { url: proxy.url });
}

test("maintenance keeps Glue's tables at the newest snapshots, within its role, and leaves other tables alone", async () => {
  const synthesis = await synthesise("Bucketlog", "-c", "glueDatabaseName=events");
  const [stack, glue] = [await deploy(synthesis), await startGlue()];
  onTestFinished(stack.stop);
  const { Api, Maintenance } = stack.functions;
  Maintenance.env.AWS_ENDPOINT_URL_GLUE = glue.url;
  const api = apiOver(functionUrl(Api), "", stack.adminKey);
  const maintain = async () => (await Maintenance.invoke({}, 15_000)).error;
  const locationOf = async (topic) => (await api.get(`/v1/topics/${topic}`)).body.table.metadataLocation;
  glue.tables.set("taken", { Name: "taken" });
  await registryOf(api).register("My.orders-value", record("Order", field("ids", { type: "array", items: "long" })));
  for (const name of ["My.orders", "taken"]) await api.post("/v1/topics", { name, config: { "table.enabled": true } });

  expect(await maintain()).toBeUndefined();
  expect([...glue.tables.keys()].sort()).toEqual(["my_orders", "taken", expect.stringMatching(/^taken_\w{8}$/)]);
  expect(glue.tables.get("my_orders")).toMatchObject({
    TableType: "EXTERNAL_TABLE",
    Parameters: { table_type: "ICEBERG", metadata_location: await locationOf("My.orders") },
    StorageDescriptor: { Columns: expect.arrayContaining([{ Name: "value", Type: "struct<ids:array<bigint>>" }]) },
  });

  await api.produce("My.orders", [{ value: "v" }]);
  await api.call("DELETE", "/v1/topics/taken");
  glue.failure = "AccessDeniedException";
  expect([await maintain(), Maintenance.log]).toEqual([
    expect.any(String),
    expect.stringContaining("Updating Glue failed"),
  ]);
  glue.failure = undefined;
  expect([await maintain(), await maintain()]).toEqual([undefined, undefined]);
  expect([[...glue.tables.keys()].sort(), glue.tables.get("taken")]).toEqual([
    ["my_orders", "taken"],
    { Name: "taken" },
  ]);
  expect(glue.tables.get("my_orders").Parameters.metadata_location).toBe(await locationOf("My.orders"));
  expect(glue.requests.filter(({ action }) => action === "UpdateTable")).toMatchObject([{ SkipArchive: true }]);

  const allowed = synthesis.allowedTo(Maintenance.definition.Role).map(([action]) => action);
  const used = new Set(glue.requests.map(({ action }) => `glue:${action}`));
  expect(new Set(allowed.filter((action) => action.startsWith("glue:")))).toEqual(used);
});

test("a reader of tables gets their files and Glue's entries, and no records, writes or other objects", () => {
  const [own] = build(
    ({ log, own: stack }) =>
      log.grantReadTables(new Role(stack, "Reader", { assumedBy: new ServicePrincipal("lambda.amazonaws.com") })),
    () => ({ glue: { databaseName: "events" } }),
  );
  const allowed = own.allowedTo(`arn:${own.one("AWS::IAM::Role", "Reader").name}`);
  expect(allowed.filter(([action]) => !/^(?:s3|glue):(?:Get|List)/.test(action))).toEqual([]);
  expect(allowed.filter(([action]) => action === "s3:GetObject")).toEqual([
    ["s3:GetObject", expect.stringMatching(/\/log\/tables\/\*$/)],
  ]);
  expect(allowed).toContainEqual(["glue:GetTable", expect.stringMatching(/:table\/loggluedatabase.*\/\*$/)]);
  expect(() =>
    build(
      () => undefined,
      () => ({ glue: { databaseName: "My Events" } }),
    ),
  ).toThrow(/glue.databaseName/);
});
