import { hasCode } from "../base/errors.ts";
import type { RecordContent } from "../records/record.ts";
import { BadValue } from "./bounds.ts";
import type { ParsedSchema } from "./format.ts";
import type { SchemaStore } from "./schema-store.ts";
import { bodyOf, noSchemaId, type SchemaName, schemaNameOf, type WithValue } from "./wire-format.ts";

/** Each may take a read of the table, and values that are not of any schema can seem to name a different one each. */
const MAX_SCHEMAS_PER_ANSWER = 100;

export type ReadValue = { json: string; schemaId: number } | { problem: string };

/** Turns one answer's values into JSON, each by the schema that it names, whatever subject that is of. */
export class ValueReader {
  private readonly loaded = new Map<SchemaName, { id: number; parsed: ParsedSchema } | BadValue>();

  constructor(private readonly store: SchemaStore) {}

  /** Loads the records' schemas in order, while the answer may have more. */
  readonly prepare = async (records: readonly RecordContent[]): Promise<void> => {
    for (const name of new Set(records.map(schemaNameOf))) {
      if (name === undefined || this.loaded.has(name)) continue;
      if (this.loaded.size >= MAX_SCHEMAS_PER_ANSWER) return;
      this.loaded.set(name, await this.load(name));
    }
  };

  /** Undefined if its schema has not been loaded, so that the answer must end before it. */
  read(record: WithValue): ReadValue | undefined {
    const name = schemaNameOf(record);
    const schema = name === undefined ? noSchemaId() : this.loaded.get(name);
    if (!schema || schema instanceof BadValue) return schema && { problem: schema.reason };
    try {
      const { codec, payload } = schema.parsed.open(bodyOf(record));
      return { json: codec.toJson(payload), schemaId: schema.id };
    } catch (error) {
      if (error instanceof BadValue) return { problem: `${error.reason} The schema's id is ${schema.id}.` };
      throw error;
    }
  }

  private async load(name: SchemaName): Promise<{ id: number; parsed: ParsedSchema } | BadValue> {
    try {
      const id = typeof name === "number" ? name : await this.store.idOf(name);
      if (id !== undefined && (await this.store.find(id))) return { id, parsed: await this.store.parsed(id) };
      return new BadValue(`its schema, ${name}, is not in the registry.`);
    } catch (error) {
      if (hasCode(error, "data_damaged")) return new BadValue(error.message);
      throw error;
    }
  }
}
