import { mapLimited } from "../base/async.ts";
import { BucketlogError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Group } from "../groups/group.ts";
import { registerTopic } from "../groups/register-topics.ts";
import { type GroupPartition, positionOf } from "../groups/state.ts";
import { type Lane, laneIdsOf } from "../lane/lanes.ts";
import { stableOffsetOf } from "../lane/state.ts";
import type { Topic } from "../topics/topic.ts";
import type { GroupSubscription } from "./subscription.ts";

const PARALLEL_TOPICS = 4;

/** A partition that has records beyond the group's position. */
export interface Backlog {
  topic: Pick<Topic, "name" | "id">;
  lane: Lane;
  partition: number;
  slot: GroupPartition;
  /** The group's position. Retention may have passed it. */
  from: number;
  startOffset: number;
  /** The stable offset. */
  endOffset: number;
}

/** Follows a subscription's topics as they grow, are deleted and are created again, and finds where they have work. */
export class SubscribedTopics {
  /** The process's cache could replace a lane with one that has read nothing, so they are kept here. */
  private readonly found = new Map<string, { topic: Pick<Topic, "name" | "id" | "partitionCount">; lanes: Lane[] }>();

  constructor(
    private readonly group: Group,
    private readonly subscription: GroupSubscription,
  ) {}

  get areAllFound(): boolean {
    return this.found.size === this.subscription.topics.length;
  }

  get partitionCount(): number {
    return [...this.found.values()].reduce((count, { topic }) => count + topic.partitionCount, 0);
  }

  lanes(): Lane[] {
    return [...this.found.values()].flatMap(({ lanes }) => lanes);
  }

  /** A topic that is missing or damaged is left out, so that the others go on. */
  async catchUp(): Promise<void> {
    await mapLimited(this.subscription.topics, PARALLEL_TOPICS, async (name) => {
      try {
        await this.catchUpOn(name);
      } catch (error) {
        if (!(error instanceof BucketlogError) || error.retriable) throw error;
        this.found.delete(name);
        if (error.code === "topic_not_found") return;
        const { observer } = this.group.services.context;
        observer.warn(`Subscription ${quote(this.subscription.name)} cannot read ${quote(name)}. ${error.message}`);
      }
    });
  }

  *backlogs(): Generator<Backlog> {
    for (const { topic, lanes } of this.found.values()) {
      const known = this.group.state.topics.get(topic.name);
      for (const lane of known?.id === topic.id ? lanes : []) {
        for (const [partition, { startOffset }] of lane.state.closed ? [] : lane.state.partitions) {
          const slot = known?.slots[partition];
          const from = positionOf(slot);
          const endOffset = stableOffsetOf(lane.state, partition);
          if (slot && from !== undefined && Math.max(from, startOffset) < endOffset)
            yield { topic, lane, partition, slot, from, startOffset, endOffset };
        }
      }
    }
  }

  /** The group knows where a topic's lanes are, so the catalogue is read only when they show a change. */
  private async catchUpOn(name: string): Promise<void> {
    const { group, subscription } = this;
    const registered = group.state.topics.get(name);
    const lanes = registered ? await this.lanesOf(registered) : [];
    if (registered && lanes.every((lane) => this.isRegistered(name, lane))) {
      this.found.set(name, { topic: { ...registered, partitionCount: registered.slots.length }, lanes });
      return;
    }
    // All of a topic that was created after the subscription is new to it, wherever that began.
    const { createdAtMs } = await group.services.topics.require(name);
    const topic = await registerTopic(
      group,
      name,
      createdAtMs > subscription.createdAtMs ? "earliest" : subscription.from,
    );
    this.found.set(name, { topic, lanes: await this.lanesOf(topic) });
  }

  private async lanesOf(topic: Pick<Topic, "name" | "id" | "laneCount">): Promise<Lane[]> {
    const kept = this.found.get(topic.name);
    const lanes =
      kept?.topic.id === topic.id ? kept.lanes : laneIdsOf(topic).map((id) => this.group.services.lanes.get(id));
    await this.group.services.reader.catchUpLanes(lanes);
    return lanes;
  }

  /** Whether the lane is open, and the group has a position in each of its partitions that has had a record. */
  private isRegistered(name: string, { state }: Lane): boolean {
    const slots = this.group.state.topics.get(name)?.slots ?? [];
    const hasPosition = (partition: number): boolean => positionOf(slots[partition]) !== undefined;
    return (
      !state.closed && [...state.partitions].every(([partition, log]) => log.endOffset === 0 || hasPosition(partition))
    );
  }
}
