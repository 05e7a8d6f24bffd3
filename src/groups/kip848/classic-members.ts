// The members of a KIP-848 group that still speak the classic protocol. None of them leads: the server assigns. A
// heartbeat tells one to join again whenever it has a step to take, its join takes the step, and its sync fetches the result.
import type { Arrival } from "../../journal/late-requests.ts";
import type { Claim, Joining } from "../classic/commands.ts";
import { CONSUMER_PROTOCOL_TYPE, encodeAssignment, ownedAtJoin, subscriptionOf } from "../classic/consumer-protocol.ts";
import { refuse, refuseIfRefused } from "../classic/refusal.ts";
import type { Group } from "../group.ts";
import { keyOf } from "../state.ts";
import {
  hasStepToTake,
  identify,
  isAssigned,
  isRecentEpoch,
  type KafkaMember,
  mustRevoke,
  ownedBy,
} from "./members.ts";
import { memberIn, takeStep } from "./steps.ts";
import { registerFound, SubscribedTopics } from "./subscribed-topics.ts";

export async function joinAsClassic(
  group: Group,
  { member, protocolType, isNew }: { member: Joining; protocolType: string; isNew: boolean },
  request: Arrival,
): Promise<{ generation: number; protocol: string }> {
  if (protocolType !== CONSUMER_PROTOCOL_TYPE) refuse("inconsistent_protocol");
  const { id, instanceId, clientId, clientHost, sessionTimeoutMs, rebalanceTimeoutMs, protocols } = member;
  const identity = { memberId: id, instanceId: instanceId ?? null };
  const topics = subscriptionOf({ protocolType }, member);
  await register(group, topics);
  const profile = { memberId: id, clientId, clientHost, rebalanceTimeoutMs, names: topics, protocols };
  const subscribing = { topics, sessionTimeoutMs, profile };
  if (isNew && typeof identify(group.state, identity) === "string") {
    refuseIfRefused(
      await group.appendUnlessOvertaken({ kind: "kip848-join", id, instanceId, ...subscribing }, request),
    );
  } else {
    const kept = new Set(ownedAtJoin(member).map(keyOf));
    const known = classicMemberIn(group, identity);
    await group.heartbeats.record(known);
    await takeStep(
      group,
      classicMemberIn(group, identity),
      {
        acknowledgedEpoch: known.kafka.epoch,
        stillHas: ({ topic, partition }) => kept.has(keyOf({ topic: topic.name, partition })),
        subscribing,
      },
      request,
    );
  }
  return { generation: memberIn(group, identity).kafka.epoch, protocol: protocols[0]?.[0] ?? "" };
}

export function syncAsClassic(
  group: Group,
  claim: Claim,
): { protocolType: string; protocol: string; assignment: Buffer } {
  const { id, kafka } = currentMemberIn(group, claim);
  if (claim.generation !== kafka.epoch) refuse("rebalancing");
  const assigned = ownedBy(group.state, id).filter(({ slot }) => isAssigned(slot));
  return {
    protocolType: CONSUMER_PROTOCOL_TYPE,
    protocol: kafka.profile.protocols?.[0]?.[0] ?? "",
    assignment: encodeAssignment(assigned.map(({ topic, partition }) => ({ topic: topic.name, partition }))),
  };
}

export async function heartbeatAsClassic(group: Group, claim: Claim, request: Arrival): Promise<undefined> {
  await register(group, currentMemberIn(group, claim).topics);
  await group.heartbeats.record(currentMemberIn(group, claim));
  const member = currentMemberIn(group, claim);
  const owned = ownedBy(group.state, member.id);
  const isRevoking = owned.some(({ slot }) => mustRevoke(slot, claim.generation));
  const mustJoin = isRevoking || hasStepToTake(owned, claim.generation) || claim.generation !== member.kafka.epoch;
  // This starts the member's rebalance timeout.
  if (isRevoking) await takeStep(group, member, { acknowledgedEpoch: claim.generation }, request);
  if (mustJoin) refuse("rebalancing");
}

function classicMemberIn(group: Group, who: Omit<Claim, "generation">): KafkaMember {
  const member = memberIn(group, who);
  return member.kafka.profile.protocols ? member : refuse("unknown_member");
}

function currentMemberIn(group: Group, claim: Claim): KafkaMember {
  const member = classicMemberIn(group, claim);
  return isRecentEpoch(member, claim.generation) ? member : refuse("illegal_generation");
}

async function register(group: Group, names: readonly string[]): Promise<void> {
  await registerFound(group, await new SubscribedTopics(group.services).find(names));
}
