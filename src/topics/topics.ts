import { unlessEmpty } from "../base/collections.ts";
import { BucketlogError, hasCode, invalid, messageOf, orIf, overloaded, unlessDamaged } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { type Arrival, refuseIfLate, refuseIfTooOld } from "../journal/late-requests.ts";
import { checkInRange, LaneClosed, type Lanes, openPartition } from "../lane/lanes.ts";
import { newProducerId } from "../lane/producer-ids.ts";
import { SCHEMAS_LEVEL } from "../storage/cluster-format.ts";
import type { Context } from "../storage/context.ts";
import { type Catalogue, withSettings } from "./catalogue.ts";
import { changeConfig, type ConfigChanges, parseSettings } from "./settings.ts";
import { scheduleTable } from "./table-progress.ts";
import { TopicIndex } from "./topic-index.ts";
import { TopicLifecycle } from "./topic-lifecycle.ts";
import {
  checkTopicName,
  describePartitions,
  partitionNotFound,
  type Topic,
  type TopicEntry,
  topicExists,
  topicNotFound,
} from "./topic.ts";

/** How many times a request starts again because its topic was deleted, or created again, meanwhile. */
const MAX_RESTARTS = 4;
const DEFAULT_PARTITIONS_PER_LANE = 64;

export interface NewTopic {
  name: string;
  partitions?: number;
  lanes?: number;
  replicationFactor?: number;
  shareGroup?: string | undefined;
  config?: ConfigChanges;
}

export interface TopicChanges {
  partitions?: number;
  config?: ConfigChanges;
}

/** The requests that find, create, change and delete topics. `TopicLifecycle` carries the changes to their lanes. */
export class Topics {
  readonly index: TopicIndex;
  private readonly lifecycle: TopicLifecycle;

  constructor(
    private readonly context: Context,
    private readonly catalogue: Catalogue,
    private readonly lanes: Lanes,
  ) {
    this.index = new TopicIndex(context.runtime, catalogue);
    this.lifecycle = new TopicLifecycle(context, catalogue, lanes);
  }

  /** The topic that `create` would make. Nothing is stored. */
  async draft({ name, partitions, lanes, replicationFactor = 1, config = {}, shareGroup }: NewTopic): Promise<Topic> {
    checkTopicName(name);
    await this.requireLevelFor(config);
    const [defaults, producersThrough] = await Promise.all([
      this.catalogue.defaults.read(),
      // If that item is damaged, any producer so far may have written to a deleted topic.
      this.catalogue.deletedProducersThrough().catch((error: unknown) => {
        if (hasCode(error, "data_damaged")) return newProducerId(this.context.metadata);
        throw error;
      }),
    ]);
    const partitionCount = partitions ?? defaults.partitionCount;
    const entry: TopicEntry = {
      id: this.context.runtime.newId(),
      name,
      status: "creating",
      partitionCount,
      laneCount: lanes ?? Math.ceil(partitionCount / DEFAULT_PARTITIONS_PER_LANE),
      replicationFactor,
      config: changeConfig({}, config),
      createdAtMs: this.context.runtime.nowMs(),
      producersThrough,
      shareGroup,
    };
    return withSettings(entry, defaults);
  }

  async create(wanted: NewTopic, request = this.arrivingNow()): Promise<Topic> {
    const { settings, defaults, ...entry } = await this.draft(wanted);
    for (let restarts = 0; restarts < MAX_RESTARTS; restarts++) {
      const stored = await this.catalogue.update(entry.name, (current) => {
        if (!current) refuseIfTooOld(this.context.runtime, request);
        return current ?? entry;
      });
      if (stored.id === entry.id) {
        await this.lifecycle.finish(stored).catch(asUnknownOutcome);
        if (settings["table.enabled"]) await scheduleTable(this.context, entry).catch(asUnknownOutcome);
        return { ...entry, settings, defaults, status: "active" };
      }
      await this.lifecycle.finish(stored);
      if (stored.status !== "deleting") break;
    }
    throw topicExists(entry.name);
  }

  /** Creates the topic, or returns the one that has its name. */
  ensure(request: NewTopic): Promise<Topic> {
    return this.create(request).catch((error: unknown) => {
      if (hasCode(error, "topic_exists")) return this.require(request.name);
      throw error;
    });
  }

  /** Reads the catalogue, bypassing the cache, and finishes any creation or deletion that it finds begun. */
  async find(name: string): Promise<Topic | undefined> {
    checkTopicName(name);
    for (let restarts = 0; restarts < MAX_RESTARTS; restarts++) {
      const topic = await this.catalogue.read(name);
      if (!topic || topic.status === "active") return topic;
      this.context.observer.count("topic_change_finished_by_another");
      await this.lifecycle.finish(topic);
    }
    throw keepsChanging(name);
  }

  /** Whether the topic with this id is known to have been deleted. False if its item is damaged. */
  isGone(name: string, id: string): Promise<boolean> {
    return this.find(name).then((topic) => topic?.id !== id, orIf("data_damaged", false));
  }

  async require(name: string): Promise<Topic> {
    const topic = await this.find(name);
    if (!topic) throw topicNotFound(name);
    return topic;
  }

  /** The topic, if it was read lately. */
  cached(name: string): Topic | undefined {
    return this.catalogue.recent(name);
  }

  /** Returns the cached topic if it has the partition. Otherwise reads it, since the cache cannot prove an absence. */
  async lookUp(name: string, partition = 0): Promise<Topic | undefined> {
    const recent = this.catalogue.recent(name);
    return recent && partition < recent.partitionCount ? recent : this.find(name);
  }

  /** Undefined if no topic has this id, or it has been deleted. */
  async lookUpById(id: string): Promise<Topic | undefined> {
    const name = await this.index.nameOf(id);
    if (name === undefined) return undefined;
    const recent = this.catalogue.recent(name);
    const topic = recent?.id === id ? recent : await this.find(name);
    return topic?.id === id ? topic : undefined;
  }

  /** Runs `work` on a topic that has the partition, and again on its successor if a lane turns out to be closed. */
  async using<Result>(name: string, partition: number, work: (topic: Topic) => Promise<Result>): Promise<Result> {
    return this.following(name, await this.lookUp(name, partition), (topic) => {
      if (!topic) throw topicNotFound(name);
      if (partition >= 0 && partition < topic.partitionCount) return work(topic);
      throw partitionNotFound(topic, partition);
    });
  }

  /** Runs `work`, and each time that it finds a lane closed, runs it again with the topic that has the name by then. */
  async following<Result>(
    name: string,
    first: Topic | undefined,
    work: (topic: Topic | undefined) => Promise<Result>,
  ): Promise<Result> {
    for (let topic = first, restarts = 0; restarts < MAX_RESTARTS; restarts++) {
      try {
        return await work(topic);
      } catch (error) {
        if (!(error instanceof LaneClosed)) throw error;
      }
      this.context.observer.count("closed_lane_met");
      const closed = topic;
      topic = await this.find(name);
      // A creator that froze, or was in doubt, can put a topic back in the catalogue after its deletion.
      if (topic && topic.id === closed?.id) {
        await this.lifecycle.finish({ ...topic, status: "deleting" });
        topic = await this.find(name);
      }
    }
    throw keepsChanging(name);
  }

  /** The active topics in order of name, from the first after `after`, and the names among them that are damaged. */
  async list(
    limit: number,
    after?: string,
    isVisible: (name: string) => boolean = () => true,
  ): Promise<{ topics: Topic[]; damaged?: string[]; more: boolean }> {
    const topics: Topic[] = [];
    const damaged: string[] = [];
    for await (const { name, read } of this.catalogue.list(after)) {
      if (!isVisible(name)) continue;
      const topic = unlessDamaged(read);
      if (topic && topic.status !== "active") continue;
      if (topics.length === limit) return { topics, damaged: unlessEmpty(damaged), more: true };
      if (topic) topics.push(topic);
      else {
        this.context.observer.warn(`The topic ${quote(name)} is damaged, and is left out of a listing.`);
        damaged.push(name);
      }
    }
    return { topics, damaged: unlessEmpty(damaged), more: false };
  }

  async change(name: string, { partitions, config = {} }: TopicChanges, request = this.arrivingNow()): Promise<Topic> {
    const topic = await this.require(name);
    refuseIfLate(this.context.runtime, request, topic.createdAtMs);
    const hasSettings = Object.keys(config).length > 0;
    changeConfig(topic.config, config);
    await this.requireLevelFor(config);
    if (partitions !== undefined && partitions < topic.partitionCount) {
      throw invalid("partitions", `${describePartitions(topic)}. Partitions can be added, but not removed.`);
    }
    if (partitions !== undefined && partitions > topic.partitionCount) {
      await this.lifecycle.appendToLanes(topic, { kind: "open", partitionCount: partitions });
    }
    if (hasSettings) await this.lifecycle.scheduleLanes(topic);
    const changed = await this.catalogue.update(name, (current) => {
      if (current?.id !== topic.id || current.status !== "active") throw topicNotFound(name);
      const partitionCount = Math.max(current.partitionCount, partitions ?? 0);
      if (hasSettings) refuseIfLate(this.context.runtime, request, current.configuredAtMs);
      const configuredAtMs = hasSettings ? request.arrivalMs : current.configuredAtMs;
      const next = { ...current, partitionCount, config: changeConfig(current.config, config), configuredAtMs };
      return JSON.stringify(next) === JSON.stringify(current) ? current : next;
    });
    await this.catalogue.markChanged();
    return { ...topic, ...changed, settings: parseSettings({ ...topic.defaults, ...changed.config }) };
  }

  /** Makes `before` the partition's first offset, unless that is higher already, and returns the first offset. */
  deleteRecords(
    name: string,
    partition: number,
    before: number | "latest",
    request = this.arrivingNow(),
  ): Promise<number> {
    return this.using(name, partition, async (topic) => {
      const lane = this.lanes.of(topic, partition);
      await lane.catchUp();
      const log = openPartition(lane, partition);
      refuseIfLate(this.context.runtime, request, topic.createdAtMs);
      const offset = before === "latest" ? log.endOffset : before;
      if (offset > log.startOffset) {
        checkInRange(log, partition, offset);
        await lane.append({ kind: "truncate", starts: [[partition, offset]] });
      }
      return openPartition(lane, partition).startOffset;
    });
  }

  /** With `id`, another topic of that name is not deleted. */
  async delete(name: string, request = this.arrivingNow(), id?: string): Promise<void> {
    const topic = await this.require(name).catch(orIf("data_damaged", undefined));
    if (id !== undefined && topic?.id !== id) throw topicNotFound(name);
    refuseIfLate(this.context.runtime, request, topic?.createdAtMs);
    await this.catalogue.noteDeletedProducers(await newProducerId(this.context.metadata));
    if (!topic) return this.deleteDamaged(name);
    await this.lifecycle.scheduleLanes(topic);
    // The daily sweep finds the objects of a table that had been disabled by removing the setting.
    if ("table.enabled" in topic.config) await scheduleTable(this.context, topic);
    await this.catalogue.update(name, (current) =>
      current?.id === topic.id && current.status === "active" ? { ...current, status: "deleting" as const } : current,
    );
    await this.lifecycle.finish({ ...topic, status: "deleting" }).catch(asUnknownOutcome);
  }

  /** For maintenance. Helping a process that is still at work would be safe, but would double its writes. */
  async finishIfAbandoned(topic: TopicEntry, afterMs: number): Promise<void> {
    if (Math.abs(this.context.runtime.nowMs() - topic.createdAtMs) > afterMs) await this.lifecycle.finish(topic);
  }

  /** An earlier release would ignore these settings. */
  private async requireLevelFor(config: ConfigChanges): Promise<void> {
    const { "schema.validation": validation, "table.enabled": hasTable } = parseSettings(changeConfig({}, config));
    if (validation !== "none" || hasTable)
      await this.context.format.require(SCHEMAS_LEVEL, hasTable ? "A table" : "Validation by schemas");
  }

  private arrivingNow(): Arrival {
    return { arrivalMs: this.context.runtime.nowMs() };
  }

  private async deleteDamaged(name: string): Promise<void> {
    await this.catalogue.replaceIfDamaged(name, (bytes) => this.lifecycle.salvageForDeletion(name, bytes));
    // `find` finishes the deletion.
    if (await this.find(name)) throw keepsChanging(name);
  }
}

function keepsChanging(name: string): BucketlogError {
  return overloaded(`Topic ${quote(name)} keeps being deleted and created. Try again.`);
}

/** To the caller that began a creation or deletion, a failure to finish it is an unknown outcome, not a refusal. */
function asUnknownOutcome(error: unknown): never {
  throw new BucketlogError("outcome_unknown", messageOf(error), { cause: error });
}
