import { lazily } from "./async.ts";
import { invalid, messageOf } from "./errors.ts";
import { Pacer } from "./pacer.ts";
import type { Runtime } from "./runtime.ts";
import { escapeControls } from "./text.ts";

const MAX_PATTERN_LENGTH = 4096;
/** Matching takes at most this many steps for each character. */
const MAX_INSTRUCTIONS = 10_000;
const STEP_NS = 10;

const loadLibrary = lazily(() => import("re2js"));

/** Returns the names that match as a whole. It lets other requests run meanwhile. */
export type NameFilter = (names: Iterable<string>) => Promise<string[]>;

/** Compiles a user's pattern in RE2's syntax, as Kafka does. RE2 never backtracks, so matching takes linear time. */
export async function compilePattern(runtime: Runtime, pattern: string): Promise<NameFilter> {
  if (pattern.length > MAX_PATTERN_LENGTH)
    throw invalid("pattern", `it must have at most ${MAX_PATTERN_LENGTH} characters.`);
  const { RE2JS } = await loadLibrary();
  let compiled: InstanceType<typeof RE2JS>;
  try {
    compiled = RE2JS.compile(pattern);
  } catch (error) {
    throw invalid("pattern", `it is not a regular expression in RE2's syntax: ${escapeControls(messageOf(error))}`);
  }
  const instructions = compiled.programSize();
  if (instructions > MAX_INSTRUCTIONS)
    throw invalid("pattern", `it compiles to over ${MAX_INSTRUCTIONS} instructions. Use fewer counted repetitions.`);
  return async (names) => {
    const pacer = new Pacer(runtime);
    const matching: string[] = [];
    for (const name of names) {
      if (compiled.testExact(name)) matching.push(name);
      await pacer.spend(STEP_NS * instructions * name.length);
    }
    return matching;
  };
}
