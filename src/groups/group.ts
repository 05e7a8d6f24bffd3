import { coalesce } from "../base/async.ts";
import { BucketlogError } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import type { Fetcher } from "../fetch/fetcher.ts";
import type { LogReader } from "../fetch/log-reader.ts";
import { type DispatchStatus, sourceKeyOf, wakeDispatcher } from "../journal/claims.ts";
import { type DirectoryEntry, JournalClosed } from "../journal/directory.ts";
import type { Journal } from "../journal/journal.ts";
import { type Arrival, arrivalOf, overtaken, refuseIfOvertaken, refuseIfTooOld } from "../journal/late-requests.ts";
import type { Participant } from "../journal/participant.ts";
import type { Lanes } from "../lane/lanes.ts";
import type { Context } from "../storage/context.ts";
import type { ClusterDefaults } from "../topics/cluster-defaults.ts";
import type { Topics } from "../topics/topics.ts";
import { fingerprintFor, type GuardedCommand, lastChangesFor } from "./basis.ts";
import {
  type GroupCommand,
  type GroupOutcome,
  MAX_GROUP_METADATA_LENGTH,
  MAX_GROUP_PARTITIONS,
  MAX_MEMBERS,
} from "./commands.ts";
import { Heartbeats } from "./heartbeats.ts";
import { kafkaMembersOf } from "./kip848/members.ts";
import { MAX_SHARED_TOPICS } from "./share/apply.ts";
import { type GroupState, type Session, sessionsOf } from "./state.ts";

export type GroupJournal = Journal<GroupState, GroupCommand, GroupOutcome>;

/** A group as the directory stores it. */
export interface GroupEntry extends DirectoryEntry {
  /** Signs the group's cursors. */
  secret: string;
}

export interface GroupServices {
  context: Context;
  topics: Topics;
  lanes: Lanes;
  fetcher: Fetcher;
  defaults: ClusterDefaults;
  reader: LogReader;
  /** Whether the subscription that left this status still reads the group or queue. */
  isSubscribed(sourceKey: string, status: DispatchStatus): Promise<boolean>;
}

const LIMITS = {
  members: `${MAX_MEMBERS} members`,
  partitions: `${MAX_GROUP_PARTITIONS} partitions`,
  metadata: `${MAX_GROUP_METADATA_LENGTH} characters of commit metadata`,
  topics: `${MAX_SHARED_TOPICS} topics`,
};

/** One group's journal and heartbeats. No process owns it. */
export class Group {
  readonly heartbeats: Heartbeats;

  /**
   * Removes the members whose sessions have timed out, and those that have kept a partition beyond their rebalance
   * timeout. Any request for the group may be the one to do it.
   */
  readonly removeExpiredMembers = coalesce(async () => {
    const expired = [...(await this.heartbeats.findExpired(this.state)), ...this.overdueOwners()];
    if (expired.length === 0) return;
    this.services.context.observer.count("member_expired");
    await this.remove(expired.map(({ id }) => id));
  });

  constructor(
    readonly services: GroupServices,
    readonly entry: GroupEntry,
    readonly journal: GroupJournal,
  ) {
    this.heartbeats = new Heartbeats(services.context, entry.id);
  }

  /** The state changes in place, and may be replaced, so copy what you need before the next `await`. */
  get state(): GroupState {
    return this.journal.state;
  }

  /** The group as transactions use it. Its `append` does not throw if the group has been deleted. */
  get participant(): Participant {
    const { journal } = this;
    return {
      get state() {
        return journal.state;
      },
      catchUp: () => journal.catchUp(),
      append: async (command) => this.wakeDispatcherAfter(command, await journal.append(command)),
    };
  }

  /** Throws for the outcomes that every caller would treat alike. */
  async append(command: GroupCommand): Promise<Exclude<GroupOutcome, { kind: "closed" | "full" | "late" }>> {
    const outcome = await this.journal.append(command);
    if (outcome.kind === "closed") throw new JournalClosed();
    if (outcome.kind === "late") {
      this.services.context.observer.count("late_command_refused");
      throw overtaken();
    }
    await this.wakeDispatcherAfter(command, outcome);
    if (outcome.kind !== "full") return outcome;
    const detail = `Group ${quote(this.entry.name)} would have more than ${LIMITS[outcome.of]}. Split it into several.`;
    throw new BucketlogError("too_large", detail);
  }

  /** Appends the command with a basis. If the request is late, throws `request_expired` and changes nothing. */
  async appendIfCurrent(command: GuardedCommand, request: Arrival): ReturnType<Group["append"]> {
    refuseIfTooOld(this.services.context.runtime, request);
    return this.appendUnlessOvertaken(command, request);
  }

  /** Like `appendIfCurrent`, but with no limit on the request's age, for a request that has had to wait. */
  async appendUnlessOvertaken(command: GuardedCommand, request: Arrival): ReturnType<Group["append"]> {
    refuseIfOvertaken(this.services.context.runtime, request, lastChangesFor(this.state, command));
    const basis = { ...arrivalOf(request), fingerprint: fingerprintFor(this.state, command) };
    return this.append((await this.services.context.format.allows(2)) ? { ...command, basis } : command);
  }

  async remove(memberIds: string[]): Promise<void> {
    await this.append({ kind: "leave", memberIds });
    // If this fails, maintenance deletes the heartbeats later.
    await this.heartbeats.delete(memberIds).catch(() => undefined);
  }

  /** Resolves when members or ownership have changed since `epoch`, or the signal aborts. Commits do not end it. */
  async waitForChange(epoch: number, timeoutMs: number, signal: AbortSignal): Promise<void> {
    while (this.state.epoch === epoch && !signal.aborted)
      await this.journal.waitPast(this.journal.position, timeoutMs, signal);
  }

  private overdueOwners(): Session[] {
    const nowMs = this.services.context.runtime.nowMs();
    return kafkaMembersOf(this.state).filter(
      ({ kafka: { revokingSinceMs = Infinity, profile } }) => nowMs - revokingSinceMs > profile.rebalanceTimeoutMs,
    );
  }

  private async wakeDispatcherAfter(command: GroupCommand, { kind }: GroupOutcome): Promise<void> {
    if (kind === "done" && this.mayGiveDispatcherWork(command))
      await wakeDispatcher(this.services.context, sourceKeyOf("group", this.entry.name));
  }

  private mayGiveDispatcherWork({ kind }: GroupCommand): boolean {
    if (!this.state.dispatch?.status) return false;
    return (
      kind === "reset" || (["classic-commit", "end", "leave"].includes(kind) && sessionsOf(this.state).length === 0)
    );
  }
}
