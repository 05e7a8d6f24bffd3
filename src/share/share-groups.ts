import { NEEDS, type Requester } from "../auth/required-permissions.ts";
import { mapLimited } from "../base/async.ts";
import { orIf } from "../base/errors.ts";
import { GroupApi } from "../groups/api.ts";
import { lastChangeOf } from "../groups/basis.ts";
import { refuse, refuseIfRefused } from "../groups/classic/refusal.ts";
import { checkPlainName } from "../groups/group-name.ts";
import type { Group } from "../groups/group.ts";
import { EPOCH } from "../groups/kip848/coordinator.ts";
import { isSame } from "../groups/kip848/steps.ts";
import { SubscribedTopics } from "../groups/kip848/subscribed-topics.ts";
import { timingOf } from "../groups/settings.ts";
import { mayBeShareGroup } from "../groups/share/apply.ts";
import type { SharedTopic, ShareMember, ShareSubscriber } from "../groups/share/commands.ts";
import { refuseIfOvertaken } from "../journal/late-requests.ts";
import { PARALLEL_LANES } from "../lane/lanes.ts";
import { KAFKA_GROUPS_LEVEL } from "../storage/cluster-format.ts";
import { grantsOn, ShareQueues, type ShareServices } from "./share-queues.ts";

export interface ShareHeartbeat extends Pick<ShareSubscriber, "memberId" | "clientId" | "clientHost" | "rackId"> {
  epoch: number;
  /** Left out if they are as they were. */
  names?: string[];
}

export interface ShareAnswer {
  epoch: number;
  heartbeatIntervalMs?: number;
  /** Left out if the member knows it. */
  assigned?: SharedTopic[];
}

/** Serves the heartbeats of share groups' members. */
export class ShareGroups extends GroupApi {
  private readonly subscribed: SubscribedTopics;
  private readonly queues: ShareQueues;

  constructor(private readonly share: ShareServices) {
    super(share.groupServices);
    this.subscribed = new SubscribedTopics(share.groupServices);
    this.queues = new ShareQueues(share);
  }

  async heartbeat(name: string, request: ShareHeartbeat, requester = this.trusted()): Promise<ShareAnswer> {
    const { context, directory } = this.services;
    requester.grants.require(...NEEDS.joinGroup, name);
    for (const topic of request.names ?? []) requester.grants.require(...NEEDS.readTopic, topic);
    await context.format.require(KAFKA_GROUPS_LEVEL, "A share group");
    checkPlainName(request.memberId, "memberId", "a member id");
    if (request.rackId !== undefined) checkPlainName(request.rackId, "rackId", "a rack");
    const work = async (group: Group): Promise<ShareAnswer> => {
      if (!mayBeShareGroup(group.state)) refuse("not_share_group");
      if (request.epoch !== EPOCH.leave) return this.update(group, request, requester);
      const member = memberIn(group, request);
      refuseIfOvertaken(context.runtime, requester, [lastChangeOf(member)]);
      await group.remove([member.id]);
      return { epoch: EPOCH.leave };
    };
    return directory.using(name, work, { create: request.epoch === EPOCH.join });
  }

  /** Undefined for a group of another type. */
  describe(name: string, { grants } = this.trusted()): Promise<{ epoch: number; members: ShareMember[] } | undefined> {
    grants.require(...NEEDS.seeGroup, name);
    const isVisible = (topic: string): boolean => grants.allow(...NEEDS.seeTopic, topic);
    return this.services.directory.using(name, ({ state: { epoch, share } }) => {
      const members = share?.members.map((member) => ({
        ...member,
        names: member.names.filter(isVisible),
        assigned: member.assigned.filter((topic) => isVisible(topic.name)),
      }));
      return Promise.resolve(members && { epoch, members });
    });
  }

  private async update(group: Group, request: ShareHeartbeat, requester: Requester): Promise<ShareAnswer> {
    const { memberId, clientId, clientHost, epoch } = request;
    const { groupSettings } = this.share;
    const known = epoch === EPOCH.join ? undefined : memberIn(group, request);
    if (known && (epoch < known.acknowledgedEpoch || epoch > known.epoch)) refuse("fenced_epoch");
    const config = await (known ? groupSettings.recent(group.entry.name) : groupSettings.read(group.entry.name));
    const { sessionTimeoutMs, heartbeatIntervalMs } = timingOf(config, "share");
    const names = [...new Set(request.names ?? known?.names)].sort();
    const assigned = await this.assign(group, names, known?.assigned ?? [], requester);
    const id = known?.id ?? this.services.context.runtime.newId();
    const rackId = request.rackId ?? known?.rackId;
    const member = { id, memberId, clientId, clientHost, rackId, sessionTimeoutMs, names, assigned };

    if (known) await group.heartbeats.record({ ...known, sessionTimeoutMs });
    if (!known || !isSame(known, { ...known, ...member })) {
      const command = { kind: "share-put", member, acknowledgedEpoch: known && epoch } as const;
      refuseIfRefused(await group.appendIfCurrent(command, requester));
    }
    const now = memberIn(group, request);
    // A client that has met an error names its topics again, and may have missed an answer.
    const mayNotKnow = now.epoch !== epoch || request.names !== undefined;
    return { epoch: now.epoch, heartbeatIntervalMs, assigned: mayNotKnow ? now.assigned : undefined };
  }

  /** Creates the queues that are missing. What is damaged stays assigned, and its fetches report the damage. */
  private async assign(
    group: Group,
    names: string[],
    before: SharedTopic[],
    requester: Requester,
  ): Promise<SharedTopic[]> {
    const { name: groupName } = group.entry;
    const { existing, damaged } = await this.subscribed.find(names);
    await addTopics(
      group,
      existing.map(({ name }) => name),
    );
    const found = await mapLimited(existing, PARALLEL_LANES, async ({ name, id, partitionCount }) => {
      const ensuring = this.queues.ensure(groupName, name, requester).catch(orIf("topic_not_found", undefined));
      const queue = await ensuring.catch(orIf("data_damaged", "damaged" as const));
      if (queue === undefined) return [];
      if (queue !== "damaged") grantsOn(queue, groupName, "read", requester.grants);
      return [{ name, id, partitionCount }];
    });
    return [...found.flat(), ...before.filter(({ name }) => damaged.includes(name))];
  }
}

/** Call before creating the queues, so that deleting the group finds them all. */
export async function addTopics(group: Group, names: readonly string[]): Promise<void> {
  const known = new Set(group.state.share?.topics);
  const topics = names.filter((name) => !known.has(name));
  if (topics.length > 0) refuseIfRefused(await group.append({ kind: "share-add", topics }));
}

function memberIn({ state }: Group, { memberId }: ShareHeartbeat): ShareMember {
  return state.share?.members.find((member) => member.memberId === memberId) ?? refuse("unknown_member");
}
