/** Reads a setting from the text in which Kafka keeps it. */
export interface SettingType<Value> {
  /** Completes the sentence "It must be …". */
  expected: string;
  parse(text: string): Value | undefined;
}

const MAX_JAVA_LONG = 2 ** 63;

/** Kafka says "no limit" with Java's largest long, so anything that large is taken, and capped. */
export function wholeNumber(min: number, max?: number): SettingType<number> {
  return {
    expected: max === undefined ? `a whole number of at least ${min}` : `a whole number from ${min} to ${max}`,
    parse(text) {
      const value = /^-?\d{1,19}$/.test(text) ? Number(text) : NaN;
      return value >= min && value <= (max ?? MAX_JAVA_LONG) ? Math.min(value, Number.MAX_SAFE_INTEGER) : undefined;
    },
  };
}

/** -1 stands for no limit, and reads as Infinity. */
export const limit: SettingType<number> = {
  expected: "a whole number, or -1 for no limit",
  parse: (text) => (text === "-1" ? Infinity : wholeNumber(0).parse(text)),
};

export const fraction: SettingType<number> = {
  expected: "a number from 0 to 1",
  parse: (text) => (/^\d*\.?\d+(e-?\d+)?$/i.test(text) && Number(text) <= 1 ? Number(text) : undefined),
};

export function oneOf<const Choice extends string>(...choices: Choice[]): SettingType<Choice> {
  return { expected: `one of ${choices.join(", ")}`, parse: (text) => choices.find((choice) => choice === text) };
}

export const flag: SettingType<boolean> = {
  expected: "true or false",
  parse: (text) => (/^(true|false)$/i.test(text) ? text.toLowerCase() === "true" : undefined),
};

export const anyText: SettingType<string> = {
  expected: "text of at most 1000 characters",
  parse: (text) => (text.length <= 1000 ? text : undefined),
};

export const cleanupPolicy: SettingType<{ delete: boolean; compact: boolean }> = {
  expected: 'delete, compact or "compact,delete"',
  parse(text) {
    const words = text.split(",").map((word) => word.trim());
    if (words.length > 2 || words.some((word) => word !== "delete" && word !== "compact")) return undefined;
    return { delete: words.includes("delete"), compact: words.includes("compact") };
  },
};

const MAX_SUBJECTS = 20;

export const subjectList: SettingType<string[]> = {
  expected: `up to ${MAX_SUBJECTS} subjects with commas between them, each a name or a prefix followed by "*"`,
  parse(text) {
    const names = text === "" ? [] : text.split(",").map((name) => name.trim());
    const isValid = (name: string): boolean =>
      /^(?!\.{0,2}$)[^*\p{C}]*\*?$/u.test(name) && Buffer.byteLength(name) <= 255;
    return names.length <= MAX_SUBJECTS && names.every(isValid) ? names : undefined;
  },
};
