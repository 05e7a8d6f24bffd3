import { groupBy, rotated } from "../base/collections.ts";
import { hasCode, required } from "../base/errors.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { TimeLimit } from "../base/time-limit.ts";
import type { Budgeted } from "../fetch/answer-memory.ts";
import { isAtEnd, readableEndOf } from "../fetch/answer.ts";
import type { Start } from "../fetch/fetcher.ts";
import { RecordAnswer, type RecordLimits } from "../fetch/record-answer.ts";
import { LaneClosed, laneIdOf, openPartition } from "../lane/lanes.ts";
import type { LogRecord } from "../records/record.ts";
import { type AssignedSource, resetOutOfRange } from "./auto-offset-reset.ts";
import type { AssignedPartition, Cursor } from "./cursor.ts";
import type { Group } from "./group.ts";
import { heartbeatIntervalOf } from "./heartbeats.ts";
import { type AssignmentPlan, planAssignment } from "./member-assignment.ts";
import { ensureRegistered, type OffsetReset, registerTopic, topicKeepsChanging } from "./register-topics.ts";
import { keyOf, type TopicPartition } from "./state.ts";
import { lineageAfter, positionsToCommitFrom } from "./transactional-offsets.ts";

/** A long poll checks at least this often for new partitions and expired members. */
const MAX_TICK_MS = 2 * SECOND_MS;
/** How many times a poll may restart because records or a topic were removed while it was reading. */
const MAX_RESTARTS = 8;

interface Seek extends TopicPartition {
  to: Start;
}

export interface PollOptions extends Budgeted, Omit<RecordLimits, "key" | "skips"> {
  autoOffsetReset: OffsetReset;
  waitMs: number;
  /** Answer at once, without records, when the assignment changes, and warn before any partition is released. */
  announce?: boolean;
  /** A seek has no effect on a partition that the member does not own. */
  seeks?: readonly Seek[];
  paused?: readonly TopicPartition[];
}

export interface PartitionRecords extends TopicPartition {
  records: LogRecord[];
}

export interface Polled {
  partitions: PartitionRecords[];
  cursor: Cursor;
  assignment: (AssignedPartition & { highWatermark: number })[];
  pending: number;
}

/** One poll by a member that has joined: updates its assignment, then reads those partitions, waiting if allowed. */
export class Poll {
  private readonly answer: RecordAnswer<AssignedSource>;
  private readonly serial: number;
  private readonly paused: Set<string>;
  private seeks: readonly Seek[];
  private sources: AssignedSource[] = [];
  /** The same, with each lane's together, since they share what is read of it. `firstPartitionIndex` counts in these. */
  private byLane: AssignedSource[] = [];
  private assignment: AssignedPartition[];
  private pending = 0;
  /** Where this poll began to read each partition. */
  private readonly firstOffsets = new Map<AssignedPartition, number>();

  constructor(
    private readonly group: Group,
    private readonly cursor: Cursor,
    private readonly options: PollOptions,
  ) {
    this.answer = new RecordAnswer(group.services.context.runtime, options);
    this.serial = cursor.serial + 1;
    this.paused = new Set(options.paused?.map(keyOf));
    this.seeks = options.seeks ?? [];
    this.assignment = cursor.assignment;
  }

  async run(): Promise<Polled> {
    const { runtime } = this.group.services.context;
    const waiting = new TimeLimit(runtime, this.options.waitMs, this.options.signal);
    try {
      for (let restarts = 0; ;) {
        try {
          if (await this.readUntilChange(waiting)) break;
        } catch (error) {
          if (this.answer.count > 0) break;
          await this.recoverFrom(error, ++restarts);
        }
      }
    } finally {
      waiting.end();
    }
    await this.heartbeat();
    return this.result();
  }

  /** Reads until the group changes or the periodic checks are due. Returns true when it is time to answer. */
  private async readUntilChange(waiting: TimeLimit): Promise<boolean> {
    const waitOver = waiting.signal;
    const { group, options } = this;
    await this.heartbeat();
    for (const name of this.cursor.member.topics) await ensureRegistered(group, name, options.autoOffsetReset);
    let plan = this.plan();
    const isReassigned = (): boolean => plan.isChanged || plan.toRevoke.length > 0;
    if (this.answer.count > 0 && isReassigned()) return true;
    if (plan.released.length > 0) plan = await this.release(plan.released);
    const { epoch, members } = group.state;
    const isGone = !members.has(this.cursor.member.id);
    this.setAssignment(plan);
    const isTailing =
      !isGone &&
      !isReassigned() &&
      !waitOver.aborted &&
      this.seeks.length === 0 &&
      this.answer.count === 0 &&
      this.sources.every(isAtEnd);
    if (!isTailing) await this.prepareToRead(plan);
    if (isGone || plan.toRevoke.length > 0 || (options.announce && plan.isChanged)) return true;

    const tickMs = Math.min(MAX_TICK_MS, heartbeatIntervalOf(this.cursor.member) / 2);
    const tick = new TimeLimit(group.services.context.runtime, tickMs, waitOver);
    try {
      const changed = group.waitForChange(epoch, tickMs, tick.signal).finally(() => tick.end());
      changed.catch(() => undefined);
      if (isTailing) await this.prepareToRead(plan, tick);
      await this.read(tick, waiting.end);
      tick.end();
      await changed;
    } finally {
      tick.end();
    }
    if (this.answer.isComplete || waitOver.aborted) return true;
    await group.removeExpiredMembers();
    return false;
  }

  private read(wait: TimeLimit, endWait: () => void): Promise<void> {
    const sources = this.unpausedSources();
    return this.group.services.reader.read(sources, this.answer, {
      ...this.options,
      wait,
      endWait,
      beforeRead: () => resetOutOfRange(this.group, sources, this.options.autoOffsetReset),
      onMemoryWait: () => this.keepAlive(wait.limitMs),
    });
  }

  /** In the order in which this poll serves them. */
  private unpausedSources(): AssignedSource[] {
    return rotated(this.byLane, this.cursor.firstPartitionIndex).filter((source) => !this.paused.has(keyOf(source)));
  }

  /** Keeps the member from expiring while it waits for memory. The poll's final heartbeat reports any failure. */
  private keepAlive(intervalMs: number): () => void {
    let cancel = this.group.services.context.runtime.after(intervalMs, () => {
      cancel = this.keepAlive(intervalMs);
      this.heartbeat().catch(() => undefined);
    });
    return () => cancel();
  }

  private plan(): AssignmentPlan {
    return planAssignment(this.group.state, this.cursor.member.id, this.assignment, this.options.announce === true);
  }

  private async release(released: readonly AssignedPartition[]): Promise<AssignmentPlan> {
    const held = released.map(({ topic, partition, epoch }): [string, number, number] => [topic, partition, epoch]);
    await this.group.append({ kind: "release", memberId: this.cursor.member.id, held });
    this.group.services.context.observer.count("partition_released");
    return this.plan();
  }

  private setAssignment({ kept, pending }: AssignmentPlan): void {
    const { lanes } = this.group.services;
    const { topics } = this.group.state;
    this.assignment = kept;
    this.pending = pending;
    this.sources = kept.map((assigned) => {
      const topic = required(topics.get(assigned.topic), "an assigned topic");
      if (!this.firstOffsets.has(assigned)) this.firstOffsets.set(assigned, assigned.offset);
      return Object.assign(assigned, { lane: lanes.get(laneIdOf(topic, assigned.partition)) });
    });
    this.byLane = [...groupBy(this.sources, ({ lane }) => lane.id).values()].flat();
  }

  /** Catches up the lanes, then seeks. Lanes are read after the group, so they are never behind its commits. */
  private async prepareToRead({ kept, toRevoke }: AssignmentPlan, wait?: TimeLimit): Promise<void> {
    const { fetcher, reader } = this.group.services;
    await reader.catchUp(this.sources, wait);
    for (const { lane, partition } of this.sources) openPartition(lane, partition);

    const byKey = new Map(this.sources.map((source) => [keyOf(source), source]));
    for (const seek of this.seeks) {
      const source = byKey.get(keyOf(seek));
      if (!source) continue;
      source.offset = await fetcher.resolve(source.lane, seek.partition, seek.to);
      source.soughtAt = this.serial;
      this.firstOffsets.set(source, source.offset);
    }
    this.seeks = [];
    const announced = new Set(toRevoke);
    for (const assigned of kept) assigned.revoking = announced.has(assigned);
    if (announced.size > 0) this.group.services.context.observer.count("revocation_announced");
  }

  private async recoverFrom(error: unknown, restarts: number): Promise<void> {
    const { topics } = this.cursor.member;
    if (error instanceof LaneClosed) {
      if (restarts > MAX_RESTARTS) throw topicKeepsChanging(topics.join());
      for (const name of topics) await registerTopic(this.group, name, this.options.autoOffsetReset);
      return;
    }
    // If the error names no topic, retention overtook a read, and the restarted poll applies `autoOffsetReset`.
    if (restarts > MAX_RESTARTS || !hasCode(error, "offset_out_of_range") || "topic" in error.fields) throw error;
  }

  private async heartbeat(): Promise<void> {
    const member = this.group.state.members.get(this.cursor.member.id);
    if (member) await this.group.heartbeats.record(member);
  }

  /** The next poll starts at the first partition whose records got no room, or else after the first one served. */
  private result(): Polled {
    const { sources, byLane, serial, pending } = this;
    const { recordsBySource } = this.answer;
    for (const source of sources) {
      const firstOffset = this.firstOffsets.get(source) ?? source.offset;
      source.from = positionsToCommitFrom(this.group.state, source, firstOffset, recordsBySource.get(source)?.[0]);
    }
    const assignment = sources.map(({ lane, ...assigned }) => ({
      ...assigned,
      highWatermark: Math.max(assigned.offset, readableEndOf({ lane, ...assigned })),
    }));
    const starved = this.unpausedSources().find((one) => one.offset < readableEndOf(one) && !recordsBySource.has(one));
    const served = rotated(byLane, this.cursor.firstPartitionIndex).find((source) => recordsBySource.has(source));
    const firstPartitionIndex = starved ? byLane.indexOf(starved) : served ? byLane.indexOf(served) + 1 : 0;
    const partitions = Array.from(recordsBySource, ([{ topic, partition }, records]) => ({
      topic,
      partition,
      records,
    }));
    const lineage = lineageAfter(this.group, this.cursor);
    const cursor = { ...this.cursor, serial, firstPartitionIndex, assignment: this.assignment, lineage };
    return { partitions, cursor, assignment, pending };
  }
}
