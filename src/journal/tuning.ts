import { SECOND_MS } from "../base/sizes.ts";

/** None of these bears on safety, and processes need not agree on them. */
export interface JournalTuning {
  /** A writer checkpoints once this many entries follow the last checkpoint. */
  checkpointEntries: number;
  /** A checkpoint up to this size rides in the root, which then still costs one read unit. */
  inlineCheckpointBytes: number;
  /** An entry is kept at least this long, so that a slow writer can still learn what came of its own. */
  trimDelayMs: number;
  /** A writer whose view is older than this catches up first. */
  freshMs: number;
  /** How far above the end of the journal a ticket may lie and still be used. */
  ticketWindow: number;
  /** How long a writer waits for the holders of earlier tickets before it fills their numbers. */
  gapWaitMs: number;
  /** Under contention. DynamoDB gives a journal 1,000 write units a second, and an entry takes as many again to delete. */
  putUnitsPerSecond: number;
  /** The pace at which a backlog of trimmed entries is deleted. It must be the faster of the two. */
  eraseUnitsPerSecond: number;
  /** Trimmed entries of up to this many write units are no backlog, and are deleted at once. */
  eraseBurstUnits: number;
  /** Bounds on the interval between reads made for long polls. */
  minPollMs: number;
  maxPollMs: number;
  /** How many journals a process keeps in memory. One that is dropped is read again at its next use. */
  cachedLanes: number;
  cachedGroupsOrQueues: number;
}

export const DEFAULT_JOURNAL_TUNING: JournalTuning = {
  checkpointEntries: 256,
  inlineCheckpointBytes: 3500,
  trimDelayMs: 15 * SECOND_MS,
  freshMs: 2 * SECOND_MS,
  ticketWindow: 128,
  gapWaitMs: 100,
  putUnitsPerSecond: 450,
  eraseUnitsPerSecond: 520,
  eraseBurstUnits: 500,
  minPollMs: 25,
  maxPollMs: 500,
  cachedLanes: 4096,
  cachedGroupsOrQueues: 1024,
};
