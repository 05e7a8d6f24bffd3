import { checksum } from "../base/checksum.ts";
import { wrap } from "../base/envelope.ts";
import { BucketlogError, messageOf } from "../base/errors.ts";
import { MQTT_LEVEL } from "../storage/cluster-format.ts";
import type { Context } from "../storage/context.ts";
import { itemPages } from "../storage/paging.ts";

const SPACE = "access-changes";
/** Part of the format. One read covers all the items, and a change makes a server check this fraction of its callers. */
const SHARDS = 64;

/** `caller` is a key's id, or `jwt:` and a subject. */
export function shardOf(caller: string): string {
  return String(checksum(Buffer.from(caller)) % SHARDS);
}

/**
 * Tells servers which keys and subjects may have changed, so that they need not keep reading those of their open
 * connections. Each shard of the callers has an item, of which only the version matters.
 */
export class AccessChanges {
  /** Told at once of the changes that this process makes. */
  readonly listeners = new Set<(shard: string) => void>();

  constructor(private readonly context: Pick<Context, "metadata" | "runtime" | "format">) {}

  /** Call it after a change has been stored, and before that is acknowledged. */
  async announce(caller: string): Promise<void> {
    const { metadata, runtime, format } = this.context;
    const key = { space: SPACE, name: shardOf(caller) };
    for (const listener of this.listeners) listener(key.name);
    try {
      if (format.level < MQTT_LEVEL && (await format.read()).level < MQTT_LEVEL) return;
      const { version = null } = (await metadata.get(key)) ?? {};
      // If this loses a race, the winner has given the item a new version since the change, which is all that is needed.
      await metadata.put(key, { version: runtime.newId(), value: wrap("change", {}) }, version);
    } catch (error) {
      const detail = `The change is stored, but open connections may not have been told of it. Repeat it. ${messageOf(error)}`;
      throw new BucketlogError("outcome_unknown", detail);
    }
  }

  /** By shard. Undefined while the cluster may have processes that announce nothing. */
  async readVersions(): Promise<Map<string, string> | undefined> {
    const { metadata, format } = this.context;
    if (!(await format.allows(MQTT_LEVEL))) return undefined;
    const versions = new Map<string, string>();
    for await (const page of itemPages(metadata, { space: SPACE }))
      for (const { name, version } of page) versions.set(name, version);
    return versions;
  }
}
