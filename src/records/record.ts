export interface RecordHeader {
  key: Buffer;
  value: Buffer | null;
}

export interface RecordContent {
  key: Buffer | null;
  /** Null is a tombstone. */
  value: Buffer | null;
  headers: readonly RecordHeader[];
}

export interface LogRecord extends RecordContent {
  offset: number;
  timestamp: number;
}

/** What a Kafka producer sends for a record that has no timestamp. */
export const NO_TIMESTAMP = -1;

/** The last millisecond that a JavaScript date can hold. */
export const MAX_TIMESTAMP = 8_640_000_000_000_000;

/** Thrown for bytes that are not a valid record batch. The caller knows whether that is bad input or damage. */
export class MalformedBatch extends Error {}

export function contentBytes({ key, value, headers }: RecordContent): number {
  let total = (key?.length ?? 0) + (value?.length ?? 0);
  for (const header of headers) total += header.key.length + (header.value?.length ?? 0);
  return total;
}

export function headerOf(name: string, value: string | Buffer): RecordHeader {
  return { key: Buffer.from(name), value: typeof value === "string" ? Buffer.from(value) : value };
}
