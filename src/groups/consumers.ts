import { isDeepStrictEqual } from "node:util";
import type { Grants } from "../auth/permissions.ts";
import { NEEDS, type Requester } from "../auth/required-permissions.ts";
import { mapLimited } from "../base/async.ts";
import { BucketlogError, hasCode, invalid, required } from "../base/errors.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { quote } from "../base/text.ts";
import type { Arrival } from "../journal/late-requests.ts";
import { PARALLEL_LANES } from "../lane/lanes.ts";
import { topicNotFound } from "../topics/topic.ts";
import { GroupApi } from "./api.ts";
import { outOfRange } from "./auto-offset-reset.ts";
import type { OffsetCommit } from "./commands.ts";
import { commitAsMember, fenced } from "./commit.ts";
import { type AssignedPartition, type Cursor, decodeCursor, encodeCursor } from "./cursor.ts";
import type { Group } from "./group.ts";
import { heartbeatIntervalOf } from "./heartbeats.ts";
import { Poll, type Polled, type PollOptions } from "./poll.ts";
import { ensureRegistered } from "./register-topics.ts";
import { hasKafkaMembers, keyOf, type Member, ownedSlot } from "./state.ts";
import { CursorCommit } from "./transactional-offsets.ts";

export const DEFAULT_SESSION_TIMEOUT_MS = 45 * SECOND_MS;

export interface PollRequest extends PollOptions {
  /** Without a cursor, the poll joins the group. */
  cursor?: string;
  /** `topics` and `sessionTimeoutMs` stay as they were if a poll with a cursor leaves them out. */
  topics?: readonly string[];
  sessionTimeoutMs?: number;
  /** Read only when joining without a cursor. */
  instanceId?: string;
  /** Read whenever the poll joins. */
  client?: Member["client"];
  /** Commits the cursor given, and so only what earlier polls delivered. */
  autoCommit?: boolean;
}

export interface ExplicitCommit {
  offsets?: readonly OffsetCommit[];
  /** Orders the commits that share a cursor. */
  sequence?: number;
}

export interface PollResult extends Omit<Polled, "cursor"> {
  cursor: string;
  memberId: string;
  heartbeatIntervalMs: number;
  /** The cursor's member had gone, so it has joined again from the committed offsets. */
  rejoined: boolean;
}

/** Serves a group's HTTP members. Nothing is kept between requests, so each may reach another process. */
export class Consumers extends GroupApi {
  async poll(name: string, request: PollRequest, requester = this.trusted()): Promise<PollResult> {
    requester.grants.require(...NEEDS.joinGroup, name);
    for (const topic of request.topics ?? []) requester.grants.require(...NEEDS.readTopic, topic);
    const { directory, topics } = this.services;
    const create = request.cursor === undefined;
    if (create) {
      if (!request.topics) throw invalid("topics", "it is required in a poll that has no cursor.");
      // A mistyped topic must not leave a group behind.
      for (const topic of request.topics) if (!(await topics.lookUp(topic))) throw topicNotFound(topic);
    }
    return directory.using(name, (group) => this.pollIn(group, request, requester), { create });
  }

  /** Returns true if the member should poll soon, because it is about to gain or lose a partition. */
  heartbeat(name: string, cursor: string, requester = this.trusted()): Promise<boolean> {
    return this.asMember(name, cursor, requester, async (group, { member: { id }, assignment }) => {
      const member = group.state.members.get(id);
      if (!member) throw fenced(group, []);
      const slots = [...group.state.topics.values()].flatMap((topic) => topic.slots);
      const rebalancing =
        slots.filter(({ target }) => target === id).length !== assignment.length ||
        assignment.some((assigned) => ownedSlot(group.state, id, assigned)?.target !== id);
      await group.heartbeats.record(member);
      return rebalancing;
    });
  }

  /** Commits the cursor's positions, or else explicit offsets for its partitions. Also counts as a heartbeat. */
  commit(name: string, cursor: string, explicit: ExplicitCommit = {}, requester = this.trusted()): Promise<void> {
    const { offsets, sequence = 0 } = explicit;
    return this.asMember(name, cursor, requester, async (group, decoded) => {
      for (const { topic } of offsets ?? []) requester.grants.require(...NEEDS.readTopic, topic);
      const member = group.state.members.get(decoded.member.id);
      if (!member) throw fenced(group, []);
      await group.heartbeats.record(member).catch(() => undefined);
      if (offsets)
        await commitAsMember(group, decoded, await this.checkOffsets(group, decoded, offsets), requester, sequence);
      else await commitAsMember(group, decoded, decoded.assignment, requester);
    });
  }

  /** Checks the cursor, for a transaction that is to commit it. It writes no offsets. */
  prepareCommit(name: string, cursor: string, requester = this.trusted()): Promise<CursorCommit> {
    const prepare = async (group: Group, decoded: Cursor): Promise<CursorCommit> => {
      const commit = new CursorCommit(group, decoded);
      await commit.check();
      return commit;
    };
    return this.asMember(name, cursor, requester, prepare, { mayBeStale: true });
  }

  /** Does not commit. Leaving twice is not an error. */
  leave(name: string, cursor: string, requester = this.trusted()): Promise<void> {
    return this.asMember(name, cursor, requester, async (group, { member }) => {
      if (group.state.members.has(member.id)) await group.remove([member.id]);
    });
  }

  private async asMember<Result>(
    name: string,
    cursor: string,
    { grants }: Requester,
    work: (group: Group, cursor: Cursor) => Promise<Result>,
    options?: { mayBeStale: boolean },
  ): Promise<Result> {
    grants.require(...NEEDS.joinGroup, name);
    return this.services.directory.using(
      name,
      (group) => work(group, decodeAndAuthorise(group, cursor, grants)),
      options,
    );
  }

  private async pollIn(group: Group, request: PollRequest, requester: Requester): Promise<PollResult> {
    const { grants } = requester;
    const given = request.cursor === undefined ? undefined : decodeAndAuthorise(group, request.cursor, grants);
    const subscription = {
      topics: [...new Set(required(request.topics ?? given?.member.topics, "a subscription"))].sort(),
      sessionTimeoutMs: request.sessionTimeoutMs ?? given?.member.sessionTimeoutMs ?? DEFAULT_SESSION_TIMEOUT_MS,
    };
    if (group.state.share ?? hasKafkaMembers(group.state)) throw isKafkasGroup(group);
    if (given && request.autoCommit) await commitOwned(group, given, requester);
    for (const topic of subscription.topics) await ensureRegistered(group, topic, request.autoOffsetReset);

    const resumed = given !== undefined && (await resume(group, given.member.id, subscription, requester));
    const identity = given
      ? { instanceId: given.member.instanceId, follows: given.member.id }
      : { instanceId: request.instanceId };
    const cursor = resumed
      ? { ...given, member: { ...given.member, ...subscription } }
      : await this.join(group, { ...identity, ...subscription }, request.client, requester);
    const rejoined = given !== undefined && !resumed;
    if (rejoined) this.services.context.observer.count("member_rejoined");
    try {
      // A member that had to rejoin is told at once. Its seeks were for its old assignment, so they are dropped.
      const options = rejoined ? { ...request, waitMs: 0, seeks: [] } : request;
      const polled = await new Poll(group, cursor, options).run();
      for (const { topic } of polled.assignment) grants.require(...NEEDS.readTopic, topic);
      const heartbeatIntervalMs = heartbeatIntervalOf(subscription);
      const next = encodeCursor(group.entry, polled.cursor);
      return { ...polled, cursor: next, memberId: cursor.member.id, heartbeatIntervalMs, rejoined };
    } catch (error) {
      // No client will get this new member's cursor, so its partitions would be stuck until its session timed out.
      if (!resumed) await group.remove([cursor.member.id]).catch(() => undefined);
      throw error;
    }
  }

  private async join(
    group: Group,
    joining: Omit<Cursor["member"], "id">,
    client: Member["client"],
    request: Arrival,
  ): Promise<Cursor> {
    const member = { id: this.services.context.runtime.newId(), ...joining };
    const { kind } = await group.appendIfCurrent(
      { kind: "join", member: { ...member, ...(client && { client }) } },
      request,
    );
    if (kind === "refused") throw isKafkasGroup(group);
    if (kind === "fenced") {
      const detail =
        "Another consumer has joined with this one's instanceId, and replaced it. Stop this one, or give each its own.";
      throw new BucketlogError("member_fenced", detail, { fields: { lost: [] } });
    }
    return { member, serial: 0, firstPartitionIndex: 0, assignment: [], lineage: [] };
  }

  /** An explicit offset counts as a seek, so it can move the committed one back, unless a later cursor committed. */
  private async checkOffsets(group: Group, { assignment, serial }: Cursor, offsets: readonly OffsetCommit[]) {
    const byKey = new Map(assignment.map((assigned) => [keyOf(assigned), assigned]));
    const foreign = offsets
      .filter((one) => !byKey.has(keyOf(one)))
      .map(({ topic, partition }) => ({ topic, partition }));
    if (foreign.length > 0) throw fenced(group, foreign);
    return mapLimited(offsets, PARALLEL_LANES, async (one) => {
      const { epoch, offset: delivered } = required(byKey.get(keyOf(one)), "an assigned partition");
      const range = one.offset > delivered ? await this.services.fetcher.offsets(one.topic, one.partition) : undefined;
      if (range && one.offset > range.latest) throw outOfRange(one, range);
      return { ...one, epoch, soughtAt: serial };
    });
  }
}

type Subscription = Pick<Cursor["member"], "topics" | "sessionTimeoutMs">;

function isKafkasGroup({ entry, state }: Group): BucketlogError {
  const detail = state.share
    ? `Group ${quote(entry.name)} is a Kafka share group. Over HTTP, receive from its queue.`
    : `Group ${quote(entry.name)} has Kafka clients as members, and cannot have HTTP ones at the same time. Stop them first: the offsets carry over.`;
  return new BucketlogError("group_active", detail);
}

function decodeAndAuthorise(group: Group, text: string, grants: Grants): Cursor {
  const cursor = decodeCursor(group.entry, text);
  for (const topic of new Set([...cursor.member.topics, ...cursor.assignment.map((assigned) => assigned.topic)]))
    grants.require(...NEEDS.readTopic, topic);
  return cursor;
}

/** Updates the member's subscription if it has changed. Returns false if the member has gone. */
async function resume(group: Group, memberId: string, subscription: Subscription, request: Arrival): Promise<boolean> {
  const member = group.state.members.get(memberId);
  if (!member) return false;
  if (isDeepStrictEqual(subscription, { topics: member.topics, sessionTimeoutMs: member.sessionTimeoutMs }))
    return true;
  // A shorter timeout runs from now.
  await group.heartbeats.record({ ...member, ...subscription });
  return (await group.appendIfCurrent({ kind: "subscribe", memberId, ...subscription }, request)).kind === "done";
}

/** Commits only the partitions that the member still owns. Losing some does not fail a poll, whose answer shows it. */
async function commitOwned(group: Group, cursor: Cursor, request: Arrival): Promise<void> {
  const stillOwned = (): AssignedPartition[] =>
    cursor.assignment.filter((assigned) => ownedSlot(group.state, cursor.member.id, assigned));
  const owned = stillOwned();
  await commitAsMember(group, cursor, owned, request).catch((error: unknown) => {
    if (!hasCode(error, "member_fenced")) throw error;
    // A partition that was lost just before the commit landed has kept the others from being committed.
    return stillOwned().length < owned.length ? commitOwned(group, cursor, request) : undefined;
  });
}
