import { RE2JS } from "re2js";
import { messageOf } from "../../base/errors.ts";
import { problemCompiling } from "../../base/patterns.ts";
import { escapeControls, quote } from "../../base/text.ts";
import { BadSchema, type Budget } from "../bounds.ts";

/** Of all of a schema's patterns together. */
const MAX_INSTRUCTIONS = 50_000;
/** Matching a character takes up to one instruction of each, and usually far fewer. */
const INSTRUCTIONS_PER_STEP = 64;

/** One schema's patterns, run by RE2. That never backtracks, so it has no lookaround and no backreferences. */
export class Patterns {
  private readonly compiled = new Map<string, RE2JS>();
  private instructions = 0;

  matches(pattern: string, text: string, budget: Budget): boolean {
    const compiled = this.compile(pattern);
    budget.spend(1 + (text.length * compiled.programSize()) / INSTRUCTIONS_PER_STEP);
    return compiled.test(text);
  }

  compile(pattern: string): RE2JS {
    let compiled = this.compiled.get(pattern);
    if (compiled) return compiled;
    const problem = problemCompiling(pattern);
    if (problem) throw new BadSchema(`the pattern ${quote(pattern)} ${problem}`);
    try {
      compiled = RE2JS.compile(RE2JS.translateRegExp(pattern));
    } catch (error) {
      const cause = escapeControls(messageOf(error));
      throw new BadSchema(
        `the pattern ${quote(pattern)} does not suit RE2, which has no lookaround, backreferences or counts above 1000: ${cause}`,
      );
    }
    // A class such as \p{L} is one instruction, and takes as long to compile as dozens.
    this.instructions += compiled.programSize() + 50 * pattern.split(/\\p/i).length;
    if (this.instructions > MAX_INSTRUCTIONS)
      throw new BadSchema(
        `its patterns compile to over ${MAX_INSTRUCTIONS} instructions. Use fewer counted repetitions.`,
      );
    this.compiled.set(pattern, compiled);
    return compiled;
  }
}
