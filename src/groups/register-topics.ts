import { mapLimited } from "../base/async.ts";
import { BucketlogError } from "../base/errors.ts";
import { STORED } from "../base/stored-names.ts";
import { quote } from "../base/text.ts";
import type { OffsetRange } from "../fetch/offset-range.ts";
import { PARALLEL_LANES } from "../lane/lanes.ts";
import type { Topic } from "../topics/topic.ts";
import { readersOf } from "./classic/consumer-protocol.ts";
import type { RegisterTopicCommand } from "./commands.ts";
import type { Group } from "./group.ts";
import { type GroupTopic, positionOf } from "./state.ts";

export type OffsetReset = "earliest" | "latest" | "error";

type Starts = RegisterTopicCommand["starts"];

const MAX_ATTEMPTS = 4;

/** Ensures that the group has a position in each of the topic's partitions. Usually that needs no request. */
export async function ensureRegistered(group: Group, name: string, reset: OffsetReset): Promise<void> {
  const firstWithoutPosition = (): number =>
    group.state.topics.get(name)?.slots.findIndex((slot) => positionOf(slot) === undefined) ?? -1;
  const topic = await group.services.topics.lookUp(name);
  const known = group.state.topics.get(name);
  if (topic && known?.id === topic.id && known.slots.length >= topic.partitionCount && firstWithoutPosition() === -1)
    return;

  await registerTopic(group, name, reset);
  const partition = firstWithoutPosition();
  if (partition === -1 || reset !== "error") return;
  throw new BucketlogError(
    "offset_out_of_range",
    `Group ${quote(group.entry.name)} has no offset for partition ${partition} of ${quote(name)}, and autoOffsetReset ` +
      "is error. Reset the group's offsets, or choose earliest or latest.",
    { fields: { topic: name, partition } },
  );
}

/**
 * Records the topic's current id and partitions in the group. Starting positions go in the same entry, so `latest` is
 * resolved only once. A partition that was added to a registered topic starts at its beginning, so that no record is
 * missed. So does a topic that was deleted and created again.
 */
export async function registerTopic(
  group: Group,
  name: string,
  start: OffsetReset | { timestamp: number },
): Promise<Topic> {
  const reset = typeof start === "object" ? "latest" : start;
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const replaces = group.state.topics.get(name)?.id ?? null;
    const { topic, partitions: ranges } = await group.services.fetcher.describe(name);
    const partitions = typeof start === "object" ? await endingAt(start.timestamp, group, topic, ranges) : ranges;
    const { id, laneCount, partitionCount } = topic;
    const current = group.state.topics.get(name);
    const known = current?.id === id ? current : undefined;
    const isSuccessor = current !== undefined && !known;
    if (isSuccessor) await removeKafkaReaders(group, name, replaces);
    const starts = startsOf(known, partitions, isSuccessor && reset === "latest" ? "earliest" : reset);
    if (known && starts.length === 0) return topic;
    const command = { kind: STORED.registerTopic, name, id, laneCount, partitionCount, replaces, starts };
    if ((await group.append(command)).kind === "done") return topic;
  }
  throw topicKeepsChanging(name);
}

/** Each range up to its first record at or after the time. */
function endingAt(timestamp: number, { services }: Group, topic: Topic, ranges: OffsetRange[]): Promise<OffsetRange[]> {
  return mapLimited([...ranges.entries()], PARALLEL_LANES, async ([partition, range]) => {
    const { found } = await services.fetcher.offsets(topic.name, partition, timestamp);
    return { ...range, stable: Math.min(range.stable, found?.offset ?? Infinity) };
  });
}

/**
 * Kafka's consumers keep their positions through a rebalance, and drop them only when they lose their membership. The
 * group is read after the new topic was seen, so every member that can have a position in the old topic is found.
 */
async function removeKafkaReaders(group: Group, name: string, oldId: string | null): Promise<void> {
  await group.journal.catchUp();
  const { state } = group;
  const known = state.topics.get(name);
  if (known?.id !== oldId) return;
  const ownerIds = new Set(known.slots.flatMap(({ owner, givenAt }) => (givenAt === undefined ? [] : (owner ?? []))));
  const readers = [...readersOf(state.classic, name), ...Array.from(ownerIds, (id) => ({ id }))];
  if (readers.length > 0) await group.remove(readers.map(({ id }) => id));
}

export function topicKeepsChanging(name: string): BucketlogError {
  return new BucketlogError("overloaded", `Topic ${quote(name)} changed while the request was under way. Try again.`);
}

function startsOf(known: GroupTopic | undefined, partitions: OffsetRange[], reset: OffsetReset): Starts {
  return partitions.flatMap((range, partition): Starts => {
    if (known && partition >= known.slots.length) return [[partition, range.earliest]];
    if (reset === "error" || positionOf(known?.slots[partition]) !== undefined) return [];
    return [[partition, reset === "latest" ? range.stable : range.earliest]];
  });
}
