import type { ReceiveFilter } from "./commands.ts";
import { compare, NEVER, type SortKey } from "./spans.ts";
import type { Band, QueueState, Spill } from "./state.ts";

// Which messages are ready. `apply` and the receivers that decide whether to append must agree on this.

export function isDue({ isTimed }: Band, { rank }: SortKey, nowMs: number): boolean {
  return !isTimed || rank <= nowMs;
}

/** The spill with the band's first spilled message, if that is due. Later messages must wait until it is loaded. */
export function dueSpillOf(band: Band, nowMs: number): Spill | undefined {
  let first: Spill | undefined;
  for (const spill of band.spills) if (!first || compare(spill.head, first.head) < 0) first = spill;
  return first && isDue(band, first.head, nowMs) ? first : undefined;
}

export function canReceive(band: Band, sortKey: SortKey, dueSpill: Spill | undefined, nowMs: number): boolean {
  return isDue(band, sortKey, nowMs) && (!dueSpill || compare(sortKey, dueSpill.head) < 0);
}

export type SpanTest = (span: SortKey) => boolean;

const ANY_SPAN: SpanTest = () => true;

/** A redriven message's own partition is known only from its record, so every receive may take one. */
export function spanTestOf({ sources }: QueueState, filter: ReceiveFilter | undefined): SpanTest {
  if (!filter) return ANY_SPAN;
  const [own, { partitions }] = [sources.find(({ until }) => !until)?.number, filter];
  if (typeof partitions === "number") return ({ source, partition }) => source !== own || partition < partitions;
  const listed = new Set(partitions);
  return ({ source, partition }) => source !== own || listed.has(partition);
}

export interface ReadyMessages {
  /** How many messages a receive could get now. Counting stops at the number wanted. */
  ready: number;
  /** The spill that must be loaded before more can be received. */
  toLoad?: { band: number; spill: Spill };
}

export function readyMessagesOf(state: QueueState, wanted: number, nowMs: number, isWanted = ANY_SPAN): ReadyMessages {
  let ready = 0;
  for (const [number, band] of state.bands.entries()) {
    const spill = dueSpillOf(band, nowMs);
    for (const span of band.hot) {
      if (!canReceive(band, span, spill, nowMs)) break;
      if (isWanted(span) && (ready += span.count) >= wanted) return { ready };
    }
    if (spill) return { ready, toLoad: { band: number, spill } };
  }
  return { ready };
}

/** The earliest time at which a visibility timeout may end, or else a delay that lasts beyond `afterMs`. */
export function nextChangeMs(state: QueueState, afterMs = -Infinity): number {
  const firsts = state.bands.flatMap(({ isTimed, hot, spills }) => {
    const spans = isTimed ? [hot.find(({ rank }) => rank > afterMs), ...spills.map(({ head }) => head)] : [];
    return spans.map((span) => (span && span.rank > afterMs ? span.rank : NEVER));
  });
  return Math.min(state.inFlight.size > 0 ? state.nextTimeoutMs : NEVER, ...firsts);
}

export function hasTimedOutMessages(state: QueueState, nowMs: number): boolean {
  return state.inFlight.size > 0 && state.nextTimeoutMs <= nowMs;
}
