// What each command that could undo a newer one depends on. src/journal/late-requests.ts has the rules that use this.
import { type Arrival, fingerprintOf } from "../journal/late-requests.ts";
import type { GroupCommand } from "./commands.ts";
import { replacedBy } from "./kip848/members.ts";
import { type GroupPartition, type GroupState, type Session, slotOf } from "./state.ts";

/** The commands that may carry a basis. The others name an id, an epoch or a generation, which fences them. */
export type GuardedCommand = Extract<
  GroupCommand,
  {
    kind:
      "reset" | "classic-commit" | "join" | "classic-join" | "subscribe" | "close" | `kip848-${string}` | "share-put";
  }
>;

/** One thing that a command depends on. */
interface Dependency {
  /** Part of the stored format, through the fingerprint. */
  facts: unknown[];
  lastChange?: Arrival;
}

export function fingerprintFor(state: GroupState, command: GuardedCommand): string {
  return fingerprintOf(dependenciesOf(state, command).map(({ facts }) => facts));
}

export function lastChangesFor(state: GroupState, command: GuardedCommand): (Arrival | undefined)[] {
  return dependenciesOf(state, command).map(({ lastChange }) => lastChange);
}

/** After a level 1 command, only the time of its entry is known. */
export function lastChangeOf({ setBy, joinedAtMs }: Session): Arrival {
  return setBy ?? { arrivalMs: joinedAtMs };
}

function dependenciesOf(state: GroupState, command: GuardedCommand): Dependency[] {
  switch (command.kind) {
    case "reset":
      return [{ facts: [state.classic.generation] }, ...namedOffsets(state, command).map(({ slot }) => onSlot(slot))];
    case "classic-commit":
      return namedOffsets(state, command).map(({ slot, offset }) => {
        // An entry's time is later than the arrival of the commits that were pipelined behind it, so without `setBy`
        // only a commit that moves the offset back is checked for being late.
        const isSuspect = slot?.setBy !== undefined || offset < (slot?.committed?.offset ?? 0);
        return isSuspect ? onSlot(slot) : { facts: onSlot(slot).facts };
      });
    case "join": {
      const shares = (other: typeof command.member, field: "instanceId" | "follows"): boolean =>
        other[field] !== undefined && other[field] === command.member[field];
      const replaced = [...state.members.values()].filter(
        (other) => shares(other, "instanceId") || shares(other, "follows"),
      );
      return onJoin(state, command.member, replaced);
    }
    case "classic-join": {
      const { id, instanceId = null } = command.member;
      const replaced = state.classic.members.filter((one) => one.id === id || one.instanceId === instanceId);
      return onJoin(state, command.member, replaced);
    }
    case "subscribe": {
      const member = state.members.get(command.memberId);
      return member ? [onMember(member), { facts: [member.topics, member.sessionTimeoutMs] }] : [];
    }
    case "kip848-join": {
      const { instanceId } = command;
      const classic = state.classic.members.filter((one) => instanceId !== undefined && one.instanceId === instanceId);
      return onJoin(state, command, [...replacedBy(state, command.profile.memberId, instanceId), ...classic]);
    }
    case "kip848-update":
    case "kip848-away": {
      const member = state.members.get(command.id);
      return member ? [onMember(member), { facts: [member.kafka?.epoch] }] : [];
    }
    case "share-put":
      return (state.share?.members ?? []).filter(({ memberId }) => memberId === command.member.memberId).map(onMember);
    case "close":
      return [
        { facts: state.dispatch ? [state.epoch, state.dispatch.status?.subscriptionId] : [state.epoch] },
        ...[...state.topics.values()].flatMap(({ slots }) => slots.map(onSlot)),
      ];
  }
}

function namedOffsets(
  state: GroupState,
  { topics }: Extract<GuardedCommand, { kind: "reset" | "classic-commit" }>,
): { slot: GroupPartition | undefined; offset: number }[] {
  return topics.flatMap(({ name, offsets }) =>
    offsets.map(([partition, offset]) => ({ slot: slotOf(state, { topic: name, partition }), offset })),
  );
}

function onSlot(slot: GroupPartition | undefined): Dependency {
  const [{ committed } = {}, setBy] = [slot?.beforeDispatch ?? slot, slot?.setBy];
  return {
    facts: [committed?.offset, committed?.timeMs, setBy?.arrivalMs, setBy?.connectionId],
    lastChange: setBy ?? (committed && { arrivalMs: committed.timeMs }),
  };
}

/** An instance id that is free now may have been used and freed again since the join was sent. */
function onJoin(state: GroupState, { instanceId }: { instanceId?: string }, replaced: Session[]): Dependency[] {
  const { departedArrivalMs } = state;
  if (replaced.length > 0 || instanceId === undefined) return replaced.map(onMember);
  return [{ facts: [departedArrivalMs], lastChange: { arrivalMs: departedArrivalMs ?? 0 } }];
}

function onMember(member: Session): Dependency {
  return { facts: [member.id, member.setBy?.arrivalMs], lastChange: lastChangeOf(member) };
}
