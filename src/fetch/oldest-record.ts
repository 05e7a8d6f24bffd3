import { readableEndOf, type Source } from "./answer.ts";
import type { LogReader } from "./log-reader.ts";

/**
 * Reads the first record at or after each source's offset, and returns the least of their timestamps. It is undefined if
 * there is no such record, or none of them has a timestamp.
 */
export async function oldestTimestampFrom(reader: LogReader, sources: readonly Source[]): Promise<number | undefined> {
  // An offset may come from another process, which has seen more of the lane than this one.
  await reader.catchUp(sources.filter((source) => readableEndOf(source) <= source.offset));
  const ranges = sources.map((source) => ({
    ...source,
    end: readableEndOf(source),
    // A page always holds one record, however large.
    pageBytes: 1,
  }));
  let oldest: number | undefined;
  await reader.scan(ranges, ({ timestamp }) => {
    if (timestamp >= 0) oldest = Math.min(oldest ?? timestamp, timestamp);
    return false;
  });
  return oldest;
}
