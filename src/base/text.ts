// eslint-disable-next-line no-control-regex -- finding control characters is the point
const CONTROL_CHARACTERS = /[\u0000-\u0008\u000a-\u001f\u007f-\u009f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;
const MAX_QUOTED_CHARACTERS = 80;

/** Makes text safe for one line of a terminal or a log. */
export function escapeControls(text: string): string {
  return text.replace(CONTROL_CHARACTERS, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** A user's text as it appears in a message: quoted, escaped and short. */
export function quote(text: string): string {
  const shown = text.length > MAX_QUOTED_CHARACTERS ? `${text.slice(0, MAX_QUOTED_CHARACTERS)}…` : text;
  return escapeControls(JSON.stringify(shown));
}

/** Pads a whole number so that names sort as their numbers do. */
export function sortable(value: number): string {
  return String(value).padStart(16, "0");
}

/** A time as it appears in a message, such as 2026-01-31T09:00:00Z. */
export function isoTime(timeMs: number): string {
  // eslint-disable-next-line no-restricted-globals -- this does not read the clock
  return new Date(timeMs).toISOString().replace(".000", "");
}

/** An environment variable that turns something on or off. Undefined if it says neither. */
export function switchValue(text: string): boolean | undefined {
  if (/^(?:1|true|yes|on)$/i.test(text)) return true;
  return /^(?:|0|false|no|off)$/i.test(text) ? false : undefined;
}

/** The first 32 hexadecimal digits, with a UUID's hyphens. */
export function asUuid(hex: string): string {
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
}
