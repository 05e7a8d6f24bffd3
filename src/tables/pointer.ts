// These shapes are stored, at format level 8: see docs/format.md.
import type { Runtime } from "../base/runtime.ts";
import { asUuid, sortable } from "../base/text.ts";
import { TABLE_PREFIX, type TableProgress } from "../topics/table-progress.ts";
import { FIRST_LAYOUT, type TableLayout } from "./table-layout.ts";

export interface Snapshot {
  /** The revision that made it. It is Iceberg's snapshot id and sequence number too. */
  revision: number;
  timeMs: number;
  metadataKey: string;
  manifestListKey: string;
  /** In Iceberg's terms. */
  summary: Record<string, string>;
  /** The objects that the snapshot before it refers to, and it does not. */
  replaced: string[];
}

export interface Totals {
  rows: number;
  files: number;
  sizeBytes: number;
}

export interface TablePointer extends TableProgress {
  topic: string;
  /** Every change adds one. */
  revision: number;
  uuid: string;
  layout: TableLayout;
  /** Oldest first. It is empty until the first commit. */
  snapshots: Snapshot[];
  /** What the paths in the table's metadata begin with, before an object's key. */
  root: string;
  totals: Totals;
  manifestCount: number;
  /** Offsets that were deleted from the topic before the table had read them. */
  skippedOffsets: number;
  /** When some small files will be due to be merged. */
  mergeAtMs?: number | undefined;
  /** Objects of a table that was dropped may be left. */
  isAfterDrop?: true | undefined;
  /** The topic has been deleted. The pointer stays, to show that its objects are garbage. */
  isClosed?: true | undefined;
}

export function emptyPointer(runtime: Runtime, topic: string, revision: number): TablePointer {
  const uuid = asUuid(runtime.newId());
  const nothing = { offsets: [], snapshots: [], totals: { rows: 0, files: 0, sizeBytes: 0 }, manifestCount: 0 };
  return { topic, revision, uuid, layout: FIRST_LAYOUT, root: "", skippedOffsets: 0, ...nothing };
}

export function prefixOf(topicId: string): string {
  return `${TABLE_PREFIX}${topicId}/`;
}

/** `ending` follows the name's unique part. */
export function newKey(
  runtime: Runtime,
  topicId: string,
  revision: number,
  folder: "data" | "metadata",
  ending: string,
): string {
  return `${prefixOf(topicId)}${folder}/${sortable(revision)}-${runtime.newId()}${ending}`;
}

export function parseTableKey(key: string): { key: string; topicId: string; revision: number } | undefined {
  const [, topicId, revision] = /^log\/tables\/([\da-f]{32})\/(?:data|metadata)\/(\d{16})-/.exec(key) ?? [];
  return topicId === undefined ? undefined : { key, topicId, revision: Number(revision) };
}

/** The key in a path, whatever bucket or folder the table was in when that was written. */
export function keyIn(path: string): string {
  return path.slice(path.lastIndexOf(TABLE_PREFIX));
}

/** Undefined until the first commit. */
export function metadataLocationOf({ root, snapshots }: TablePointer): string | undefined {
  const key = snapshots.at(-1)?.metadataKey;
  return key && root + key;
}
