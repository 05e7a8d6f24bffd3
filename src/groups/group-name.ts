import { invalid } from "../base/errors.ts";
import { escapeControls, quote } from "../base/text.ts";

const MAX_NAME_BYTES = 255;

export function checkGroupName(name: string): void {
  checkPlainName(name, "group", "a group name");
}

/** Kafka allows any text as a name. This allows any that can be displayed and put in a URL's path. */
export function checkPlainName(name: string, field: string, what: string): void {
  const sizeBytes = Buffer.byteLength(name);
  const isPlain = escapeControls(name) === name && !/[\t\p{Surrogate}]|^\.\.?$/u.test(name);
  if (isPlain && sizeBytes > 0 && sizeBytes <= MAX_NAME_BYTES) return;
  const rule = `Use 1 to ${MAX_NAME_BYTES} bytes of text without control characters, other than "." or "..".`;
  throw invalid(field, `${quote(name)} is not ${what}. ${rule}`);
}
