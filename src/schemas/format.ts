import type { Shape } from "./shape.ts";

export const SCHEMA_TYPES = ["AVRO", "JSON", "PROTOBUF"] as const;
export type SchemaType = (typeof SCHEMA_TYPES)[number];

/** One schema, with those that it refers to. */
export interface ParsedSchema {
  /** The same for two texts that differ only in layout. */
  readonly canonical: string;
  /** Protobuf has two forms: the text of a .proto file, and a descriptor in base64. */
  readonly forms?: { text: string; serialized: string };
  /** Does now what would wait for the first payload, and so throws `BadSchema` if that cannot be done. */
  compile?(): unknown;
  /** Why this schema cannot read all that `writer`, which is of the same type, allows. Each problem names its field. */
  problemsReading(writer: ParsedSchema): string[];
  /** Takes what follows the schema's id. A Protobuf record says there which of the schema's messages it is. */
  open(bytes: Buffer): { codec: Codec; payload: Buffer };
  /** For writing: what must follow the schema's id, and then the codec for the rest. */
  select(messageType?: string): { codec: Codec; prefix: Buffer };
}

/** Each of these throws `BadValue`. */
export interface Codec {
  /** Returns about how many steps it took. */
  check(payload: Buffer): number;
  toJson(payload: Buffer): string;
  fromJson(json: Buffer): Buffer;
  /** The value that `shape` describes. */
  decode(payload: Buffer): unknown;
  shape(): Shape;
}

/** A schema that another refers to, under the name that the other uses. They are listed before those that use them. */
export interface Dependency {
  name: string;
  text: string;
}
