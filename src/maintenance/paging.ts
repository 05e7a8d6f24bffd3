// A manifest that only grew would make each swap and each cold read slower than the last. So a swap moves the segments
// that no merge will touch into pages, and pages into higher pages, a fixed number of objects in each. The manifest keeps
// one summary for each stretch of a partition that a page holds. Plans see only the manifest, so a page is opened, which
// puts its contents back there, before anything in it is dropped or rewritten.

import { groupBy, groupNeighbours } from "../base/collections.ts";
import { required } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import { partitionOf } from "../lane/state.ts";
import { numbersOf } from "../segments/manifest-pages.ts";
import { Manifest } from "../segments/manifest.ts";
import { isPlain, type NumberRange, type PageSummary, type Segment } from "../segments/segment.ts";
import type { Layout } from "./lane-layout.ts";
import { unitsOfSegment } from "./retention.ts";

/** By one swap. */
const MAX_PAGES_OPENED = 8;

/** The objects for the next page: the oldest, of the lowest height that has enough. */
export function planPage(layout: Layout): Set<string> | undefined {
  const { manifest, settings, tuning } = layout;
  if (settings["cleanup.policy"].compact || manifest.byObject.size < tuning.objectsPerPage) return undefined;
  const staying = new Set([...manifest.byPartition.values()].flatMap((own) => mayStillChange(layout, own)));
  const settled = [...manifest.byObject.values()]
    .flatMap((own) => (own.some((segment) => staying.has(segment)) ? [] : own.slice(0, 1)))
    .sort((left, right) => left.firstAppendMs - right.firstAppendMs);
  const [, alike] =
    [...groupBy(settled, heightOf)]
      .sort(([left], [right]) => left - right)
      .find(([, { length }]) => length >= tuning.objectsPerPage) ?? [];
  return alike && new Set(alike.slice(0, tuning.objectsPerPage).map(({ object }) => object));
}

/** Of one partition's segments, those that hold removed records, and the last few plain ones, which may yet be merged. */
function mayStillChange(layout: Layout, segments: readonly Segment[]): Segment[] {
  const latest = segments.slice(-layout.tuning.unpagedSegments);
  const mergeable = latest.slice(latest.findLastIndex((segment) => !isPlain(segment)) + 1);
  return [...segments.filter((segment) => holdsRemoved(layout, segment)), ...mergeable];
}

/** The page that lists these objects' segments, and the summaries that take their place. */
export function makePage(
  layout: Layout,
  objects: ReadonlySet<string>,
  key: string,
): { page: Manifest; summaries: Segment[] } {
  const isMoved = ({ object }: Segment): boolean => objects.has(object);
  const page = new Manifest(layout.manifest.segments.filter(isMoved), new Map());
  const shared = { height: 1 + heightOf(required(page.segments[0], "a segment")), ...keyRangesOf(page) };
  const stretches = [...page.byPartition.keys()].flatMap((partition) =>
    groupNeighbours(layout.manifest.of(partition), isMoved, (moved, next) =>
      moved === isMoved(next) ? moved : undefined,
    ),
  );
  const summaries = stretches
    .filter(({ summary: moved }) => moved)
    .map(({ elements }): Segment => {
      const units = elements.flatMap((segment) => unitsOfSegment(segment, layout));
      const agesFromMs = Math.max(...units.map((unit) => unit.agesFromMs));
      return {
        object: key,
        page: { first: required(units[0], "a segment"), agesFromMs, ...shared },
        ...spanOf(elements),
      };
    });
  return { page, summaries };
}

export function keyRangesOf({ byObject }: Manifest): Pick<PageSummary, "revisions" | "generations"> {
  const listed = Array.from(byObject, ([key, [first]]) => ({ ...numbersOf(key), page: first?.page }));
  return {
    revisions: rangeOf(listed.flatMap(({ revision, page }) => [revision, ...(page?.revisions ?? [])])),
    generations: rangeOf(listed.flatMap(({ generation, page }) => [generation, ...(page?.generations ?? [])])),
  };
}

/** What a summary says of consecutive segments, taken together. */
export function spanOf(segments: readonly Segment[]): Omit<Segment, "object"> {
  const { partition, baseOffset } = required(segments[0], "a segment");
  const abortedFrom = Math.min(...segments.map((segment) => segment.abortedFrom ?? Infinity));
  return {
    ...(abortedFrom < Infinity && { abortedFrom }),
    partition,
    baseOffset,
    endOffset: required(segments.at(-1), "a segment").endOffset,
    position: 0,
    logBytes: sum(segments, ({ logBytes }) => logBytes),
    footerBytes: 0,
    batchCount: sum(segments, ({ batchCount }) => batchCount),
    maxTimestamp: Math.max(...segments.map(({ maxTimestamp }) => maxTimestamp)),
    firstAppendMs: Math.min(...segments.map(({ firstAppendMs }) => firstAppendMs)),
    lastAppendMs: Math.max(...segments.map(({ lastAppendMs }) => lastAppendMs)),
  };
}

/** The pages in which a partition now starts. Retention may have more to take from them. */
export function planOpeningAtStart(layout: Layout): Set<string> | undefined {
  return pagesWhere(layout, (summary) => holdsRemoved(layout, summary) && !isRemoved(layout, summary));
}

/** The pages that hold removed records, or all of them once the topic is compacted. */
export function planOpening(layout: Layout): Set<string> | undefined {
  return pagesWhere(layout, (summary) => layout.settings["cleanup.policy"].compact || holdsRemoved(layout, summary));
}

export function holdsRemoved({ state }: Layout, { partition, baseOffset }: Segment): boolean {
  return baseOffset < partitionOf(state, partition).startOffset;
}

export function isRemoved({ state }: Pick<Layout, "state">, { partition, endOffset }: Segment): boolean {
  return endOffset <= partitionOf(state, partition).startOffset;
}

function pagesWhere({ manifest, damaged }: Layout, isWanted: (summary: Segment) => boolean): Set<string> | undefined {
  const wanted = manifest.segments.filter((one) => one.page && !damaged?.has(one.object) && isWanted(one));
  // The lowest first, so that the manifest stays short while a high page is taken apart.
  const lowest = wanted.reduce((height, summary) => Math.min(height, heightOf(summary)), Infinity);
  const keys = new Set(wanted.filter((summary) => heightOf(summary) === lowest).map(({ object }) => object));
  return keys.size > 0 ? new Set([...keys].slice(0, MAX_PAGES_OPENED)) : undefined;
}

function heightOf({ page }: Segment): number {
  return page?.height ?? 0;
}

function rangeOf(numbers: (number | undefined)[]): NumberRange | null {
  const known = numbers.filter((number) => number !== undefined);
  return known.length > 0 ? [Math.min(...known), Math.max(...known)] : null;
}
