// Reads a data file's rows back, as rows of the table's present columns, for a merge.
import { parquetMetadata, parquetReadObjects, parquetSchema, type SchemaTree } from "hyparquet";
import { asBuffer } from "../base/bytes.ts";
import type { Codec } from "../records/codec.ts";
import type { Row } from "./rows.ts";
import type { ColumnType } from "./table-layout.ts";

type Restore = (value: unknown) => unknown;
type Fields = Record<string, unknown>;

/** Yields one row group at a time. */
export async function* readRows(bytes: Buffer, type: ColumnType, zstd: Codec): AsyncGenerator<Row["values"][]> {
  const file = bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.length) as ArrayBuffer;
  const annotated = parquetMetadata(file);
  // By their annotations, the library would round decimals and times, and would make each map an object.
  const schema = annotated.schema.map((element) => ({
    ...element,
    logical_type: undefined,
    converted_type: element.converted_type === "LIST" ? element.converted_type : undefined,
  }));
  const metadata = { ...annotated, schema };
  const restore = restorerOf(type, parquetSchema(metadata));
  const ZSTD = (page: Uint8Array, sizeBytes: number): Uint8Array =>
    new Uint8Array(zstd.decompress(asBuffer(page), sizeBytes));
  let rowStart = 0;
  for (const group of metadata.row_groups) {
    const rowEnd = rowStart + Number(group.num_rows);
    const rows = await parquetReadObjects({ file, metadata, rowStart, rowEnd, utf8: false, compressors: { ZSTD } });
    yield rows.map(restore) as Row["values"][];
    rowStart = rowEnd;
  }
}

/** Columns are matched by id, since they may have been renamed or widened. */
function restorerOf(type: ColumnType, { children }: SchemaTree): Restore {
  const orNull =
    (restore: Restore): Restore =>
    (value) =>
      value === null || value === undefined ? null : restore(value);
  const inner = (own: ColumnType, index: number): Restore =>
    restorerOf(own, children[0]?.children[index] as SchemaTree);
  switch (type.kind) {
    case "struct": {
      const parts = type.fields.map(({ id, name, type: own }) => {
        const stored = children.find(({ element }) => element.field_id === id);
        return { name, storedName: stored?.element.name ?? "", restore: stored ? restorerOf(own, stored) : () => null };
      });
      return orNull((value) => {
        const row: Fields = {};
        for (const { name, storedName, restore } of parts) row[name] = restore((value as Fields)[storedName]);
        return row;
      });
    }
    case "list": {
      const restore = inner(type.element, 0);
      return orNull((value) => (value as unknown[]).map(restore));
    }
    case "map": {
      const [restoreKey, restore] = [inner({ kind: "string" }, 0), inner(type.element, 1)];
      return orNull((map) =>
        ((map as { key_value?: Fields[] }).key_value ?? []).map(({ key, value }) => ({
          key: restoreKey(key),
          value: restore(value),
        })),
      );
    }
    case "string":
      return orNull((value) => asBuffer(value as Uint8Array).toString());
    case "long":
    case "decimal":
      return orNull((value) =>
        value instanceof Uint8Array
          ? BigInt.asIntN(8 * value.length, BigInt(`0x${asBuffer(value).toString("hex")}`))
          : BigInt(value as number),
      );
    default:
      return (value) => value ?? null;
  }
}
