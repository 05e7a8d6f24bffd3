// Kafka's clients know a topic by its name, and would go on at their old offsets in a new topic of that name. What they
// do understand is a log that has been cut back under a new leader. So a partition's leader epoch stands for the topic:
// it is the second in which that was created. A fetch in an earlier epoch is fenced, and the client then asks where
// that epoch ended, and is told offset 0.
import { SECOND_MS } from "../base/sizes.ts";
import { AT } from "../records/batch.ts";
import type { Context } from "../storage/context.ts";
import type { Topic } from "../topics/topic.ts";

/** Lower epochs count a lane's leaders. Clients are given those at format level 1, and they say nothing of the topic. */
const FIRST_TOPIC_EPOCH = 2 ** 24;
const LAST_TOPIC_EPOCH = 2 ** 31 - 1;
const ORIGIN_MS = Date.UTC(2020, 0, 1);

/** Not while level 1 servers may still answer: clients would ignore their lower epochs, and so their leaders. */
export function usesTopicEpochs({ format }: Context): boolean {
  return format.level >= 2;
}

export function epochOf({ createdAtMs }: Topic): number {
  const seconds = Math.floor((createdAtMs - ORIGIN_MS) / SECOND_MS);
  return Math.min(LAST_TOPIC_EPOCH, Math.max(FIRST_TOPIC_EPOCH, seconds));
}

/** Whether a client got this epoch from another topic of the same name. */
export function isOfAnotherTopic(epoch: number, topic: Topic): boolean {
  return epoch >= FIRST_TOPIC_EPOCH && epoch !== epochOf(topic);
}

/** The batch in two parts, with this epoch in place of the stored one. The stored bytes are shared, and stay as they are. */
export function withEpoch(batch: Buffer, epoch: number): Buffer[] {
  const head = Buffer.from(batch.subarray(0, AT.magic));
  head.writeInt32BE(epoch, AT.leaderEpoch);
  return [head, batch.subarray(AT.magic)];
}
