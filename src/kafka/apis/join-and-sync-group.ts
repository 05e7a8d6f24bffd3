import { NEEDS } from "../../auth/required-permissions.ts";
import { CLASSIC_SESSION_TIMEOUT_MS } from "../../groups/classic/commands.ts";
import { bool, bytes, int16, int32, int32OrNone, list, maybeString, since, string } from "../codec/types.ts";
import { clientOf, defineApi } from "../define-api.ts";
import { KafkaError } from "../errors.ts";
import { asMember } from "../group-errors.ts";

/** A new member gets its id in the first response, without MEMBER_ID_REQUIRED. */
export const joinGroup = defineApi(
  {
    key: 11,
    name: "JoinGroup",
    versions: [0, 9],
    flexibleFrom: 6,
    request: {
      group: string,
      sessionTimeoutMs: int32,
      rebalanceTimeoutMs: since(1, int32OrNone),
      memberId: string,
      instanceId: since(5, maybeString),
      protocolType: string,
      protocols: list({ name: string, metadata: bytes }),
      reason: since(8, maybeString),
    },
    response: {
      throttleMs: since(2, int32),
      errorCode: int16,
      generation: int32OrNone,
      protocolType: since(7, maybeString),
      protocol: maybeString,
      leaderId: string,
      skipAssignment: since(9, bool),
      memberId: string,
      members: list({ id: string, instanceId: since(5, maybeString), metadata: bytes }),
    },
  },
  async ({ group, memberId, instanceId, sessionTimeoutMs, rebalanceTimeoutMs, protocolType, protocols }, call) => {
    const join = async () => {
      call.grants.require(...NEEDS.joinGroup, group);
      if (sessionTimeoutMs < CLASSIC_SESSION_TIMEOUT_MS.min || sessionTimeoutMs > CLASSIC_SESSION_TIMEOUT_MS.max)
        throw new KafkaError("INVALID_SESSION_TIMEOUT");
      if (protocolType === "" || protocols.length === 0) throw new KafkaError("INCONSISTENT_GROUP_PROTOCOL");
      const member = {
        id: memberId,
        instanceId: instanceId ?? undefined,
        ...clientOf(call),
        sessionTimeoutMs,
        rebalanceTimeoutMs: rebalanceTimeoutMs < 0 ? sessionTimeoutMs : rebalanceTimeoutMs,
        protocols: protocols.map(({ name, metadata }): [string, string] => [name, metadata.toString("base64")]),
      };
      const joined = await call.bucketlog.coordinator.join(group, protocolType, member, call.signal, call);
      // A restarted leader must not assign again. Before version 9, the only way is to say that it is not the leader.
      const mustNotLead = joined.skipAssignment && call.version < 9;
      return { ...joined, protocolType, ...(mustNotLead && { leaderId: `${joined.leaderId}-before`, members: [] }) };
    };
    return {
      memberId,
      protocol: call.version < 7 ? "" : null,
      ...(await asMember(call, group, join)),
    };
  },
);

export const syncGroup = defineApi(
  {
    key: 14,
    name: "SyncGroup",
    versions: [0, 5],
    flexibleFrom: 4,
    request: {
      group: string,
      generation: int32,
      memberId: string,
      instanceId: since(3, maybeString),
      protocolType: since(5, maybeString),
      protocol: since(5, maybeString),
      assignments: list({ memberId: string, assignment: bytes }),
    },
    response: {
      throttleMs: since(1, int32),
      errorCode: int16,
      protocolType: since(5, maybeString),
      protocol: since(5, maybeString),
      assignment: bytes,
    },
  },
  (request, call) =>
    asMember(call, request.group, () => call.bucketlog.coordinator.sync(request.group, request, call.signal, call)),
);
