import { EVERYTHING } from "../../src/auth/permissions.ts";
import { BucketlogError } from "../../src/base/errors.ts";
import { sleep } from "../../src/base/runtime.ts";
import { TimeLimit } from "../../src/base/time-limit.ts";
import { ClassicRefusal } from "../../src/groups/classic/refusal.ts";

/** A connection stays open this long for a join or a sync that is waiting. */
const MAX_WAIT_MS = 3000;

/**
 * Makes an operation of a Kafka client's request. `heldMs` says how long ago the request was sent, so it is
 * dated from before any freeze, as a server dates it. `stallMs` holds it up further before anything is read.
 */
export function asKafkaRequest(send) {
  return async (bucketlog, group, { heldMs, stallMs, connectionId, ...request }) => {
    const { runtime } = bucketlog.context;
    const requester = { grants: EVERYTHING, arrivalMs: runtime.nowMs() - heldMs(), connectionId };
    if (stallMs > 0) await sleep(runtime, stallMs);
    const open = new TimeLimit(runtime, MAX_WAIT_MS);
    try {
      return (await send(bucketlog, group, request, requester, open.signal)) ?? {};
    } catch (error) {
      throw error instanceof ClassicRefusal ? new BucketlogError(error.reason, error.reason) : error;
    } finally {
      open.end();
    }
  };
}

const viaCoordinator = (send) => asKafkaRequest(({ coordinator }, ...args) => send(coordinator, ...args));

/** What a Kafka consumer can ask of a process. */
export const CLASSIC_OPERATIONS = {
  joinGroup: viaCoordinator(async (coordinator, group, { member }, requester, signal) => {
    const { members, ...joined } = await coordinator.join(group, "consumer", member, signal, requester);
    return { ...joined, memberIds: members.map(({ id }) => id) };
  }),
  syncGroup: viaCoordinator(async (coordinator, group, { claim, assignments }, requester, signal) => {
    const request = { ...claim, protocolType: null, protocol: null, assignments };
    return { assignment: (await coordinator.sync(group, request, signal, requester)).assignment.toString("base64") };
  }),
  groupHeartbeat: viaCoordinator((coordinator, group, { claim }, requester) =>
    coordinator.heartbeat(group, claim, requester),
  ),
  leaveGroup: viaCoordinator((coordinator, group, { claim }, requester) => coordinator.leave(group, claim, requester)),
  offsetCommit: viaCoordinator((coordinator, group, { claim, topic, partition, offset }, requester) =>
    coordinator.commit(group, claim, [{ topic, partition, offset }], requester),
  ),
  offsetFetch: viaCoordinator(async (coordinator, group, { topic, partition }) => ({
    offset: (await coordinator.committed(group, [topic])).get(topic)?.get(partition)?.offset,
  })),
  async wasAlwaysAboveLevel1({ context }) {
    const { level, leftLevel1AtMs } = await context.format.read();
    return level > 1 && leftLevel1AtMs === 0;
  },
};
