import { coalesce } from "../base/async.ts";
import { countThatFit } from "../base/collections.ts";
import { BucketlogError, hasCode } from "../base/errors.ts";
import { MIB } from "../base/sizes.ts";
import { STORED } from "../base/stored-names.ts";
import { quote } from "../base/text.ts";
import { type Lane, LaneClosed, laneIdOf, openPartition } from "../lane/lanes.ts";
import type { Topic } from "../topics/topic.ts";
import type { Topics } from "../topics/topics.ts";
import { deadLetterHeaderOf, deadLetterIdOf, toDeadLetter } from "./dead-letter-format.ts";
import type { Queue } from "./queue.ts";
import { readMessages } from "./read-messages.ts";
import { compactedDeadLetterTopic } from "./settings.ts";
import { type DeadLetterPlan, type DeadMessage, sourceOf } from "./state.ts";

const MAX_BYTES_PER_WRITE = 4 * MIB;
/** Bounds the work of one call. The remaining messages wait for the next call, or for maintenance. */
const MAX_STEPS = 100;
const MAX_PLANS_IN_A_ROW = 8;

/**
 * Copies dead messages to the dead-letter topic, each exactly once. A plan in the journal first names the offset to
 * write at, and the write is conditional on it. So any process can finish the job, and only one write can succeed.
 */
export class DeadLetterWriter {
  private readonly writeWaiting = coalesce(async () => {
    const { queue } = this;
    for (let [step, plans] = [0, 0]; step < MAX_STEPS && queue.state.awaitingDeadLetter.length > 0; step++) {
      const { plan, planNumber } = queue.state;
      if (plan && (await this.carryOut(plan, queue.state.awaitingDeadLetter.slice(0, plan.count)))) {
        await queue.append({ kind: STORED.deadLettersWritten, planNumber, count: plan.count });
        plans = 0;
      } else if (planNumber === queue.state.planNumber) {
        if (plan) queue.services.context.observer.count("dead_letters_planned_again");
        await this.makePlan(planNumber);
        plans++;
      }
      if (plans < MAX_PLANS_IN_A_ROW) continue;
      const detail = "Its dead-letter topic is too busy with other writes. Give the queue one of its own.";
      throw new BucketlogError("overloaded", detail);
    }
  });

  constructor(private readonly queue: Queue) {}

  async write(): Promise<void> {
    if (this.queue.state.awaitingDeadLetter.length > 0) await this.writeWaiting();
  }

  /** Only warns on failure, for requests that do not depend on the write. The messages wait in the journal. */
  async writeIfAble(): Promise<void> {
    try {
      await this.write();
    } catch (error) {
      if (!(error instanceof BucketlogError)) throw error;
      this.queue.warn(`could not write its dead letters yet. ${error.message}`);
    }
  }

  private async makePlan(planNumber: number): Promise<void> {
    const { queue } = this;
    const { topics, lanes, context, tuning } = queue.services;
    const waiting = queue.state.awaitingDeadLetter.slice(0, tuning.maxDeadLettersPerWrite);
    const count = countThatFit(waiting, MAX_BYTES_PER_WRITE, ({ sizeBytes }) => sizeBytes);
    const name = queue.settings.deadLetterTopic;
    if (name === null) {
      await queue.append({ kind: STORED.deadLettersWritten, planNumber, count });
      return;
    }
    const topic = await deadLetterTopicOf(topics, name, queue.state.shareGroup);
    const partition = Math.floor(context.runtime.random() * topic.partitionCount);
    const lane = lanes.of(topic, partition);
    await lane.catchUp();
    if (lane.state.closed) return;
    const { endOffset: offset } = openPartition(lane, partition);
    const plan = { count, topic: name, topicId: topic.id, laneCount: topic.laneCount, partition, offset };
    await queue.append({ kind: "plan", planNumber, plan });
  }

  /** Returns true once the dead letters are at the planned offset, and false if they never can be. */
  private async carryOut(plan: DeadLetterPlan, dead: DeadMessage[]): Promise<boolean> {
    const { partition, offset } = plan;
    const lane = this.queue.services.lanes.get(laneIdOf({ id: plan.topicId, laneCount: plan.laneCount }, partition));
    await lane.catchUp();
    try {
      if (openPartition(lane, partition).endOffset === offset && (await this.produce(plan, dead))) return true;
      await lane.catchUp();
      if (openPartition(lane, partition).endOffset > offset) return await this.areWritten(lane, plan, dead);
    } catch (error) {
      if (error instanceof LaneClosed) return false;
      throw error;
    }
    throw new BucketlogError("overloaded", `Topic ${quote(plan.topic)} is being deleted. Try again.`);
  }

  private async produce({ topic, topicId, partition, offset }: DeadLetterPlan, dead: DeadMessage[]): Promise<boolean> {
    const { queue } = this;
    const originals = await readMessages(queue, dead);
    const records = dead.map((one) => {
      const from = sourceOf(queue.state, one.source)?.name ?? queue.settings.topic;
      return { ...toDeadLetter(queue.entry, one, from, originals.get(one)), partition };
    });
    const request = { topic, records, expectedOffset: offset, copyInto: topicId, mayCreateTopic: false };
    try {
      await queue.services.producer.produce(request);
      return true;
    } catch (error) {
      if (hasCode(error, "offset_conflict") || hasCode(error, "topic_not_found")) return false;
      throw error;
    }
  }

  /** They were written atomically, so finding one is proof. If all have been removed, a rewrite duplicates none. */
  private async areWritten(lane: Lane, plan: DeadLetterPlan, dead: DeadMessage[]): Promise<boolean> {
    const { services, entry } = this.queue;
    const ids = new Set<string | undefined>(dead.map((one) => deadLetterIdOf(entry, one)));
    let isFound = false as boolean;
    // They may lie behind a transaction that is still open.
    const range = {
      lane,
      partition: plan.partition,
      offset: plan.offset,
      end: plan.offset + plan.count,
      readsUncommitted: true,
    };
    await services.reader.scan([range], (record) => !(isFound = ids.has(deadLetterHeaderOf(record, "id"))));
    if (isFound) services.context.observer.count("dead_letters_found_written");
    return isFound;
  }
}

/** Creates the topic if there is none. */
export async function deadLetterTopicOf(topics: Topics, name: string, shareGroup?: string): Promise<Topic> {
  const topic =
    (await topics.find(name)) ??
    (await topics.ensure({ name, partitions: 1, config: { "cleanup.policy": "delete" }, shareGroup }));
  if (!topic.settings["cleanup.policy"].compact) return topic;
  throw compactedDeadLetterTopic(name);
}
