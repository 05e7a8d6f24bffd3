import { required } from "../base/errors.ts";
import { assignorOf } from "./kip848/members.ts";
import { targetRanges } from "./kip848/range-assignor.ts";
import { type GroupPartition, type GroupState, type GroupTopic, isKip848, type Member } from "./state.ts";

// This runs inside `apply`, so that members can join at once without conflict. Its every choice is therefore part of
// the stored format, and ties always go to the member that joined first and to the topic that was registered first.

/** The partitions whose target is one member. */
interface Share {
  id: string;
  size: number;
  /** For each subscribed topic: the partitions that the member already owns, and those that it is to get. */
  byTopic: Map<GroupTopic, { owned: GroupPartition[]; incoming: GroupPartition[] }>;
}

/** Sets every partition's target, and then grants those that have no owner. */
export function rebalance(state: GroupState): void {
  if (assignorOf(state) === "range") targetRanges(state);
  else targetEvenly(state);
  grantUnowned(state);
}

/** Moves the fewest targets until no partition could go to a member with two fewer. Kafka calls this `uniform`. */
function targetEvenly(state: GroupState): void {
  const shares = new Map(Array.from(state.members, ([id, member]) => [id, emptyShare(state, member)]));
  const subscribers = new Map(
    Array.from(state.topics.values(), (topic) => [
      topic,
      [...shares.values()].filter(({ byTopic }) => byTopic.has(topic)),
    ]),
  );

  const unassigned: [GroupTopic, GroupPartition][] = [];
  // Topics with the fewest subscribers are assigned first.
  for (const [topic] of [...subscribers].sort(([, left], [, right]) => left.length - right.length)) {
    for (const slot of topic.slots) {
      if (!shares.has(slot.owner ?? "")) slot.owner = undefined;
      const current = [slot.target, slot.owner]
        .map((id) => shares.get(id ?? ""))
        .find((share) => share?.byTopic.has(topic));
      slot.target = undefined;
      if (current) assign(current, topic, slot);
      else unassigned.push([topic, slot]);
    }
  }
  for (const [topic, slot] of unassigned) {
    const share = leastLoaded(subscribers.get(topic) ?? [], topic);
    if (share) assign(share, topic, slot);
  }
  while (moveOne(subscribers));
}

/** Begins a new epoch, in which each partition without an owner belongs to its target. */
export function grantUnowned(state: GroupState): void {
  const epoch = ++state.epoch;
  const isForKafka = isKip848(state);
  for (const { slots } of state.topics.values()) {
    for (const slot of slots) {
      // A Kafka member that has not been told of a partition has nothing to let go of.
      if (isForKafka && slot.givenAt === undefined && slot.owner !== slot.target) slot.owner = undefined;
      if (slot.owner === undefined && slot.givenAt !== undefined) slot.givenAt = slot.isRevoking = undefined;
      if (slot.owner !== undefined || slot.target === undefined) continue;
      Object.assign(slot, { owner: slot.target, epoch, serial: 0, rewoundAt: 0, sequence: undefined });
    }
  }
}

function emptyShare(state: GroupState, { id, topics }: Member): Share {
  const known = topics.flatMap((name) => state.topics.get(name) ?? []);
  return { id, size: 0, byTopic: new Map(known.map((topic) => [topic, { owned: [], incoming: [] }])) };
}

function partOf(share: Share, topic: GroupTopic): { owned: GroupPartition[]; incoming: GroupPartition[] } {
  return required(share.byTopic.get(topic), "a subscriber's part of a topic");
}

function countOf(share: Share, topic: GroupTopic): number {
  const { owned, incoming } = partOf(share, topic);
  return owned.length + incoming.length;
}

function assign(share: Share, topic: GroupTopic, slot: GroupPartition): void {
  partOf(share, topic)[slot.owner === share.id ? "owned" : "incoming"].push(slot);
  slot.target = share.id;
  share.size++;
}

/** The subscriber with the fewest partitions, and among those, the fewest of this topic. */
function leastLoaded(subscribers: readonly Share[], topic: GroupTopic): Share | undefined {
  let best: Share | undefined;
  for (const share of subscribers) {
    if (!best || (share.size - best.size || countOf(share, topic) - countOf(best, topic)) < 0) best = share;
  }
  return best;
}

/** Moves a partition from the busiest member: one that it does not own yet if possible, of its most uneven topic. */
function moveOne(subscribers: ReadonlyMap<GroupTopic, Share[]>): boolean {
  let best: { topic: GroupTopic; from: Share; to: Share; rank: number[] } | undefined;
  for (const [topic, shares] of subscribers) {
    const to = leastLoaded(shares, topic);
    if (!to) continue;
    for (const from of shares) {
      if (from.size < to.size + 2 || from.size < (best?.from.size ?? 0) || countOf(from, topic) === 0) continue;
      const rank = [
        from.size,
        Math.sign(partOf(from, topic).incoming.length),
        countOf(from, topic) - countOf(to, topic),
      ];
      if (!best || outranks(rank, best.rank)) best = { topic, from, to, rank };
    }
  }
  if (!best) return false;
  const { owned, incoming } = partOf(best.from, best.topic);
  best.from.size--;
  assign(best.to, best.topic, required(incoming.pop() ?? owned.pop(), "a partition to move"));
  return true;
}

function outranks(left: number[], right: number[]): boolean {
  return (left.map((value, index) => value - (right[index] ?? 0)).find((difference) => difference !== 0) ?? 0) > 0;
}
