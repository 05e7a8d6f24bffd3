import { PARTITION_FIELDS } from "./manifests.ts";
import { prefixOf, type TablePointer } from "./pointer.ts";
import { icebergSchemaOf } from "./table-layout.ts";

/** Every query reads the metadata, and few go back in time. */
const MAX_LISTED_SNAPSHOTS = 20;

/** Iceberg's table metadata. It is made from the pointer and never read back, so it has only the current schema. */
export function metadataOf(topicId: string, { uuid, root, layout, snapshots: all }: TablePointer): object {
  const snapshots = all.slice(-MAX_LISTED_SNAPSHOTS);
  const { revision = 0, timeMs = 0 } = snapshots.at(-1) ?? {};
  return {
    "format-version": 2,
    "table-uuid": uuid,
    location: (root + prefixOf(topicId)).slice(0, -1),
    "last-sequence-number": revision,
    "last-updated-ms": timeMs,
    "last-column-id": layout.lastColumnId,
    "current-schema-id": layout.schemaId,
    schemas: [icebergSchemaOf(layout)],
    "default-spec-id": 0,
    "partition-specs": [{ "spec-id": 0, fields: PARTITION_FIELDS }],
    "last-partition-id": PARTITION_FIELDS[0]?.["field-id"],
    "default-sort-order-id": 0,
    "sort-orders": [{ "order-id": 0, fields: [] }],
    // Another engine that expired snapshots, or dropped the table, would delete files that the pointer leads to.
    properties: { "gc.enabled": "false" },
    "current-snapshot-id": revision,
    refs: { main: { "snapshot-id": revision, type: "branch" } },
    snapshots: snapshots.map((snapshot, index) => ({
      "snapshot-id": snapshot.revision,
      "parent-snapshot-id": snapshots[index - 1]?.revision,
      "sequence-number": snapshot.revision,
      "timestamp-ms": snapshot.timeMs,
      "manifest-list": root + snapshot.manifestListKey,
      summary: snapshot.summary,
      "schema-id": layout.schemaId,
    })),
    "snapshot-log": snapshots.map((snapshot) => ({
      "snapshot-id": snapshot.revision,
      "timestamp-ms": snapshot.timeMs,
    })),
    "metadata-log": [],
  };
}
