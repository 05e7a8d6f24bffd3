import { inChunksOf } from "../base/collections.ts";
import type { Context } from "../storage/context.ts";
import { MAX_KEYS_PER_DELETE } from "../storage/object-store.ts";
import { readManifest, readManifestList } from "./manifests.ts";
import type { TablePointer } from "./pointer.ts";

export async function deleteObjects({ objects }: Context, keys: readonly string[]): Promise<void> {
  for (const some of inChunksOf(MAX_KEYS_PER_DELETE, keys)) await objects.delete(some);
}

/** Those of a table's objects that the pointer does not lead to, and never can. */
export async function garbageAmong(
  { objects }: Context,
  pointer: TablePointer,
  found: readonly { key: string; revision: number }[],
): Promise<string[]> {
  if (pointer.isClosed) return found.map(({ key }) => key);
  const last = pointer.snapshots.at(-1);
  const named = [
    ...(last ? [last.metadataKey, last.manifestListKey] : []),
    ...pointer.snapshots.flatMap(({ replaced }) => replaced),
  ];
  // A shortcut for an idle table. If it is wrong, garbage only stays for longer.
  if (last && found.length === named.length + pointer.manifestCount + pointer.totals.files) return [];

  const inUse = new Set(named);
  const suspects = found.filter(({ key, revision }) => revision <= pointer.revision && !inUse.has(key));
  if (last && suspects.length > 0) {
    for (const manifest of readManifestList(await objects.get(last.manifestListKey), last.manifestListKey)) {
      inUse.add(manifest.key);
      const mayList = ({ key, revision }: (typeof found)[number]): boolean =>
        key.endsWith(".parquet") && revision >= manifest.firstRevision && revision <= manifest.revision;
      if (suspects.some(mayList))
        for (const { key } of readManifest(await objects.get(manifest.key), manifest.key)) inUse.add(key);
    }
  }
  return suspects.map(({ key }) => key).filter((key) => !inUse.has(key));
}
