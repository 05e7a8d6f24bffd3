import { firstIndexWhere } from "../base/collections.ts";
import { required } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import { STORED } from "../base/stored-names.ts";
import type { Origin } from "../journal/machine.ts";
import {
  DONE,
  type LoadCommand,
  MAX_REDRIVEN_AHEAD,
  type QueueOutcome,
  type RedriveCommand,
  REFUSED,
  type ResetCommand,
  type ScanCommand,
  type SpillCommand,
} from "./commands.ts";
import { compare, cutBefore, fromRow, type Span } from "./spans.ts";
import {
  type Band,
  bandNumberOf,
  countOf,
  type HotSpan,
  type QueueState,
  sourceOf,
  type SourceTopic,
  type Spill,
  spillsOf,
  withoutDropped,
} from "./state.ts";

export function bandOf(state: QueueState, number: number): Band {
  return required(state.bands[number], "a band");
}

export function enqueue(state: QueueState, band: Band, span: Span, { entryNumber, timeMs }: Origin): void {
  if (!keepDeliverable(state, band, span, timeMs)) return;
  const { hot } = band;
  const at = firstIndexWhere(hot.length, (index) => compare(required(hot[index], "a span"), span) > 0);
  hot.splice(at, 0, { ...span, since: entryNumber });
}

/** Drops the messages that can never be delivered from every band's hot spans. */
export function prune(state: QueueState, nowMs: number): void {
  for (const band of state.bands) band.hot = band.hot.filter((span) => keepDeliverable(state, band, span, nowMs));
}

/** Removes and counts the span's messages that have expired or lost their records. Returns false if none is left. */
export function keepDeliverable(state: QueueState, { isTimed }: Band, span: Span, nowMs: number): boolean {
  if (span.expiresMs <= Math.max(nowMs, isTimed ? span.rank : 0)) {
    state.totals.expired += span.count;
    return false;
  }
  const source = sourceOf(state, span.source);
  state.totals.lost += cutBefore(span, source ? (source.starts[span.partition] ?? 0) : Infinity);
  return span.count > 0;
}

/** Scans by several processes may overlap, and each adds only what is new. */
export function applyScan(state: QueueState, command: ScanCommand, origin: Origin): QueueOutcome {
  const source = sourceOf(state, command.source);
  if (!source || source.resetAt !== command.resetAt) return REFUSED;
  let hasShrunk = false;
  for (const [partition, start, through, found, lostBelow] of command.parts) {
    const scanned = source.scanned[partition] ?? 0;
    if (!source.until) {
      const from = Math.max(scanned, start, source.wholeFrom?.[partition] ?? 0);
      const present = sum(found, ([, , offset, count]) => Math.min(count, Math.max(0, offset + count - from)));
      const missing = lostBelow === undefined ? through - from - present : 0;
      state.totals.lost += Math.max(0, (lostBelow ?? start) - scanned) + Math.max(0, missing);
    }
    if (start > (source.starts[partition] ?? 0)) {
      source.starts[partition] = start;
      hasShrunk = true;
    }
    for (const [priority, dueMs, offset, count, expiresMs, sizeBytes] of found) {
      const rank = dueMs > 0 ? dueMs : origin.entryNumber;
      const span = { rank, source: source.number, partition, offset, count, expiresMs, attempts: 0, sizeBytes };
      cutBefore(span, scanned);
      for (const part of partsWithout(span, source.redrivenAhead?.[partition])) {
        if (source.until) state.totals.redriven += part.count;
        enqueue(state, bandOf(state, bandNumberOf(priority, dueMs > 0)), part, origin);
      }
    }
    source.scanned[partition] = Math.max(scanned, through);
    forgetRedrivenBefore(source, partition, through);
  }
  if (hasShrunk) prune(state, origin.timeMs);
  return DONE;
}

export function applyRedrive(
  state: QueueState,
  source: SourceTopic,
  command: RedriveCommand,
  origin: Origin,
): QueueOutcome {
  const { partition, start, found } = command;
  const [priority, , offset, , expiresMs, sizeBytes] = found;
  // What is forgotten here can never be scanned or redriven again, since both stop at `scanned`.
  const scanned = (source.scanned[partition] = Math.max(start, source.scanned[partition] ?? 0));
  forgetRedrivenBefore(source, partition, scanned);
  const ahead = (source.redrivenAhead ??= {});
  if (offset < scanned || ahead[partition]?.includes(offset)) return DONE;
  if (sum(Object.values(ahead), ({ length }) => length) >= MAX_REDRIVEN_AHEAD) return REFUSED;
  ahead[partition] = [...(ahead[partition] ?? []), offset].sort((left, right) => left - right);
  state.totals.redriven++;
  const span = {
    rank: origin.entryNumber,
    source: source.number,
    partition,
    offset,
    count: 1,
    expiresMs,
    attempts: 0,
    sizeBytes,
  };
  enqueue(state, bandOf(state, bandNumberOf(priority, false)), span, origin);
  return { ...DONE, isRedriven: true };
}

function forgetRedrivenBefore({ redrivenAhead }: SourceTopic, partition: number, end: number): void {
  if (redrivenAhead?.[partition]) redrivenAhead[partition] = redrivenAhead[partition].filter((offset) => offset >= end);
}

/** What is left of the span without these offsets, which are in order. */
function partsWithout(span: Span, offsets: readonly number[] = []): Span[] {
  const end = span.offset + span.count;
  const gaps = offsets.filter((offset) => offset >= span.offset && offset < end);
  if (gaps.length === 0) return [span];
  return [span.offset, ...gaps.map((gap) => gap + 1)]
    .map((offset, index) => ({ ...span, offset, count: (gaps[index] ?? end) - offset }))
    .filter(({ count }) => count > 0);
}

/** The spans that were copied can only have shrunk since, so an equal count proves that they are unchanged. */
export function applySpill(state: QueueState, { revision, spill, of, ...command }: SpillCommand): QueueOutcome {
  if (revision !== state.revision) return REFUSED;
  const band = bandOf(state, command[STORED.band]);
  if ("spills" in of) {
    const merged = band.spills.filter(({ key, nextRow }) =>
      of.spills.some((one) => one[0] === key && one[1] === nextRow),
    );
    if (merged.length !== of.spills.length) return REFUSED;
    band.spills = band.spills.filter((one) => !merged.includes(one));
  } else {
    const isMoved = (span: HotSpan): boolean => span.since <= of.entryNumber && compare(span, spill.head) >= 0;
    if (countOf(band.hot.filter(isMoved)) !== spill.count) return REFUSED;
    band.hot = band.hot.filter((span) => !isMoved(span));
  }
  band.spills.push({ ...spill });
  state.revision++;
  return DONE;
}

export function applyLoad(state: QueueState, command: LoadCommand, origin: Origin): QueueOutcome {
  const band = bandOf(state, command[STORED.band]);
  const spill = band.spills.find(({ key, nextRow }) => key === command.key && nextRow === command.fromRow);
  if (!spill) return REFUSED;
  const spans = withoutDropped(spill, command.rows.map(fromRow));
  spill.count -= countOf(spans);
  spill.nextRow += command.rows.length;
  if (command.head && spill.count > 0) spill.head = command.head;
  else band.spills = band.spills.filter((one) => one !== spill);
  for (const span of spans) enqueue(state, band, span, origin);
  return DONE;
}

export function applyReset(state: QueueState, command: ResetCommand): QueueOutcome {
  const source = sourceOf(state, command.source);
  const counts = new Map(command.spills.map(([key, nextRow, count]) => [`${key} ${nextRow}`, count]));
  const countIn = ({ key, nextRow }: Spill): number | undefined => counts.get(`${key} ${nextRow}`);
  if (!source || command.serial !== state.serial || spillsOf(state).some((spill) => countIn(spill) === undefined))
    return REFUSED;

  const partitions = new Set(command.offsets.map(([partition]) => partition));
  const isReset = (one: Pick<Span, "source" | "partition">): boolean =>
    one.source === source.number && partitions.has(one.partition);
  for (const message of state.inFlight.values()) if (isReset(message)) state.inFlight.delete(message.serial);
  for (const band of state.bands) {
    band.hot = band.hot.filter((span) => !isReset(span));
    for (const spill of band.spills.filter((one) => countIn(one) !== 0)) {
      spill.count -= countIn(spill) ?? 0;
      spill.dropped = [...(spill.dropped ?? []), [source.number, [...partitions]]];
    }
    band.spills = band.spills.filter(({ count }) => count > 0);
  }
  const wholeFrom = (source.wholeFrom = { ...source.wholeFrom });
  for (const [partition, offset] of command.offsets) {
    // A gap that is scanned for the second time has been counted already, if it was ever a loss.
    wholeFrom[partition] = Math.max(wholeFrom[partition] ?? 0, source.scanned[partition] ?? 0);
    source.scanned[partition] = offset;
  }
  source.resetAt = ++state.serial;
  // A spill that is being written may hold the dropped messages.
  state.revision++;
  return DONE;
}
