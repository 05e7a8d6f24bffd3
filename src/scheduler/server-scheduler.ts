import { repeat, warnOf } from "../base/repeat.ts";
import { isOlderThan, isRecent } from "../base/runtime.ts";
import { MINUTE_MS } from "../base/sizes.ts";
import type { Leadership } from "../cluster/leadership.ts";
import type { ClusterServices } from "../cluster/services.ts";
import type { Lane } from "../lane/lanes.ts";
import { type DueJournal, isLaneId, type JournalOwner } from "../storage/due-index.ts";
import type { Topic } from "../topics/topic.ts";
import { LedLanes } from "./led-lanes.ts";
import { Scheduler } from "./scheduler.ts";

/** While a pass of the daily sweep is under way, its next piece follows within this time. */
const SWEEP_PIECE_INTERVAL_MS = 5 * MINUTE_MS;
/** While it has work, a server marks the table this often. An older copy of the table is then known to be too old. */
const MARK_INTERVAL_MS = MINUTE_MS;

/**
 * A server's maintenance. It makes a run every few minutes, for its share of the groups and queues and for garbage. The
 * lanes that it leads cannot wait that long, so `LedLanes` visits them in between.
 */
export class ServerScheduler extends Scheduler {
  readonly ledLanes: LedLanes;
  private hasCheckedStores = false;
  private polledAtMs = -Infinity;
  private lastMark = { atMs: -Infinity, recordsIn: 0 };
  private hasWorkedSinceMark = false;
  private ranAtMs: number;
  /** When this server came to know of garbage that it has not yet collected. */
  private garbageSinceMs: number | undefined;
  private lastShare: ReadonlyMap<string, Topic> = new Map();
  private isSweeping = false;

  constructor(
    services: ClusterServices,
    private readonly leadership: Leadership,
    private readonly stop: AbortSignal,
  ) {
    super(services);
    this.ranAtMs = this.garbageSinceMs = services.context.runtime.nowMs();
    this.ledLanes = new LedLanes(services, leadership, this, () => {
      this.hasWorkedSinceMark = true;
      this.noteGarbage();
    });
    services.context.due.onActive = (owner) => {
      this.ledLanes.noteActive(owner);
      this.hasWorkedSinceMark = true;
    };
  }

  /** Runs until the server stops, and then waits for the work under way. Each loop runs apart from the others. */
  async runUntilStopped(): Promise<void> {
    const { context, clusterTuning } = this.services;
    const loop = (what: string, step: () => Promise<void>): Promise<void> =>
      repeat(context, what, clusterTuning.tickMs, this.stop, step);
    await Promise.all([
      loop("Maintenance", async () => (this.mayWork ? this.ledLanes.startVisits() : undefined)),
      loop("Looking for due work", () => this.poll()),
      loop("Collecting garbage", async () => (this.mayWork ? this.runIfDue() : undefined)),
    ]);
    await this.markTable().catch(warnOf(context, "Marking the table"));
    await this.ledLanes.finish();
    await this.trimmer.finish();
  }

  /** Throws if the table is older than the bucket. Until it has passed, no maintenance is done. */
  async requireStoresToAgree(): Promise<void> {
    this.hasCheckedStores = false;
    await this.checkStores({ isIdle: false });
    this.hasCheckedStores = true;
  }

  isOver(): boolean {
    return this.stop.aborted;
  }

  onFailure(error: unknown, what = "Collecting garbage"): undefined {
    warnOf(this.services.context, what)(error);
  }

  noteUnemptied(lanes: Lane[]): void {
    if (lanes.length > 0) this.noteGarbage();
  }

  /** The lane's leader, which may be this server, does the work once the index names it. */
  visitLane({ journalId }: DueJournal, topic: Topic): Promise<void> {
    return this.scheduleLane(this.services.lanes.get(journalId), topic);
  }

  protected async begin(): Promise<undefined> {
    await this.services.marks.check();
  }

  /** Of the lanes, a run visits only those that no listed topic has, to take them out of the index. */
  protected override async visitDue(due: DueJournal): Promise<void> {
    const { share, all } = this.leadership;
    const { journalId } = due;
    const topic = all.get(journalId);
    if (topic) await this.noteTableWork(topic, { isDurable: false });
    if (share.has(journalId)) await this.wakeReaders(due.name);
    else if (isLaneId(journalId) ? !all.has(journalId) : this.leadership.isMine(journalId)) await super.visitDue(due);
  }

  protected override isMyTable({ journalId }: JournalOwner): boolean {
    return this.leadership.isMine(journalId);
  }

  protected afterDueJournals(): Promise<boolean> {
    return Promise.resolve(!this.isOver());
  }

  private get mayWork(): boolean {
    return this.hasCheckedStores && !this.services.marks.disagreement;
  }

  private noteGarbage(): void {
    this.garbageSinceMs ??= this.services.context.runtime.nowMs();
  }

  private async poll(): Promise<void> {
    const { context, clusterTuning } = this.services;
    if (!isRecent(context.runtime, this.polledAtMs, clusterTuning.pollMs)) {
      this.polledAtMs = context.runtime.nowMs();
      if (!this.mayWork) await this.requireStoresToAgree();
      await this.ledLanes.readIndex();
    }
    if (!isRecent(context.runtime, this.lastMark.atMs, MARK_INTERVAL_MS)) await this.markTable();
  }

  private async markTable(): Promise<void> {
    const { context, marks } = this.services;
    const { recordsIn } = context.meter.counts;
    if (!this.mayWork || !(this.hasWorkedSinceMark || recordsIn > this.lastMark.recordsIn)) return;
    this.lastMark = { atMs: context.runtime.nowMs(), recordsIn };
    this.hasWorkedSinceMark = false;
    await marks.addMark();
  }

  /** Runs at the cluster's check interval, and sooner when this server has made garbage. */
  private async runIfDue(): Promise<void> {
    const { context, laneMaintenance, clusterTuning, trimDelayMs } = this.services;
    const { runtime } = context;
    const { intakeGraceMs } = laneMaintenance.tuning;
    const { leadership, ledLanes } = this;
    // A lane that has left the share may be of a topic that has been deleted.
    if (leadership.share !== this.lastShare && [...this.lastShare.keys()].some((id) => !leadership.share.has(id)))
      this.noteGarbage();
    this.lastShare = leadership.share;

    const { garbageSinceMs } = this;
    const hasGarbage =
      garbageSinceMs !== undefined && !isRecent(runtime, garbageSinceMs, Math.max(intakeGraceMs, trimDelayMs));
    const intervalMs = Math.min(ledLanes.checkIntervalMs, this.isSweeping ? SWEEP_PIECE_INTERVAL_MS : Infinity);
    if (!hasGarbage && isRecent(runtime, this.ranAtMs, intervalMs)) return;
    this.ranAtMs = runtime.nowMs();
    this.garbageSinceMs = undefined;

    const isIndexed = await context.due.isInUse();
    const { swept } = await this.runStages({
      startedAtMs: this.ranAtMs - clusterTuning.pollMs,
      isPastGracePeriod: (generation) => {
        const isPastGracePeriod = isOlderThan(runtime.nowMs(), generation, intakeGraceMs);
        if (!isPastGracePeriod) this.noteGarbage();
        return isPastGracePeriod;
      },
      isIdle: ({ id, state }) =>
        (state.leader === leadership.holder.id && !ledLanes.isVisiting(id)) ||
        (isIndexed && !this.due.has(id) && !leadership.share.has(id)),
    });
    if (swept) this.isSweeping = swept === "piece done";
  }
}
