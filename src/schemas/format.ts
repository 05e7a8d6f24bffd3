import { escapeControls, quote } from "../base/text.ts";
import type { Shape } from "./shape.ts";

export const SCHEMA_TYPES = ["AVRO", "JSON", "PROTOBUF"] as const;
export type SchemaType = (typeof SCHEMA_TYPES)[number];

/** Of types within types, and of values within values. */
export const MAX_DEPTH = 100;
/** A comparison of two schemas names this many problems at most. */
export const MAX_PROBLEMS = 10;
const MAX_COMPARISON_STEPS = 200_000;
/** Of one value. Names are not in a payload, so its JSON can be far longer. */
export const MAX_JSON_LENGTH = 16_000_000;

/** One schema, with those that it refers to. */
export interface ParsedSchema {
  /** The same for two texts that differ only in layout. */
  readonly canonical: string;
  /** Protobuf has two forms: the text of a .proto file, and a descriptor in base64. */
  readonly forms?: { text: string; serialized: string };
  /** Does now what would wait for the first payload, and so throws `BadSchema` if that cannot be done. */
  compile?(): unknown;
  /** Why this schema cannot read all that `writer`, which is of the same type, allows. Each problem names its field. */
  problemsReading(writer: ParsedSchema): string[];
  /** Takes what follows the schema's id. A Protobuf record says there which of the schema's messages it is. */
  open(bytes: Buffer): { codec: Codec; payload: Buffer };
  /** For writing: what must follow the schema's id, and then the codec for the rest. */
  select(messageType?: string): { codec: Codec; prefix: Buffer };
}

/** Each of these throws `BadValue`. */
export interface Codec {
  /** Returns about how many steps it took. */
  check(payload: Buffer): number;
  toJson(payload: Buffer): string;
  fromJson(json: Buffer): Buffer;
  /** The value that `shape` describes. */
  decode(payload: Buffer): unknown;
  shape(): Shape;
}

/** A schema that another refers to, under the name that the other uses. They are listed before those that use them. */
export interface Dependency {
  name: string;
  text: string;
}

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
