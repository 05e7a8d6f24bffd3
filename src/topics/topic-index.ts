import { coalesce } from "../base/async.ts";
import { unlessDamaged } from "../base/errors.ts";
import { recentMap } from "../base/recent-map.ts";
import { isRecent, type Runtime } from "../base/runtime.ts";
import { MINUTE_MS, SECOND_MS } from "../base/sizes.ts";
import type { Catalogue } from "./catalogue.ts";
import type { TopicEntry } from "./topic.ts";

const MAX_KNOWN_IDS = 100_000;
/** The catalogue's change marker is only a hint, so a listing is trusted for no longer than this. */
const MAX_LISTING_AGE_MS = { forNames: 5 * MINUTE_MS, forUnknownId: 30 * SECOND_MS };

export type IndexedTopic = Pick<TopicEntry, "id" | "name" | "partitionCount">;

export interface TopicListing {
  /** A topic whose item is damaged has no value. */
  byName: ReadonlyMap<string, IndexedTopic | undefined>;
  namesById: ReadonlyMap<string, string>;
  version: string | null;
  readAtMs: number;
}

/** Finds topics by id or by pattern. The catalogue is keyed by name, so this lists it, but only when it has changed. */
export class TopicIndex {
  /** An id never changes its name, so these cannot go stale. */
  private readonly known = recentMap<string>(MAX_KNOWN_IDS);
  private last: TopicListing | undefined;
  private readonly readVersion = coalesce(() => this.catalogue.version());

  private readonly list = coalesce(async () => {
    const [readAtMs, version] = [this.runtime.nowMs(), await this.readVersion()];
    // Callers that came during the previous listing wait for this one, and need no other if nothing has changed.
    if (this.last?.version === version && isRecent(this.runtime, this.last.readAtMs, MAX_LISTING_AGE_MS.forUnknownId))
      return this.last;
    const byName = new Map<string, IndexedTopic | undefined>();
    const namesById = new Map<string, string>();
    for await (const { name, read } of this.catalogue.list()) {
      const topic = unlessDamaged(read);
      if (topic) namesById.set(topic.id, name);
      if (!topic) byName.set(name, undefined);
      else if (topic.status === "active")
        byName.set(name, { id: topic.id, name, partitionCount: topic.partitionCount });
    }
    return (this.last = { byName, namesById, version, readAtMs });
  });

  constructor(
    private readonly runtime: Runtime,
    private readonly catalogue: Catalogue,
  ) {}

  /** Call before a client is given the topic's id, so that the client's next request needs no listing. */
  note({ id, name }: Pick<TopicEntry, "id" | "name">): void {
    this.known.set(id, name);
  }

  /** The name that the topic has or had. Another topic may have that name by now. */
  async nameOf(id: string): Promise<string | undefined> {
    const name = this.known.get(id) ?? this.last?.namesById.get(id) ?? (await this.list()).namesById.get(id);
    if (name !== undefined) this.note({ id, name });
    return name;
  }

  /** It is the same object for as long as the topics have not been listed again. */
  async current(): Promise<TopicListing> {
    const { last } = this;
    const isUsable = last && isRecent(this.runtime, last.readAtMs, MAX_LISTING_AGE_MS.forNames);
    return isUsable && last.version === (await this.readVersion()) ? last : this.list();
  }
}
