import { NEEDS, type Requester } from "../auth/required-permissions.ts";
import { mapLimited } from "../base/async.ts";
import { BucketlogError, hasCode, invalid, messageOf, overloaded, required } from "../base/errors.ts";
import type { Consumers } from "../groups/consumers.ts";
import type { CursorCommit } from "../groups/transactional-offsets.ts";
import { JournalClosed } from "../journal/directory.ts";
import type { Participant, TransactionClaim } from "../journal/participant.ts";
import { LaneClosed, PARALLEL_LANES } from "../lane/lanes.ts";
import { newProducerIdRange } from "../lane/producer-ids.ts";
import type { KeyedRequest } from "../produce/idempotency-key.ts";
import type { PlannedWrite } from "../produce/planned-write.ts";
import type { Producer } from "../produce/producer.ts";
import { arrivalFor } from "../produce/write-attempt.ts";
import { TransactionApi, type TransactionApiServices } from "./api.ts";
import {
  answerOf,
  type AtomicRequest,
  type AtomicResult,
  checkPlans,
  hashRequest,
  keyBoundFor,
  withinWrite,
} from "./atomic-request.ts";
import { endSomeLeftOver, requireWritable } from "./left-over.ts";
import { pooledIdFor } from "./names.ts";
import type { KeyedResult, Transaction, WriteResult } from "./state.ts";
import type { Decided, TransactionalId } from "./transactional-id.ts";

const MAX_ATTEMPTS = 4;

type Services = TransactionApiServices & { producer: Producer; consumers: Consumers };

/** Transactions that are a single request: some writes, and perhaps a group's position. */
export class AtomicWrites extends TransactionApi {
  constructor(protected override readonly services: Services) {
    super(services);
  }

  /** Resolves once every participant has its commit. Any error but `outcome_unknown` means that this attempt stores nothing. */
  async write(request: AtomicRequest, requester = this.trusted()): Promise<AtomicResult[]> {
    const { context, producer } = this.services;
    const { writes, commit, idempotencyKey } = request;
    if (writes.length === 0 && !commit)
      throw invalid("writes", "there must be at least one, unless there is a commit.");
    for (const { topic } of writes) requester.grants.require(...NEEDS.writeTopic, topic);
    if (commit) requester.grants.require(...NEEDS.joinGroup, commit.group);
    await this.requireLevel();
    const keyed = idempotencyKey === undefined ? undefined : hashRequest(request, idempotencyKey);
    const rotation = keyed?.rotation ?? Math.floor(context.runtime.random() * 2 ** 31);
    const run = new AtomicRun(this.services, request, requester, rotation, keyed);
    return answerOf(writes, await producer.holding(writes, () => run.run()), rotation);
  }
}

/** What an attempt has checked before it begins. */
interface Prepared {
  plans: PlannedWrite[];
  commit: CursorCommit | undefined;
  /** Each participant's `forgottenThroughMs`, by its journal, from before the transaction began. */
  forgotten: Map<Pick<Participant, "state">, number | undefined>;
}

/** One request's attempts. It makes another after an attempt with the same key, if a topic has been replaced, or to pass a damaged journal. */
class AtomicRun {
  constructor(
    private readonly services: Services,
    private readonly request: AtomicRequest,
    private readonly requester: Requester,
    private readonly rotation: number,
    private readonly keyed: KeyedRequest | undefined,
  ) {}

  async run(): Promise<WriteResult[]> {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      try {
        const results = await this.attempt(pooledIdFor(this.rotation + (this.keyed ? 0 : attempt)));
        if (results) return results;
      } catch (error) {
        if (error instanceof LaneClosed)
          for (const { topic } of this.request.writes) await this.services.topics.find(topic);
        else if (!(error instanceof JournalClosed)) throw error;
      }
    }
    throw this.keyed ? overtakenByRetry() : overloaded("Its topics or its group keep being deleted. Try again.");
  }

  private async attempt(name: string): Promise<WriteResult[] | undefined> {
    const { directory } = this.services;
    const opening = directory.using(name, (id) => endSomeLeftOver(id).then(() => id), {
      create: true,
      mayBeStale: true,
    });
    const [prepared, opened] = await Promise.allSettled([this.prepare(), opening]);
    if (opened.status === "rejected") {
      if (!hasCode(opened.reason, "data_damaged")) throw asRefusal(opened.reason);
      if (!this.keyed) return undefined;
      const { message, fields } = opened.reason;
      const remedy = `Or run "bucketlog transactions abort ${name}", which forgets the idempotency keys that it holds.`;
      throw new BucketlogError("data_damaged", `${message} ${remedy}`, { fields });
    }
    const id = opened.value;
    if (prepared.status === "rejected") {
      // An earlier attempt may be the very cause of the refusal.
      if (this.keyed) await id.journal.catchUp();
      if (!this.keyed || !(this.rememberedIn(id) ?? this.earlierAttemptIn(id))) throw prepared.reason;
      return this.afterEarlierAttempt(id);
    }
    const transaction = await this.begin(id, prepared.value).catch((error: unknown) => {
      throw asRefusal(error);
    });
    if (!transaction) return this.afterEarlierAttempt(id);
    const results = await this.store(id, transaction, prepared.value).catch((error: unknown) =>
      this.abort(id, transaction, error),
    );
    await this.commit(id, transaction, results);
    return results;
  }

  /** Refuses all that can be known to fail, so that such a request adds nothing to any partition. */
  private async prepare(): Promise<Prepared> {
    const { producer, consumers } = this.services;
    const { writes, commit: asked } = this.request;
    const planning = mapLimited([...writes.entries()], PARALLEL_LANES, async ([index, write]) => {
      try {
        const plan = await producer.plan(write, this.rotation);
        await plan.checkLanes();
        return plan;
      } catch (error) {
        throw withinWrite(error, index, write.topic);
      }
    });
    const reading = asked && consumers.prepareCommit(asked.group, asked.cursor, this.requester);
    const [plans, commit] = await Promise.all([planning, reading]);
    checkPlans(writes, plans);
    const journals = [...plans.flatMap(({ lanes }) => [...lanes.values()]), ...(commit ? [commit.group.journal] : [])];
    return {
      plans,
      commit,
      forgotten: new Map(journals.map((one) => [one, one.state.transactions?.forgottenThroughMs])),
    };
  }

  /** Undefined if another attempt has the key. */
  private async begin(id: TransactionalId, { plans, commit }: Prepared): Promise<Transaction | undefined> {
    const { context, tuning } = this.services;
    const { keyed } = this;
    const arrivalMs = arrivalFor(this.services, this.requester.arrivalMs, id.state.keys.forgottenThroughMs);
    const participants = {
      topics: plans.map(({ topic: { name, id, laneCount }, partitions }) => ({
        name,
        id,
        laneCount,
        partitions: [...new Set(partitions)],
      })),
      groups: commit ? [{ name: commit.group.entry.name, id: commit.group.entry.id }] : [],
    };
    await requireWritable(id, participants);
    const bound = keyBoundFor(id.state, participants, tuning.keyMemory);
    const outcome = await id.append({
      kind: "begin",
      firstProducerId: id.state.firstProducerId === undefined ? await newProducerIdRange(context.metadata) : undefined,
      timeoutMs: tuning.requestTimeoutMs,
      key: keyed && { hash: keyed.hash, bodyHash: keyed.bodyHash, arrivalMs, bound },
      ...participants,
    });
    if (outcome.kind === "open") return outcome.transaction;
    if (outcome.kind === "key_known") return undefined;
    const detail =
      "The request waited so long that it can no longer be told from a retry of an older one. Send it again.";
    throw new BucketlogError("request_expired", detail);
  }

  private async store(
    id: TransactionalId,
    transaction: Transaction,
    { plans, commit, forgotten }: Prepared,
  ): Promise<WriteResult[]> {
    const ref = id.refOf(transaction);
    const claimIn = (journal: Pick<Participant, "state">): TransactionClaim => {
      const openAfterMs = forgotten.get(journal) ?? -1;
      return ref.deadlineMs > openAfterMs ? ref : { openAfterMs, ...ref };
    };
    const storing = this.services.producer
      .store(plans, ref, claimIn)
      .map(async (stored, index): Promise<WriteResult> => {
        const { topic } = required(plans[index], "a write");
        try {
          return [topic.partitionCount, await stored];
        } catch (error) {
          throw withinWrite(error, index, topic.name);
        }
      });
    const [results] = await Promise.all([Promise.all(storing), commit?.pend(claimIn(commit.group.journal))]);
    return results;
  }

  /** Nobody else can commit the transaction, so the refusal is true even if aborting it fails. */
  private async abort(id: TransactionalId, { serial }: Transaction, cause: unknown): Promise<never> {
    let decided: Decided | undefined;
    try {
      decided = await id.decide({ serial, isCommit: false });
      if (decided) await id.finish(decided.transaction, { isOwnDecision: decided.isNew });
    } catch (error) {
      this.services.context.observer.warn(
        `Aborting a transaction failed, so it stays open until its deadline: ${messageOf(error)}`,
      );
    }
    throw this.keyed && !decided?.isNew ? overtakenByRetry() : asRefusal(cause);
  }

  private async commit(id: TransactionalId, transaction: Transaction, results: WriteResult[]): Promise<void> {
    const command = { serial: transaction.serial, isCommit: true, results: this.keyed && results };
    const decided = await id.decide(command).catch(async (error: unknown) => {
      if (!hasCode(error, "outcome_unknown")) return this.abort(id, transaction, error);
      // The first entry may still land, so only a decision that is found settles the doubt.
      return (await id.decide(command).catch(() => undefined)) ?? Promise.reject(this.unknown(error.message));
    });
    if (decided?.transaction.decision !== "commit") {
      const detail =
        "The transaction took too long, or an operator aborted it, so nothing of it is stored. Send it again.";
      throw this.keyed ? overtakenByRetry() : new BucketlogError("request_expired", detail);
    }
    await this.unknownIfFails(() => id.finish(decided.transaction, { isOwnDecision: true }));
  }

  /** Ends the attempt that has the key. Returns its results if it committed, and undefined if the key is now free. */
  private async afterEarlierAttempt(id: TransactionalId): Promise<WriteResult[] | undefined> {
    const { observer } = this.services.context;
    const earlier = this.earlierAttemptIn(id);
    const bodyHash = this.rememberedIn(id)?.[0] ?? (earlier?.decision === "abort" ? undefined : earlier?.key?.bodyHash);
    if (bodyHash !== undefined && bodyHash !== this.keyed?.bodyHash) {
      const detail = "Idempotency-Key: it has been used for a different transaction. Use a new key for each.";
      throw new BucketlogError("idempotency_key_reused", detail);
    }
    if (earlier && !earlier.decision) observer.count("transaction_taken_over");
    if (earlier) await this.unknownIfFails(() => id.forceEnd(earlier).then(() => id.recordFinished()));
    const results = this.rememberedIn(id)?.[2];
    if (results) observer.count("transaction_repeated");
    return results;
  }

  private earlierAttemptIn({ state }: TransactionalId): Transaction | undefined {
    return state.transactions.find(({ key }) => key !== undefined && key.hash === this.keyed?.hash);
  }

  private rememberedIn({ state }: TransactionalId): KeyedResult | undefined {
    const [, windowMs] = this.services.tuning.keyMemory;
    const known = this.keyed && state.keys.entries.get(this.keyed.hash)?.value;
    return known && this.requester.arrivalMs - known[1] <= windowMs ? known : undefined;
  }

  private async unknownIfFails(finish: () => Promise<void>): Promise<void> {
    await finish().catch((error: unknown) => {
      throw this.unknown(`The transaction may be committed, and cannot all be read yet. ${messageOf(error)}`);
    });
  }

  private unknown(cause: string): BucketlogError {
    const remedy = this.keyed
      ? "Send the same request again."
      : "Without an Idempotency-Key, a retry may store it twice.";
    return new BucketlogError("outcome_unknown", `${cause} ${remedy}`, { retriable: this.keyed !== undefined });
  }
}

/** A write in doubt is harmless in a transaction that will never commit. */
function asRefusal(error: unknown): unknown {
  if (!hasCode(error, "outcome_unknown")) return error;
  const detail =
    "Storage did not answer in time, so this attempt has been given up, and stores nothing. Send the same request again.";
  return new BucketlogError("storage_unavailable", detail, { cause: error });
}

function overtakenByRetry(): BucketlogError {
  const detail =
    "This attempt was aborted, and another with the same Idempotency-Key may be under way. Send the same request again.";
  return new BucketlogError("outcome_unknown", detail);
}
