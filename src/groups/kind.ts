import { BucketlogError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { NamedKind } from "../journal/directory.ts";
import { firstDeadlineOf } from "../journal/participant.ts";
import { readersOf } from "./classic/consumer-protocol.ts";
import { describeClassic } from "./classic/describe.ts";
import { summariseWithLag } from "./describe.ts";
import { checkGroupName } from "./group-name.ts";
import { Group, type GroupServices } from "./group.ts";
import { Heartbeats } from "./heartbeats.ts";
import { groupMachine } from "./machine.ts";
import { isInUse, sessionsOf } from "./state.ts";

/** Consumer groups, as a kind of journal. Without maintenance they would still work, but their storage would grow. */
export function groupKind(services: GroupServices): NamedKind<Group> {
  const { context, topics, reader } = services;
  return {
    name: "group",
    machine: groupMachine,
    checkName: checkGroupName,
    notFound: (name) =>
      new BucketlogError("group_not_found", `There is no group ${quote(name)}. A poll without a cursor creates one.`),
    newEntry: (common) => ({ ...common, secret: context.runtime.newId() }),
    open: (entry, journal) => new Group(services, entry, journal),
    async beforeUse(group) {
      await group.removeExpiredMembers();
      if (group.state.transactions) await reader.endOverdue(group.participant);
    },

    async maintain(group) {
      // A join precedes its first heartbeat. So an id that is listed, and is no member after catching up, has left.
      const heardIds = await group.heartbeats.readAll();
      if (heardIds.length > 0) await group.journal.catchUp();
      const members = new Set(sessionsOf(group.state).map(({ id }) => id));
      await group.heartbeats.delete(heardIds.filter((id) => !members.has(id)));
      await group.removeExpiredMembers();
      await reader.endOverdue(group.participant);

      for (const { name, id } of [...group.state.topics.values()]) {
        if (isInUse(group.state, name) || !(await topics.isGone(name, id))) continue;
        // Keep the old topic id while Kafka members read it: it is how they are found if the topic is re-created.
        await group.journal.catchUp();
        if (readersOf(group.state.classic, name).length === 0) await group.append({ kind: "forget", name, id });
      }
    },
    // A member can expire without any entry being written.
    nextWorkMs: ({ state }) => (sessionsOf(state).length > 0 ? 0 : firstDeadlineOf(state)),
    topicsOf: ({ state }) => [...state.topics.keys()],

    async summarise(group) {
      const summary = { ...(await summariseWithLag(group)), classic: describeClassic(group.state) };
      return { summary, untilMs: Number.MAX_SAFE_INTEGER };
    },
    async afterDeletion(id) {
      const heartbeats = new Heartbeats(context, id);
      await heartbeats.delete(await heartbeats.readAll());
    },
  };
}
