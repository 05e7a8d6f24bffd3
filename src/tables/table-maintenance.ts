import { isDeepStrictEqual } from "node:util";
import { groupBy } from "../base/collections.ts";
import { BucketlogError, damaged, hasCode, required } from "../base/errors.ts";
import { isRecent } from "../base/runtime.ts";
import { quote } from "../base/text.ts";
import type { TableRun, TableWork } from "../cluster/services.ts";
import { LaneClosed } from "../lane/lanes.ts";
import type { Documents, Versioned } from "../storage/documents.ts";
import type { DueJournal } from "../storage/due-index.ts";
import { objectPages } from "../storage/paging.ts";
import { TABLE_ID_PREFIX, tablePointers } from "../topics/table-progress.ts";
import type { Topic } from "../topics/topic.ts";
import { Append } from "./append.ts";
import { Commit } from "./commit.ts";
import { deleteObjects, garbageAmong } from "./garbage.ts";
import { type DataFile, readManifest, readManifestList } from "./manifests.ts";
import { merge } from "./merge.ts";
import { planMerges } from "./plan-merge.ts";
import { emptyPointer, parseTableKey, prefixOf, type TablePointer } from "./pointer.ts";
import type { TableServices } from "./services.ts";

/** A table has no journal for the index to read again. Whatever gives it work marks it as due. */
const NO_JOURNAL = { position: 0, catchUp: () => Promise.resolve() };

/** Keeps tables up to date, and deletes their garbage. */
export class TableMaintenance implements TableWork {
  private readonly pointers: Documents<TablePointer>;

  constructor(private readonly services: TableServices) {
    this.pointers = tablePointers(services.context);
  }

  async maintain(due: DueJournal, run: TableRun): Promise<void> {
    const { context, tuning } = this.services;
    const startedMs = context.runtime.nowMs();
    const isOver = (): boolean => run.isOver() || !isRecent(context.runtime, startedMs, tuning.maxVisitMs);
    try {
      const nextMs = await this.visit(due.journalId.slice(TABLE_ID_PREFIX.length), due.name, { ...run, isOver });
      await context.due.reschedule(due, NO_JOURNAL, () => nextMs);
    } catch (error) {
      await context.due.keepDue(due);
      if (error instanceof LaneClosed) return;
      if (!(error instanceof BucketlogError)) throw error;
      const detail = `The table of topic ${quote(due.name)} is not up to date, so the topic keeps its newer records. ${error.message}`;
      throw new BucketlogError(error.code, detail, { cause: error });
    }
  }

  /** Objects of a table that has no pointer are left alone, since the metadata store may be the wrong one. */
  async collect(keys: readonly string[], onFailure: (error: unknown) => void): Promise<number> {
    let count = 0;
    const parsed = keys.flatMap((key) => parseTableKey(key) ?? []);
    for (const [topicId, found] of groupBy(parsed, (one) => one.topicId)) {
      try {
        const pointer = (await this.closeIfTopicIsGone(topicId))?.value;
        const garbage = pointer ? await garbageAmong(this.services.context, pointer, found) : [];
        await deleteObjects(this.services.context, garbage);
        count += garbage.length;
      } catch (error) {
        onFailure(error);
      }
    }
    return count;
  }

  /** Reads every pointer and manifest, and checks that each data file is there and of its size. */
  async verify(noting: (check: () => unknown) => Promise<void>): Promise<void> {
    const { objects } = this.services.context;
    for await (const { name, read } of this.pointers.list()) {
      await noting(() =>
        this.unlessOvertaken(name, read(), async () => {
          const last = read().value.snapshots.at(-1);
          if (!last) return;
          if (!(await objects.get(last.metadataKey))) throw damaged(`Object ${last.metadataKey}`, "it is missing");
          for (const manifest of readManifestList(await objects.get(last.manifestListKey), last.manifestListKey)) {
            for (const { key, sizeBytes } of readManifest(await objects.get(manifest.key), manifest.key)) {
              const end = await objects.get(key, { position: sizeBytes - 4, sizeBytes: 5 });
              if (end?.toString() !== "PAR1")
                throw damaged(`Object ${key}`, end ? "its size is wrong" : "it is missing");
            }
          }
        }),
      );
    }
  }

  /** Returns when the table will next have work. */
  private async visit(topicId: string, name: string, run: TableRun): Promise<number> {
    const { catalogue, context } = this.services;
    const topic = await catalogue.read(name);
    const isCurrent = topic?.id === topicId && topic.status === "active";
    const found = isCurrent ? await this.pointers.get(topicId) : await this.closeIfTopicIsGone(topicId, name);
    if (found?.value.isClosed ?? found?.value.isAfterDrop) {
      if (!(await this.emptyDropped(topicId, found, run))) return 0;
    }
    if (!isCurrent || !topic.settings["table.enabled"] || found?.value.isClosed) return Infinity;
    if (!found) await this.pointers.update(topicId, (current) => current ?? emptyPointer(context.runtime, name, 0));

    const { isDone, failures } = await this.appendAll(topic, run);
    const mergeAtMs = isDone ? await this.mergeAll(topicId, run) : 0;
    if (failures.length > 0) throw failures[0];
    return mergeAtMs;
  }

  private async appendAll(topic: Topic, run: TableRun): Promise<{ isDone: boolean; failures: unknown[] }> {
    let base = await this.read(topic.id);
    const append = await Append.begin(this.services, topic, base.value);
    const { failures } = append;
    while (!append.isDone || base.value.root !== this.services.root || base.value.snapshots.length === 0) {
      const [commit, { value: pointer }] = [new Commit(this.services, topic.id, base), base];
      const changes = await append.step(commit, pointer, run.isOver);
      if (failures.length > 0 && pointer.snapshots.length > 0 && isDeepStrictEqual(changes.offsets, pointer.offsets))
        break;
      const isPublished = await this.unlessOvertaken(topic.id, base, () => commit.publish(changes));
      if (isPublished) run.onRows(changes.added.reduce((total, { rows }) => total + rows, 0));
      else this.services.context.observer.count("table_commit_lost");
      base = await this.read(topic.id);
      // Another worker is at it, or the table has been dropped. Either way, the offsets that were read up to no longer hold.
      if (!isPublished || base.value.revision !== pointer.revision + 1) return { isDone: false, failures };
      if (!append.isDone && run.isOver()) return (run.onBehind(), { isDone: false, failures });
    }
    return { isDone: true, failures };
  }

  /** Returns when the next merge is due. */
  private async mergeAll(topicId: string, run: TableRun): Promise<number> {
    const { context, tuning } = this.services;
    for (let isFirst = true; ; isFirst = false) {
      const base = await this.read(topicId);
      const { mergeAtMs = Infinity, layout } = base.value;
      const nowMs = context.runtime.nowMs();
      if (mergeAtMs > nowMs || (!isFirst && run.isOver())) return mergeAtMs;
      const commit = new Commit(this.services, topicId, base);
      const isMerged = await this.unlessOvertaken(topicId, base, async () => {
        const groups = planMerges(await commit.recentFiles(), nowMs, tuning);
        if (groups.length === 0) return undefined;
        const added: DataFile[] = [];
        for (const group of groups) added.push(...(await merge(this.services, commit, layout, group)));
        return commit.publish({ removed: groups.flat(), added });
      });
      if (!isMerged) return isMerged === false ? 0 : nowMs + tuning.quietMs;
      context.observer.count("table_files_merged");
    }
  }

  /** False if the time ran out. */
  private async emptyDropped(
    topicId: string,
    { value: pointer }: Versioned<TablePointer>,
    run: TableRun,
  ): Promise<boolean> {
    const { context } = this.services;
    for await (const page of objectPages(context.objects, prefixOf(topicId))) {
      const found = page.flatMap(({ key }) => parseTableKey(key) ?? []);
      await deleteObjects(context, await garbageAmong(context, pointer, found));
      if (found.length > 0 && run.isOver()) return false;
    }
    if (pointer.isClosed) return true;
    await this.pointers.update(topicId, (current) =>
      current?.isAfterDrop && current.uuid === pointer.uuid
        ? { ...current, isAfterDrop: undefined, revision: current.revision + 1 }
        : current,
    );
    return true;
  }

  /** A topic's id is never used again, so once another topic or none has its name, it is gone for good. */
  private async closeIfTopicIsGone(topicId: string, knownName?: string): Promise<Versioned<TablePointer> | undefined> {
    const { catalogue, context } = this.services;
    const closed = (name: string): TablePointer => ({ ...emptyPointer(context.runtime, name, 0), isClosed: true });
    const isGone = async (name: string): Promise<boolean> => (await catalogue.read(name))?.id !== topicId;
    if (knownName !== undefined && (await isGone(knownName)))
      await this.pointers.replaceIfDamaged(topicId, () => closed(knownName));
    const found = await this.pointers.get(topicId);
    if (!found || found.value.isClosed || !(await isGone(found.value.topic))) return found;
    await this.pointers.update(topicId, (current) => (current?.isClosed ? current : closed(found.value.topic)));
    return this.pointers.get(topicId);
  }

  /** An object that is missing is no damage if the pointer has moved on meanwhile. */
  private async unlessOvertaken<Result>(
    topicId: string,
    base: Versioned<TablePointer>,
    work: () => Promise<Result>,
  ): Promise<Result | false> {
    try {
      return await work();
    } catch (error) {
      if (hasCode(error, "data_damaged") && (await this.read(topicId)).version !== base.version) return false;
      throw error;
    }
  }

  private async read(topicId: string): Promise<Versioned<TablePointer>> {
    const found = required(await this.pointers.get(topicId), "a table's pointer");
    if (found.value.isClosed) throw new LaneClosed();
    return found;
  }
}
