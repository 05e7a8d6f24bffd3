import { quote } from "../base/text.ts";
import { BadSchema, Budget, MAX_PROBLEMS } from "./bounds.ts";

/** Named types can lead deeper than a schema's text does. */
const MAX_COMPARISON_DEPTH = 400;

/** `path` leads from the types that were compared to the field at fault. */
export interface Problem {
  path: string[];
  what: string;
}

export const problem = (what: string, ...path: string[]): Problem[] => [{ path, what }];

export function within(step: string, problems: Problem[]): Problem[] {
  return problems.map(({ path, what }) => ({ path: [step, ...path], what }));
}

export function describeProblems(problems: Problem[]): string[] {
  return problems.map(({ path, what }) =>
    path.length > 0 ? `at ${quote(path.join(".").replaceAll(".[]", "[]"))}, ${what}` : what,
  );
}

/** Compares each pair of a reader's and a writer's types once. A pair that is met again within itself has no problems of its own. */
export abstract class Comparison<Type> {
  protected readonly budget = Budget.forComparison();
  private readonly known = new Map<Type, Map<Type, Problem[]>>();
  private depth = 0;

  compare(reader: Type, writer: Type): Problem[] {
    this.budget.spend();
    const byWriter = this.known.get(reader) ?? new Map<Type, Problem[]>();
    this.known.set(reader, byWriter);
    const known = byWriter.get(writer);
    if (known) return known;
    if (++this.depth > MAX_COMPARISON_DEPTH)
      throw new BadSchema(`its types lead more than ${MAX_COMPARISON_DEPTH} deep.`);
    byWriter.set(writer, []);
    const problems = this.problemsOf(reader, writer).slice(0, MAX_PROBLEMS);
    byWriter.set(writer, problems);
    this.depth--;
    return problems;
  }

  protected abstract problemsOf(reader: Type, writer: Type): Problem[];
}
