import { NEEDS, type Requester } from "../../auth/required-permissions.ts";
import { compilePattern } from "../../base/patterns.ts";
import { SECOND_MS } from "../../base/sizes.ts";
import { KAFKA_GROUPS_LEVEL } from "../../storage/cluster-format.ts";
import { GroupApi, type GroupApiServices } from "../api.ts";
import type { Identity } from "../classic/commands.ts";
import { subscriptionOf } from "../classic/consumer-protocol.ts";
import { refuse, refuseIfRefused } from "../classic/refusal.ts";
import { checkPlainName } from "../group-name.ts";
import type { Group } from "../group.ts";
import { type GroupSettings, timingOf } from "../settings.ts";
import { isKip848 } from "../state.ts";
import type { Kip848Profile } from "./commands.ts";
import { canConvert } from "./convert.ts";
import { byTopic, describeKip848, type Kip848Description } from "./describe.ts";
import { isAssigned, isRecentEpoch, type KafkaMember, ownedBy, type Place, placesWhere } from "./members.ts";
import { leave, memberIn, takeStep } from "./steps.ts";
import { registerFound, SubscribedTopics } from "./subscribed-topics.ts";

/** The epochs by which a heartbeat joins, leaves, or says that a static member has stopped. */
export const EPOCH = { join: 0, leave: -1, away: -2 };
/** A member that is waiting for partitions from others is told to ask again this soon. */
const WAITING_INTERVAL_MS = SECOND_MS / 2;

export interface TopicAssignment {
  topicId: string;
  partitions: number[];
}

export interface Kip848Heartbeat extends Identity {
  epoch: number;
  /** What it leaves out is as it was. An empty pattern ends a subscription by pattern. */
  profile: Pick<Kip848Profile, "clientId" | "clientHost"> & Partial<Omit<Kip848Profile, "memberId" | "protocols">>;
  /** The partitions that the member has, if it says. */
  owned?: TopicAssignment[] | undefined;
}

export interface Kip848Answer {
  memberId: string;
  epoch: number;
  heartbeatIntervalMs?: number;
  /** Left out if the member knows it. */
  assignment?: TopicAssignment[] | undefined;
}

/** Serves the members that use KIP-848. All its state is in their groups' journals. */
export class Kip848Coordinator extends GroupApi {
  private readonly subscribed: SubscribedTopics;

  constructor(
    services: GroupApiServices,
    private readonly settings: GroupSettings,
  ) {
    super(services);
    this.subscribed = new SubscribedTopics(services);
  }

  async heartbeat(name: string, request: Kip848Heartbeat, requester = this.trusted()): Promise<Kip848Answer> {
    const { context, directory } = this.services;
    const { names = [], pattern, rackId } = request.profile;
    requester.grants.require(...NEEDS.joinGroup, name);
    for (const topic of names) requester.grants.require(...NEEDS.seeTopic, topic);
    await context.format.require(KAFKA_GROUPS_LEVEL, "A KIP-848 group");
    const isJoin = request.epoch === EPOCH.join;
    if (isJoin) checkPlainName(request.memberId, "memberId", "a member id");
    if (isJoin && request.instanceId !== null) checkPlainName(request.instanceId, "instanceId", "an instance id");
    if (rackId !== undefined) checkPlainName(rackId, "rackId", "a rack");
    if (pattern) await compilePattern(context.runtime, pattern);
    const work = (group: Group): Promise<Kip848Answer> => {
      if (group.state.share) refuse("share_group");
      if (isJoin) return this.join(group, request, requester);
      return request.epoch < 0 ? stop(group, request, requester) : this.resume(group, request, requester);
    };
    return directory.using(name, work, { create: isJoin });
  }

  /** Undefined for a group of another type. */
  describe(name: string, { grants } = this.trusted()): Promise<Kip848Description | undefined> {
    grants.require(...NEEDS.seeGroup, name);
    const isVisible = (topic: string): boolean => grants.allow(...NEEDS.seeTopic, topic);
    return this.services.directory.using(name, ({ state }) =>
      Promise.resolve(state.wasKip848 && !state.share ? describeKip848(state, isVisible) : undefined),
    );
  }

  private async join(group: Group, request: Kip848Heartbeat, requester: Requester): Promise<Kip848Answer> {
    const { memberId, instanceId } = request;
    const { classic, members } = group.state;
    if (members.size > 0 && !isKip848(group.state)) refuse("mixed");
    if (!canConvert(classic)) refuse("not_convertible");
    // Classic members can keep only partitions for which the group has slots.
    const ofClassic = classic.members.flatMap((member) => subscriptionOf(classic, member));
    await registerFound(group, await this.subscribed.find([...new Set(ofClassic)]));

    const { sessionTimeoutMs, heartbeatIntervalMs } = timingOf(await this.settings.read(group.entry.name), "consumer");
    const profile = profileAfter({ memberId, rebalanceTimeoutMs: sessionTimeoutMs, names: [] }, request);
    const topics = await this.topicsOf(group, profile, requester);
    const id = this.services.context.runtime.newId();
    const joining = { id, instanceId: instanceId ?? undefined, topics, sessionTimeoutMs, profile };
    refuseIfRefused(await group.appendIfCurrent({ kind: "kip848-join", ...joining }, requester));
    return answerFor(group, memberIn(group, request), heartbeatIntervalMs, true);
  }

  private async resume(group: Group, request: Kip848Heartbeat, requester: Requester): Promise<Kip848Answer> {
    const { epoch, owned } = request;
    const current = (): KafkaMember => {
      const member = memberIn(group, request);
      return isRecentEpoch(member, epoch) && !member.kafka.profile.protocols ? member : refuse("fenced_epoch");
    };
    const profile = profileAfter(current().kafka.profile, request);
    const { sessionTimeoutMs, heartbeatIntervalMs } = timingOf(
      await this.settings.recent(group.entry.name),
      "consumer",
    );
    const subscribing = { topics: await this.topicsOf(group, profile, requester), sessionTimeoutMs, profile };
    await group.heartbeats.record(current());
    const step = { acknowledgedEpoch: epoch, stillHas: owned && isAmong(owned), subscribing };
    const hasChanged = await takeStep(group, current(), step, requester);
    const member = current();
    // A client that has met an error says everything again, and may have missed an answer.
    const isFull = request.profile.rebalanceTimeoutMs !== undefined && owned !== undefined;
    const mayNotKnow = isFull || member.kafka.epoch !== epoch || member.kafka.revokingSinceMs !== undefined;
    return answerFor(group, member, heartbeatIntervalMs, hasChanged || mayNotKnow);
  }

  private async topicsOf(group: Group, { names, pattern }: Kip848Profile, { grants }: Requester): Promise<string[]> {
    return registerFound(group, await this.subscribed.find(names, pattern, grants));
  }
}

async function stop(group: Group, request: Kip848Heartbeat, requester: Requester): Promise<Kip848Answer> {
  const { memberId, epoch } = request;
  const { id, kafka } = memberIn(group, request);
  if (epoch === EPOCH.leave) await leave(group, request, requester);
  else if (!kafka.isAway) refuseIfRefused(await group.appendIfCurrent({ kind: "kip848-away", id }, requester));
  return { memberId, epoch };
}

function profileAfter(
  before: Omit<Kip848Profile, "clientId" | "clientHost">,
  { profile: said }: Kip848Heartbeat,
): Kip848Profile {
  const { rebalanceTimeoutMs = before.rebalanceTimeoutMs, rackId = before.rackId, assignor = before.assignor } = said;
  const names = said.names ? [...new Set(said.names)].sort() : before.names;
  const pattern = said.pattern === "" ? undefined : (said.pattern ?? before.pattern);
  const { clientId, clientHost } = said;
  return { memberId: before.memberId, clientId, clientHost, rackId, rebalanceTimeoutMs, names, pattern, assignor };
}

function isAmong(owned: readonly TopicAssignment[]): (place: Place) => boolean {
  const keys = new Set(owned.flatMap(({ topicId, partitions }) => partitions.map((one) => `${topicId} ${one}`)));
  return ({ topic, partition }) => keys.has(`${topic.id} ${partition}`);
}

function answerFor({ state }: Group, member: KafkaMember, intervalMs: number, tellsAssignment: boolean): Kip848Answer {
  const { id, kafka } = member;
  const isWaiting =
    placesWhere(state, (slot) => slot.target === id && (slot.owner !== id || !isAssigned(slot))).length > 0;
  return {
    memberId: kafka.profile.memberId,
    epoch: kafka.epoch,
    heartbeatIntervalMs: isWaiting ? Math.min(intervalMs, WAITING_INTERVAL_MS) : intervalMs,
    assignment: tellsAssignment ? byTopic(ownedBy(state, id).filter(({ slot }) => isAssigned(slot))) : undefined,
  };
}
