import { inChunksOf, upTo } from "../base/collections.ts";
import { unwrap, wrap } from "../base/envelope.ts";
import { required } from "../base/errors.ts";
import { Pacer, WORK_NS } from "../base/pacer.ts";
import { sortable } from "../base/text.ts";
import { MissingData } from "../journal/missing-data.ts";
import type { Context } from "../storage/context.ts";
import { fromRow, type Row, sortKeyOf, type Span, toRow } from "./spans.ts";
import { countOf, type Spill, withoutDropped } from "./state.ts";

// A spill is a series of equal-sized envelopes, so any row is found without an index. docs/format.md has the layout.
export const SPILL_PREFIX = "log/queues/";

const BLOCK_ROWS = 512;
/** A row, and the number of messages from it to the end of the spill. */
const ROW_NUMBERS = 9;
const ROW_BYTES = 8 * ROW_NUMBERS;
const BLOCK_BYTES = wrap("spill", null).length + BLOCK_ROWS * ROW_BYTES;

export interface SpilledSpan extends Span {
  /** The number of messages in this row and all that follow. */
  remaining: number;
}

export function parseSpillKey(key: string): { ownerId: string; revision: number } | undefined {
  const [, ownerId, revision] = /^log\/queues\/([\da-f]{32})\/(\d{16})\.[\da-f]{32}$/.exec(key) ?? [];
  return ownerId === undefined ? undefined : { ownerId, revision: Number(revision) };
}

/** The spans must be sorted. They are copied before the first `await`, so they may then change. */
export async function writeSpill(
  { objects, runtime }: Context,
  queueId: string,
  revision: number,
  spans: readonly Span[],
): Promise<Spill> {
  const spill: Spill = {
    key: `${SPILL_PREFIX}${queueId}/${sortable(revision)}.${runtime.newId()}`,
    rowCount: spans.length,
    nextRow: 0,
    head: sortKeyOf(required(spans[0], "a span")),
    lastRank: required(spans.at(-1), "a span").rank,
    count: countOf(spans),
  };
  let remaining = spill.count;
  const rows = spans.map((span) => ({ row: toRow(span), count: span.count }));
  const pacer = new Pacer(runtime);
  const blocks: Buffer[] = [];
  for (const block of inChunksOf(BLOCK_ROWS, rows)) {
    const payload = Buffer.alloc(block.length * ROW_BYTES);
    let position = 0;
    for (const { row, count } of block) {
      for (const number of [...row, remaining]) position = payload.writeDoubleBE(number, position);
      remaining -= count;
    }
    blocks.push(wrap("spill", null, payload));
    await pacer.spend(WORK_NS.spillRow * block.length);
  }
  await objects.put(spill.key, blocks);
  return spill;
}

/** Up to `count` rows from `from` on, in one GET. */
export async function readSpill(
  { objects, cache, runtime }: Context,
  { key, rowCount }: Pick<Spill, "key" | "rowCount">,
  from: number,
  count: number,
): Promise<SpilledSpan[]> {
  const end = Math.min(rowCount, from + count);
  const [firstBlock, endBlock] = [Math.floor(from / BLOCK_ROWS), Math.ceil(end / BLOCK_ROWS)];
  const range = { position: firstBlock * BLOCK_BYTES, sizeBytes: (endBlock - firstBlock) * BLOCK_BYTES };
  const what = `Object ${key}`;
  const payloads = await cache.load(`${key} ${firstBlock} ${endBlock}`, async () => {
    const bytes = await objects.get(key, range);
    if (!bytes) throw new MissingData(what);
    const blocks = upTo(endBlock - firstBlock).map((block) => bytes.subarray(block * BLOCK_BYTES));
    return Buffer.concat(blocks.map((block) => unwrap("spill", block, what).payload));
  });
  const pacer = new Pacer(runtime);
  const spans: SpilledSpan[] = [];
  for (let row = from; row < end; row++) {
    const position = (row - firstBlock * BLOCK_ROWS) * ROW_BYTES;
    const numbers = upTo(ROW_NUMBERS).map((column) => payloads.readDoubleBE(position + 8 * column));
    const remaining = required(numbers.pop(), "a count");
    spans.push({ ...fromRow(numbers as Row), remaining });
    await pacer.spend(WORK_NS.spillRow);
  }
  return spans;
}

/** The rows that are still to be loaded, as of the call. */
export async function readRest(context: Context, spill: Spill): Promise<SpilledSpan[]> {
  const { dropped } = spill;
  return withoutDropped({ dropped }, await readSpill(context, spill, spill.nextRow, Infinity));
}

/** How many of the messages left in the spill rank after `rank`. */
export async function countAfter(context: Context, spill: Spill, rank: number): Promise<number> {
  if (spill.head.rank > rank) return spill.count;
  if (spill.lastRank <= rank) return 0;
  // The counts in the rows include those that a reset has dropped.
  if (spill.dropped) return countOf((await readRest(context, spill)).filter((span) => span.rank > rank));
  let [low, high, count] = [spill.nextRow, spill.rowCount, 0];
  while (low < high) {
    const middle = (low + high) >>> 1;
    const span = required((await readSpill(context, spill, middle, 1))[0], "a row");
    if (span.rank > rank) [high, count] = [middle, span.remaining];
    else low = middle + 1;
  }
  return count;
}
