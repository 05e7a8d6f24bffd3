import { coalesce } from "../base/async.ts";
import { BucketlogError, damaged } from "../base/errors.ts";
import { isRecent } from "../base/runtime.ts";
import type { Context } from "../storage/context.ts";
import type { NamedItem } from "../storage/metadata-store.ts";
import { writeUnitsOf } from "../storage/units.ts";
import { type Checkpoint, describeCheckpoint, readCheckpoint } from "./checkpoint.ts";
import { EntryAges } from "./entry-ages.ts";
import { type Entry, FIRST_ROOT, type JournalStore, type Root } from "./journal-store.ts";
import type { Machine } from "./machine.ts";
import type { JournalTuning } from "./tuning.ts";

const MAX_RELOADS = 10;
const MAX_PAGES = 10_000;
const ENTRIES_IN_MEAN = 32;

/** The one entry that this process is writing, and what the view has learned of its number since. */
export interface AwaitedEntry<Outcome> {
  id: string;
  number: number;
  /** `hidden` means that the view jumped to a checkpoint past the number, without seeing whose entry it was. */
  fate?: { outcomes: Outcome[] } | "lost" | "hidden";
}

/**
 * This process's copy of a journal's state. It folds only entries that the root has vouched for, after they were read
 * or written: a number at or below the trim point may hold a stray from a process that woke from a long freeze.
 */
export class JournalView<State, Command, Outcome> {
  state: State;
  /** The number of the last entry folded into the state. */
  position = 0;
  level = 1;
  /** The newest root seen. */
  root = FIRST_ROOT;
  /** When the view was last known to be at the end of the journal. */
  currentAtMs = -Infinity;
  /** When it last looked for entries, whether or not that proved anything. */
  lookedAtMs = -Infinity;
  /** When it last met an entry of another process. */
  foreignAtMs = -Infinity;
  /** A moving mean of the write units that the entries it has read took. */
  unitsPerEntry = 1;
  /** The entries that have been found beyond a gap, by number. The root has vouched for them, too. */
  readonly beyondGap = new Map<number, Entry<Command>>();
  awaited: AwaitedEntry<Outcome> | undefined;
  onAdvance: ((isOwn: boolean) => void) | undefined;
  readonly ages: EntryAges;

  /** For a watcher. When there is no new entry it saves reading the root, and so proves nothing. */
  readonly look = coalesce(() => this.readToEnd());

  private mustProve = false;
  /** The last position that was reached by something other than an entry of this process. */
  private foreignPosition = 0;
  /** Counts moments, since a clock cannot say which of two came first. */
  private moment = 0;
  /** The view has every entry that was acknowledged before this moment. */
  private provenMoment = 0;
  private loaded = false;
  /** Every entry up to here is known to have existed, so a gap below it is damage. */
  private provenEnd = 0;

  constructor(
    private readonly context: Context,
    private readonly store: JournalStore<Command>,
    private readonly machine: Machine<State, Command, Outcome>,
    private readonly tuning: JournalTuning,
  ) {
    this.state = machine.initial();
    this.ages = new EntryAges(context.runtime, tuning.trimDelayMs);
  }

  /** Brings in every entry that was acknowledged before the call. */
  catchUp(): Promise<void> {
    this.mustProve = true;
    return this.look();
  }

  mark(): number {
    return ++this.moment;
  }

  /** Brings in every entry that was acknowledged before the mark. Any read or write that began since has done that. */
  async catchUpTo(mark: number): Promise<void> {
    if (this.provenMoment < mark) await this.catchUp();
  }

  /** As `catchUp`, in two reads even when cold, but only if every entry has been trimmed and deleted. */
  async catchUpIfEmpty(): Promise<boolean> {
    const startedMs = this.context.runtime.nowMs();
    if (await this.store.hasEntries()) return false;
    const root = await this.readRoot();
    if (root.trim < Math.max(root.checkpoint, this.position, this.provenEnd)) return false;
    const startPosition = this.position;
    await this.reload(root);
    this.loaded = true;
    this.currentAtMs = this.lookedAtMs = startedMs;
    if (this.position > startPosition) this.onAdvance?.(false);
    return true;
  }

  /** Folds an entry that this process has just put at the next number, if the root agrees. Saves reading it back. */
  async acceptOwn(entry: Entry<Command>, markBeforePut: number): Promise<void> {
    const root = await this.readRoot();
    if (root.trim >= entry.header.number || entry.header.number !== this.position + 1) return;
    this.fold(entry);
    this.noteOwn(entry, markBeforePut);
    this.onAdvance?.(true);
  }

  /**
   * Reads only what is still missing up to an entry that this process has put beyond a gap. Every writer reads every
   * entry, so under contention those reads are what reaches the table's limit first.
   */
  async readUpToOwn(entry: Entry<Command>, markBeforePut: number): Promise<void> {
    const from = this.position;
    let through = entry.header.number;
    while (this.beyondGap.has(through)) through--;
    if (through <= from) return this.catchUp();
    const { items } = await this.store.readEntries(from, through);
    if (items.every(({ name }) => this.beyondGap.has(Number(name)))) return;
    if ((await this.readRoot()).trim > from) return this.catchUp();
    try {
      this.foldPage(items);
    } finally {
      if (this.position > from) this.onAdvance?.(false);
    }
    if (typeof this.awaited?.fate === "object") this.noteOwn(entry, markBeforePut);
  }

  /** No entry above this one can have been acknowledged before it was put. */
  private noteOwn({ header }: Entry<Command>, markBeforePut: number): void {
    if (markBeforePut < this.provenMoment) return;
    this.currentAtMs = this.lookedAtMs = header.timeMs;
    this.provenMoment = markBeforePut;
  }

  checkpoint(): Checkpoint {
    const state = this.machine.snapshot(this.state);
    return { journal: this.store.id, number: this.position, level: this.level, ages: this.ages.marks, state };
  }

  noteRoot(root: Root): void {
    if (root.checkpoint >= this.root.checkpoint && root.trim >= this.root.trim) this.root = root;
    this.provenEnd = Math.max(this.provenEnd, root.checkpoint);
  }

  private async readRoot(): Promise<Root> {
    const root = await this.store.readRoot();
    this.noteRoot(root);
    return root;
  }

  private async readToEnd(): Promise<void> {
    const { runtime } = this.context;
    const [startedMs, mark, startPosition] = [runtime.nowMs(), this.mark(), this.position];
    // Entries that came and were trimmed between two looks show only in the root.
    const mustProve = this.mustProve || !isRecent(runtime, this.currentAtMs, this.tuning.trimDelayMs);
    this.mustProve = false;
    this.lookedAtMs = startedMs;
    try {
      if (!this.loaded) await this.reload(await this.readRoot());
      this.loaded = true;
      if (!(await this.readPages(mustProve))) return;
      this.currentAtMs = startedMs;
      this.provenMoment = Math.max(this.provenMoment, mark);
    } finally {
      if (this.position > startPosition) this.onAdvance?.(this.foreignPosition <= startPosition);
    }
  }

  /** False if it found nothing, and left that unproven. */
  private async readPages(mustProve: boolean): Promise<boolean> {
    let lookedTwice = false;
    for (let pages = 0, reloads = 0; pages < MAX_PAGES && reloads <= MAX_RELOADS; pages++) {
      const { position: from, provenEnd } = this;
      const { items, more } = await this.store.readEntries(from);
      if (!mustProve && pages === 0 && items.length === 0) return false;
      const root = await this.readRoot();
      // Jumping ahead would hide the outcome of a write under way.
      const farBehind = more && !this.awaited && root.checkpoint > from + items.length + this.tuning.checkpointEntries;
      if (root.trim > from || farBehind) {
        reloads++;
        await this.reload(root);
        continue;
      }
      this.beyondGap.clear();
      this.foldPage(items);
      if (more && this.beyondGap.size === 0) continue;
      if (this.position < provenEnd) throw damaged(this.store.describeEntry(this.position + 1), "it is missing");
      // Proof that arrived during the read says nothing about that read. The next one can be held to it.
      if (this.position >= this.provenEnd || lookedTwice) return true;
      lookedTwice = true;
    }
    throw new BucketlogError("overloaded", `Journal ${this.store.id} grows faster than it can be read. Try again.`);
  }

  private foldPage(items: NamedItem[]): void {
    for (const item of items) {
      const number = Number(item.name);
      if (number <= this.position) continue;
      const entry = this.store.decodeEntry(item);
      this.unitsPerEntry += (writeUnitsOf(item) - this.unitsPerEntry) / ENTRIES_IN_MEAN;
      if (number === this.position + 1) {
        this.fold(entry);
      } else {
        this.beyondGap.set(number, entry);
        this.provenEnd = Math.max(this.provenEnd, entry.header.seen);
      }
    }
    for (let next; (next = this.beyondGap.get(this.position + 1));) this.fold(next);
    for (const number of this.beyondGap.keys()) if (number <= this.position) this.beyondGap.delete(number);
  }

  private fold({ header, payload }: Entry<Command>): void {
    const { id: entryId, number: entryNumber, timeMs } = header;
    const level = Math.max(this.level, header.level ?? 1);
    this.store.requireLevel(level);
    if (level > this.level) this.machine.onLevelRaised?.(this.state);
    this.level = level;
    let payloadEnd = 0;
    const outcomes = header.commands.map(([command, payloadBytes]) => {
      const payloadPosition = payloadEnd;
      payloadEnd += payloadBytes;
      return this.machine.apply(this.state, command, { entryNumber, entryId, timeMs, payloadPosition });
    });
    this.position = entryNumber;
    this.ages.note(entryNumber, timeMs);
    if (payload.length > 0) this.context.cache.set(entryId, payload);

    const { awaited } = this;
    if (awaited?.number === entryNumber) awaited.fate = awaited.id === entryId ? { outcomes } : "lost";
    if (awaited?.id !== entryId) this.foreignPosition = entryNumber;
    if (awaited?.id !== entryId && header.commands.length > 0) this.foreignAtMs = Math.max(this.foreignAtMs, timeMs);
  }

  private async reload(firstRoot: Root): Promise<void> {
    let root = firstRoot;
    for (let attempt = 0; root.checkpoint > this.position; attempt++) {
      const checkpoint = await readCheckpoint(this.context.objects, this.store.id, root);
      if (checkpoint) {
        this.jumpTo(checkpoint);
        return;
      }
      const newer = await this.readRoot();
      if (newer.checkpoint === root.checkpoint) throw damaged(describeCheckpoint(this.store.id, root), "it is missing");
      if (attempt >= MAX_RELOADS) {
        throw new BucketlogError("overloaded", `Journal ${this.store.id} changes faster than it loads. Try again.`);
      }
      this.context.observer.count("checkpoint_replaced_while_loading");
      root = newer;
    }
  }

  private jumpTo(checkpoint: Checkpoint): void {
    if (checkpoint.number <= this.position) return;
    if (this.loaded) this.context.observer.count("checkpoint_reloaded");
    this.state = this.machine.restore(checkpoint.state);
    this.position = this.foreignPosition = checkpoint.number;
    this.level = checkpoint.level;
    this.ages.marks = checkpoint.ages;
    if (this.awaited && this.awaited.number <= checkpoint.number) this.awaited.fate ??= "hidden";
  }
}
