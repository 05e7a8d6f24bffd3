import { type Awaitable, deferred, type Deferred } from "../base/async.ts";
import { BatchWait, MAX_BATCH_WAIT_MS } from "../base/batch-wait.ts";
import { BucketlogError, required } from "../base/errors.ts";
import type { MessageProtocol } from "../base/meter.ts";
import { isRecent } from "../base/runtime.ts";
import { MIB, sum } from "../base/sizes.ts";
import type { RequestOutcome } from "../lane/commands.ts";
import { LaneClosed } from "../lane/lanes.ts";
import { partitionOf } from "../lane/state.ts";
import { contentBytes } from "../records/record.ts";
import { type Topic, topicReplaced } from "../topics/topic.ts";
import type { Topics } from "../topics/topics.ts";
import { refusalError } from "./acknowledge.ts";
import { type EncodedRun, encodeRuns } from "./encode-runs.ts";
import { encodingFor, memoryBytesOf, type Producer } from "./producer.ts";
import type { NewRecord, ProduceRequest } from "./request.ts";
import { validateRequest } from "./validate.ts";
import { arrivalFor, boundsFor, WriteAttempt } from "./write-attempt.ts";

/** A request takes no more writers' records once it has this much. */
const FULL = { records: 10_000, sizeBytes: 4 * MIB };
/** These stand in for the hash of a request's body. Part of the format. */
const BODY = { records: "records", cancellation: "cancelled" };

/** Names a write before it is made, so that any process can later find out whether it happened. */
export interface WriteIntent {
  /** Its idempotency key. */
  id: string;
  arrivalMs: number;
  topic: string;
  topicId: string;
  partition: number;
  /** The write's records can only be at or after this offset. */
  fromOffset: number;
}

interface Gathering {
  records: NewRecord[];
  sizeBytes: number;
  clients: Set<object>;
  wait: BatchWait;
  stored: Deferred<unknown>;
}

/** Writes for protocols whose clients send one message at a time. Each message is accepted or refused by itself. */
export class MessageWriter {
  /** By topic id. */
  private readonly gathering = new Map<string, Gathering>();
  /** The clients that the last request has answered, and that have not written again yet. Most are about to. */
  private answered = { clients: new Set<object>(), atMs: -Infinity };

  constructor(
    private readonly producer: Producer,
    private readonly topics: Topics,
    /** Names it in the metrics. */
    private readonly protocol: MessageProtocol,
  ) {}

  /** Why the topic would refuse the record, if it would. Records must pass this before they are written. */
  refusalOf(topic: Topic, record: NewRecord): Awaitable<BucketlogError | undefined> {
    const { path, schemaRules } = this.producer;
    try {
      validateRequest({ topic: topic.name, records: [record] }, topic, path.context.runtime.nowMs());
    } catch (error) {
      return asRefusal(error);
    }
    if (topic.settings["schema.validation"] === "none") return undefined;
    return schemaRules()
      .then((rules) => rules.check(topic, [record]))
      .then(() => undefined, asRefusal);
  }

  /**
   * Stores the records in one request with whatever else this process is given for the topic at about the same
   * time. It waits for memory, so each client must have only one call under way.
   */
  write(topic: Topic, records: readonly NewRecord[], client: object): Promise<unknown> {
    this.answered.clients.delete(client);
    const gathering = this.gathering.get(topic.id) ?? this.gather(topic);
    for (const record of records) gathering.records.push(record);
    gathering.sizeBytes += sum(records, contentBytes);
    if (gathering.records.length >= FULL.records || gathering.sizeBytes >= FULL.sizeBytes)
      this.gathering.delete(topic.id);
    gathering.clients.add(client);
    gathering.wait.check();
    return gathering.stored.promise;
  }

  /** Store the intent where a successor will find it, and then call `writeOnce`. */
  async intend(topic: Topic, partition: number): Promise<WriteIntent> {
    const { path } = this.producer;
    const lane = path.lanes.of(topic, partition);
    await lane.catchUpIfStale();
    const { runtime } = path.context;
    return {
      id: runtime.newId(),
      arrivalMs: arrivalFor(path, runtime.nowMs(), lane.state.keys.forgottenThroughMs),
      topic: topic.name,
      topicId: topic.id,
      partition,
      fromOffset: partitionOf(lane.state, partition).endOffset,
    };
  }

  /** Stores all of the records in the intent's partition, or none. It is refused once the intent has been cancelled. */
  writeOnce(topic: Topic, intent: WriteIntent, records: readonly NewRecord[]): Promise<void> {
    const { partition } = intent;
    return this.withMemory(topic, records, async (request, nowMs) => {
      const partitions = records.map(() => partition);
      const runs = encodeRuns(request, partitions, await encodingFor(topic, nowMs));
      const { refusal } = await this.submit(topic, intent, BODY.records, runs);
      if (refusal?.reason === "key_reused")
        throw new BucketlogError("request_expired", "Another server has taken over this write.");
      if (refusal) throw refusalError(refusal, this.producer.path.lanes.of(topic, partition), partition);
    });
  }

  /**
   * Makes sure that the intent's write cannot happen from now on, and says whether it has. If the lane no longer
   * remembers, only the partition's records can tell.
   */
  async cancel(intent: WriteIntent): Promise<"stored" | "not stored" | "forgotten"> {
    const topic = await this.topics.find(intent.topic);
    if (topic?.id !== intent.topicId) return "not stored";
    const { refusal } = await this.submit(topic, intent, BODY.cancellation, []);
    if (!refusal) return "not stored";
    if (refusal.reason === "key_reused") return "stored";
    if (refusal.reason === "expired") return "forgotten";
    throw refusalError(refusal, this.producer.path.lanes.of(topic, intent.partition), intent.partition);
  }

  private gather(topic: Topic): Gathering {
    const { path, rotation } = this.producer;
    const { runtime } = path.context;
    const wait = new BatchWait(runtime);
    const gathering: Gathering = { records: [], sizeBytes: 0, clients: new Set(), wait, stored: deferred() };
    this.gathering.set(topic.id, gathering);
    const isOpen = (): boolean => this.gathering.get(topic.id) === gathering;
    const store = async (): Promise<unknown> => {
      const awaited = isRecent(runtime, this.answered.atMs, MAX_BATCH_WAIT_MS) ? this.answered.clients : undefined;
      await wait.until(() => !awaited?.size || !isOpen());
      if (isOpen()) this.gathering.delete(topic.id);
      return this.withMemory(topic, gathering.records, async (request, nowMs) => {
        const partitioning = rotation.next(request, path.flusher.flushNumber);
        return new WriteAttempt(path, request, topic, await encodingFor(topic, nowMs), partitioning).store();
      });
    };
    store()
      .finally(() => (this.answered = { clients: gathering.clients, atMs: runtime.nowMs() }))
      .then(gathering.stored.resolve, gathering.stored.reject);
    return gathering;
  }

  private async withMemory<Result>(
    topic: Topic,
    records: readonly NewRecord[],
    store: (request: ProduceRequest, nowMs: number) => Promise<Result>,
  ): Promise<Result> {
    const { budget, path } = this.producer;
    const request = { topic: topic.name, records };
    const { runtime, meter } = path.context;
    const [heldBytes, startedMs] = [memoryBytesOf(request), runtime.nowMs()];
    await budget.takeWhenFree(heldBytes);
    try {
      return await store(request, runtime.nowMs());
    } catch (error) {
      if (!(error instanceof LaneClosed)) throw error;
      // Refreshes the cache, so that the client's next attempt finds the topic that has the name now.
      await this.topics.find(topic.name);
      throw topicReplaced(topic.name);
    } finally {
      budget.giveBack(heldBytes);
      meter.report({
        protocol: this.protocol,
        operation: "write",
        name: topic.name,
        durationMs: runtime.nowMs() - startedMs,
      });
    }
  }

  /** Every attempt carries the intent's arrival time, so a lane that has forgotten one of them refuses the rest. */
  private submit(topic: Topic, intent: WriteIntent, bodyHash: string, runs: EncodedRun[]): Promise<RequestOutcome> {
    const { path } = this.producer;
    const key = { hash: intent.id, bodyHash, partitionCount: topic.partitionCount };
    const request = {
      lane: path.lanes.of(topic, intent.partition),
      header: { runs: runs.map(({ header }) => header), arrivalMs: intent.arrivalMs, key },
      batches: runs.flatMap(({ batches }) => batches),
      bounds: boundsFor(path, topic),
      isCompacted: topic.settings["cleanup.policy"].compact,
    };
    return required(path.flusher.submit([request])[0], "an outcome");
  }
}

/** Throws any error that is not about the record. */
function asRefusal(error: unknown): BucketlogError {
  if (!(error instanceof BucketlogError) || (error.code !== "invalid_request" && error.code !== "too_large"))
    throw error;
  return new BucketlogError(error.code, error.message.replace(/^records\[0\]/, "message"));
}
