import { expect, test } from "vitest";
import { formatPermission } from "../../src/auth/permissions.ts";
import { OPERATIONS } from "../../src/kafka/acls/operations.ts";
import { allow } from "../suites/access.js";
import { newIssuer, trusting } from "../support/issuer.js";
import { errorsIn, newClient } from "../support/kafka-client.js";
import { newBroker } from "../support/kafka.js";
import { until } from "../support/wait.js";

const TYPES = { topic: 2, group: 3, cluster: 4, transaction: 5, user: 7 };
const ANY = { resourceType: 1, patternType: 1, operation: 1, permissionType: 1 };

async function withKey(options) {
  const broker = await newBroker(options);
  const { keys } = broker.process;
  const root = await keys.create({ name: "admin", permissions: [allow("admin:cluster")] });
  const { id, key } = await keys.create({ name: "k", permissions: [allow("read:queue:q")] });
  const { ask } = await newClient(broker.server.port, { key: root.key });
  const principal = `User:${id}`;
  const acl = (operation, type, name, fields) => ({
    resourceType: TYPES[type],
    name,
    patternType: 3,
    principal,
    host: "*",
    operation: OPERATIONS.indexOf(operation),
    permissionType: 3,
    ...fields,
  });
  const create = async (...acls) => (await ask("CreateAcls", { acls })).results.map(({ errorMessage }) => errorMessage);
  const permissions = async () => (await keys.find(id)).permissions.map(formatPermission);
  return { ...broker, id, key, principal, ask, acl, create, permissions };
}

test("a cluster without keys says that security is off", async () => {
  const { ask } = await newClient((await newBroker()).server.port);
  expect(errorsIn(await ask("DescribeAcls", ANY))).toEqual(["SECURITY_DISABLED"]);
});

test("an ACL is a permission of the key, which takes effect on its open connections", async () => {
  const { acl, create, permissions, ask, principal, server, key } = await withKey();
  const client = await newClient(server.port, { key });
  const createTopic = async (name) =>
    errorsIn(await client.ask("CreateTopics", { topics: [{ name, partitionCount: 1, replicationFactor: 1 }] }));
  expect(await createTopic("logs-1")).toEqual(["TOPIC_AUTHORIZATION_FAILED"]);
  const prefixed = { patternType: 4 };
  expect(
    await create(
      acl("Describe", "topic", "logs-1"),
      acl("Create", "topic", "logs-", prefixed),
      acl("Read", "group", "*"),
    ),
  ).toEqual([null, null, null]);
  expect(await permissions()).toEqual(["read:queue:q", "create:topic:logs-*", "read:group:*"]);
  expect(await createTopic("logs-1")).toEqual([]);
  expect(errorsIn(await client.ask("DeleteTopics", { topics: [{ name: "logs-1" }] }))).toEqual([
    "TOPIC_AUTHORIZATION_FAILED",
  ]);

  expect((await ask("DescribeAcls", { ...ANY, principal })).resources).toMatchObject([
    { name: "logs-", patternType: 4, acls: [{ principal, operation: OPERATIONS.indexOf("Create") }] },
    { name: "*", patternType: 3 },
  ]);
  expect((await ask("DeleteAcls", { filters: [{ ...ANY, principal }] })).results[0].deleted).toHaveLength(2);
  expect([await permissions(), await createTopic("logs-2")]).toEqual([
    ["read:queue:q"],
    ["TOPIC_AUTHORIZATION_FAILED"],
  ]);
});

test.each([
  [["Read", "topic", "t", { permissionType: 2 }], /deny rule/],
  [["Read", "topic", "t", { host: "10.0.0.1" }], /limited to a host, such as "10.0.0.1"/],
  [["Read", "topic", "t*"], /"\*" stands only by itself/],
  [["Read", "topic", "a b"], /must be a topic's name/],
  [["Describe", "topic", "other"], /cannot have Describe on a topic by itself/],
  [["Delete", "topic", "fine"], /cannot have Delete on a topic by itself/],
  [["ClusterAction", "cluster", "kafka-cluster"], /cannot have ClusterAction/],
  [["CreateTokens", "user", "u"], /must be a topic, a group/],
  [["Read", "topic", "t", { principal: "User:*" }], /stands for everybody/],
  [["Read", "topic", "t", { principal: "Group:x" }], /must begin with User:/],
  [["Read", "topic", "t", { principal: "User:nobody" }], /is no key/],
])("%j is refused by name, and the ACL beside it is made", async (refused, cause) => {
  const { acl, create, permissions } = await withKey();
  expect(await create(acl(...refused), acl("Read", "topic", "fine"))).toEqual([expect.stringMatching(cause), null]);
  expect(await permissions()).toEqual(["read:queue:q", "read:topic:fine"]);
});

test("a key has at most 100 permissions, and a revoked key has no ACLs", async () => {
  const { acl, create, permissions, process, id, ask, principal } = await withKey();
  const many = Array.from({ length: 100 }, (_, index) => acl("Read", "topic", `t${index}`));
  expect([new Set(await create(...many)), await permissions()]).toEqual([
    new Set(["permissions: there must be 1 to 100."]),
    ["read:queue:q"],
  ]);
  await create(many[0]);
  await process.keys.revoke(id);
  expect([(await ask("DescribeAcls", { ...ANY, principal })).resources, await create(many[1])]).toEqual([
    [],
    [expect.stringContaining("revoked")],
  ]);
});

test("with JWTs, any other user is a token's subject, and a deletion takes from all its grants", async () => {
  const { acl, create, process, ask } = await withKey({ processOptions: trusting(await newIssuer()) });
  await process.roles.grant("jwt:Billing", "manual", [allow("read:topic:a"), allow("read:queue:q")]);
  await create(acl("Write", "topic", "b", { principal: "User:Billing" }));
  const grants = async () =>
    (await process.roles.list(10)).roles[0].grants.map(
      ({ id, permissions }) => `${id} ${permissions.map(formatPermission)}`,
    );
  expect(await grants()).toEqual(["kafka-acls write:topic:b", "manual read:topic:a,read:queue:q"]);
  await ask("DeleteAcls", { filters: [{ ...ANY, principal: "User:Billing" }] });
  expect(await grants()).toEqual(["manual read:queue:q"]);
});

test("Create on the cluster is removed by the filter that names it, and a key's name is no principal", async () => {
  const { acl, create, permissions, ask } = await withKey();
  const onCluster = acl("Create", "cluster", "kafka-cluster");
  await create(onCluster);
  expect(await permissions()).toEqual(["read:queue:q", "create:topic:*"]);
  expect((await ask("DeleteAcls", { filters: [onCluster] })).results[0].deleted).toMatchObject([onCluster]);
  expect(await permissions()).toEqual(["read:queue:q"]);
  expect(await create({ ...onCluster, principal: "User:k" })).toEqual([expect.stringMatching(/a key's name/)]);
});

test("edits of permissions may land in any order, but a stalled one does not undo a removal", async () => {
  const { process, id } = await withKey();
  const createdMs = Date.now();
  await until("time to pass", () => Date.now() > createdMs + 20);
  const edits = [
    (edit, arrivalMs) => process.keys.editPermissions(id, edit, arrivalMs),
    (edit, arrivalMs) => process.roles.editPermissions("jwt:s", "kafka-acls", edit, arrivalMs),
  ];
  const adding = (name) => (before) => [...before, allow(`read:topic:${name}`)];
  const removing = (name) => (before) => before.filter((one) => one.name !== name);
  for (const edit of edits) {
    for (const [index, name] of ["a", "b", "c"].entries()) await edit(adding(name), createdMs + 5 - index);
    for (const [index, name] of ["a", "b"].entries()) await edit(removing(name), createdMs + 20 - 10 * index);
    await expect(edit(adding("a"), createdMs + 15)).rejects.toMatchObject({ code: "request_expired" });
  }
  expect(await process.roles.permissionsOf("jwt:s")).toEqual([allow("read:topic:c")]);
});
