import { upTo } from "../base/collections.ts";
import { sum } from "../base/sizes.ts";
import { MAX_PRIORITY } from "../records/delivery.ts";
import { fromRow, NEVER, type Place, type Row, type Span, toRow } from "./spans.ts";

export interface QueueSettings {
  topic: string;
  visibilityTimeoutMs: number;
  maxAttempts: number;
  backoffMs: number;
  maxBackoffMs: number;
  /** Null discards them. */
  deadLetterTopic: string | null;
}

/** By partition. One that is absent is at 0. */
export type Offsets = Record<number, number>;

/** A topic that messages come from: the queue's own, or a dead-letter topic from which some have been sent back. */
export interface Source {
  /** The number that spans know it by. It is never reused. */
  number: number;
  name: string;
  id: string;
  laneCount: number;
  /** Every record before these has been put in a line. */
  scanned: Offsets;
  /** Every record before these is known to have been removed. */
  starts: Offsets;
  /** The ends when the queue was made. A gap before them may be older than the queue, and so is no loss. */
  wholeFrom?: Offsets;
  /** For a dead-letter topic, how far it is to be scanned. */
  until?: Offsets;
}

export interface HotSpan extends Span {
  /** The entry that put it in the state. */
  since: number;
}

/** An object of sorted spans, of which those from `nextRow` on are still to be loaded. */
export interface Spill {
  key: string;
  rowCount: number;
  nextRow: number;
  /** The place of the row at `nextRow`. */
  head: Place;
  lastRank: number;
  /** Of the messages still to be loaded. */
  count: number;
}

/** Messages of one priority in the order of delivery: the front in the state, and the rest in objects. */
export interface Line {
  priority: number;
  /** Whether its messages wait for a time. Those of a plain line are ready whatever any clock says. */
  isTimed: boolean;
  hot: HotSpan[];
  spills: Spill[];
}

export interface Message extends Omit<Span, "rank" | "count"> {
  priority: number;
}

export interface Hold extends Message {
  serial: number;
  untilMs: number;
  /** When the request that last extended it arrived, if that was written at level 2. */
  extendedAtMs?: number;
}

export interface Dying extends Hold {
  reason: "rejected" | "released" | "timed_out";
  detail?: string;
}

/** Where the first `count` dying messages are to be written, and nowhere else while they still can be. */
export interface Plan {
  count: number;
  topic: string;
  topicId: string;
  laneCount: number;
  partition: number;
  offset: number;
}

export interface QueueState {
  closed: boolean;
  /** Absent until the queue has been configured, and then it does not exist yet. */
  settings?: QueueSettings;
  /** When the request that last put the settings arrived, if that was written at level 2. */
  configuredAtMs?: number;
  sources: Source[];
  /** The next is always taken from the first that has a message ready. */
  lines: Line[];
  /** By serial. */
  holds: Map<number, Hold>;
  /** No hold ends before this. */
  nextLapseMs: number;
  /** The last that was given to a hold or a source. */
  serial: number;
  /** Rises with every spill. An object named for an earlier one can no longer be introduced. */
  revision: number;
  dying: Dying[];
  plan?: Plan;
  /** Rises whenever a plan is made or fulfilled. */
  planNumber: number;
  totals: Record<"acknowledged" | "expired" | "lost" | "dead" | "redriven", number>;
}

export function emptyQueue(): QueueState {
  const lines = upTo(MAX_PRIORITY + 1).flatMap((step) =>
    [true, false].map((isTimed): Line => ({ priority: MAX_PRIORITY - step, isTimed, hot: [], spills: [] })),
  );
  return {
    closed: false,
    sources: [],
    lines,
    holds: new Map(),
    nextLapseMs: NEVER,
    serial: 0,
    revision: 0,
    dying: [],
    planNumber: 0,
    totals: { acknowledged: 0, expired: 0, lost: 0, dead: 0, redriven: 0 },
  };
}

export function lineNumberOf(priority: number, isTimed: boolean): number {
  return 2 * (MAX_PRIORITY - priority) + (isTimed ? 0 : 1);
}

export function sourceOf(state: QueueState, number: number): Source | undefined {
  return state.sources.find((source) => source.number === number);
}

/** Whether some of the dead letters that were sent back from it are not in the lines yet. */
export function hasLettersToScan({ until = {}, scanned }: Source): boolean {
  return Object.entries(until).some(([partition, end]) => (scanned[+partition] ?? 0) < end);
}

export function countOf(parts: readonly { count: number }[]): number {
  return sum(parts, ({ count }) => count);
}

export function spillsOf(state: QueueState): Spill[] {
  return state.lines.flatMap(({ spills }) => spills);
}

interface Snapshot extends Omit<QueueState, "lines" | "holds"> {
  lines: (Omit<Line, "hot"> & { hot: [since: number, ...Row][] })[];
  holds: Hold[];
}

export function snapshotQueue(state: QueueState): Snapshot {
  const lines = state.lines.map((line) => ({
    ...line,
    hot: line.hot.map((span): [number, ...Row] => [span.since, ...toRow(span)]),
  }));
  return { ...state, lines, holds: [...state.holds.values()] };
}

export function restoreQueue(stored: unknown): QueueState {
  const snapshot = stored as Snapshot;
  return {
    ...snapshot,
    lines: snapshot.lines.map((line) => ({
      ...line,
      hot: line.hot.map(([since, ...row]) => ({ ...fromRow(row), since })),
    })),
    holds: new Map(snapshot.holds.map((hold) => [hold.serial, hold])),
  };
}
