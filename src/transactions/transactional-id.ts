import { coalesce, mapLimited } from "../base/async.ts";
import { BucketlogError, overloaded, required } from "../base/errors.ts";
import { recentMap } from "../base/recent-map.ts";
import { isOlderThan } from "../base/runtime.ts";
import { quote } from "../base/text.ts";
import type { Group } from "../groups/group.ts";
import { type Directory, type DirectoryEntry, JournalClosed } from "../journal/directory.ts";
import type { Journal } from "../journal/journal.ts";
import {
  type EndCommand,
  hasEnded,
  mayBeForgotten,
  type Participant,
  type TransactionClaim,
  type TransactionRef,
  TransactionRefused,
} from "../journal/participant.ts";
import { type Lanes, PARALLEL_LANES } from "../lane/lanes.ts";
import { newProducerId } from "../lane/producer-ids.ts";
import type { Context } from "../storage/context.ts";
import type { ClusterDefaults } from "../topics/cluster-defaults.ts";
import type { Topics } from "../topics/topics.ts";
import {
  type DecideCommand,
  MAX_EPOCH,
  MAX_TRANSACTION_GROUPS,
  MAX_TRANSACTION_PARTITIONS,
  MAX_TRANSACTION_TOPICS,
  type TransactionCommand,
  type TransactionOutcome,
} from "./commands.ts";
import { laneIdsIn, type Transaction, type TransactionalIdState, transactionIn } from "./state.ts";
import type { TransactionTuning } from "./tuning.ts";

const PARALLEL_TRANSACTIONS = 4;
const MAX_MISSED_ENDS = 1000;
const LIMITS = {
  partitions: `${MAX_TRANSACTION_PARTITIONS} partitions`,
  topics: `${MAX_TRANSACTION_TOPICS} topics`,
  groups: `${MAX_TRANSACTION_GROUPS} groups`,
};

export type Decided = Extract<TransactionOutcome, { kind: "decided" }>;

export interface TransactionServices {
  context: Context;
  topics: Topics;
  defaults: ClusterDefaults;
  lanes: Lanes;
  groups: Directory<Group>;
  tuning: TransactionTuning;
  /** By a lane's or a group's id: tries again to give it the last end that this process failed to. */
  missedEnds: ReturnType<typeof newMissedEnds>;
}

export function newMissedEnds() {
  return recentMap<() => Promise<void>>(MAX_MISSED_ENDS);
}

/** One transactional id's journal, and what any process may do to its transactions. */
export class TransactionalId {
  /** The serials that this process has finished. The journal is told with its next entry, which saves one. */
  private readonly finished = new Set<number>();

  constructor(
    readonly services: TransactionServices,
    readonly entry: DirectoryEntry,
    readonly journal: Journal<TransactionalIdState, TransactionCommand, TransactionOutcome>,
  ) {}

  /** The state changes in place, and may be replaced, so copy what you need before the next `await`. */
  get state(): TransactionalIdState {
    return this.journal.state;
  }

  /** Those that some participant may still hold open, as far as this process knows. */
  get unfinished(): Transaction[] {
    return this.state.transactions.filter(({ serial }) => !this.finished.has(serial));
  }

  /** Throws for the outcomes that every caller would treat alike. */
  async append(command: TransactionCommand): Promise<Exclude<TransactionOutcome, { kind: "closed" | "full" }>> {
    const outcome = required((await this.journal.appendAll([...this.finishCommands(), command])).at(-1), "an outcome");
    if (outcome.kind === "closed") throw new JournalClosed();
    if (outcome.kind !== "full") return outcome;
    if (outcome.of === "transactions" || outcome.of === "keys")
      throw overloaded("Too many transactions have begun lately. Try again shortly, or send fewer and larger ones.");
    throw new BucketlogError("too_large", `The transaction would have more than ${LIMITS[outcome.of]}. Split it.`);
  }

  /** Tells the journal what this process has finished, where no other entry is about to. */
  async recordFinished(): Promise<void> {
    for (const command of this.finishCommands()) await this.journal.append(command);
  }

  /** Undefined if the transaction has been finished already. An earlier decision stands. */
  async decide(command: Omit<DecideCommand, "kind">): Promise<Decided | undefined> {
    const outcomes = await this.journal.appendAll([...this.finishCommands(), { kind: "decide", ...command }]);
    const outcome = outcomes.at(-1);
    return outcome?.kind === "decided" ? outcome : undefined;
  }

  /** What a command needs in order to raise the producer's epoch. */
  async forRaising(): Promise<{ newId?: number }> {
    const { producer } = this.state;
    return producer && producer.epoch < MAX_EPOCH ? {} : { newId: await newProducerId(this.services.context.metadata) };
  }

  /** Aborts the transaction and fences its producer, unless it has been decided. Then finishes it. */
  async forceEnd({ serial, decision }: Transaction): Promise<Transaction["decision"]> {
    const raise = !decision && this.state.producer ? { isForced: true, ...(await this.forRaising()) } : undefined;
    const decided = decision ? undefined : await this.decide({ serial, isCommit: false, raise });
    const transaction = decided?.transaction ?? transactionIn(this.state, serial);
    if (transaction?.decision) await this.finish(transaction, { isOwnDecision: decided?.isNew });
    return transaction?.decision ?? decision;
  }

  /** Gives a decided transaction's end to each participant. One that fails does not keep the others from having it. */
  async finish(transaction: Transaction, { isOwnDecision = false } = {}): Promise<void> {
    const { context, lanes, groups, tuning, missedEnds } = this.services;
    if (this.finished.has(transaction.serial)) return;
    const isCommit = required(transaction.decision, "a decision") === "commit";
    const end: EndCommand = { kind: "end", transaction: this.refOf(transaction), isCommit, keptEnds: tuning.keptEnds };
    const giveTo = async (participant: Participant | undefined): Promise<void> => {
      // Whoever decided it has most likely given the end already.
      if (participant && !isOwnDecision && !hasEnded(participant.state, end.transaction)) await participant.catchUp();
      if (!participant || participant.state.closed || hasEnded(participant.state, end.transaction)) return;
      if (!isOwnDecision) context.observer.count("transaction_finished_by_another");
      await participant.append(end);
    };
    const steps = [
      ...transaction.topics.flatMap((topic) =>
        laneIdsIn(topic).map((id) => ({ id, give: () => giveTo(lanes.get(id, topic.name)) })),
      ),
      ...transaction.groups.map(({ name, id }) => ({
        id,
        give: async () => giveTo((await groups.find(name, id))?.participant),
      })),
    ];
    const failures: unknown[] = [];
    await mapLimited(steps, PARALLEL_LANES, ({ id, give }) =>
      give().catch((error: unknown) => {
        failures.push(error);
        missedEnds.set(id, coalesce(give));
      }),
    );
    if (failures.length > 0) throw failures[0];
    this.finished.add(transaction.serial);
  }

  isOverdue({ startedAtMs, deadlineMs }: Transaction): boolean {
    return isOlderThan(this.services.context.runtime.nowMs(), startedAtMs, deadlineMs - startedAtMs);
  }

  /** Ends those of these that are decided or overdue. One that fails does not stop the others. */
  async settle(transactions = this.unfinished): Promise<void> {
    const failures: unknown[] = [];
    const due = transactions.filter((transaction) => transaction.decision ?? this.isOverdue(transaction));
    await mapLimited(due, PARALLEL_TRANSACTIONS, (transaction) => {
      if (!transaction.decision) this.services.context.observer.count("transaction_timed_out");
      return this.forceEnd(transaction).catch((error: unknown) => failures.push(error));
    });
    if (failures.length > 0) throw failures[0];
  }

  refOf({ producerId, epoch, serial, deadlineMs }: Transaction): TransactionRef {
    return { owner: this.entry.name, producerId, epoch, serial, deadlineMs };
  }

  /** What a write to the participant must say. It reads the journal only if the participant may have forgotten the end. */
  async claimIn({ state }: Participant, transaction: Transaction): Promise<TransactionClaim> {
    const ref = this.refOf(transaction);
    if (!mayBeForgotten(state, ref)) return ref;
    const openAfterMs = state.transactions?.forgottenThroughMs;
    await this.journal.catchUp();
    const current = transactionIn(this.state, ref.serial);
    if (!current || current.decision) throw new TransactionRefused("transaction_ended");
    this.services.context.observer.count("transaction_confirmed_open");
    return { openAfterMs, ...ref };
  }

  private finishCommands(): TransactionCommand[] {
    const serials = this.state.transactions.map(({ serial }) => serial).filter((serial) => this.finished.has(serial));
    for (const serial of this.finished) if (!serials.includes(serial)) this.finished.delete(serial);
    return serials.length > 0 ? [{ kind: "finish", serials }] : [];
  }
}

export function transactionalIdNotFound(name: string): BucketlogError {
  const detail = `There is no transactional id ${quote(name)}. It has never been used, or has expired.`;
  return new BucketlogError("transaction_not_found", detail);
}
