// Confluent's Schema Registry API.
import { BucketlogError } from "../../base/errors.ts";
import { MIB } from "../../base/sizes.ts";
import { RegistryError } from "../../schemas/errors.ts";
import { SCHEMA_TYPES } from "../../schemas/format.ts";
import { RegistryReader, type SubjectVersion } from "../../schemas/registry-reader.ts";
import { Registry } from "../../schemas/registry.ts";
import type { StoredSchema } from "../../schemas/schema-store.ts";
import { liveVersionsOf } from "../../schemas/subjects.ts";
import type { Api } from "../api.ts";
import type { ApiContext } from "../context.ts";
import { foreignRoute } from "../foreign-api.ts";
import { REGISTRY_PATH, REGISTRY_TYPE } from "../foreign-errors.ts";
import type { Declare, RegistryRequest } from "./declare.ts";
import { idIn, isSet, pageIn, registrationIn, subjectIn, versionIn } from "./requests.ts";
import { settingsRoutes } from "./settings-routes.ts";

const MAX_LISTING_LENGTH = 4 * MIB;

export function registryRoutes(api: Api): void {
  const route: Declare = (method, path, operation, handle) =>
    foreignRoute(api, [method, REGISTRY_PATH + path, operation], async (request) => {
      const schemas = await api.bucketlog.schemas();
      const deleted = isSet(request.context, "deleted");
      const answer = await handle({ ...request, schemas, reader: new RegistryReader(schemas), deleted });
      return answer instanceof Response ? answer : respond(JSON.stringify(answer));
    });
  for (const path of ["", "/"]) route("get", path, "getRegistry", () => ({}));
  route("get", "/contexts", "getContexts", () => ["."]);
  route("get", "/schemas/types", "getSchemaTypes", () => SCHEMA_TYPES);
  schemaRoutes(route);
  subjectRoutes(route);
  changeRoutes(route);
  settingsRoutes(route);
}

function schemaRoutes(route: Declare): void {
  const byId = ({ reader, grants, context }: RegistryRequest): Promise<StoredSchema> =>
    reader.schema(grants, context.req.param("guid") ?? idIn(context), context.req.query("subject"));
  for (const path of ["/schemas/ids/:id", "/schemas/guids/:guid"])
    route("get", path, "getSchema", async (request) => schemaOnWire(request, await byId(request)));
  route("get", "/schemas/ids/:id/schema", "getSchema", async (request) =>
    respond((await schemaOnWire(request, await byId(request))).schema),
  );

  const usesOf = async (request: RegistryRequest): Promise<SubjectVersion[]> => {
    const uses: SubjectVersion[] = [];
    const { id } = await byId(request);
    for await (const one of request.reader.versionsWith(request.grants, id, request.deleted)) uses.push(one);
    return uses;
  };
  route("get", "/schemas/ids/:id/subjects", "listSchemaUses", async (request) =>
    listing(request.context, new Set((await usesOf(request)).map(({ subject }) => subject))),
  );
  route("get", "/schemas/ids/:id/versions", "listSchemaUses", async (request) =>
    listing(request.context, await usesOf(request), ({ subject, version }) => ({ subject, version })),
  );

  route("get", "/schemas", "listSchemas", (request) => {
    const { reader, grants, context, deleted } = request;
    async function* versions(): AsyncGenerator<SubjectVersion> {
      for await (const [subject, stored] of reader.subjects(grants, prefixIn(context), deleted))
        for (const version of liveVersionsOf(stored, deleted).slice(isSet(context, "latestOnly") ? -1 : 0))
          yield { ...version, subject };
    }
    return listing(context, versions(), (version) => versionOnWire(request, version));
  });
}

function subjectRoutes(route: Declare): void {
  route("get", "/subjects", "listSubjects", ({ reader, grants, context, deleted }) => {
    const onlyDeleted = isSet(context, "deletedOnly");
    async function* names(): AsyncGenerator<string> {
      for await (const [name, subject] of reader.subjects(grants, prefixIn(context), deleted || onlyDeleted))
        if (!onlyDeleted || liveVersionsOf(subject).length === 0) yield name;
    }
    return listing(context, names());
  });
  route("get", "/subjects/:subject/versions", "getVersions", async ({ reader, grants, context, deleted }) => {
    const onlyDeleted = isSet(context, "deletedOnly");
    const versions = await reader.versions(grants, subjectIn(context), deleted || onlyDeleted);
    return listing(context, onlyDeleted ? versions.filter((one) => one.isDeleted) : versions, (one) => one.version);
  });

  const named = ({ reader, grants, context, deleted }: RegistryRequest): Promise<SubjectVersion> =>
    reader.version(grants, subjectIn(context), versionIn(context), deleted);
  const oneVersion = "/subjects/:subject/versions/:version";
  route("get", oneVersion, "getVersion", async (request) => versionOnWire(request, await named(request)));
  route("get", `${oneVersion}/schema`, "getVersion", async (request) =>
    respond((await versionOnWire(request, await named(request))).schema),
  );
  route("get", `${oneVersion}/referencedby`, "listReferrers", async (request) => {
    const ids = new Set<number>();
    for await (const { id } of request.reader.referrersOf(await named(request))) ids.add(id);
    return listing(
      request.context,
      [...ids].sort((left, right) => left - right),
    );
  });
  route("post", "/subjects/:subject", "lookUpSchema", async (request) => {
    const { reader, grants, context, body, deleted } = request;
    return versionOnWire(request, await reader.lookUp(grants, subjectIn(context), registrationIn(body), deleted));
  });
  route("get", "/subjects/:subject/metadata", "getVersion", async (request) => {
    const { reader, schemas, grants, context, deleted } = request;
    const [keys = [], values = []] = [context.req.queries("key"), context.req.queries("value")];
    for (const version of (await reader.versions(grants, subjectIn(context), deleted)).reverse()) {
      const { properties } = ((await schemas.store.get(version.id)).metadata ?? {}) as {
        properties?: Record<string, unknown>;
      };
      if (keys.every((key, index) => properties?.[key] === values[index])) return versionOnWire(request, version);
    }
    throw new RegistryError("schemaNotFound", "Schema not found: no version has that metadata.");
  });
}

function changeRoutes(route: Declare): void {
  route("post", "/subjects/:subject/versions", "registerSchema", async (request) => {
    const { schemas, context, body } = request;
    return versionOnWire(
      request,
      await new Registry(schemas).register(request, subjectIn(context), registrationIn(body)),
    );
  });
  for (const path of ["/versions", "/versions/:version"])
    route(
      "post",
      `/compatibility/subjects/:subject${path}`,
      "testSchema",
      async ({ schemas, grants, context, body }) => {
        const choice = path === "/versions" ? undefined : versionIn(context);
        const messages = await new Registry(schemas).test(grants, subjectIn(context), registrationIn(body), choice);
        return { is_compatible: messages.length === 0, ...(isSet(context, "verbose") && { messages }) };
      },
    );
  for (const path of ["", "/versions/:version"])
    route("delete", `/subjects/:subject${path}`, "deleteSchema", async (request) => {
      const { schemas, context } = request;
      const choice = path === "" ? undefined : versionIn(context);
      const versions = await new Registry(schemas).delete(
        request,
        subjectIn(context),
        isSet(context, "permanent"),
        choice,
      );
      return choice === undefined ? versions : versions[0];
    });
}

/** `:*:` asks for every context, and there is only one. */
function prefixIn(context: ApiContext): string {
  return (context.req.query("subjectPrefix") ?? "").replace(/^:[*.]:/, "");
}

/** As in Confluent's answers, what is a default is left out. Protobuf is given as text, unless `format=serialized`. */
async function schemaOnWire({ schemas, context }: RegistryRequest, stored: StoredSchema) {
  const { id, guid, schemaType, references, metadata, ruleSet } = stored;
  const forms = schemaType === "PROTOBUF" ? (await schemas.store.parsed(id)).forms : undefined;
  return {
    guid,
    schemaType: schemaType === "AVRO" ? undefined : schemaType,
    references: references.length > 0 ? references : undefined,
    metadata,
    ruleSet,
    schema: (context.req.query("format") === "serialized" ? forms?.serialized : forms?.text) ?? stored.schema,
  };
}

async function versionOnWire(
  request: RegistryRequest,
  { subject, version, id, createdAtMs, isDeleted }: SubjectVersion,
) {
  const schema = await schemaOnWire(request, await request.schemas.store.get(id));
  return { subject, version, id, ...schema, ts: createdAtMs, deleted: isDeleted };
}

/** A JSON array of the page that was asked for. It is refused rather than cut short, since clients would not notice. */
async function listing<One>(
  context: ApiContext,
  all: AsyncIterable<One> | Iterable<One>,
  toWire: (one: One) => unknown = (one) => one,
): Promise<Response> {
  const { start, end } = pageIn(context);
  const parts: string[] = [];
  let [index, length] = [0, 0];
  for await (const one of all) {
    if (index >= end) break;
    if (index++ < start) continue;
    parts.push(JSON.stringify(await toWire(one)));
    if ((length += parts.at(-1)?.length ?? 0) > MAX_LISTING_LENGTH)
      throw new BucketlogError(
        "too_large",
        `The list has over ${MAX_LISTING_LENGTH} characters. Use offset and limit.`,
      );
  }
  return respond(`[${parts.join()}]`);
}

function respond(body: string): Response {
  return new Response(body, { headers: { "content-type": REGISTRY_TYPE, "x-content-type-options": "nosniff" } });
}
