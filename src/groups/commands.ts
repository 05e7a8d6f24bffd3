// A group's commands and their outcomes. The commands are stored: docs/format.md describes them.
import type { STORED } from "../base/stored-names.ts";
import type { ClaimCommand } from "../journal/claims.ts";
import type { Basis } from "../journal/late-requests.ts";
import type { EndCommand, TransactionClaim, TransactionRefusal } from "../journal/participant.ts";
import type { Claim, ClassicCommand, RefusalReason } from "./classic/commands.ts";
import type { Kip848Command } from "./kip848/commands.ts";
import type { PackedOffset, TopicOffsets } from "./packed-offsets.ts";
import type { ShareCommand } from "./share/commands.ts";
import type { Member, Retry, TopicPartition } from "./state.ts";

/** `apply` enforces these, so they are part of the stored format. */
export const MAX_MEMBERS = 1000;
export const MAX_GROUP_PARTITIONS = 20_000;
export const MAX_GROUP_METADATA_LENGTH = 4_000_000;
/** Front ends enforce this. */
export const MAX_COMMIT_METADATA_LENGTH = 4096;

export interface RegisterTopicCommand {
  kind: typeof STORED.registerTopic;
  name: string;
  id: string;
  laneCount: number;
  partitionCount: number;
  /** The topic id that the group had for this name before the catalogue was read. No other id may be replaced. */
  replaces: string | null;
  /** Starting offsets. They apply only to partitions that have no position yet. */
  starts: [partition: number, offset: number][];
}

/** `rewind` is the serial of the cursor at which the member last set the offset on purpose, or 0. */
export type CommitOffset = [
  topic: string,
  partition: number,
  epoch: number,
  offset: number,
  rewind: number,
  metadata?: string,
];

export interface CommitCommand {
  kind: "commit";
  memberId: string;
  /** The cursor's serial, which rises with each poll. At level 1 it includes the sequence, as `rewind` does. */
  serial: number;
  /** Level 2. Orders the commits that share a cursor, and is 0 until the member has sent a sequence. */
  sequence?: number;
  offsets: CommitOffset[];
}

export interface ResetCommand {
  kind: "reset";
  topics: TopicOffsets[];
  basis?: Basis;
}

/** Level 4. A dispatcher moves a partition's position from `from` to `to`, which may be the same, and says what to retry. */
export interface AdvanceCommand {
  kind: "advance";
  claimId: string;
  name: string;
  id: string;
  partition: number;
  from: number;
  to: number;
  retry?: Retry;
}

/** `from` has the positions at which none of the cursor's records would have been committed already. */
export type CursorOffset = [
  topic: string,
  partition: number,
  epoch: number,
  offset: number,
  rewind: number,
  from: number[],
];

/** What a transaction says of the cursor that it commits. */
export interface CursorToCommit {
  memberId: string;
  serial: number;
  offsets: CursorOffset[];
  lineage: number[];
}

/** Level 6. These hold offsets that take effect if the transaction commits. */
export type PendCommand =
  | ({ kind: "pend"; transaction: TransactionClaim } & CursorToCommit)
  | { kind: "classic-pend"; transaction: TransactionClaim; claim: Claim; topics: TopicOffsets[] };

export interface OffsetCommit extends TopicPartition {
  /** The offset of the next record to read. */
  offset: number;
  metadata?: string;
}

export function packOffset({ partition, offset, metadata }: OffsetCommit): PackedOffset {
  return metadata === undefined ? [partition, offset] : [partition, offset, metadata];
}

export type Skip = [partition: number, earliest: number, offset: number];

export type GroupCommand =
  | RegisterTopicCommand
  | CommitCommand
  | ClassicCommand
  | Kip848Command
  | ShareCommand
  | ClaimCommand
  | AdvanceCommand
  | PendCommand
  | EndCommand
  /** Sets offsets of topics that no member is using. */
  | ResetCommand
  /** Drops a deleted topic's offsets, unless a member is using it. */
  | { kind: "forget"; name: string; id: string }
  | { kind: "join"; member: Omit<Member, "joinedAtMs" | "setBy">; basis?: Basis }
  | { kind: "subscribe"; memberId: string; topics: string[]; sessionTimeoutMs: number; basis?: Basis }
  /** For members that leave and those that have expired alike. */
  | { kind: "leave"; memberIds: string[] }
  /** Gives up each of these partitions whose target is no longer this member. */
  | { kind: "release"; memberId: string; held: [topic: string, partition: number, epoch: number][] }
  /** Moves each position that is below `earliest`, because retention has passed it, on to `offset`. */
  | { kind: "skip"; name: string; id: string; skips: Skip[] }
  /** Deletes the group, unless it has members. Nothing after this has any effect. */
  | { kind: "close"; basis?: Basis };

export type GroupOutcome =
  | { kind: "done" }
  | { kind: "closed" }
  /** The member has gone, or has lost these partitions. */
  | { kind: "fenced"; lost: TopicPartition[] }
  | { kind: "active" }
  /** An open transaction has offsets that the command would change. */
  | { kind: "pending" }
  /** The group has committed something that did not lead to this cursor. `at` is a partition that shows it. */
  | { kind: "moved"; at?: TopicPartition }
  | { kind: "transaction_refused"; reason: TransactionRefusal }
  | { kind: "refused"; reason: RefusalReason }
  /** A topic has been replaced, or a dispatcher's claim or position has changed, since the command was made. */
  | { kind: "stale" }
  /** The command's basis has changed. */
  | { kind: "late" }
  | { kind: "full"; of: "members" | "partitions" | "metadata" | "topics" };

export const DONE: GroupOutcome = { kind: "done" };

export function refused(reason: RefusalReason): GroupOutcome {
  return { kind: "refused", reason };
}
