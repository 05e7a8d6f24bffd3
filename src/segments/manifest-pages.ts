// Reading a manifest that has pages. maintenance/paging.ts makes them.

import { mapLimited } from "../base/async.ts";
import { firstIndexWhere } from "../base/collections.ts";
import { damaged, required } from "../base/errors.ts";
import { parseFlushKey } from "../lane/flush-keys.ts";
import { type AbortedRange, overlapping } from "../records/markers.ts";
import type { Context } from "../storage/context.ts";
import { type Manifest, readManifest } from "./manifest.ts";
import type { SegmentIndex } from "./segment-index.ts";
import { describeObject, type NumberRange, type PageSummary, parseLaneObjectKey, type Segment } from "./segment.ts";

const PARALLEL_INDEXES = 8;

/** The index of the first segment that holds anything from the offset on. */
function indexFrom(segments: readonly Segment[], offset: number): number {
  return firstIndexWhere(segments.length, (at) => required(segments[at], "a segment").endOffset > offset);
}

/** The segments that a summary stands for. A page can hold several stretches of one partition. */
export function segmentsUnder(summary: Segment, page: Manifest): readonly Segment[] {
  const all = page.of(summary.partition);
  const own = all.slice(indexFrom(all, summary.baseOffset), indexFrom(all, summary.endOffset));
  if (own[0]?.baseOffset === summary.baseOffset && own.at(-1)?.endOffset === summary.endOffset) return own;
  throw damaged(describeObject(summary), "it lists other segments than the manifest says");
}

/** One partition's segments from an offset on, in order. It reads the pages on the way, but not those that are unwanted. */
export async function* segmentsFrom(
  context: Context,
  segments: readonly Segment[],
  offset: number,
  isWanted: (segment: Segment) => boolean = () => true,
): AsyncGenerator<Segment, undefined> {
  for (let index = indexFrom(segments, offset), segment; (segment = segments[index]); index++) {
    if (!isWanted(segment)) continue;
    if (!segment.page) yield segment;
    else
      yield* segmentsFrom(
        context,
        segmentsUnder(segment, await readManifest(context, segment.object)),
        offset,
        isWanted,
      );
  }
}

/** The aborted transactions that overlap the offsets from `from` up to `end`, among those whose markers are sealed. */
export async function abortedInSegments(
  context: Context,
  segments: readonly Segment[],
  { from, end }: { from: number; end: number },
  indexOf: (segment: Segment) => Promise<SegmentIndex>,
): Promise<AbortedRange[]> {
  const holders: Segment[] = [];
  const mayOverlap = ({ abortedFrom = Infinity }: Segment): boolean => abortedFrom < end;
  for await (const segment of segmentsFrom(context, segments, from, mayOverlap)) holders.push(segment);
  const indexes = await mapLimited(holders, PARALLEL_INDEXES, indexOf);
  return indexes.flatMap(({ aborted }) => overlapping(aborted, from, end));
}

/**
 * The first segment from an offset on, among those that are listed with it. `pageOf` gives a page, or undefined
 * to give up.
 */
export async function neighboursFrom(
  segments: readonly Segment[],
  offset: number,
  pageOf: (key: string) => Promise<Manifest> | Manifest | undefined,
): Promise<{ segments: readonly Segment[]; index: number } | undefined> {
  for (let listed = segments; ;) {
    const index = indexFrom(listed, offset);
    const segment = listed[index];
    if (!segment?.page) return segment && { segments: listed, index };
    const page = await pageOf(segment.object);
    if (!page) return undefined;
    listed = segmentsUnder(segment, page);
  }
}

/** Those of a lane's keys that the manifest refers to. It reads only the pages that could list one of the rest. */
export async function keysInManifest(
  context: Context,
  manifest: Manifest,
  keys: readonly string[],
): Promise<Set<string>> {
  const [sought, numbered] = [new Set(keys), keys.map((key) => [key, numbersOf(key)] as const)];
  const search = async ({ byObject }: Manifest): Promise<void> => {
    for (const key of byObject.keys()) sought.delete(key);
    for (const [key, [first]] of byObject) {
      const page = first?.page;
      if (page && numbered.some(([one, numbers]) => sought.has(one) && mayList(page, numbers)))
        await search(await readManifest(context, key, "loadWithoutCaching"));
    }
  };
  await search(manifest);
  return new Set(keys.filter((key) => !sought.has(key)));
}

/** A flush object's key has a generation, and any other's a revision. */
interface KeyNumbers {
  revision: number | undefined;
  generation: number | undefined;
}

export function numbersOf(key: string): KeyNumbers {
  return { revision: parseLaneObjectKey(key)?.revision, generation: parseFlushKey(key)?.generation };
}

export function mayList({ revisions, generations }: PageSummary, { revision, generation }: KeyNumbers): boolean {
  return isWithin(revisions, revision) || isWithin(generations, generation);
}

function isWithin(range: NumberRange | null, number: number | undefined): boolean {
  return range !== null && number !== undefined && range[0] <= number && number <= range[1];
}
