import { resolve } from "node:path";
import { hasCode, messageOf } from "./base/errors.ts";
import type { Observer } from "./base/observer.ts";
import { KIB, MIB } from "./base/sizes.ts";
import { systemRuntime } from "./base/system-runtime.ts";
import { closable, createBucketlog, type OpenBucketlog, type Options } from "./bucketlog.ts";
import { describeOlderProcesses, upgrade } from "./cluster/upgrade.ts";
import type { AwsStorage } from "./open-aws.ts";

export type { OpenBucketlog };
export { UnreachableStore } from "./storage/storage-error.ts";
export type StorageConfig = { dataDir: string } | AwsStorage;

/** A local disk has no price, no limit on requests and little latency to hide, and the system caches it already. */
const EMBEDDED = {
  cacheBytes: 24 * MIB,
  /** An inline flush takes one commit, and an object two more syncs. */
  produce: { maxInlineBytes: 64 * KIB, adoptable: { sliceBytes: 64 * KIB, runBytes: 8 * KIB, blockBytes: MIB } },
  journal: { putUnitsPerSecond: Infinity, deleteUnitsPerSecond: Infinity },
  maintenance: { sealBytes: 16 * MIB, maxCopyingBytes: 48 * MIB, windowBytes: 2 * MIB },
  /** Lanes that are maintained together share their commits and syncs. Only two at a time have memory to copy much. */
  cluster: { parallelVisits: 32 },
} satisfies Options;

export interface OpenOptions extends Options {
  /** Leaves a data folder at its format level, which is otherwise raised unless an older release is using the folder. */
  keepLevel?: boolean;
}

/** Builds the services on real stores. Only the chosen adapters are loaded. */
export async function openBucketlog(
  storage: StorageConfig,
  observer: Observer,
  options: OpenOptions = {},
): Promise<OpenBucketlog> {
  if (!("dataDir" in storage)) return (await import("./open-aws.ts")).openOnAws(storage, observer, options);
  const stores = await (await import("./storage/adapters/embedded.ts")).openEmbeddedStores(storage.dataDir);
  const bucketlog = createBucketlog(stores, systemRuntime, observer, {
    ...options,
    checkRoom: stores.checkRoom,
    objectsRoot: stores.objectsRoot,
    autoCreateTopics: options.autoCreateTopics ?? true,
    cacheBytes: options.cacheBytes ?? EMBEDDED.cacheBytes,
    produce: { ...EMBEDDED.produce, ...options.produce },
    journal: { ...EMBEDDED.journal, ...options.journal },
    maintenance: { ...EMBEDDED.maintenance, ...options.maintenance },
    cluster: { ...EMBEDDED.cluster, ...options.cluster },
  });
  const opened = closable(bucketlog, stores, resolve(storage.dataDir));
  if (!options.keepLevel) await raiseLevelIfAble(opened);
  return opened;
}

/** A folder that cannot be raised, such as on a full disk, can still be read. */
async function raiseLevelIfAble(bucketlog: OpenBucketlog): Promise<void> {
  const { observer } = bucketlog.context;
  try {
    const report = await upgrade(bucketlog);
    if (report.olderProcesses.length === 0) return;
    observer.warn(`The data folder stays at format level ${report.from}. ${describeOlderProcesses(report)}`);
  } catch (error) {
    if (hasCode(error, "format_too_new")) {
      await bucketlog.close();
      throw error;
    }
    observer.warn(`Raising the data folder's format level failed: ${messageOf(error)}`);
  }
}
