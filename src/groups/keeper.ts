import type { Grave, Sweep } from "../journal/graves.ts";
import { readersOf } from "./classic/consumer-protocol.ts";
import type { Group, GroupJournal } from "./group.ts";
import { Heartbeats } from "./heartbeats.ts";
import type { GroupServices } from "./services.ts";
import { isInUse, sessionsOf } from "./state.ts";

/** Clears up after groups. They work without it, and only their storage would grow. On settled groups it only reads. */
export class GroupKeeper {
  constructor(private readonly services: GroupServices) {}

  /** Goes through the groups after `after`. If the time runs out, returns the name of the last that it did. */
  async sweep(sweep: Sweep, after?: string): Promise<string | undefined> {
    const { directory } = this.services;
    const last = await directory.sweep((group) => this.tidy(group, sweep), sweep, after);
    if (last === undefined) await directory.graves.sweep((grave) => this.exhume(grave), sweep);
    return last;
  }

  verify(noting: (check: () => unknown) => Promise<void>): Promise<void> {
    return this.services.directory.verify(noting);
  }

  /** Deletes a deleted group's heartbeats, and gives its journal. */
  private async exhume({ id }: Grave): Promise<GroupJournal[]> {
    const heartbeats = new Heartbeats(this.services.context, id);
    await heartbeats.erase(await heartbeats.readAll());
    const { directory } = this.services;
    return [directory.newJournal(directory.journalPrefix + id)];
  }

  private async tidy(group: Group, { tidier }: Sweep): Promise<void> {
    // A member has joined before it has a heartbeat, so one that is listed first and is no member afterwards has gone.
    const beating = await group.heartbeats.readAll();
    await group.journal.catchUp();
    if (group.state.closed) return this.services.directory.bury(group.entry);
    const members = new Set(sessionsOf(group.state).map(({ id }) => id));
    await group.heartbeats.erase(beating.filter((id) => !members.has(id)));
    await group.expel();
    for (const { name, id } of [...group.state.topics.values()]) {
      if (isInUse(group.state, name) || (await this.services.topics.find(name))?.id === id) continue;
      // The old id is what tells Kafka's members apart from those that join once the topic has been made again.
      await group.journal.catchUp();
      if (readersOf(group.state.classic, name).length === 0) await group.append({ kind: "forget", name, id });
    }
    await tidier.tidy(group.journal);
  }
}
