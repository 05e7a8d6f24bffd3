import { coalesce } from "../base/async.ts";
import { BucketlogError } from "../base/errors.ts";
import { filterCovers } from "../base/mqtt-names.ts";
import { isRecent } from "../base/runtime.ts";
import { KIB, SECOND_MS } from "../base/sizes.ts";
import { type Lane, LaneClosed } from "../lane/lanes.ts";
import { stableOffsetOf } from "../lane/state.ts";
import type { LogRecord } from "../records/record.ts";
import type { NewTopic } from "../topics/topics.ts";
import { messageOf, nameOf, type StoredMessage } from "./message.ts";
import { RETAINED_TOPIC } from "./routes.ts";
import type { PubSubServices } from "./services.ts";
import type { RetainedRange } from "./stored-session.ts";
import { TopicTree } from "./topic-tree.ts";

export const RETAINED_PARTITION = 0;
export const NEW_RETAINED_TOPIC: NewTopic = {
  name: RETAINED_TOPIC,
  partitions: 1,
  config: { "cleanup.policy": "compact" },
};
/** A filter that takes more steps than this in the index is served by reading the topic in order. */
const MAX_INDEX_STEPS = 2000;
const MAX_PAGE_BYTES = 256 * KIB;
/** How old the count of names may be, for a publisher. */
const COUNT_CACHE_MS = 5 * SECOND_MS;

interface Index {
  topicId: string;
  lane: Lane;
  /** Of each name's newest record. */
  offsets: TopicTree<number>;
  end: number;
}

/** The retained messages. A server keeps only their names and offsets in memory, and updates those when it needs them. */
export class Retained {
  private index: Index | undefined;
  private readAtMs = -Infinity;

  private readonly catchUp = coalesce(async () => {
    const { topics, lanes, reader, context } = this.services;
    await topics.following(RETAINED_TOPIC, await topics.lookUp(RETAINED_TOPIC), async (topic) => {
      if (!topic) return void (this.index = undefined);
      const lane = lanes.of(topic, RETAINED_PARTITION);
      await reader.catchUpLanes([lane]);
      if (lane.state.closed) throw new LaneClosed();
      if (this.index?.topicId !== topic.id) this.index = { topicId: topic.id, lane, offsets: new TopicTree(), end: 0 };
      const { index } = this;
      index.lane = lane;
      const end = stableOffsetOf(lane.state, RETAINED_PARTITION);
      await reader.scan([{ lane, partition: RETAINED_PARTITION, offset: index.end, end }], (record) =>
        this.note(index, record),
      );
      index.end = end;
    });
    this.readAtMs = context.runtime.nowMs();
  });

  constructor(private readonly services: PubSubServices) {}

  /** Covers every message that was retained before the call. Undefined if there has never been one. */
  async currentRange(): Promise<RetainedRange | undefined> {
    await this.catchUp();
    return this.index && { topicId: this.index.topicId, offset: 0, end: this.index.end };
  }

  async refusalToRetain(name: string): Promise<BucketlogError | undefined> {
    const { context, tuning } = this.services;
    if (!isRecent(context.runtime, this.readAtMs, COUNT_CACHE_MS)) await this.catchUp();
    const { offsets } = this.index ?? {};
    if (!offsets || offsets.levels < tuning.maxLevels || offsets.get(name) !== undefined) return undefined;
    const detail = `The retained messages' names have their limit of ${tuning.maxLevels} distinct levels. Clear some first.`;
    return new BucketlogError("too_large", detail);
  }

  /** The first of the range's messages that match and have not been replaced, and the offset to go on from. */
  async read(
    filter: string,
    range: RetainedRange,
    maxCount: number,
  ): Promise<{ messages: StoredMessage[]; next: number }> {
    if (this.index?.topicId !== range.topicId || this.index.end < range.end) await this.catchUp();
    const { index } = this;
    const messages: StoredMessage[] = [];
    if (index?.topicId !== range.topicId) return { messages, next: range.end };

    let sizeBytes = 0;
    const place = { topic: RETAINED_TOPIC, topicId: range.topicId, partition: RETAINED_PARTITION };
    const visit = (record: LogRecord): boolean => {
      if (messages.length >= maxCount || sizeBytes >= MAX_PAGE_BYTES) return false;
      const name = nameOf(record);
      if (name === undefined || index.offsets.get(name) !== record.offset || !filterCovers(filter, name)) return true;
      messages.push(messageOf(record, name, place));
      sizeBytes += record.value?.length ?? 0;
      return true;
    };
    const found = index.offsets.namesMatching(filter, MAX_INDEX_STEPS);
    const parts = found
      ?.filter((offset) => offset >= range.offset && offset < range.end)
      .sort((left, right) => left - right)
      .map((offset) => ({ offset, end: offset + 1, pageBytes: 1 })) ?? [range];
    for (const part of parts) {
      const scanned = { ...part, lane: index.lane, partition: RETAINED_PARTITION };
      await this.services.reader.scan([scanned], visit).catch((error: unknown) => {
        if (!(error instanceof LaneClosed)) throw error;
        scanned.offset = part.end;
      });
      if (scanned.offset < Math.min(part.end, index.end)) return { messages, next: scanned.offset };
    }
    return { messages, next: range.end };
  }

  private note({ offsets }: Index, record: LogRecord): true {
    const { context, tuning } = this.services;
    const name = nameOf(record);
    if (name === undefined) return true;
    if (!record.value?.length) offsets.delete(name);
    // Publishers are refused at the limit. Twice that is reached only by writing to the topic directly.
    else if (offsets.levels < 2 * tuning.maxLevels || offsets.get(name) !== undefined) offsets.set(name, record.offset);
    else
      context.observer.warn(`Topic ${RETAINED_TOPIC} has too many keys, and its newest are not sent to subscribers.`);
    return true;
  }
}
