import { groupBy } from "../../base/collections.ts";
import { NO_BYTES } from "../../base/envelope.ts";
import { kip848StateOf } from "../kip848/describe.ts";
import { assignorOf } from "../kip848/members.ts";
import type { GroupState } from "../state.ts";
import type { ClassicMember } from "./commands.ts";
import {
  assignmentOf,
  CONSUMER_PROTOCOL_TYPE,
  encodeAssignment,
  encodeSubscription,
  subscriptionOf,
} from "./consumer-protocol.ts";

const STATE_NAMES = { joining: "PreparingRebalance", assigning: "CompletingRebalance", stable: "Stable" };

/** A group in Kafka's terms. */
export interface ClassicDescription {
  /** Left out for `classic`, which a group of HTTP members is shown as too. */
  type?: "consumer" | "share";
  state: string;
  protocolType: string;
  protocol: string;
  members: {
    id: string;
    instanceId?: string;
    clientId: string;
    clientHost: string;
    metadata: Buffer;
    assignment: Buffer;
  }[];
}

export function metadataOf({ protocols }: ClassicMember, protocol: string): Buffer {
  return Buffer.from(protocols.find(([name]) => name === protocol)?.[1] ?? "", "base64");
}

/** With `isVisible`, consumers' bytes are encoded afresh, since an assignor's user data can name topics too. */
export function describeClassic(state: GroupState, isVisible?: (topic: string) => boolean): ClassicDescription {
  if (state.share) {
    const shown = state.share.members.length > 0 ? STATE_NAMES.stable : "Empty";
    return { type: "share", state: shown, protocolType: "share", protocol: "", members: [] };
  }
  if (state.wasKip848 ?? state.members.size > 0) return describeAssignedByServer(state, isVisible);
  const { classic } = state;
  const { phase, protocolType, protocol, members } = classic;
  const bytesOf = (member: ClassicMember): Record<"metadata" | "assignment", Buffer> =>
    isVisible && protocolType === CONSUMER_PROTOCOL_TYPE
      ? {
          metadata: encodeSubscription(subscriptionOf(classic, member).filter(isVisible)),
          assignment: encodeAssignment(assignmentOf(classic, member).filter(({ topic }) => isVisible(topic))),
        }
      : { metadata: metadataOf(member, protocol), assignment: Buffer.from(member.assignment, "base64") };
  const isStable = phase === "stable";
  return {
    state: members.length === 0 ? "Empty" : STATE_NAMES[phase],
    protocolType,
    protocol: isStable ? protocol : "",
    members: members.map((member) => {
      const { id, instanceId, clientId, clientHost } = member;
      const { metadata, assignment } = bytesOf(member);
      return { id, instanceId, clientId, clientHost, metadata: isStable ? metadata : NO_BYTES, assignment };
    }),
  };
}

function describeAssignedByServer(
  state: GroupState,
  isVisible: (topic: string) => boolean = () => true,
): ClassicDescription {
  const slots = [...state.topics.values()].flatMap(({ name: topic, slots }) =>
    slots.map(({ owner }, partition) => ({ topic, partition, owner })),
  );
  const byOwner = groupBy(slots, ({ owner }) => owner);
  return {
    ...(state.wasKip848
      ? { type: "consumer", state: kip848StateOf(state), protocol: assignorOf(state) }
      : { state: STATE_NAMES.stable, protocol: "bucketlog-http" }),
    protocolType: CONSUMER_PROTOCOL_TYPE,
    members: Array.from(state.members.values(), ({ id, instanceId, topics: subscribed, kafka }) => ({
      id: kafka?.profile.memberId ?? id,
      ...(kafka && { instanceId }),
      clientId: kafka?.profile.clientId ?? "http",
      clientHost: kafka?.profile.clientHost ?? "",
      metadata: encodeSubscription(subscribed.filter(isVisible)),
      assignment: encodeAssignment(byOwner.get(id)?.filter(({ topic }) => isVisible(topic)) ?? []),
    })),
  };
}
