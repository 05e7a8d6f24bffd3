import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { asUuid } from "../base/text.ts";
import { damaged, overloaded } from "../base/errors.ts";
import { recentMap } from "../base/recent-map.ts";
import { KIB, MIB, sum } from "../base/sizes.ts";
import { type DocumentContext, Documents, jsonCodec } from "../storage/documents.ts";
import { invalidSchema, RegistryError } from "./errors.ts";
import { BadSchema } from "./bounds.ts";
import type { Dependency, ParsedSchema, SchemaType } from "./format.ts";
import { parseSchema } from "./parse-schema.ts";

/** As JSON, with its references, metadata and rules. */
export const MAX_SCHEMA_BYTES = 256 * KIB;
/** Of those that a schema refers to, directly or not. */
export const MAX_DEPENDENCIES = 100;
const MAX_DEPENDENCY_LENGTH = MIB;
/** A record has four bytes for it, which Java reads as signed. */
export const MAX_SCHEMA_ID = 2 ** 31 - 1;
/** In characters of text. A schema takes some tens of times as much memory once it has been parsed. */
const MAX_CACHED_LENGTH = 2 * MIB;
const MIN_COUNTED_LENGTH = KIB;
const MAX_ATTEMPTS = 10;
const COUNTER = { space: "schema-ids", name: "next" };

export interface SchemaReference {
  name: string;
  subject: string;
  version: number;
}

export interface SchemaDefinition {
  schemaType: SchemaType;
  schema: string;
  references: SchemaReference[];
  /** These two are for clients. They are kept, and tell one schema from another, but are not acted on. */
  metadata?: object | undefined;
  ruleSet?: object | undefined;
}

/** A definition whose references have been looked up. */
export interface Candidate extends SchemaDefinition {
  referenceIds: number[];
  /** Of all that tells it from another schema, in the form of a UUID. */
  digest: string;
}

export interface StoredSchema extends Candidate {
  id: number;
  /** The digest, unless it was imported with a GUID of its own. */
  guid: string;
}

/** Schemas by id. One that is stored never changes, and is never deleted. */
export class SchemaStore {
  private readonly schemas: Documents<StoredSchema>;
  /** By digest, and by GUID where that differs. */
  private readonly ids: Documents<{ id: number }>;
  private readonly cachedIds = recentMap<{ id: number }>(10_000);
  private readonly cached = new LRUCache<number, StoredSchema>({
    maxSize: 2 * MAX_CACHED_LENGTH,
    sizeCalculation: ({ schema }) => schema.length + MIN_COUNTED_LENGTH,
  });
  private readonly cachedParsed = new LRUCache<number, ParsedSchema>({ maxSize: MAX_CACHED_LENGTH });

  constructor(private readonly context: DocumentContext) {
    this.schemas = new Documents(context, "schemas", jsonCodec("schema"));
    this.ids = new Documents(context, "schema-guids", jsonCodec("pointer"));
  }

  async find(id: number): Promise<StoredSchema | undefined> {
    const found = this.cached.get(id) ?? (await this.schemas.get(`${id}`))?.value;
    this.cached.set(id, found);
    return found;
  }

  /** For an id that a subject or another schema has. */
  async get(id: number): Promise<StoredSchema> {
    const found = await this.find(id);
    if (found) return found;
    throw damaged(`Item schemas ${id}`, "it is missing");
  }

  async idOf(guid: string): Promise<number | undefined> {
    const found = this.cachedIds.get(guid) ?? (await this.ids.get(guid))?.value;
    this.cachedIds.set(guid, found);
    return found?.id;
  }

  async parsed(id: number): Promise<ParsedSchema> {
    const known = this.cachedParsed.get(id);
    if (known) return known;
    const stored = await this.get(id);
    const dependencies = await this.dependenciesOf(stored);
    const parsed = await parseSchema(stored.schemaType, stored.schema, dependencies);
    const size = MIN_COUNTED_LENGTH + stored.schema.length + sum(dependencies, ({ text }) => text.length);
    this.cachedParsed.set(id, parsed, { size });
    return parsed;
  }

  /** Parses a schema that may not be stored yet. */
  async examine(
    definition: SchemaDefinition,
    referenceIds: number[],
  ): Promise<{ candidate: Candidate; parsed: ParsedSchema }> {
    const { schemaType, schema, references, metadata, ruleSet } = definition;
    const kept = { schemaType, schema, references, metadata, ruleSet, referenceIds };
    if (Buffer.byteLength(JSON.stringify(kept)) > MAX_SCHEMA_BYTES)
      throw invalidSchema(`it takes more than ${MAX_SCHEMA_BYTES} bytes. Split it, and use references.`);
    const parsed = await parseSchema(schemaType, schema, await this.dependenciesOf(kept)).catch(asInvalidSchema);
    const referred = references.map(({ name, subject, version }, at) => [name, subject, version, referenceIds[at]]);
    const identity = JSON.stringify([schemaType, parsed.canonical, referred, metadata ?? {}, ruleSet ?? {}]);
    const digest = asUuid(hash("sha256", identity));
    return { candidate: { ...kept, digest }, parsed };
  }

  /** Returns the schema that has this digest, which is the candidate unless another process has stored it first. */
  async add(candidate: Candidate): Promise<StoredSchema> {
    const { digest } = candidate;
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const known = await this.idOf(digest);
      if (known !== undefined) return this.get(known);
      const id = await this.context.metadata.increment(COUNTER);
      if (id > MAX_SCHEMA_ID) throw new RegistryError("notPermitted", "Every schema id has been used.");
      // An import may have taken the id. If this process loses the race below, nobody ever learns of it.
      const stored = await this.schemas.update(`${id}`, (current) => current ?? { ...candidate, id, guid: digest });
      if (stored.digest === digest) await this.ids.update(digest, (current) => current ?? { id });
    }
    throw overloaded("Imports keep taking the next schema id. Try again.");
  }

  /** Stores a schema from another registry under the id that it has there. */
  async addWithId(candidate: Candidate, id: number, guid = candidate.digest): Promise<StoredSchema> {
    await this.raiseCounterTo(id);
    const stored = await this.schemas.update(`${id}`, (current) => current ?? { ...candidate, id, guid });
    if (stored.digest !== candidate.digest)
      throw new RegistryError("notPermitted", `The id ${id} is taken by another schema.`);
    for (const name of new Set([stored.digest, stored.guid]))
      await this.ids.update(name, (current) => current ?? { id });
    return stored;
  }

  /** Passes `noting` one check for each item. The check throws if it is damaged. */
  async verify(noting: (check: () => unknown) => Promise<void>): Promise<void> {
    for await (const { read } of this.schemas.list())
      await noting(() => Promise.all(read().value.referenceIds.map((id) => this.get(id))));
    for await (const { read } of this.ids.list()) await noting(() => this.get(read().value.id));
  }

  private async raiseCounterTo(id: number): Promise<void> {
    const { metadata } = this.context;
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      // A counter is read by adding to it.
      const count = await metadata.increment(COUNTER);
      if (await metadata.setCounter(COUNTER, Math.max(id, count - 1), count)) return;
      if (count >= id) return;
    }
    throw overloaded("Other schemas keep being registered. Try again.");
  }

  /** Each comes after those that it refers to. A schema can only refer to those that were stored before it. */
  private async dependenciesOf(
    root: Pick<Candidate, "schemaType" | "references" | "referenceIds">,
  ): Promise<Dependency[]> {
    const [dependencies, seen] = [[] as Dependency[], new Set<string>()];
    const addThoseOf = async ({ references, referenceIds }: typeof root): Promise<void> => {
      for (const [index, id] of referenceIds.entries()) {
        const name = references[index]?.name ?? "";
        if (seen.size === seen.add(`${id} ${name}`).size) continue;
        if (seen.size > MAX_DEPENDENCIES) throw invalidSchema(`it refers to more than ${MAX_DEPENDENCIES} schemas.`);
        const stored = await this.get(id);
        if (stored.schemaType !== root.schemaType)
          throw invalidSchema(`it refers to a schema of type ${stored.schemaType}.`);
        await addThoseOf(stored);
        dependencies.push({ name, text: stored.schema });
      }
    };
    await addThoseOf(root);
    if (sum(dependencies, ({ text }) => text.length) <= MAX_DEPENDENCY_LENGTH) return dependencies;
    throw invalidSchema(`the schemas that it refers to have more than ${MAX_DEPENDENCY_LENGTH} characters.`);
  }
}

export function asInvalidSchema(error: unknown): never {
  throw error instanceof BadSchema ? invalidSchema(error.message) : error;
}
