import { countThatFit, groupBy } from "../base/collections.ts";
import { sum } from "../base/sizes.ts";
import { factsInName } from "./data-files.ts";
import type { DataFile } from "./manifests.ts";
import type { TableTuning } from "./tuning.ts";

const MAX_FILES_PER_MERGE = 128;
const MAX_FILES_PER_COMMIT = 512;

/** The files to merge in one commit, in groups that are each of one day. It is empty if none are due. */
export function planMerges(files: readonly DataFile[], nowMs: number, tuning: TableTuning): DataFile[][] {
  const groups = smallFilesByDay(files, tuning)
    .map((day) => planDay(day, nowMs, tuning))
    .filter(({ length }) => length > 1);
  const byCount = countThatFit(groups, MAX_FILES_PER_COMMIT, ({ length }) => length);
  const bySize = countThatFit(groups, tuning.fileBytes, (group) => sum(group, rowBytesOf));
  return groups.slice(0, Math.min(byCount, bySize));
}

/**
 * While a day is still getting rows, no file is taken that is larger than the smaller ones together, so that a row is written
 * again only a few times.
 */
function planDay(day: DataFile[], nowMs: number, tuning: TableTuning): DataFile[] {
  const fitting = day.slice(0, Math.min(MAX_FILES_PER_MERGE, countThatFit(day, tuning.fileBytes / 2, rowBytesOf)));
  if (quietAtMs(day, tuning) <= nowMs) return fitting;
  let [count, smallerBytes] = [0, 0];
  for (const [index, file] of fitting.entries()) {
    if (rowBytesOf(file) <= smallerBytes) count = index + 1;
    smallerBytes += rowBytesOf(file);
  }
  return count >= tuning.mergeCount ? fitting.slice(0, count) : [];
}

/** The files that a merge may yet take: those that are small, unless they have been alone in their day for a while. */
export function mergeableAmong(files: readonly DataFile[], nowMs: number, tuning: TableTuning): Set<DataFile> {
  const recent = files.filter((file) => rowBytesOf(file) < tuning.smallFileBytes && quietAtMs([file], tuning) > nowMs);
  return new Set([...smallFilesByDay(files, tuning).flat(), ...recent]);
}

/** Undefined if no merge will ever be due unless files are added. */
export function nextMergeMs(files: readonly DataFile[], nowMs: number, tuning: TableTuning): number | undefined {
  if (planMerges(files, nowMs, tuning).length > 0) return 0;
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
