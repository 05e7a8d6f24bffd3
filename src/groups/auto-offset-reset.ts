import { groupBy } from "../base/collections.ts";
import { BucketlogError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { readableEndOf, type Source } from "../fetch/answer.ts";
import { openPartition } from "../lane/lanes.ts";
import type { Skip } from "./commands.ts";
import type { AssignedPartition } from "./cursor.ts";
import type { Group } from "./group.ts";
import type { OffsetReset } from "./register-topics.ts";
import { positionOf, slotOf, type TopicPartition } from "./state.ts";

/** An assigned partition, as the log reader reads it. */
export type AssignedSource = AssignedPartition & Source;

/**
 * Applies `autoOffsetReset` to each partition whose offset retention has passed. A jump to the end is journalled, so
 * that a retried poll or a new owner does not jump again and miss the records produced since.
 */
export async function resetOutOfRange(group: Group, sources: AssignedSource[], reset: OffsetReset): Promise<void> {
  const passed = sources.flatMap((source) => {
    const { startOffset: earliest, endOffset: latest } = openPartition(source.lane, source.partition);
    if (source.offset > latest || (source.offset < earliest && reset === "error"))
      throw outOfRange(source, { earliest, latest });
    return source.offset < earliest ? [{ source, earliest, latest: readableEndOf(source) }] : [];
  });
  const positionFor = (at: TopicPartition): number => positionOf(slotOf(group.state, at)) ?? 0;
  if (reset === "latest") {
    const unresolved = passed.filter(({ source, earliest }) => positionFor(source) < earliest);
    const byTopic = groupBy(unresolved, ({ source }) => source.topic);
    const appends = Array.from(byTopic, ([name, own]) => {
      const skips = own.map(({ source, earliest, latest }): Skip => [source.partition, earliest, latest]);
      return group.append({ kind: "skip", name, id: group.state.topics.get(name)?.id ?? "", skips });
    });
    await Promise.all(appends);
  }
  for (const { source, earliest, latest } of passed) {
    source.offset = reset === "latest" ? Math.min(latest, Math.max(earliest, positionFor(source))) : earliest;
  }
}

export function outOfRange(
  { topic, partition, offset }: TopicPartition & { offset: number },
  { earliest, latest }: { earliest: number; latest: number },
): BucketlogError {
  const detail = `Offset ${offset} is out of range. Partition ${partition} of ${quote(topic)} can be read from ${earliest} to ${latest}.`;
  return new BucketlogError("offset_out_of_range", detail, { fields: { topic, partition, earliest, latest } });
}
