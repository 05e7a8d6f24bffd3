import { BucketlogError, messageOf } from "../base/errors.ts";
import { isRecent } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { TimeLimit } from "../base/time-limit.ts";
import type { Context } from "../storage/context.ts";

/** Anybody may ask, so an answer is kept for this long. */
const KEEP_MS = 5 * SECOND_MS;
const PATIENCE_MS = 2 * SECOND_MS;

/** Whether both stores answer and take writes, and this release knows the cluster's format level. */
export class Readiness {
  private last: { answer: Promise<void>; atMs?: number } | undefined;

  constructor(private readonly context: Context) {}

  check(): Promise<void> {
    const { runtime } = this.context;
    if (this.last && (this.last.atMs === undefined || isRecent(runtime, this.last.atMs, KEEP_MS)))
      return this.last.answer;
    const answer: Promise<void> = this.probe().finally(() => (this.last = { answer, atMs: runtime.nowMs() }));
    this.last = { answer };
    return answer;
  }

  /** The cause names the bucket or the table, so it goes only to the log. */
  private async probe(): Promise<void> {
    const { format, objects, writeCheck, observer, runtime } = this.context;
    const limit = new TimeLimit(runtime, PATIENCE_MS);
    try {
      const answers = Promise.all([format.read(), objects.get("log/probe"), writeCheck.check(runtime.newId())]);
      if (!(await Promise.race([answers, limit.ended]).finally(limit.end)))
        throw new Error(`Storage did not answer within ${PATIENCE_MS} ms.`);
    } catch (error) {
      observer.warn(messageOf(error));
      throw new BucketlogError("storage_unavailable", "This server cannot use its storage. Its log has the cause.");
    }
  }
}
