// Avro's object container files, with one block and no compression, which is how Iceberg's manifests are kept here.
import { hash } from "node:crypto";
import { damaged } from "../base/errors.ts";
import { AvroDecoder } from "../schemas/avro/decode.ts";
import { AvroEncoder } from "../schemas/avro/encode.ts";
import { AvroParser } from "../schemas/avro/parse.ts";
import type { AvroType, AvroValue } from "../schemas/avro/types.ts";
import type { Json } from "../schemas/exact-json.ts";
import { BadValue, Budget } from "../schemas/bounds.ts";

const MAGIC = Buffer.from("Obj\x01");
const recordOf = (fields: Record<string, Json>): AvroType =>
  new AvroParser().parse({
    type: "record",
    name: "r",
    fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
  });
const SYNC = { type: "fixed", name: "sync", size: 16 };
const HEADER = recordOf({
  magic: { type: "fixed", name: "magic", size: 4 },
  meta: { type: "map", values: "string" },
  sync: SYNC,
});
const BLOCK = recordOf({ count: "long", data: "bytes", sync: SYNC });

export class AvroFile {
  private readonly type: AvroType;

  constructor(private readonly schema: Json) {
    this.type = new AvroParser().parse(schema);
  }

  write(records: readonly AvroValue[], properties: Record<string, string>): Buffer {
    const data = records.reduce<AvroEncoder>(
      (encoder, record) => encoder.write(this.type, record),
      new AvroEncoder(),
    ).written;
    const meta = new Map(
      Object.entries({ ...properties, "avro.schema": JSON.stringify(this.schema), "avro.codec": "null" }),
    );
    const file = new AvroEncoder().write(HEADER, [MAGIC, meta, syncMarkerOf(data)]);
    return (records.length > 0 ? file.write(BLOCK, [records.length, data, syncMarkerOf(data)]) : file).written;
  }

  /** `bytes` is undefined for an object that is missing. */
  read(bytes: Buffer | undefined, key: string): AvroValue[][] {
    if (!bytes) throw damaged(`Object ${key}`, "it is missing");
    const decoderOf = (own: Buffer): AvroDecoder => new AvroDecoder(own, new Budget(Infinity, () => new BadValue()));
    try {
      const file = decoderOf(bytes);
      const [, , marker] = file.read(HEADER) as [Buffer, unknown, Buffer];
      const [count, data] = (file.isAtEnd ? [0, Buffer.alloc(0)] : file.read(BLOCK)) as [number, Buffer];
      if (!marker.equals(syncMarkerOf(data))) throw new BadValue("its checksum does not match.");
      const [block, records] = [decoderOf(data), [] as AvroValue[][]];
      while (!block.isAtEnd) records.push(block.read(this.type) as AvroValue[]);
      if (records.length !== count) throw new BadValue("its count is wrong.");
      return records;
    } catch (error) {
      throw error instanceof BadValue ? damaged(`Object ${key}`, error.reason.slice(0, -1)) : error;
    }
  }
}

/** Avro takes any 16 bytes, so they are the records' checksum. Files that a manifest does not list are deleted. */
function syncMarkerOf(data: Buffer): Buffer {
  return hash("sha256", data, "buffer").subarray(0, 16);
}
