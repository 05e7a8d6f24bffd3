export const KIB = 1024;
export const MIB = 1024 * KIB;

export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

export function sum<Element>(elements: Iterable<Element>, measure: (element: Element) => number): number {
  let total = 0;
  for (const element of elements) total += measure(element);
  return total;
}

export function totalLength(buffers: Iterable<Uint8Array>): number {
  return sum(buffers, (buffer) => buffer.length);
}

export function totalSizeBytes(items: readonly { sizeBytes: number }[]): number {
  return sum(items, ({ sizeBytes }) => sizeBytes);
}
