import type { WireRecord } from "../../client/api-types.ts";
import { valueIn } from "../payload.ts";

/** With this, the server decodes every value that names a schema, and sends any other as base64. */
export const DECODED = "schema-text";

export interface ShownRecord extends WireRecord {
  topicId: string;
}

export interface TopicIdentity {
  name: string;
  id: string;
}

const UTF8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** For a record that was read with `DECODED`. `schemaError` stays only if the value looks as if it names a schema. */
export function toShown(record: WireRecord, topicId: string): ShownRecord {
  const bytes = valueIn(record);
  if (!(bytes instanceof Uint8Array)) return { ...record, topicId };
  const shown = {
    ...record,
    topicId,
    schemaError: bytes[0] === 0 && bytes.length >= 5 ? record.schemaError : undefined,
  };
  try {
    return { ...shown, value: UTF8.decode(bytes), valueEncoding: undefined };
  } catch {
    return shown;
  }
}
