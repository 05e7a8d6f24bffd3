import type { AssignedPartition } from "./cursor.ts";
import { type GroupState, keyOf, pendingKeysOf, positionOf } from "./state.ts";

export interface AssignmentPlan {
  /** The member's assignment from now on, in the group's order of topics and partitions. */
  kept: AssignedPartition[];
  /** The partitions to release now. */
  released: AssignedPartition[];
  /** The partitions in `kept` that the answer must list as `revoking`. */
  toRevoke: AssignedPartition[];
  /** Whether `kept` differs from the assignment that the member knew. */
  isChanged: boolean;
  /** How many partitions have the member as their target, but are still owned by others or have a pending offset. */
  pending: number;
}

/**
 * Compares the cursor's assignment with the group's state. A partition whose target is another member is released at
 * once if every record delivered from it is committed. Otherwise, or with `announce`, the member is told first, and has
 * until its next poll to commit. A pure function.
 */
export function planAssignment(
  state: GroupState,
  memberId: string,
  before: readonly AssignedPartition[],
  announce: boolean,
): AssignmentPlan {
  const known = new Map(before.map((assigned) => [keyOf(assigned), assigned]));
  const awaitingCommit = pendingKeysOf(state);
  const plan: AssignmentPlan = { kept: [], released: [], toRevoke: [], isChanged: false, pending: 0 };
  for (const { name: topic, slots } of state.topics.values()) {
    for (const [partition, slot] of slots.entries()) {
      if (slot.target === memberId && slot.owner !== memberId) plan.pending++;
      if (slot.owner !== memberId) continue;
      const { epoch } = slot;
      const position = positionOf(slot);
      const earlier = known.get(keyOf({ topic, partition }));
      const assigned =
        earlier?.epoch === epoch
          ? earlier
          : { topic, partition, epoch, offset: position ?? 0, soughtAt: 0, revoking: false };

      if (slot.target === memberId) {
        // A partition without a position is left out until a poll resolves one.
        if (position === undefined) continue;
        if (assigned !== earlier && awaitingCommit.has(keyOf(assigned))) {
          plan.pending++;
          continue;
        }
        plan.isChanged ||= assigned !== earlier || assigned.revoking;
        plan.kept.push(assigned);
      } else if (assigned !== earlier || assigned.revoking || (assigned.offset === position && !announce)) {
        plan.released.push(assigned);
      } else {
        plan.kept.push(assigned);
        plan.toRevoke.push(assigned);
      }
    }
  }
  plan.isChanged ||= plan.kept.length !== before.length;
  return plan;
}
