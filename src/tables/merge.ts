import { BucketlogError, damaged, messageOf } from "../base/errors.ts";
import { loadCodec } from "../records/compression.ts";
import type { Commit } from "./commit.ts";
import { factsInName } from "./data-files.ts";
import type { DataFile } from "./manifests.ts";
import { readRows } from "./read-data-file.ts";
import type { TableServices } from "./services.ts";
import { columnsOf, type TableLayout } from "./table-layout.ts";

/** Writes the rows of some files of one day into one, and returns it. */
export async function merge(
  { context }: TableServices,
  commit: Commit,
  layout: TableLayout,
  files: DataFile[],
): Promise<DataFile[]> {
  const merged = await commit.newDataFiles(Math.max(...files.map((file) => factsInName(file).appendedAtMs)));
  const [zstd, type] = [await loadCodec("zstd"), { kind: "struct", fields: columnsOf(layout) } as const];
  // In the order that they were added, so that each partition's offsets mostly rise.
  for (const file of files.toSorted((left, right) => (left.key < right.key ? -1 : 1))) {
    const bytes = await context.objects.get(file.key);
    const sizeBytes = factsInName(file).rowBytes / file.rows;
    let count = 0;
    try {
      if (bytes?.length !== file.sizeBytes) throw new Error(bytes ? "its size is wrong" : "it is missing");
      for await (const rows of readRows(bytes, type, zstd)) {
        count += rows.length;
        for (const values of rows) {
          const writing = merged.add(layout, { values, sizeBytes });
          if (writing) await writing;
        }
      }
      if (count !== file.rows) throw new Error("its count of rows is wrong");
    } catch (error) {
      throw error instanceof BucketlogError ? error : damaged(`Object ${file.key}`, messageOf(error));
    }
  }
  await merged.finish();
  return merged.written;
}
