import { BadValue } from "../../schemas/bounds.ts";
import { parseSchema } from "../../schemas/parse-schema.ts";
import type { Shape } from "../../schemas/shape.ts";
import { withSchemaId } from "../../schemas/wire-format.ts";
import { CommandFailed } from "../exit-codes.ts";
import type { RegisteredSchema, RegistryClient } from "../registry-client.ts";
import { type FileRecord, problemAt } from "./file-record.ts";

export interface ImportSchema {
  id: number;
  shape: () => Shape;
  encode(record: FileRecord): FileRecord;
}

/** The program encodes the values itself, so that it can check the whole file before it stores anything. */
export async function loadImportSchema(
  registry: RegistryClient,
  { subject, id: pinned, messageType }: { subject: string; id?: number | undefined; messageType?: string | undefined },
): Promise<ImportSchema> {
  const found = await (pinned === undefined
    ? registry.version(subject, "latest")
    : registry.send<RegisteredSchema>("GET", `/schemas/ids/${pinned}`, { subject }));
  const id = pinned ?? found.id;
  const parsed = await parseSchema(found.schemaType ?? "AVRO", found.schema, await registry.dependenciesOf(found));
  const explained = <Result>(work: () => Result, failure: (reason: string) => Error): Result => {
    try {
      return work();
    } catch (error) {
      throw error instanceof BadValue ? failure(error.reason) : error;
    }
  };
  const unusable = (reason: string): Error => new CommandFailed(`The file cannot be imported, since ${reason}`);
  const { codec, prefix } = explained(() => parsed.select(messageType), unusable);
  return {
    id,
    shape: () => explained(() => codec.shape(), unusable),
    encode(record) {
      const { value, place } = record;
      if (!value) return record;
      const payload = explained(
        () => codec.fromJson(value),
        (reason) => problemAt(place, `${reason} The schema's id is ${id}.`),
      );
      return withSchemaId(record, id, prefix, payload);
    },
  };
}
