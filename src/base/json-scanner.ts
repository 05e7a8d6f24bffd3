import { quote } from "./text.ts";

const MAX_JSON_DEPTH = 128;
/** Limits how many values are built from one text. Values inside a `RawJson` do not count. */
const MAX_JSON_VALUES = 1_000_000;

const BYTE = {
  tab: 0x09,
  lineFeed: 0x0a,
  carriageReturn: 0x0d,
  space: 0x20,
  quote: 0x22,
  comma: 0x2c,
  colon: 0x3a,
  openArray: 0x5b,
  backslash: 0x5c,
  closeArray: 0x5d,
  openObject: 0x7b,
  closeObject: 0x7d,
} as const;

const LITERAL = /^(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?)$/;
const ESCAPE = /^(?:["\\/bfnrt]|u[\da-fA-F]{4})/;
const LONE_SURROGATE = /\p{Surrogate}/u;
const IS_LITERAL_BYTE = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(/[\w.+-]/.test(String.fromCharCode(byte))),
);

export class JsonError extends Error {
  constructor(
    message: string,
    /** In bytes from the start of the buffer. */
    readonly position: number,
    /** With `over_limit` the text may be valid JSON. With `trailing_text` it is valid up to the position. */
    readonly kind: "malformed" | "over_limit" | "trailing_text" = "malformed",
  ) {
    super(message);
  }
}

/** A JSON value exactly as it was written. */
export class RawJson {
  constructor(
    readonly bytes: Buffer,
    private readonly hasEscapes: boolean,
  ) {}

  get isNull(): boolean {
    return this.bytes[0] === 0x6e;
  }

  get isString(): boolean {
    return this.bytes[0] === BYTE.quote;
  }

  /** A string's contents as UTF-8, or any other value's JSON text. Undefined if a string has a lone surrogate. */
  asText(): Buffer | undefined {
    if (!this.isString) return this.bytes;
    if (!this.hasEscapes) return this.bytes.subarray(1, -1);
    const text = JSON.parse(this.bytes.toString()) as string;
    return LONE_SURROGATE.test(text) ? undefined : Buffer.from(text);
  }
}

/**
 * Parses JSON from valid UTF-8. Unlike `JSON.parse`, it can leave chosen fields as the bytes that were sent, refuses
 * duplicate fields, and limits depth and size. The limit on values is shared by all calls to one scanner.
 */
export class JsonScanner {
  private position = 0;
  private end = 0;
  private values = 0;
  private sawEscape = false;

  constructor(
    private readonly bytes: Buffer,
    private readonly keepsRaw: (fieldName: string) => boolean,
    private readonly numberOf: (text: string) => unknown = Number,
  ) {}

  parse(start = 0, end = this.bytes.length): unknown {
    this.position = start;
    this.end = end;
    const value = this.value(1, true);
    if (this.peek() !== undefined) throw this.unexpected("nothing more", "trailing_text");
    return value;
  }

  /** With `build` false, only validates the value and skips past it. */
  private value(depth: number, build: boolean): unknown {
    if (build && ++this.values > MAX_JSON_VALUES) {
      throw new JsonError(`there are more than ${MAX_JSON_VALUES} values`, this.position, "over_limit");
    }
    const first = this.peek();
    if (first === BYTE.quote) return this.string(build);
    if (first !== BYTE.openObject && first !== BYTE.openArray) return this.literal(build);
    if (depth > MAX_JSON_DEPTH) {
      throw new JsonError(`it is nested more than ${MAX_JSON_DEPTH} deep`, this.position, "over_limit");
    }
    this.position++;
    return first === BYTE.openObject ? this.object(depth, build) : this.array(depth, build);
  }

  private object(depth: number, build: boolean): unknown {
    const object: Record<string, unknown> | undefined = build ? {} : undefined;
    if (this.take(BYTE.closeObject)) return object;
    do {
      if (this.peek() !== BYTE.quote) throw this.unexpected("a field name in double quotes");
      const nameAt = this.position;
      const name = this.string(build);
      if (!this.take(BYTE.colon)) throw this.unexpected('":"');
      if (!object) {
        this.value(depth + 1, false);
      } else if (name === "__proto__" || Object.hasOwn(object, name)) {
        throw new JsonError(
          `the field ${quote(name)} is ${name === "__proto__" ? "not allowed" : "given twice"}`,
          nameAt,
        );
      } else {
        object[name] = this.keepsRaw(name) ? this.raw(depth + 1) : this.value(depth + 1, true);
      }
    } while (this.take(BYTE.comma));
    if (!this.take(BYTE.closeObject)) throw this.unexpected('"," or "}"');
    return object;
  }

  private array(depth: number, build: boolean): unknown {
    const elements: unknown[] | undefined = build ? [] : undefined;
    if (this.take(BYTE.closeArray)) return elements;
    do {
      const element = this.value(depth + 1, build);
      elements?.push(element);
    } while (this.take(BYTE.comma));
    if (!this.take(BYTE.closeArray)) throw this.unexpected('"," or "]"');
    return elements;
  }

  private raw(depth: number): RawJson {
    this.peek();
    const start = this.position;
    this.value(depth, false);
    return new RawJson(this.bytes.subarray(start, this.position), this.sawEscape);
  }

  private string(build: boolean): string {
    const { bytes, end } = this;
    const start = this.position;
    this.sawEscape = false;
    for (let at = start + 1; at < end; at++) {
      const byte = bytes[at] ?? 0;
      if (byte > BYTE.quote && byte !== BYTE.backslash) continue;
      if (byte === BYTE.quote) {
        this.position = at + 1;
        if (!build) return "";
        return this.sawEscape
          ? (JSON.parse(bytes.toString("utf8", start, at + 1)) as string)
          : bytes.toString("utf8", start + 1, at);
      }
      if (byte < BYTE.space)
        throw new JsonError("a string holds a line break or control character that is not escaped", at);
      if (byte === BYTE.backslash) {
        const escaped = bytes[++at];
        const common = escaped === BYTE.quote || escaped === BYTE.backslash;
        if (!common && !ESCAPE.test(bytes.toString("latin1", at, Math.min(end, at + 5)))) {
          throw new JsonError("a backslash begins no valid escape", at - 1);
        }
        this.sawEscape = true;
      }
    }
    throw new JsonError("a string is never closed", start);
  }

  private literal(build: boolean): unknown {
    let at = this.position;
    while (at < this.end && IS_LITERAL_BYTE[this.bytes[at] ?? 0]) at++;
    const text = this.bytes.toString("latin1", this.position, at);
    if (!LITERAL.test(text)) throw this.unexpected("a value");
    this.position = at;
    if (!build) return undefined;
    return /^[tfn]/.test(text) ? JSON.parse(text) : this.numberOf(text);
  }

  /** The next byte that is not white space. */
  private peek(): number | undefined {
    for (; this.position < this.end; this.position++) {
      const byte = this.bytes[this.position];
      if (byte !== BYTE.space && byte !== BYTE.lineFeed && byte !== BYTE.carriageReturn && byte !== BYTE.tab)
        return byte;
    }
    return undefined;
  }

  private take(byte: number): boolean {
    if (this.peek() !== byte) return false;
    this.position++;
    return true;
  }

  private unexpected(wanted: string, kind?: JsonError["kind"]): JsonError {
    const next = this.bytes.toString("utf8", this.position, Math.min(this.end, this.position + 12));
    return new JsonError(`expected ${wanted}, and found ${next ? quote(next) : "the end"}`, this.position, kind);
  }
}
