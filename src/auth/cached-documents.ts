import { unlessEmpty } from "../base/collections.ts";
import { unlessDamaged } from "../base/errors.ts";
import { recentMap } from "../base/recent-map.ts";
import { isRecent, type Runtime } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import { type Codec, type DocumentContext, Documents, type Versioned } from "../storage/documents.ts";

/** A change to a key or a role, and a cluster's first key, take effect in every process within this time. */
export const AUTH_CACHE_MS = 5 * SECOND_MS;
export const MAX_CACHED = 10_000;

export interface Page<Entry> {
  entries: Entry[];
  damaged?: string[];
  next?: string;
}

/** The keys or the roles: documents that every request needs, and so are cached for a short time. */
export class CachedDocuments<Value> extends Documents<Value> {
  private readonly cached = recentMap<{ stored: Versioned<Value>; readAtMs: number }>(MAX_CACHED);
  private readonly runtime: Runtime;

  constructor(context: DocumentContext, space: string, codec: Codec<Value>) {
    super(context, space, codec);
    this.runtime = context.runtime;
  }

  /** The document, if it was read within `AUTH_CACHE_MS`. */
  recent(name: string): Versioned<Value> | undefined {
    const known = this.cached.get(name);
    return known && isRecent(this.runtime, known.readAtMs, AUTH_CACHE_MS) ? known.stored : undefined;
  }

  /** Reads the document and caches it. Absence is not cached, so that guesses cannot evict real documents. */
  async refresh(name: string): Promise<Versioned<Value> | undefined> {
    const readAtMs = this.runtime.nowMs();
    const stored = await this.get(name);
    if (stored) this.cached.set(name, { stored, readAtMs });
    return stored;
  }

  /** For a document that is known to have changed. */
  forget(name: string): void {
    this.cached.delete(name);
  }

  /** The process that makes a change applies it to its own requests at once. */
  override update<Next extends Value | undefined>(
    name: string,
    change: (current: Value | undefined) => Next,
  ): Promise<Next> {
    return super.update(name, change).finally(() => this.forget(name));
  }

  /** In order of name. `describe` returns undefined to leave a document out. */
  async page<Entry>(
    limit: number,
    after: string | undefined,
    describe: (value: Value) => Entry | undefined,
  ): Promise<Page<Entry>> {
    const entries: Entry[] = [];
    const damaged: string[] = [];
    let next: string | undefined;
    for await (const { name, read } of this.list({ after })) {
      if (entries.length === limit) return { entries, damaged: unlessEmpty(damaged), next };
      const stored = unlessDamaged(read);
      const entry = stored && describe(stored.value);
      if (!stored) damaged.push(name);
      if (entry !== undefined) entries.push(entry);
      next = name;
    }
    return { entries, damaged: unlessEmpty(damaged) };
  }
}
