import type { OffsetRange } from "../fetch/offset-range.ts";

/** `latest` is the stable offset, since clients read until they reach it. */
export function rangeOnWire({ earliest, latest, stable }: OffsetRange): {
  earliest: number;
  latest: number;
  endOffset?: number;
} {
  return { earliest, latest: stable, ...(latest > stable && { endOffset: latest }) };
}
