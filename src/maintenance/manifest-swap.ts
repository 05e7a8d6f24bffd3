import { groupBy, inGroupsUpTo } from "../base/collections.ts";
import { required } from "../base/errors.ts";
import { STORED } from "../base/stored-names.ts";
import type { Lane } from "../lane/lanes.ts";
import { type Cleaning, type Manifest, writeManifest } from "../segments/manifest.ts";
import { laneObjectKey, type ObjectContent, type Segment } from "../segments/segment.ts";
import { type SegmentDraft, writeSegments } from "../segments/write-segments.ts";
import type { Context } from "../storage/context.ts";
import type { Settings } from "../topics/settings.ts";
import { idleHintAfter } from "./idle-hint.ts";
import type { Layout } from "./lane-layout.ts";
import { makePage, planPage } from "./paging.ts";
import type { MaintenanceTuning } from "./tuning.ts";

const WINDOWS_HELD = 4;
/** By one swap. A long manifest from before level 5 is left for later ones to finish. */
const MAX_PAGES_WRITTEN = 64;

/** The lane has another leader or a later revision, so this process's work on it can no longer take effect. */
export class Overtaken extends Error {}

export interface Change {
  drafts?: readonly SegmentDraft[];
  /** Segments that are stored already: those that are adopted, or that a page had. */
  listed?: readonly Segment[];
  /** Objects whose segments are all dropped or among the others. So no object keeps a removed record. */
  replaced?: ReadonlySet<string>;
  sealedSlices?: number;
  cleaning?: Iterable<[number, Cleaning]>;
}

/** How every kind of maintenance takes effect: write new objects, then swap them in with one entry. */
export class Swap {
  readonly manifest: Manifest;
  readonly settings: Settings;
  readonly tuning: MaintenanceTuning;
  private readonly revision: number;
  private readonly oldManifestKey: string | null;
  private readonly written: string[] = [];

  constructor(
    readonly context: Context,
    readonly lane: Lane,
    private readonly epoch: number,
    private readonly layout: Layout,
  ) {
    ({ manifest: this.manifest, settings: this.settings, tuning: this.tuning } = layout);
    this.revision = layout.state.revision;
    this.oldManifestKey = layout.state.manifest;
  }

  get heldFrom(): Layout["heldFrom"] {
    return this.layout.heldFrom;
  }

  async commit({
    drafts = [],
    listed = [],
    replaced = new Set(),
    sealedSlices = 0,
    cleaning = [],
  }: Change): Promise<void> {
    const { context, lane, epoch, revision } = this;
    const added: Segment[][] = [];
    for (const shared of this.intoObjects(drafts)) added.push(await this.write(shared));
    const changed = this.manifest.replacing(replaced, [...listed, ...added.flat()], cleaning);
    const manifest = lane.level >= 5 ? await this.withPages(changed) : changed;
    const key = manifest.segments.length + manifest.cleaning.size > 0 ? this.newKey("manifest") : null;
    if (key !== null) await writeManifest(context, key, manifest);

    const hint = idleHintAfter(this.layoutWith(manifest), key);
    const swap = { kind: "swap", epoch, revision, manifest: key, sealedSlices, [STORED.idleHint]: hint } as const;
    const { kind } = await lane.append(swap);
    // Either way the revision is over, so objects that are unused now stay so. If this fails, the garbage collector deletes them.
    const unused = kind === "done" ? [...replaced, this.oldManifestKey] : this.written;
    await context.objects.delete(unused.filter((object) => object !== null));
    if (kind !== "done") {
      context.observer.count("swap_refused");
      throw new Overtaken();
    }
    // Raising the level ends a revision, so it cannot be part of a swap. The next one makes the pages.
    if (lane.level < 5 && context.format.level >= 5 && planPage(this.layoutWith(manifest)))
      await lane.append({ kind: "allow-pages" });
  }

  private layoutWith(manifest: Manifest): Layout {
    return { ...this.layout, state: this.lane.state, manifest, damaged: undefined };
  }

  private async withPages(unpaged: Manifest): Promise<Manifest> {
    let manifest = unpaged;
    for (let count = 0; count < MAX_PAGES_WRITTEN; count++) {
      const objects = planPage(this.layoutWith(manifest));
      if (!objects) break;
      const key = this.newKey("page");
      const { page, summaries } = makePage(this.layoutWith(manifest), objects, key);
      await writeManifest(this.context, key, page);
      manifest = manifest.replacing(objects, summaries, []);
      this.context.observer.count("manifest_paged");
    }
    return manifest;
  }

  private intoObjects(drafts: readonly SegmentDraft[]): SegmentDraft[][] {
    const { tinySegmentBytes, ownObjectBytes, maxSharedObjectBytes } = this.tuning;
    const ownBytes = Math.min(ownObjectBytes, this.settings["segment.bytes"] / 2);
    const bySize = groupBy(drafts, ({ logBytes }) =>
      logBytes < tinySegmentBytes ? "tiny" : logBytes < ownBytes ? "small" : "own",
    );
    return [...bySize].flatMap(([size, alike]) =>
      inGroupsUpTo(size === "own" ? 0 : maxSharedObjectBytes, alike, ({ logBytes }) => logBytes),
    );
  }

  private write(drafts: SegmentDraft[]): Promise<Segment[]> {
    const key = this.newKey(drafts.length > 1 ? "shared" : required(drafts[0], "a draft"));
    return writeSegments(this.context, key, drafts, {
      laneId: this.lane.id,
      indexIntervalBytes: this.settings["index.interval.bytes"],
      maxBufferedObjectBytes: WINDOWS_HELD * this.tuning.windowBytes,
    });
  }

  private newKey(content: ObjectContent): string {
    const key = laneObjectKey(this.lane.id, content, this.revision, this.context.runtime.newId());
    this.written.push(key);
    return key;
  }
}
