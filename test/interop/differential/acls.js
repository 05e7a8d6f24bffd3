const [ANY, TOPIC, GROUP, CLUSTER, TRANSACTION] = [1, 2, 3, 4, 5];
const [MATCH, LITERAL, PREFIXED] = [2, 3, 4];
const [ALL, READ, WRITE, CREATE, ALTER, DESCRIBE] = [2, 3, 4, 5, 7, 8];
const [DENY, ALLOW] = [2, 3];

/** `session.principal` has no ACLs before this, or after it. */
export async function aclScript(session) {
  const { principal: Principal } = session;
  const acl = (ResourceType, ResourceName, Operation, fields) => ({
    ResourceType,
    ResourceName,
    ResourcePatternType: LITERAL,
    Principal,
    Host: "*",
    Operation,
    PermissionType: ALLOW,
    ...fields,
  });
  const filter = (fields) => ({
    ResourceType: ANY,
    ResourcePatternType: ANY,
    Principal,
    Operation: ANY,
    PermissionType: ANY,
    ...fields,
  });
  const create = (label, ...Creations) => session.ask(label, "CreateAcls", { Creations });
  const describe = (label, fields) => session.ask(label, "DescribeAcls", filter(fields));
  const remove = (label, ...filters) => session.ask(label, "DeleteAcls", { Filters: filters.map(filter) });

  await describe("none");
  await create(
    "of each kind",
    acl(TOPIC, "orders", READ),
    acl(TOPIC, "orders", WRITE),
    acl(TOPIC, "ord", CREATE, { ResourcePatternType: PREFIXED }),
    acl(TOPIC, "*", READ),
    acl(GROUP, "billing", ALL),
    acl(TRANSACTION, "pay", WRITE),
    acl(CLUSTER, "kafka-cluster", DESCRIBE),
  );
  await create("the same again", acl(TOPIC, "orders", READ));
  await create("no name", acl(TOPIC, "", READ));
  await create("another cluster", acl(CLUSTER, "other", DESCRIBE));
  await session.settle();
  await describe("all");
  await describe("one name", { ResourceType: TOPIC, ResourceName: "orders", ResourcePatternType: LITERAL });
  await describe("all that apply", { ResourceType: TOPIC, ResourceName: "orders", ResourcePatternType: MATCH });
  await describe("prefixes", { ResourcePatternType: PREFIXED });
  await describe("one operation", { Operation: WRITE });
  await describe("deny rules", { PermissionType: DENY });
  await describe("a host", { Host: "10.0.0.1" });
  await remove("one operation", { Operation: WRITE });
  await remove("nothing", { ResourceName: "other" });
  await session.settle();
  await describe("after a deletion");
  await remove("two filters", { ResourceType: TOPIC }, { ResourceType: GROUP });
  await remove("the rest", {});

  await create("a deny rule", acl(TOPIC, "orders", READ, { PermissionType: DENY }));
  await create("a host", acl(TOPIC, "orders", READ, { Host: "10.0.0.1" }));
  await create("an operation that no permission is", acl(TOPIC, "orders", ALTER));
  await session.send("DeleteAcls", { Filters: [filter()] });
  await session.settle();
}
