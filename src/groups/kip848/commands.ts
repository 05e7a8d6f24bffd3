// These shapes are stored, at format level 7: see docs/format.md.
import type { Basis } from "../../journal/late-requests.ts";
import type { ClassicMember } from "../classic/commands.ts";

/** The first is the default. */
export const ASSIGNORS = ["uniform", "range"] as const;
export type Assignor = (typeof ASSIGNORS)[number];

/** What a client has said of itself. */
export interface Kip848Profile {
  /** The id by which the client knows itself. */
  memberId: string;
  clientId: string;
  clientHost: string;
  rackId?: string;
  rebalanceTimeoutMs: number;
  /** The topics that it named, whether or not they exist. */
  names: string[];
  pattern?: string;
  assignor?: Assignor;
  /** Present if the member still speaks the classic protocol. */
  protocols?: ClassicMember["protocols"];
}

export interface Kip848Progress {
  epoch: number;
  /** The epoch in the request that last changed the member. Those after it may never have reached the client. */
  acknowledgedEpoch: number;
  /** Since when the member has had partitions to give up. */
  revokingSinceMs?: number;
  /** A static member that has stopped. It keeps its partitions until its session times out. */
  isAway?: true;
}

export interface Kip848Member extends Kip848Progress {
  profile: Kip848Profile;
}

export interface Subscribing {
  /** Those that it is to be assigned partitions of. */
  topics: string[];
  sessionTimeoutMs: number;
  profile: Kip848Profile;
}

export type Partitions = [topic: string, partitions: number[]][];

export type Kip848Command =
  /** Replaces a member that has the same client's id, or the same instance id. */
  | ({ kind: "kip848-join"; id: string; instanceId?: string; basis?: Basis } & Subscribing)
  /** Takes the member's next step. It releases those of `released` that the member was to give up. */
  | {
      kind: "kip848-update";
      id: string;
      acknowledgedEpoch: number;
      released: Partitions;
      changes?: Subscribing;
      basis?: Basis;
    }
  | { kind: "kip848-away"; id: string; basis?: Basis };
