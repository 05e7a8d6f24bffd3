import { constants, deflateRawSync, inflateRawSync, type ZlibOptions } from "node:zlib";
import { checksum } from "./checksum.ts";
import { BucketlogError, damaged } from "./errors.ts";
import { MIB } from "./sizes.ts";
import { STORED } from "./stored-names.ts";

/** The frame around everything that Bucketlog stores. docs/format.md gives the layout. */
export interface Envelope<Header> {
  version: number;
  header: Header;
  payload: Buffer;
}

const KIND_CODES = {
  entry: 1,
  root: 2,
  checkpoint: 3,
  intake: 4,
  topic: 5,
  [STORED.deletionRecord]: 6,
  segment: 7,
  manifest: 8,
  lease: 9,
  defaults: 10,
  cursor: 11,
  pairing: 12,
  group: 13,
  heartbeat: 14,
  key: 15,
  deletion: 16,
  queue: 17,
  spill: 18,
  due: 19,
  reader: 20,
  mark: 21,
  pointer: 22,
  role: 23,
  subscription: 24,
  declaration: 25,
  flush: 26,
  transaction: 27,
  settings: 28,
  schema: 29,
  subject: 30,
  table: 31,
  change: 32,
  session: 33,
  takeover: 34,
  share: 35,
} as const;
export type EnvelopeKind = keyof typeof KIND_CODES;

const MAGIC = 0x424c4f47; // "BLOG"
/** The layout is the same in both. Version 2 marks what a release that knows only version 1 must not read. */
const NEWEST_VERSION = 2;
const FLAG_DEFLATED = 1;
const AT = { checksum: 4, version: 8, kind: 9, flags: 10, headerLength: 12, payloadLength: 16 } as const;
const PREFIX_BYTES = 20;

/** Below this, an item fits one DynamoDB write unit. Entries with records are always deflated: many share a read. */
const DEFLATE_FROM_BYTES = 512;
/** Part of the format. It halves the header of a small entry. */
const DICTIONARY = Buffer.from(
  '"intake":{"key":"log/intake/000","generation":,"position":,"checksum":' +
    '{"id":"","number":,"seen":,"timeMs":1,"commands":[[{"kind":"append","slices":[{"requests":[{"runs":[[0,1,1,' +
    ']],"arrivalMs":1,"key":{"hash":"","bodyHash":"","partitionCount":1}}]}],' +
    '"bounds":{"keys":[10000,3600000],"producers":[10000,86400000]}},',
);
const MAX_HEADER_BYTES = 256 * MIB;
const SALVAGED_BYTES = 128;

export const NO_BYTES: Buffer = Buffer.alloc(0);

export function wrap(kind: EnvelopeKind, header: unknown, payload: Buffer = NO_BYTES, version = 1): Buffer {
  const json = Buffer.from(JSON.stringify(header));
  const deflated = json.length >= DEFLATE_FROM_BYTES || (kind === "entry" && payload.length > 0);
  const headerBytes = deflated ? deflateRawSync(json, { level: 1, ...zlibOptionsFor(json.length) }) : json;
  const bytes = Buffer.concat([Buffer.alloc(PREFIX_BYTES), headerBytes, payload]);
  bytes.writeUInt32BE(MAGIC, 0);
  bytes[AT.version] = version;
  bytes[AT.kind] = KIND_CODES[kind];
  bytes[AT.flags] = deflated ? FLAG_DEFLATED : 0;
  bytes.writeUInt32BE(headerBytes.length, AT.headerLength);
  bytes.writeUInt32BE(payload.length, AT.payloadLength);
  bytes.writeUInt32BE(checksum(bytes.subarray(AT.version)), AT.checksum);
  return bytes;
}

/** The size of the envelope that `bytes` begins with. `what` names the item or object in errors. */
export function envelopeSize(bytes: Buffer, what: string): number {
  if (bytes.length < PREFIX_BYTES || bytes.readUInt32BE(0) !== MAGIC) {
    throw damaged(what, "it does not begin as Bucketlog's data does");
  }
  return PREFIX_BYTES + bytes.readUInt32BE(AT.headerLength) + bytes.readUInt32BE(AT.payloadLength);
}

/** Verifies and decodes the envelope that `bytes` begins with. The checksum is the only check of the header's shape. */
export function unwrap<Header>(kind: EnvelopeKind, bytes: Buffer, what: string): Envelope<Header> {
  const sizeBytes = envelopeSize(bytes, what);
  if (sizeBytes > bytes.length) throw damaged(what, "it is cut short");
  if (checksum(bytes.subarray(AT.version, sizeBytes)) !== bytes.readUInt32BE(AT.checksum)) {
    throw damaged(what, "its checksum does not match");
  }
  const version = bytes.readUInt8(AT.version);
  if (version > NEWEST_VERSION) throw tooNew(what, `format version ${version}`, NEWEST_VERSION);
  if (bytes[AT.kind] !== KIND_CODES[kind]) throw damaged(what, `it does not hold the ${kind} that belongs there`);

  const headerEnd = PREFIX_BYTES + bytes.readUInt32BE(AT.headerLength);
  const stored = bytes.subarray(PREFIX_BYTES, headerEnd);
  const deflated = (bytes.readUInt8(AT.flags) & FLAG_DEFLATED) !== 0;
  const json = deflated
    ? inflateRawSync(stored, { maxOutputLength: MAX_HEADER_BYTES, ...zlibOptionsFor(4 * stored.length) })
    : stored;
  return { version, header: JSON.parse(json.toString()) as Header, payload: bytes.subarray(headerEnd, sizeBytes) };
}

/** The `id` that the header of a damaged envelope begins with, if that much can be read. It may be wrong. */
export function salvageId(bytes: Buffer): string | undefined {
  const idIn = (json: Buffer): string | undefined => /"id":"([\da-f]{32})"/.exec(json.toString("latin1"))?.[1];
  try {
    // The id is near the start, and damage further on would stop the inflating.
    const start = bytes.subarray(PREFIX_BYTES, PREFIX_BYTES + SALVAGED_BYTES);
    return idIn(bytes) ?? idIn(inflateRawSync(start, { dictionary: DICTIONARY, finishFlush: constants.Z_SYNC_FLUSH }));
  } catch {
    return undefined;
  }
}

/** zlib's own buffers and tables take longer to set up than a small header takes to code. */
function zlibOptionsFor(sizeBytes: number): ZlibOptions {
  return { dictionary: DICTIONARY, ...(sizeBytes < 2000 && { chunkSize: 2048, memLevel: 2 }) };
}

export function tooNew(what: string, found: string, highestKnown: number): BucketlogError {
  const problem = `${what} is at ${found}, and this release of Bucketlog knows up to ${highestKnown}.`;
  return new BucketlogError("format_too_new", `${problem} Upgrade this process.`);
}
