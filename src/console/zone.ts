import { SECOND_MS } from "../base/sizes.ts";
import { currentRoute } from "./route.ts";

// Times are shown and typed in the browser's zone, unless the link names another.

export const OWN_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

function formatIn(timeZone: string): Intl.DateTimeFormat | undefined {
  try {
    return new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  } catch {
    return undefined;
  }
}

let cached: { hash?: string; zone: string; format?: Intl.DateTimeFormat } = { zone: OWN_ZONE };

function current(): typeof cached {
  const { hash } = location;
  if (cached.hash === hash) return cached;
  const { zone = OWN_ZONE } = currentRoute().query;
  const format = formatIn(zone);
  return (cached = format ? { hash, zone, format } : { hash, zone: OWN_ZONE, format: formatIn(OWN_ZONE) });
}

export function zoneInUse(): string {
  return current().zone;
}

function offsetMsAt(ms: number): number {
  const named = /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(current().format?.format(ms) ?? "");
  const [, sign, hours = 0, minutes = 0, seconds = 0] = named ?? [];
  return (sign === "-" ? -1 : 1) * SECOND_MS * (3600 * Number(hours) + 60 * Number(minutes) + Number(seconds));
}

/** As a `datetime-local` field has it. A number that is no date is returned as it is. */
export function wallTime(ms: number): string {
  const isDate = (given: number): boolean => !Number.isNaN(new Date(given).getTime());
  const shifted = isDate(ms) ? ms + offsetMsAt(ms) : NaN;
  return isDate(shifted) ? new Date(shifted).toISOString().slice(0, -1) : String(ms);
}

/** The reverse of `wallTime`. */
export function instantOf(wall: string): number {
  const asUtc = Date.parse(`${wall}Z`);
  if (Number.isNaN(asUtc)) throw new Error("Give a date and a time.");
  return asUtc - offsetMsAt(asUtc - offsetMsAt(asUtc));
}
