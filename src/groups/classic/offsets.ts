// Kafka's OffsetCommit, TxnOffsetCommit and OffsetFetch.

import type { Grants } from "../../auth/permissions.ts";
import { NEEDS, type Requester, requireOffsetCommit } from "../../auth/required-permissions.ts";
import { mapLimited } from "../../base/async.ts";
import { groupBy } from "../../base/collections.ts";
import { orIf, required } from "../../base/errors.ts";
import { type Arrival, notAfterDeletion, refuseIfOvertaken, refuseIfTooOld } from "../../journal/late-requests.ts";
import { type TransactionClaim, TransactionRefused } from "../../journal/participant.ts";
import { PARALLEL_LANES } from "../../lane/lanes.ts";
import type { GroupApiServices } from "../api.ts";
import { type OffsetCommit, packOffset } from "../commands.ts";
import type { Group } from "../group.ts";
import { kip848FetchRefusal } from "../kip848/members.ts";
import type { TopicOffsets } from "../packed-offsets.ts";
import { registerTopic, topicKeepsChanging } from "../register-topics.ts";
import {
  type Committed,
  type GroupPartition,
  hasKafkaMembers,
  isKip848,
  keyOf,
  pendingKeysOf,
  slotOf,
} from "../state.ts";
import { commitRefusal } from "./apply.ts";
import type { Claim } from "./commands.ts";
import { refuseIf, refuseIfRefused } from "./refusal.ts";
import { trackTopics } from "./topics.ts";

export type FetchedOffset = Omit<Committed, "timeMs"> & { isPending?: true };

/** The partitions must exist. Appends nothing if nothing would change. A generation below 0 marks a non-member. */
export async function commitOffsets(
  { directory, context }: GroupApiServices,
  name: string,
  claim: Claim,
  offsets: readonly OffsetCommit[],
  requester: Requester,
): Promise<undefined> {
  const byTopic = lastByTopic(offsets);
  for (const topic of byTopic.keys()) requireOffsetCommit(requester.grants, name, claim.generation, topic);
  refuseIfTooOld(context.runtime, requester);

  const work = async (group: Group): Promise<undefined> => {
    const asked = Array.from(byTopic, ([topic, own]) => ({ name: topic, offsets: own.map(packOffset) }));
    const checkClaim = (): void => refuseIf(commitRefusal(group.state, claim, asked));
    checkClaim();
    if (claim.generation >= 0) await trackTopics(group, [...byTopic.keys()]);
    const ids = new Map<string, string>();
    for (const [topic, own] of byTopic) ids.set(topic, await idOf(group, topic, own, requester));
    const connectionId = (await context.format.allows(2)) ? requester.connectionId : undefined;
    checkClaim();

    const topics = [...byTopic].flatMap(([topic, own]) => {
      const changed = own.filter((one) => !isStored(slotOf(group.state, one), one, connectionId));
      const id = required(ids.get(topic), "a topic's id");
      return changed.length > 0 ? [{ name: topic, id, offsets: changed.map(packOffset) }] : [];
    });
    if (topics.length === 0) return;
    const outcome = await group.appendIfCurrent({ kind: "classic-commit", claim, topics }, requester);
    refuseIfRefused(outcome);
    if (outcome.kind === "stale") throw topicKeepsChanging(topics.map((topic) => topic.name).join());
  };
  return directory.using(name, notAfterDeletion(work), { create: claim.generation < 0 });
}

/** Kafka's TxnOffsetCommit. The partitions must exist, and the transaction's journal must name the group. */
export async function pendOffsets(
  group: Group,
  { claim, transaction }: { claim: Claim; transaction: TransactionClaim },
  offsets: readonly OffsetCommit[],
  request: Arrival,
): Promise<void> {
  const byTopic = lastByTopic(offsets);
  if (claim.generation >= 0) await trackTopics(group, [...byTopic.keys()]);
  const topics: TopicOffsets[] = [];
  for (const [name, own] of byTopic)
    topics.push({ name, id: await idOf(group, name, own, request), offsets: own.map(packOffset) });
  const outcome = await group.append({ kind: "classic-pend", transaction, claim, topics });
  refuseIfRefused(outcome);
  if (outcome.kind === "transaction_refused") throw new TransactionRefused(outcome.reason);
  if (outcome.kind === "stale") throw topicKeepsChanging([...byTopic.keys()].join());
}

/** As in Kafka, a partition that is named twice gets its last offset. */
function lastByTopic(offsets: readonly OffsetCommit[]): Map<string, OffsetCommit[]> {
  return groupBy(new Map(offsets.map((one) => [keyOf(one), one])).values(), ({ topic }) => topic);
}

/**
 * A connection's first commit is written even if it repeats the offset. That makes the group refuse any commit that is
 * still under way from the client's previous connection.
 */
function isStored(slot: GroupPartition | undefined, commit: OffsetCommit, connectionId?: string): boolean {
  return (
    slot?.committed?.offset === commit.offset &&
    slot.committed.metadata === commit.metadata &&
    slot.start === undefined &&
    (connectionId === undefined || slot.setBy?.connectionId === connectionId)
  );
}

/** Returns the topic's id, after registering the topic if the group lacks any of these partitions. */
async function idOf(group: Group, name: string, offsets: readonly OffsetCommit[], request: Arrival): Promise<string> {
  const topic = await group.services.topics.lookUp(name);
  const isKnown =
    topic !== undefined &&
    group.state.topics.get(name)?.id === topic.id &&
    offsets.every((one) => slotOf(group.state, one));
  const current = isKnown ? topic : await registerTopic(group, name, "error");
  refuseIfOvertaken(group.services.context.runtime, request, [{ arrivalMs: current.createdAtMs }]);
  return current.id;
}

/**
 * Returns committed offsets by topic and partition, for `only` or for all visible topics. Offsets in a deleted topic of
 * the same name are left out. While there are members, starting positions are returned as if they were committed.
 * With `requiresStable`, an offset that a transaction is about to change is withheld. A KIP-848 member may say who it
 * is, as `asker`, and is then refused unless that is current.
 */
export async function fetchOffsets(
  { directory, topics }: GroupApiServices,
  name: string,
  only: readonly string[] | undefined,
  grants: Grants,
  requiresStable = false,
  asker?: Claim,
): Promise<Map<string, Map<number, FetchedOffset>>> {
  grants.require(...NEEDS.seeGroup, name);
  const isWanted = (topic: string): boolean =>
    (only?.includes(topic) ?? true) && grants.allow(...NEEDS.seeTopic, topic);
  const read = ({ state }: Group) => {
    const hasMembers = hasKafkaMembers(state);
    if (asker && isKip848(state)) refuseIf(kip848FetchRefusal(state, asker));
    const withheld = requiresStable ? pendingKeysOf(state) : undefined;
    const offsetsIn = (topic: string, slots: GroupPartition[]) =>
      slots.flatMap(({ committed, start }, partition): (readonly [number, FetchedOffset])[] => {
        if (withheld?.has(keyOf({ topic, partition }))) return [[partition, { offset: -1, isPending: true }]];
        const shown = hasMembers && start !== undefined ? { offset: start } : committed;
        return shown ? [[partition, shown] as const] : [];
      });
    const wanted = [...state.topics.values()].filter((topic) => isWanted(topic.name));
    return Promise.resolve(
      wanted.map(({ slots, ...topic }) => ({ ...topic, offsets: new Map(offsetsIn(topic.name, slots)) })),
    );
  };
  const known = await directory.using(name, read).catch(orIf("group_not_found", []));
  const entries = await mapLimited(known, PARALLEL_LANES, async ({ name: topic, id, offsets }) =>
    offsets.size > 0 && !(await topics.isGone(topic, id)) ? [[topic, offsets] as const] : [],
  );
  return new Map(entries.flat());
}
