import { hasCode } from "../base/errors.ts";
import type { Context } from "../storage/context.ts";
import { Documents, jsonCodec } from "../storage/documents.ts";
import type { JournalOwner } from "../storage/due-index.ts";

/**
 * The idle groups and queues that maintenance should visit when a topic changes. Each registers itself as it goes idle,
 * and is taken off when it is woken, so a topic whose readers are busy has none.
 */
export class IdleReaders {
  constructor(private readonly context: Context) {}

  /** The reader must look at the topic after this, since an earlier change will not wake it. */
  async register(topicName: string, { journalId, name }: JournalOwner): Promise<void> {
    await this.of(topicName).update(journalId, (current) => current ?? { name });
  }

  /** Puts the topic's idle readers in the index of due work, and returns them. */
  async wake(topicName: string): Promise<JournalOwner[]> {
    const { due, metadata, observer } = this.context;
    const woken: JournalOwner[] = [];
    for await (const { name: journalId, read } of this.of(topicName).list()) {
      try {
        const owner = { journalId, name: read().value.name };
        await due.markActive(owner);
        woken.push(owner);
      } catch (error) {
        if (!hasCode(error, "data_damaged")) throw error;
        observer.warn(error.message);
      }
      await metadata.purge(`readers/${topicName}`, [journalId]);
    }
    return woken;
  }

  private of(topicName: string): Documents<{ name: string }> {
    return new Documents(this.context, `readers/${topicName}`, jsonCodec("reader"));
  }
}
