import type { Grants } from "../auth/permissions.ts";
import { NEEDS } from "../auth/required-permissions.ts";
import { mapLimited } from "../base/async.ts";
import { BucketlogError, invalid, orIf, required } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { refuseIfLate } from "../journal/late-requests.ts";
import { openIn, TRANSACTION_LEVEL } from "../journal/participant.ts";
import { PARALLEL_LANES } from "../lane/lanes.ts";
import { TransactionApi } from "./api.ts";
import { summarise, type TransactionalIdSummary, type TransactionDescription } from "./describe.ts";
import { isPooledId } from "./names.ts";
import { laneIdsIn, type TopicPartitions, type Transaction, transactionIn } from "./state.ts";
import type { TransactionalId } from "./transactional-id.ts";

/** The most journals that `listOpen` reads. */
const MAX_JOURNALS_READ = 10_000;

export interface OpenTransactions {
  /** Oldest first. */
  transactions: TransactionDescription[];
  /** The transactional ids that could not be read. */
  damaged: string[];
  /** False if there were more journals than it reads. */
  isComplete: boolean;
}

/** Lists, describes and aborts transactions. */
export class TransactionAdmin extends TransactionApi {
  /** It reads only the journals in the index of due work, where each stays for as long as it has an open transaction. */
  async listOpen({ grants } = this.trusted()): Promise<OpenTransactions> {
    const { context, directory } = this.services;
    const due = (await context.format.allows(TRANSACTION_LEVEL)) ? [...(await context.due.readDue()).values()] : [];
    const own = due.filter(({ journalId }) => journalId.startsWith(directory.idPrefix)).map(({ name }) => name);
    const names = [...new Set(own)].filter((name) => grants.allow(...NEEDS.seeTransaction, name));
    const damaged: string[] = [];
    const found = await mapLimited(names.slice(0, MAX_JOURNALS_READ), PARALLEL_LANES, async (name) => {
      const summary = await this.read(name, grants).catch(orIf("data_damaged", null));
      if (summary === null) damaged.push(name);
      return summary?.transactions ?? [];
    });
    const transactions = found.flat().sort((left, right) => left.startedAt - right.startedAt);
    return { transactions, damaged: damaged.sort(), isComplete: names.length <= MAX_JOURNALS_READ };
  }

  /** The first of the Kafka producers' transactional ids, in order of name. */
  listIds(limit: number, isWanted: (name: string) => boolean, { grants } = this.trusted()) {
    const isVisible = (name: string): boolean =>
      !isPooledId(name) && isWanted(name) && grants.allow(...NEEDS.seeTransaction, name);
    const summariseOne = (name: string) => this.read(name, grants);
    return this.services.directory.page({ limit, isVisible, needsCounts: false, summarise: summariseOne });
  }

  /** Undefined if there is no such id. */
  async describe(name: string, { grants } = this.trusted()): Promise<TransactionalIdSummary | undefined> {
    grants.require(...NEEDS.seeTransaction, name);
    return this.read(name, grants);
  }

  /**
   * Aborts the id's open transaction, and fences its producer. A transaction that has been decided is finished instead.
   * If the id's journal is damaged, the id is deleted, and its transactions are aborted at their deadlines.
   */
  async abort(name: string, serial?: number, requester = this.trusted()): Promise<"aborted" | "committed"> {
    const { context, directory } = this.services;
    requester.grants.require(...NEEDS.abortTransaction, name);
    let outcome: "aborted" | "committed" = "aborted";
    const end = async (id: TransactionalId): Promise<void> => {
      if (serial === undefined && isPooledId(name))
        throw invalid("serial", "it is required for a transaction over HTTP, since several share each id.");
      const transaction = serial === undefined ? id.state.transactions[0] : transactionIn(id.state, serial);
      if (!transaction) throw notOpen(name, serial);
      // A serial names one transaction. Without it, a late request could abort one that began afterwards.
      if (serial === undefined) refuseIfLate(context.runtime, requester, transaction.arrivalMs);
      const decision = await id.forceEnd(transaction);
      if (!decision) throw notOpen(name, serial);
      await id.recordFinished();
      outcome = decision === "commit" ? "committed" : "aborted";
    };
    const isReadable = await directory.using(name, () => Promise.resolve(true)).catch(orIf("data_damaged", false));
    if (isReadable) await directory.using(name, end);
    else await directory.deleteEvenIfDamaged(name, () => directory.using(name, end));
    return outcome;
  }

  /** It first ends what is decided or overdue, so that only what is really open is shown. */
  private read(name: string, grants: Grants): Promise<TransactionalIdSummary | undefined> {
    const read = async (id: TransactionalId): Promise<TransactionalIdSummary> => {
      // What cannot be ended is shown, and maintenance reports the cause.
      await id.settle().catch(() => undefined);
      const open = id.unfinished;
      const summary = summarise(id);
      for (const [index, shown] of summary.transactions.entries()) {
        const transaction = required(open[index], "a transaction");
        const topics = transaction.topics.filter((topic) => grants.allow(...NEEDS.seeTopic, topic.name));
        shown.topics = await mapLimited(topics, 1, (topic) => this.withWrittenPartitions(id, transaction, topic));
        shown.groups = shown.groups.filter((group) => grants.allow(...NEEDS.seeGroup, group));
      }
      return summary;
    };
    return this.services.directory.using(name, read).catch(orIf("transaction_not_found", undefined));
  }

  /** The journal may have only one partition for each lane, so the lanes are asked for the rest. */
  private async withWrittenPartitions(
    id: TransactionalId,
    transaction: Transaction,
    topic: TopicPartitions,
  ): Promise<TransactionDescription["topics"][number]> {
    const written = await mapLimited(laneIdsIn(topic), PARALLEL_LANES, async (laneId) => {
      const lane = this.services.lanes.get(laneId);
      await lane.catchUp().catch(orIf("data_damaged", undefined));
      return openIn(lane.state, id.refOf(transaction))?.partitions.map(([partition]) => partition) ?? [];
    });
    const partitions = [...new Set([...topic.partitions, ...written.flat()])].sort((left, right) => left - right);
    return { name: topic.name, partitions };
  }
}

function notOpen(name: string, serial: number | undefined): BucketlogError {
  const which = serial === undefined ? "no open transaction" : `no open transaction with serial ${serial}`;
  return new BucketlogError(
    "transaction_not_found",
    `Transactional id ${quote(name)} has ${which}. It may have ended.`,
  );
}
