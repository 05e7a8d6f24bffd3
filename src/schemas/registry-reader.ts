import type { Grants } from "../auth/permissions.ts";
import { unlessDamaged } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Context } from "../storage/context.ts";
import { mayRead, requireOnSubject } from "./access.ts";
import { invalidSchema, RegistryError, subjectNotFound } from "./errors.ts";
import type { SchemaDefinition, SchemaStore, StoredSchema } from "./schema-store.ts";
import { liveVersionsOf, type Subject, type Subjects, type Version } from "./subjects.ts";

export interface RegistryServices {
  context: Context;
  store: SchemaStore;
  subjects: Subjects;
}

export type VersionChoice = number | "latest";

export interface SubjectVersion extends Version {
  subject: string;
}

/** The registry's requests that change nothing. `withDeleted` includes what is soft-deleted. */
export class RegistryReader {
  constructor(private readonly services: RegistryServices) {}

  /** Those that have versions, and that the caller may read. One that is damaged is left out, with a warning. */
  async *subjects(grants: Grants, prefix: string, withDeleted: boolean): AsyncGenerator<[string, Subject]> {
    for await (const { name, read } of this.services.subjects.list(prefix)) {
      if (!mayRead(grants, name)) continue;
      const subject = unlessDamaged(read);
      if (!subject)
        this.services.context.observer.warn(`The subject ${quote(name)} is damaged, and is left out of a listing.`);
      else if (liveVersionsOf(subject, withDeleted).length > 0) yield [name, subject];
    }
  }

  async versions(grants: Grants, name: string, withDeleted = false): Promise<SubjectVersion[]> {
    requireOnSubject(grants, "read", name);
    const versions = liveVersionsOf(await this.services.subjects.read(name), withDeleted);
    if (versions.length === 0) throw subjectNotFound(name);
    return versions.map((version) => ({ ...version, subject: name }));
  }

  async version(grants: Grants, name: string, choice: VersionChoice, withDeleted = false): Promise<SubjectVersion> {
    return chosen(await this.versions(grants, name, withDeleted), name, choice);
  }

  /** The subject's latest version that is this schema. */
  async lookUp(
    grants: Grants,
    name: string,
    definition: SchemaDefinition,
    withDeleted: boolean,
  ): Promise<SubjectVersion> {
    const versions = await this.versions(grants, name, withDeleted);
    const { candidate } = await this.examine(grants, definition);
    const found = versions.findLast(({ digest }) => digest === candidate.digest);
    if (found) return found;
    throw new RegistryError("schemaNotFound", `Schema not found: it is no version of subject ${quote(name)}.`);
  }

  /** A schema is found while some subject that the caller may read has it, even as a soft-deleted version. */
  async schema(grants: Grants, idOrGuid: number | string, likelySubject?: string): Promise<StoredSchema> {
    const { store, subjects } = this.services;
    const id = typeof idOrGuid === "number" ? idOrGuid : await store.idOf(idOrGuid.toLowerCase());
    if (id !== undefined) {
      const likely = likelySubject && mayRead(grants, likelySubject) ? await subjects.read(likelySubject) : undefined;
      if (likely?.versions.some((version) => version.id === id)) return store.get(id);
      if (!(await this.versionsWith(grants, id, true).next()).done) return store.get(id);
    }
    const detail = `Schema ${typeof idOrGuid === "number" ? idOrGuid : quote(idOrGuid)} not found in any subject that this caller may read.`;
    throw new RegistryError("schemaNotFound", detail);
  }

  async *versionsWith(grants: Grants, id: number, withDeleted: boolean): AsyncGenerator<SubjectVersion, void> {
    const { subjects } = this.services;
    for await (const name of subjects.usersOf(id, "versions").names()) {
      if (!mayRead(grants, name)) continue;
      for (const version of liveVersionsOf(await subjects.read(name), withDeleted))
        if (version.id === id) yield { ...version, subject: name };
    }
  }

  /** The versions, soft-deleted ones aside, whose schemas refer to this one. */
  async *referrersOf({ subject, version, id }: SubjectVersion): AsyncGenerator<SubjectVersion, void> {
    const { store, subjects } = this.services;
    for await (const name of subjects.usersOf(id, "referrers").names()) {
      for (const one of liveVersionsOf(await subjects.read(name))) {
        const { references } = await store.get(one.id);
        if (references.some((to) => to.subject === subject && to.version === version)) yield { ...one, subject: name };
      }
    }
  }

  /** Looks up the definition's references, of which a version of -1 is the latest, and parses it. */
  async examine(grants: Grants, definition: SchemaDefinition): ReturnType<SchemaStore["examine"]> {
    const found: (SubjectVersion & { name: string })[] = [];
    for (const { name, subject, version } of definition.references) {
      const choice = version === -1 ? "latest" : version;
      const target = await this.version(grants, subject, choice, choice !== "latest").catch((error: unknown) => {
        throw error instanceof RegistryError
          ? invalidSchema(`its reference ${quote(name)} is wrong. ${error.message}`)
          : error;
      });
      found.push({ ...target, name });
    }
    const references = found.map(({ name, subject, version }) => ({ name, subject, version }));
    return this.services.store.examine(
      { ...definition, references },
      found.map(({ id }) => id),
    );
  }
}

export function chosen<One extends Version>(versions: One[], name: string, choice: VersionChoice): One {
  const found = choice === "latest" ? versions.at(-1) : versions.find(({ version }) => version === choice);
  if (found) return found;
  throw new RegistryError("versionNotFound", `Version ${choice} not found in subject ${quote(name)}.`);
}
