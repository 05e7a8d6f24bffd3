import type { Dependency, ParsedSchema, SchemaType } from "./format.ts";

/** Throws `BadSchema`. Each format's libraries are loaded with its first schema. */
export async function parseSchema(
  type: SchemaType,
  text: string,
  dependencies: readonly Dependency[],
): Promise<ParsedSchema> {
  switch (type) {
    case "AVRO":
      return new (await import("./avro/avro.ts")).AvroSchema(text, dependencies);
    case "JSON":
      return new (await import("./json-schema/json-schema.ts")).JsonSchema(text, dependencies);
    case "PROTOBUF":
      return new (await import("./protobuf/protobuf.ts")).ProtobufSchema(text, dependencies);
  }
}
