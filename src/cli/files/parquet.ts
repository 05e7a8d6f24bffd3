// The Parquet files of `export` and `import`. Keys, values and headers are bytes, exactly as they are stored.
import { asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects, parquetSchema } from "hyparquet";
import { messageOf } from "../../base/errors.ts";
import { MIB, sum } from "../../base/sizes.ts";
import { quote } from "../../base/text.ts";
import type { WireRecord } from "../../client/api-types.ts";
import { loadCodec } from "../../records/compression.ts";
import { contentBytes, MAX_TIMESTAMP, type RecordHeader } from "../../records/record.ts";
import { ParquetChunks } from "../../tables/parquet-chunks.ts";
import { parquetSchemaOf } from "../../tables/parquet-schema.ts";
import type { Column } from "../../tables/table-layout.ts";
import { CommandFailed } from "../exit-codes.ts";
import { bytesOf, type FileRecord, problemAt } from "./file-record.ts";

const ROW_GROUP_BYTES = 4 * MIB;
const ROW_BYTES = 100;
const PARTITION_COUNT = "bucketlog.partitionCount";
/** A row group is read whole. */
const MAX_ROW_GROUP_BYTES = 512 * MIB;

const bytesColumn = (id: number, name: string): Column => ({ id, name, type: { kind: "binary" } });
const HEADER = {
  kind: "struct",
  fields: [bytesColumn(8, "key"), bytesColumn(9, "value")],
} as const satisfies Column["type"];
const COLUMNS: Column[] = [
  { id: 1, name: "partition", type: { kind: "int" } },
  { id: 2, name: "offset", type: { kind: "long" } },
  { id: 3, name: "timestamp", type: { kind: "timestamptz" } },
  bytesColumn(4, "key"),
  { id: 5, name: "headers", type: { kind: "list", elementId: 7, element: HEADER } },
  bytesColumn(6, "value"),
];
const NAMES = COLUMNS.map(({ name }) => name);

export async function* toParquet(pages: AsyncIterable<WireRecord[]>, partitionCount: number): AsyncGenerator<Buffer> {
  const properties = [{ key: PARTITION_COUNT, value: `${partitionCount}` }];
  const parquet = new ParquetChunks(parquetSchemaOf(COLUMNS), NAMES, await loadCodec("zstd"), properties);
  let [rows, sizeBytes] = [[] as ReturnType<typeof rowOf>[], 0];
  for await (const page of pages) {
    const added = page.map(rowOf);
    rows = rows.concat(added);
    if ((sizeBytes += sum(added, (row) => ROW_BYTES + contentBytes(row))) < ROW_GROUP_BYTES) continue;
    yield parquet.addRowGroup(rows);
    [rows, sizeBytes] = [[], 0];
  }
  if (rows.length > 0) yield parquet.addRowGroup(rows);
  yield parquet.finish();
}

function rowOf({ partition, offset, timestamp, headers, ...content }: WireRecord) {
  const time = timestamp < 0 ? null : BigInt(timestamp) * 1000n;
  return {
    partition,
    offset: BigInt(offset),
    timestamp: time,
    ...bytesOf(content),
    headers: headers.map(bytesOf) as RecordHeader[],
  };
}

/** Another program's file will do if it has these columns, with text or bytes. Only `value` is needed. */
export async function* readParquet(path: string): AsyncGenerator<FileRecord[]> {
  const unreadable = (error: unknown): never => {
    throw new CommandFailed(`Cannot read ${quote(path)} as Parquet: ${messageOf(error)}.`);
  };
  const file = await asyncBufferFromFile(path);
  const annotated = await parquetMetadataAsync(file).catch(unreadable);
  // By their annotations, the library would parse JSON, and drop a string's byte order mark.
  const schema = annotated.schema.map((element) =>
    element.type === "BYTE_ARRAY" && element.converted_type !== "DECIMAL"
      ? { ...element, converted_type: undefined, logical_type: undefined }
      : element,
  );
  const metadata = { ...annotated, schema };
  const partitionCount =
    Number(metadata.key_value_metadata?.find(({ key }) => key === PARTITION_COUNT)?.value) || undefined;
  const names = parquetSchema(metadata).children.map(({ element }) => element.name);
  const unknown = names.find((name) => !NAMES.includes(name) && name !== "topic");
  if (unknown !== undefined || !names.includes("value")) {
    const problem = unknown === undefined ? 'no column "value"' : `the column ${quote(unknown)}`;
    throw new CommandFailed(
      `The file has ${problem}. Its columns must be those that export writes: ${NAMES.join(", ")}.`,
    );
  }
  const decompressor = async (name: "zstd" | "gzip") => {
    const codec = await loadCodec(name);
    return (page: Uint8Array, sizeBytes: number) => new Uint8Array(codec.decompress(Buffer.from(page), sizeBytes));
  };
  const compressors = { ZSTD: await decompressor("zstd"), GZIP: await decompressor("gzip") };
  let rowStart = 0;
  for (const group of metadata.row_groups) {
    if (group.total_byte_size > MAX_ROW_GROUP_BYTES)
      throw new CommandFailed(`A row group holds over ${MAX_ROW_GROUP_BYTES} bytes. Write the file with smaller ones.`);
    const rowEnd = rowStart + Number(group.num_rows);
    const rows = await parquetReadObjects({ file, metadata, rowStart, rowEnd, utf8: false, compressors }).catch(
      unreadable,
    );
    yield rows.map((row, index) => ({ partitionCount, ...recordOf(row, `Row ${rowStart + index + 1}`) }));
    rowStart = rowEnd;
  }
}

function recordOf(row: Record<string, unknown>, place: string): FileRecord {
  const textOrBytes = (value: unknown, name: string): Buffer | null => {
    if (value === null || value === undefined) return null;
    if (typeof value === "string" || value instanceof Uint8Array) return Buffer.from(value);
    throw problemAt(place, `its ${name} must be text or bytes.`);
  };
  const wholeOf = (value: unknown, name: string): number | undefined => {
    if (value === null || value === undefined) return undefined;
    const number = value instanceof Date || typeof value === "bigint" ? Number(value) : value;
    if (typeof number === "number" && Number.isInteger(number) && number >= 0 && number <= MAX_TIMESTAMP) return number;
    throw problemAt(place, `its ${name} is out of range, or is not a whole number or a time.`);
  };
  const listed = row.headers ?? [];
  if (!Array.isArray(listed)) throw problemAt(place, "its headers must be a list, each with a key and a value.");
  const headers = (listed as (Record<string, unknown> | null)[]).map((header) => {
    const key = textOrBytes(header?.key, "header's key");
    if (!key) throw problemAt(place, "a header has no key.");
    return { key, value: textOrBytes(header?.value, "header's value") };
  });
  const [key, value] = [textOrBytes(row.key, "key"), textOrBytes(row.value, "value")];
  return {
    place,
    key,
    value,
    headers,
    partition: wholeOf(row.partition, "partition"),
    timestamp: wholeOf(row.timestamp, "timestamp"),
  };
}
