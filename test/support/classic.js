import { encodeAssignment, encodeSubscription } from "../../src/groups/classic/consumer-protocol.ts";

export const NEVER = new AbortController().signal;
export const OPTIONS = { journal: { checkpointEntries: 3 } };

/** A group's first rebalance would otherwise wait three seconds for more members. */
export const skipInitialDelay = (world) =>
  world
    .process()
    .catalogue.defaults.change({ "group.initial.rebalance.delay.ms": "0" }, { arrivalMs: world.runtime.nowMs() });

export const subscribedTo = (...topics) => [["range", encodeSubscription(topics).toString("base64")]];

/** A Kafka member of group g. Each of its requests goes to a new process, unless one is given. */
export function newMember(world, fields) {
  const coordinator = (process = world.process(OPTIONS)) => process.coordinator;
  const member = { memberId: "", instanceId: fields?.instanceId ?? null, generation: -1 };
  const joining = {
    clientId: "c",
    clientHost: "",
    sessionTimeoutMs: 10_000,
    rebalanceTimeoutMs: 30_000,
    protocols: [["range", ""]],
    ...fields,
  };
  return Object.assign(member, {
    async join(signal = NEVER, process, changes) {
      const request = { ...joining, ...changes, id: member.memberId };
      return Object.assign(member, await coordinator(process).join("g", "consumer", request, signal));
    },
    /** A leader gives each member its place in the list, or else partition 0 of the topic at that place. */
    async sync(topics) {
      const assignments = member.members.map(({ id }, place) => ({
        memberId: id,
        assignment: topics ? encodeAssignment([{ topic: topics[place], partition: 0 }]) : Buffer.from(`${place}`),
      }));
      return `${(await coordinator().sync("g", { ...member, protocolType: null, protocol: null, assignments }, NEVER)).assignment}`;
    },
    beat: () =>
      coordinator()
        .heartbeat("g", member)
        .then(
          () => "ok",
          (error) => error.reason,
        ),
    commit: (offset, process, requester) =>
      coordinator(process).commit("g", member, [{ topic: "t", partition: 0, offset }], requester),
  });
}

export async function settled(world, fields, topics) {
  const member = newMember(world, fields);
  await member.join();
  await member.sync(topics);
  return member;
}

/** What OffsetFetch returns for partition 0 of topic t. */
export const fetchedOffset = async (world) =>
  (await world.process().coordinator.committed("g")).get("t")?.get(0).offset;
