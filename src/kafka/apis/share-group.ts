import { NEEDS } from "../../auth/required-permissions.ts";
import { upTo } from "../../base/collections.ts";
import { EPOCH } from "../../groups/kip848/coordinator.ts";
import type { SharedTopic } from "../../groups/share/commands.ts";
import { KAFKA_GROUPS_LEVEL } from "../../storage/cluster-format.ts";
import { array, int32, list, maybeString, nullable, operations, string } from "../codec/types.ts";
import { clientOf, defineApi } from "../define-api.ts";
import {
  describedGroup,
  describeEach,
  describeRequest,
  heartbeatResponse,
  namedAssignment,
  requireThat,
} from "../group-assignments.ts";
import { asNewMember } from "../group-errors.ts";

function wholeTopics(assigned: readonly SharedTopic[]) {
  return {
    topics: assigned.map(({ id, name, partitionCount }) => ({ topicId: id, name, partitions: upTo(partitionCount) })),
  };
}

export const shareGroupHeartbeat = defineApi(
  {
    key: 76,
    name: "ShareGroupHeartbeat",
    versions: [1, 1],
    flexibleFrom: 0,
    level: KAFKA_GROUPS_LEVEL,
    request: { group: string, memberId: string, epoch: int32, rackId: maybeString, names: nullable(array(string)) },
    response: heartbeatResponse,
  },
  ({ group, memberId, epoch, rackId, names }, call) =>
    asNewMember(call, group, async () => {
      call.grants.require(...NEEDS.joinGroup, group);
      requireThat(group !== "" && memberId !== "", "A heartbeat needs a group id and a member id.");
      requireThat(rackId !== "", "A rack must not be empty.");
      requireThat(epoch >= EPOCH.leave, "The member epoch is not valid.");
      requireThat(epoch !== EPOCH.join || Boolean(names?.length), "A member that joins must give its topics.");
      const heartbeat = { memberId, epoch, rackId: rackId ?? undefined, names: names ?? undefined, ...clientOf(call) };
      const { assigned, ...answer } = await call.groups.share.heartbeat(group, heartbeat, call);
      return { memberId, assignment: assigned && wholeTopics(assigned), ...answer };
    }),
);

export const shareGroupDescribe = defineApi(
  {
    key: 77,
    name: "ShareGroupDescribe",
    versions: [1, 1],
    flexibleFrom: 0,
    request: describeRequest,
    response: {
      throttleMs: int32,
      groups: list({
        ...describedGroup,
        members: list({
          memberId: string,
          rackId: maybeString,
          epoch: int32,
          clientId: string,
          clientHost: string,
          names: array(string),
          assignment: namedAssignment,
        }),
        operations,
      }),
    },
  },
  async (request, call) => ({
    groups: await describeEach(call, request, "share", async (name) => {
      const found = await call.groups.share.describe(name, call);
      if (!found) return undefined;
      const members = found.members.map((member) => ({ ...member, assignment: wholeTopics(member.assigned) }));
      return { epoch: found.epoch, state: members.length > 0 ? "Stable" : "Empty", assignor: "simple", members };
    }),
  }),
);
