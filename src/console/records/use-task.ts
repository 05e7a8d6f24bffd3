import { useEffect, useRef, useState } from "preact/hooks";
import { isRetriable, pauseUntilSeen, RETRY_MS } from "../use-load.ts";

type Work = (signal: AbortSignal) => Promise<unknown>;

export interface Task {
  isRunning: boolean;
  error?: unknown;
  /** While another is running, the last that is asked for follows it. */
  run: (work: Work) => void;
  /** Runs the last work again. */
  retry: () => void;
  stop: () => void;
}

/** For reading that goes on from where it stopped, which `useLoad` cannot do. A failure that may pass is retried in the same way. */
export function useTask(first: Work): Task {
  const [state, setState] = useState<Pick<Task, "isRunning" | "error">>({ isRunning: true });
  const own = useRef<{ controller?: AbortController; work: Work; next?: Work }>({ work: first }).current;
  async function keepTrying(work: Work, signal: AbortSignal): Promise<unknown> {
    for (;;) {
      try {
        await work(signal);
        return undefined;
      } catch (error) {
        if (signal.aborted || !isRetriable(error)) return signal.aborted ? undefined : error;
        setState({ isRunning: true, error });
        await pauseUntilSeen(RETRY_MS, signal);
      }
    }
  }
  function run(work: Work): void {
    own.next = own.controller && work;
    if (own.controller) return;
    const { signal } = (own.controller = new AbortController());
    own.work = work;
    setState({ isRunning: true });
    void keepTrying(work, signal).then((error) => {
      own.controller = undefined;
      if (own.next && !signal.aborted && error === undefined) run(own.next);
      else setState({ isRunning: false, error });
    });
  }
  const stop = (): void => own.controller?.abort();
  useEffect(() => {
    run(first);
    return stop;
  }, []);
  return { ...state, run, retry: () => run(own.work), stop };
}
