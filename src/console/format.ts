import { DAY_MS, HOUR_MS, KIB, MINUTE_MS, SECOND_MS } from "../base/sizes.ts";
import { wallTime } from "./zone.ts";

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const TIME_UNITS = [
  [DAY_MS, "d"],
  [HOUR_MS, "h"],
  [MINUTE_MS, "min"],
  [SECOND_MS, "s"],
] as const;

export function number(value: number): string {
  return value.toLocaleString("en-US");
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function size(bytes: number): string {
  const power = bytes < KIB ? 0 : Math.floor(Math.log2(bytes) / 10);
  return `${(bytes / KIB ** power).toFixed(power === 0 ? 0 : 1)} ${SIZE_UNITS[power]}`;
}

export function duration(ms: number): string {
  const [unitMs, unit] = TIME_UNITS.find(([length]) => ms >= length) ?? [1, "ms"];
  return `${number(Math.round((10 * ms) / unitMs) / 10)} ${unit}`;
}

export function time(ms: number, { exact = false } = {}): string {
  if (ms < 0) return "none";
  const text = wallTime(ms).replace("T", " ");
  return exact ? text : text.replace(/\.\d+$/, "");
}

/** Enough of a generated id to tell it from the others. A Kafka member's begins with its client id, so this is its end. */
export function shortId(id: string): string {
  return id.slice(-8);
}

/** In whole seconds, for a time that counts up in view. */
export function age(sinceMs: number, nowMs: number): string {
  const ms = Math.max(0, Math.floor((nowMs - sinceMs) / SECOND_MS) * SECOND_MS);
  return ms === 0 ? "0 s" : duration(ms);
}
