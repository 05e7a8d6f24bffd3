// What is wrong with a schema or a value, and the bounds on the work that either may take.
import { escapeControls, quote } from "../base/text.ts";

/** Of types within types, and of values within values. */
export const MAX_DEPTH = 100;
/** A comparison of two schemas names this many problems at most. */
export const MAX_PROBLEMS = 10;
const MAX_COMPARISON_STEPS = 200_000;
/** Of one value. Names are not in a payload, so its JSON can be far longer. */
export const MAX_JSON_LENGTH = 16_000_000;

/** The message is a phrase that follows "The schema is refused:". */
export class BadSchema extends Error {}

/** A payload or a JSON value that its schema does not allow. It may quote the value, so it is never logged. */
export class BadValue extends Error {
  private readonly path: (string | number)[] = [];

  /** For `catch`, on the way out of a field or an element. */
  static within(step: string | number, error: unknown): never {
    if (error instanceof BadValue) error.path.unshift(step);
    throw error;
  }

  get reason(): string {
    const steps = this.path.map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`));
    const where = steps.length > 0 ? `at ${quote(steps.join("").replace(/^\./, ""))}, ` : "";
    return escapeControls(where + this.message);
  }
}

/** A payload that would take too long. Unlike other problems, it is no reason to try another branch of a union. */
export class OverBudget extends BadValue {}

/** Counts steps, so that no input takes longer than its size accounts for. It does not read the clock, so every process agrees. */
export class Budget {
  spent = 0;

  constructor(
    private readonly limit: number,
    private readonly failure: (limit: number) => Error,
  ) {}

  /** A few bytes can stand for any number of nulls or empty messages. */
  static forPayload(sizeBytes: number): Budget {
    return new Budget(Math.min(2_000_000, 5000 + 32 * sizeBytes), tooManyValues);
  }

  static forComparison(): Budget {
    return new Budget(
      MAX_COMPARISON_STEPS,
      (limit) => new BadSchema(`comparing it with another version takes over ${limit} steps.`),
    );
  }

  spend(steps = 1): void {
    if ((this.spent += steps) > this.limit) throw this.failure(this.limit);
  }
}

function tooManyValues(limit: number): Error {
  return new OverBudget(`it has more values, or takes more steps to check, than the ${limit} that its size allows.`);
}

export function checkValueDepth(depth: number): void {
  if (depth > MAX_DEPTH) throw new OverBudget(`it is nested more than ${MAX_DEPTH} deep.`);
}
