import type { LRUCache } from "lru-cache";
import { type EnvelopeKind, salvageId } from "../base/envelope.ts";
import { type BucketlogError, orIf, overloaded } from "../base/errors.ts";
import { recentMap } from "../base/recent-map.ts";
import { quote } from "../base/text.ts";
import type { Context } from "../storage/context.ts";
import { Documents, jsonCodec } from "../storage/documents.ts";
import type { DueJournal } from "../storage/due-index.ts";
import { type DeletionRecord, DeletionRecords } from "./deletion-records.ts";
import { registerIdleReader } from "./idle-readers.ts";
import { Journal } from "./journal.ts";
import type { AnyJournal, JournalKind, MaintenanceRun, OwnedObjects } from "./kind.ts";
import { type IdleSummary, type Listing, listPage } from "./listing.ts";
import type { Machine } from "./machine.ts";
import type { JournalTuning } from "./tuning.ts";

/** How many times a request starts again because its group or queue was deleted meanwhile. */
const MAX_RESTARTS = 4;
/** These journals are polled less often than lanes: a change is less urgent than a record, and commits are frequent. */
const POLL_SLOWNESS = { min: 8, max: 2 };
/** A group or queue with more topics gets no stored summary, so that its item stays small. */
const MAX_SUMMARISED_TOPICS = 32;

export interface DirectoryEntry {
  /** Never reused, so a group or queue that is created again under an old name shares nothing with the old one. */
  id: string;
  name: string;
  createdAtMs: number;
  idle?: IdleSummary<unknown> | undefined;
}

/** A group or a queue, with this process's copy of its journal. */
interface Opened {
  entry: DirectoryEntry;
  journal: AnyJournal;
}

/** Declares a kind that has one journal for each name. `Directory` does the rest. */
export interface NamedKind<Named extends Opened> {
  /** In the singular. Its items' spaces and its journals' ids are named after it. */
  name: EnvelopeKind;
  machine: Machine<Named["journal"]["state"], never, unknown>;
  objects?: OwnedObjects;
  checkName(name: string): void;
  notFound(name: string): BucketlogError;
  newEntry(common: DirectoryEntry): Named["entry"];
  open(entry: Named["entry"], journal: Named["journal"]): Named;
  /** Runs before each request's own work. */
  beforeUse?(named: Named): Promise<void>;
  /** Does the due work of one group or queue. `Directory` then trims its journal. */
  maintain(named: Named, run: MaintenanceRun): Promise<void>;
  /** When it next has work if nothing is written to it: 0 for the next run, and Infinity for never. */
  nextWorkMs(named: Named, run: MaintenanceRun): number;
  /** The topics whose changes make an idle group or queue due. */
  topicsOf(named: Named): string[];
  /** What listings may show of a group or queue while it is idle. */
  summarise(named: Named, run: MaintenanceRun): Promise<Omit<IdleSummary<unknown>, "topics"> | undefined>;
  /** Deletes whatever items a deleted group or queue had outside its journal. */
  afterDeletion?(id: string): Promise<void>;
  /** Reads whatever a group or queue stores outside its journal. */
  verify?(named: Named): Promise<void>;
}

/** The group or queue has been deleted, so the caller must read the directory again. */
export class JournalClosed extends Error {}

/** Groups or queues by name. Each is deleted by closing its journal, and any process that sees that frees the name. */
export class Directory<Named extends Opened> implements JournalKind<MaintenanceRun, DirectoryEntry> {
  readonly name: string;
  readonly idPrefix: string;
  readonly objects: OwnedObjects | undefined;
  private readonly tuning: JournalTuning;
  private readonly entries: Documents<Named["entry"]>;
  private readonly deletions: DeletionRecords<DeletionRecord>;
  /** These never go stale unnoticed: a name keeps its journal until the journal is closed, which a catch-up shows. */
  private readonly cached: LRUCache<string, Named>;

  constructor(
    private readonly context: Context,
    readonly kind: NamedKind<Named>,
    tuning: JournalTuning,
  ) {
    this.name = `${kind.name}s`;
    this.idPrefix = `${kind.name}-`;
    this.objects = kind.objects;
    this.entries = new Documents(context, this.name, jsonCodec(kind.name));
    this.deletions = new DeletionRecords(context, this.idPrefix);
    this.cached = recentMap(tuning.cachedGroupsOrQueues);
    const { minPollMs, maxPollMs } = tuning;
    this.tuning = { ...tuning, minPollMs: minPollMs * POLL_SLOWNESS.min, maxPollMs: maxPollMs * POLL_SLOWNESS.max };
  }

  /**
   * Catches up the named group or queue and runs `work`. If it has been deleted, tries again with its successor.
   * `mayBeStale` is for work that only appends, and so needs no read that an append would not make.
   */
  async using<Result>(
    name: string,
    work: (named: Named) => Promise<Result>,
    { create = false, mayBeStale = false } = {},
  ): Promise<Result> {
    this.kind.checkName(name);
    for (let restarts = 0; restarts < MAX_RESTARTS; restarts++) {
      const named = this.cached.get(name) ?? this.open(await this.readEntry(name, create));
      try {
        await (mayBeStale ? named.journal.catchUpIfStale() : named.journal.catchUp());
        if (named.journal.state.closed) throw new JournalClosed();
        await this.kind.beforeUse?.(named);
        return await work(named);
      } catch (error) {
        if (!(error instanceof JournalClosed)) throw error;
      }
      this.context.observer.count("closed_journal_met");
      await this.freeName(named.entry);
    }
    throw overloaded(`The ${this.kind.name} ${quote(name)} keeps being deleted and created. Try again.`);
  }

  /** The one with this id, which has not caught up. Undefined if it has been deleted. */
  async find(name: string, id: string): Promise<Named | undefined> {
    const cached = this.cached.get(name);
    if (cached?.entry.id === id) return cached;
    const entry = (await this.entries.get(encodeURIComponent(name)))?.value;
    return entry?.id === id ? this.open(entry) : undefined;
  }

  page<Summary>(listing: Listing<Summary>): ReturnType<typeof listPage<Summary>> {
    return listPage(this.context, this, listing);
  }

  /** In order of escaped names. */
  async *list(after?: string): AsyncGenerator<{ name: string; read: () => Named["entry"] }> {
    for await (const { name, read } of this.entries.list({ after: after && encodeURIComponent(after) }))
      yield { name: decodeURIComponent(name), read: () => read().value };
  }

  /** Returns a new, uncached `Journal` that has read nothing yet. */
  journal(journalId: string): Named["journal"] {
    return new Journal(this.context, journalId, this.kind.machine, this.tuning);
  }

  journalIdsOf({ id }: DirectoryEntry): string[] {
    return [this.idPrefix + id];
  }

  async maintain(due: DueJournal, run: MaintenanceRun): Promise<void> {
    const { due: index, runtime } = this.context;
    const itemName = encodeURIComponent(due.name);
    const stored = await this.entries.get(itemName);
    if (!stored || this.idPrefix + stored.value.id !== due.journalId) return index.remove(due);
    const named = this.open(stored.value);
    try {
      await named.journal.catchUp();
      if (named.journal.state.closed) {
        await this.freeName(named.entry);
        await index.remove(due);
        return;
      }
      const nextWorkMs = await this.doDueWork(named, run);
      await index.reschedule(due, named.journal, async () => {
        if (nextWorkMs <= runtime.nowMs()) return 0;
        const idle = await this.goIdle(named, run);
        if (JSON.stringify(idle) === JSON.stringify(stored.value.idle)) return nextWorkMs;
        // The version is from before the work, so a process that froze meanwhile cannot store an older summary.
        return (await this.entries.replace(itemName, stored.version, { ...stored.value, idle })) ? nextWorkMs : 0;
      });
    } catch (error) {
      // A group or queue that has just been deleted is left to the process that deleted it, or to the next visit.
      if (error instanceof JournalClosed) return;
      run.noteLikelyGarbage(due.journalId);
      await index.keepDue(due);
      throw error;
    }
  }

  async emptyDeleted(run: MaintenanceRun): Promise<void> {
    await this.deletions.emptyJournals(run, async ({ id }) => {
      await this.kind.afterDeletion?.(id);
      return [this.journal(this.idPrefix + id)];
    });
  }

  async verify(attempt: (check: () => unknown) => Promise<void>): Promise<void> {
    for await (const { read } of this.list()) {
      await attempt(async () => {
        const named = this.open(read());
        await named.journal.catchUp();
        await this.kind.verify?.(named);
      });
    }
    for await (const { read } of this.deletions.list()) await attempt(read);
  }

  /** Runs `remove`, the ordinary deletion. If the directory item or the journal is damaged, deletes by force. */
  async deleteEvenIfDamaged(name: string, remove: () => Promise<void>): Promise<void> {
    if (await remove().then(() => true, orIf("data_damaged", false))) return;
    this.cached.delete(name);
    // With a wrong id, this only closes a journal that nobody has used.
    await this.entries.replaceIfDamaged(encodeURIComponent(name), (bytes) =>
      this.kind.newEntry({ id: salvageId(bytes) ?? this.context.runtime.newId(), name, createdAtMs: 0 }),
    );
    const { entry, journal } = this.open(await this.readEntry(name, false));
    const isReadable = await journal.catchUp().then(() => journal.position > 0, orIf("data_damaged", false));
    if (isReadable) return remove();
    await journal.closeUnreadable({ kind: "close" });
    await this.freeName(entry);
  }

  /** Call after closing a journal. A failure is ignored, since the next process to find it closed frees the name. */
  async freeNameIfAble(entry: DirectoryEntry): Promise<void> {
    await this.freeName(entry).catch(() => this.context.observer.count("closed_journal_met"));
  }

  /** The deletion record is written first, so that the closed journal can always be found. */
  private async freeName({ id, name }: DirectoryEntry): Promise<void> {
    if (this.cached.get(name)?.entry.id === id) this.cached.delete(name);
    await this.deletions.add({ id, name, deletedAtMs: this.context.runtime.nowMs() });
    await this.entries.deleteIf(encodeURIComponent(name), (current) => current.id === id);
  }

  /** Returns the time of the next visit. */
  private async doDueWork(named: Named, run: MaintenanceRun): Promise<number> {
    const { kind } = this;
    let areEntriesDeleted: boolean;
    try {
      await kind.maintain(named, run);
    } finally {
      areEntriesDeleted = await run.trimmer.trim(named.journal);
    }
    const isBusy = kind.topicsOf(named).some((topic) => run.isTopicBusy(topic));
    return areEntriesDeleted && named.journal.isTrimmed && !isBusy ? kind.nextWorkMs(named, run) : 0;
  }

  /** Registers with the topics before summarising, since a change made before registering would wake nothing. */
  private async goIdle(named: Named, run: MaintenanceRun): Promise<IdleSummary<unknown> | undefined> {
    const topics = this.kind.topicsOf(named);
    const owner = { journalId: named.journal.id, name: named.entry.name };
    for (const topic of topics) await registerIdleReader(this.context, topic, owner);
    const found = topics.length <= MAX_SUMMARISED_TOPICS ? await this.kind.summarise(named, run) : undefined;
    return found && { summary: found.summary, topics, untilMs: found.untilMs };
  }

  private open(entry: Named["entry"]): Named {
    let named = this.cached.get(entry.name);
    if (named?.entry.id !== entry.id)
      this.cached.set(entry.name, (named = this.kind.open(entry, this.journal(this.idPrefix + entry.id))));
    named.journal.ownerName = entry.name;
    return named;
  }

  private async readEntry(name: string, create: boolean): Promise<Named["entry"]> {
    const { runtime } = this.context;
    const newEntry = (): Named["entry"] =>
      this.kind.newEntry({ id: runtime.newId(), name, createdAtMs: runtime.nowMs() });
    const entry = await this.entries.update(
      encodeURIComponent(name),
      (current) => current ?? (create ? newEntry() : undefined),
    );
    if (entry) return entry;
    throw this.kind.notFound(name);
  }
}
