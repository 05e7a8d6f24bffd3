import { createHmac, timingSafeEqual } from "node:crypto";
import { groupBy } from "../base/collections.ts";
import { invalid } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { GroupEntry } from "./group.ts";
import type { Member, TopicPartition } from "./state.ts";

const VERSION = "1";
const SIGNATURE_BYTES = 16;

/** A partition that a member owns, and how far it has been given its records. */
export interface Holding extends TopicPartition {
  epoch: number;
  offset: number;
  /** The serial of the poll that last moved the offset on request, or 0. */
  soughtAt: number;
  /** Set once the member has been told that its next poll gives the partition up. */
  revoking: boolean;
}

/** All that is known of a consumer between its requests. It holds this itself, so that any process can serve it. */
export interface Cursor {
  member: Omit<Member, "joinedAtMs" | "setBy">;
  /** Rises with each poll. */
  serial: number;
  /** The index of the holding that the next poll reads first. */
  turn: number;
  holdings: Holding[];
}

type PackedHolding = [partition: number, epoch: number, offset: number, soughtAt: number, revoking: number];
type PackedCursor = [
  id: string,
  instanceId: string | null,
  topics: string[],
  sessionTimeoutMs: number,
  serial: number,
  turn: number,
  holdings: [topic: string, holdings: PackedHolding[]][],
];

export function sealCursor(group: GroupEntry, { member, serial, turn, holdings }: Cursor): string {
  const pack = (one: Holding): PackedHolding => [
    one.partition,
    one.epoch,
    one.offset,
    one.soughtAt,
    Number(one.revoking),
  ];
  const packed: PackedCursor = [
    member.id,
    member.instanceId ?? null,
    member.topics,
    member.sessionTimeoutMs,
    serial,
    turn,
    Array.from(
      groupBy(holdings, ({ topic }) => topic),
      ([topic, own]) => [topic, own.map(pack)],
    ),
  ];
  return signed(group, `${VERSION}.${Buffer.from(JSON.stringify(packed)).toString("base64url")}`);
}

/** Nothing is parsed until the signature has shown that this group wrote it. */
export function openCursor(group: GroupEntry, text: string): Cursor {
  const body = text.slice(0, Math.max(0, text.lastIndexOf(".")));
  const [given, expected] = [Buffer.from(text), Buffer.from(signed(group, body))];
  if (given.length !== expected.length || !timingSafeEqual(given, expected) || !body.startsWith(`${VERSION}.`)) {
    throw invalid(
      "cursor",
      `group ${quote(group.name)} did not give it, or it has been altered. Poll without one to join.`,
    );
  }
  const json = Buffer.from(body.slice(VERSION.length + 1), "base64url").toString();
  const [id, instanceId, topics, sessionTimeoutMs, serial, turn, byTopic] = JSON.parse(json) as PackedCursor;
  const holdings = byTopic.flatMap(([topic, own]) =>
    own.map(([partition, epoch, offset, soughtAt, revoking]) => ({
      topic,
      partition,
      epoch,
      offset,
      soughtAt,
      revoking: revoking === 1,
    })),
  );
  return { member: { id, instanceId: instanceId ?? undefined, topics, sessionTimeoutMs }, serial, turn, holdings };
}

function signed({ secret }: GroupEntry, body: string): string {
  return `${body}.${createHmac("sha256", secret).update(body).digest().toString("base64url", 0, SIGNATURE_BYTES)}`;
}
