// Where a record names its schema: a 0 and an id of four bytes, or a 1 and a GUID of sixteen. That begins the value, unless
// it is in a header.
import { asUuid } from "../base/text.ts";
import type { RecordContent } from "../records/record.ts";
import { BadValue } from "./bounds.ts";

const ID_HEADER = Buffer.from("__value_schema_id");
const [ID_BYTES, GUID_BYTES] = [5, 17];

/** A schema's id or its GUID. */
export type SchemaName = number | string;

export type WithValue = RecordContent & { value: Buffer };

function headerOf({ headers }: RecordContent): Buffer | undefined {
  return headers.length === 0 ? undefined : (headers.findLast(({ key }) => key.equals(ID_HEADER))?.value ?? undefined);
}

/** Undefined if the record names none. */
export function schemaNameOf(record: RecordContent): SchemaName | undefined {
  const bytes = record.value && (headerOf(record) ?? record.value);
  if (bytes?.[0] === 0 && bytes.length >= ID_BYTES) return bytes.readInt32BE(1);
  if (bytes?.[0] !== 1 || bytes.length < GUID_BYTES) return undefined;
  return asUuid(bytes.toString("hex", 1, GUID_BYTES));
}

/** All that follows the name. */
export function bodyOf(record: WithValue): Buffer {
  const header = headerOf(record);
  const rest = (header ?? record.value).subarray((header ?? record.value)[0] === 0 ? ID_BYTES : GUID_BYTES);
  if (!header) return rest;
  return rest.length === 0 ? record.value : Buffer.concat([rest, record.value]);
}

/** A header that names a schema is dropped, since readers would believe it before the value. */
export function withSchemaId<One extends RecordContent>(record: One, id: number, ...body: Buffer[]): One {
  const start = Buffer.alloc(ID_BYTES);
  start.writeInt32BE(id, 1);
  const headers = record.headers.filter(({ key }) => !key.equals(ID_HEADER));
  return { ...record, value: Buffer.concat([start, ...body]), headers };
}

export function noSchemaId(): BadValue {
  return new BadValue("it does not begin with a schema's id, as the registry's serializers write it.");
}
