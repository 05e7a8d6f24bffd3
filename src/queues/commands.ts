import { STORED } from "../base/stored-names.ts";
import type { ClaimCommand } from "../journal/claims.ts";
import type { Basis } from "../journal/late-requests.ts";
import type { Row, SortKey } from "./spans.ts";
import type { QueueSettings } from "./settings.ts";
import type { DeadLetterPlan, InFlight, Offsets, SourceTopic, Spill } from "./state.ts";

// These are part of the stored format: `apply` enforces them.
/** Counts both the messages in flight and those awaiting dead-lettering. */
export const MAX_IN_FLIGHT = 20_000;
export const MAX_SOURCES = 16;
/** In one source's `redrivenAhead`. */
export const MAX_REDRIVEN_AHEAD = 10_000;

export type NewSource = Pick<SourceTopic, "name" | "id" | "laneCount">;

export function asSource({ name, id, laneCount }: NewSource): NewSource {
  return { name, id, laneCount };
}

/** `dueMs` is 0 for messages without a delay. */
export type ScannedSpan = [
  priority: number,
  dueMs: number,
  offset: number,
  count: number,
  expiresMs: number,
  sizeBytes: number,
];

/** A partition's start offset, and its messages up to `through`, from `start` or from an offset already scanned. */
export type ScanPart = [
  partition: number,
  start: number,
  through: number,
  found: ScannedSpan[],
  /** Level 6, for a partition that has had transactions. A gap there may have been a marker, so only offsets below this count as lost. */
  lostBelow?: number,
];

export interface ScanCommand {
  kind: "scan";
  source: number;
  parts: ScanPart[];
  /** Level 7. The source's `resetAt` when it was scanned. */
  resetAt?: number;
}

/** Level 9. Enqueues one dead letter, unless it has been redriven. `start` is its partition's start offset. */
export interface RedriveCommand {
  kind: "redrive";
  source: NewSource;
  partition: number;
  start: number;
  found: ScannedSpan;
}

/** Level 7. Drops these partitions' messages, and scans them again from these offsets. */
export interface ResetCommand {
  kind: "reset";
  source: number;
  /** The queue's serial when this was decided. It is refused if anything has been delivered or reset since. */
  serial: number;
  offsets: [partition: number, offset: number][];
  /** Every spill of the queue, with how many of its unloaded messages are in these partitions. */
  spills: [key: string, nextRow: number, count: number][];
}

/** Level 7. What a Kafka share consumer can take. A receive that has this also gets messages of only one priority. */
export interface ReceiveFilter {
  /** Of the queue's own topic. A number stands for all those below it, and so for none that is added later. */
  partitions: number[] | number;
}

export interface SpillCommand {
  kind: "spill";
  revision: number;
  [STORED.band]: number;
  spill: Spill;
  /** What the spill replaces: the hot spans from its head on as of this entry, or the unloaded rows of these spills. */
  of: { entryNumber: number } | { spills: [key: string, nextRow: number][] };
}

export interface LoadCommand {
  kind: "load";
  [STORED.band]: number;
  key: string;
  fromRow: number;
  rows: Row[];
  /** The sort key of the spill's next row, if it has one. */
  head?: SortKey;
}

export type Settlement =
  | { action: "ack" }
  | { action: "release"; delayMs?: number }
  | { action: "extend"; visibilityTimeoutMs?: number }
  | { action: "reject"; reason?: string }
  /** The message never reached a worker, so the attempt does not count. */
  | { action: "return" }
  /** The message's record has been removed. */
  | { action: "lose" };

export type SettleCommand = Settlement & {
  kind: "settle";
  serials: number[];
  /** Level 7. More serials, as runs of consecutive ones. */
  runs?: [first: number, count: number][];
  /** Level 2, and only for `extend`: when the request arrived, and when each visibility timeout was then to end. */
  basis?: { arrivalMs: number; endsMs: number[] };
};

export type QueueCommand =
  /** Only the first `configure` uses `source`, `from` and `ends`. With `shareGroup`, at level 7, it must be the first. */
  | {
      kind: "configure";
      settings: QueueSettings;
      source: NewSource;
      from: Offsets;
      ends: Offsets;
      shareGroup?: string;
      basis?: Basis;
    }
  | ResetCommand
  | RedriveCommand
  /** Level 9. Of the first `dead` messages that died, those that have not been redriven now count as expired. */
  | { kind: "expire-dead"; dead: number }
  /** Adds a source, unless one has its name. `until` marks it as a dead-letter topic, and says how far to redrive. */
  | { kind: typeof STORED.addSource; source: NewSource; until?: Offsets }
  /** Removes a source whose topic has been deleted. */
  | { kind: "forget"; source: number }
  | ScanCommand
  | SpillCommand
  | LoadCommand
  | { kind: "fence"; revision: number }
  /** With `claimId`, which needs level 4, it is refused unless that dispatcher has the claim. */
  | {
      kind: typeof STORED.receive;
      maxMessages: number;
      maxBytes: number;
      visibilityTimeoutMs?: number;
      claimId?: string;
      filter?: ReceiveFilter;
    }
  | ClaimCommand
  | SettleCommand
  /** Times out in-flight messages, and drops expired hot spans. */
  | { kind: "tick" }
  | { kind: "plan"; planNumber: number; plan: DeadLetterPlan }
  | { kind: typeof STORED.deadLettersWritten; planNumber: number; count: number }
  | { kind: "close"; basis?: Basis };

export interface QueueOutcome {
  /** `late` means that the command's basis has changed. */
  kind: "done" | "created" | "refused" | "closed" | "late";
  /** The messages that a receive has put in flight. */
  received?: InFlight[];
  /** The serials in a settlement that were no longer in flight. */
  stale?: number[];
  /** Whether a `redrive` enqueued its dead letter. */
  isRedriven?: boolean;
  /** How many messages the command found to have lost their records. */
  lost?: number;
}

export const DONE: QueueOutcome = { kind: "done" };
export const LATE: QueueOutcome = { kind: "late" };
export const REFUSED: QueueOutcome = { kind: "refused" };
