// For workers that live for one invocation.
import { BucketlogClientError, checkAtLeast } from "./errors.ts";
import type { GroupMembership } from "./group-membership.ts";
import { after } from "./timers-and-signals.ts";

/** While partitions are still moving over from other members, each poll of a drain waits this long. */
export const DRAIN_WAIT_MS = 500;

/** A time, in milliseconds since 1970 or as a `Date`, or a Lambda function's context. */
export type Deadline = number | Date | { getRemainingTimeInMillis(): number };

export interface DrainResult {
  /** How many records were processed. */
  records: number;
  /** True if the drain reached the end of every assigned partition, and false if it timed out or was stopped. */
  caughtUp: boolean;
}

export interface DrainSignals {
  /** Aborts when only the time for committing and leaving is left. */
  timeUp: AbortSignal;
  /** Aborts just before the deadline, and ends those requests too. */
  cutOff: AbortSignal;
}

/** @internal */
export async function drainUntil(
  deadline: Deadline,
  reserveMs: number,
  begin: (signals: DrainSignals) => { membership: GroupMembership; ended: Promise<DrainResult> },
): Promise<DrainResult> {
  const leftMs = timeLeftMs(deadline, reserveMs);
  if (leftMs <= 0) return { records: 0, caughtUp: false };

  const [timeUp, cutOff] = [new AbortController(), new AbortController()];
  const keptMs = Math.min(reserveMs, leftMs / 2);
  const { membership, ended } = begin({ timeUp: timeUp.signal, cutOff: cutOff.signal });
  const timers = [after(leftMs - keptMs, () => timeUp.abort()), after(leftMs - keptMs / 10, () => cutOff.abort())];
  let result: DrainResult;
  try {
    result = await ended;
  } catch (error) {
    if (!cutOff.signal.aborted || error !== cutOff.signal.reason) throw error;
    const detail = "The deadline passed before the commit was answered, so some records may be delivered again.";
    throw membership.lastFailure ?? new BucketlogClientError("outcome_unknown", detail, true);
  } finally {
    for (const cancel of timers) cancel();
  }
  // If the deadline interrupted retries, report the failure. Otherwise it would look like an empty topic.
  if (membership.lastFailure) throw membership.lastFailure;
  return result;
}

/** It also checks a drain's arguments. */
function timeLeftMs(deadline: Deadline, reserveMs: number): number {
  const endMs =
    typeof deadline === "object" && "getRemainingTimeInMillis" in deadline
      ? Date.now() + deadline.getRemainingTimeInMillis()
      : Number(deadline);
  // A duration, passed by mistake, would otherwise be read as a deadline in 1970.
  checkAtLeast(1e12, { "The deadline, in milliseconds since 1970,": endMs });
  checkAtLeast(0, { reserveMs });
  return endMs - Date.now();
}
