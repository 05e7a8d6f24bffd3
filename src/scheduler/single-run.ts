import { mapLimited } from "../base/async.ts";
import { messageOf } from "../base/errors.ts";
import { repeat } from "../base/repeat.ts";
import { isOlderThan, sleep } from "../base/runtime.ts";
import { passLeadership } from "../cluster/leadership.ts";
import type { LeaseHolder } from "../cluster/leases.ts";
import type { ClusterServices } from "../cluster/services.ts";
import type { JournalWithObjects } from "../journal/kind.ts";
import { type Lane, PARALLEL_LANES } from "../lane/lanes.ts";
import { hasRemovedRuns, oldestInlineEntry, unsealedBytesOf } from "../lane/state.ts";
import type { StepKind } from "../maintenance/lane-maintenance.ts";
import { Documents, jsonCodec } from "../storage/documents.ts";
import { type DueJournal, isLaneId } from "../storage/due-index.ts";
import { TableTooOld } from "../storage/table-marks.ts";
import type { Topic } from "../topics/topic.ts";
import { readCursor } from "./daily-sweep.ts";
import { ENDS_AT, type RunCursor, Scheduler } from "./scheduler.ts";

const MAX_FAILURES_KEPT = 100;
const CURSOR_NAME = "maintenance";

export interface SingleRunOptions {
  /** No new step begins after this, though the one under way is finished. */
  budgetMs: number;
  /** Wait, if the budget allows, until entries that hold removed records are old enough to delete. */
  waitForTrim?: boolean;
  signal?: AbortSignal;
}

export interface RunReport extends Record<StepKind, number> {
  /** What it is doing now. */
  stage: "lanes" | "collecting" | "waiting" | "deleting" | "done";
  /** Those that are due, and those that the daily sweep has reached. */
  lanes: number;
  lanesVisited: number;
  /** Left to the live process that leads them. */
  lanesLedElsewhere: number;
  objectsDeleted: number;
  /** Appended to topics' tables. */
  tableRows: number;
  /** What the lanes had waiting to be sealed when it reached them. */
  unsealedBytes: number;
  /** False if the time ran out. The next run goes on from there. */
  complete: boolean;
  failures: string[];
}

/** One run of maintenance, by a process that is not a server. It leads, briefly, each leaderless lane that has work. */
export class SingleRun extends Scheduler {
  readonly report: RunReport = {
    stage: "lanes",
    lanes: 0,
    lanesVisited: 0,
    lanesLedElsewhere: 0,
    expiries: 0,
    seals: 0,
    compactions: 0,
    cuts: 0,
    merges: 0,
    objectsDeleted: 0,
    tableRows: 0,
    unsealedBytes: 0,
    complete: true,
    failures: [],
  };
  private readonly holder: LeaseHolder;
  /** Its item is absent after a run that had time for every due journal. */
  private readonly cursors: Documents<RunCursor>;
  private hasStoredCursor = false;
  private isTableBehind = false;
  private readonly ended = new AbortController();
  private renewing: Promise<void> | undefined;
  private liveLeaseIds = new Set<string>();
  /** Lanes whose journals may still hold the bytes of records that have been removed. */
  private readonly lanesWithRemovals: Lane[] = [];

  constructor(
    services: ClusterServices,
    private readonly options: SingleRunOptions,
  ) {
    super(services);
    const { runtime } = services.context;
    const id = runtime.newId();
    this.holder = { id, role: "maintenance", name: id, startedAtMs: runtime.nowMs() };
    this.cursors = new Documents(services.context, "cursors", jsonCodec("cursor"));
  }

  async run(): Promise<RunReport> {
    const { report, holder, onFailure } = this;
    const { leases, marks } = this.services;
    try {
      const { isCutShort } = await this.runStages({
        startedAtMs: holder.startedAtMs,
        isPastGracePeriod: (generation) => isOlderThan(holder.startedAtMs, generation, 0),
        isIdle: (lane) => !this.isLedElsewhere(lane),
      });
      if (isCutShort || this.isTableBehind) report.complete = false;
      if (this.due.size > 0 || this.renewing) await marks.addMark().catch(onFailure);
      await this.trimRemovedRecords();
    } catch (error) {
      if (!(error instanceof TableTooOld)) throw error;
      onFailure(error);
      report.complete = false;
    } finally {
      report.objectsDeleted = this.objectsDeleted;
      this.ended.abort();
      if (this.renewing) await this.renewing.then(() => leases.release(holder.id)).catch(onFailure);
      report.stage = "deleting";
      if (!(await this.trimmer.finish())) report.complete = false;
    }
    report.stage = "done";
    return report;
  }

  isOver(share = 1, inMs = 0): boolean {
    const spentMs = Math.abs(this.services.context.runtime.nowMs() - this.holder.startedAtMs);
    return this.options.signal?.aborted === true || spentMs + inMs >= share * this.options.budgetMs;
  }

  readonly onFailure = (error: unknown): undefined => {
    const { failures } = this.report;
    if (failures.length < MAX_FAILURES_KEPT && !failures.includes(messageOf(error))) failures.push(messageOf(error));
  };

  noteUnemptied(lanes: Lane[]): void {
    this.lanesWithRemovals.push(...lanes);
  }

  async visitLane(due: DueJournal, topic: Topic): Promise<void> {
    const lane = this.services.lanes.get(due.journalId);
    const isSwept = !this.isInIndex(lane.id);
    if (isSwept) this.report.lanes++;
    try {
      await this.maintainUnlessLed(lane, due, topic);
    } catch (error) {
      this.noteLikelyGarbage(lane.id);
      await this.services.context.due.keepDue(due).catch(this.onFailure);
      throw error;
    } finally {
      if (isSwept) this.report.lanesVisited++;
    }
  }

  protected async begin(): Promise<RunCursor | undefined> {
    await this.checkStores({ isIdle: this.due.size === 0 });
    const cursor = await readCursor(this.cursors, CURSOR_NAME).catch(this.onFailure);
    this.hasStoredCursor = cursor !== undefined;
    if (cursor) this.services.context.observer.count("run_resumed");
    await this.readLeases();
    this.report.lanes = this.dueLanes().length;
    return cursor;
  }

  protected override visitDue(due: DueJournal): Promise<void> {
    if (isLaneId(due.journalId)) this.report.lanesVisited++;
    return super.visitDue(due);
  }

  protected async afterDueJournals(cursor: RunCursor): Promise<boolean> {
    const { cursors, report, onFailure } = this;
    report.complete = Object.values(cursor).every((place) => place === undefined);
    if (!report.complete) await cursors.update(CURSOR_NAME, () => cursor).catch(onFailure);
    else if (this.hasStoredCursor) await cursors.deleteIf(CURSOR_NAME, () => true).catch(onFailure);
    return true;
  }

  protected override beforeCollecting(): void {
    this.report.stage = "collecting";
  }

  protected override onTableRows(count: number): void {
    this.report.tableRows += count;
  }

  protected override onTableBehind(): void {
    this.isTableBehind = true;
  }

  private async maintainUnlessLed(lane: Lane, due: DueJournal, topic: Topic): Promise<void> {
    const { context, laneMaintenance } = this.services;
    const { report } = this;
    const wasTrimmed = await lane.catchUpForMaintenance();
    // Once the lane has left the index, nothing else would say that the table has records to read.
    if (this.isInIndex(lane.id)) await this.noteTableWork(topic, { isDurable: !due.isActive });
    report.unsealedBytes += unsealedBytesOf(lane.state);
    if (this.isLedElsewhere(lane)) {
      report.lanesLedElsewhere++;
      return this.scheduleLane(lane, topic);
    }
    const { position } = lane;
    const [isInIndex, hadRemovedRuns] = [this.isInIndex(lane.id), hasRemovedRuns(lane.state)];
    const removalsBefore = report.expiries + report.cuts;
    const { areEntriesDeleted } = await this.maintainLane(lane, topic, {
      expire: true,
      // The next run may be far off, and an intake object has been paid for already.
      maxIntakeAgeMs: 0,
      isOver: () => this.isOver(isInIndex ? ENDS_AT.lanes : ENDS_AT.sweep),
      onStep: (kind) => report[kind]++,
      asLeader: (work) => this.lead(lane, work),
      needsTrimming: () => !wasTrimmed || lane.position > position,
    });
    const hasRemoved = report.expiries + report.cuts > removalsBefore;
    if (hadRemovedRuns || hasRemoved) this.lanesWithRemovals.push(lane);
    if (isInIndex || hasRemoved) await this.wakeReaders(topic.name);
    await context.due.reschedule(due, lane, () => (areEntriesDeleted ? laneMaintenance.nextWorkMs(lane, topic) : 0));
  }

  private async lead(lane: Lane, work: (epoch: number) => Promise<void>): Promise<void> {
    const { context, leases, clusterTuning } = this.services;
    if (!this.renewing) {
      this.renewing = repeat(context, "Renewing the lease", clusterTuning.renewMs, this.ended.signal, () =>
        leases.renew(this.holder),
      );
      await leases.renew(this.holder);
    }
    if (lane.state.leader !== null) {
      // A server may have started since the leases were read. If not, the last leader may have left uploads behind.
      await this.readLeases();
      this.noteLikelyGarbage(lane.id);
    }
    const epoch = this.isLedElsewhere(lane) ? undefined : await passLeadership(lane, this.holder.id);
    if (epoch === undefined) return;
    try {
      await work(epoch);
    } finally {
      if (lane.state.leaderEpoch === epoch) await passLeadership(lane, null);
    }
  }

  private async readLeases(): Promise<void> {
    this.liveLeaseIds = new Set((await this.services.leases.live()).map(({ id }) => id));
  }

  /** Waits until the entries that hold removed records are old enough to trim, if the options and the time allow. */
  private async trimRemovedRecords(): Promise<void> {
    const { context, trimDelayMs } = this.services;
    const waiting = this.lanesWithRemovals.filter(
      ({ state, trimPoint }) => trimPoint < Math.min(state.lastInlineEntry, (oldestInlineEntry(state) ?? Infinity) - 1),
    );
    if (waiting.length === 0 || !this.options.waitForTrim || this.isOver(1, trimDelayMs)) return;
    this.report.stage = "waiting";
    await sleep(context.runtime, trimDelayMs + 1, this.options.signal);
    await mapLimited(waiting, PARALLEL_LANES, (lane) => this.trimmer.trim(lane).catch(this.onFailure));
  }

  private isLedElsewhere({ state: { leader } }: JournalWithObjects): boolean {
    return typeof leader === "string" && leader !== this.holder.id && this.liveLeaseIds.has(leader);
  }
}
