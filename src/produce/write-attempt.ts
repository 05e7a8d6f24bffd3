import { mapLimited } from "../base/async.ts";
import { groupBy } from "../base/collections.ts";
import { BucketlogError, required } from "../base/errors.ts";
import { isRecent } from "../base/runtime.ts";
import { SECOND_MS } from "../base/sizes.ts";
import type { KeyClaim, RequestHeader, RequestOutcome, RetryBounds } from "../lane/commands.ts";
import { type Lane, laneIdOf, laneIdsOf, type Lanes, PARALLEL_LANES } from "../lane/lanes.ts";
import { LATENESS_MS } from "../lane/retry-memory.ts";
import type { Context } from "../storage/context.ts";
import type { Topic } from "../topics/topic.ts";
import { acknowledge, type PartitionResults, refusalError } from "./acknowledge.ts";
import { checkExpectedOffset, choosePartitions } from "./choose-partitions.ts";
import { DeferredCommit } from "./deferred-commit.ts";
import { type EncodedRun, encodeRuns, type Encoding } from "./encode-runs.ts";
import type { Flusher } from "./flusher.ts";
import { type KeyedRequest, primaryClaim, secondaryClaim } from "./idempotency-key.ts";
import type { Placement, ProduceRequest } from "./request.ts";
import { type LaneRequest, sizeOf } from "./slices.ts";
import type { ProduceTuning } from "./tuning.ts";

const JUST_ARRIVED_MS = 2 * SECOND_MS;

export interface WritePath {
  context: Context;
  lanes: Lanes;
  flusher: Flusher;
  tuning: ProduceTuning;
}

export function boundsFor({ tuning, context }: WritePath, { settings }: Topic): RetryBounds {
  const protection = (deadlineMs: number): [number, number] | [] =>
    context.format.level >= 2 && deadlineMs > 0 ? [deadlineMs + LATENESS_MS, tuning.maxRemembered] : [];
  return {
    keys: [
      settings["idempotency.window.keys"],
      settings["idempotency.window.ms"],
      ...protection(tuning.retryDeadlineMs.keys),
    ],
    producers: [...tuning.producerMemory, ...protection(tuning.retryDeadlineMs.producers)],
  };
}

/** If a faster clock has moved a lane's `forgottenThroughMs` into the future, dates a new request just after it. */
export function arrivalFor(
  { context: { runtime } }: Pick<WritePath, "context">,
  arrivalMs: number,
  forgottenMs: number,
): number {
  return forgottenMs >= runtime.nowMs() && isRecent(runtime, arrivalMs, JUST_ARRIVED_MS) ? forgottenMs + 1 : arrivalMs;
}

interface Plan {
  partitions: number[];
  runsByLane: Map<string, EncodedRun[]>;
}

/** One attempt to store one request in one topic. The constructor chooses partitions and encodes; `store` writes. */
export class WriteAttempt {
  private readonly results: PartitionResults = new Map();
  private readonly bounds: RetryBounds | undefined;
  /** By lane id: the parts of the plan that have been uploaded, and wait for the primary lane's outcome. */
  private readonly deferrals = new Map<string, DeferredCommit>();
  /** Kept here, since the process's cache could replace a lane that has caught up with one that has read nothing. */
  private readonly lanes = new Map<string, Lane>();
  private arrivalMs: number | undefined;
  private plan: Plan;

  constructor(
    private readonly path: WritePath,
    private readonly request: ProduceRequest,
    private readonly topic: Topic,
    private readonly encoding: Encoding,
    /** The partitioner's rotation, or the idempotency key that decides it. */
    private readonly partitioning: number | KeyedRequest,
  ) {
    this.plan = this.planFor(topic.partitionCount);
    checkExpectedOffset(request, this.plan.partitions);
    if (request.idempotencyKey === undefined && !request.producer) return;
    this.bounds = boundsFor(path, topic);
    this.arrivalMs = this.findArrival();
  }

  private laneOf(laneId: string): Lane {
    const lane = this.lanes.get(laneId) ?? this.path.lanes.get(laneId, this.topic.name);
    this.lanes.set(laneId, lane);
    return lane;
  }

  private findArrival(): number {
    const { path, request, encoding } = this;
    const forgottenMs = laneIdsOf(this.topic).reduce((latestMs, laneId) => {
      const { keys, producers } = this.laneOf(laneId).state;
      return Math.max(latestMs, (request.producer ? producers : keys).forgottenThroughMs);
    }, 0);
    return arrivalFor(path, encoding.nowMs, forgottenMs);
  }

  async store(): Promise<Placement[]> {
    const { arrivalMs } = this;
    if (typeof this.partitioning === "number")
      await this.send(Array.from(this.plan.runsByLane.keys(), (laneId) => this.laneRequest(laneId, { arrivalMs })));
    else await this.storeKeyed(this.partitioning).finally(() => this.cancelDeferred());
    return acknowledge(this.request, this.topic, this.plan.partitions, this.results);
  }

  /**
   * The key's primary lane records the partition count first. A retry learns that count there, and so sends every lane
   * exactly what the first attempt did.
   */
  private async storeKeyed(keyed: KeyedRequest): Promise<void> {
    const { topic } = this;
    const primaryId = laneIdOf(topic, keyed.rotation);
    const laneIds = [...new Set([primaryId, ...this.plan.runsByLane.keys()])];
    // Every retry will carry the arrival time that the primary lane records, so each lane must be able to accept it.
    await mapLimited(laneIds, PARALLEL_LANES, (laneId) => this.laneOf(laneId).catchUpIfStale());
    this.arrivalMs = this.findArrival();
    const primary = this.firstRequest(laneIds, primaryClaim(keyed, topic.partitionCount));
    const [outcome] = await Promise.all(this.path.flusher.submit([primary], [...this.deferrals.values()]));
    if (!outcome) return;
    if (outcome.refusal && primary.header.runs.length === 0) throw refusalError(outcome.refusal, primary.lane, 0);
    this.record(primary, outcome);
    if (outcome.refusal) return;

    const { partitionCount, arrivalMs } = outcome.first ?? { ...topic, arrivalMs: this.arrivalMs };
    if (partitionCount !== topic.partitionCount) {
      this.cancelDeferred();
      this.plan = this.planFor(partitionCount);
    }
    if (!outcome.isReserved) this.deferrals.get(primaryId)?.cancel();
    const [own, other] = [primaryClaim(keyed, partitionCount), secondaryClaim(keyed, partitionCount)];
    const requests = [...this.plan.runsByLane.keys()]
      .filter((laneId) => laneId !== primaryId || outcome.isReserved)
      .map((laneId) => this.laneRequest(laneId, { arrivalMs, key: laneId === primaryId ? own : other }));
    await this.send(requests, outcome.first !== undefined);
  }

  /**
   * What the primary lane, which is the first of these, is sent first. The rest is uploaded with it, and only its commit
   * waits. If the key is reserved meanwhile, all the lanes then commit at once.
   */
  private firstRequest([primaryId = "", ...otherIds]: string[], key: KeyClaim): LaneRequest {
    const { context, flusher } = this.path;
    const primary = this.laneRequest(primaryId, { arrivalMs: this.arrivalMs, key });
    const others = otherIds.map((laneId) => this.laneRequest(laneId, {}));
    const hasParts = primary.batches.length > 0 && others.length > 0;
    const reserves = hasParts && flusher.isWorthReserving(primaryId, sizeOf([primary, ...others]));
    for (const request of reserves ? [primary, ...others] : others)
      this.deferrals.set(request.lane.id, new DeferredCommit(request));
    if (!reserves) return primary;
    context.observer.count("key_reserved");
    return { ...primary, batches: [], header: { runs: [], arrivalMs: this.arrivalMs, key: { ...key, reserves } } };
  }

  private cancelDeferred(): void {
    for (const deferral of this.deferrals.values()) deferral.cancel();
    this.deferrals.clear();
  }

  private planFor(partitionCount: number): Plan {
    const rotation = typeof this.partitioning === "number" ? this.partitioning : this.partitioning.rotation;
    const partitions = choosePartitions(this.request, partitionCount, rotation);
    const runs = encodeRuns(this.request, partitions, this.encoding);
    return { partitions, runsByLane: groupBy(runs, ({ header }) => laneIdOf(this.topic, header[0])) };
  }

  private laneRequest(laneId: string, fields: Omit<RequestHeader, "runs">): LaneRequest {
    const runs = this.plan.runsByLane.get(laneId) ?? [];
    return {
      lane: this.laneOf(laneId),
      header: { runs: runs.map((run) => run.header), expectedOffset: this.request.expectedOffset, ...fields },
      batches: runs.flatMap((run) => run.batches),
      bounds: this.bounds,
      isCompacted: this.topic.settings["cleanup.policy"].compact,
    };
  }

  private async send(requests: LaneRequest[], isRetry = false): Promise<void> {
    const fresh = requests.filter(({ lane }) => !this.deferrals.has(lane.id));
    const submitted = fresh.length > 0 ? this.path.flusher.submit(fresh).values() : undefined;
    const settled = await Promise.allSettled(
      requests.map(
        ({ lane, header }) =>
          this.deferrals.get(lane.id)?.commit(header) ?? required(submitted?.next().value, "an outcome"),
      ),
    );
    requests.forEach((request, index) => {
      const result = settled[index];
      if (result?.status !== "fulfilled")
        this.failAll(request, isRetry ? asUnknownOutcome(result?.reason) : (result?.reason as Error));
      else if (isRetry && result.value.refusal?.reason === "expired") this.failAll(request, windowPassed());
      else this.record(request, result.value);
    });
  }

  private record({ lane, header }: LaneRequest, { runs, refusal, first, completes }: RequestOutcome): void {
    const { observer } = this.path.context;
    if (first && !completes) observer.count("duplicate_key");
    const results = refusal ? header.runs.map(([partition]) => [partition, refusal] as const) : runs;
    for (const [partition, result] of results) {
      if (typeof result !== "number" && result.reason === "expired") observer.count("request_expired");
      this.results.set(partition, typeof result === "number" ? result : refusalError(result, lane, partition));
    }
  }

  private failAll({ header }: LaneRequest, error: Error): void {
    for (const [partition] of header.runs) this.results.set(partition, error);
  }
}

function windowPassed(): BucketlogError {
  const detail = "The idempotency window has passed in part of the topic, so the first attempt's outcome is not known.";
  return new BucketlogError("outcome_unknown", detail, { retriable: false });
}

/** This retry stored nothing in the lane, but the first attempt may have. */
function asUnknownOutcome(error: unknown): Error {
  if (!(error instanceof BucketlogError)) return error as Error;
  return new BucketlogError("outcome_unknown", error.message, { retriable: error.retriable });
}
