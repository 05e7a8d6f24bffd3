import { NEEDS } from "../../auth/required-permissions.ts";
import { quote } from "../../base/text.ts";
import { ASSIGNORS } from "../../groups/kip848/commands.ts";
import { EPOCH } from "../../groups/kip848/coordinator.ts";
import { KAFKA_GROUPS_LEVEL } from "../../storage/cluster-format.ts";
import {
  array,
  int32,
  int8,
  list,
  maybeString,
  nullable,
  operations,
  type Read,
  since,
  string,
} from "../codec/types.ts";
import { type Call, clientOf, defineApi } from "../define-api.ts";
import { KafkaError } from "../errors.ts";
import {
  describedGroup,
  describeEach,
  describeRequest,
  heartbeatResponse,
  namedAssignment,
  requireThat,
  topicPartitions,
} from "../group-assignments.ts";
import { asNewMember } from "../group-errors.ts";

const MEMBER_TYPE = { classic: 0, consumer: 1 };

/** A field that is null, or a timeout of -1, has not changed since the member's last heartbeat. */
const heartbeatRequest = {
  group: string,
  memberId: string,
  epoch: int32,
  instanceId: maybeString,
  rackId: maybeString,
  rebalanceTimeoutMs: int32,
  names: nullable(array(string)),
  pattern: since(1, maybeString),
  assignor: maybeString,
  owned: nullable(topicPartitions),
};

export const consumerGroupHeartbeat = defineApi(
  {
    key: 68,
    name: "ConsumerGroupHeartbeat",
    versions: [0, 1],
    flexibleFrom: 0,
    level: KAFKA_GROUPS_LEVEL,
    request: heartbeatRequest,
    response: heartbeatResponse,
  },
  (request, call) =>
    asNewMember(call, request.group, async () => {
      const { group, epoch, instanceId, rebalanceTimeoutMs } = request;
      call.grants.require(...NEEDS.joinGroup, group);
      check(request, call);
      const assignor = ASSIGNORS.find((name) => name === request.assignor);
      if (request.assignor !== null && !assignor) {
        const detail = `There is no assignor ${quote(request.assignor)}. Use ${ASSIGNORS.join(" or ")}.`;
        throw new KafkaError("UNSUPPORTED_ASSIGNOR", detail);
      }
      const profile = {
        ...clientOf(call),
        rackId: request.rackId ?? undefined,
        rebalanceTimeoutMs: rebalanceTimeoutMs < 0 ? undefined : rebalanceTimeoutMs,
        names: request.names ?? undefined,
        pattern: request.pattern ?? undefined,
        assignor,
      };
      // In version 0, a client that joins may leave it to the server to make up its id.
      const memberId = request.memberId || call.bucketlog.context.runtime.newId();
      const heartbeat = { memberId, instanceId, epoch, profile, owned: request.owned ?? undefined };
      const { assignment, ...answer } = await call.groups.kip848.heartbeat(group, heartbeat, call);
      return { assignment: assignment && { topics: assignment }, ...answer };
    }),
);

function check(request: Read<typeof heartbeatRequest>, { version }: Call): void {
  const { group, memberId, epoch, instanceId, rackId, rebalanceTimeoutMs, names, pattern, owned } = request;
  const hasId = memberId !== "" || (version === 0 && epoch === EPOCH.join);
  requireThat(group !== "" && hasId, "A heartbeat needs a group id and a member id.");
  requireThat(instanceId !== "" && rackId !== "", "An instance id or a rack must not be empty.");
  requireThat(epoch >= EPOCH.away, "The member epoch is not valid.");
  requireThat(epoch !== EPOCH.away || instanceId !== null, "Only a static member can leave for a while.");
  if (epoch !== EPOCH.join) return;
  requireThat(rebalanceTimeoutMs !== -1, "A member that joins must give its rebalance timeout.");
  requireThat(owned?.length === 0, "A member that joins must give an empty list of partitions.");
  requireThat((names ?? pattern) !== null, "A member that joins must give its topics or a pattern.");
}

export const consumerGroupDescribe = defineApi(
  {
    key: 69,
    name: "ConsumerGroupDescribe",
    versions: [0, 1],
    flexibleFrom: 0,
    request: describeRequest,
    response: {
      throttleMs: int32,
      groups: list({
        ...describedGroup,
        members: list({
          memberId: string,
          instanceId: maybeString,
          rackId: maybeString,
          epoch: int32,
          clientId: string,
          clientHost: string,
          names: array(string),
          pattern: maybeString,
          assignment: namedAssignment,
          target: namedAssignment,
          type: since(1, int8),
        }),
        operations,
      }),
    },
  },
  async (request, call) => ({
    groups: await describeEach(call, request, "consumer", async (name) => {
      const found = await call.groups.kip848.describe(name, call);
      const members = found?.members.map(({ assignment, target, isClassic, pattern = "", ...member }) => ({
        ...member,
        pattern,
        assignment: { topics: assignment },
        target: { topics: target },
        type: isClassic ? MEMBER_TYPE.classic : MEMBER_TYPE.consumer,
      }));
      return found && { ...found, members };
    }),
  }),
);
