import { sum } from "../base/sizes.ts";
import { loadCodec } from "../records/compression.ts";
import type { Versioned } from "../storage/documents.ts";
import { tablePointers } from "../topics/table-progress.ts";
import { DataFiles } from "./data-files.ts";
import { deleteObjects } from "./garbage.ts";
import {
  type DataFile,
  type Manifest,
  type ManifestEntry,
  readManifest,
  readManifestList,
  STATUS,
  writeManifest,
  writeManifestList,
} from "./manifests.ts";
import { metadataOf } from "./metadata.ts";
import { mergeableAmong, nextMergeMs } from "./plan-merge.ts";
import { newKey, type Snapshot, type TablePointer, type Totals } from "./pointer.ts";
import type { TableServices } from "./services.ts";

export interface Changes extends Partial<Pick<TablePointer, "layout" | "offsets" | "skippedOffsets">> {
  added: DataFile[];
  /** By a merge. */
  removed?: DataFile[];
}

/** One change to a table, from the pointer that it was planned on. */
export class Commit {
  private readonly revision: number;
  private readonly newKeys: string[] = [];
  private contents: Promise<{ manifests: Manifest[]; recent: ManifestEntry[] }> | undefined;

  constructor(
    private readonly services: TableServices,
    private readonly topicId: string,
    private readonly base: Versioned<TablePointer>,
  ) {
    this.revision = base.value.revision + 1;
  }

  async newDataFiles(appendedAtMs: number): Promise<DataFiles> {
    const { context, tuning } = this.services;
    return new DataFiles(
      context,
      tuning,
      await loadCodec("zstd"),
      (ending) => this.newKey("data", ending),
      appendedAtMs,
    );
  }

  /** The files of the last manifest. Only they can still be merged. */
  async recentFiles(): Promise<ManifestEntry[]> {
    return (await this.read()).recent;
  }

  /** False if another worker has changed the table first. If it throws, the change may or may not have been made. */
  async publish({ added, removed = [], ...changes }: Changes): Promise<boolean> {
    const { context, root } = this.services;
    const before = this.base.value;
    const next: TablePointer = { ...before, ...changes, revision: this.revision, root };
    const needsSnapshot =
      added.length > 0 || next.layout !== before.layout || before.snapshots.length === 0 || root !== before.root;
    const expired = needsSnapshot ? await this.addSnapshot(next, added, removed) : [];
    const isStored = await tablePointers(context).replace(this.topicId, this.base.version, next);
    await deleteObjects(context, isStored ? expired : this.newKeys);
    return isStored;
  }

  /** Returns the keys that no snapshot will need any more. */
  private async addSnapshot(next: TablePointer, added: DataFile[], removed: DataFile[]): Promise<string[]> {
    const { context, tuning } = this.services;
    const { manifests, replacedKeys, recent } = await this.writeManifests(next, added, removed);
    const [last, timeMs] = [next.snapshots.at(-1), context.runtime.nowMs()];
    const change = (measure: (file: DataFile) => number): number => sum(added, measure) - sum(removed, measure);
    next.totals = {
      rows: next.totals.rows + change(({ rows }) => rows),
      files: next.totals.files + change(() => 1),
      sizeBytes: next.totals.sizeBytes + change(({ sizeBytes }) => sizeBytes),
    };
    const snapshot: Snapshot = {
      revision: this.revision,
      // Iceberg's readers refuse a history that goes back in time.
      timeMs: Math.max(timeMs, last?.timeMs ?? 0),
      metadataKey: this.newKey("metadata", ".metadata.json"),
      manifestListKey: this.newKey("metadata", "-list.avro"),
      summary: summaryOf(added, removed, next.totals),
      replaced: [
        ...(last ? [last.metadataKey, last.manifestListKey] : []),
        ...replacedKeys,
        ...removed.map(({ key }) => key),
      ],
    };
    const { kept, expired } = expireSnapshots([...next.snapshots, snapshot], timeMs, tuning);
    Object.assign(next, {
      snapshots: kept,
      manifestCount: manifests.length,
      mergeAtMs: nextMergeMs(recent, timeMs, tuning),
    });
    await context.objects.put(snapshot.manifestListKey, [writeManifestList(manifests, next)]);
    await context.objects.put(snapshot.metadataKey, [Buffer.from(JSON.stringify(metadataOf(this.topicId, next)))]);
    return expired;
  }

  /** Only the last manifest is written again, unless the table has been moved, and so needs new paths in all of them. */
  private async writeManifests(next: TablePointer, added: DataFile[], removed: DataFile[]) {
    const { context, tuning } = this.services;
    const { manifests: earlier, recent: existing } = await this.read();
    const write = async (entries: ManifestEntry[]): Promise<Manifest> => {
      const { bytes, manifest } = writeManifest(this.newKey("metadata", ".avro"), entries, next);
      await context.objects.put(manifest.key, [bytes]);
      return manifest;
    };
    const manifests: Manifest[] = [];
    const isMoved = next.root !== this.base.value.root;
    for (const one of earlier.slice(0, -1)) manifests.push(isMoved ? await write(await this.entriesOf(one)) : one);

    const removedKeys = new Set(removed.map(({ key }) => key));
    const recent = [
      ...existing.filter(({ key }) => !removedKeys.has(key)),
      ...added.map((file) => ({ ...file, status: STATUS.added, revision: this.revision })),
    ];
    const mergeable = mergeableAmong(recent, context.runtime.nowMs(), tuning);
    const rankOf = (file: DataFile): number => Number(mergeable.has(file));
    recent.sort((left, right) => rankOf(left) - rankOf(right) || left.revision - right.revision);
    const { manifestFiles, maxMergeableFiles } = tuning;
    while (
      recent.length >= 2 * manifestFiles &&
      recent.length >= manifestFiles + Math.min(mergeable.size, maxMergeableFiles)
    )
      manifests.push(await write(recent.splice(0, manifestFiles)));
    const deleted = existing
      .filter(({ key }) => removedKeys.has(key))
      .map((file) => ({ ...file, status: STATUS.deleted }));
    if (recent.length > 0) manifests.push(await write([...recent, ...deleted]));
    return { manifests, recent, replacedKeys: earlier.slice(isMoved ? 0 : -1).map(({ key }) => key) };
  }

  private read(): NonNullable<Commit["contents"]> {
    const load = async () => {
      const key = this.base.value.snapshots.at(-1)?.manifestListKey;
      const manifests = key === undefined ? [] : readManifestList(await this.services.context.objects.get(key), key);
      const last = manifests.at(-1);
      return { manifests, recent: last ? await this.entriesOf(last) : [] };
    };
    return (this.contents ??= load());
  }

  private async entriesOf({ key }: Manifest): Promise<ManifestEntry[]> {
    return readManifest(await this.services.context.objects.get(key), key);
  }

  private newKey(folder: "data" | "metadata", ending: string): string {
    const key = newKey(this.services.context.runtime, this.topicId, this.revision, folder, ending);
    this.newKeys.push(key);
    return key;
  }
}

/** The oldest snapshot that is kept has replaced nothing that is still there. */
function expireSnapshots(snapshots: Snapshot[], nowMs: number, tuning: TableServices["tuning"]) {
  const expired: string[] = [];
  let kept = snapshots;
  for (let successor; (successor = kept[1]);) {
    const isCrowded =
      kept.length > tuning.maxSnapshots || sum(kept, ({ replaced }) => replaced.length) > tuning.maxReplacedObjects;
    if (!isCrowded && nowMs - successor.timeMs < tuning.keepMs) break;
    expired.push(...successor.replaced);
    kept = [{ ...successor, replaced: [] }, ...kept.slice(2)];
  }
  return { kept, expired };
}

function summaryOf(added: DataFile[], removed: DataFile[], totals: Totals): Record<string, string> {
  const counts = {
    "added-data-files": added.length,
    "added-records": sum(added, ({ rows }) => rows),
    ...(removed.length > 0 && {
      "deleted-data-files": removed.length,
      "deleted-records": sum(removed, ({ rows }) => rows),
    }),
    "total-data-files": totals.files,
    "total-records": totals.rows,
    "total-files-size": totals.sizeBytes,
    "total-delete-files": 0,
    "total-position-deletes": 0,
    "total-equality-deletes": 0,
  };
  const asText = Object.entries(counts).map(([name, count]) => [name, `${count}`] as const);
  return { operation: removed.length > 0 ? "replace" : "append", ...Object.fromEntries(asText) };
}
