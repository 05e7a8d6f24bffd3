import { useEffect, useState } from "preact/hooks";
import { MINUTE_MS, SECOND_MS } from "../base/sizes.ts";
import { BucketlogClientError } from "../client/errors.ts";
import { pause } from "../client/timers-and-signals.ts";

export const REFRESH_MS = { usual: 5 * SECOND_MS, costly: 20 * SECOND_MS, never: Infinity };
export const RETRY_MS = 2 * SECOND_MS;
/** A page that is not live spends at most this share of its time loading, so that a large cluster is not read without a break. */
const MAX_LOADING_SHARE = 0.1;

export interface Load<Value> {
  /** The last value loaded. It is kept while a refresh is running or has failed. */
  value?: Value;
  /** When the loading of that value began. */
  loadedAtMs?: number;
  error?: unknown;
  reload: () => void;
}

/** Also waits for the tab to be visible. A hidden tab sends no requests, since each may cost money. */
export async function pauseUntilSeen(delayMs: number, signal: AbortSignal): Promise<void> {
  await pause(delayMs, signal);
  while (document.hidden && !signal.aborted) await pause(SECOND_MS, signal);
}

export function isRetriable(error: unknown): boolean {
  return error instanceof BucketlogClientError && error.retriable;
}

function isGone(error: unknown): boolean {
  return error instanceof BucketlogClientError && String(error.code).endsWith("not_found");
}

/**
 * Loads when `subject` changes, again at the interval, and soon after a failure that may pass. `load` can call `showPart`
 * with what it has so far, which is shown only until the first whole value.
 */
export function useLoad<Value>(
  subject: string,
  load: (signal: AbortSignal, showPart: (part: Value) => void) => Promise<Value>,
  everyMs = REFRESH_MS.usual,
): Load<Value> {
  type State = Omit<Load<Value>, "reload">;
  const [state, setState] = useState<State & { subject: string }>({ subject });
  const [reloadCount, setReloadCount] = useState(0);
  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    function update(change: (last: State) => State): void {
      if (!signal.aborted) setState((last) => ({ ...change(last.subject === subject ? last : {}), subject }));
    }
    const showPart = (value: Value): void => update((last) => (last.loadedAtMs === undefined ? { value } : last));
    let lastTookMs = 0;
    /** Returns how long to wait before the next. */
    async function loadOnce(): Promise<number> {
      const loadedAtMs = Date.now();
      try {
        const value = await load(signal, showPart);
        update(() => ({ value, loadedAtMs }));
        // One slow load by itself is more likely an outage, after which the page must go on as before.
        const usualMs = Math.min(lastTookMs, (lastTookMs = Date.now() - loadedAtMs));
        return everyMs < REFRESH_MS.usual
          ? everyMs
          : Math.max(everyMs, Math.min(MINUTE_MS, usualMs / MAX_LOADING_SHARE));
      } catch (error) {
        update((last) => (isGone(error) ? { error } : { ...last, error }));
        return isRetriable(error) ? RETRY_MS : everyMs;
      }
    }
    async function keepLoading(): Promise<void> {
      for (let waitMs; !signal.aborted && (waitMs = await loadOnce()) < Infinity;) await pauseUntilSeen(waitMs, signal);
    }
    void keepLoading();
    return () => controller.abort();
  }, [subject, reloadCount]);
  return { ...(state.subject === subject && state), reload: () => setReloadCount((last) => last + 1) };
}

/** Renders the component again each second. */
export function useNow(): number {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((last) => last + 1), SECOND_MS);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}
