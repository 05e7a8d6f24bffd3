/** Every error that a caller can be given, with whether sending the same request again may succeed. */
const RETRIABLE_BY_CODE = {
  invalid_request: false,
  too_large: false,
  unauthenticated: false,
  forbidden: false,
  not_found: false,
  method_not_allowed: false,
  topic_not_found: false,
  partition_not_found: false,
  group_not_found: false,
  queue_not_found: false,
  subscription_not_found: false,
  transaction_not_found: false,
  key_not_found: false,
  topic_exists: false,
  queue_exists: false,
  group_active: false,
  member_fenced: false,
  receipt_stale: false,
  offset_out_of_range: false,
  offset_conflict: false,
  idempotency_key_reused: false,
  out_of_sequence: false,
  producer_fenced: false,
  request_expired: true,
  overloaded: true,
  storage_unavailable: true,
  outcome_unknown: true,
  data_damaged: false,
  format_too_new: false,
  internal_error: false,
} as const;

export type ErrorCode = keyof typeof RETRIABLE_BY_CODE;

interface ErrorOptions {
  /** Facts for programs, such as the valid range of offsets. */
  fields?: Record<string, unknown>;
  retriable?: boolean;
  cause?: unknown;
}

/** The message names the cause and the remedy. A write that fails with any code but `outcome_unknown` never appears. */
export class BucketlogError extends Error {
  override readonly name: string = "BucketlogError";
  readonly code: ErrorCode;
  readonly retriable: boolean;
  readonly fields: Record<string, unknown>;

  constructor(code: ErrorCode, detail: string, options: ErrorOptions = {}) {
    super(detail, { cause: options.cause });
    this.code = code;
    this.retriable = options.retriable ?? RETRIABLE_BY_CODE[code];
    this.fields = options.fields ?? {};
  }
}

export function hasCode(error: unknown, code: ErrorCode): error is BucketlogError {
  return error instanceof BucketlogError && error.code === code;
}

export function invalid(field: string, problem: string): BucketlogError {
  return new BucketlogError("invalid_request", `${field}: ${problem}`, { fields: { field } });
}

/** Nothing was written, and the same request may succeed later. */
export function overloaded(detail: string): BucketlogError {
  return new BucketlogError("overloaded", detail);
}

export class DamagedData extends BucketlogError {
  /** The key of the damaged object, if it is one that maintenance can work around. */
  objectKey: string | undefined;

  constructor(
    readonly what: string,
    problem: string,
  ) {
    super("data_damaged", `${what} is damaged: ${problem}. Restore it from a backup.`, { fields: { damaged: what } });
  }
}

export function damaged(what: string, problem: string): DamagedData {
  return new DamagedData(what, problem);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a Node.js system error, such as `ENOENT`. */
export function systemCodeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

/** For a value that the code's own logic guarantees: its absence is a bug, not bad input. */
export function required<Value>(value: Value | undefined | null, what: string): Value {
  if (value === undefined || value === null) throw new Error(`Invariant broken: ${what} is missing`);
  return value;
}

/** An unexpected error's message can quote users' data, so only the error's kind and stack frames are logged. */
export function withoutMessage(thrown: unknown): string {
  if (!(thrown instanceof Error)) return `a thrown ${typeof thrown}`;
  const { name, message, stack = "" } = thrown;
  const frames = stack
    .slice(stack.indexOf(message) + message.length)
    .split("\n")
    .filter((line) => /^\s+at /.test(line));
  return [name, systemCodeOf(thrown) ?? [], ...frames.map((line) => line.trim())].flat().join(" ");
}

/** For `catch`: returns the value in place of an error with that code. */
export function orIf<Value>(code: ErrorCode, value: Value): (error: unknown) => Value {
  return (error) => {
    if (hasCode(error, code)) return value;
    throw error;
  };
}

/** Undefined if what `read` decodes is damaged. */
export function unlessDamaged<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch (error) {
    if (hasCode(error, "data_damaged")) return undefined;
    throw error;
  }
}
