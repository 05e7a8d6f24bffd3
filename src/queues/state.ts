import { upTo } from "../base/collections.ts";
import { sum } from "../base/sizes.ts";
import { STORED } from "../base/stored-names.ts";
import type { DispatchState } from "../journal/claims.ts";
import { MAX_PRIORITY } from "../records/delivery-headers.ts";
import type { QueueSettings } from "./settings.ts";
import { fromRow, NEVER, type Row, type SortKey, type Span, toRow } from "./spans.ts";

/** Offsets by partition. A partition that is absent is at 0. */
export type Offsets = Record<number, number>;

/** A topic that messages come from: the queue's own, or a dead-letter topic that has been redriven. */
export interface SourceTopic {
  /** How spans refer to the source. It is never reused. */
  number: number;
  name: string;
  id: string;
  laneCount: number;
  /** Every record before these offsets has been scanned. */
  scanned: Offsets;
  /** Every record before these offsets is known to have been removed. */
  starts: Offsets;
  /** The end offsets when the queue was created. A gap before them may predate the queue, so is not counted as lost. */
  wholeFrom?: Offsets;
  /** For a dead-letter topic, how far it is to be scanned. */
  until?: Offsets;
  /** Level 9. By partition, the dead letters beyond `scanned` that were redriven one by one. A scan leaves them out. */
  redrivenAhead?: Record<number, number[]>;
  /** Level 7. The serial of the last reset. A scan that was made before it is refused. */
  resetAt?: number;
}

export interface HotSpan extends Span {
  /** The number of the entry that added the span to the state. */
  since: number;
}

/** An object of sorted spans, of which those from `nextRow` on are still to be loaded. */
export interface Spill {
  key: string;
  rowCount: number;
  nextRow: number;
  /** The sort key of the row at `nextRow`. */
  head: SortKey;
  lastRank: number;
  /** The number of messages still to be loaded. */
  count: number;
  /** Level 7. The rows of these partitions were dropped by a reset. They are not counted, and are skipped when loaded. */
  dropped?: [source: number, partitions: number[]][];
}

/** A priority band: waiting messages in delivery order. `hot` spans are in the state, and the rest in spills. */
export interface Band {
  priority: number;
  /** True for a band of delayed messages and retries. Those of a plain band are ready whatever any clock says. */
  isTimed: boolean;
  hot: HotSpan[];
  spills: Spill[];
}

export interface Message extends Omit<Span, "rank" | "count"> {
  priority: number;
}

export interface InFlight extends Message {
  serial: number;
  untilMs: number;
  /** When the request that last extended it arrived, if that was written at level 2. */
  extendedAtMs?: number;
}

export type DeadReason = "rejected" | "released" | "timed_out";

export interface DeadMessage extends InFlight {
  reason: DeadReason;
  detail?: string;
}

/** Where to write the first `count` dead letters. They go nowhere else while that offset is still free. */
export interface DeadLetterPlan {
  count: number;
  topic: string;
  topicId: string;
  laneCount: number;
  partition: number;
  offset: number;
}

export interface QueueState {
  closed: boolean;
  /** Absent until the first `configure`, before which the queue does not exist. */
  settings?: QueueSettings;
  /** When the request that last put the settings arrived, if that was written at level 2. */
  configuredAtMs?: number;
  sources: SourceTopic[];
  /** In order of precedence: a receive draws from the first band that has a message ready. */
  bands: Band[];
  /** By serial. */
  inFlight: Map<number, InFlight>;
  /** No visibility timeout ends before this. */
  nextTimeoutMs: number;
  /** The last number given to a delivery, a source or a reset. */
  serial: number;
  /** Rises with every spill. A spill object that is named for an earlier revision is refused. */
  revision: number;
  /** Dead messages that have yet to be written to the dead-letter topic, oldest first. */
  awaitingDeadLetter: DeadMessage[];
  plan?: DeadLetterPlan;
  /** Rises whenever a plan is made or carried out. */
  planNumber: number;
  totals: Record<"acknowledged" | "expired" | "lost" | "dead" | "redriven", number>;
  dispatch?: DispatchState;
  /** Level 7. The Kafka share group that created the queue. */
  shareGroup?: string;
}

export function emptyQueue(): QueueState {
  const bands = upTo(MAX_PRIORITY + 1).flatMap((step) =>
    [true, false].map((isTimed): Band => ({ priority: MAX_PRIORITY - step, isTimed, hot: [], spills: [] })),
  );
  return {
    closed: false,
    sources: [],
    bands,
    inFlight: new Map(),
    nextTimeoutMs: NEVER,
    serial: 0,
    revision: 0,
    awaitingDeadLetter: [],
    planNumber: 0,
    totals: { acknowledged: 0, expired: 0, lost: 0, dead: 0, redriven: 0 },
  };
}

export function bandNumberOf(priority: number, isTimed: boolean): number {
  return 2 * (MAX_PRIORITY - priority) + (isTimed ? 0 : 1);
}

export function sourceOf(state: QueueState, number: number): SourceTopic | undefined {
  return state.sources.find((source) => source.number === number);
}

/** Whether some of the dead letters that were redriven from this source have yet to be scanned. */
export function hasRedriveToScan({ until = {}, scanned }: SourceTopic): boolean {
  return Object.entries(until).some(([partition, end]) => (scanned[+partition] ?? 0) < end);
}

export function countOf(parts: readonly { count: number }[]): number {
  return sum(parts, ({ count }) => count);
}

/** Those of a spill's rows that no reset has dropped. */
export function withoutDropped<Row extends Span>({ dropped }: Pick<Spill, "dropped">, rows: Row[]): Row[] {
  if (!dropped) return rows;
  const keys = new Set(dropped.flatMap(([source, partitions]) => partitions.map((one) => `${source} ${one}`)));
  return rows.filter(({ source, partition }) => !keys.has(`${source} ${partition}`));
}

export function spillsOf(state: QueueState): Spill[] {
  return state.bands.flatMap(({ spills }) => spills);
}

interface Snapshot extends Omit<QueueState, "bands" | "inFlight" | "nextTimeoutMs" | "awaitingDeadLetter"> {
  [STORED.bands]: (Omit<Band, "hot"> & { hot: [since: number, ...Row][] })[];
  [STORED.inFlight]: InFlight[];
  [STORED.nextTimeoutMs]: number;
  [STORED.awaitingDeadLetter]: DeadMessage[];
}

export function snapshotQueue(state: QueueState): Snapshot {
  const { closed, sources, bands, inFlight, nextTimeoutMs, serial, revision, awaitingDeadLetter, ...rest } = state;
  const pack = (span: HotSpan): [number, ...Row] => [span.since, ...toRow(span)];
  return {
    closed,
    sources,
    [STORED.bands]: bands.map((band) => ({ ...band, hot: band.hot.map(pack) })),
    [STORED.inFlight]: [...inFlight.values()],
    [STORED.nextTimeoutMs]: nextTimeoutMs,
    serial,
    revision,
    [STORED.awaitingDeadLetter]: awaitingDeadLetter,
    ...rest,
  };
}

export function restoreQueue(stored: unknown): QueueState {
  const {
    [STORED.bands]: bands,
    [STORED.inFlight]: inFlight,
    [STORED.nextTimeoutMs]: nextTimeoutMs,
    [STORED.awaitingDeadLetter]: awaitingDeadLetter,
    ...rest
  } = stored as Snapshot;
  return {
    ...rest,
    bands: bands.map((band) => ({ ...band, hot: band.hot.map(([since, ...row]) => ({ ...fromRow(row), since })) })),
    inFlight: new Map(inFlight.map((message) => [message.serial, message])),
    nextTimeoutMs,
    awaitingDeadLetter,
  };
}
