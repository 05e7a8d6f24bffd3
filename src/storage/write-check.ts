import { MIB } from "../base/sizes.ts";
import { MAX_VALUE_BYTES } from "./metadata-store.ts";
import { sizeOf } from "./object-store.ts";
import { StorageError } from "./storage-error.ts";
import type { Stores } from "./stores.ts";

const PROBE_ITEM = { space: "probes", name: "write" };
/** Under the one prefix where every role that answers requests may both write and delete. It is never read. */
const PROBE_KEY = "log/checkpoints/probe";
const MAX_PROBE_BYTES = 4 * MIB;

/**
 * Knows whether the stores take writes. It costs nothing while they do: only after a store has refused a write, as for a
 * full disk or a missing permission, does `check` write to it, until that succeeds.
 */
export class WriteCheck {
  /** The same stores, with their puts watched. */
  readonly watched: Stores;
  /** The size of each store's last refused write. A smaller one may well succeed on a disk that is all but full. */
  private readonly refusedBytes = new Map<keyof Stores, number>();

  constructor(
    private readonly stores: Stores,
    private readonly checkRoom?: () => void,
  ) {
    const { objects, metadata } = stores;
    this.watched = {
      objects: {
        ...objects,
        put: (key, body) => objects.put(key, body).catch(this.noteRefusal("objects", sizeOf(body))),
      },
      metadata: {
        ...metadata,
        put: (key, item, ifVersion) =>
          metadata.put(key, item, ifVersion).catch(this.noteRefusal("metadata", item.value.length)),
      },
    };
  }

  /** Throws the cause if writes would be refused. `version` must be new each time. */
  async check(version: string): Promise<void> {
    const { objects, metadata } = this.stores;
    this.checkRoom?.();
    for (const [store, sizeBytes] of this.refusedBytes) {
      if (store === "objects") {
        await objects.put(PROBE_KEY, [Buffer.alloc(Math.min(sizeBytes, MAX_PROBE_BYTES))]);
        await objects.delete([PROBE_KEY]);
      } else {
        await metadata.put(PROBE_ITEM, { version, value: Buffer.alloc(Math.min(sizeBytes, MAX_VALUE_BYTES)) }, null);
        await metadata.purge(PROBE_ITEM.space, [PROBE_ITEM.name]);
      }
      this.refusedBytes.delete(store);
    }
  }

  private noteRefusal(store: keyof Stores, sizeBytes: number): (error: unknown) => never {
    return (error) => {
      if (error instanceof StorageError && error.failure === "rejected") this.refusedBytes.set(store, sizeBytes);
      throw error;
    };
  }
}
