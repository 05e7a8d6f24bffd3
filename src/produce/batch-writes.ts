import { deferred, type Deferred } from "../base/async.ts";
import { BucketlogError, hasCode, invalid, required } from "../base/errors.ts";
import type { TransactionClaim } from "../journal/participant.ts";
import type { RunHeader } from "../lane/commands.ts";
import { type Lane, LaneClosed } from "../lane/lanes.ts";
import { looksIssued } from "../lane/producer-ids.ts";
import { partitionOf } from "../lane/state.ts";
import { ATTRIBUTE, type Batch } from "../records/batch.ts";
import { RecordCursor } from "../records/decode-batch.ts";
import { type LogRecord, MalformedBatch, MAX_TIMESTAMP } from "../records/record.ts";
import type { Topic } from "../topics/topic.ts";
import type { Topics } from "../topics/topics.ts";
import { refusalError } from "./acknowledge.ts";
import { InvalidRecords, MAX_RECORD_PROBLEMS, type RecordProblem } from "./invalid-records.ts";
import type { SchemaRules } from "./request.ts";
import type { LaneRequest } from "./slices.ts";
import { validateContent } from "./validate.ts";
import { arrivalFor, boundsFor, type WritePath } from "./write-attempt.ts";

export interface StoredBatch {
  baseOffset: number;
  startOffset: number;
  /** Set if the topic uses LogAppendTime. */
  appendTimeMs?: number;
}

interface Write {
  topic: string;
  request: LaneRequest;
  appendTimeMs: number | undefined;
  result: Deferred<StoredBatch>;
}

/** Batches that their producer has encoded, on their way into one flush. Each succeeds or fails alone. */
export class BatchWrites {
  private readonly writes: Write[] = [];
  private readonly arrivalMs: number;

  constructor(
    private readonly path: WritePath,
    private readonly topics: Topics,
    private readonly schemaRules: () => Promise<SchemaRules>,
    private readonly onSettled: () => void,
  ) {
    this.arrivalMs = path.context.runtime.nowMs();
  }

  /**
   * Validates a batch whose checksum has been verified. `stored` settles only after `submit` has been called. A
   * transactional batch needs `claimFor`, which throws unless its transaction may write to the partition.
   */
  add(
    name: string,
    partition: number,
    batch: Batch,
    claimFor?: (topic: Topic, partition: number, lane: Lane) => Promise<TransactionClaim>,
  ): Promise<{ stored: Promise<StoredBatch> }> {
    return this.topics.using(name, partition, async (topic) => {
      const appendTimeMs = await this.check(batch, topic);
      const lane = this.path.lanes.of(topic, partition);
      if (batch.isTransactional !== (claimFor !== undefined))
        throw new MalformedBatch("a batch must be transactional if, and only if, its request has a transactional id");
      const transaction = claimFor && (await claimFor(topic, partition, lane));
      const { producer } = batch;
      const run: RunHeader = [partition, batch.recordCount, 1, batch.bytes.length, batch.maxTimestamp];
      if (producer) run[5] = [producer.id, producer.epoch, producer.sequence, 0];
      const arrivalMs = producer && arrivalFor(this.path, this.arrivalMs, lane.state.producers.forgottenThroughMs);
      const request = {
        lane,
        header: { runs: [run], arrivalMs, transaction },
        batches: [batch.bytes],
        bounds: producer && boundsFor(this.path, topic),
        isCompacted: topic.settings["cleanup.policy"].compact,
      };

      const result = deferred<StoredBatch>();
      this.writes.push({ topic: name, request, appendTimeMs, result });
      return { stored: result.promise };
    });
  }

  /** Must be called exactly once. For each partition, commits keep the order of these calls. */
  submit(): void {
    void Promise.allSettled(this.writes.map(({ result }) => result.promise)).then(this.onSettled);
    if (this.writes.length === 0) return;
    const outcomes = this.path.flusher.submit(this.writes.map(({ request }) => request));
    this.writes.forEach(({ topic, request: { lane, header }, appendTimeMs, result }, index) => {
      const [partition] = required(header.runs[0], "a run");
      required(outcomes[index], "an outcome").then(
        ({ runs, refusal }) => {
          const placed = refusal ?? required(runs[0], "a run's outcome")[1];
          if (typeof placed !== "number") {
            result.reject(refusalError(placed, lane, partition));
            return;
          }
          result.resolve({
            baseOffset: placed,
            startOffset: partitionOf(lane.state, partition).startOffset,
            appendTimeMs,
          });
        },
        (error: unknown) => {
          // Refreshes the cache, so that the producer's retry finds the topic that has the name now.
          if (error instanceof LaneClosed) this.topics.find(topic).then(() => result.reject(error), result.reject);
          else result.reject(error);
        },
      );
    });
  }

  /** Validates the batch, and corrects its header's timestamp and timestamp type. Returns the append time, if any. */
  private async check(batch: Batch, topic: Topic): Promise<number | undefined> {
    const { settings } = topic;
    if (batch.bytes.length > settings["max.message.bytes"]) {
      const detail = `The batch takes ${batch.bytes.length} bytes, and the topic's max.message.bytes is ${settings["max.message.bytes"]}.`;
      throw new BucketlogError("too_large", detail);
    }
    if (batch.isControl) throw new MalformedBatch("a producer cannot write a control batch");
    const { producer, baseOffset, recordCount } = batch;
    if (producer && (producer.epoch < 0 || producer.sequence < 0))
      throw new MalformedBatch("a producer's epoch or sequence is negative");
    if (producer && !looksIssued(producer.id)) throw invalid("producer", "this cluster did not give its id.");
    if (recordCount < 1 || batch.endOffset !== baseOffset + recordCount)
      throw new MalformedBatch("a batch's count of records is wrong");
    if (batch.attributes & ATTRIBUTE.logAppendTime)
      throw invalid("records.timestamp", "a producer cannot set LogAppendTime.");

    let maxTimestamp = -1;
    let firstError: BucketlogError | undefined;
    const problems: RecordProblem[] = [];
    const cursor = await RecordCursor.open(batch);
    const toCheck: LogRecord[] | undefined = settings["schema.validation"] === "none" ? undefined : [];
    for (let index = 0, record; problems.length < MAX_RECORD_PROBLEMS && (record = cursor.next(!toCheck)); index++) {
      toCheck?.push(record);
      if (record.offset !== baseOffset + index) throw new MalformedBatch("a record's offset is out of order");
      try {
        if (record.timestamp < -1 || record.timestamp > MAX_TIMESTAMP)
          throw invalid(`records[${index}].timestamp`, "it is out of range.");
        validateContent(record, index, topic, this.arrivalMs);
      } catch (error) {
        if (!hasCode(error, "invalid_request")) throw error;
        firstError ??= error;
        problems.push({ index, message: error.message });
      }
      maxTimestamp = Math.max(maxTimestamp, record.timestamp);
    }
    if (firstError) throw new InvalidRecords(firstError, problems);
    if (toCheck) await (await this.schemaRules()).check(topic, toCheck);
    const appendTimeMs = settings["message.timestamp.type"] === "LogAppendTime" ? this.arrivalMs : undefined;
    // Retention would treat records without any timestamp as the oldest there are.
    const wanted = appendTimeMs ?? (maxTimestamp === -1 ? this.arrivalMs : maxTimestamp);
    if (appendTimeMs !== undefined || wanted !== batch.maxTimestamp)
      batch.setMaxTimestamp(wanted, appendTimeMs !== undefined);
    return appendTimeMs;
  }
}
