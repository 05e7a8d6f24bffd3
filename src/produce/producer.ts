import { deferred } from "../base/async.ts";
import { ByteBudget } from "../base/byte-budget.ts";
import { BucketlogError, hasCode, messageOf, required } from "../base/errors.ts";
import { sum } from "../base/sizes.ts";
import type { TransactionClaim, TransactionRef } from "../journal/participant.ts";
import type { Lane, Lanes } from "../lane/lanes.ts";
import { loadCodec } from "../records/compression.ts";
import { contentBytes } from "../records/record.ts";
import type { Context } from "../storage/context.ts";
import { type Topic, topicNotFound } from "../topics/topic.ts";
import type { Topics } from "../topics/topics.ts";
import { BatchWrites } from "./batch-writes.ts";
import { choosePartitions, PartitionRotation } from "./choose-partitions.ts";
import type { Encoding } from "./encode-runs.ts";
import { Flusher } from "./flusher.ts";
import { hashKeyedRequest, type KeyedRequest } from "./idempotency-key.ts";
import { type BaseOffsets, baseOffsetsOf, PlannedWrite } from "./planned-write.ts";
import type { Placement, ProduceRequest, SchemaRules } from "./request.ts";
import type { ProduceTuning } from "./tuning.ts";
import { validateRequest } from "./validate.ts";
import { WriteAttempt, type WritePath } from "./write-attempt.ts";

/** What a request, and a record or a header, take in memory beside their contents, roughly. */
const REQUEST_OVERHEAD_BYTES = 2048;
const RECORD_OVERHEAD_BYTES = 128;

/** The entry point for records: validates, chooses partitions, encodes, flushes and acknowledges. See about.ts. */
export class Producer {
  /** `MessageWriter` shares these. */
  readonly path: WritePath;
  readonly budget: ByteBudget;
  readonly rotation: PartitionRotation;

  constructor(
    private readonly context: Context,
    private readonly topics: Topics,
    lanes: Lanes,
    tuning: ProduceTuning,
    readonly autoCreateTopics: boolean,
    readonly schemaRules: () => Promise<SchemaRules>,
  ) {
    this.path = { context, lanes, tuning, flusher: new Flusher(context, tuning) };
    this.budget = new ByteBudget(tuning.maxBufferedBytes);
    this.rotation = new PartitionRotation(context.runtime);
  }

  /** Resolves once every record is stored. Any error but `outcome_unknown` means that none was, or ever will be. */
  async produce(request: ProduceRequest, onAccepted?: () => void): Promise<Placement[]> {
    const nowMs = this.context.runtime.nowMs();
    const heldBytes = memoryBytesOf(request);
    this.budget.take(heldBytes);
    try {
      const known = await this.topics.lookUp(request.topic, highestPartitionOf(request));
      return await this.topics.following(request.topic, known, async (found) => {
        const attempt = await this.prepare(request, found ?? (await this.createFor(request, nowMs)), nowMs);
        onAccepted?.();
        return attempt.store();
      });
    } catch (error) {
      throw withRetryAdvice(error, request);
    } finally {
      this.budget.giveBack(heldBytes);
    }
  }

  /** Resolves once the request is known to be valid and has room. A later failure is only logged. */
  accept(request: ProduceRequest): Promise<void> {
    const accepted = deferred<void>();
    let isAccepted = false;
    const stored = this.produce(request, () => {
      isAccepted = true;
      accepted.resolve();
    }).catch((error: unknown) => {
      if (isAccepted) throw error;
      accepted.reject(error);
    });
    this.context.background.run("A produce with acks=0", stored);
    return accepted.promise;
  }

  /**
   * For records that arrive as batches, this many bytes in all. It waits for memory instead of refusing: after a
   * refusal, later batches that the producer has already sent would be stored first.
   */
  async beginBatches(sizeBytes: number): Promise<BatchWrites> {
    await this.budget.takeWhenFree(sizeBytes);
    return new BatchWrites(this.path, this.topics, this.schemaRules, () => this.budget.giveBack(sizeBytes));
  }

  /** Runs `work` with memory reserved for these requests, which are a transaction's. */
  async holding<Result>(requests: readonly ProduceRequest[], work: () => Promise<Result>): Promise<Result> {
    const heldBytes = sum(requests, memoryBytesOf);
    this.budget.take(heldBytes);
    try {
      return await work();
    } finally {
      this.budget.giveBack(heldBytes);
    }
  }

  /** Validates part of a transaction, and chooses its partitions. `rotation` is as in `choosePartitions`. */
  async plan(sent: ProduceRequest, rotation: number): Promise<PlannedWrite> {
    const nowMs = this.context.runtime.nowMs();
    const known = await this.topics.lookUp(sent.topic, highestPartitionOf(sent));
    const topic = known ?? (await this.createFor(sent, nowMs));
    const request = sent.schema ? await this.encodeValues(sent, topic) : sent;
    validateRequest(request, topic, nowMs);
    if (needsSchemaCheck(request, topic)) await (await this.schemaRules()).check(topic, request.records);
    const partitions = choosePartitions(request, topic.partitionCount, rotation);
    return new PlannedWrite(this.path, request, topic, partitions, await encodingFor(topic, nowMs));
  }

  /** Stores a transaction's writes in one flush. Each succeeds or fails alone. */
  store(
    writes: readonly PlannedWrite[],
    transaction: TransactionRef,
    claimIn: (lane: Lane) => TransactionClaim,
  ): Promise<BaseOffsets>[] {
    const byWrite = writes.map((write) => write.laneRequests(transaction, claimIn));
    const outcomes = this.path.flusher.submit(byWrite.flat()).values();
    return byWrite.map(async (requests) => {
      const own = requests.map(async (request) =>
        baseOffsetsOf(request, await required(outcomes.next().value, "an outcome")),
      );
      return (await Promise.all(own)).flat();
    });
  }

  private async prepare(sent: ProduceRequest, topic: Topic, nowMs: number): Promise<WriteAttempt> {
    const encoding = await encodingFor(topic, nowMs);
    // What was sent is hashed, so that a retry is recognised though the subject has gained a version.
    const keyed = sent.idempotencyKey === undefined ? undefined : hashKeyedRequest(sent, sent.idempotencyKey);
    const request = sent.schema ? await this.encodeValues(sent, topic) : sent;
    try {
      validateRequest(request, topic, nowMs);
      if (needsSchemaCheck(request, topic)) await (await this.schemaRules()).check(topic, request.records);
      const partitioning = keyed ?? this.rotation.next(request, this.path.flusher.flushNumber);
      return new WriteAttempt(this.path, request, topic, encoding, partitioning);
    } catch (error) {
      // The first attempt was validated against the topic as it was then, and a change since must not refuse its retry.
      const partitionCount =
        keyed && topic.status === "active" ? await this.firstCountOf(keyed, topic, nowMs) : undefined;
      if (!keyed || partitionCount === undefined) throw error;
      return new WriteAttempt(this.path, request, { ...topic, partitionCount }, encoding, keyed);
    }
  }

  private async encodeValues(request: ProduceRequest, topic: Topic): Promise<ProduceRequest> {
    return {
      ...request,
      records: await (await this.schemaRules()).encode(topic, request.records, request.schema ?? {}),
    };
  }

  /** The partition count that an earlier attempt at this same request recorded, if there was one within the window. */
  private async firstCountOf(keyed: KeyedRequest, topic: Topic, nowMs: number): Promise<number | undefined> {
    const primary = this.path.lanes.of(topic, keyed.rotation);
    await primary.catchUp();
    const [bodyHash, partitionCount, firstArrivalMs = 0] = primary.state.keys.entries.get(keyed.hash)?.value ?? [];
    const isRetry = bodyHash === keyed.bodyHash && nowMs - firstArrivalMs <= topic.settings["idempotency.window.ms"];
    return isRetry ? partitionCount : undefined;
  }

  private async createFor(request: ProduceRequest, nowMs: number): Promise<Topic> {
    const name = request.topic;
    if (!this.autoCreateTopics || request.mayCreateTopic === false) throw topicNotFound(name);
    // A bad request must not leave a topic behind.
    await this.prepare(request, await this.topics.draft({ name }), nowMs);
    try {
      return await this.topics.ensure({ name });
    } catch (error) {
      // The topic may or may not have been created, but no record has been stored.
      throw hasCode(error, "outcome_unknown") ? new BucketlogError("storage_unavailable", messageOf(error)) : error;
    }
  }
}

/** Values that have just been encoded are valid. A dead letter is kept whatever it holds. */
function needsSchemaCheck({ schema, copyInto }: ProduceRequest, { settings }: Topic): boolean {
  return settings["schema.validation"] !== "none" && !schema && copyInto === undefined;
}

export function memoryBytesOf({ records, sourceBytes = 0 }: ProduceRequest): number {
  return (
    REQUEST_OVERHEAD_BYTES +
    sum(records, ({ headers }) => RECORD_OVERHEAD_BYTES * (1 + headers.length)) +
    Math.max(sourceBytes, sum(records, contentBytes))
  );
}

function highestPartitionOf({ records }: ProduceRequest): number {
  return records.reduce((highest, { partition = 0 }) => Math.max(highest, partition), 0);
}

export async function encodingFor({ settings }: Topic, nowMs: number): Promise<Encoding> {
  const compression = settings["compression.type"];
  const codec = compression === "producer" || compression === "uncompressed" ? undefined : await loadCodec(compression);
  return { settings, codec, nowMs };
}

/** An outcome can be unknown before any partition has a result only for a keyed request, which is safe to repeat. */
function withRetryAdvice(error: unknown, request: ProduceRequest): unknown {
  if (!hasCode(error, "outcome_unknown") || "results" in error.fields) return error;
  const results = request.records.map(() => ({ outcome: "unknown" }));
  return new BucketlogError("outcome_unknown", `${error.message} Send the same request again.`, {
    fields: { results },
  });
}
