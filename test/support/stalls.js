import { deferred } from "../../src/base/async.ts";

/** The storage call at which a process stalls with a request in hand. */
export const STALLS = { "before it reads the state": /^metadata/, "after it has read the state": /put entries/ };

/**
 * Sends a request to a new process, which stalls at its first call that matches. Gives a function that wakes it, and
 * then gives "done" or the code of its error. That can also move the process's clock on, as a long freeze would.
 */
export async function stalled(world, pattern, send, skewMs = 0) {
  const process = world.process({}, { ...world.runtime, nowMs: () => world.runtime.nowMs() + skewMs });
  const [reached, woken] = [deferred(), deferred()];
  process.intercept(pattern, async (proceed) => {
    reached.resolve();
    await woken.promise;
    return proceed();
  });
  await world.runtime.sleep(10);
  const outcome = outcomeOf(send(process));
  await reached.promise;
  await world.runtime.sleep(10);
  return async (frozenMs = 0) => {
    skewMs += frozenMs;
    await world.runtime.sleep(10);
    woken.resolve();
    return outcome;
  };
}

export const outcomeOf = (request) =>
  request.then(
    () => "done",
    (error) => error.code ?? error.reason ?? Promise.reject(error),
  );

/** The same time, on a clock that is wrong. */
export const skewed = (time, skewMs) => ({ ...time, nowMs: () => time.nowMs() + skewMs });
