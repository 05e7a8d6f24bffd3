import { countThatFit, groupBy } from "../base/collections.ts";
import { factsInName } from "./data-files.ts";
import type { DataFile } from "./manifests.ts";
import type { TableTuning } from "./tuning.ts";

const MAX_FILES_PER_MERGE = 128;

/**
 * Some small files of one day. While the day is still getting rows, none is taken that is larger than the smaller ones together,
 * so that a row is written again only a few times.
 */
export function planMerge(files: readonly DataFile[], nowMs: number, tuning: TableTuning): DataFile[] | undefined {
  for (const day of smallFilesByDay(files, tuning)) {
    const fitting = day.slice(0, Math.min(MAX_FILES_PER_MERGE, countThatFit(day, tuning.fileBytes / 2, rowBytesOf)));
    if (fitting.length > 1 && quietAtMs(day, tuning) <= nowMs) return fitting;
    let [count, smallerBytes] = [0, 0];
    for (const [index, file] of fitting.entries()) {
      if (rowBytesOf(file) <= smallerBytes) count = index + 1;
      smallerBytes += rowBytesOf(file);
    }
    if (count >= tuning.mergeCount) return fitting.slice(0, count);
  }
  return undefined;
}

/** Undefined if no merge will ever be due unless files are added. */
export function nextMergeMs(files: readonly DataFile[], nowMs: number, tuning: TableTuning): number | undefined {
  if (planMerge(files, nowMs, tuning)) return 0;
  const times = smallFilesByDay(files, tuning).map((day) => quietAtMs(day, tuning));
  const later = times.filter((timeMs) => timeMs > nowMs);
  return later.length > 0 ? Math.min(...later) : undefined;
}

/** Those days that have several, each with its smallest first. */
function smallFilesByDay(files: readonly DataFile[], { smallFileBytes }: TableTuning): DataFile[][] {
  const small = files
    .filter((file) => rowBytesOf(file) < smallFileBytes)
    .sort((left, right) => rowBytesOf(left) - rowBytesOf(right));
  return [...groupBy(small, ({ day }) => day).values()].filter(({ length }) => length > 1);
}

function quietAtMs(day: readonly DataFile[], { quietMs }: TableTuning): number {
  return Math.max(...day.map((file) => factsInName(file).appendedAtMs)) + quietMs;
}

function rowBytesOf(file: DataFile): number {
  return factsInName(file).rowBytes;
}
