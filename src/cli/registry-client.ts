import { hasCode } from "../client/errors.ts";
import type { Call, Transport } from "../client/transport.ts";
import type { Dependency, SchemaType } from "../schemas/format.ts";
import type { SchemaReference } from "../schemas/schema-store.ts";

export interface RegisteredSchema {
  subject: string;
  version: number;
  id: number;
  guid?: string;
  /** Absent for Avro. */
  schemaType?: SchemaType;
  schema: string;
  references?: SchemaReference[];
  metadata?: object;
  ruleSet?: object;
}

export const subjectPath = (subject: string): string => `/subjects/${encodeURIComponent(subject)}`;
export const settingPath = (setting: "config" | "mode", subject?: string): string =>
  subject === undefined ? `/${setting}` : `/${setting}/${encodeURIComponent(subject)}`;

/** Calls Bucketlog's schema registry, or any other that has Confluent's API. */
export class RegistryClient {
  constructor(
    private readonly transport: Transport,
    private readonly base = "/registry",
    private readonly headers: Record<string, string> = {},
  ) {}

  send<Answer>(method: Call["method"], path: string, query?: Call["query"], body?: object): Promise<Answer> {
    const { headers } = this;
    return this.transport.send({
      method,
      path: this.base + path,
      query,
      headers,
      body: body && JSON.stringify(body),
      idempotent: true,
    });
  }

  /** Undefined in place of a 404. */
  find<Answer>(path: string, query?: Call["query"]): Promise<Answer | undefined> {
    return this.send<Answer>("GET", path, query).catch((error: unknown) => {
      if (hasCode(error, "not_found")) return undefined;
      throw error;
    });
  }

  version(subject: string, version: number | "latest", withDeleted = false): Promise<RegisteredSchema> {
    return this.send("GET", `${subjectPath(subject)}/versions/${version}`, {
      deleted: withDeleted ? "true" : undefined,
    });
  }

  /** Each comes after those that it refers to. */
  async dependenciesOf(root: Pick<RegisteredSchema, "references">): Promise<Dependency[]> {
    const [dependencies, seen] = [[] as Dependency[], new Set<string>()];
    const addThoseOf = async ({ references = [] }: typeof root): Promise<void> => {
      for (const { name, subject, version } of references) {
        if (seen.size === seen.add(JSON.stringify([name, subject, version])).size) continue;
        const found = await this.version(subject, version, true);
        await addThoseOf(found);
        dependencies.push({ name, text: found.schema });
      }
    };
    await addThoseOf(root);
    return dependencies;
  }
}
