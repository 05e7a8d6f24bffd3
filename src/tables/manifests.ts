// Iceberg's manifests, which list data files, and its manifest lists. The fields' ids are those of its specification.
import { sum } from "../base/sizes.ts";
import type { AvroValue } from "../schemas/avro/types.ts";
import type { Json } from "../schemas/exact-json.ts";
import { AvroFile } from "./avro-file.ts";
import { keyIn } from "./pointer.ts";
import { COLUMN_IDS, icebergSchemaOf, type TableLayout } from "./table-layout.ts";

const PARTITION_FIELD_ID = 1000;
export const PARTITION_FIELDS = [
  { name: "timestamp_day", transform: "day", "source-id": COLUMN_IDS.timestamp, "field-id": PARTITION_FIELD_ID },
];
export const STATUS = { existing: 0, added: 1, deleted: 2 };

export interface DataFile {
  key: string;
  /** Since 1970. Null for records that have no timestamp. */
  day: number | null;
  rows: number;
  sizeBytes: number;
  bounds: Partial<Record<keyof typeof COLUMN_IDS, Record<"lower" | "upper", number | bigint>>>;
}

export interface ManifestEntry extends DataFile {
  status: number;
  /** The one that added the file. */
  revision: number;
}

/** A manifest as the manifest list has it. */
export interface Manifest {
  key: string;
  revision: number;
  /** The lowest of its files'. */
  firstRevision: number;
  /** Its record in the list, without its path. */
  fields: AvroValue[];
}

const field = (id: number, name: string, type: Json): Json => ({ name, type, "field-id": id });
const optional = (id: number, name: string, type: Json): Json => ({
  name,
  type: ["null", type],
  default: null,
  "field-id": id,
});
const record = (name: string, ...fields: Json[]): Json => ({ type: "record", name, fields });
const boundsField = (id: number, name: string): Json =>
  optional(id, name, {
    type: "array",
    logicalType: "map",
    items: record(`k${id + 1}_v${id + 2}`, field(id + 1, "key", "int"), field(id + 2, "value", "bytes")),
  });

const MANIFEST = new AvroFile(
  record(
    "manifest_entry",
    field(0, "status", "int"),
    optional(1, "snapshot_id", "long"),
    optional(3, "sequence_number", "long"),
    optional(4, "file_sequence_number", "long"),
    field(
      2,
      "data_file",
      record(
        "r2",
        field(134, "content", "int"),
        field(100, "file_path", "string"),
        field(101, "file_format", "string"),
        field(
          102,
          "partition",
          record("r102", optional(PARTITION_FIELD_ID, "timestamp_day", { type: "int", logicalType: "date" })),
        ),
        field(103, "record_count", "long"),
        field(104, "file_size_in_bytes", "long"),
        boundsField(125, "lower_bounds"),
        boundsField(128, "upper_bounds"),
      ),
    ),
  ),
);

const MANIFEST_LIST = new AvroFile(
  record(
    "manifest_file",
    field(500, "manifest_path", "string"),
    field(501, "manifest_length", "long"),
    field(502, "partition_spec_id", "int"),
    field(517, "content", "int"),
    field(515, "sequence_number", "long"),
    field(516, "min_sequence_number", "long"),
    field(503, "added_snapshot_id", "long"),
    ...["added", "existing", "deleted"].map((name, index) => field(504 + index, `${name}_files_count`, "int")),
    ...["added", "existing", "deleted"].map((name, index) => field(512 + index, `${name}_rows_count`, "long")),
    optional(507, "partitions", {
      type: "array",
      "element-id": 508,
      items: record(
        "r508",
        field(509, "contains_null", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
      ),
    }),
  ),
);

export interface Writing {
  root: string;
  revision: number;
  layout: TableLayout;
}

export function writeManifest(key: string, entries: readonly ManifestEntry[], { root, revision, layout }: Writing) {
  const records = entries.map(({ status, revision: own, key: file, day, rows, sizeBytes, bounds }): AvroValue => {
    const side = (which: "lower" | "upper"): AvroValue[] =>
      Object.entries(bounds).map(([name, range]) => [
        COLUMN_IDS[name as keyof typeof COLUMN_IDS],
        boundBytes(range[which]),
      ]);
    const dataFile = [0, root + file, "PARQUET", [day], rows, sizeBytes, side("lower"), side("upper")];
    return [status, status === STATUS.deleted ? revision : own, own, own, dataFile];
  });
  const bytes = MANIFEST.write(records, {
    schema: JSON.stringify(icebergSchemaOf(layout)),
    "schema-id": `${layout.schemaId}`,
    "partition-spec": JSON.stringify(PARTITION_FIELDS),
    "partition-spec-id": "0",
    "format-version": "2",
    content: "data",
  });

  const byStatus = [STATUS.added, STATUS.existing, STATUS.deleted].map((one) =>
    entries.filter(({ status }) => status === one),
  );
  const counts = [...byStatus.map(({ length }) => length), ...byStatus.map((own) => sum(own, ({ rows }) => rows))];
  const days = entries.flatMap(({ day }) => day ?? []);
  const range = days.length === 0 ? [null, null] : [Math.min(...days), Math.max(...days)].map(boundBytes);
  const firstRevision = Math.min(
    ...entries.filter(({ status }) => status !== STATUS.deleted).map((one) => one.revision),
  );
  const fields = [
    bytes.length,
    0,
    0,
    revision,
    firstRevision,
    revision,
    ...counts,
    [[days.length < entries.length, ...range]],
  ];
  return { bytes, manifest: { key, revision, firstRevision, fields } satisfies Manifest };
}

/** Returns the files that are in the table, each as one that exists already. */
export function readManifest(bytes: Buffer | undefined, key: string): ManifestEntry[] {
  return MANIFEST.read(bytes, key)
    .filter(([status]) => status !== STATUS.deleted)
    .map(([, , revision, , dataFile]) => {
      type Bounds = [id: number, value: Buffer][];
      const [, path, , [day], rows, sizeBytes, lowers, uppers] = dataFile as [
        0,
        string,
        "",
        [number | null],
        number,
        number,
        Bounds,
        Bounds,
      ];
      const [lower, upper] = [new Map(lowers), new Map(uppers)];
      const bounds = Object.entries(COLUMN_IDS).flatMap(([name, id]) => {
        const [least, most] = [lower.get(id), upper.get(id)];
        return least && most ? [[name, { lower: boundIn(least), upper: boundIn(most) }] as const] : [];
      });
      return {
        status: STATUS.existing,
        revision: revision as number,
        key: keyIn(path),
        day,
        rows,
        sizeBytes,
        bounds: Object.fromEntries(bounds),
      };
    });
}

export function writeManifestList(manifests: readonly Manifest[], { root, revision }: Writing): Buffer {
  return MANIFEST_LIST.write(
    manifests.map(({ key, fields }) => [root + key, ...fields]),
    { "snapshot-id": `${revision}`, "sequence-number": `${revision}`, "format-version": "2" },
  );
}

export function readManifestList(bytes: Buffer | undefined, key: string): Manifest[] {
  return MANIFEST_LIST.read(bytes, key).map(([path, ...fields]) => ({
    key: keyIn(path as string),
    revision: fields[3] as number,
    firstRevision: fields[4] as number,
    fields,
  }));
}

/** A number is an int of four bytes, and a bigint a long of eight. */
function boundBytes(value: number | bigint): Buffer {
  const bytes = Buffer.alloc(typeof value === "number" ? 4 : 8);
  if (typeof value === "number") bytes.writeInt32LE(value);
  else bytes.writeBigInt64LE(value);
  return bytes;
}

function boundIn(bytes: Buffer): number | bigint {
  return bytes.length === 4 ? bytes.readInt32LE() : bytes.readBigInt64LE();
}
