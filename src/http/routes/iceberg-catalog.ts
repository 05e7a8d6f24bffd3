// The part of Iceberg's REST catalog that a reader needs.
import { NEEDS } from "../../auth/required-permissions.ts";
import { BucketlogError, invalid, orIf } from "../../base/errors.ts";
import { quote } from "../../base/text.ts";
import { metadataLocationOf, type TablePointer } from "../../tables/pointer.ts";
import { readTable } from "../../tables/table-admin.ts";
import type { Api } from "../api.ts";
import type { ApiContext } from "../context.ts";
import { type ForeignRequest, foreignRoute } from "../foreign-api.ts";
import { CATALOG_PATH } from "../foreign-errors.ts";

const NAMESPACE = "bucketlog";
/** Without a page size, the specification wants every table in one answer. */
const MAX_LISTED_TABLES = 10_000;
const ENDPOINTS = [
  "GET /v1/{prefix}/namespaces",
  ...["GET", "HEAD"].map((method) => `${method} /v1/{prefix}/namespaces/{namespace}`),
  "GET /v1/{prefix}/namespaces/{namespace}/tables",
  ...["GET", "HEAD"].map((method) => `${method} /v1/{prefix}/namespaces/{namespace}/tables/{table}`),
];

export function catalogRoutes(api: Api): void {
  const { context: storage, topics, catalogue } = api.bucketlog;
  const route = (path: string, operation: string, answer: (request: ForeignRequest) => unknown): void =>
    foreignRoute(api, ["get", `${CATALOG_PATH}/v1${path}`, operation], async (request) => {
      const { context } = request;
      requireNamespace(context.req.param("namespace") ?? NAMESPACE);
      const body = await answer(request);
      return context.req.method === "HEAD" ? context.body(null, 204) : context.json(body);
    });

  route("/config", "getCatalogConfig", () => ({ defaults: {}, overrides: {}, endpoints: ENDPOINTS }));
  route("/namespaces", "getNamespaces", ({ context }) => {
    const parent = context.req.query("parent");
    if (parent) requireNamespace(parent);
    return { namespaces: parent ? [] : [[NAMESPACE]] };
  });
  route("/namespaces/:namespace", "getNamespace", () => ({ namespace: [NAMESPACE], properties: {} }));

  route("/namespaces/:namespace/tables", "listTables", async ({ grants, context }) => {
    const [identifiers, pageSize] = [[] as { namespace: string[]; name: string }[], pageSizeIn(context)];
    for await (const { name, read } of catalogue.list(context.req.query("pageToken") || undefined)) {
      if (!grants.allow(...NEEDS.readTopic, name)) continue;
      const hasTable = async (): Promise<boolean> =>
        read().settings["table.enabled"] && ((await readTable(storage, read()))?.snapshots.length ?? 0) > 0;
      if (!(await hasTable().catch(orIf("data_damaged", false)))) continue;
      if (identifiers.length === pageSize) return { identifiers, "next-page-token": identifiers.at(-1)?.name };
      identifiers.push({ namespace: [NAMESPACE], name });
    }
    return { identifiers };
  });

  route("/namespaces/:namespace/tables/:table", "loadTable", async ({ grants, context }) => {
    const name = context.req.param("table") ?? "";
    grants.require(...NEEDS.readTopic, name);
    const topic = await topics.find(name).catch(orIf("invalid_request", undefined));
    const pointer = topic?.settings["table.enabled"] ? await readTable(storage, topic) : undefined;
    if (!topic || !pointer?.snapshots.length) {
      const cause = topic?.settings["table.enabled"]
        ? "Maintenance has yet to write it."
        : "Set table.enabled on a topic of that name.";
      throw new BucketlogError("not_found", `There is no table ${quote(name)}. ${cause}`);
    }
    return loaded(topic.id, pointer);
  });

  api.app.on(["POST", "PUT", "DELETE"], `${CATALOG_PATH}/*`, () => {
    throw new BucketlogError("method_not_allowed", "This catalog is read-only. A table changes only with its topic.");
  });
}

async function loaded(topicId: string, pointer: TablePointer): Promise<object> {
  const { metadataOf } = await import("../../tables/metadata.ts");
  return { "metadata-location": metadataLocationOf(pointer), metadata: metadataOf(topicId, pointer), config: {} };
}

function requireNamespace(name: string): void {
  if (name === NAMESPACE) return;
  const error = new BucketlogError("not_found", `There is no namespace ${quote(name)}. The only one is ${NAMESPACE}.`);
  throw Object.assign(error, { type: "NoSuchNamespaceException" });
}

function pageSizeIn(context: ApiContext): number {
  const text = context.req.query("pageSize") ?? `${MAX_LISTED_TABLES}`;
  if (!/^[1-9]\d{0,9}$/.test(text)) throw invalid("pageSize", "it must be a whole number from 1.");
  return Math.min(MAX_LISTED_TABLES, Number(text));
}
