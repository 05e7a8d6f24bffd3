// Offsets that are committed in a transaction. They are pending from here until the group is given its end.

import { BucketlogError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { JournalClosed } from "../journal/directory.ts";
import { type TransactionClaim, TransactionRefused } from "../journal/participant.ts";
import { refusalOfCursor } from "./apply-transactions.ts";
import type { CursorToCommit, GroupOutcome } from "./commands.ts";
import { fenced } from "./commit.ts";
import type { AssignedPartition, Cursor } from "./cursor.ts";
import type { Group } from "./group.ts";
import { type GroupState, positionOf, slotOf } from "./state.ts";

/** How many polls may be made after one, before the transaction that commits it lands. */
const POLLS_AHEAD = 3;

/**
 * Two runs of polls from one cursor can reach the same offsets, so offsets alone cannot show which was committed. A
 * cursor may be committed only if the last one that was committed led to it. So each names that one, and the latest few.
 */
export function lineageAfter({ state, services }: Group, { member, lineage }: Cursor): number[] {
  const id = 1 + Math.floor(services.context.runtime.random() * 2 ** 32);
  const committed = state.members.get(member.id)?.committedCursor;
  const index = lineage.findIndex((earlier) => earlier === committed);
  return [id, ...lineage.filter((_, at) => at === index || (at < POLLS_AHEAD && (index === -1 || at < index)))];
}

/**
 * A cursor may be committed from where its poll began, or from where the group then stood, which covers earlier polls
 * too. But if the group had already passed a record that the poll gave, and not by a seek, that record would be used twice.
 */
export function positionsToCommitFrom(
  state: GroupState,
  assigned: AssignedPartition,
  firstOffset: number,
  firstRecord: { offset: number } | undefined,
): number[] | undefined {
  const slot = slotOf(state, assigned);
  const position = positionOf(slot) ?? firstOffset;
  const hasNewSeek = slot !== undefined && assigned.soughtAt > slot.serial - (slot.sequence ?? 0);
  const isUsable = hasNewSeek || position <= (firstRecord ?? assigned).offset;
  if (isUsable && position !== firstOffset) return [firstOffset, position];
  return firstOffset === assigned.offset ? undefined : [firstOffset];
}

/** An HTTP member's part in one transaction. */
export class CursorCommit {
  private readonly named: CursorToCommit;

  constructor(
    readonly group: Group,
    { member, serial, assignment, lineage }: Cursor,
  ) {
    this.named = {
      memberId: member.id,
      serial,
      offsets: assignment.map(({ topic, partition, epoch, offset, soughtAt, from = [offset] }) => {
        return [topic, partition, epoch, offset, soughtAt, from];
      }),
      lineage,
    };
  }

  /** Throws if the group shows already that `pend` would. It reads the group only to confirm a refusal. */
  async check(): Promise<void> {
    const refusal = (): GroupOutcome | undefined => refusalOfCursor(this.group.state, this.named);
    if (refusal()) await this.group.journal.catchUp();
    if (this.group.state.closed) throw new JournalClosed();
    this.refuse(refusal());
  }

  /** It also counts as a heartbeat. */
  async pend(transaction: TransactionClaim): Promise<void> {
    const { group, named } = this;
    const member = group.state.members.get(named.memberId);
    const command = { kind: "pend", transaction, ...named } as const;
    const heartbeat = member && group.heartbeats.record(member).catch(() => undefined);
    const [outcome] = await Promise.all([group.append(command), heartbeat]);
    this.refuse(outcome);
  }

  private refuse(outcome: GroupOutcome | undefined): void {
    const { group } = this;
    if (outcome?.kind === "fenced")
      throw fenced(group, group.state.members.has(this.named.memberId) ? outcome.lost : []);
    if (outcome?.kind === "transaction_refused") throw new TransactionRefused(outcome.reason);
    if (outcome?.kind === "pending") {
      const detail = `commit.cursor: another transaction is committing these partitions of group ${quote(group.entry.name)}. Wait for its answer.`;
      throw new BucketlogError("offset_conflict", detail);
    }
    if (outcome?.kind !== "moved") return;
    const cause = outcome.at
      ? `the group's offset for partition ${outcome.at.partition} of ${quote(outcome.at.topic)} is not where this cursor began`
      : "a transaction has committed this cursor, or one that did not lead to it";
    const detail = `commit.cursor: ${cause}, so its records may have been used already. Leave the group, and poll again without a cursor.`;
    throw new BucketlogError("offset_conflict", detail, { fields: { ...outcome.at } });
  }
}
