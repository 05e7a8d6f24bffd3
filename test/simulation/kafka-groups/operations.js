import { EVERYTHING } from "../../../src/auth/permissions.ts";
import { Kip848Coordinator } from "../../../src/groups/kip848/coordinator.ts";
import { resetPositions } from "../../../src/queues/positions.ts";
import { ShareGroups } from "../../../src/share/share-groups.ts";
import { asKafkaRequest } from "../classic-operations.js";

/** What KIP-848 members, share groups' members and their operator can ask of any process. */
export const KAFKA_GROUP_OPERATIONS = {
  kip848Heartbeat: asKafkaRequest(({ groupServices, groupSettings }, group, request, requester) =>
    new Kip848Coordinator(groupServices, groupSettings).heartbeat(group, request, requester),
  ),
  shareHeartbeat: asKafkaRequest((bucketlog, group, request, requester) =>
    new ShareGroups(bucketlog).heartbeat(group, request, requester),
  ),
  /** It does not wait for the group to be empty, since HTTP workers can be at work during any reset. */
  async resetQueue({ directories, topics, context }, name, offsets) {
    const request = { grants: EVERYTHING, arrivalMs: context.runtime.nowMs() };
    const reset = async (queue) =>
      resetPositions(queue, (await topics.require(queue.settings.topic)).id, offsets, request);
    await directories.queues.using(name, reset);
    return {};
  },
};
