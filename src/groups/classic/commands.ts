// Kafka's classic group protocol, in which a member assigns the partitions. These shapes are stored: see docs/format.md.
import { HOUR_MS, SECOND_MS } from "../../base/sizes.ts";
import type { Arrival, Basis } from "../../journal/late-requests.ts";
import type { TopicOffsets } from "../packed-offsets.ts";

/** What a member may ask for. */
export const CLASSIC_SESSION_TIMEOUT_MS = { min: SECOND_MS, max: HOUR_MS };

/** Bytes are in base64, and mean nothing to `apply`. */
export interface ClassicMember {
  id: string;
  /** For static membership. */
  instanceId?: string;
  clientId: string;
  clientHost: string;
  sessionTimeoutMs: number;
  rebalanceTimeoutMs: number;
  /** In the member's order of preference. */
  protocols: [name: string, metadata: string][];
  joinedAtMs: number;
  /** Whether the member has joined the generation that is being prepared. */
  isReady: boolean;
  assignment: string;
  /** The request of the member's last join, if that was written at level 2. */
  setBy?: Arrival;
  /** Level 7. Its last epoch in a KIP-848 group that has been converted back. It stands for the generation until it joins. */
  formerEpoch?: number;
}

export interface ClassicState {
  generation: number;
  /** Members join, then the leader assigns, and then it is stable. An empty group is stable. */
  phase: "joining" | "assigning" | "stable";
  phaseSinceMs: number;
  protocolType: string;
  protocol: string;
  leaderId: string;
  /** In the order that they first joined. */
  members: ClassicMember[];
  /** Level 7. The first rebalance of an empty group waits this long for more members. */
  delayUntilMs?: number;
}

export type Joining = Omit<ClassicMember, "joinedAtMs" | "isReady" | "assignment" | "setBy" | "formerEpoch">;

/** Who a request says that it is from. */
export interface Claim {
  memberId: string;
  instanceId: string | null;
  generation: number;
}

export type Identity = Omit<Claim, "generation">;

export type ClassicCommand =
  /** `initialDelayMs` needs level 7. */
  | {
      kind: "classic-join";
      member: Joining;
      protocolType: string;
      isNew: boolean;
      initialDelayMs?: number;
      basis?: Basis;
    }
  /** The leader's assignments. */
  | { kind: "classic-assign"; claim: Claim; assignments: [memberId: string, assignment: string][] }
  /** The phase has outlasted the rebalance timeout or the initial delay. The members that it was waiting for are removed. */
  | { kind: "classic-timeout"; generation: number; phase: ClassicState["phase"] }
  | { kind: "classic-commit"; claim: Claim; topics: TopicOffsets[]; basis?: Basis };

export type RefusalReason =
  | "unknown_member"
  | "illegal_generation"
  | "rebalancing"
  | "inconsistent_protocol"
  | "fenced_instance"
  /** The group has HTTP members and the request is from a Kafka client, or the other way round. */
  | "mixed"
  /** A heartbeat's epoch, and a commit's. Only the first makes a client join again. */
  | "fenced_epoch"
  | "stale_epoch"
  | "unreleased_instance"
  | "not_convertible"
  | "share_group"
  | "not_share_group";

export function emptyClassic(): ClassicState {
  return { generation: 0, phase: "stable", phaseSinceMs: 0, protocolType: "", protocol: "", leaderId: "", members: [] };
}
