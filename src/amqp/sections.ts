import { undecodable } from "./errors.ts";
import { ValueReader } from "./read-values.ts";
import type { Described, Value } from "./types.ts";

const SECTION_TYPES: Partial<Record<Described | "unknown", Value["type"] | "any">> = {
  header: "list",
  "delivery-annotations": "map",
  "message-annotations": "map",
  properties: "list",
  "application-properties": "map",
  data: "binary",
  "amqp-sequence": "list",
  "amqp-value": "any",
  footer: "map",
};

export interface Section {
  item: Value;
  encoded: Buffer;
}

export interface Sections {
  byName: Partial<Record<Described | "unknown", Section>>;
  body: Section[];
}

/** Throws `amqp:decode-error` unless the bytes are a message. */
export function readSections(bytes: Buffer): Sections {
  const reader = new ValueReader(bytes);
  const sections: Sections = { byName: {}, body: [] };
  while (!reader.isAtEnd) {
    const start = reader.position;
    const item = reader.read();
    const { descriptor = "unknown" } = item;
    const type = SECTION_TYPES[descriptor];
    // Some clients write an empty map as null.
    if (type === "map" && item.type === "null") continue;
    if (type !== "any" && type !== item.type) throw undecodable("a message has something that is not a section");
    const isBody = descriptor === "data" || descriptor === "amqp-sequence" || descriptor === "amqp-value";
    const earlier = isBody ? sections.body[0] : sections.byName[descriptor];
    if (earlier && (!isBody || earlier.item.descriptor !== descriptor || descriptor === "amqp-value"))
      throw undecodable(`a message has a ${descriptor} section too many`);
    const section = { item, encoded: bytes.subarray(start, reader.position) };
    if (isBody) sections.body.push(section);
    else sections.byName[descriptor] = section;
  }
  return sections;
}
