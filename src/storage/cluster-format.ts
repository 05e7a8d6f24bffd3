import { coalesce } from "../base/async.ts";
import { NO_BYTES, tooNew, unwrap, wrap } from "../base/envelope.ts";
import { BucketlogError } from "../base/errors.ts";
import { isRecent } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { type Codec, type DocumentContext, Documents } from "./documents.ts";

/** The highest format level that this release knows. docs/format.md says what each level adds. */
export const NEWEST_LEVEL = 9;
/** What KIP-848 groups, share groups, groups' settings and the delay of a first rebalance need. */
export const KAFKA_GROUPS_LEVEL = 7;
/** What the schema registry, validation by schemas and tables need. */
export const SCHEMAS_LEVEL = 8;
/** What MQTT's sessions need. From this level on, every change to a key is announced to open connections. */
export const MQTT_LEVEL = 9;
export const SINGLE_REDRIVE_LEVEL = 9;

const ITEM_NAME = "defaults";
/** An upgrade reaches a process that reads no topic within this time. */
const LEVEL_CACHE_MS = 5 * SECOND_MS;

/** The cluster's format level and its default settings. They share an item, which is read with every topic. */
export interface ClusterItem {
  level: number;
  /** When the cluster left level 1. It is 0 for a cluster that never was at that level, or still is. */
  leftLevel1AtMs: number;
  config: Record<string, string>;
  /** When the request that last changed `config` arrived. One that arrived earlier is refused. */
  configuredAtMs?: number;
}

/** A cluster without the item is at level 1. */
export const FIRST_CLUSTER_ITEM: ClusterItem = { level: 1, leftLevel1AtMs: 0, config: {} };

/** Above level 1 the envelope has version 2, at which a process that knows only level 1 stops. */
const clusterItemCodec: Codec<ClusterItem> = {
  encode: (item) => (item.level === 1 ? wrap("defaults", item.config) : wrap("defaults", item, NO_BYTES, 2)),
  decode(bytes, what) {
    const { header, version } = unwrap("defaults", bytes, what);
    if (version === 1) return { ...FIRST_CLUSTER_ITEM, config: header as ClusterItem["config"] };
    const item = header as ClusterItem;
    if (item.level > NEWEST_LEVEL) throw tooNew("The cluster", `format level ${item.level}`, NEWEST_LEVEL);
    return item;
  },
};

/** The highest format level that any process may write. It only rises, so an old value is always safe to act on. */
export class ClusterFormat {
  /** As last read. */
  level = 1;
  /** As last read. It is Infinity while the cluster is at level 1. */
  leftLevel1AtMs = Infinity;
  private readonly stored: Documents<ClusterItem>;
  private readAtMs = -Infinity;

  readonly read = coalesce(async () => {
    const readAtMs = this.context.runtime.nowMs();
    const item = (await this.stored.get(ITEM_NAME))?.value ?? FIRST_CLUSTER_ITEM;
    this.note(item);
    this.readAtMs = readAtMs;
    return item;
  });

  constructor(private readonly context: DocumentContext) {
    this.stored = new Documents(context, "cluster", clusterItemCodec);
  }

  /** Whether commands of this level may be written. It reads the item only if the last known level is too low. */
  async allows(level: number): Promise<boolean> {
    if (this.level < level && !isRecent(this.context.runtime, this.readAtMs, LEVEL_CACHE_MS)) await this.read();
    return this.level >= level;
  }

  /** Throws unless `allows`. `feature` is the subject of a sentence. */
  async require(level: number, feature: string): Promise<void> {
    if (!(await this.allows(level))) throw needsUpgrade(feature, level, this.level);
  }

  /** For a caller that has met data of this level, and so knows that the cluster has reached it. */
  async catchUpTo(level: number): Promise<void> {
    if (this.level < level) await this.read();
  }

  /** `change` returns its argument to write nothing. */
  async update(change: (current: ClusterItem) => ClusterItem): Promise<ClusterItem> {
    const stored = await this.stored.update(ITEM_NAME, (current) => {
      const next = change(current ?? FIRST_CLUSTER_ITEM);
      return next === FIRST_CLUSTER_ITEM ? current : next;
    });
    return this.note(stored ?? FIRST_CLUSTER_ITEM);
  }

  /**
   * Replaces a damaged item. The old level cannot be known, so it takes the newest. Nor can the old retention, so it sets
   * none: the built-in seven days could delete records that the cluster was meant to keep.
   */
  resetIfDamaged(): Promise<boolean> {
    const config = { "log.retention.ms": "-1" };
    const item = { level: NEWEST_LEVEL, leftLevel1AtMs: this.context.runtime.nowMs(), config };
    return this.stored.replaceIfDamaged(ITEM_NAME, () => item);
  }

  /** For stores that hold nothing yet. */
  async beginAtNewest(): Promise<void> {
    await this.update((current) => (current === FIRST_CLUSTER_ITEM ? { ...current, level: NEWEST_LEVEL } : current));
  }

  private note(item: ClusterItem): ClusterItem {
    this.level = Math.max(this.level, item.level);
    if (item.level > 1) this.leftLevel1AtMs = item.leftLevel1AtMs;
    return item;
  }
}

/** `feature` is the subject of a sentence. */
export function needsUpgrade(feature: string, needed: number, current: number): BucketlogError {
  return new BucketlogError(
    "invalid_request",
    `${feature} needs format level ${needed}, and the cluster is at level ${current}. ` +
      'Once every process runs this release, run "bucketlog upgrade".',
  );
}
