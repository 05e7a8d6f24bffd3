import { hasCode } from "../base/errors.ts";
import { sleep } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { SUBSCRIPTION_LEVEL, type Timer } from "../journal/claims.ts";
import { nextOverdueMs } from "../journal/participant.ts";
import { waitForAny } from "../journal/watcher.ts";
import { ClaimedRun } from "./claimed-run.ts";
import { claimEndMs, dueMsOf } from "./due-times.ts";
import { usingSource, rivalOf } from "./open-source.ts";
import type { SubscriptionServices } from "./services.ts";
import type { DispatchSource } from "./source.ts";
import type { Subscription } from "./subscription.ts";
import type { Targets } from "./target.ts";
import { type SetTimer, Timers } from "./timers.ts";
import { DEFAULT_DISPATCH_TUNING, type DispatchTuning } from "./tuning.ts";

/** A function keeps this much of its time, beyond a batch's timeout, for journalling the outcome. */
const RESERVE_MS = 15 * SECOND_MS;
/** A server reads an idle subscription's source again this often, in case a clock has jumped. */
const MAX_IDLE_MS = 300 * SECOND_MS;

export interface DispatchOptions {
  /** No batch begins after it aborts. Those under way are waited for. */
  signal?: AbortSignal;
  /** For a process that cannot wait, and ends at a time limit. `fired` is the timer that woke it, if one did. */
  function?: { setTimer: SetTimer; leftMs(): number; fired?: Timer };
  /** Takes the place of the stored subscriptions, for one that lives only in this process. */
  unstored?: Subscription;
}

/** Resolves when there may be work again, or the signal aborts. */
export type WaitForWork = (signal: AbortSignal) => Promise<void>;

/** Delivers subscriptions' records to their targets. about.ts explains the protocol. */
export class Dispatcher {
  readonly tuning: DispatchTuning;

  constructor(
    readonly services: SubscriptionServices,
    readonly targets: Targets,
    tuning: Partial<DispatchTuning> = {},
  ) {
    this.tuning = { ...DEFAULT_DISPATCH_TUNING, ...tuning };
  }

  /**
   * Delivers until nothing is due, another dispatcher has the claim, or the time is up. It returns nothing if the
   * subscription is paused or gone. If it throws, a function's caller must call it again.
   */
  async dispatch(name: string, options: DispatchOptions = {}): Promise<WaitForWork | undefined> {
    await this.services.context.format.allows(SUBSCRIPTION_LEVEL);
    for (;;) {
      const subscription = await this.read(name, options, 0);
      if (!subscription || subscription.paused) return undefined;
      try {
        const wait = await usingSource(this, subscription, (source) =>
          this.dispatchFrom(source, subscription, options),
        );
        if (wait) return wait;
      } catch (error) {
        if (!hasCode(error, "queue_not_found")) throw error;
        return (signal) => sleep(this.services.context.runtime, this.tuning.serverCheckMs, signal);
      }
    }
  }

  /** Returns undefined if the subscription has changed. */
  private async dispatchFrom(
    source: DispatchSource,
    subscription: Subscription,
    options: DispatchOptions,
  ): Promise<WaitForWork | undefined> {
    const { tuning } = this;
    const { runtime } = this.services.context;
    const { name, revision, timeoutMs } = subscription;
    const host = options.function;
    const timers = host && new Timers(runtime, tuning, name, host.setTimer, host.fired);
    const hasTime = (): boolean => !options.signal?.aborted && (!host || host.leftMs() > timeoutMs + RESERVE_MS);
    const isCurrent = async (maxAgeMs: number): Promise<boolean> =>
      (await this.read(name, options, maxAgeMs))?.revision === revision;

    await source.readLanes();
    for (let [isSteady, lostAtMs] = [false, -Infinity]; ;) {
      const isBlocked =
        source.blockedBecause !== undefined || (await rivalOf(this.services, subscription, source.dispatch));
      // Whatever is written from here on ends the wait.
      const journals = source.journals().map((journal) => ({ journal, position: journal.position }));
      const [nowMs, state, pending] = [runtime.nowMs(), source.dispatch, source.pending()];
      // Two dispatchers whose clocks disagree would otherwise take the claim from each other without pause.
      const yieldsUntilMs = state?.claim ? Math.min(nowMs, lostAtMs) + tuning.claimMs : 0;
      const heldUntilMs = Math.max(claimEndMs(state, nowMs, tuning.claimMs), yieldsUntilMs);
      let dueMs = dueMsOf(subscription, pending, state?.status, nowMs);
      if (isBlocked) dueMs = Math.max(dueMs, nowMs + tuning.blockedRetryMs);
      // An expired claim is taken over even if there is no work, or it would be counted against the next batch.
      else if (state?.claim) dueMs = heldUntilMs;

      const isHeld = heldUntilMs > nowMs;
      const mayWait = host !== undefined && !isHeld && dueMs - nowMs <= tuning.maxSleepMs;
      if (hasTime() && dueMs <= nowMs) {
        // A function that finds more work just after releasing keeps the claim between reads, which saves an entry for each batch.
        const lingerMs = !host ? tuning.lingerMs : isSteady ? tuning.rereadLanesMs : 0;
        const conditions = {
          hasTime,
          isCurrent: () => isCurrent(tuning.rereadSubscriptionMs),
          timers,
          lingerMs,
          isStored: !options.unstored,
        };
        isSteady = true;
        const isReleased = await new ClaimedRun(this, source, subscription, conditions).run();
        if (!isReleased) {
          lostAtMs = runtime.nowMs();
          await source.catchUp();
        }
      } else if (hasTime() && mayWait) {
        isSteady = false;
        await sleep(runtime, dueMs - nowMs);
        await source.catchUp();
      } else {
        const wakeMs = Math.min(dueMs, nextOverdueMs(source.lanes(), nowMs, tuning.blockedRetryMs));
        // The holder's own timer is enough, so that a busy topic's wake-ups set none.
        const byMs = isHeld ? nowMs + tuning.takeoverTimerMs : wakeMs;
        const timer = byMs < Number.MAX_SAFE_INTEGER ? await timers?.ensureBy(state, byMs) : undefined;
        if (timer) await source.append({ kind: "timer", timer });
        return (signal) => {
          const watched = journals.map(({ journal, position }, index) => ({
            position,
            waitPast: (past: number, timeoutMs: number, ended?: AbortSignal) =>
              journal.waitPast(past, timeoutMs, ended, index === 0 ? tuning.maxSourcePollMs : undefined),
          }));
          const maxWaitMs = source.lacksTopic ? tuning.serverCheckMs : MAX_IDLE_MS;
          return waitForAny(runtime, watched, Math.min(maxWaitMs, wakeMs - runtime.nowMs()), signal);
        };
      }
      const [isSame] = await Promise.all([isCurrent(0), source.readLanes()]);
      if (!isSame) return undefined;
    }
  }

  private read(name: string, { unstored }: DispatchOptions, maxAgeMs: number): Promise<Subscription | undefined> {
    return unstored ? Promise.resolve(unstored) : this.services.subscriptions.read(name, maxAgeMs);
  }
}
