import { inChunksOf } from "../base/collections.ts";
import { unlessDamaged } from "../base/errors.ts";
import { isOlderThan } from "../base/runtime.ts";
import { DAY_MS } from "../base/sizes.ts";
import { type DocumentContext, Documents, jsonCodec } from "../storage/documents.ts";
import { MAX_NAMES_PER_PURGE } from "../storage/metadata-store.ts";

const SPACE = "mqtt-takeovers";

/**
 * Tells a server to close one of its connections, whose session another process wants or has taken. A notice is a hint:
 * without it, the connection is closed when it next saves its session.
 */
export class TakeoverNotices {
  private readonly stored: Documents<{ atMs: number }>;

  constructor(private readonly context: DocumentContext) {
    this.stored = new Documents(context, SPACE, jsonCodec("takeover"));
  }

  async leave({ serverId, id }: { serverId: string; id: string }): Promise<void> {
    await this.stored.replace(`${serverId}.${id}`, null, { atMs: this.context.runtime.nowMs() });
  }

  /** Passes on the id of each connection that this server has a notice about, and deletes the notices. */
  async take(serverId: string, close: (connectionId: string) => void): Promise<void> {
    const names: string[] = [];
    for await (const { name } of this.stored.list({ after: `${serverId}.`, through: `${serverId}/` })) {
      close(name.slice(serverId.length + 1));
      names.push(name);
    }
    await this.delete(names);
  }

  /** For those whose server never came back. */
  async deleteOld(): Promise<void> {
    const names: string[] = [];
    for await (const { name, read } of this.stored.list())
      if (isOlderThan(this.context.runtime.nowMs(), unlessDamaged(read)?.value.atMs ?? 0, DAY_MS)) names.push(name);
    await this.delete(names);
  }

  private async delete(names: string[]): Promise<void> {
    for (const some of inChunksOf(MAX_NAMES_PER_PURGE, names)) await this.context.metadata.purge(SPACE, some);
  }
}
