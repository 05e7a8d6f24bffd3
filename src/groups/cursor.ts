import { createHmac, timingSafeEqual } from "node:crypto";
import { groupBy } from "../base/collections.ts";
import { invalid } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { GroupEntry } from "./group.ts";
import type { Member, TopicPartition } from "./state.ts";

const VERSION = "1";
const SIGNATURE_BYTES = 16;

/** A partition that a member owns, with the offset of the next record to deliver. */
export interface AssignedPartition extends TopicPartition {
  epoch: number;
  offset: number;
  /** The serial of the last poll that had a seek for the partition, or 0. */
  soughtAt: number;
  /** Set once the member has been told that its next poll gives the partition up. */
  revoking: boolean;
  /** The group's positions from which a transaction may commit this cursor. Absent if that is only `offset`. */
  from?: number[];
}

/** A consumer's state between requests. The client keeps it, so that any process can serve the next request. */
export interface Cursor {
  member: Omit<Member, "joinedAtMs" | "setBy" | "committedCursor">;
  /** Rises with each poll. */
  serial: number;
  /** The index in `assignment` of the partition that the next poll reads first. */
  firstPartitionIndex: number;
  assignment: AssignedPartition[];
  /** This cursor's id, and then those of some cursors that led to it. It is empty in one from an earlier release. */
  lineage: number[];
}

type PackedPartition = [
  partition: number,
  epoch: number,
  offset: number,
  soughtAt: number,
  revoking: number,
  ...behindBy: number[],
];
type PackedCursor = [
  id: string,
  instanceId: string | null,
  topics: string[],
  sessionTimeoutMs: number,
  serial: number,
  firstPartitionIndex: number,
  assignment: [topic: string, partitions: PackedPartition[]][],
  lineage?: number[],
];

export function encodeCursor(group: GroupEntry, cursor: Cursor): string {
  const { member, serial, firstPartitionIndex, assignment, lineage } = cursor;
  const byTopic = groupBy(assignment, ({ topic }) => topic);
  const packed: PackedCursor = [
    member.id,
    member.instanceId ?? null,
    member.topics,
    member.sessionTimeoutMs,
    serial,
    firstPartitionIndex,
    Array.from(byTopic, ([topic, own]) => [topic, own.map(pack)]),
    lineage,
  ];
  return signed(group, `${VERSION}.${Buffer.from(JSON.stringify(packed)).toString("base64url")}`);
}

/** Parses nothing until the signature has shown that this group issued the cursor. */
export function decodeCursor(group: GroupEntry, text: string): Cursor {
  const body = text.slice(0, Math.max(0, text.lastIndexOf(".")));
  const [given, expected] = [Buffer.from(text), Buffer.from(signed(group, body))];
  if (given.length !== expected.length || !timingSafeEqual(given, expected) || !body.startsWith(`${VERSION}.`)) {
    const detail = `group ${quote(group.name)} did not issue it, or it has been altered. Poll without one to join.`;
    throw invalid("cursor", detail);
  }
  const json = Buffer.from(body.slice(VERSION.length + 1), "base64url").toString();
  const packed = JSON.parse(json) as PackedCursor;
  const [id, instanceId, topics, sessionTimeoutMs, serial, firstPartitionIndex, byTopic, lineage = []] = packed;
  const member = { id, instanceId: instanceId ?? undefined, topics, sessionTimeoutMs };
  const assignment = byTopic.flatMap(([topic, own]) => own.map((one) => unpack(topic, one)));
  return { member, serial, firstPartitionIndex, assignment, lineage };
}

function pack({ partition, epoch, offset, soughtAt, revoking, from = [] }: AssignedPartition): PackedPartition {
  return [partition, epoch, offset, soughtAt, Number(revoking), ...from.map((position) => offset - position)];
}

function unpack(
  topic: string,
  [partition, epoch, offset, soughtAt, revoking, ...behindBy]: PackedPartition,
): AssignedPartition {
  const from = behindBy.length > 0 ? behindBy.map((distance) => offset - distance) : undefined;
  return { topic, partition, epoch, offset, soughtAt, revoking: revoking === 1, from };
}

function signed({ secret }: GroupEntry, body: string): string {
  return `${body}.${createHmac("sha256", secret).update(body).digest().toString("base64url", 0, SIGNATURE_BYTES)}`;
}
