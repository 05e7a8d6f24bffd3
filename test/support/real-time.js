import { setTimeout } from "node:timers/promises";
import { systemRuntime } from "../../src/base/system-runtime.ts";

/** For code that loads modules as it goes, which virtual time cannot wait for. `skip` moves the clock on at once. */
export function realTime() {
  let skippedMs = 0;
  return {
    ...systemRuntime,
    nowMs: () => Date.now() + skippedMs,
    sleep: (delayMs) => setTimeout(delayMs),
    skip: (delayMs) => void (skippedMs += delayMs),
  };
}
