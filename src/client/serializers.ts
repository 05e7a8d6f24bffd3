/** Which schema values are written with. By default it is the latest version of the subject TOPIC-value. Reading needs none. */
export interface SchemaChoice {
  /** A version of one of the topic's subjects, by its id. */
  schemaId?: number;
  /** Another of the topic's subjects. */
  subject?: string;
  /** A Protobuf message, if not the first. */
  messageType?: string;
}

/** Converts keys or values to bytes and back. It is never called with null, which is a tombstone or no key. */
export interface Serializer<Value> {
  /** A string is stored as UTF-8. */
  serialize(value: Value): string | Uint8Array;
  deserialize(bytes: Uint8Array): Value;
  /** Used in place of `deserialize` for bytes that are valid UTF-8, which arrive as a string. */
  deserializeText?(text: string): Value;
  /** With this, the serializer's text is JSON, which the server converts to and from the schema registry's wire format. */
  schema?: SchemaChoice;
}

export interface Serializers<Value, Key> {
  /** `text()` by default. */
  value?: Serializer<Value>;
  /** `text()` by default. */
  key?: Serializer<Key>;
}

/** The query that reading with these serializers needs. */
export function readingQueryOf({ value }: { value?: Pick<Serializer<unknown>, "schema"> }): {
  encoding?: "schema-text";
} {
  return value?.schema ? { encoding: "schema-text" } : {};
}

export function writingQueryOf(serializers: Parameters<typeof readingQueryOf>[0]) {
  const { schemaId, subject, messageType } = serializers.value?.schema ?? {};
  return { ...readingQueryOf(serializers), schemaId, subject, messageType };
}

function decode(stored: Uint8Array): string {
  return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(stored);
}

/** Strings as UTF-8. Invalid UTF-8 makes the record unreadable, and is never replaced with U+FFFD. */
export function text(): Serializer<string> {
  return {
    serialize(value) {
      if (typeof value === "string") return value;
      throw new TypeError(
        `The text serializer takes strings, and was given a value of type ${typeof value}. Pass json() or bytes().`,
      );
    },
    deserialize: decode,
    deserializeText: (stored) => stored,
  };
}

/** `check` is called with each parsed value, and returns it or throws. A schema's `parse` function works here. */
export function json<Value = unknown>(check = (value: unknown) => value as Value): Serializer<Value> {
  const parse = (stored: string): Value => check(JSON.parse(stored));
  return {
    serialize: (value) => JSON.stringify(value),
    deserialize: (stored) => parse(decode(stored)),
    deserializeText: parse,
  };
}

export function bytes(): Serializer<Uint8Array> {
  return { serialize: (value) => value, deserialize: (stored) => stored };
}
