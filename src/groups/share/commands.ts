// A share group's members. Its messages are in queues: see src/share/about.ts. These shapes are stored, at level 7.
import type { Arrival, Basis } from "../../journal/late-requests.ts";

export interface SharedTopic {
  name: string;
  id: string;
  partitionCount: number;
}

export interface ShareSubscriber {
  /** New for each join. */
  id: string;
  /** The id by which the client knows itself. */
  memberId: string;
  clientId: string;
  clientHost: string;
  rackId?: string;
  sessionTimeoutMs: number;
  /** The topics that it named, whether or not they exist. */
  names: string[];
  /** It is assigned every partition of these. */
  assigned: SharedTopic[];
}

export interface ShareMember extends ShareSubscriber {
  epoch: number;
  /** The epoch in the request that last changed the member. Those after it may never have reached the client. */
  acknowledgedEpoch: number;
  joinedAtMs: number;
  setBy?: Arrival;
}

export interface ShareState {
  members: ShareMember[];
  /** The topics for which the group may have a queue. */
  topics: string[];
}

export type ShareCommand =
  /** A join has no `acknowledgedEpoch`, and replaces any member that has the same client's id. */
  | { kind: "share-put"; member: ShareSubscriber; acknowledgedEpoch?: number; basis?: Basis }
  /** Makes the group a share group if it is not one yet, and adds to its topics. */
  | { kind: "share-add"; topics: string[] }
  /** The topic's queue has been deleted. It has no effect while there are members, who would create it again. */
  | { kind: "share-drop"; topic: string };
