export interface Deferred<Value> {
  promise: Promise<Value>;
  resolve: (value: Value) => void;
  reject: (error: unknown) => void;
}

export function deferred<Value>(): Deferred<Value> {
  let resolve!: Deferred<Value>["resolve"];
  let reject!: Deferred<Value>["reject"];
  const promise = new Promise<Value>((onValue, onError) => {
    resolve = onValue;
    reject = onError;
  });
  return { promise, resolve, reject };
}

/**
 * Shares `task` between callers, one run at a time. Each caller gets a run that started after it called: one that was
 * already under way could have missed a write that the caller has been told about.
 */
export function coalesce<Value>(task: () => Promise<Value>): () => Promise<Value> {
  let running = false;
  let next: Deferred<Value> | undefined;
  const runAll = async (): Promise<void> => {
    running = true;
    for (let current = next; current; current = next) {
      next = undefined;
      await task().then(current.resolve, current.reject);
    }
    running = false;
  };
  return () => {
    next ??= deferred();
    const { promise } = next;
    if (!running) void runAll();
    return promise;
  };
}

/** Maps with at most `limit` calls under way. After a failure it starts no more, and throws once the rest have ended. */
export async function mapLimited<Input, Output>(
  inputs: readonly Input[],
  limit: number,
  map: (input: Input) => Promise<Output>,
): Promise<Output[]> {
  const outputs: Output[] = [];
  const failures: unknown[] = [];
  const remaining = inputs.entries();
  const work = async (): Promise<void> => {
    for (const [index, input] of remaining) {
      if (failures.length > 0) return;
      try {
        outputs[index] = await map(input);
      } catch (error) {
        failures.push(error);
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, inputs.length) }, work));
  if (failures.length > 0) throw failures[0];
  return outputs;
}

/** Creates the value at its first use and caches it. A failure is not cached, so the next use tries again. */
export function lazily<Value>(make: () => Promise<Value>): () => Promise<Value> {
  let made: Promise<Value> | undefined;
  return () =>
    (made ??= make().catch((error: unknown) => {
      made = undefined;
      throw error;
    }));
}

export type Awaitable<Value> = Value | Promise<Value>;

/** For code that runs for every message, and seldom has to wait. It makes no promise unless it is given one. */
export function andThen<Value, Result>(
  value: Awaitable<Value>,
  next: (value: Value) => Awaitable<Result>,
): Awaitable<Result> {
  return value instanceof Promise ? value.then(next) : next(value);
}
