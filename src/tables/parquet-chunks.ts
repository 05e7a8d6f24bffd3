import type { SchemaElement } from "hyparquet";
import { ByteWriter, ParquetWriter } from "hyparquet-writer";
import { asBuffer } from "../base/bytes.ts";
import type { Codec } from "../records/codec.ts";

/** With the usual 3, a table takes a tenth longer to write, and is a twentieth smaller. */
const ZSTD_LEVEL = 1;

/** Writes a Parquet file a row group at a time, and hands over its bytes as it goes. */
export class ParquetChunks {
  private readonly bytes = new ByteWriter();
  private readonly writer: ParquetWriter;

  constructor(
    schema: SchemaElement[],
    private readonly names: readonly string[],
    zstd: Codec,
    kvMetadata?: { key: string; value: string }[],
  ) {
    const ZSTD = (page: Uint8Array): Uint8Array => zstd.compress(asBuffer(page), ZSTD_LEVEL);
    this.writer = new ParquetWriter({ writer: this.bytes, schema, codec: "ZSTD", compressors: { ZSTD }, kvMetadata });
  }

  addRowGroup(rows: readonly Record<string, unknown>[]): Buffer {
    const columnData = this.names.map((name) => ({
      name,
      data: rows.map((row) => row[name] ?? null),
      offsetIndex: false,
    }));
    void this.writer.write({ columnData, rowGroupSize: rows.length });
    return this.take();
  }

  finish(): Buffer {
    void this.writer.finish();
    return this.take();
  }

  /** The writer's buffer is let go of too, since hundreds of files may be open. */
  private take(): Buffer {
    const taken = Buffer.from(this.bytes.getBuffer());
    const { buffer, view, index } = new ByteWriter();
    Object.assign(this.bytes, { buffer, view, index });
    return taken;
  }
}
