import { ByteBudget } from "../base/byte-budget.ts";
import { type BucketlogError, DamagedData, hasCode, required } from "../base/errors.ts";
import { MissingData } from "../journal/missing-data.ts";
import type { Lane } from "../lane/lanes.ts";
import { withManifest } from "../segments/manifest.ts";
import { SegmentScanner } from "../segments/segment-scanner.ts";
import type { Context } from "../storage/context.ts";
import type { Catalogue } from "../topics/catalogue.ts";
import type { Settings } from "../topics/settings.ts";
import { heldForTable } from "../topics/table-progress.ts";
import type { Topic } from "../topics/topic.ts";
import { Compaction } from "./compaction.ts";
import { isIdleByHint } from "./idle-hint.ts";
import type { Layout } from "./lane-layout.ts";
import { Overtaken, Swap } from "./manifest-swap.ts";
import { hasWork, nextWorkMsOf, planMergesUnlessBusy } from "./next-work.ts";
import { openPages } from "./open-pages.ts";
import { planOpeningAtStart } from "./paging.ts";
import { planCompaction } from "./plan-compaction.ts";
import { planCuts } from "./plan-merges.ts";
import { planExpiry } from "./retention.ts";
import { Rewrite } from "./rewrite-segments.ts";
import { copiedBytesOf, isSealDue, planSeal, seal } from "./seal.ts";
import type { MaintenanceTuning } from "./tuning.ts";

const MAX_OBJECTS_AVOIDED = 16;

export interface VisitOptions {
  /** Whether to apply retention, which a server does only every so often. */
  expire: boolean;
  maxIntakeAgeMs: number;
  /** Called between swaps. A visit always makes its first swap, so that there is progress however little time it has. */
  isOver: () => boolean;
  onStep?: (kind: StepKind) => void;
}

type LayoutInputs = Omit<Layout, "state" | "manifest">;

/** A cut drops or rewrites the segments that hold records from before their partition's start. */
export type StepKind = "expiries" | "seals" | "compactions" | "cuts" | "merges";

/** Does the work of a lane's leader, on a server or in a single run. */
export class LaneMaintenance {
  private readonly copying: ByteBudget;

  constructor(
    private readonly context: Context,
    private readonly catalogue: Catalogue,
    readonly tuning: MaintenanceTuning,
  ) {
    this.copying = new ByteBudget(tuning.maxCopyingBytes);
  }

  /** Whether the lane has work, by its state as last read. It reads at most the manifest, and writes nothing. */
  async isDue(lane: Lane, topic: Topic, visit: VisitOptions): Promise<boolean> {
    const { settings } = topic;
    if (isIdleByHint(lane.state, settings, this.context.runtime.nowMs())) return false;
    const hasWorkWith = (heldFrom?: Layout["heldFrom"]): Promise<boolean> =>
      withManifest(this.context, lane, (manifest) =>
        hasWork({ state: lane.state, manifest, heldFrom, ...this.inputsFor(settings) }, visit),
      );
    if (!(await hasWorkWith())) return false;
    return !settings["table.enabled"] || hasWorkWith(await heldForTable(this.context, topic));
  }

  /** When the lane will next need a visit. That is now if it has entries to trim. */
  async nextWorkMs(lane: Lane, { settings }: Topic): Promise<number> {
    const { state } = lane;
    if (!lane.isTrimmed) return 0;
    if (isIdleByHint(state, settings, this.context.runtime.nowMs()))
      return settings["cleanup.policy"].delete ? required(state.idleHint?.quiet, "an idle hint").untilMs + 1 : Infinity;
    return withManifest(this.context, lane, (manifest) =>
      nextWorkMsOf({ state: lane.state, manifest, ...this.inputsFor(settings) }, this.tuning.maxIntakeAgeMs),
    );
  }

  /** Does what is due, as the leader of this epoch. It returns quietly if another process overtakes it. */
  async work(lane: Lane, topic: Topic, epoch: number, visit: VisitOptions): Promise<void> {
    // The time is taken before the settings are read. So whatever this visit removes was due for removal at a moment
    // when these were the settings, however long the process is frozen from here on.
    const nowMs = this.context.runtime.nowMs();
    const current = await this.catalogue.read(topic.name);
    if (current?.id !== topic.id) return;
    const inputs = { ...this.inputsFor(current.settings), nowMs, heldFrom: await heldForTable(this.context, current) };
    const work = new LaneWork(this.context, this.copying, lane, epoch, visit, inputs);
    await work.run().catch((error: unknown) => {
      if (!(error instanceof Overtaken)) throw error;
    });
  }

  inputsFor(settings: Settings): LayoutInputs {
    const { runtime, format } = this.context;
    return { settings, tuning: this.tuning, nowMs: runtime.nowMs(), agedFromArrivalAfterMs: format.leftLevel1AtMs };
  }
}

class LaneWork {
  private readonly scanner: SegmentScanner;
  /** The revision from which the latest step was planned. */
  private revision: number | undefined;
  private steps = 0;
  private heldBytes = 0;
  private readonly damaged = new Set<string>();

  constructor(
    private readonly context: Context,
    private readonly copying: ByteBudget,
    private readonly lane: Lane,
    private readonly epoch: number,
    private readonly visit: VisitOptions,
    private readonly inputs: LayoutInputs,
  ) {
    this.scanner = new SegmentScanner(context, inputs.tuning.windowBytes);
  }

  /**
   * Expiry goes first, so that nothing is copied only to be dropped. Damage stops only the work that needs that object:
   * above all, retention can still drop a damaged segment, and new records are still sealed.
   */
  async run(): Promise<void> {
    const failures: unknown[] = [];
    for (const job of [
      () => this.expire(),
      () => this.seal(),
      () => this.rewrite("cuts"),
      () => this.compact(),
      () => this.rewrite("merges"),
    ]) {
      for (let again = true; again;) {
        again = await job()
          .then(
            () => false,
            async (error: unknown) => {
              if (!hasCode(error, "data_damaged")) throw error;
              if (error instanceof MissingData) await this.requireSameRevision();
              failures.push(error);
              return this.avoid(error);
            },
          )
          .finally(() => this.releaseMemory());
      }
    }
    if (failures.length > 0) throw failures[0];
  }

  /** A missing object may only have been replaced: by another leader, or by this one through another copy of the lane. */
  private async requireSameRevision(): Promise<void> {
    await this.lane.catchUp();
    if (this.lane.state.closed || this.lane.state.revision !== this.revision) throw new Overtaken();
  }

  /** True if the error names an object that plans will leave out from now on. */
  private avoid(error: BucketlogError): boolean {
    const key = error instanceof DamagedData ? error.objectKey : undefined;
    if (key === undefined || this.damaged.has(key) || this.damaged.size >= MAX_OBJECTS_AVOIDED) return false;
    this.damaged.add(key);
    return true;
  }

  /** Retention sees only the first segment of a page, so it goes on once the page has been opened. */
  private async expire(): Promise<void> {
    while (this.visit.expire) {
      await this.raiseStarts();
      const next = await this.plan(planOpeningAtStart);
      if (!next) return;
      await openPages(next.swap, next.plan);
      this.noteStep("cuts");
    }
  }

  private async raiseStarts(): Promise<void> {
    const starts = await this.plan(planExpiry);
    if (!starts?.plan.length) return;
    const { kind } = await this.lane.append({ kind: "truncate", starts: starts.plan, epoch: this.epoch });
    if (kind !== "done") throw new Overtaken();
    this.context.observer.count("expired");
    this.noteStep("expiries");
  }

  /** Records committed during the visit are left for the next, or a visit to a busy lane would never end. */
  private async seal(): Promise<void> {
    if (!isSealDue({ state: this.lane.state, ...this.inputs }, this.visit.maxIntakeAgeMs)) return;
    const throughEntry = this.lane.position;
    for (let next; (next = await this.plan((layout) => planSeal(layout, throughEntry)));) {
      if (!(await this.holdMemory(copiedBytesOf(next.plan)))) return;
      await seal(next.swap, next.plan);
      this.noteStep("seals");
    }
  }

  private async rewrite(kind: "cuts" | "merges"): Promise<void> {
    for (let next; (next = await this.plan(kind === "cuts" ? planCuts : planMergesUnlessBusy));) {
      const { swap, plan: replaced } = next;
      if (!(await this.holdMemory(this.inputs.tuning.sealBytes))) return;
      // A plan has either pages or other objects.
      if (swap.manifest.segments.some(({ object, page }) => page && replaced.has(object)))
        await openPages(swap, replaced);
      else await swap.commit({ drafts: await new Rewrite(swap, this.scanner).drafts(replaced), replaced });
      if (kind === "merges") this.context.observer.count("merged");
      this.noteStep(kind);
    }
  }

  private async compact(): Promise<void> {
    for (let next; (next = await this.plan(planCompaction))?.plan.length;) {
      if (!(await this.holdMemory(this.inputs.tuning.sealBytes))) return;
      const compaction = await Compaction.begin(
        next.swap,
        this.scanner,
        next.plan,
        this.inputs.nowMs,
        this.visit.isOver,
      );
      for (let swap: Swap | undefined = next.swap; swap;) {
        await compaction.step(swap);
        this.noteStep("compactions");
        swap = compaction.isDone ? undefined : (await this.plan(() => true))?.swap;
      }
    }
  }

  /** A plan, with a swap that starts from the same state. Undefined when there is none, or the time is up. */
  private async plan<Plan>(
    decide: (layout: Layout) => Plan | undefined,
  ): Promise<{ plan: Plan; swap: Swap } | undefined> {
    if (this.steps > 0 && this.visit.isOver()) return undefined;
    this.revision = this.lane.state.revision;
    return withManifest(this.context, this.lane, (manifest) => {
      const { state } = this.lane;
      if (state.closed || state.leaderEpoch !== this.epoch) throw new Overtaken();
      this.revision = state.revision;
      const layout = { state, manifest, damaged: this.damaged, ...this.inputs };
      const plan = decide(layout);
      return plan === undefined ? undefined : { plan, swap: new Swap(this.context, this.lane, this.epoch, layout) };
    });
  }

  /** Waits for memory for the next step, in place of the last one's. False if the time ran out during that wait. */
  private async holdMemory(sizeBytes: number): Promise<boolean> {
    this.releaseMemory();
    const isFree = this.copying.isFree(sizeBytes);
    await this.copying.takeWhenFree((this.heldBytes = sizeBytes));
    return isFree || !this.visit.isOver();
  }

  private releaseMemory(): void {
    this.copying.giveBack(this.heldBytes);
    this.heldBytes = 0;
  }

  private noteStep(kind: StepKind): void {
    this.steps++;
    this.visit.onStep?.(kind);
  }
}
