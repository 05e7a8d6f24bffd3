import { NEEDS, type Requester } from "../../auth/required-permissions.ts";
import { required } from "../../base/errors.ts";
import { isOlderThan } from "../../base/runtime.ts";
import { SECOND_MS } from "../../base/sizes.ts";
import { escapeControls } from "../../base/text.ts";
import { TimeLimit } from "../../base/time-limit.ts";
import { refuseIfOvertaken, refuseIfTooOld } from "../../journal/late-requests.ts";
import { KAFKA_GROUPS_LEVEL } from "../../storage/cluster-format.ts";
import { GroupApi } from "../api.ts";
import { lastChangeOf } from "../basis.ts";
import type { OffsetCommit } from "../commands.ts";
import type { Group } from "../group.ts";
import { heartbeatAsClassic, joinAsClassic, syncAsClassic } from "../kip848/classic-members.ts";
import { leave } from "../kip848/steps.ts";
import { isKip848 } from "../state.ts";
import { identityRefusal, refusalOf } from "./apply.ts";
import type { Claim, ClassicMember, Identity, Joining } from "./commands.ts";
import { assignmentOf, subscriptionOf } from "./consumer-protocol.ts";
import { type ClassicDescription, describeClassic, metadataOf } from "./describe.ts";
import { commitOffsets, fetchOffsets } from "./offsets.ts";
import { ClassicRefusal, refuseIf, refuseIfRefused } from "./refusal.ts";
import { trackTopics } from "./topics.ts";

/** A waiting request checks this often for expired members and for the rebalance timeout. */
const TICK_MS = SECOND_MS / 5;
const MAX_MISSED_GENERATIONS = 100;
const MAX_CONVERSIONS = 4;
const MAX_ID_PREFIX_BYTES = 200;

export interface Joined {
  memberId: string;
  generation: number;
  protocol: string;
  leaderId: string;
  /** Set for a leader that keeps a generation which has been assigned already. */
  skipAssignment: boolean;
  /** For the leader alone. */
  members: { id: string; instanceId?: string; metadata: Buffer }[];
}

export interface SyncRequest extends Claim {
  protocolType: string | null;
  protocol: string | null;
  assignments: { memberId: string; assignment: Buffer }[];
}

/** Coordinates Kafka's classic groups. All its state is in their journals, so any server can take over at any time. */
export class Coordinator extends GroupApi {
  /** A member with an empty id is new. Resolves when the generation's members are known. */
  async join(
    name: string,
    protocolType: string,
    joining: Joining,
    signal: AbortSignal,
    requester = this.trusted(),
  ): Promise<Joined> {
    const isNew = joining.id === "";
    const member = { ...joining, id: isNew ? await this.newMemberId(joining) : joining.id };
    const identity = { memberId: member.id, instanceId: member.instanceId ?? null };
    const work = async (group: Group): Promise<Joined> => {
      const command = { kind: "classic-join", member, protocolType, isNew } as const;
      const subscribed = subscriptionOf({ protocolType }, member).filter((topic) => group.state.topics.has(topic));
      await trackTopics(group, subscribed);
      const initialDelayMs = isNew ? await this.initialDelayIn(group) : undefined;
      refuseIfRefused(await group.appendIfCurrent({ initialDelayMs, ...command }, requester));
      const isWaiting = (): boolean => group.state.classic.phase === "joining" && memberIn(group, member.id).isReady;
      try {
        await this.waitWhile(group, identity, isWaiting, signal);
        // A generation can begin and end before this process sees it. Rejoin here: Kafka never reports that to a
        // joining client, and some clients would fail.
        for (let missed = 1; group.state.classic.phase === "joining"; missed++) {
          if (missed > MAX_MISSED_GENERATIONS) throw new ClassicRefusal("rebalancing");
          refuseIfRefused(await group.appendUnlessOvertaken({ ...command, isNew: false }, requester));
          await this.waitWhile(group, identity, isWaiting, signal);
        }
      } catch (error) {
        // No client has this id, so the other members would wait for it until its session timed out.
        if (isNew && !member.instanceId && !isKip848(group.state))
          await group.remove([member.id]).catch(() => undefined);
        throw error;
      }
      const { generation, protocol, leaderId, members, phase } = group.state.classic;
      const leads = leaderId === member.id;
      const shown = (leads ? members : []).map((one) => ({
        id: one.id,
        instanceId: one.instanceId,
        metadata: metadataOf(one, protocol),
      }));
      const skipAssignment = leads && phase === "stable";
      return { memberId: member.id, generation, protocol, leaderId, skipAssignment, members: shown };
    };
    const inKip848 = async (group: Group): Promise<Joined> => {
      const joined = await joinAsClassic(group, { member, protocolType, isNew }, requester);
      return { ...joined, memberId: member.id, leaderId: "", skipAssignment: false, members: [] };
    };
    return this.asMember(name, requester, work, inKip848, { create: isNew });
  }

  /** Resolves once the leader has assigned. */
  sync(
    name: string,
    request: SyncRequest,
    signal: AbortSignal,
    requester = this.trusted(),
  ): Promise<{ protocolType: string; protocol: string; assignment: Buffer }> {
    const claim = claimOf(request);
    const work = async (group: Group) => {
      refuseIf(refusalOf(group.state.classic, claim));
      const { protocolType, protocol, phase, leaderId } = group.state.classic;
      if ((request.protocolType ?? protocolType) !== protocolType || (request.protocol ?? protocol) !== protocol)
        refuseIf("inconsistent_protocol");
      if (phase === "assigning" && leaderId === claim.memberId) {
        const assignments = request.assignments.map((one): [string, string] => [
          one.memberId,
          one.assignment.toString("base64"),
        ]);
        refuseIfRefused(await group.append({ kind: "classic-assign", claim, assignments }));
      }
      const isCurrent = (): boolean => group.state.classic.generation === claim.generation;
      await this.waitWhile(group, claim, () => isCurrent() && group.state.classic.phase === "assigning", signal);
      await this.trackAssigned(group, claim, "find");
      if (!isCurrent() || group.state.classic.phase !== "stable") refuseIf("rebalancing");
      return { protocolType, protocol, assignment: Buffer.from(memberIn(group, claim.memberId).assignment, "base64") };
    };
    return this.asMember(name, requester, work, (group) => Promise.resolve(syncAsClassic(group, claim)));
  }

  heartbeat(name: string, claim: Claim, requester = this.trusted()): Promise<undefined> {
    const work = async (group: Group): Promise<undefined> => {
      await this.endOverduePhase(group);
      await this.trackAssigned(group, claim);
      refuseIf(refusalOf(group.state.classic, claim));
      const { phase } = group.state.classic;
      await group.heartbeats.record(memberIn(group, claim.memberId));
      if (phase === "joining") refuseIf("rebalancing");
    };
    return this.asMember(name, requester, work, (group) => heartbeatAsClassic(group, claim, requester));
  }

  /** A static member can be named by its instance id alone. */
  leave(name: string, { memberId, instanceId }: Identity, requester = this.trusted()): Promise<undefined> {
    const { runtime } = this.services.context;
    const work = async (group: Group): Promise<undefined> => {
      const id = memberId || (group.state.classic.members.find((one) => one.instanceId === instanceId)?.id ?? "");
      refuseIf(identityRefusal(group.state.classic, { memberId: id, instanceId }));
      if (memberId === "") refuseIfTooOld(runtime, requester);
      refuseIfOvertaken(runtime, requester, [lastChangeOf(memberIn(group, id))]);
      await group.remove([id]);
    };
    return this.asMember(name, requester, work, (group) => leave(group, { memberId, instanceId }, requester));
  }

  commit(name: string, claim: Claim, offsets: readonly OffsetCommit[], requester = this.trusted()): Promise<undefined> {
    return commitOffsets(this.services, name, claimOf(claim), offsets, requester);
  }

  committed(
    name: string,
    only?: readonly string[],
    { grants } = this.trusted(),
    requiresStable = false,
    asker?: Claim,
  ): ReturnType<typeof fetchOffsets> {
    return fetchOffsets(this.services, name, only, grants, requiresStable, asker);
  }

  async describe(name: string, { grants } = this.trusted()): Promise<ClassicDescription> {
    grants.require(...NEEDS.seeGroup, name);
    const isVisible = (topic: string): boolean => grants.allow(...NEEDS.seeTopic, topic);
    // Only a permission on all topics matches the empty name.
    const filter = isVisible("") ? undefined : isVisible;
    return this.services.directory.using(name, ({ state }) => Promise.resolve(describeClassic(state, filter)));
  }

  async list(isVisible: (name: string) => boolean): Promise<(ClassicDescription & { name: string })[]> {
    const { found } = await this.page({ limit: Infinity, isVisible, needsCounts: false }, ({ entry, state }) =>
      Promise.resolve({ name: entry.name, classic: describeClassic(state) }),
    );
    return found.map(({ name, classic }) => ({ ...classic, name, members: [] }));
  }

  /** As in Kafka, it begins with the instance id or the client id. An earlier release could not store its heartbeats. */
  private async newMemberId({ instanceId, clientId }: Joining): Promise<string> {
    const { runtime, format } = this.services.context;
    const prefix = Buffer.from(escapeControls(instanceId ?? clientId)).toString("utf8", 0, MAX_ID_PREFIX_BYTES);
    return (await format.allows(KAFKA_GROUPS_LEVEL)) ? `${prefix}-${runtime.newId()}` : runtime.newId();
  }

  private async initialDelayIn({ state: { classic } }: Group): Promise<number | undefined> {
    const { context, defaults } = this.services;
    const isFirstRebalance = classic.members.length === 0 || classic.delayUntilMs !== undefined;
    if (!isFirstRebalance || !(await context.format.allows(KAFKA_GROUPS_LEVEL))) return undefined;
    return Number((await defaults.read()).effective["group.initial.rebalance.delay.ms"]) || undefined;
  }

  /** Runs the work that suits the group's protocol. A refusal is not final if that has changed meanwhile. */
  private async asMember<Result>(
    name: string,
    { grants }: Requester,
    inClassic: (group: Group) => Promise<Result>,
    inKip848: (group: Group) => Promise<Result>,
    options = {},
  ): Promise<Result> {
    grants.require(...NEEDS.joinGroup, name);
    const work = async (group: Group): Promise<Result> => {
      for (let conversions = 0; conversions < MAX_CONVERSIONS; conversions++) {
        const wasKip848 = isKip848(group.state);
        try {
          return await (wasKip848 ? inKip848(group) : inClassic(group));
        } catch (error) {
          if (!(error instanceof ClassicRefusal) || isKip848(group.state) === wasKip848) throw error;
        }
      }
      throw new ClassicRefusal("abandoned");
    };
    return this.services.directory.using(name, work, options);
  }

  /** Registers the member's assigned topics. Throws if the member is gone, as it is if one of them was re-created. */
  private async trackAssigned(group: Group, claim: Claim, read?: "find"): Promise<void> {
    refuseIf(identityRefusal(group.state.classic, claim));
    const assigned = assignmentOf(group.state.classic, memberIn(group, claim.memberId));
    const topics = assigned.map(({ topic }) => topic);
    await trackTopics(group, topics, read);
    refuseIf(identityRefusal(group.state.classic, claim));
  }

  /** While waiting, records heartbeats and applies the timeouts that can end the wait. Throws if the member is gone. */
  private async waitWhile(group: Group, who: Identity, isWaiting: () => boolean, signal: AbortSignal): Promise<void> {
    for (;;) {
      refuseIf(identityRefusal(group.state.classic, who));
      if (!isWaiting()) return;
      if (signal.aborted) throw new ClassicRefusal("abandoned");
      const { epoch } = group.state;
      await group.heartbeats.record(memberIn(group, who.memberId));
      const tick = new TimeLimit(this.services.context.runtime, TICK_MS, signal);
      await group.waitForChange(epoch, TICK_MS, tick.signal).finally(tick.end);
      await group.removeExpiredMembers();
      await this.endOverduePhase(group);
    }
  }

  private async endOverduePhase(group: Group): Promise<void> {
    const { phase, generation, phaseSinceMs, members, delayUntilMs = Infinity } = group.state.classic;
    const timeoutMs = Math.max(...members.map(({ rebalanceTimeoutMs }) => rebalanceTimeoutMs));
    const nowMs = this.services.context.runtime.nowMs();
    if (phase === "stable" || (nowMs < delayUntilMs && !isOlderThan(nowMs, phaseSinceMs, timeoutMs))) return;
    await group.append({ kind: "classic-timeout", generation, phase });
  }
}

function claimOf({ memberId, instanceId, generation }: Claim): Claim {
  return { memberId, instanceId, generation };
}

function memberIn({ state }: Group, id: string): ClassicMember {
  const member = state.classic.members.find((one) => one.id === id);
  return required(member, "a member");
}
