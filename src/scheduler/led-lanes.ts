import { isDeepStrictEqual } from "node:util";
import { warnOf } from "../base/repeat.ts";
import { isRecent } from "../base/runtime.ts";
import type { Leadership } from "../cluster/leadership.ts";
import type { ClusterServices } from "../cluster/services.ts";
import { wakeIdleReaders } from "../journal/idle-readers.ts";
import { type Lane, laneIdsOf } from "../lane/lanes.ts";
import { isSealDue } from "../maintenance/seal.ts";
import { type DueJournal, isLaneId, type JournalOwner, noteActive, notInIndex, SOON_MS } from "../storage/due-index.ts";
import { scheduleTable } from "../topics/table-progress.ts";
import type { Topic } from "../topics/topic.ts";
import type { Scheduler } from "./scheduler.ts";

/** A lane is read at this fraction of the time for which it has been quiet, from one to three times `pollMs`. */
const QUIET_FRACTION = 1 / 8;
const MAX_POLL_FACTOR = 3;

/** A lane of this server's share that the index of due work names. At level 1, that is every lane. */
interface Watched {
  due: DueJournal;
  visitedAtMs: number;
  expiredAtMs: number;
  /** The lane's last entry, and when that was first seen. */
  latest: { position: number; seenAtMs: number };
  /** When the lane was last worked on, until its journal has been trimmed after that and the entries have gone. */
  workedAtMs?: number;
  failed: boolean;
}

/** Decides when a server visits each of the lanes that it leads. */
export class LedLanes {
  readonly watched = new Map<string, Watched>();
  /** The cluster's `log.retention.check.interval.ms`, as last read. */
  checkIntervalMs = Infinity;
  private readonly visits = new Map<string, Promise<void>>();
  /** The index as last read, with what this process has added to it since. */
  private due = new Map<string, DueJournal>();
  private unknownLanes = new Set<string>();

  constructor(
    private readonly services: ClusterServices,
    private readonly leadership: Leadership,
    private readonly scheduler: Scheduler,
    private readonly onStep: () => void,
  ) {}

  noteActive(owner: JournalOwner): void {
    noteActive(this.due, owner);
  }

  isVisiting(laneId: string): boolean {
    return this.visits.has(laneId);
  }

  /** Learns what other processes have made due. */
  async readIndex(): Promise<void> {
    this.checkIntervalMs = (await this.services.catalogue.defaults.read()).checkIntervalMs;
    this.due = await this.services.context.due.readDue();
    const unknown = [...this.due.keys()].filter((id) => isLaneId(id) && !this.leadership.all.has(id));
    if (unknown.some((id) => !this.unknownLanes.has(id))) this.leadership.listAgainSoon();
    this.unknownLanes = new Set(unknown);
  }

  /** Starts maintenance on each lane that may need it, beginning with the one visited longest ago. */
  async startVisits(): Promise<void> {
    const { context, clusterTuning } = this.services;
    this.updateWatched(await context.due.isInUse());
    const waiting = [...this.watched]
      .filter(([laneId, watched]) => !this.visits.has(laneId) && this.needsVisit(laneId, watched))
      .sort(([, left], [, right]) => left.visitedAtMs - right.visitedAtMs);
    for (const [laneId, watched] of waiting) {
      while (this.visits.size >= clusterTuning.parallelVisits) await Promise.race(this.visits.values());
      if (this.scheduler.isOver()) return;
      const visit = this.visit(laneId, watched)
        .catch((error: unknown) => {
          watched.failed = true;
          this.scheduler.noteLikelyGarbage(laneId);
          warnOf(context, `Maintaining topic ${watched.due.name}`)(error);
        })
        .finally(() => this.visits.delete(laneId));
      this.visits.set(laneId, visit);
    }
  }

  async finish(): Promise<void> {
    await Promise.all(this.visits.values());
  }

  private updateWatched(isIndexed: boolean): void {
    const { share } = this.leadership;
    for (const laneId of this.watched.keys())
      if (!share.has(laneId) || (isIndexed && !this.due.has(laneId))) this.watched.delete(laneId);
    const nowMs = this.services.context.runtime.nowMs();
    for (const journalId of isIndexed ? this.due.keys() : share.keys()) {
      const topic = share.get(journalId);
      if (!topic) continue;
      const due = this.due.get(journalId) ?? notInIndex({ journalId, name: topic.name });
      // Retention counts as applied when the topic was made, so that a server which never runs for long still applies it.
      const expiredAtMs = Math.min(nowMs, topic.createdAtMs);
      const latest = { position: 0, seenAtMs: nowMs };
      const fresh = { due, visitedAtMs: 0, latest, expiredAtMs, workedAtMs: nowMs, failed: false };
      this.watched.set(journalId, Object.assign(this.watched.get(journalId) ?? fresh, { due }));
    }
  }

  /** Between its reads, a lane is judged by what this process knows of it. The cache of lanes may have dropped that. */
  private needsVisit(laneId: string, watched: Watched): boolean {
    const { context, clusterTuning, lanes } = this.services;
    const { runtime } = context;
    const { pollMs } = clusterTuning;
    const quietMs = runtime.nowMs() - watched.latest.seenAtMs;
    const intervalMs = Math.min(MAX_POLL_FACTOR * pollMs, Math.max(pollMs, quietMs * QUIET_FRACTION));
    if (!isRecent(runtime, watched.visitedAtMs, intervalMs)) return true;
    const [lane, topic] = [lanes.peek(laneId), this.leadership.share.get(laneId)];
    if (watched.failed || !topic || lane?.state.leader !== this.leadership.holder.id) return false;
    return !isRecent(runtime, watched.expiredAtMs, this.checkIntervalMs) || this.isSealDueIn(0, lane, topic);
  }

  private isSealDueIn(delayMs: number, { state }: Lane, { settings }: Topic): boolean {
    const { context, laneMaintenance } = this.services;
    const layout = { state, ...laneMaintenance.inputsFor(settings), nowMs: context.runtime.nowMs() + delayMs };
    return isSealDue(layout, laneMaintenance.tuning.maxIntakeAgeMs);
  }

  private async visit(laneId: string, watched: Watched): Promise<void> {
    const { context, laneMaintenance, lanes, clusterTuning, trimDelayMs } = this.services;
    const { runtime } = context;
    const { due } = watched;
    const [lane, topic] = [lanes.get(laneId), this.leadership.share.get(laneId)];
    const expire = !isRecent(runtime, watched.expiredAtMs, this.checkIntervalMs);
    Object.assign(watched, { visitedAtMs: runtime.nowMs(), failed: false });
    if (!topic) return;
    if (!isRecent(runtime, lane.currentAtMs, clusterTuning.pollMs)) await lane.catchUp();
    await this.leadership.claim(lane);
    const { leader, leaderEpoch } = lane.state;
    if (lane.position > watched.latest.position)
      watched.latest = { position: lane.position, seenAtMs: runtime.nowMs() };
    if (leader !== this.leadership.holder.id) return;

    const isTrimDue = watched.workedAtMs !== undefined && !isRecent(runtime, watched.workedAtMs, trimDelayMs);
    const hasWorkSoon = (watched.workedAtMs !== undefined && !isTrimDue) || this.isSealDueIn(SOON_MS, lane, topic);
    const mayGoIdle = due.finishedItems.length > 0 && !due.isActive && !hasWorkSoon;
    const { hadWork, areEntriesDeleted } = await this.scheduler.maintainLane(lane, topic, {
      expire,
      maxIntakeAgeMs: laneMaintenance.tuning.maxIntakeAgeMs,
      isOver: () => this.scheduler.isOver() || !this.leadership.share.has(laneId),
      onStep: this.onStep,
      asLeader: (work) => work(leaderEpoch),
      needsTrimming: (hadWork) => hadWork !== undefined && (hadWork || isTrimDue || expire || mayGoIdle),
    });
    if (expire) watched.expiredAtMs = watched.visitedAtMs;
    if (hadWork || !areEntriesDeleted) watched.workedAtMs = runtime.nowMs();
    else if (isTrimDue) watched.workedAtMs = undefined;
    const hasSpareItems = due.finishedItems.length > Number(!due.isActive);
    if (areEntriesDeleted && ((mayGoIdle && !hadWork) || hasSpareItems)) await this.reschedule(lane, due);
  }

  /** The settings are read afresh, since the listing may not show a change yet, and nothing else would come back for it. */
  private async reschedule(lane: Lane, due: DueJournal): Promise<void> {
    const { context, catalogue, laneMaintenance } = this.services;
    await wakeIdleReaders(context, due.name);
    await context.due.reschedule(due, lane, async () => {
      const topic = await catalogue.read(due.name);
      if (!topic || !laneIdsOf(topic).includes(lane.id)) return Infinity;
      if (topic.settings["table.enabled"]) await scheduleTable(context, topic);
      if (!isDeepStrictEqual(topic.settings, this.leadership.share.get(lane.id)?.settings))
        this.leadership.listAgainSoon();
      return laneMaintenance.nextWorkMs(lane, topic);
    });
    due.finishedItems = [];
  }
}
