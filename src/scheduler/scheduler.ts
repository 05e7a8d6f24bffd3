import { rotated } from "../base/collections.ts";
import { orIf } from "../base/errors.ts";
import type { ClusterServices } from "../cluster/services.ts";
import { checkpointPrefixOf } from "../journal/checkpoint.ts";
import { wakeIdleReaders } from "../journal/idle-readers.ts";
import { kindOf } from "../journal/kind.ts";
import { Trimmer } from "../journal/trimmer.ts";
import { FLUSH_PREFIX } from "../lane/flush-keys.ts";
import { INTAKE_PREFIX } from "../lane/intake-objects.ts";
import type { Lane } from "../lane/lanes.ts";
import type { GarbageRules } from "../maintenance/garbage-collector.ts";
import type { LaneRun } from "../maintenance/lane-kind.ts";
import type { VisitOptions } from "../maintenance/lane-maintenance.ts";
import { type DueJournal, isLaneId, type JournalOwner, noteActive, notInIndex } from "../storage/due-index.ts";
import { FAST_INTAKE_PREFIX } from "../storage/fast-intake.ts";
import { objectPages } from "../storage/paging.ts";
import { scheduleTable, TABLE_ID_PREFIX, TABLE_PREFIX, tableOwnerOf } from "../topics/table-progress.ts";
import type { Topic } from "../topics/topic.ts";
import { DailySweep, type SweepEnd } from "./daily-sweep.ts";

/** By when, as a share of a run's time, each stage ends, so that a backlog in one cannot starve those after it. */
export const ENDS_AT = { lanes: 0.7, otherKinds: 0.8, sweep: 0.9 };

const TABLE_JOB = "Maintaining a table";

/** The due journals after which a run had no time left. These names are stored. */
export interface RunCursor {
  afterLane?: string | undefined;
  afterGroupOrQueue?: string | undefined;
}

/** How one visit takes part in a lane's leadership and trimming. */
export interface LaneVisit extends VisitOptions {
  /** Runs `work` with the epoch in which this process leads the lane, or not at all if it cannot lead it. */
  asLeader(work: (epoch: number) => Promise<void>): Promise<void>;
  /** `hadWork` is undefined if finding that out has failed. */
  needsTrimming(hadWork: boolean | undefined): boolean;
}

/**
 * Decides what maintenance is done, and in what order. A run visits the journals that are due, takes a step of the daily
 * sweep, empties deleted journals and collects garbage. `SingleRun` makes one run within a time limit, and
 * `ServerScheduler` makes them for as long as a server lives. They differ in which journals are theirs to visit.
 */
export abstract class Scheduler implements LaneRun {
  readonly trimmer = new Trimmer(
    () => this.isOver(),
    (error) => this.onFailure(error, "Deleting trimmed entries"),
  );
  readonly revisitChance: number;
  protected objectsDeleted = 0;
  /** What the index named when the run began, and the readers that the run has woken since. */
  protected due = new Map<string, DueJournal>();
  private busyTopics = new Set<string>();
  private readonly visited = new Set<string>();
  private readonly scheduledTables = new Set<string>();
  private readonly likelyGarbage = new Set<string>();

  constructor(protected readonly services: ClusterServices) {
    this.revisitChance = services.laneMaintenance.tuning.revisitDeletedChance;
  }

  /** With a `share`, whether that much of the run's time has gone. */
  abstract isOver(share?: number): boolean;
  /** `what` names the job, for a log. */
  abstract onFailure(error: unknown, what?: string): undefined;
  abstract visitLane(due: DueJournal, topic: Topic): Promise<void>;
  abstract noteUnemptied(lanes: Lane[]): void;
  /** Checks that the two stores agree, and says where the last run stopped. It is called once the index has been read. */
  protected abstract begin(): Promise<RunCursor | undefined>;
  /** Told where this run stopped among the due journals. False ends the run. */
  protected abstract afterDueJournals(cursor: RunCursor): Promise<boolean>;

  isInIndex(journalId: string): boolean {
    return this.due.has(journalId);
  }

  isTopicBusy(name: string): boolean {
    return this.busyTopics.has(name);
  }

  noteLikelyGarbage(journalId: string): void {
    this.likelyGarbage.add(journalId);
  }

  /** This run visits them too. */
  async wakeReaders(topicName: string): Promise<void> {
    for (const owner of await wakeIdleReaders(this.services.context, topicName)) noteActive(this.due, owner);
  }

  /** Does a lane's due work, and trims its journal even if that fails. */
  async maintainLane(
    lane: Lane,
    topic: Topic,
    visit: LaneVisit,
  ): Promise<{ hadWork: boolean; areEntriesDeleted: boolean }> {
    const { laneMaintenance } = this.services;
    let hadWork: boolean | undefined;
    let areEntriesDeleted = true;
    try {
      if (lane.state.transactions) await this.services.endOverdue(lane);
      hadWork = await laneMaintenance.isDue(lane, topic, visit);
      if (hadWork) await visit.asLeader((epoch) => laneMaintenance.work(lane, topic, epoch, visit));
    } finally {
      if (visit.needsTrimming(hadWork)) areEntriesDeleted = await this.trimmer.trim(lane);
    }
    return { hadWork, areEntriesDeleted };
  }

  /** One run. It returns how far the sweep got, and whether the time ran out after the due journals. */
  protected async runStages(
    rules: Omit<GarbageRules, "onFailure">,
  ): Promise<{ swept?: SweepEnd; isCutShort: boolean }> {
    const { context, kinds, leases, garbageCollector } = this.services;
    const onFailure = this.onFailure.bind(this);
    const collect = async (keys: string[]): Promise<void> => {
      this.objectsDeleted += await garbageCollector.collect(keys, { ...rules, onFailure });
      if (keys.some((key) => key.startsWith(TABLE_PREFIX)))
        this.objectsDeleted += await (await this.services.tables()).collect(keys, onFailure);
    };
    this.visited.clear();
    this.scheduledTables.clear();
    this.due = await context.due.readDue();
    this.busyTopics = new Set(this.dueLanes().map(({ name }) => name));

    const from = await this.begin();
    const afterLane = await this.visitInOrder(this.dueLanes(), from?.afterLane, ENDS_AT.lanes);
    const others = [...this.due.values()].filter(({ journalId }) => !isLaneId(journalId));
    const afterGroupOrQueue = await this.visitInOrder(others, from?.afterGroupOrQueue, ENDS_AT.otherKinds);
    if (!(await this.afterDueJournals({ afterLane, afterGroupOrQueue }))) return { isCutShort: true };

    const isOver = (): boolean => this.isOver(ENDS_AT.sweep);
    const sweep = new DailySweep(this.services, { visit: this.sweep.bind(this), collect, isOver, onFailure });
    const swept = this.due.size > 0 && isOver() ? "out of time" : await sweep.run().catch(onFailure);

    this.beforeCollecting?.();
    for (const kind of kinds) await kind.emptyDeleted(this);
    const prefixes = [INTAKE_PREFIX, ...[...this.likelyGarbage].flatMap((journalId) => this.prefixesOf(journalId))];
    this.likelyGarbage.clear();
    const hasCollected = swept === "whole" || (await this.collectUnder(prefixes, collect).catch(onFailure));
    // The sweep lists only the ordinary bucket.
    if (await context.fastIntake?.mayHaveObjects())
      await this.collectUnder([FAST_INTAKE_PREFIX], collect).catch(onFailure);
    await leases.deleteExpired();
    return { swept, isCutShort: swept === "out of time" || hasCollected === false };
  }

  protected beforeCollecting?(): void;
  protected onTableRows?(count: number): void;
  protected onTableBehind?(): void;
  /** Whether the daily sweep should visit this table. By default it does. */
  protected isMyTable?(owner: JournalOwner): boolean;

  /** Has this run visit the topic's table, if it has one. With `isDurable`, later runs will too if this one does not finish. */
  protected async noteTableWork(topic: Topic, { isDurable }: { isDurable: boolean }): Promise<void> {
    if (!topic.settings["table.enabled"]) return;
    const owner = tableOwnerOf(topic);
    if (!this.due.has(owner.journalId)) this.due.set(owner.journalId, notInIndex(owner));
    if (!isDurable || this.scheduledTables.has(topic.id)) return;
    await scheduleTable(this.services.context, topic);
    this.scheduledTables.add(topic.id);
  }

  protected dueLanes(): DueJournal[] {
    return [...this.due.values()].filter(({ journalId }) => isLaneId(journalId));
  }

  protected visitDue(due: DueJournal): Promise<void> {
    return this.visit(due);
  }

  /** For a lane whose work is left to its leader: makes sure that the index has that work. */
  protected async scheduleLane(lane: Lane, topic: Topic): Promise<void> {
    const { context, laneMaintenance } = this.services;
    if (this.due.has(lane.id) || !(await context.due.isInUse())) return;
    if (!(await lane.catchUpForMaintenance()) && lane.state.slices.length === 0) await this.trimmer.trim(lane);
    const due = notInIndex({ journalId: lane.id, name: topic.name });
    await context.due.reschedule(due, lane, () =>
      laneMaintenance.nextWorkMs(lane, topic).catch(orIf("data_damaged", 0)),
    );
  }

  /**
   * Throws `TableTooOld`. It comes before any work, since taking over a lane moves it on, and so can hide that an object
   * is newer. Objects that are newer than the last mark are looked for among the first that the bucket lists.
   */
  protected async checkStores({ isIdle }: { isIdle: boolean }): Promise<void> {
    const { context, marks, garbageCollector } = this.services;
    const hasMarks = (await marks.check()).length > 0;
    if (hasMarks && isIdle) return;
    const keys = (await context.objects.list(hasMarks ? INTAKE_PREFIX : "log/")).objects.map(({ key }) => key);
    if (hasMarks && (await context.format.allows(5)))
      keys.push(...(await context.objects.list(FLUSH_PREFIX)).objects.map(({ key }) => key));
    const onFailure = (error: unknown): undefined => this.onFailure(error, "Checking the bucket");
    // A fast intake that is down must not stop the work on everything else.
    const fast = (await context.fastIntake?.mayHaveObjects())
      ? await context.objects.list(FAST_INTAKE_PREFIX).catch(onFailure)
      : undefined;
    keys.push(...(fast?.objects ?? []).map(({ key }) => key));
    await garbageCollector.requireNoneNewer(keys, { onFailure });
  }

  /** Starts after the journal where the last run stopped, and wraps round. Returns where this one stopped, if it did. */
  private async visitInOrder(journals: DueJournal[], after = "", endsAt: number): Promise<string | undefined> {
    journals.sort((left, right) => (left.journalId < right.journalId ? -1 : 1));
    for (const due of rotated(journals, journals.filter(({ journalId }) => journalId <= after).length)) {
      const job = due.journalId.startsWith(TABLE_ID_PREFIX) ? TABLE_JOB : undefined;
      await this.visitDue(due).catch((error: unknown) => this.onFailure(error, job));
      if (this.isOver(endsAt)) return due.journalId;
    }
    return undefined;
  }

  /** A run visits each journal once, whether the index or the sweep leads to it. */
  private async visit(owner: JournalOwner, listed?: unknown): Promise<void> {
    const { journalId } = owner;
    if (this.visited.has(journalId)) return;
    this.visited.add(journalId);
    const due = this.due.get(journalId) ?? notInIndex(owner);
    if (journalId.startsWith(TABLE_ID_PREFIX)) return this.visitTable(due);
    await kindOf(this.services.kinds, journalId)?.maintain(due, this, listed);
  }

  /** A topic's table is visited with its lanes. */
  private async sweep(owner: JournalOwner, listed: unknown): Promise<void> {
    const topic = isLaneId(owner.journalId) ? (listed as Topic) : undefined;
    const table = topic?.settings["table.enabled"] && tableOwnerOf(topic);
    if (table && this.isMyTable?.(table) !== false)
      await this.visit(table).catch((error: unknown) => this.onFailure(error, TABLE_JOB));
    await this.visit(owner, listed);
  }

  private async visitTable(due: DueJournal): Promise<void> {
    await (
      await this.services.tables()
    ).maintain(due, {
      isOver: () => this.isOver(ENDS_AT.otherKinds),
      onRows: (count) => this.onTableRows?.(count),
      onBehind: () => this.onTableBehind?.(),
    });
  }

  private prefixesOf(journalId: string): string[] {
    const { objects, idPrefix = "" } = kindOf(this.services.kinds, journalId) ?? {};
    const own = objects ? [`${objects.prefix}${journalId.slice(idPrefix.length)}/`] : [];
    // An open lane may have millions of flush objects, which are left to the sweep.
    const isClosedLane = isLaneId(journalId) && this.services.lanes.peek(journalId)?.state.closed !== false;
    return [...own, checkpointPrefixOf(journalId), ...(isClosedLane ? [`${FLUSH_PREFIX}${journalId}/`] : [])];
  }

  /** False if the time ran out. The sweep finds the garbage under any other prefix. */
  private async collectUnder(prefixes: string[], collect: (keys: string[]) => Promise<void>): Promise<boolean> {
    let pages = 0;
    for (const prefix of prefixes) {
      for await (const page of objectPages(this.services.context.objects, prefix)) {
        if (pages++ > 0 && this.isOver()) return false;
        await collect(page.map(({ key }) => key));
      }
    }
    return true;
  }
}
