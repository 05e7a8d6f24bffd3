import { lazily } from "./async.ts";
import { invalid, messageOf } from "./errors.ts";
import { Pacer } from "./pacer.ts";
import type { Runtime } from "./runtime.ts";
import { escapeControls } from "./text.ts";

const MAX_PATTERN_LENGTH = 4096;
/** Matching takes at most this many steps for each character. */
const MAX_INSTRUCTIONS = 10_000;
const TOO_MANY_INSTRUCTIONS = `compiles to over ${MAX_INSTRUCTIONS} instructions. Use fewer counted repetitions.`;
const STEP_NS = 10;
/** An escape, a class, a counted repetition, or any other character. */
const TOKEN = /\\[xpP]\{\w*\}|\\.|\[\^?\]?(?:\\.|[^\\\]])*\]|\{(\d+)(?:,(\d*))?\}|./gs;

const loadLibrary = lazily(() => import("re2js"));

/** Returns the names that match as a whole. It lets other requests run meanwhile. */
export type NameFilter = (names: Iterable<string>) => Promise<string[]>;

/** Compiling blocks the process, and the library has no limit of its own on that. The result follows "The pattern". */
export function problemCompiling(pattern: string): string | undefined {
  if (pattern.length > MAX_PATTERN_LENGTH) return `must have at most ${MAX_PATTERN_LENGTH} characters.`;
  // The other cases of every character in each range would be looked up.
  if (/\(\?[a-zA-Z-]*i/.test(pattern) && /[^ -~]|\\(?:x\{|[pPu])/.test(pattern))
    return "ignores case, so it may name only ASCII characters.";
  if (/\\Q|\[:/.test(pattern) && /\)\{\d/.test(pattern))
    return "repeats a group by a count, so it cannot also use \\Q or a class such as [:alpha:].";
  return expandedLength(pattern) > MAX_INSTRUCTIONS ? TOO_MANY_INSTRUCTIONS : undefined;
}

/** How many characters and classes it would have if each counted repetition were written out. */
function expandedLength(pattern: string): number {
  const enclosing: number[] = [];
  let [length, lastLength] = [0, 0];
  for (const [token, least, most] of pattern.matchAll(TOKEN)) {
    if (token === "(") enclosing.push(length);
    else if (token === ")") lastLength = length - (enclosing.pop() ?? 0);
    else if (least === undefined) length += lastLength = 1;
    else length += lastLength * Math.max(0, Number(most || least) - 1);
  }
  return length;
}

/** Compiles a user's pattern in RE2's syntax, as Kafka does. RE2 never backtracks, so matching takes linear time. */
export async function compilePattern(runtime: Runtime, pattern: string): Promise<NameFilter> {
  const problem = problemCompiling(pattern);
  if (problem) throw invalid("pattern", `it ${problem}`);
  const { RE2JS } = await loadLibrary();
  let compiled: InstanceType<typeof RE2JS>;
  try {
    compiled = RE2JS.compile(pattern);
  } catch (error) {
    throw invalid("pattern", `it is not a regular expression in RE2's syntax: ${escapeControls(messageOf(error))}`);
  }
  const instructions = compiled.programSize();
  if (instructions > MAX_INSTRUCTIONS) throw invalid("pattern", `it ${TOO_MANY_INSTRUCTIONS}`);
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
