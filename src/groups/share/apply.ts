import { arrivalOf } from "../../journal/late-requests.ts";
import { DONE, type GroupOutcome, MAX_MEMBERS, refused } from "../commands.ts";
import { type GroupState, positionOf, sessionsOf } from "../state.ts";
import type { ShareCommand } from "./commands.ts";

/** `apply` enforces this, so it is part of the stored format. */
export const MAX_SHARED_TOPICS = 1000;

/** Whether the group is a share group, or has nothing that would keep it from becoming one. */
export function mayBeShareGroup(state: GroupState): boolean {
  const hasOffsets = [...state.topics.values()].some(({ slots }) =>
    slots.some((slot) => positionOf(slot) !== undefined),
  );
  return state.share !== undefined || (sessionsOf(state).length === 0 && !hasOffsets && !state.dispatch);
}

export function applyShare(state: GroupState, command: ShareCommand, timeMs: number): GroupOutcome {
  if (!mayBeShareGroup(state)) return refused("not_share_group");
  const { members = [], topics = [] } = state.share ?? {};
  if (command.kind === "share-drop") {
    if (state.share && members.length === 0) state.share.topics = topics.filter((name) => name !== command.topic);
    return DONE;
  }
  if (command.kind === "share-add") {
    const all = [...new Set([...topics, ...command.topics])];
    if (all.length > MAX_SHARED_TOPICS) return { kind: "full", of: "topics" };
    state.share = { members, topics: all };
    state.epoch++;
    return DONE;
  }

  const { member, acknowledgedEpoch, basis } = command;
  const known = members.find(({ id }) => id === member.id);
  if (acknowledgedEpoch !== undefined && !known) return refused("unknown_member");
  const others = members.filter(({ memberId }) => memberId !== member.memberId);
  if (others.length >= MAX_MEMBERS) return { kind: "full", of: "members" };
  const epoch = ++state.epoch;
  const history = { joinedAtMs: known?.joinedAtMs ?? timeMs, setBy: basis && arrivalOf(basis) };
  others.push({ ...member, ...history, epoch, acknowledgedEpoch: acknowledgedEpoch ?? epoch });
  state.share = { members: others, topics };
  return DONE;
}

export function removeShareMembers(state: GroupState, ids: readonly string[]): void {
  const { share } = state;
  if (!share?.members.some(({ id }) => ids.includes(id))) return;
  share.members = share.members.filter(({ id }) => !ids.includes(id));
  state.epoch++;
}
