import { isDeepStrictEqual } from "node:util";
import { NEEDS, type Requester, trustedCaller } from "../auth/required-permissions.ts";
import { mapLimited } from "../base/async.ts";
import { BucketlogError, invalid, orIf } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import { STORED } from "../base/stored-names.ts";
import { quote } from "../base/text.ts";
import { TimeLimit } from "../base/time-limit.ts";
import { offsetRangeOf } from "../fetch/offset-range.ts";
import type { Directory } from "../journal/directory.ts";
import {
  type Arrival,
  notAfterDeletion,
  notOnSuccessor,
  overtaken,
  refuseIfOvertaken,
  refuseIfTooOld,
} from "../journal/late-requests.ts";
import { retryIfMissing } from "../journal/missing-data.ts";
import { laneIdsOf, PARALLEL_LANES } from "../lane/lanes.ts";
import { SINGLE_REDRIVE_LEVEL } from "../storage/cluster-format.ts";
import { type Topic, topicNotFound } from "../topics/topic.ts";
import { asSource } from "./commands.ts";
import { deadLetterTopicOf } from "./dead-letter-writer.ts";
import { oldestReadySinceMs } from "./oldest-message.ts";
import type { OpenQueue } from "./open-queue.ts";
import { deadLettersUnwritten, type QueueServices } from "./queue.ts";
import { type DeadLetterPlace, redrivenIn, type RedrivenPartition, redriveOne, sourceRefused } from "./redrive-one.ts";
import { type QueueDefinition, type QueueSettings, settingsOf } from "./settings.ts";
import { countAfter } from "./spill-objects.ts";
import { countOf, hasRedriveToScan, type Offsets } from "./state.ts";

/** Describing a queue may scan for this share of `tuning.effortMs`. */
const SHARE_FOR_COUNTS = 0.2;

export interface QueueDescription extends QueueSettings {
  name: string;
  createdAt: number;
  counts: Record<"ready" | "inFlight" | "delayed" | "dead" | "acknowledged" | "expired" | "lost", number>;
}

interface PutResult {
  isNew: boolean;
  queue: QueueDescription;
}

/** Creates, changes, describes and deletes queues, and redrives their dead letters. */
export class QueueAdmin {
  constructor(
    private readonly services: QueueServices,
    private readonly directory: Directory<OpenQueue>,
  ) {}

  /** Settings that are left out go back to their defaults. */
  put(name: string, definition: QueueDefinition, requester = this.trusted()): Promise<PutResult> {
    return this.configure(name, definition, requester, async (queue, isNew) => ({
      isNew,
      queue: await this.describeInTime(queue),
    }));
  }

  /** Throws `queue_exists` if there is one of this name, and leaves that as it is. */
  create(name: string, definition: QueueDefinition, requester = this.trusted()): Promise<QueueDescription> {
    return this.configure(name, { ...definition, mustBe: "new" }, requester, (queue, isNew) => {
      if (!isNew) throw queueExists(name);
      return this.describeInTime(queue);
    });
  }

  /** Like `put`, but it keeps the settings that are left out, and creates no queue. */
  async change(
    name: string,
    changes: Partial<Omit<QueueSettings, "topic">>,
    requester = this.trusted(),
  ): Promise<QueueDescription> {
    requester.grants.require(...NEEDS.manageQueue, name);
    const settings = await this.directory.using(name, (queue) => Promise.resolve(queue.settings));
    return this.configure(name, { ...settings, ...changes, mustBe: settings }, requester, (queue) =>
      this.describeInTime(queue),
    );
  }

  /** Like `change`, for the settings that need no permission on any topic. It counts nothing. */
  async alter(
    name: string,
    changes: Partial<Pick<QueueSettings, "visibilityTimeoutMs" | "maxAttempts">>,
    requester = this.trusted(),
  ): Promise<void> {
    requester.grants.require(...NEEDS.manageQueue, name);
    const alter = async (queue: OpenQueue): Promise<void> => {
      const settings = { ...queue.settings, ...changes };
      // The queue exists, so the source is not used.
      const source = { name: settings.topic, id: "", laneCount: 0 };
      await queue.appendIfCurrent({ kind: "configure", settings, source, from: {}, ends: {} }, requester);
    };
    return this.directory.using(name, notOnSuccessor(alter));
  }

  /** Like `put`, but counts nothing. So it writes no spill and no dead letter, and needs no right to write objects. */
  declare(name: string, definition: QueueDefinition): Promise<void> {
    return this.configure(name, definition, this.trusted(), () => Promise.resolve());
  }

  /** `mustBe` is what the queue must be beforehand: new, or with these settings. */
  private async configure<Result>(
    name: string,
    { mustBe, ...definition }: QueueDefinition & { mustBe?: "new" | QueueSettings },
    requester: Requester,
    resultOf: (queue: OpenQueue, isNew: boolean) => Promise<Result>,
  ): Promise<Result> {
    const { directory } = this;
    const { topics, context } = this.services;
    const { grants } = requester;
    grants.require(...NEEDS.manageQueue, name);
    directory.kind.checkName(name);
    const settings = settingsOf(name, definition);
    const { deadLetterTopic } = settings;
    grants.require(...NEEDS.readTopic, settings.topic);
    if (deadLetterTopic !== null) grants.require(...NEEDS.writeTopic, deadLetterTopic);
    const topic = await topics.require(settings.topic);
    const existing = directory.using(name, (queue) => Promise.resolve(queue.settings.topic));
    const existingTopic = await existing.catch(orIf("queue_not_found", undefined));
    if (mustBe === "new" && existingTopic !== undefined) throw queueExists(name);
    if ((existingTopic ?? topic.name) !== topic.name) throw topicCannotChange(name);
    if (deadLetterTopic !== null) {
      if (!(await topics.find(deadLetterTopic))) grants.require(...NEEDS.createTopic, deadLetterTopic);
      await deadLetterTopicOf(topics, deadLetterTopic);
    }
    const { starts, ends } = await this.offsetsOf(topic);
    const from = definition.from === "latest" ? ends : starts;
    const configure = async (queue: OpenQueue): Promise<Result> => {
      if (mustBe === "new" && queue.state.settings) throw queueExists(name);
      if (typeof mustBe === "object" && !isDeepStrictEqual(mustBe, queue.settings)) throw overtaken();
      const isSame = JSON.stringify(queue.state.settings) === JSON.stringify(settings);
      // Unchanged settings are written too, so that an earlier request which is still under way is refused.
      const isNeeded = !isSame || ((await context.format.allows(2)) && isAfterLastPut(queue, requester));
      const command = { kind: "configure", settings, source: asSource(topic), from, ends } as const;
      const outcome = isNeeded ? await queue.appendIfCurrent(command, requester) : undefined;
      if (outcome?.kind === "refused") throw topicCannotChange(name);
      return resultOf(queue, outcome?.kind === "created");
    };
    refuseIfTooOld(context.runtime, requester);
    return directory.using(name, notAfterDeletion(configure), { create: typeof mustBe !== "object" });
  }

  async describe(name: string, { grants } = this.trusted()): Promise<QueueDescription> {
    grants.require(...NEEDS.seeQueue, name);
    return this.withTimeLimit(SHARE_FOR_COUNTS, (isOver) =>
      this.directory.using(name, (queue) => describeQueue(queue, isOver)),
    );
  }

  /** The counts, and since when the message that has waited longest has been ready. */
  measure(name: string): Promise<Pick<QueueDescription, "counts"> & { oldestMs?: number }> {
    return this.directory.using(name, async (queue) => {
      const { counts } = await this.describeInTime(queue);
      return { counts, oldestMs: await oldestReadySinceMs(queue) };
    });
  }

  async list(
    limit: number,
    after?: string,
    isVisible: (name: string) => boolean = () => true,
  ): Promise<{ queues: QueueDescription[]; damaged?: string[]; next?: string }> {
    const { directory } = this;
    const { found, ...rest } = await this.withTimeLimit(SHARE_FOR_COUNTS, (isOver) =>
      directory.page({
        limit,
        after,
        isVisible,
        needsCounts: true,
        summarise: (name) =>
          directory.using(name, (queue) => describeQueue(queue, isOver)).catch(orIf("queue_not_found", undefined)),
      }),
    );
    return { queues: found, ...rest };
  }

  /** Redrives each dead letter once, or only the one given. If there are too many for one call, later receives scan the rest. */
  async redrive(
    name: string,
    requester = this.trusted(),
    only?: DeadLetterPlace,
  ): Promise<{ redriven: number; complete: boolean }> {
    const { runtime, format } = this.services.context;
    requester.grants.require(...NEEDS.redrive, name);
    const redrive = async (queue: OpenQueue): Promise<{ redriven: number; complete: boolean }> => {
      const deadLetterTopic = readableDeadLetterTopicOf(queue, requester);
      refuseIfOvertaken(runtime, requester, [{ arrivalMs: queue.entry.createdAtMs }]);
      const { dead } = queue.state.totals;
      if (!only) await queue.finishDeadLetters();
      const topic = await queue.services.topics.require(deadLetterTopic);
      const { ends: until } = await this.offsetsOf(topic);
      // A stalled request would otherwise redrive messages that failed long after it was sent.
      refuseIfTooOld(runtime, requester);
      await queue.scanner.refreshSources({ includeAll: true });
      if (only) return { redriven: Number(await redriveOne(queue, topic, only)), complete: true };
      const before = queue.state.totals.redriven;
      if ((await queue.append({ kind: STORED.addSource, source: asSource(topic), until })).kind === "refused")
        throw sourceRefused(queue, topic);
      await this.withTimeLimit(1, (isOver) => queue.scanner.catchUp(isOver));
      const [redriven, complete] = [queue.state.totals.redriven - before, !queue.state.sources.some(hasRedriveToScan)];
      // Those that it has not found are gone, and would otherwise count as dead for ever.
      if (complete && queue.state.totals.redriven < dead && (await format.allows(SINGLE_REDRIVE_LEVEL)))
        await queue.append({ kind: "expire-dead", dead });
      return { redriven, complete };
    };
    return this.directory.using(name, notOnSuccessor(redrive));
  }

  /** Which records of its dead-letter topic a redrive has passed. */
  async describeRedriven(name: string, requester = this.trusted()): Promise<RedrivenPartition[]> {
    requester.grants.require(...NEEDS.seeQueue, name);
    return this.directory.using(name, async (queue) =>
      redrivenIn(queue, await this.services.topics.require(readableDeadLetterTopicOf(queue, requester))),
    );
  }

  /** Writes the queue's remaining dead letters first. Its topics are not deleted. */
  async delete(name: string, requester = this.trusted()): Promise<void> {
    requester.grants.require(...NEEDS.manageQueue, name);
    return this.directory.deleteEvenIfDamaged(name, () => this.close(name, requester));
  }

  /** The default requester, which has every permission. */
  private trusted(): Requester {
    return trustedCaller(this.services.context.runtime);
  }

  private close(name: string, request: Arrival): Promise<void> {
    const close = async (queue: OpenQueue): Promise<void> => {
      await queue.finishDeadLetters();
      if ((await queue.appendIfCurrent({ kind: "close" }, request)).kind === "refused")
        throw deadLettersUnwritten(name);
      await this.directory.freeNameIfAble(queue.entry);
    };
    return this.directory.using(name, notOnSuccessor(close));
  }

  private async offsetsOf(topic: Topic): Promise<Record<"starts" | "ends", Offsets>> {
    const lanes = laneIdsOf(topic).map((laneId) => this.services.lanes.get(laneId));
    await mapLimited(lanes, PARALLEL_LANES, (lane) => lane.catchUp());
    if (lanes.some(({ state }) => state.closed)) throw topicNotFound(topic.name);
    const logs = lanes.flatMap((lane) =>
      Array.from(lane.state.partitions.keys(), (partition) => ({ lane, partition })),
    );
    const all = (which: "earliest" | "stable"): Offsets =>
      Object.fromEntries(logs.map(({ lane, partition }) => [partition, offsetRangeOf(lane, partition)[which]]));
    return { starts: all("earliest"), ends: all("stable") };
  }

  private describeInTime(queue: OpenQueue): Promise<QueueDescription> {
    return this.withTimeLimit(SHARE_FOR_COUNTS, (isOver) => describeQueue(queue, isOver));
  }

  private withTimeLimit<Result>(share: number, work: (isOver: () => boolean) => Promise<Result>): Promise<Result> {
    const { context, tuning } = this.services;
    const limit = new TimeLimit(context.runtime, share * tuning.effortMs);
    return work(() => limit.signal.aborted).finally(limit.end);
  }
}

/** Records that have not been scanned when the time runs out count as ready. */
export async function describeQueue(queue: OpenQueue, isOver: () => boolean): Promise<QueueDescription> {
  const { settings, entry, services } = queue;
  await queue.refresh(isOver);
  await queue.deadLetters.writeIfAble();
  return retryIfMissing(services.context, queue.journal, async () => {
    const { bands } = queue.state;
    const { redriven, dead, ...ended } = queue.state.totals;
    const [nowMs, inFlight] = [queue.nowMs(), queue.state.inFlight.size];
    const waiting = queue.scanner.unscanned() + sum(bands, ({ hot, spills }) => countOf(hot) + countOf(spills));
    const timed = bands.filter(({ isTimed }) => isTimed);
    const hotDelayed = countOf(timed.flatMap(({ hot }) => hot.filter(({ rank }) => rank > nowMs)));
    const spills = timed.flatMap((band) => band.spills.map((spill) => ({ ...spill })));
    const spilled = await mapLimited(spills, PARALLEL_LANES, (spill) => countAfter(services.context, spill, nowMs));
    const delayed = hotDelayed + sum(spilled, (count) => count);
    const counts = { ready: waiting - delayed, inFlight, delayed, dead: Math.max(0, dead - redriven), ...ended };
    return { name: entry.name, ...settings, createdAt: entry.createdAtMs, counts };
  });
}

function isAfterLastPut({ state, entry }: OpenQueue, { arrivalMs }: Arrival): boolean {
  return arrivalMs >= (state.configuredAtMs ?? entry.createdAtMs);
}

function readableDeadLetterTopicOf({ settings: { deadLetterTopic }, entry }: OpenQueue, { grants }: Requester): string {
  if (deadLetterTopic === null) throw invalid("queue", `${quote(entry.name)} has no dead-letter topic.`);
  grants.require(...NEEDS.readTopic, deadLetterTopic);
  return deadLetterTopic;
}

function queueExists(name: string): BucketlogError {
  return new BucketlogError(
    "queue_exists",
    `There is a queue ${quote(name)} already. Choose another name, or change that one.`,
  );
}

function topicCannotChange(name: string): BucketlogError {
  return invalid("topic", `queue ${quote(name)} reads another topic, and that cannot change. Delete the queue first.`);
}
